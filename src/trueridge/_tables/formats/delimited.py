"""Read CSV, TSV and other delimited text, plain or compressed.

The standard library's parser splits the rows. Unlike Arrow's and pandas', it both refuses a
quote that is never closed and hands over rows of any length, which titles and footers need.
"""

import bz2
import csv
import gzip
import lzma
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer

from trueridge._tables.formats.layout import COMMENT, HEAD_ROWS, NUMERIC, Row, find_table
from trueridge._tables.formats.source import Source
from trueridge._tables.options import MAX_LINE_LENGTH, ReadOptions, TableError

_COMPRESSIONS = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY": bz2.open, rb"\xfd7zXZ": lzma.open}
_OTHER_FORMATS = {
    "ARFF": rb"(?i)(\s|%.*\n)*@relation\s",
    "JSON": rb'\s*(\[\s*[\[{]|\{\s*")',
    "libsvm": rb"([-+]?[\d.]+( \w+:[-+.\de]+)+ *\r?\n){2}",
    "XML or HTML": rb"(?i)\s*<(\?xml|!doctype|html|table)",
    "binary": rb"\(\xb5/\xfd|\x89|%PDF|ARROW1|SQLite|\x80[\2-\5]|[^\n]*\0\0\0",
}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_NAME_ENCODING = "Name its encoding with --encoding."
_EXCEL_HINT = re.compile(r"sep=([^\"\r\n])\s*", re.IGNORECASE)
_LONE_NUMBER = re.compile(r"\s*-?[\d.]+(,\d+)?\s*")


def open_delimited(path: Path, filename: str, options: ReadOptions, magic: bytes) -> Source:
    opens: Any = next((f for start, f in _COMPRESSIONS.items() if re.match(start, magic)), open)
    opener = partial(opens, path)
    with opener("rb") as file:
        start = file.read(100_000)
    for name, pattern in _OTHER_FORMATS.items():
        if re.match(pattern, start) and not (options.delimiter or options.encoding):
            raise TableError(f"{filename} is {name} data, which is not read. Save it as CSV.")
    encoding = options.encoding or _detect_encoding(opener, filename)
    lines = partial(_lines, opener, encoding, filename)
    head = list(islice((x for x in lines() if x.strip() and not COMMENT.match(x)), HEAD_ROWS))
    if head and "\0" in head[0]:
        raise TableError(f"{filename} cannot be read as text. {_NAME_ENCODING}")
    hint = _EXCEL_HINT.fullmatch(head[0]) if head else None
    given = "\t" if options.delimiter == "tab" else options.delimiter
    delimiter = given or (hint[1] if hint else _sniff_delimiter(head))
    quoting: Any = csv.QUOTE_NONE if options.quotes == "plain" else csv.QUOTE_MINIMAL
    row_names = options.header_row is None and _has_row_names(head, delimiter)

    def rows() -> Iterator[Row]:
        reader = _split(lines(), delimiter, strict=True, quoting=quoting)
        number = 0
        line = 0
        try:
            for number, cells in enumerate(reader, start=1):
                if reader.line_num > line + 1 and not options.quotes:
                    parts = delimiter.join(cells).splitlines()
                    if all(part.count(delimiter) == len(cells) - 1 for part in parts):
                        raise TableError(
                            f"{filename}: a quote in row {number} joins what look like {len(parts)}"
                            " rows. Pass --quotes plain if they are, or --quotes csv if not."
                        )
                line = reader.line_num
                if number > 1 or not hint:
                    yield number, [""] * (row_names and number == 1) + cells
        except csv.Error:
            raise TableError(
                f"{filename}: row {number + 1} has a stray or unclosed quote, or a cell of more "
                f"than {csv.field_size_limit():,} characters. --quotes plain reads quotes as text."
            ) from None

    source = find_table(rows, filename, options)
    note = "The file is not UTF-8 and was read as Windows-1252; --encoding names another."
    notes = (note,) * (encoding == "cp1252" and not options.encoding) + source.notes
    return replace(source, notes=notes, notation="point" if delimiter in ", " else "by file")


def _detect_encoding(opener: Any, filename: str) -> str:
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
        raise TableError(f"{filename} cannot be read as text. {_NAME_ENCODING}")
    return match.encoding


def _lines(opener: Any, encoding: str, filename: str) -> Iterator[str]:
    with opener("rt", encoding=encoding, newline="") as file:
        try:
            for i, line in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH), "")):
                if len(line) == MAX_LINE_LENGTH:
                    raise TableError(f"{filename} has a line of over {len(line):,} characters.")
                yield line if i else line.removeprefix("\ufeff")
        except UnicodeError:
            raise TableError(f"{filename} is not {encoding} text. {_NAME_ENCODING}") from None


def _split(lines: Iterable[str], delimiter: str, **dialect: Any) -> Any:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **dialect)


def _sample(head: list[str], delimiter: str) -> list[list[str]]:
    try:
        return list(_split(head, delimiter)) or [[]]
    except csv.Error:
        return [[]]  # A whole line became one cell, and it is too long.


def _has_row_names(head: list[str], delimiter: str) -> bool:
    """Tell whether every row starts with its own name, which has no heading, as R writes them."""
    names, *body = _sample(head, delimiter)
    return (
        len({row[0] for row in body if len(row) == len(names) + 1 and row[-1]}) == len(body) > 0
        and (head[0].startswith('"') or (delimiter in " \t" and len(names) > 1))
        and any(map(NUMERIC.fullmatch, body[0]))
    )


def _sniff_delimiter(head: list[str]) -> str:
    """Pick the delimiter that cuts the most rows into the same number of cells."""
    if len(head) > 1 and not set("\t;,|") & set(head[0]):
        one_column = all(map(_LONE_NUMBER.fullmatch, head[1:]))
        if one_column and any("," in line for line in head):
            return ";"  # The commas are inside numbers.

    def agreement(delimiter: str) -> int:
        widths = list(map(len, _sample(head, delimiter)))
        body = widths[len(widths) // 2 :]
        if 2 * body.count(1) > len(body) or (delimiter == " " and 1 in (widths[0], *body)):
            return 0
        return max(Counter(width for width in widths if width > 1).values(), default=0)

    # Of two that fit equally well the earlier wins, because commas and blanks occur inside cells.
    delimiters = "\t;,|"
    text = re.sub('"[^"]*"', "x", "".join(head))
    if re.search(r"\d", text) and not re.search(r"[;|]|,\D|\D,", text):
        delimiters = f" {delimiters}" if re.search(r"\d  +-?\d", text) else f"{delimiters} "
    best = max(delimiters, key=agreement)
    return best if agreement(best) else ","
