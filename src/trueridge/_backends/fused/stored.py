"""The tiles of a patch, kept in memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trueridge._arrays import UNIT, Array, spans
from trueridge._backends.fused.machine import Sweep, aligned
from trueridge._backends.fused.routine import SIDE
from trueridge._backends.precision import Precision

AT_ONCE = 16
"""Tiles are split and joined so many at a time, which the cache holds."""

SPLIT_ERROR = 34 * UNIT
"""Relatively: two singles keep 48 bits, and their sum is rounded."""
SPLIT_UNDERFLOW = 2.0**-82
"""Absolutely: the flush moves the first single by at most 2**-59, which the second rounds."""
_FLUSH = np.float32(2.0**-60)


@dataclass(frozen=True)
class Tiles:
    """Either whole, or split into two singles: the first is enough for an iteration."""

    listed: Array
    high: Array
    low: Array | None = None

    @staticmethod
    def split(sweep: Sweep, listed: Array, rows: Array, columns: Array) -> "Tiles":
        """Compute tiles in double precision, and keep them to `SPLIT_ERROR`."""
        high, low = aligned((2, len(listed), SIDE, SIDE), Precision.SINGLE.dtype)
        for some in spans(len(listed), AT_ONCE):
            high[some] = whole = sweep.fill(listed[some], rows, columns)
            high[some] += _FLUSH  # rounds away subnormals, which would slow the products
            high[some] -= _FLUSH
            np.subtract(whole, high[some], out=low[some], casting="same_kind")
        return Tiles(listed, high, low)

    def read(self, precision: Precision) -> Iterator[tuple[Array, Array]]:
        """Yield parts of the list, with their tiles in this precision."""
        if self.low is None or precision is Precision.SINGLE:
            yield self.listed, self.high
            return
        for some in spans(len(self.listed), AT_ONCE):
            yield self.listed[some], np.add(self.high[some], self.low[some], dtype=np.float64)
