"""The precisions in which products are taken, and numbers held as two doubles."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from trueridge._arrays import UNIT, Array

SUM_ROUNDINGS = 24
"""Every back end sums K·v to within this many unit roundoffs of |K||v|."""


class Precision(Enum):
    """A working precision, whose value is its unit roundoff."""

    SINGLE = 2.0**-24
    COARSE = 2.0**-41
    """Doubles, by a quicker formula. Entries may be off by this value more than in `DOUBLE`."""
    DOUBLE = UNIT
    EXTENDED = 2.0**-68
    """Double-double. Its exponential, the least accurate operation, sets the value."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self is Precision.SINGLE else np.float64)

    @property
    def arithmetic(self) -> "Precision":
        """The precision of each operation."""
        return Precision.DOUBLE if self is Precision.COARSE else self


@dataclass(frozen=True)
class Enclosure:
    """Values known to lie within `error` of `high + low`, entry by entry."""

    high: Array
    low: Array
    error: Array


def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """Return the rounded sum and its rounding error, exactly (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def accumulate(total: Array, high: Array, low: Array | float = 0.0) -> None:
    """Add `high + low` to the running sum `total[0] + total[1]`, with an error of order u²."""
    rounded, error = two_sum(total[0], high)
    total[0], total[1] = two_sum(rounded, error + total[1] + low)
