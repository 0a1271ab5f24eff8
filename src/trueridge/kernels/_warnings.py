"""Warnings about what a user gave, which point at the user's own line."""

import sys
import warnings
from typing import Any

import numpy as np


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning from the nearest caller outside this library."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("trueridge."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def unmasked(values: Any, name: str) -> Any:
    """Return a masked array's data, with a warning if any is masked. Leave all else as it is."""
    if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
        values = np.ma.asarray(values)
    if not np.ma.isMaskedArray(values):
        return values
    if values.dtype.names is None and (mask := np.atleast_1d(values.mask)).any():
        warn(
            f"{name} has masked values, the first in row {np.nonzero(mask)[0][0]}. The mask is "
            "ignored, and the values under it are used. Drop those rows, or fill them in."
        )
    return np.asarray(values)
