"""The tiles of K, kept in memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trueridge._arrays import UNIT, Array, read_only, spans
from trueridge._products.fused.compiler import KernelSweep, aligned
from trueridge._products.fused.patches import Patch
from trueridge._products.fused.routine import SIDE
from trueridge._products.precision import Precision, Storage

AT_ONCE = 16
"""TileLayout are split and joined so many at a time, which the cache holds."""

SPLIT_ERROR = 34 * UNIT
"""Relatively: two singles keep 48 bits, and their sum is rounded."""
SPLIT_UNDERFLOW = 2.0**-82
"""Absolutely: the flush moves the first single by at most 2**-59, which the second rounds."""
SMALLEST_SPLIT = 2.0**-10
"""K is split only if every magnitude is above this, so that the underflow is under u/500."""
_FLUSH = np.float32(2.0**-60)


@dataclass(frozen=True)
class TileLayout:
    """Either whole, or split into two singles: the first is enough for an iteration."""

    listed: Array
    high: Array
    low: Array | None = None

    @staticmethod
    def of(
        storage: Storage, sweep: KernelSweep, listed: Array, points: tuple[Array, Array]
    ) -> "TileLayout":
        """Compute the listed tiles, and keep them in read-only arrays."""
        if storage is not Storage.SPLIT:
            return TileLayout(read_only(listed), read_only(sweep.fill(listed, points)))
        high, low = aligned((2, len(listed), SIDE, SIDE), Precision.SINGLE.dtype)
        for some in spans(len(listed), AT_ONCE):
            high[some] = whole = sweep.fill(listed[some], points)
            high[some] += _FLUSH  # rounds away subnormals, which would slow the products
            high[some] -= _FLUSH
            np.subtract(whole, high[some], out=low[some], casting="same_kind")
        return TileLayout(*map(read_only, (listed, high, low)))

    def read(self, precision: Precision) -> Iterator[tuple[Array, Array]]:
        """Yield parts of the list, with their tiles in this precision."""
        if self.low is None or precision is Precision.SINGLE:
            yield self.listed, self.high
            return
        for some in spans(len(self.listed), AT_ONCE):
            yield self.listed[some], np.add(self.high[some], self.low[some], dtype=np.float64)


@dataclass(frozen=True)
class StoredTiles:
    """What `Gram.stored` holds on the CPU."""

    storage: Storage
    patches: tuple[tuple[Patch, TileLayout], ...]

    def serves(self, precision: Precision) -> bool:
        """Tell whether products in this precision can read the tiles."""
        split = self.storage is Storage.SPLIT
        return precision is self.storage.precision or (split and precision is Precision.SINGLE)
