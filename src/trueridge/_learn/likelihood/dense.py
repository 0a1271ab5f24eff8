"""The exact likelihood, from one Cholesky factor: equations (28) and (29).

They are in docs/derivations/process.md.
"""

from contextlib import nullcontext

import numpy as np
from scipy.linalg import lapack

from trueridge._arrays import Array, spans
from trueridge._factors.dense import DenseFactor
from trueridge._factors.detrended import Detrended
from trueridge._learn.likelihood.family import Family, ForeignFamily
from trueridge._learn.likelihood.observations import Evaluation, Observations
from trueridge._learn.likelihood.tiles import Tile, Tiles
from trueridge._products.cpu import Cpu
from trueridge._system.blas import LARGEST_CALL
from trueridge._system.blas_limits import blas_threads
from trueridge.kernels._base import Kernel

SIDE = 192
"""The rows of a tile, whose several arrays should stay in the cache."""

INFORMATIVE_TARGETS = 4
"""The information is estimated from so many targets at most."""


def dense_bytes(rows: int, family: Family) -> float:
    """Return the memory that the exact likelihood and its gradient take."""
    whole = len(family.space.start) + 4 if isinstance(family, ForeignFamily) else 0
    return 8.0 * rows**2 * (2 + whole)


class DenseLikelihood:
    """It costs the rows cubed."""

    def __init__(self, family: Family, data: Observations, cpu: Cpu) -> None:
        self.rows = n = len(data.y)
        self._family = family
        self._data = data
        self._pool = cpu.pool
        self._y = data.detrended()
        strips = list(spans(n, n if isinstance(family, ForeignFamily) else SIDE))
        self._places = [
            (rows, columns) for i, rows in enumerate(strips) for columns in strips[: i + 1]
        ]

    def covariance(self, kernel: Kernel) -> Array:
        """Return a new array with the lower triangle of the rows' covariance."""
        return self._filled(self._tiles(kernel))

    def factor(self, kernel: Kernel) -> Detrended | None:
        """Return the factor of the rows' covariance, or None if that is not positive definite."""
        factor = DenseFactor.of(self.covariance(kernel))
        return None if factor is None else Detrended(factor, self._data.H)

    def value(self, factor: Detrended) -> float:
        energy = float(np.vdot(self._y, factor.solve(self._y)))
        return self._data.log_density(energy, factor.logdet(), len(self._y))

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def at(self, theta: Array, above: float = -np.inf, *, information: bool = True) -> Evaluation:
        try:
            kernel = self._family.kernel(theta)
        except ValueError:
            return Evaluation.plain(-np.inf, theta)
        tiles = self._tiles(kernel)
        A = self._filled(tiles)
        if (plain := DenseFactor.of(A)) is None:
            return Evaluation.plain(-np.inf, theta)
        factor = Detrended(plain, self._data.H)
        a = factor.solve(self._y)
        value = self._data.log_density(float(np.vdot(self._y, a)), factor.logdet(), len(a))
        if not above < value < np.inf:
            return Evaluation.plain(value, theta)
        with blas_threads(1) if len(A) > LARGEST_CALL else nullcontext():
            inverse = lapack.dpotri(A.T)[0].T  # A now holds the Cholesky factor
        some = a[:, : INFORMATIVE_TARGETS * information]
        gradient, images = self._slopes(tiles, len(theta), inverse, factor, a, some)
        solved = factor.solve(images.reshape(len(a), -1)).reshape(images.shape)
        average = np.einsum("nit,njt->ij", images, solved) * a.shape[1] / max(2 * some.shape[1], 2)
        if not (np.isfinite(gradient).all() and np.isfinite(average).all()):
            return Evaluation.plain(-np.inf, theta)
        return Evaluation(value, gradient, average)

    def _tiles(self, kernel: Kernel) -> Tiles:
        """A lone tile is computed once, for its values and its slopes."""
        tiles = self._family.tiles(kernel, self._data.X, self._data.weights)
        if self._places[1:]:
            return tiles
        only = tiles(*self._places[0], True)
        return lambda *_: only

    def _filled(self, tiles: Tiles) -> Array:
        data = self._data
        A = np.zeros((len(data.y),) * 2)

        @np.errstate(over="ignore", invalid="ignore")
        def fill(place: tuple[slice, slice]) -> None:
            A[place] = tiles(*place, False).values

        self._pool.run(fill, self._places)
        A.flat[:: len(A) + 1] += data.alpha / data.weights
        return A

    def _slopes(
        self, tiles: Tiles, count: int, inverse: Array, factor: Detrended, a: Array, some: Array
    ) -> tuple[Array, Array]:
        """Return the gradient, and each derivative of A times some columns of a."""
        targets = a.shape[1]
        gains, solved = factor.absorbed()
        left = np.hstack([a, targets * gains])
        right = np.hstack([a, solved])

        @np.errstate(over="ignore", invalid="ignore", divide="ignore")
        def visit(place: tuple[slice, slice]) -> tuple[Array, Array, Array]:
            rows, columns = place
            own = inverse[place]
            if rows is columns:
                own = np.where(np.tri(len(own), dtype=bool), own, own.T)
            W = left[rows] @ right[columns].T
            W -= targets * own
            tile: Tile = tiles(rows, columns, True)
            gradient = np.zeros(count)
            across, down = (np.zeros((side, count, some.shape[1])) for side in W.shape)
            for position, slope in tile.slopes(1.0):
                slope = slope if isinstance(slope, np.ndarray) else np.full(W.shape, slope)
                gradient[position] += np.vdot(W, slope)
                if some.size:
                    across[:, position] += slope @ some[columns]
                if some.size and rows is not columns:
                    down[:, position] += slope.T @ some[rows]
            return gradient / (2 if rows is columns else 1), across, down

        gradient = np.zeros(count)
        images = np.zeros((len(a), count, some.shape[1]))
        with blas_threads(1) if self._places[1:] else nullcontext():
            visited = self._pool.map(visit, self._places)
            for (rows, columns), (part, across, down) in zip(self._places, visited, strict=True):
                gradient += part
                images[rows] += across
                images[columns] += down
        return gradient, images
