"""Products in plain NumPy, tile by tile. They serve every kernel, and check the fast ones."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from trueridge._arrays import UNDERFLOW, UNIT, Array, Index, spans
from trueridge._products.enclosure import Enclosure
from trueridge._products.precision import SUM_ROUNDINGS, Precision, accumulate
from trueridge._products.sums import LONGEST, RUN, short_sums, split_sums
from trueridge._system.threads import WorkerPool

EVERYTHING = np.s_[0::1]
"""The partition that covers a whole product."""


@dataclass(frozen=True)
class Tiling:
    """A matrix that is given by its blocks, and a way to walk over it within a budget."""

    block: Callable[[Index, Index], Array]
    shape: tuple[int, int]
    pool: WorkerPool
    chunk: int
    """The most entries in a tile, or in the rows that it is computed from."""
    features: int = 1
    partition: slice | None = None
    """Which strips of rows to visit, if not all."""

    def walk(
        self,
        visit: Callable[[slice, slice, Array], object],
        *,
        lower: bool = False,
        widest: int = LONGEST,
    ) -> None:
        """Visit each tile. Tiles of the same rows are visited in order, by one thread."""
        most = max(self.chunk // self.features, 1)
        width = min(self.shape[1], widest, max(self.chunk // min(self.shape[0] or 1, 64), 1), most)

        def strip(rows: slice) -> None:
            for columns in spans(rows.stop if lower else self.shape[1], width):
                visit(rows, columns, self.block(rows, columns))

        strips = list(spans(self.shape[0], min(self.chunk // width, 256, most)))
        self.pool.run(strip, strips[self.partition or EVERYTHING])

    def filled(self, *, lower: bool = False) -> Array:
        """Return the matrix, or at least its lower triangle, as a new array."""
        K = np.zeros(self.shape)
        self.walk(lambda rows, columns, tile: K.__setitem__((rows, columns), tile), lower=lower)
        return K

    def apply(self, V: Array) -> Array:
        """Return the product with V, summed in whatever order BLAS likes."""
        total = np.zeros((self.shape[0], V.shape[1]))

        def add(rows: slice, columns: slice, tile: Array) -> None:
            total[rows] += tile @ V[columns]

        self.walk(add)
        return total

    def sums(self, V: Array) -> Array:
        """Return the product with V, to `SUM_ROUNDINGS`, as high parts and low parts."""
        total = np.zeros((2, self.shape[0], V.shape[1]))

        def add(rows: slice, columns: slice, tile: Array) -> None:
            for part, some in product(spans(tile.shape[1], LONGEST), spans(V.shape[1], RUN)):
                accumulate(total[:, rows, some], short_sums(tile[:, part], V[columns][part, some]))

        self.walk(add, widest=LONGEST * max(16 // max(self.shape[0], 1), 1))
        return total


@dataclass(frozen=True)
class ValueEncloser:
    """For a kernel that is known by its values. They are exact, so only the sums round."""

    tiling: Tiling
    magnitude: Array
    """Serves only to choose the method. The error is measured from the entries themselves."""

    def enclose(self, V: Array, allowance: Array | float) -> Enclosure:
        expected = SUM_ROUNDINGS * UNIT * self.magnitude.max() * (self.magnitude @ np.abs(V))
        extended = np.any(expected > allowance)
        total = np.zeros((2, *V.shape))
        error = np.full(V.shape, 4 * len(V) * UNDERFLOW)

        def add(rows: slice, columns: slice, tile: Array) -> None:
            for some in spans(V.shape[1], RUN):
                part = V[columns, some]
                size = np.abs(tile) @ np.abs(part)
                if extended:
                    found = split_sums(tile, part)
                else:
                    rounding = SUM_ROUNDINGS * UNIT * size
                    found = Enclosure(short_sums(tile, part), np.zeros(()), rounding)
                accumulate(total[:, rows, some], found.high, found.low)
                error[rows, some] += found.error + Precision.EXTENDED.value * size

        self.tiling.walk(add)
        return Enclosure(total[0], total[1], error)
