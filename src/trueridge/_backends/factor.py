"""A partial Cholesky factor in this process's memory, worked on by rows in parallel."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement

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


class ShardedFactor:
    """Holds F as the blocks of columns that it grew by, so that growing never copies it."""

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
        self._blocks: list[tuple[slice, Array]] = []
        self._gram: Array | None = None

    def _shards(self, width: int) -> list[slice]:
        """Cut the rows so that passing arrays of this width fit, and threads share evenly."""
        size = len(self._scale)
        most = min(self._piece * 8 // (self._dtype.itemsize * max(width, 1)), 16384)
        count = self._workers.count * -(-size // (self._workers.count * max(most, 8)))
        height = -(-size // count)
        return list(spans(size, height + -height % 64 if height > 64 else height))

    def _summed(self, function: Callable[[slice], Array], width: int) -> Array:
        with blas_threads(1):
            parts = self._workers.map(function, self._shards(width))
            total = next(parts).astype(np.float64)
            for part in parts:
                total += part
        return total

    def rows(self, rows: Array | slice) -> Array:
        """Return some rows of F."""
        parts = [block[rows] for _, block in self._blocks]
        empty = np.empty((*self._scale[rows].shape, 0), self._dtype)
        return np.concatenate([empty, *parts], axis=-1, dtype=self._dtype)

    def _kernel(self, rows: Array | slice, columns: Array) -> Array:
        left, right = (self._whole_scale[index].astype(self._dtype) for index in (rows, columns))
        block = self._operator.block(rows, columns, self._precision) * left[:, None]
        block *= right
        return np.asarray(block)

    def schur(self, rows: Array) -> Array:
        known = self.rows(rows).astype(np.float64)
        return np.asarray(self._kernel(rows, rows) - known @ known.T)

    def extend(self, pivots: Array, inverse: Array) -> None:
        self.append(pivots, self.rows(pivots), inverse)

    def append(self, pivots: Array, known: Array, inverse: Array) -> None:
        inverse = inverse.astype(self._dtype)
        columns = np.empty((len(self._scale), len(pivots)), self._dtype)

        def shard(rows: slice) -> None:
            part = self._kernel(slice(self._first + rows.start, self._first + rows.stop), pivots)
            for span, block in self._blocks:
                part -= block[rows].astype(self._dtype, copy=False) @ known[:, span].T
            np.matmul(part, inverse.T, out=columns[rows])
            self.residual[rows] -= np.einsum("ij,ij->i", columns[rows], columns[rows])

        self._workers.run(shard, self._shards(4 * len(pivots)))
        # The first block holds the largest eigenvalues, which magnify the rounding of
        # every product with it, so those products are taken in double precision.
        columns = columns if self._blocks else columns.astype(np.float64, copy=False)
        self._blocks.append((slice(self.rank, self.rank + len(pivots)), columns))
        self.rank += len(pivots)
        self._gram = None

    def project(self, V: Array) -> Array:
        """Return FᵀV."""

        def shard(rows: slice) -> Array:
            parts = [V[rows].T.astype(block.dtype) @ block[rows] for _, block in self._blocks]
            return np.hstack([V[:0].T, *parts]).T

        return self._summed(shard, V.shape[1])

    def expand(self, C: Array) -> Array:
        """Return FC."""
        total = np.zeros((len(self._scale), C.shape[1]))

        def shard(rows: slice) -> None:
            for span, block in self._blocks:
                total[rows] += block[rows] @ C[span].astype(block.dtype)

        self._workers.run(shard, self._shards(C.shape[1]))
        return total

    def gram(self) -> Array:
        """Return FᵀF."""
        if self._gram is None:
            gram = np.zeros((self.rank, self.rank))

            def fill(pair: tuple[tuple[slice, Array], ...]) -> None:
                (i, left), (j, right) = pair
                for rows in self._shards(left.shape[1] + right.shape[1]):
                    gram[i, j] += left[rows].T @ right[rows]
                gram[j, i] = gram[i, j].T

            self._workers.run(fill, combinations_with_replacement(self._blocks[::-1], 2))
            self._gram = gram
        return self._gram

    def _regress(self, neighbours: Neighbours, sets: Array, alpha: float) -> tuple[Array, Array]:
        """Return G's entries on these sets, and F's rows there."""
        present = sets >= 0
        scale = self._scale[sets] * present
        known = self.rows(sets)
        known[~present] = 0.0
        local = neighbours.kernel_matrices(sets) * scale[:, :, None] * scale[:, None]
        local -= known @ known.swapaxes(1, 2)
        # Enough to outweigh F's rounding. This shapes the preconditioner, not the problem.
        shift = alpha + 256 * self._precision.value * scale.max(axis=1) ** 2
        identity = np.eye(sets.shape[1])
        last = np.linalg.solve(local + shift[:, None, None] * identity, identity[-1])
        return last / np.sqrt(np.abs(last[:, -1:])), known

    def screening(self, alpha: float) -> float:
        if (neighbours := self._neighbours) is None:
            return 1.0
        sets = neighbours.sample()
        parts = spans(len(sets), self._piece // (sets.shape[1] * (self.rank + 32)) + 1)
        own = np.concatenate([self._regress(neighbours, sets[p], alpha)[0][:, -1] for p in parts])
        before = np.maximum(self.residual[sets[:, -1]], 0.0) + alpha
        return float(1 / np.sort(own**2 * before)[-(len(own) // 50 + 1) :].mean())

    def whiten(self, alpha: float, *, neighbours: bool) -> Whitened:
        size, left = len(self._scale), max(self.residual.mean(), 0.0)
        if not neighbours or (near := self._neighbours) is None:
            weight = 1 / (alpha + left)
            return _Whitened(self, lambda V: weight * V, weight * self.gram())
        sets, shift = near.sets(self._workers), alpha + DAMPING * left
        entries = np.empty(sets.shape)

        def shard(rows: slice) -> Array:
            whitened = np.empty((rows.stop - rows.start, self.rank), self._dtype)
            width = sets.shape[1] * self.rank + near.entries
            for part in spans(len(whitened), self._piece // (2 * width) + 1):
                weights, known = self._regress(near, sets[rows][part], shift)
                entries[rows][part] = weights
                whitened[part] = (weights[:, None].astype(self._dtype) @ known)[:, 0]
            return _square(whitened)

        gram = self._summed(shard, self.rank // 4)
        starts = np.arange(size + 1) * sets.shape[1]
        G = sparse.csr_array((entries.ravel(), np.maximum(sets, 0).ravel(), starts), (size, size))
        return _Whitened(self, lambda V: G.T @ (G @ V), gram)


def _square(A: Array) -> Array:
    return np.asarray(A.T @ A)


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
