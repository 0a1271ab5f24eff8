"""A partial Cholesky factor in this process's memory, and the whitening of what it leaves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from trueridge._arrays import Array, spans
from trueridge._backends.neighbours import Neighbours
from trueridge._backends.operator import Detail, Operator, Whitened
from trueridge._backends.precision import Precision
from trueridge._backends.resources import Resources
from trueridge._backends.slabs import Slabs
from trueridge._backends.threads import Workers

DAMPING = 0.35
"""The share of the mean residual that is added to alpha before regressing on neighbours.

Undamped, the regression trusts a few neighbours too far, and can slow smooth kernels down.
"""

OWN_SHARE = 0.05
"""The share of a row's own residual, and of the mean one, in a diagonal whitening.

It calms the rows that the factor explains worst. All of it would make the smallest eigenvalues
too small, since a row's residual is far from independent of its neighbours'.
"""


class ShardedFactor:
    """Some consecutive rows of the factor, by default all of them."""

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
        self.residual = (operator.diagonal() * scale**2)[own]
        self._operator, self._scale, self._precision = operator, scale[own], precision
        self._first, self._whole_scale = own.start, scale
        self._workers, self._piece, self._neighbours = workers, resources.piece, neighbours
        self._F = Slabs(len(self._scale), precision, workers, resources)
        self._gram: Array | None = None

    @property
    def rank(self) -> int:
        return self._F.rank

    def rows(self, rows: Array) -> Array:
        return self._F.rows(rows)

    def _kernel(self, rows: Array, columns: Array | slice) -> Array:
        block = self._operator.block(rows, columns, self._precision)
        left, right = (self._whole_scale[index].astype(self._F.dtype) for index in (rows, columns))
        unweighted = np.all(left == 1) and np.all(right == 1)
        return block if unweighted else np.asarray(block * left[:, None] * right)

    def schur(self, rows: Array) -> Array:
        known = self.rows(rows).astype(np.float64)
        return np.asarray(self._kernel(rows, rows) - known @ known.T)

    def extend(self, pivots: Array, inverse: Array) -> None:
        self.append(pivots, self.rows(pivots), inverse)

    def append(self, pivots: Array, known: Array, inverse: Array) -> None:
        F, start = self._F, self.rank
        inverse, earlier = inverse.astype(F.dtype), F.parts()
        F.reserve(len(pivots))

        def shard(rows: slice) -> None:
            left = self._kernel(pivots, slice(self._first + rows.start, self._first + rows.stop))
            for span, part in earlier:
                left -= known[:, span] @ part[:, rows]
            for span, part in F.parts(start, 128):  # in steps, since `inverse` is triangular
                low, high, new = span.start - start, span.stop - start, part[:, rows]
                np.matmul(inverse[low:high, :high], left[:high], out=new)
                self.residual[rows] -= np.einsum("ij,ij->j", new, new)

        self._workers.run(shard, F.shards(2 * len(pivots)))
        self._gram = None

    def screening(self, alpha: float) -> float:
        if (near := self._neighbours) is None:
            return 1.0
        sets, found = near.sample(), []
        for part in spans(len(sets), 4 * self._piece // (sets.shape[1] * (self.rank + 32)) + 1):
            distinct, places = np.unique(np.maximum(sets[part], 0), return_inverse=True)
            known = np.ascontiguousarray(self.rows(distinct))
            found.append(
                self._regress(near, sets[part], known, places.reshape(-1, sets.shape[1]), alpha)
            )
        own = np.concatenate(found)[:, -1]
        before = np.maximum(self.residual[sets[:, -1]], 0.0) + alpha
        return float(near.caution / np.sort(own**2 * before)[-(len(own) // 50 + 1) :].mean())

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

    def whiten(self, alpha: float, detail: Detail) -> Whitened:
        F, left = self._F, np.maximum(self.residual, 0.0)
        if detail is Detail.NEIGHBOURS and self.rank and (near := self._neighbours):
            sets, shift = near.sets(self._workers), alpha + DAMPING * left.mean()
            entries = self._regress(near, sets, F.first_columns(near.columns), sets, shift)
            places, starts = np.maximum(sets, 0).ravel(), np.arange(F.size + 1) * sets.shape[1]
            G = sparse.csr_array((entries.ravel(), places, starts), (F.size, F.size))
            return _Whitened(F, lambda V: G.T @ (G @ V), F.gram_through(G))
        if detail is Detail.SCALAR:
            if self._gram is None:
                self._gram = F.gram(np.ones(F.size))
            weight = 1 / (alpha + left.mean())
            return _Whitened(F, lambda V: weight * V, weight * self._gram)
        weights = 1 / (alpha + OWN_SHARE * (left + left.mean()))
        return _Whitened(F, lambda V: weights[:, None] * V, F.gram(weights))


@dataclass(frozen=True)
class _Whitened:
    F: Slabs
    weigh: Callable[[Array], Array]
    """Multiplies by GᵀG."""
    gram: Array

    def project(self, V: Array) -> Array:
        return self.F.project(self.weigh(V))

    def remainder(self, V: Array, C: Array) -> Array:
        return self.weigh(V - self.F.expand(C))
