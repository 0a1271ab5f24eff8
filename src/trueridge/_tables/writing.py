"""Write the rows of a table, with predictions beside them, one chunk at a time."""

import gzip
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trueridge._atomic import atomic_write, check_output
from trueridge._tables.table import Table

_NOT_TEXT = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".npy", ".npz", ".json", ".zip")
_FORMULA = r"^[\s\pZ\x00]*[=+\-@＝＋－＠]"
# Signed numbers and lone dashes start like formulas, but a spreadsheet cannot run them.
_HARMLESS = r"^ *(?:[+-]\p{Sc}?[\d.,' \pZ]*(?:\d[eE][+-]?\d+)?\pZ?[%\p{Sc}]?|-+) *$"


class TableWriter:
    """Appends rows to UTF-8 text, with the header before the first."""

    def __init__(self, file: IO[bytes] | gzip.GzipFile, delimiter: str) -> None:
        self._file, self._delimiter, self._started = file, delimiter, False

    def write(self, table: Table, added: Mapping[str, NDArray[Any]]) -> None:
        """Write the table's cells as they were, then the `added` columns, each of shape (n,)."""
        if not self._started:
            self._write_rows([pa.array([name]) for name in _header(table.names, added)])
            self._started = True
        columns = [column.cells for column in table.columns]
        self._write_rows(columns + [pa.array(values) for values in added.values()])

    def _write_rows(self, columns: Sequence[pa.Array]) -> None:
        lines = pc.binary_join_element_wise(*map(self._cells, columns), self._delimiter)
        self._file.write("".join(f"{line}\n" for line in lines.to_pylist()).encode())

    def _cells(self, values: pa.Array) -> pa.Array:
        text = values.cast(pa.string()).fill_null("")
        if not pa.types.is_string(values.type):
            return text
        is_formula = pc.and_not(
            pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _HARMLESS)
        )
        if is_formula.true_count:
            text = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
        # Quote for every delimiter, since a spreadsheet picks one by its locale.
        special = pc.match_substring_regex(text, r'[",;\t\r\n]')
        if special.true_count:
            quoted = pc.binary_join_element_wise(
                '"', pc.replace_substring(text, '"', '""'), '"', ""
            )
            text = pc.if_else(special, quoted, text)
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
        raise ValueError(
            f"Cannot write {os.fspath(path)!r}: predictions are text. End the name in .csv or .tsv."
        )
    check_output(path, inputs)
    with ExitStack() as stack:
        file: IO[bytes] | gzip.GzipFile = stack.enter_context(atomic_write(path))
        if bare != name:
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        yield TableWriter(file, "\t" if bare.endswith((".tsv", ".tab")) else ",")


def _header(names: Sequence[str], added: Iterable[str]) -> list[str]:
    """Return the output's names, renaming any input column that clashes with an added one."""
    ours = list(added)
    taken = {*ours, *(name.strip() for name in names)}
    header = []
    for name in names:
        if name.strip() in ours:
            while name.strip() in taken:
                name = f"{name.strip()} (input)"
        header.append(name)
    return header + ours
