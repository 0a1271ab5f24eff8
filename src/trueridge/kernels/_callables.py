"""Keeps a user's callable as it was at the fit: by a copy, and by a few of its values."""

from copy import deepcopy
from typing import TypeVar

import numpy as np

from trueridge._arrays import Array

T = TypeVar("T")


def owned(value: T) -> T:
    """Return a deep copy, or the value itself if it holds something that cannot be copied."""
    try:
        return deepcopy(value)
    except Exception:
        return value


def alike(first: Array, second: Array) -> bool:
    """Tell whether two arrays differ by no more than another machine's rounding might."""
    return bool(np.abs(first - second).max() <= 1e-12 * np.abs(first).max())


def check_unchanged(then: Array, now: Array, what: str) -> None:
    """Refuse a callable whose values have changed. A copy does not cover globals or closures."""
    if not alike(then, now):
        raise ValueError(
            f"The {what} no longer gives the values that it gave at the fit, so the model would "
            "be wrong. It probably reads a variable that has changed since. Restore that variable, "
            "or fit again. functools.partial ties a value to a function for good."
        )
