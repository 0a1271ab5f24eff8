"""Read CSV, TSV and other delimited text, plain or gzipped.

The standard library's parser splits the rows. Unlike Arrow's and pandas', it both refuses a
quote that is never closed and hands over rows of any length, which titles and footers need.
"""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import charset_normalizer

from trueridge._tables.formats.layout import HEAD_ROWS, Row, find_table
from trueridge._tables.formats.source import Source
from trueridge._tables.options import MAX_CELL_LENGTH, MAX_LINE_LENGTH, ReadOptions, TableError

Opener = Callable[..., IO[Any]]

# If two delimiters fit equally well, the earlier wins, because commas often occur inside cells.
_DELIMITERS = "\t;,|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_EXCEL_HINT = re.compile(r"sep=([^\"\r\n])\s*", re.IGNORECASE)
_LONE_NUMBER = re.compile(r"\s*-?[\d.]+(,\d+)?\s*")


def open_delimited(path: Path, filename: str, options: ReadOptions, *, zipped: bool) -> Source:
    opener: Any = partial(gzip.open if zipped else open, path)
    encoding = options.encoding or _detect_encoding(opener, filename)
    lines = partial(_lines, opener, encoding, filename)
    head = list(islice(filter(str.strip, lines()), HEAD_ROWS))
    if head and "\0" in head[0]:
        raise TableError(
            f"{filename} is not text, a workbook, Parquet, npy or npz. "
            "If it is text, pass --encoding."
        )
    hint = _EXCEL_HINT.fullmatch(head[0]) if head else None
    given = "\t" if options.delimiter == "tab" else options.delimiter
    delimiter = given or (hint[1] if hint else _sniff_delimiter(head))

    def rows() -> Iterator[Row]:
        number = 0
        try:
            for number, cells in enumerate(_split(lines(), delimiter, strict=True), start=1):
                if number > 1 or not hint:
                    yield number, cells
        except csv.Error:
            raise TableError(
                f"{filename}: row {number + 1} has a stray or unclosed quote, or a cell of more "
                f"than {MAX_CELL_LENGTH:,} characters."
            ) from None

    source = find_table(rows, filename, options)
    if not options.encoding and encoding == "cp1252":
        note = "The file is not UTF-8 and was read as Windows-1252; --encoding names another."
        source = replace(source, notes=(note, *source.notes))
    return replace(source, assume_point=delimiter == ",")


def _detect_encoding(opener: Opener, filename: str) -> str:
    """Choose among the three encodings in which spreadsheets save text."""
    # A file may be larger than memory, so take a sample from where it stops being ASCII.
    sample = b""
    with opener("rb") as file:
        for block in iter(partial(file.read, 1 << 20), b""):
            if sample or not block.isascii():
                sample += block
                if block[-2:].isascii():  # The sample does not end within a character.
                    break
    # A chunk size of 0 turns off the scoring of text as prose, which misjudges short tables.
    match = charset_normalizer.from_bytes(
        sample, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise TableError(f"{filename} cannot be read as text. Name its encoding with --encoding.")
    return match.encoding


def _lines(opener: Opener, encoding: str, filename: str) -> Iterator[str]:
    with opener("rt", encoding=encoding, newline="") as file:
        try:
            line = file.readline(MAX_LINE_LENGTH).removeprefix("\ufeff")
            while line:
                if len(line) >= MAX_LINE_LENGTH - 1:
                    raise TableError(
                        f"{filename} has a line longer than the limit, "
                        f"{MAX_LINE_LENGTH:,} characters."
                    )
                yield line
                line = file.readline(MAX_LINE_LENGTH)
        except UnicodeError:
            raise TableError(
                f"{filename} cannot be read as {encoding} text. Name its encoding with --encoding."
            ) from None


def _split(lines: Iterator[str], delimiter: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _sniff_delimiter(head: list[str]) -> str:
    """Pick the delimiter that cuts the most rows into the same number of cells."""
    if len(head) > 1 and not set(_DELIMITERS) & set(head[0]):
        one_column = all(map(_LONE_NUMBER.fullmatch, head[1:]))
        if one_column and any("," in line for line in head):
            return ";"  # The commas are inside numbers.

    def agreement(delimiter: str) -> int:
        try:
            widths = [len(row) for row in _split(iter(head), delimiter, strict=False)]
        except csv.Error:
            return 0  # A whole line became one cell, and it is too long.
        body = widths[len(widths) // 2 :]
        if 2 * body.count(1) > len(body):
            return 0
        return max(Counter(width for width in widths if width > 1).values(), default=0)

    best = max(_DELIMITERS, key=agreement)
    return best if agreement(best) else ","
