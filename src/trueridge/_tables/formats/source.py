"""The result of opening a file in any format: column names, and blocks of cells on demand."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from trueridge._tables.options import MAX_COLUMNS, TableError
from trueridge._tables.table import Indices


@dataclass(frozen=True)
class Block:
    """Consecutive rows, column by column, with their numbers in the file."""

    columns: Sequence[pa.Array]
    rows: Indices


@dataclass(frozen=True)
class Source:
    """An opened file. Each call of `blocks` starts again at the first row.

    `shared_notation` says that one column's notation is evidence for another's. `assume_point`
    says that files of this format normally use a decimal point.
    """

    names: Sequence[str]
    blocks: Callable[[], Iterator[Block]]
    notes: tuple[str, ...] = ()
    shared_notation: bool = True
    assume_point: bool = False


def block_rows(width: int) -> int:
    """Return the rows per block, which keeps memory small and amortises the cost per column."""
    return max(256, 250_000 // max(width, 1))


def check_width(width: int, filename: str) -> None:
    if width > MAX_COLUMNS:
        raise TableError(f"{filename} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
