"""Far pairs of boxes that share one expansion, up to reflections and the order of the axes."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from trueridge._arrays import Array
from trueridge._products.far import chebyshev
from trueridge._products.far.expansion import BoxExpansion
from trueridge._products.far.tree import Pairs

DROPPED = -1
"""The degree at which a coupling is taken as 0."""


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
        for pairs in self.pairs:
            targets, sources = pairs.within(boxes)
            order, signs = _mirror(pairs.offset, degree)
            moments = M[sources, :, : len(C)].take(order, axis=2).reshape(-1, len(C))
            moments *= signs
            images = np.zeros_like(moments)
            for rows, width in bands:
                np.matmul(moments[:, :width], C[rows, :width].T, out=images[:, rows])
            images *= signs
            L[targets] += images.take(np.argsort(order), axis=1).reshape(-1, *L.shape[1:])
        return L

    def carried(self, C: Array, degree: int, errors: Array, boxes: slice) -> Array:
        """Equation (9): bound what errors in the moments do to those polynomials."""
        total = np.zeros((boxes.stop - boxes.start, errors.shape[1]))
        sizes = np.abs(C).sum(axis=0)
        for pairs in self.pairs:
            targets, sources = pairs.within(boxes)
            order, _ = _mirror(pairs.offset, degree)
            total[targets] += errors[sources, :, : len(C)] @ sizes[np.argsort(order)]
        return total


@lru_cache(4096)
def _mirror(offset: tuple[int, ...], degree: int) -> tuple[Array, Array]:
    """Return, for each term of the expansion, the term that it stands for here and its sign."""
    exponents = chebyshev.exponents(len(offset), degree)
    own = exponents[:, np.argsort(np.argsort(np.abs(offset)))]
    signs = 1 - 2 * (own @ np.less(offset, 0) % 2)
    return chebyshev.places(own).astype(np.int16), signs.astype(np.int8)
