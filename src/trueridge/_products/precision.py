"""The precisions in which products are taken, and sums that are held as two doubles."""

from enum import Enum, auto
from typing import Any

import numpy as np

from trueridge._arrays import UNIT, Array

SUM_ROUNDINGS = 24
"""Every device sums K·v to within this many unit roundoffs of |K||v|."""


class Precision(Enum):
    """A kind of arithmetic, whose value is its unit roundoff."""

    SINGLE = 2.0**-24
    DOUBLE = UNIT
    EXTENDED = 2.0**-68
    """Double-double. Its exponential, the least accurate operation, sets the value."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self is Precision.SINGLE else np.float64)


class Storage(Enum):
    """How the entries of a stored K are kept."""

    SINGLE = auto()
    DOUBLE = auto()
    SPLIT = auto()
    """As two singles. Iterations read only the first, and the proof reads both."""

    @property
    def precision(self) -> Precision:
        """The precision in which the entries are computed."""
        return Precision.SINGLE if self is Storage.SINGLE else Precision.DOUBLE


def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """Return the rounded sum and its rounding error, exactly (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def accumulate(total: Any, high: Any, low: Any = 0.0) -> None:
    """Add `high + low` to the running sum `total[0] + total[1]`, with an error of order u²."""
    rounded, error = two_sum(total[0], high)
    total[0], total[1] = two_sum(rounded, error + total[1] + low)


def column_scales(V: Array) -> Array:
    """Return a power of two near the size of each column.

    Divided by it, any V fits the range of single precision. Only entries 1e300 times smaller than
    the largest lose anything to underflow, and far less than the largest's rounding.
    """
    return np.asarray(np.ldexp(1.0, np.frexp(np.abs(V).max(axis=0))[1]))


def coarse_part(values: Array) -> Array:
    """Round each column to a grid so coarse that its values add up exactly in any order."""
    rounder = np.ldexp(1.5, np.frexp(np.abs(values).sum(axis=0))[1] + 1)
    return np.asarray((values + rounder) - rounder)
