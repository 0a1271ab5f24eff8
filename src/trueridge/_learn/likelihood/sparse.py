"""The likelihood of a sparse inverse Cholesky factor (Vecchia, 1988): equations (30) and (31).

Each small block of rows is conditioned on the earlier rows nearest to it, and not on all of them.
The equations are in docs/derivations/process.md.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from trueridge._arrays import UNIT, Array, spans
from trueridge._learn.likelihood.family import Family
from trueridge._learn.likelihood.observations import Evaluation, Observations
from trueridge._learn.likelihood.tiles import Tiles
from trueridge._products.cpu import Cpu
from trueridge._products.lowrank.sets import Conditional
from trueridge._system.blas_limits import blas_threads
from trueridge._system.lapack import inverse_of_lower


@dataclass(frozen=True)
class _Sums:
    """Sums over blocks, with their derivatives by each entry of theta."""

    logdet: float
    products: Array
    """The inner products of the whitened columns of y and H."""
    by_logdet: Array
    by_products: Array
    information: Array

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


class SparseLikelihood:
    """It costs in proportion to the blocks, which need not cover all the rows."""

    def __init__(
        self, family: Family, data: Observations, blocks: list[Conditional], cpu: Cpu
    ) -> None:
        self.rows = sum(len(block.rows) - block.given for block in blocks)
        self._family = family
        self._data = data
        self._blocks = blocks
        self._pool = cpu.pool
        self._noise = data.alpha / data.weights
        # A block may be definite where a solve with all the rows, which rounds more, would fail.
        self._rounding = 16 * UNIT * np.sqrt(len(data.y))
        self._scales = np.linalg.norm(data.H, axis=0)
        self._columns = np.hstack([data.detrended(), data.H / self._scales])

    @blas_threads(1)
    def at(self, theta: Array, above: float = -np.inf, *, information: bool = True) -> Evaluation:
        try:
            kernel = self._family.kernel(theta)
        except ValueError:
            return Evaluation.plain(-np.inf, theta)
        tiles = self._family.tiles(kernel, self._data.X, self._data.weights)
        count = len(theta) if above < np.inf else 0

        def add(some: slice) -> _Sums:
            return reduce(
                _Sums.__add__, (self._of(each, tiles, count) for each in self._blocks[some])
            )

        try:
            sums = reduce(_Sums.__add__, self._pool.map(add, spans(len(self._blocks), 16)))
        except np.linalg.LinAlgError:
            return Evaluation.plain(-np.inf, theta)
        if not all(np.isfinite(each).all() for each in vars(sums).values()):
            return Evaluation.plain(-np.inf, theta)
        return self._restricted(sums, theta)

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def _of(self, block: Conditional, tiles: Tiles, count: int) -> _Sums:
        """Equation (30), for one block and the first `count` entries of theta."""
        rows = block.rows
        size = len(rows)
        own = np.s_[block.given :]
        tile = tiles(rows, rows, count > 0)
        A = np.diag(self._noise[rows])
        A += tile.values
        L = np.linalg.cholesky(A)
        if np.any(L.diagonal() ** 2 < self._rounding * A.diagonal()):
            raise np.linalg.LinAlgError("The covariance of all the rows is singular to rounding.")
        root = inverse_of_lower(L)
        white = root @ self._columns[rows]

        images = np.zeros((count, size, size - block.given))
        for position, slope in tile.slopes(1.0) if count else ():
            images[position] += np.broadcast_to(slope, A.shape) @ root[own].T
        M = root @ images
        halved = M.copy()
        halved[:, own] /= 2
        half = white.T @ halved @ white[own]
        return _Sums(
            2 * float(np.log(L.diagonal()[own]).sum()),
            white[own].T @ white[own],
            np.trace(M[:, own], axis1=1, axis2=2),
            -(half + half.swapaxes(1, 2)),
            np.tensordot(M, halved, ((1, 2), (1, 2))),
        )

    def _restricted(self, sums: _Sums, theta: Array) -> Evaluation:
        """Equation (31): take the trend out."""
        targets = self._data.y.shape[1]
        trend = np.s_[targets:]
        gram = sums.products[trend, trend]
        inverse = np.linalg.pinv(gram, hermitian=True)
        residual = np.vstack([np.eye(targets), -inverse @ sums.products[trend, :targets]])
        weights = residual @ residual.T
        energy = float(np.vdot(weights, sums.products))
        logdet = sums.logdet + np.linalg.slogdet(gram)[1] + 2 * np.log(self._scales).sum()
        value = self._data.log_density(energy, logdet, self.rows)
        if not len(sums.by_logdet):
            return Evaluation.plain(value, theta)
        weights[trend, trend] += targets * inverse
        gradient = -(np.tensordot(sums.by_products, weights) + targets * sums.by_logdet) / 2
        return Evaluation(value, gradient, targets * sums.information)
