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

from trueridge._io import typed
from trueridge._io.delimited import open_delimited
from trueridge._io.notation import gather_evidence, settle
from trueridge._io.options import MAX_CELL_LENGTH, ReadOptions, TableError, quote
from trueridge._io.source import Block, Source, check_width
from trueridge._io.table import Column, Table
from trueridge._io.workbook import open_workbook

_DEFAULTS = ReadOptions()
_DAMAGE = (
    ValueError,
    OSError,
    EOFError,
    TokenError,  # NumPy, on a broken header
    RuntimeError,  # zipfile, on an encrypted member or an unknown compression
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
        blocks = reader.survey()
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

    A first pass counts the rows, checks their shape and settles the notation, keeping nothing.
    """
    with _open(path, options) as reader:
        for _ in reader.survey():
            pass
        yield reader


def from_frame(frame: pd.DataFrame, options: ReadOptions = _DEFAULTS) -> Table:
    """View a DataFrame as a table. Its rows are numbered from 1, and its index is ignored."""
    reader = TableReader(typed.open_frame(frame), "The DataFrame", options)
    [block] = reader.survey()
    return reader.table(block)


class TableReader:
    """Iterates over a file as tables of consecutive rows. `n_rows` counts them all."""

    def __init__(self, source: Source, label: str, options: ReadOptions) -> None:
        check_width(len(source.names), label)
        self.names = _distinct_names(source.names, label, options)
        self.notes = source.notes
        self.n_rows = 0
        self._source, self._label, self._options = source, label, options

    def __iter__(self) -> Iterator[Table]:
        return map(self.table, self._blocks())

    def survey(self) -> Iterator[Block]:
        """Make the first pass, which must end before `table` is called."""
        evidence = np.zeros((len(self.names), 4), dtype=bool)
        for block in self._blocks():
            self._check_cell_lengths(block)
            evidence |= gather_evidence(block.columns)
            self.n_rows += len(block.rows)
            yield block
        if not self.n_rows:
            raise TableError(f"{self._label} has no rows of data.")
        self._notations = settle(
            evidence,
            self._options,
            one_locale=self._source.one_locale,
            presume_point=self._source.presume_point,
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
        with _reporting_damage(self._label):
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
    label = "Standard input" if piped else os.fspath(path)
    label = label if label.isprintable() else repr(label)
    file = Path(path)
    if piped and sys.stdin.isatty():
        raise TableError("Standard input is a terminal. Pipe a table in, or name a file.")
    with _reporting_damage(label):
        regular = not piped and file.is_file()
    with nullcontext(file) if regular else _spooled(None if piped else file, label) as file:
        with _reporting_damage(label):
            source = _open_format(file, label, options)
        yield TableReader(source, label, options)


@contextmanager
def _spooled(pipe: Path | None, label: str) -> Iterator[Path]:
    """Copy a pipe, or standard input, to a file that can be read more than once."""
    with tempfile.TemporaryDirectory(prefix="trueridge-") as folder:
        copy = Path(folder, "table")
        with (
            _reporting_damage(label),
            pipe.open("rb") if pipe else nullcontext(sys.stdin.buffer) as stream,
            copy.open("wb") as file,
        ):
            shutil.copyfileobj(stream, file)
        yield copy


def _open_format(path: Path, label: str, options: ReadOptions) -> Source:
    """Go by the first bytes: a pipe has no extension, and many a ".xls" is text."""
    with path.open("rb") as file:
        magic = file.read(8)
    if magic.startswith(b"PAR1\x15"):
        return typed.open_parquet(path)
    if magic.startswith(b"\x93NUMPY"):
        return typed.open_npy(path, label)
    if magic.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
        if all(member.endswith(".npy") for member in members):
            return typed.open_npz(path, label)
        if {"[Content_Types].xml", "mimetype"}.isdisjoint(members):
            raise TableError(f"{label} is a zip archive. Unpack it, and name the table inside.")
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return open_workbook(path, label, options)
    return open_delimited(path, label, options, zipped=magic.startswith(b"\x1f\x8b"))


@contextmanager
def _reporting_damage(label: str) -> Iterator[None]:
    try:
        yield
    except TableError:
        raise
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or repr(str(error))[1:-1][:200]
        raise TableError(f"{label} cannot be read: {reason.rstrip('.')}.") from error


def _distinct_names(names: Sequence[str], label: str, options: ReadOptions) -> tuple[str, ...]:
    taken = {name.strip() for name in names}
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        bare = name.strip()
        seen[bare] += 1
        if bare and seen[bare] > 1:
            while (name := f"{bare} ({seen[bare]})") in taken:
                seen[bare] += 1
            if not options.rename_duplicates:
                raise TableError(
                    f"{label} has two columns called {quote(bare)}. Rename one, or pass "
                    f"--rename-duplicates to call the second {quote(name)}."
                )
        distinct.append(name)
    return tuple(distinct)


def _join(blocks: Sequence[Block]) -> Block:
    parts = zip(*(block.columns for block in blocks), strict=True)
    rows = np.concatenate([block.rows for block in blocks])
    return Block([pa.concat_arrays(part) for part in parts], rows)


def _sample(blocks: Iterator[Block], size: int, seed: int) -> Block:
    """Give each row a random ticket, and keep the rows with the lowest."""
    rng = np.random.default_rng(seed)
    kept: list[Block] = []
    tickets = np.empty(0)

    def draw() -> Block:
        nonlocal tickets
        winners = np.sort(np.argsort(tickets)[:size])
        tickets, joined = tickets[winners], _join(kept)
        return Block([cells.take(winners) for cells in joined.columns], joined.rows[winners])

    for block in blocks:
        kept.append(block)
        tickets = np.concatenate([tickets, rng.random(len(block.rows))])
        if len(tickets) > 2 * size:
            kept = [draw()]
    return draw()
