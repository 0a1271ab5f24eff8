"""Warnings that point at the user's own line."""

import sys
import warnings


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    """Issue a warning from the nearest caller outside this library."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("trueridge."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
