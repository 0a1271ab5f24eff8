"""A partial Cholesky factor of K, and the whitening of what it leaves, for every device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from trueridge._arrays import Array, Index, spans
from trueridge._products.interfaces import Whitening
from trueridge._products.lowrank.neighbours import Neighbours
from trueridge._products.lowrank.tall import TallMatrix
from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool
from trueridge.kernels._gram import Gram

DAMPING = 0.35
"""The fraction of the mean residual that is added to alpha before regressing on neighbours.

Without it the regression trusts a few neighbours too far, and can slow smooth kernels down.
"""

DIAGONAL_WEIGHT = 0.05
"""The weight of a row's own residual, and of the mean residual, in a diagonal whitening.

It damps the rows that the factor explains worst. A weight of 1 would make the smallest eigenvalues
too small, since a row's residual is far from independent of its neighbours'.
"""


class PartialCholesky:
    """Some consecutive rows of a `PivotedFactor`. Pivots are counted among all the rows of K.

    `block` gives parts of K, in NumPy's arrays or in those of the empty matrix F.
    Wherever F is, the regression on neighbours runs in the `pool`, within the host's `resources`.
    """

    def __init__(
        self,
        gram: Gram,
        block: Callable[[Index, Index], Any],
        F: TallMatrix,
        scale: Array,
        rows: slice,
        pool: WorkerPool,
        resources: Resources,
    ) -> None:
        self._pool = pool
        self._resources = resources
        self.residual = (gram.diagonal() * scale**2)[rows]
        self._block = block
        self._F = F
        self._first = rows.start
        self._whole_scale = scale
        self._scale = scale[rows]
        self._neighbours = Neighbours.of(gram, rows)
        self._unweighted_gram: Array | None = None

    @property
    def rank(self) -> int:
        return self._F.rank

    def rows(self, rows: Array) -> Array:
        return self._F.rows(rows)

    def _scaled_block(self, rows: Array, columns: slice) -> Any:
        """Return a new array that holds part of SKS."""
        xp = self._F.arrays
        dtype = self._F.dtype
        block = xp.put(self._block(rows, columns), dtype)
        left = self._whole_scale[rows]
        right = self._whole_scale[columns]
        if np.all(left == 1) and np.all(right == 1):
            return block
        return block * xp.put(left[:, None], dtype) * xp.put(right, dtype)

    def extend(self, pivots: Array, known: Array, inverse: Array) -> None:
        F = self._F
        xp = self._F.arrays
        start = self.rank
        known = xp.put(known, F.dtype)
        inverse = xp.put(inverse, F.dtype)
        earlier = F.columns()
        F.reserve(len(pivots))
        residual = self.residual.copy()

        def fill(rows: slice) -> None:
            schur = self._scaled_block(
                pivots, slice(self._first + rows.start, self._first + rows.stop)
            )
            for part in earlier:
                schur -= xp.matmul(known[:, part.span], part.values[:, rows])
            for part in F.columns(start, most=128):  # in steps, since `inverse` is triangular
                low = part.span.start - start
                high = part.span.stop - start
                new = xp.matmul(inverse[low:high, :high], schur[:high], out=part.values[:, rows])
                residual[rows] -= xp.get(xp.column_squares(new))

        F.pool.run(fill, F.strips(2 * len(pivots)))
        self.residual = residual
        self._unweighted_gram = None

    def screening(self, alpha: float) -> float:
        if (near := self._neighbours) is None:
            return 1.0
        sets = near.sample()
        found = []
        per_set = sets.shape[1] * (self.rank + 32)
        for part in spans(len(sets), 4 * self._resources.chunk // per_set + 1):
            distinct, places = np.unique(np.maximum(sets[part], 0), return_inverse=True)
            known = np.ascontiguousarray(self.rows(distinct))
            places = places.reshape(-1, sets.shape[1])
            found.append(self._regress(near, sets[part], known, places, alpha))
        own = np.concatenate(found)[:, -1]
        before = np.maximum(self.residual[sets[:, -1]], 0.0) + alpha
        return float(near.discount / np.sort(own**2 * before)[-(len(own) // 50 + 1) :].mean())

    def _regress(
        self, near: Neighbours, sets: Array, known: Array, places: Array, alpha: float
    ) -> Array:
        """Return G's entries on these sets, whose rows of F are `known[places]`."""
        entries = np.empty(sets.shape)
        identity = np.eye(sets.shape[1])

        def fill(part: slice) -> None:
            present = sets[part] >= 0
            rows = known[places[part]]
            rows[~present] = 0.0
            scale = self._scale[sets[part]] * present
            local = near.kernel_matrices(sets[part]) * scale[:, :, None] * scale[:, None]
            local -= rows @ rows.swapaxes(1, 2)
            # The shift outweighs F's rounding. It shapes the preconditioner, not the problem.
            shift = alpha + 256 * self._F.precision.value * scale.max(axis=1) ** 2
            last = np.linalg.solve(local + shift[:, None, None] * identity, identity[-1])
            entries[part] = last / np.sqrt(np.abs(last[:, -1:]))

        per_set = sets.shape[1] * (known.shape[1] + 8 * sets.shape[1])
        self._pool.run(fill, spans(len(sets), 2 * self._resources.chunk // per_set + 1))
        return entries

    def whiten(self, alpha: float, whitening: Whitening) -> "_Whitened":
        F = self._F
        left = np.maximum(self.residual, 0.0)
        if whitening is Whitening.NEIGHBOURS and self.rank and (near := self._neighbours):
            sets = near.sets(self._pool)
            known = F.first_columns(near.useful_rank, self._resources.memory)
            entries = self._regress(near, sets, known, sets, alpha + DAMPING * left.mean())
            del known  # its memory is needed for the Gram matrix
            places = np.maximum(sets, 0).ravel()
            starts = np.arange(F.height + 1) * sets.shape[1]
            G = sparse.csr_array((entries.ravel(), places, starts), (F.height, F.height))
            return _Whitened(F, lambda V: G.T @ (G @ V), F.gram_through(G))
        if whitening is Whitening.SCALAR:
            if self._unweighted_gram is None:
                self._unweighted_gram = F.gram(np.ones(F.height))
            weight = 1 / (alpha + left.mean())
            return _Whitened(F, lambda V: weight * V, weight * self._unweighted_gram)
        weights = 1 / (alpha + DIAGONAL_WEIGHT * (left + left.mean()))
        return _Whitened(F, lambda V: weights[:, None] * V, F.gram(weights))


@dataclass(frozen=True)
class _Whitened:
    F: TallMatrix
    weigh: Callable[[Array], Array]
    """Multiplies by GᵀG."""
    gram: Array

    def project(self, V: Array) -> Array:
        return self.F.project(self.weigh(V))

    def remainder(self, V: Array, C: Array) -> Array:
        return self.weigh(V - self.F.expand(C))
