"""Write the rows of a table, with predictions beside them, one chunk at a time."""

import gzip
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trueridge._atomic import atomic_write, check_output
from trueridge._tables.cells.patterns import matches
from trueridge._tables.table import Table

_NOT_TEXT = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".npy", ".npz", ".json", ".zip")
_FORMULA = r"^[\s\pZ\x00]*[=+\-@＝＋－＠]"
# Signed numbers and lone dashes start like formulas, but a spreadsheet cannot run them.
_HARMLESS = (
    r"^ *(?:[+-]\p{Sc}?[\d.,' \pZ]*(?:\d[eE][+-]?\d+)?\pZ?[%\p{Sc}]?|-+|-\d[\d.,]* ?[\pL°/²³ ]+) *$"
)
_CONTROL = re.compile(r"[\0-\10\13-\37\177-\237]")


class TableWriter:
    """Appends rows to UTF-8 text, with the header before the first."""

    def __init__(self, file: IO[bytes] | gzip.GzipFile, delimiter: str) -> None:
        self._file = file
        self._delimiter = delimiter
        self._started = False

    def write(self, table: Table, added: Mapping[str, NDArray[Any]]) -> None:
        """Write the table's cells as they were, then the `added` columns, each of shape (n,)."""
        if not self._started:
            self._write_rows([pa.array([name]) for name in _header(table.names, added)])
            self._started = True
        columns = [column.cells for column in table.columns]
        self._write_rows(columns + [pa.array(values) for values in added.values()])

    def _write_rows(self, columns: Sequence[pa.Array]) -> None:
        lines = pc.binary_join_element_wise(*map(self._cells, columns), self._delimiter)
        text = "".join(f"{line}\n" for line in lines.to_pylist())
        if self._file.isatty():
            text = _CONTROL.sub(lambda control: repr(control[0])[1:-1], text)
        self._file.write(text.encode())

    def _cells(self, values: pa.Array) -> pa.Array:
        text = values.cast(pa.string()).fill_null("")
        if not pa.types.is_string(values.type):
            return text
        if (is_formula := matches(text, _FORMULA) & ~matches(text, _HARMLESS)).any():
            text = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
        # Quote for every delimiter, since a spreadsheet picks one by its locale.
        if (special := matches(text, r'[",;\t\r\n]')).any():
            escaped = pc.replace_substring(text, '"', '""')
            text = pc.if_else(special, pc.binary_join_element_wise('"', escaped, '"', ""), text)
        return text


@contextmanager
def write_table(
    path: str | os.PathLike[str] | None, inputs: Iterable[str | os.PathLike[str]] = ()
) -> Iterator[TableWriter]:
    """Open `path` atomically, or standard output if it is None or "-".

    The result is CSV, or TSV if the name ends in .tsv; a further .gz compresses it. A path that
    cannot be written, or that is one of `inputs`, is refused on entry.
    """
    if path is None or os.fspath(path) == "-":
        sys.stdout.flush()
        yield TableWriter(sys.stdout.buffer, ",")
        sys.stdout.buffer.flush()
        return
    name = Path(path).name.lower()
    bare = name.removesuffix(".gz")
    if bare.endswith(_NOT_TEXT):
        raise ValueError(f"Cannot write {os.fspath(path)!r}: its name must end in .csv or .tsv.")
    check_output(path, inputs)
    with ExitStack() as stack:
        file: IO[bytes] | gzip.GzipFile = stack.enter_context(atomic_write(path))
        if bare != name:
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        yield TableWriter(file, "\t" if bare.endswith((".tsv", ".tab")) else ",")


def _header(names: Sequence[str], added: Collection[str]) -> Iterator[str]:
    """Give the output's names, renaming any input column that clashes with an added one."""
    taken = {*added, *(name.strip() for name in names)}
    for name in names:
        if name.strip() in added:
            while name.strip() in taken:
                name = f"{name.strip()} (input)"
        yield name
    yield from added
