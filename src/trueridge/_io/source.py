"""What the reader of each format hands on: column names, and blocks of cells on demand."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from trueridge._io.options import MAX_COLUMNS, TableError
from trueridge._io.table import Indices


@dataclass(frozen=True)
class Block:
    """Consecutive rows, column by column, with their numbers in the file."""

    columns: Sequence[pa.Array]
    rows: Indices


@dataclass(frozen=True)
class Source:
    """An opened file. Each call of `blocks` starts again at the first row.

    `one_locale` says that one column's notation is evidence for another's, and `presume_point`
    that the format's custom is a decimal point.
    """

    names: Sequence[str]
    blocks: Callable[[], Iterator[Block]]
    notes: tuple[str, ...] = ()
    one_locale: bool = True
    presume_point: bool = False


def block_rows(width: int) -> int:
    """Rows per block: a few tens of megabytes, yet enough to spread the cost per column."""
    return max(256, 250_000 // max(width, 1))


def check_width(width: int, label: str) -> None:
    if width > MAX_COLUMNS:
        raise TableError(f"{label} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
