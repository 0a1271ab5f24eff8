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

import chardet

from trueridge._tables.formats.layout import COMMENT, HEAD_ROWS, NUMERIC, Row, find_table
from trueridge._tables.formats.source import Source, check_size
from trueridge._tables.options import MAX_LINE_LENGTH, ReadOptions, TableError

_COMPRESSIONS = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY": bz2.open, rb"\xfd7zXZ": lzma.open}
_OTHER_FORMATS = {
    "ARFF": rb"(?i)(\s|%.*\n)*@relation\s",
    "JSON": rb'\s*(\[\s*[\[{]|\{\s*")',
    "libsvm": rb"([-+]?[\d.]+( \w+:[-+.\de]+)+ *\r?\n){2}",
    "XML or HTML": rb"(?i)\s*<(\?xml|!doctype|html|table)",
    "binary": rb"\(\xb5/\xfd|\x89|%PDF|ARROW1|SQLite|\x80[\2-\5]|[^\n]*\0\0\0",
}
_WESTERN = "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"
_WESTERN_SIGNS = "£€°²³½¼¾µ§×–—‘’“”\xa0®©±·".encode("cp1252")
_WESTERN_ACCENTS = set(range(0xC0, 0x100)).difference("ÐÝÞðýþ".encode("cp1252"))
_FEW_ACCENTS = 3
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
    detected = _likely_encoding(_beyond_ascii(opener, path, filename))
    if not (encoding := options.encoding or detected):
        raise TableError(f"{filename} cannot be read as text. {_NAME_ENCODING}")
    lines = partial(_lines, opener, encoding, filename)
    untitled = islice(lines(), max((options.header_row or 0) - 1, 0), None)
    head = list(islice((x for x in untitled if x.strip() and not COMMENT.match(x)), HEAD_ROWS))
    if head and "\0" in head[0]:
        raise TableError(f"{filename} cannot be read as text. {_NAME_ENCODING}")
    hint = _EXCEL_HINT.fullmatch(next(lines(), ""))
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
    note = f"The text was read as {encoding}. If it looks wrong, --encoding names another."
    guessed = not (options.encoding or encoding.lower().startswith("utf"))
    notes = (note,) * guessed + source.notes
    return replace(source, notes=notes, notation="point" if delimiter in ", " else "by file")


def _likely_encoding(evidence: bytes) -> str | None:
    """Consider other code pages only if there is more than a few Western accents and signs."""
    letters = set(evidence).difference(range(128), _WESTERN_SIGNS)
    western = len(letters) <= _FEW_ACCENTS and letters.issubset(_WESTERN_ACCENTS)
    return chardet.detect(
        evidence,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        include_encodings=_WESTERN if western else None,
        prefer_superset=True,
    )["encoding"]


def _beyond_ascii(opener: Any, path: Path, filename: str) -> bytes:
    """Check the file's size, and return its first lines that can tell encodings apart."""
    evidence = b""
    lines = 0
    with opener("rb") as file:
        for block in iter(partial(file.read, 1 << 16), b""):
            lines += block.count(b"\n")
            check_size(path, filename, file.tell(), lines - 1)
            if len(evidence) < chardet.DEFAULT_MAX_BYTES and not block.isascii():
                # UTF-16 has zero bytes, and cannot be cut into lines before it is decoded.
                parts = [block] if b"\0" in block else block.splitlines(keepends=True)
                evidence += b"".join(part for part in parts if not part.isascii())
    return evidence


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
