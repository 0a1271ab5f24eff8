"""The result of opening a file in any format: column names, and blocks of cells on demand."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trueridge._tables.cells.notation import Custom
from trueridge._tables.options import (
    MAX_CELL_LENGTH,
    MAX_COLUMNS,
    MAX_EXPANSION,
    MAX_ROWS,
    MAX_UNPACKED,
    TableError,
)
from trueridge._tables.table import Declared, Indices


@dataclass(frozen=True)
class Block:
    """Some rows, column by column, with their numbers in the file."""

    columns: Sequence[pa.Array]
    rows: Indices

    @staticmethod
    def join(blocks: Sequence["Block"]) -> "Block":
        parts = zip(*(block.columns for block in blocks), strict=True)
        return Block(list(map(pa.concat_arrays, parts)), np.concatenate([b.rows for b in blocks]))

    def select(self, rows: Indices) -> "Block":
        kept = np.flatnonzero(np.isin(self.rows, rows))
        return Block([cells.take(kept) for cells in self.columns], self.rows[kept])


@dataclass(frozen=True)
class Source:
    """An opened file. Each call of `blocks` starts again at the first row."""

    names: Sequence[str]
    blocks: Callable[[], Iterator[Block]]
    notes: tuple[str, ...] = ()
    notation: Custom = "point"
    declared: Sequence[Declared] = ()


def block_rows(width: int) -> int:
    """Return the rows per block, which keeps memory small and amortises the cost per column."""
    return max(256, 250_000 // max(width, 1))


def check_width(width: int, filename: str) -> None:
    if width > MAX_COLUMNS:
        raise TableError(f"{filename} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")


def check_cells(lengths: pa.Array, filename: str) -> None:
    if (pc.max(lengths).as_py() or 0) > MAX_CELL_LENGTH:
        raise TableError(f"{filename} has a cell of more than {MAX_CELL_LENGTH:,} characters.")


def check_size(path: Path, filename: str, unpacked: int, rows: int = 0) -> None:
    """Refuse a file that has been found to hold too many bytes or rows."""
    if rows > MAX_ROWS:
        raise TableError(f"{filename} has more than {MAX_ROWS:,} rows, the limit. Split it.")
    if unpacked > (limit := max(MAX_UNPACKED, MAX_EXPANSION * path.stat().st_size)):
        raise TableError(
            f"{filename} unpacks to more than {limit / 1e6:,.0f} MB, the limit for a file of its "
            "size. Split it, or save it as plain CSV."
        )
