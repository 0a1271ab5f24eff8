"""A partial Cholesky factor in this process's memory, worked on by rows in parallel."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from math import isqrt

import numpy as np
from scipy import sparse

from trueridge._arrays import Array, spans
from trueridge._backends.neighbours import Neighbours
from trueridge._backends.operator import Operator, Whitened
from trueridge._backends.precision import Precision
from trueridge._backends.resources import Resources
from trueridge._backends.threads import Workers, blas_threads

DAMPING = 0.35
"""The share of the mean residual that is added to alpha before regressing on neighbours.

Undamped, the regression trusts a few neighbours too far, and can slow smooth kernels down.
"""

SPARE = 8
"""Beside F and its head, a factor holds passing copies in up to one such part of the budget."""

SLAB = 512
"""Columns are allocated so many at a time, so that growing never copies F."""

HEAD = 48
"""The first columns hold the largest eigenvalues, which magnify the rounding of every product
with them. So many have a copy in double precision, for the preconditioner."""


class ShardedFactor:
    """Holds Fᵀ, in slabs: products with it then stream through long rows."""

    def __init__(
        self,
        operator: Operator,
        scale: Array,
        precision: Precision,
        workers: Workers,
        resources: Resources,
        neighbours: Neighbours | None = None,
        own: slice = np.s_[0:],
    ) -> None:
        self.rank = 0
        self.residual = (operator.diagonal() * scale**2)[own]
        self._operator, self._scale, self._precision = operator, scale[own], precision
        self._first, self._whole_scale = own.start, scale
        self._workers, self._piece, self._neighbours = workers, resources.piece, neighbours
        self._dtype = precision.dtype
        self._spare = resources.memory // (SPARE * len(self._scale) * self._dtype.itemsize)
        self._width = int(np.clip(self._spare // 4, 4, SLAB))
        self._slabs: list[Array] = []
        self._head = np.empty((0, len(self._scale)))
        self._gram: Array | None = None

    def _shards(self, width: int) -> list[slice]:
        """Cut the rows so that passing arrays of this width fit, and threads share evenly."""
        size = len(self._scale)
        most = min(self._piece * 8 // (self._dtype.itemsize * max(width, 1)), 16384)
        count = self._workers.count * -(-size // (self._workers.count * max(most, 8)))
        height = -(-size // count)
        return list(spans(size, height + -height % 64 if height > 64 else height))

    def _parts(self, start: int = 0, most: int = SLAB) -> list[tuple[slice, Array]]:
        """Return the columns of F from `start` on, as spans with their rows of Fᵀ."""
        parts = []
        while start < self.rank:
            slab, at = divmod(start, self._width)
            part = self._slabs[slab][at : at + min(most, self.rank - start)]
            parts.append((slice(start, start + len(part)), part))
            start += len(part)
        return parts

    def _leading(self, count: int) -> list[Array]:
        """Return the first rows of Fᵀ."""
        return [part[: count - span.start] for span, part in self._parts() if span.start < count]

    def _guarded_parts(self, most: int = SLAB) -> list[tuple[slice, Array]]:
        """Return all the columns, with the head in double precision."""
        return [(slice(0, len(self._head)), self._head), *self._parts(len(self._head), most)]

    def rows(self, rows: Array) -> Array:
        """Return some rows of F."""
        parts = [part for _, part in self._parts()]
        found = self._workers.map(lambda part: part.take(rows, axis=1), parts)
        return np.concatenate([np.empty((0, len(rows)), self._dtype), *found]).T

    def _kernel(self, rows: Array, columns: Array | slice) -> Array:
        block = self._operator.block(rows, columns, self._precision)
        left, right = (self._whole_scale[index].astype(self._dtype) for index in (rows, columns))
        unweighted = np.all(left == 1) and np.all(right == 1)
        return block if unweighted else np.asarray(block * left[:, None] * right)

    def schur(self, rows: Array) -> Array:
        known = self.rows(rows).astype(np.float64)
        return np.asarray(self._kernel(rows, rows) - known @ known.T)

    def extend(self, pivots: Array, inverse: Array) -> None:
        self.append(pivots, self.rows(pivots), inverse)

    def append(self, pivots: Array, known: Array, inverse: Array) -> None:
        inverse, earlier, start = inverse.astype(self._dtype), self._parts(), self.rank
        self.rank += len(pivots)
        while len(self._slabs) * self._width < self.rank:
            self._slabs.append(np.empty((self._width, len(self._scale)), self._dtype))

        def shard(rows: slice) -> None:
            left = self._kernel(pivots, slice(self._first + rows.start, self._first + rows.stop))
            for span, part in earlier:
                left -= known[:, span] @ part[:, rows]
            for span, part in self._parts(start, 128):  # in steps, since `inverse` is triangular
                low, high, new = span.start - start, span.stop - start, part[:, rows]
                np.matmul(inverse[low:high, :high], left[:high], out=new)
                self.residual[rows] -= np.einsum("ij,ij->j", new, new)

        self._workers.run(shard, self._shards(2 * len(pivots)))
        if start < HEAD and self._precision is Precision.SINGLE:
            self._head = np.concatenate(self._leading(HEAD), dtype=np.float64)
        self._gram = None

    def project(self, V: Array) -> Array:
        """Return FᵀV."""
        C, alike = np.empty((self.rank, V.shape[1])), V.astype(self._dtype)

        def fill(columns: tuple[slice, Array]) -> None:
            span, part = columns
            # Unlike `@`, `dot` releases the GIL however small its result.
            C[span] = np.dot(part, alike if part.dtype == alike.dtype else V)

        self._workers.run(fill, self._guarded_parts(self.rank // (4 * self._workers.count) + 16))
        return C

    def expand(self, C: Array) -> Array:
        """Return FC."""
        total = np.zeros((len(self._scale), C.shape[1]))

        def shard(rows: slice) -> None:
            for span, part in self._guarded_parts():
                total[rows] += (C[span].T.astype(part.dtype) @ part[:, rows]).T

        self._workers.run(shard, self._shards(C.shape[1]))
        return total

    def gram(self) -> Array:
        """Return FᵀF."""
        if self._gram is None:
            pairs = combinations_with_replacement(self._parts(most=isqrt(self._piece)), 2)
            pieces = list(product(pairs, self._shards(1)))

            def multiply(piece: tuple[tuple[tuple[slice, Array], ...], slice]) -> Array:
                ((_, left), (_, right)), rows = piece
                return np.asarray(left[:, rows] @ right[:, rows].T)

            gram, head = np.zeros((self.rank, self.rank)), slice(0, len(self._head))
            with blas_threads(1):
                found = self._workers.map(multiply, pieces)
                for (((i, _), (j, _)), _), part in zip(pieces, found, strict=True):
                    gram[i, j] += part
                    gram[j, i] = gram[i, j].T
            gram[head, head] = self._head @ self._head.T
            self._gram = gram
        return self._gram

    def screening(self, alpha: float) -> float:
        if (neighbours := self._neighbours) is None:
            return 1.0
        sets = neighbours.sample()
        distinct, places = np.unique(np.maximum(sets, 0), return_inverse=True)
        known = np.ascontiguousarray(self.rows(distinct))
        own = self._regress(neighbours, sets, known, places.reshape(sets.shape), alpha)[:, -1]
        before = np.maximum(self.residual[sets[:, -1]], 0.0) + alpha
        return float(neighbours.caution / np.sort(own**2 * before)[-(len(own) // 50 + 1) :].mean())

    def _regress(
        self, near: Neighbours, sets: Array, known: Array, places: Array, alpha: float
    ) -> Array:
        """Return G's entries on these sets, whose rows of F are `known[places]`."""
        entries, identity = np.empty(sets.shape), np.eye(sets.shape[1])

        def fill(part: slice) -> None:
            present, rows = sets[part] >= 0, known[places[part]]
            rows[~present] = 0.0
            scale = self._scale[sets[part]] * present
            local = near.kernel_matrices(sets[part]) * scale[:, :, None] * scale[:, None]
            local -= rows @ rows.swapaxes(1, 2)
            # Enough to outweigh F's rounding. This shapes the preconditioner, not the problem.
            shift = alpha + 256 * self._precision.value * scale.max(axis=1) ** 2
            last = np.linalg.solve(local + shift[:, None, None] * identity, identity[-1])
            entries[part] = last / np.sqrt(np.abs(last[:, -1:]))

        width = sets.shape[1] * known.shape[1] + 4 * near.entries
        self._workers.run(fill, spans(len(sets), 2 * self._piece // width + 1))
        return entries

    def whiten(self, alpha: float, *, neighbours: bool) -> Whitened:
        size, left = len(self._scale), max(self.residual.mean(), 0.0)
        if not (neighbours and self.rank) or (near := self._neighbours) is None:
            weight = 1 / (alpha + left)
            return _Whitened(self, lambda V: weight * V, weight * self.gram())
        sets, shift = near.sets(self._workers), alpha + DAMPING * left
        leading = self._leading(min(near.columns, 3 * self._spare // 4 + 1))
        entries = self._regress(near, sets, _transposed(*leading), sets, shift)
        starts = np.arange(size + 1) * sets.shape[1]
        G = sparse.csr_array((entries.ravel(), np.maximum(sets, 0).ravel(), starts), (size, size))
        return _Whitened(self, lambda V: G.T @ (G @ V), self._gram_through(G))

    def _gram_through(self, G: sparse.csr_array) -> Array:
        """Return FᵀGᵀGF, a few columns at a time."""
        gram, rounded = np.zeros((self.rank, self.rank)), G.astype(self._dtype)

        def fill(columns: tuple[slice, Array]) -> None:
            span, part = columns
            weighed = rounded.T @ (rounded @ _transposed(part))
            for later, rest in self._parts(span.start):
                gram[later, span] = np.dot(rest, weighed)

        step, head = max(self._width // (2 * self._workers.count), 2), self._head
        self._workers.run(fill, self._parts(most=step))
        for span in spans(len(head), step):
            gram[: len(head), span] = head @ (G.T @ (G @ head[span].T))
        return np.tril(gram) + np.tril(gram, -1).T


def _transposed(*parts: Array) -> Array:
    """Return the transpose of stacked rows, contiguous, copied in pieces that fit the cache."""
    copy = np.empty((parts[0].shape[1], sum(map(len, parts))), parts[0].dtype)
    for some in spans(len(copy), 256):
        np.concatenate([part[:, some].T for part in parts], axis=1, out=copy[some])
    return copy


@dataclass(frozen=True)
class _Whitened:
    factor: ShardedFactor
    weigh: Callable[[Array], Array]
    """Multiplies by GᵀG."""
    gram: Array

    def project(self, V: Array) -> Array:
        return self.factor.project(self.weigh(V))

    def remainder(self, V: Array, C: Array) -> Array:
        return self.weigh(V - self.factor.expand(C))
