"""The plain operator: NumPy, tile by tile. It serves every kernel, and checks the fast ones."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import numpy as np
from scipy import sparse

from trueridge._arrays import UNIT, Array, Rows, dense, spans
from trueridge._backends.factor import ShardedFactor
from trueridge._backends.operator import DivisibleOperator, Shard
from trueridge._backends.precision import SUM_ROUNDINGS, Enclosure, Precision, accumulate
from trueridge._backends.resources import Resources
from trueridge._backends.sums import LONGEST, RUN, short_sums, split_sums
from trueridge._backends.threads import Workers
from trueridge.kernels._base import Kernel
from trueridge.kernels._custom import Function, GivenKernel, Precomputed

Index = Array | slice


@dataclass(frozen=True)
class Tiling:
    """A matrix given by its blocks, and a way to walk over it within a budget."""

    block: Callable[[Index, Index], Array]
    shape: tuple[int, int]
    workers: Workers
    piece: int
    """The most entries in a tile, or in the rows that it is computed from."""
    features: int = 1
    share: slice | None = None
    """Which strips of rows to visit, if not all."""

    def walk(self, visit: Callable[[slice, slice, Array], None], *, lower: bool = False) -> None:
        """Visit each tile. Tiles of the same rows are visited in order, by one thread."""
        most = max(self.piece // self.features, 1)
        width = min(self.shape[1], LONGEST, max(self.piece // 64, 1), most)

        def strip(rows: slice) -> None:
            for columns in spans(rows.stop if lower else self.shape[1], width):
                visit(rows, columns, self.block(rows, columns))

        strips = list(spans(self.shape[0], min(self.piece // width, 256, most)))
        self.workers.run(strip, strips[self.share or np.s_[:]])

    def sums(self, V: Array) -> Array:
        """Return the product with V, to `SUM_ROUNDINGS`, as high parts and low parts."""
        total = np.zeros((2, self.shape[0], V.shape[1]))

        def add(rows: slice, columns: slice, tile: Array) -> None:
            for some in spans(V.shape[1], RUN):
                accumulate(total[:, rows, some], short_sums(tile, V[columns, some]))

        self.walk(add)
        return total


def workers_for(kernel: Kernel, workers: Workers) -> Workers:
    """A user's callable need not be safe to call from several threads."""
    return Workers(1) if isinstance(kernel, Function) else workers


def row_width(X: Rows) -> int:
    """Return the most values that a row stores."""
    return int(max(np.diff(X.indptr).max(), 1) if sparse.issparse(X) else X.shape[1])


class TiledOperator(DivisibleOperator):
    """Computes in double precision. Given values also multiply in extended precision."""

    def __init__(
        self, kernel: Kernel, X: Rows, rows: Array, workers: Workers, resources: Resources
    ) -> None:
        self.size, self._kernel, self._X, self._rows = len(rows), kernel, X, rows
        self._resources = resources
        self._width = 1 if isinstance(kernel, Precomputed) else row_width(X)
        self._whole = np.array_equal(rows, np.arange(X.shape[0]))
        self._stored: Array | None = None
        self.workers = workers_for(kernel, workers)

    @property
    def _tiling(self) -> Tiling:
        shape, piece = (self.size, self.size), self._resources.piece
        return Tiling(self.block, shape, self.workers, piece, self._width, self.share)

    def supports(self, precision: Precision) -> bool:
        given = isinstance(self._kernel, GivenKernel)
        return precision is Precision.DOUBLE or (precision is Precision.EXTENDED and given)

    def cost(self, precision: Precision, columns: int, *, stored: bool = False) -> float:
        if stored or isinstance(self._kernel, Precomputed):
            entry = 40
        else:
            entry = 100_000 if isinstance(self._kernel, Function) else 400 + 20 * self._width
        return self.size**2 * (entry + 3.0 * columns)

    def storage(self, precision: Precision) -> float:
        worthwhile = precision is Precision.DOUBLE and not isinstance(self._kernel, Precomputed)
        return 8.0 * self.size**2 if worthwhile and self.share is None else inf

    def store(self, precision: Precision | None) -> None:
        if precision is None:
            self._stored, self.nbytes = None, 0
        elif self._stored is None:
            self._stored = self._filled(lower=False)
            self.nbytes = self._stored.nbytes

    def diagonal(self) -> Array:
        if isinstance(self._kernel, Precomputed):
            return np.asarray(self._kernel.diagonal(self._X)[self._rows])
        return self._by_row(self._kernel.diagonal)

    def _by_row(self, function: Callable[[Rows], Array]) -> Array:
        parts = spans(self.size, max(self._resources.piece // self._width, 1))
        return np.concatenate([function(self._X[self._own(part)]) for part in parts])

    def _own(self, index: Index) -> Index:
        return index if self._whole else self._rows[index]

    def block(self, rows: Index, columns: Index, precision: Precision = Precision.DOUBLE) -> Array:
        if self._stored is not None:
            return _part(self._stored, rows, columns)
        if isinstance(self._kernel, Precomputed):
            return _part(self._X, self._own(rows), self._own(columns))
        return self._kernel.block(self._X[self._own(rows)], self._X[self._own(columns)])

    def matrix(self) -> Array:
        return self._filled(lower=True)

    def _filled(self, *, lower: bool) -> Array:
        K = np.zeros((self.size, self.size))
        self._tiling.walk(lambda i, j, tile: K.__setitem__((i, j), tile), lower=lower)
        return K

    def product(self, V: Array, precision: Precision) -> Array:
        total = np.zeros(V.shape)

        def add(rows: slice, columns: slice, tile: Array) -> None:
            total[rows] += tile @ V[columns]

        self._tiling.walk(add)
        return total

    def enclose(self, V: Array, precision: Precision) -> Enclosure:
        if isinstance(self._kernel, GivenKernel):
            return self._enclose_given(V, precision)
        high, low = self._tiling.sums(V)
        magnitude = self._by_row(self._kernel.magnitude)
        share = self._kernel.block_error(self._X, self._width) + SUM_ROUNDINGS * UNIT
        return Enclosure(high, low, share * np.outer(magnitude, magnitude @ np.abs(V)))

    def _enclose_given(self, V: Array, precision: Precision) -> Enclosure:
        """The entries are exact, and only they can tell how large they are."""
        total, error = np.zeros((2, *V.shape)), np.zeros(V.shape)

        def add(rows: slice, columns: slice, tile: Array) -> None:
            for some in spans(V.shape[1], RUN):
                part = V[columns, some]
                size = np.abs(tile) @ np.abs(part)
                if precision is Precision.EXTENDED:
                    found = split_sums(tile, part)
                else:
                    rounding = SUM_ROUNDINGS * UNIT * size
                    found = Enclosure(short_sums(tile, part), np.zeros(()), rounding)
                accumulate(total[:, rows, some], found.high, found.low)
                error[rows, some] += found.error + Precision.EXTENDED.value * size

        self._tiling.walk(add)
        return Enclosure(total[0], total[1], error)

    def shard(self, scale: Array, precision: Precision, own: slice) -> Shard:
        return ShardedFactor(self, scale, precision, self.workers, self._resources, own=own)


def _part(matrix: Rows, rows: Index, columns: Index) -> Array:
    crossed = isinstance(rows, np.ndarray) and isinstance(columns, np.ndarray)
    part = matrix[np.ix_(rows, columns)] if crossed else matrix[rows, columns]  # type: ignore[arg-type]
    return dense(part).astype(np.float64, copy=False)
