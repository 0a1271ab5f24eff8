"""What reaches the terminal: results on standard output, and all else on standard error."""

import json
import math
import re
import sys
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len

_FLAGS = {
    "max_iter": "--max-iter",
    "max_memory": "--max-memory",
    "n_components": "--components",
    "n_jobs": "--jobs",
    "random_state": "--seed",
    "tol": "--tol",
}
_QUOTED_OR_WORD = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")|[\w-]+""")
_WIDEST_LABEL = 50


def inert(text: str) -> str:
    """Spell out control characters, so that a user's text cannot steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def with_flags(message: str) -> str:
    """Call the library's parameters by their flags, except within quotes."""
    return _QUOTED_OR_WORD.sub(lambda word: _FLAGS.get(word[0], word[0]), message)


def tell(message: str) -> None:
    """Write one line to standard error."""
    print(inert(message), file=sys.stderr, flush=True)


def show(*lines: str) -> None:
    print("\n".join(map(inert, lines)), flush=True)


def show_json(value: Any) -> None:
    """Write strict JSON, in which an infinite bound is null."""
    print(json.dumps(_finite(value), indent=2), flush=True)


def _finite(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Set cells in columns. One that is very long pushes its own line along, and no other."""
    cells = [[inert(cell) for cell in row] for row in rows]
    widths = [min(max(map(cell_len, column)), _WIDEST_LABEL) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return counted(round(seconds / length), unit)
    return counted(round(seconds), "second")
