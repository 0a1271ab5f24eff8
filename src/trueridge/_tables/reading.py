"""Read a table, whole or in chunks, from a file of any supported format."""

import lzma
import os
import shutil
import sys
import zipfile
import zlib
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from tokenize import TokenError

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError

from trueridge._tables.cells.notation import gather_evidence, infer_notations
from trueridge._tables.formats import typed
from trueridge._tables.formats.delimited import open_delimited
from trueridge._tables.formats.source import Block, Source, check_cells, check_size, check_width
from trueridge._tables.formats.workbook import open_workbook
from trueridge._tables.options import ReadOptions, TableError, quote
from trueridge._tables.table import Column, Table
from trueridge._tables.totals import without_totals

FilePath = str | os.PathLike[str]
_DEFAULTS = ReadOptions()
_ARCHIVE_ERRORS = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, CalamineError)
# NumPy raises TokenError for a broken header, and zipfile RuntimeError for an encrypted member.
_READ_ERRORS = (ValueError, OSError, TokenError, RuntimeError, pa.ArrowException, *_ARCHIVE_ERRORS)


def read_table(
    path: FilePath, options: ReadOptions = _DEFAULTS, *, max_rows: int | None = None, seed: int = 0
) -> Table:
    """Read a file, or standard input if `path` is "-", without the rows that are totals.

    With `max_rows`, keep a uniform random sample of the rows, in the file's order. Memory then
    follows the sample, and the same seed picks the same rows whatever the format.
    """
    with _open(path, options) as reader:
        if max_rows is None:
            table = reader.table(Block.join(list(reader.scan())))
            rows, notes = without_totals([table], table.rows, options)
            table = table.take(np.searchsorted(table.rows, rows)) if notes else table
        else:
            rows = np.concatenate([block.rows for block in reader.scan()])
            rows, notes = without_totals(reader, rows, options)
            if max_rows < len(rows):
                notes += (f"Using a random {max_rows:,} of the {len(rows):,} rows.",)
            keys = np.random.default_rng(seed).random(len(rows))
            rows = rows[np.argsort(keys)[:max_rows]]
            table = reader.table(Block.join([block.select(rows) for block in reader.blocks()]))
    return replace(table, notes=table.notes + notes)


@contextmanager
def stream_table(path: FilePath, options: ReadOptions = _DEFAULTS) -> Iterator["TableReader"]:
    """Open a file, or standard input if `path` is "-", to iterate over all its rows in chunks."""
    with _open(path, replace(options, keep_empty_rows=True)) as reader:
        deque(reader.scan(), maxlen=0)  # This counts and checks the rows, and keeps none.
        yield reader


def from_frame(
    frame: pd.DataFrame, options: ReadOptions = _DEFAULTS, name: str = "The DataFrame"
) -> Table:
    """View a DataFrame as a table. Its rows are numbered from 1, and its index is ignored."""
    reader = TableReader(typed.open_frame(frame), name, options)
    [block] = reader.scan()
    return reader.table(block)


class TableReader:
    """Iterates over a file as tables of consecutive rows. `n_rows` counts them all."""

    def __init__(self, source: Source, filename: str, options: ReadOptions) -> None:
        check_width(len(source.names), filename)
        self.names = _unique_names(source.names, filename, options)
        self.notes = source.notes
        self.n_rows = 0
        self._source = source
        self._label = filename
        self._options = options

    def __iter__(self) -> Iterator[Table]:
        return map(self.table, self.blocks())

    def scan(self) -> Iterator[Block]:
        """Make the first pass, which must end before `table` is called."""
        evidence = np.zeros(1, dtype=bool)
        for block in self.blocks():
            evidence = evidence | gather_evidence(block.columns)
            self.n_rows += len(block.rows)
            yield block
        if not self.n_rows:
            raise TableError(f"{self._label} has no rows of data.")
        self._notations = infer_notations(evidence, self._options, self._source.notation)

    def table(self, block: Block) -> Table:
        declared = self._source.declared or ["nothing"] * len(self.names)
        parts = zip(self.names, block.columns, self._notations, declared, strict=True)
        columns = (
            Column(name, cells, block.rows, self._label, notation, kind)
            for name, cells, notation, kind in parts
        )
        return Table(self._label, tuple(columns), block.rows, self.notes)

    def blocks(self) -> Iterator[Block]:
        with _translate_errors(self._label):
            yield from self._source.blocks()


@contextmanager
def _open(path: FilePath, options: ReadOptions) -> Iterator[TableReader]:
    piped = os.fspath(path) == "-"
    filename = "Standard input" if piped else os.fspath(path)
    filename = filename if filename.isprintable() else repr(filename)
    if piped and sys.stdin.isatty():
        raise TableError("Standard input is a terminal. Pipe a table in, or name a file.")
    with ExitStack() as stack:
        with _translate_errors(filename):
            if piped or not (file := Path(path)).is_file():  # A pipe can be read only once.
                stream = sys.stdin.buffer if piped else stack.enter_context(file.open("rb"))
                file = Path(stack.enter_context(TemporaryDirectory(prefix="trueridge-")), "table")
                with file.open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
            source = _open_format(file, filename, options)

        def checked_blocks() -> Iterator[Block]:
            for block in source.blocks():
                check_size(file, filename, 0, int(block.rows[-1]) - 1)
                for cells in (x for x in block.columns if pa.types.is_string(x.type)):
                    check_cells(pc.utf8_length(cells), filename)
                yield block

        yield TableReader(replace(source, blocks=checked_blocks), filename, options)


def _open_format(path: Path, filename: str, options: ReadOptions) -> Source:
    """Choose the reader by the first bytes, since an extension may be missing or wrong."""
    with path.open("rb") as file:
        magic = file.read(8)
    if magic.startswith(b"PAR1\x15"):
        return typed.open_parquet(path, filename)
    if magic.startswith(b"\x93NUMPY"):
        return typed.open_npy(path, filename)
    if magic.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
            check_size(path, filename, sum(member.file_size for member in archive.infolist()))
        if all(member.endswith(".npy") for member in members):
            return typed.open_npz(path, filename)
        if {"[Content_Types].xml", "mimetype"}.isdisjoint(members):
            raise TableError(f"{filename} is a zip archive. Unpack it, and name the table inside.")
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return open_workbook(path, filename, options)
    return open_delimited(path, filename, options, magic)


@contextmanager
def _translate_errors(filename: str) -> Iterator[None]:
    try:
        yield
    except TableError:
        raise
    except _READ_ERRORS as error:
        reason = getattr(error, "strerror", None) or repr(str(error))[1:-1][:200]
        raise TableError(f"{filename} cannot be read: {reason.rstrip('.')}.") from error


def _unique_names(names: Sequence[str], filename: str, options: ReadOptions) -> tuple[str, ...]:
    taken = {name.strip() for name in names}
    seen = Counter[str]()
    unique = []
    for name in names:
        seen[bare := name.strip()] += 1
        if bare and seen[bare] > 1:
            while (name := f"{bare} ({seen[bare]})") in taken:
                seen[bare] += 1
            if not options.rename_duplicates:
                flags = f"Rename one, or pass --rename-duplicates to call the second {quote(name)}."
                raise TableError(f"{filename} has two columns called {quote(bare)}.", flags)
        unique.append(name)
    return tuple(unique)
