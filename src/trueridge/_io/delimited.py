"""CSV, TSV and their relatives, plain or gzipped.

The standard library's parser splits the rows. Unlike Arrow's and pandas', it both refuses a
quote that is never closed and hands over rows of any length, which titles and footers need.
"""

import codecs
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

from trueridge._io.layout import HEAD_ROWS, Row, find_table
from trueridge._io.options import MAX_CELL_LENGTH, MAX_LINE_LENGTH, ReadOptions, TableError
from trueridge._io.source import Source

Opener = Callable[..., IO[Any]]

# In order of preference, should two fit equally well: commas are the commonest inside cells.
_DELIMITERS = "\t;,|"
_EXCEL_HINT = re.compile(r"sep=([^\"\r\n])\s*", re.IGNORECASE)
_LONE_NUMBER = re.compile(r"\s*-?[\d.]+(,\d+)?\s*")


def open_delimited(path: Path, label: str, options: ReadOptions, *, zipped: bool) -> Source:
    opener: Any = partial(gzip.open if zipped else open, path)
    encoding = options.encoding or _encoding(opener)
    lines = partial(_lines, opener, encoding, label)
    head = list(islice(filter(str.strip, lines()), HEAD_ROWS))
    if head and "\0" in head[0]:
        raise TableError(
            f"{label} is not text, a workbook, Parquet, npy or npz. If it is text, pass --encoding."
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
                f"{label}: row {number + 1} has a stray or unclosed quote, or a cell of more "
                f"than {MAX_CELL_LENGTH:,} characters."
            ) from None

    source = find_table(rows, label, options)
    if not options.encoding and encoding == "cp1252":
        note = "The file is not UTF-8 and was read as Windows-1252; --encoding names another."
        source = replace(source, notes=(note, *source.notes))
    return replace(source, presume_point=delimiter == ",")


def _encoding(opener: Opener) -> str:
    """Tell apart the three encodings in which spreadsheets save text."""
    with opener("rb") as file:
        if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            return "utf-16"
        file.seek(0)
        try:
            for _ in codecs.iterdecode(iter(partial(file.read, 1 << 20), b""), "utf-8"):
                pass
        except UnicodeDecodeError:
            return "cp1252"
    return "utf-8"


def _lines(opener: Opener, encoding: str, label: str) -> Iterator[str]:
    with opener("rt", encoding=encoding, newline="") as file:
        try:
            line = file.readline(MAX_LINE_LENGTH).removeprefix("\ufeff")
            while line:
                if len(line) >= MAX_LINE_LENGTH - 1:
                    raise TableError(
                        f"{label} has a line longer than the limit, {MAX_LINE_LENGTH:,} characters."
                    )
                yield line
                line = file.readline(MAX_LINE_LENGTH)
        except UnicodeError:
            raise TableError(
                f"{label} cannot be read as {encoding} text. Name its encoding with --encoding."
            ) from None


def _split(lines: Iterator[str], delimiter: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _sniff_delimiter(head: list[str]) -> str:
    """Pick the delimiter that cuts the most rows into the same number of cells."""
    if len(head) > 1 and not set(_DELIMITERS) & set(head[0]):
        one_column = all(map(_LONE_NUMBER.fullmatch, head[1:]))
        if one_column and any("," in line for line in head):
            return ";"  # the commas are inside numbers

    def agreement(delimiter: str) -> int:
        try:
            widths = [len(row) for row in _split(iter(head), delimiter, strict=False)]
        except csv.Error:
            return 0  # a whole line became one overlong cell
        body = widths[len(widths) // 2 :]
        if 2 * body.count(1) > len(body):
            return 0
        return max(Counter(width for width in widths if width > 1).values(), default=0)

    best = max(_DELIMITERS, key=agreement)
    return best if agreement(best) else ","
