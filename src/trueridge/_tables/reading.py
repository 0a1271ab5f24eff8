"""Read a table, whole or in chunks, from a file of any supported format."""

import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError

from trueridge._tables.cells.notation import gather_evidence, infer_notations
from trueridge._tables.formats import typed
from trueridge._tables.formats.delimited import open_delimited
from trueridge._tables.formats.source import Block, Source, check_width
from trueridge._tables.formats.workbook import open_workbook
from trueridge._tables.options import MAX_CELL_LENGTH, ReadOptions, TableError, quote
from trueridge._tables.table import Column, Table

_DEFAULTS = ReadOptions()
_READ_ERRORS = (
    ValueError,
    OSError,
    EOFError,
    TokenError,  # NumPy raises this for a broken header.
    RuntimeError,  # zipfile raises this for an encrypted member or an unknown compression.
    zlib.error,
    zipfile.BadZipFile,
    pa.ArrowException,
    CalamineError,
)


def read_table(
    path: str | os.PathLike[str],
    options: ReadOptions = _DEFAULTS,
    *,
    max_rows: int | None = None,
    seed: int = 0,
) -> Table:
    """Read a file, or standard input if `path` is "-".

    With `max_rows`, keep a uniform random sample of the rows, in the file's order. Memory then
    follows the sample, and the same seed picks the same rows whatever the format.
    """
    if max_rows is not None and max_rows < 1:
        raise TableError(f"--max-rows must be at least 1, not {max_rows}.")
    with _open(path, options) as reader:
        blocks = reader.scan()
        kept = _join(list(blocks)) if max_rows is None else _sample(blocks, max_rows, seed)
        table = reader.table(kept)
    if len(table) == reader.n_rows:
        return table
    note = f"Using a random {len(table):,} of the {reader.n_rows:,} rows."
    return replace(table, notes=(*table.notes, note))


@contextmanager
def stream_table(
    path: str | os.PathLike[str], options: ReadOptions = _DEFAULTS
) -> Iterator["TableReader"]:
    """Open a file, or standard input if `path` is "-", to iterate over it in chunks.

    A first pass counts the rows, checks their shape and infers the notation, keeping nothing.
    """
    with _open(path, options) as reader:
        for _ in reader.scan():
            pass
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
        self._source, self._label, self._options = source, filename, options

    def __iter__(self) -> Iterator[Table]:
        return map(self.table, self._blocks())

    def scan(self) -> Iterator[Block]:
        """Make the first pass, which must end before `table` is called."""
        evidence = np.zeros((len(self.names), 4), dtype=bool)
        for block in self._blocks():
            self._check_cell_lengths(block)
            evidence |= gather_evidence(block.columns)
            self.n_rows += len(block.rows)
            yield block
        if not self.n_rows:
            raise TableError(f"{self._label} has no rows of data.")
        self._notations = infer_notations(
            evidence,
            self._options,
            shared_notation=self._source.shared_notation,
            assume_point=self._source.assume_point,
        )

    def table(self, block: Block) -> Table:
        columns = (
            Column(name, cells, block.rows, self._label, notation)
            for name, cells, notation in zip(
                self.names, block.columns, self._notations, strict=True
            )
        )
        return Table(self._label, tuple(columns), block.rows, self.notes)

    def _blocks(self) -> Iterator[Block]:
        with _translate_errors(self._label):
            yield from self._source.blocks()

    def _check_cell_lengths(self, block: Block) -> None:
        for name, cells in zip(self.names, block.columns, strict=True):
            if pa.types.is_string(cells.type) and cells.nbytes > MAX_CELL_LENGTH:
                lengths = pc.utf8_length(cells).fill_null(0).to_numpy()
                if lengths.max() > MAX_CELL_LENGTH:
                    raise TableError(
                        f"{self._label}, column {quote(name)}: row {block.rows[lengths.argmax()]} "
                        f"has {lengths.max():,} characters; the limit is {MAX_CELL_LENGTH:,}."
                    )


@contextmanager
def _open(path: str | os.PathLike[str], options: ReadOptions) -> Iterator[TableReader]:
    piped = os.fspath(path) == "-"
    filename = "Standard input" if piped else os.fspath(path)
    filename = filename if filename.isprintable() else repr(filename)
    file = Path(path)
    if piped and sys.stdin.isatty():
        raise TableError("Standard input is a terminal. Pipe a table in, or name a file.")
    with _translate_errors(filename):
        regular = not piped and file.is_file()
    with nullcontext(file) if regular else _spooled(None if piped else file, filename) as file:
        with _translate_errors(filename):
            source = _open_format(file, filename, options)
        yield TableReader(source, filename, options)


@contextmanager
def _spooled(pipe: Path | None, filename: str) -> Iterator[Path]:
    """Copy a pipe, or standard input, to a file that can be read more than once."""
    with tempfile.TemporaryDirectory(prefix="trueridge-") as folder:
        copy = Path(folder, "table")
        with (
            _translate_errors(filename),
            pipe.open("rb") if pipe else nullcontext(sys.stdin.buffer) as stream,
            copy.open("wb") as file,
        ):
            shutil.copyfileobj(stream, file)
        yield copy


def _open_format(path: Path, filename: str, options: ReadOptions) -> Source:
    """Choose the reader by the first bytes, since an extension may be missing or wrong."""
    with path.open("rb") as file:
        magic = file.read(8)
    if magic.startswith(b"PAR1\x15"):
        return typed.open_parquet(path)
    if magic.startswith(b"\x93NUMPY"):
        return typed.open_npy(path, filename)
    if magic.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
        if all(member.endswith(".npy") for member in members):
            return typed.open_npz(path, filename)
        if {"[Content_Types].xml", "mimetype"}.isdisjoint(members):
            raise TableError(f"{filename} is a zip archive. Unpack it, and name the table inside.")
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return open_workbook(path, filename, options)
    return open_delimited(path, filename, options, zipped=magic.startswith(b"\x1f\x8b"))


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
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        bare = name.strip()
        seen[bare] += 1
        if bare and seen[bare] > 1:
            while (name := f"{bare} ({seen[bare]})") in taken:
                seen[bare] += 1
            if not options.rename_duplicates:
                raise TableError(
                    f"{filename} has two columns called {quote(bare)}.",
                    f"Rename one, or pass --rename-duplicates to call the second {quote(name)}.",
                )
        unique.append(name)
    return tuple(unique)


def _join(blocks: Sequence[Block]) -> Block:
    parts = zip(*(block.columns for block in blocks), strict=True)
    rows = np.concatenate([block.rows for block in blocks])
    return Block([pa.concat_arrays(part) for part in parts], rows)


def _sample(blocks: Iterator[Block], size: int, seed: int) -> Block:
    """Sample rows uniformly, by giving each a random key and keeping the lowest keys."""
    rng = np.random.default_rng(seed)
    kept: list[Block] = []
    keys = np.empty(0)

    def draw() -> Block:
        nonlocal keys
        lowest = np.sort(np.argsort(keys)[:size])
        keys, joined = keys[lowest], _join(kept)
        return Block([cells.take(lowest) for cells in joined.columns], joined.rows[lowest])

    for block in blocks:
        kept.append(block)
        keys = np.concatenate([keys, rng.random(len(block.rows))])
        if len(keys) > 2 * size:
            kept = [draw()]
    return draw()
