"""Terminal output. Results go to standard output, and messages to standard error."""

import json
import re
import sys
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len

from trueridge._tables.options import pluralize

_FLAGS = {
    "max_iter": "--max-iter",
    "max_memory": "--max-memory",
    "n_components": "--components",
    "n_jobs": "--jobs",
    "random_state": "--seed",
    "tol": "--tol",
}
_QUOTED_OR_WORD = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")|[\w-]+""")
_MAX_PADDED_WIDTH = 50


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot control the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def with_flags(message: str) -> str:
    """Replace the names of the library's parameters by their flags, except within quotes."""
    return _QUOTED_OR_WORD.sub(lambda word: _FLAGS.get(word[0], word[0]), message)


def print_message(message: str) -> None:
    """Write one line to standard error."""
    print(printable(message), file=sys.stderr, flush=True)


def print_lines(*lines: str) -> None:
    print("\n".join(map(printable, lines)), flush=True)


def print_json(value: Any) -> None:
    """Write strict JSON, in which an infinite bound is null."""
    text = json.dumps(value, default=lambda array: array.tolist())
    print(json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2), flush=True)


def align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Pad cells into columns. A very long cell shifts only the rest of its own line."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [
        min(max(map(cell_len, column)), _MAX_PADDED_WIDTH) for column in zip(*cells, strict=True)
    ]
    return [
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def format_number(value: float) -> str:
    """Format a value to four digits, or as a whole number if it is from 1,000 to 1e12."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def format_duration(seconds: float) -> str:
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return pluralize(round(seconds / length), unit)
    return pluralize(round(seconds), "second")
