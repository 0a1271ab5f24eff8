"""A table as it was read: named columns of unparsed cells, with their row numbers in the file."""

import difflib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trueridge._tables.cells.notation import Notation
from trueridge._tables.cells.patterns import MISSING_AMONG_NUMBERS, Mask, normalize
from trueridge._tables.options import TableError, quote

Indices = NDArray[np.integer]


@dataclass(frozen=True)
class UniqueCells:
    """A column's unique cells, so that each is parsed once. Cell i is `texts[codes[i]]`."""

    texts: list[str]
    normalized: list[str]
    codes: Indices


@dataclass(frozen=True, eq=False)
class Column:
    """Cells as the file had them: text from CSV and workbooks, typed from the other formats."""

    name: str
    cells: pa.Array = field(repr=False)
    rows: Indices = field(repr=False)
    source: str
    notation: Notation = field(repr=False)

    @property
    def text(self) -> pa.Array:
        """The cells as strings, empty where they are null."""
        return self.cells.cast(pa.string()).fill_null("")

    @cached_property
    def unique(self) -> UniqueCells:
        encoded = self.text.dictionary_encode()
        texts = encoded.dictionary.to_pylist()
        return UniqueCells(texts, [normalize(text) for text in texts], encoded.indices.to_numpy())

    @cached_property
    def filled(self) -> Mask:
        """The cells that must parse if this is a column of numbers or of dates."""
        missing = self.notation.missing.union(MISSING_AMONG_NUMBERS)
        filled = np.array([key not in missing for key in self.unique.normalized], dtype=bool)
        return filled[self.unique.codes]

    def locate(self, where: Mask) -> str:
        """Describe the first cell that the mask selects, by its text and row, for a message."""
        index = int(where.argmax())
        return f"{quote(self.text[index].as_py().strip())} in row {self.rows[index]}"

    def error(self, problem: str, flags: str = "") -> TableError:
        return TableError(f"{self.source}, column {quote(self.name)}: {problem}", flags)


@dataclass(frozen=True, eq=False)
class Table:
    """Some or all of a file's rows.

    Attributes
    ----------
    source : what to call the file in a message.
    columns : in the file's order. A column with no heading has a blank name.
    rows : each row's number in the file, as a spreadsheet would show it.
    notes : sentences on what the reader skipped or chose, to show to the user.
    """

    source: str
    columns: tuple[Column, ...]
    rows: Indices = field(repr=False)
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def take(self, indices: Indices) -> "Table":
        rows, picks = self.rows[indices], pa.array(indices)
        columns = (replace(c, cells=pc.take(c.cells, picks), rows=rows) for c in self.columns)
        return replace(self, columns=tuple(columns), rows=rows)

    def column(self, name: str, others: Collection[str] = ()) -> Column:
        """Find a column whatever its case and spacing, unless it is exactly one of `others`."""
        alike = self._by_key.get(_key(name), [])
        exact = [column for column in alike if column.name.strip() == name.strip()]
        found = exact or [column for column in alike if column.name.strip() not in others]
        if len(found) == 1:
            return found[0]
        if found:
            raise TableError(
                f"{self.source}: {quote(name)} could be any of "
                f"{_listing([column.name for column in found])}. Spell it exactly."
            )
        free = [key for key, same in self._by_key.items() if same[0].name.strip() not in others]
        close = difflib.get_close_matches(_key(name), free, n=1)
        hint = (
            f"Did you mean {quote(self._by_key[close[0]][0].name.strip())}?"
            if close
            else f"Its columns are {_listing(self.names)}."
        )
        raise TableError(f"{self.source} has no column {quote(name)}. {hint}")

    @cached_property
    def _by_key(self) -> dict[str, list[Column]]:
        index: dict[str, list[Column]] = {}
        for column in self.columns:
            if column.name.strip():
                index.setdefault(_key(column.name), []).append(column)
        return index


def _key(name: str) -> str:
    return re.sub("[ _.-]", "", normalize(name))


def _listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
    return ", ".join(map(quote, names[:12])) + more
