"""Far pairs of boxes that share one expansion, up to reflections and the order of the axes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from trueridge._arrays import Array
from trueridge._products.far import chebyshev
from trueridge._products.far.expansion import BoxExpansion
from trueridge._products.far.tree import Pairs

DROPPED = -1
"""The degree at which a coupling is taken as 0."""

BATCH = 256
"""A product with a coupling's matrix takes at least so many vectors, if there are so many."""


@dataclass(frozen=True)
class _Member:
    """Some pairs at one offset, and their place in a batch."""

    offset: tuple[int, ...]
    targets: Array
    sources: Array
    run: slice


@dataclass(frozen=True, eq=False)
class Coupling:
    """The expansion is for the offset whose entries are not negative, and ascend."""

    expansion: BoxExpansion
    pairs: list[Pairs]

    @property
    def level(self) -> int:
        return self.pairs[0].level

    @property
    def count(self) -> int:
        return sum(len(pairs.targets) for pairs in self.pairs)

    def incoming(self, by_box: Array) -> Array:
        """Return for each box the sum of some numbers over its sources."""
        total = np.zeros(by_box.shape)
        for pairs in self.pairs:
            total[pairs.targets] += by_box[pairs.sources]  # at one offset, no target comes twice
        return total

    def degree(self, error: float, highest: int) -> int:
        """Return the lowest degree that truncates by at most `error`, or that reaches the floor."""
        expansion = self.expansion
        if not (len(expansion.truncation) and expansion.peak > error):
            return DROPPED
        too_low = np.count_nonzero(expansion.truncation > max(error, expansion.floor / 2))
        return min(int(too_low), highest)

    def entry_error(self, degree: int) -> float:
        expansion = self.expansion
        if degree == DROPPED:
            return expansion.peak
        return float(expansion.floor + expansion.truncation[degree])

    def polynomials(self, C: Array, degree: int, M: Array, boxes: slice) -> Array:
        """Return what the sources' moments add to the polynomials of some target boxes."""
        L = np.zeros((boxes.stop - boxes.start, M.shape[1], len(C)), M.dtype)
        bands = self.expansion.bands(degree)
        for batch in self._batches(boxes, M.shape[1]):
            moments = np.empty((batch[-1].run.stop, *L.shape[1:]), M.dtype)
            for each in batch:
                order, _, signs = _mirror(each.offset, degree)
                np.multiply(
                    M[each.sources, :, : len(C)].take(order, axis=2), signs, moments[each.run]
                )
            images = np.zeros_like(moments)
            given, found = (A.reshape(-1, len(C)) for A in (moments, images))
            for rows, width in bands:
                np.matmul(given[:, :width], C[rows, :width].T, out=found[:, rows])
            for each in batch:
                _, back, signs = _mirror(each.offset, degree)
                images[each.run] *= signs
                L[each.targets] += images[each.run].take(back, axis=2)
        return L

    def _batches(self, boxes: slice, columns: int) -> Iterator[list[_Member]]:
        """Join offsets, since a product with few vectors would only wait for C to be read."""
        batch = []
        count = 0
        for pairs in self.pairs:
            targets, sources = pairs.within(boxes)
            batch.append(
                _Member(pairs.offset, targets, sources, slice(count, count + len(sources)))
            )
            count += len(sources)
            if count * columns >= BATCH or pairs is self.pairs[-1]:
                yield batch
                batch = []
                count = 0

    def carried(self, C: Array, degree: int, errors: Array, boxes: slice) -> Array:
        """Equation (9): bound what errors in the moments do to those polynomials."""
        total = np.zeros((boxes.stop - boxes.start, errors.shape[1]))
        sizes = np.abs(C).sum(axis=0)
        for pairs in self.pairs:
            targets, sources = pairs.within(boxes)
            _, back, _ = _mirror(pairs.offset, degree)
            total[targets] += errors[sources, :, : len(C)] @ sizes[back]
        return total


@lru_cache(4096)
def _mirror(offset: tuple[int, ...], degree: int) -> tuple[Array, Array, Array]:
    """Return the term that each of the expansion's stands for here, the inverse, and the signs."""
    exponents = chebyshev.exponents(len(offset), degree)
    own = exponents[:, np.argsort(np.argsort(np.abs(offset)))]
    signs = 1 - 2 * (own @ np.less(offset, 0) % 2)
    order = chebyshev.places(own)
    return order.astype(np.int16), np.argsort(order).astype(np.int16), signs.astype(np.int8)
