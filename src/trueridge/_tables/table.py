"""A table as it was read: named columns of unparsed cells, with their row numbers in the file."""

import difflib
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trueridge._arrays import Array
from trueridge._tables.cells.notation import Conventions, Notation
from trueridge._tables.cells.patterns import (
    MISSING_AMONG_NUMBERS,
    MISSING_VALUES,
    Mask,
    normalize,
    tidy,
)
from trueridge._tables.options import TableError, quote

Indices = NDArray[np.integer]
Declared = Literal["nothing", "type", "category", "duration"]
"""What the format says of a column. A duration's cells are seconds."""

NO_NAME = "(no name)"


@dataclass(frozen=True, eq=False)
class Column:
    """Cells as the file had them: text from CSV and workbooks, typed from the other formats."""

    name: str
    cells: pa.Array = field(repr=False)
    rows: Indices = field(repr=False)
    source: str
    notation: Notation = field(repr=False)
    declared: Declared = "nothing"
    _results: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def label(self) -> str:
        return self.name.strip() or NO_NAME

    @property
    def text(self) -> pa.Array:
        """The cells as strings, empty where they are null."""
        return self.cells.cast(pa.string()).fill_null("")

    @property
    def is_text(self) -> bool:
        return bool(pa.types.is_string(self.cells.type))

    @cached_property
    def unique(self) -> tuple[list[str], Indices]:
        """The different cells as text, empty for a null, and the position of each among them."""
        encoded = self.cells.dictionary_encode(null_encoding="encode")
        values = encoded.dictionary
        texts = pc.if_else(values.is_null(nan_is_null=True), "", values.cast(pa.string()))
        return texts.to_pylist(), encoded.indices.to_numpy()

    @cached_property
    def filled(self) -> Mask:
        """The cells that must parse if this is a column of numbers or of dates."""
        if not self.is_text and not self.notation.named_gaps:
            return ~self.cells.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
        missing = self.notation.named_gaps.union(MISSING_VALUES, MISSING_AMONG_NUMBERS)
        texts, codes = self.unique
        return np.array([normalize(text) not in missing for text in texts], dtype=bool)[codes]

    def once(self, function: Callable[["Column"], Any]) -> Any:
        """Return `function(self)`, which is worked out only the first time."""
        if function not in self._results:
            self._results[function] = function(self)
        return self._results[function]

    def parse(self, parser: Callable[[str], tuple[Any, ...]]) -> list[Array]:
        """Parse each different cell once, and give each of the parser's results for every cell."""
        texts, codes = self.unique
        if parser not in self._results:
            results = zip(*(parser(tidy(text)) for text in texts), strict=True)
            self._results[parser] = list(map(np.array, results))
        return [result[codes] for result in self._results[parser]]

    def recalling(self, fitted: Conventions) -> "Column":
        """Put the conventions of the fit before those of the file's other columns."""
        other = self.notation.other | {key: value for key, value in fitted.items() if value}
        if not self.is_text or other == self.notation.other:
            return self
        if other.get("decimal") != self.notation.other.get("decimal", other.get("decimal")):
            other["decimal"] = None  # A file has one decimal mark, so this leaves it in doubt.
        return replace(self, notation=replace(self.notation, other=other))

    def locate(self, where: Mask) -> str:
        """Describe the first cell that the mask selects, by its text and row, for a message."""
        index = int(where.argmax())
        return f"{quote(self.text[index].as_py().strip())} in row {self.rows[index]}"

    def error(self, problem: str, flags: str = "") -> TableError:
        return TableError(f"{self.source}, column {quote(self.name)}: {problem}", flags)

    def refuse(self, where: Mask, problem: str, flags: str = "") -> None:
        """Raise an error about the first cell that the mask selects, if there is one."""
        if where.any():
            raise self.error(f"{self.locate(where)} {problem}", flags)

    def refuse_both(self, first: Mask, second: Mask, problem: str, flags: str = "") -> None:
        """Raise an error if there are cells of both kinds."""
        if second.any():
            self.refuse(first, f"and {self.locate(second)} {problem}. Write them alike.", flags)


@dataclass(frozen=True, eq=False)
class Table:
    """Some or all of a file's rows, numbered as a spreadsheet would show them.

    `source` is what to call the file in a message, and `notes` tell what was skipped or chosen.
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
        rows = self.rows[indices]
        picks = pa.array(indices)
        columns = (replace(c, cells=pc.take(c.cells, picks), rows=rows) for c in self.columns)
        return replace(self, columns=tuple(columns), rows=rows)

    def column(self, name: str, others: Collection[str] = ()) -> Column:
        """Find a column whatever its case and spacing, unless it is exactly one of `others`."""
        if len(exact := self._by_label.get(name.strip(), [])) == 1:
            return exact[0]
        alike = self._by_key.get(_key(name), [])
        found = exact or [column for column in alike if column.label not in others]
        if len(found) == 1:
            return found[0]
        if found:
            names = _listing([column.name for column in found])
            raise TableError(f"{self.source}: {quote(name)} could be {names}. Spell it exactly.")
        free = [key for key, same in self._by_key.items() if same[0].name.strip() not in others]
        close = difflib.get_close_matches(_key(name), free, n=1)
        hint = f"Its columns are {_listing(self.names)}."
        if close:
            hint = f"Did you mean {quote(self._by_key[close[0]][0].name.strip())}?"
        raise TableError(f"{self.source} has no column {quote(name)}. {hint}")

    @cached_property
    def _by_label(self) -> dict[str, list[Column]]:
        return _grouped(self.columns, lambda column: column.label)

    @cached_property
    def _by_key(self) -> dict[str, list[Column]]:
        return _grouped(self.columns, lambda column: _key(column.label))


def _grouped(columns: Sequence[Column], key: Callable[[Column], str]) -> dict[str, list[Column]]:
    index: dict[str, list[Column]] = {}
    for column in columns:
        index.setdefault(key(column), []).append(column)
    return index


def _key(name: str) -> str:
    """Remove punctuation, except from a name that is a number: -1.5 is not 15."""
    return re.sub("^# |[ _.-]" if name.strip("0123456789.- ") else " ", "", normalize(name))


def _listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
    return ", ".join(map(quote, names[:12])) + more
