"""The options and limits for reading a table, and the error that a bad table raises."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

MAX_ROWS = 50_000_000
MAX_COLUMNS = 20_000
MAX_SHEET_CELLS = 30_000_000
MAX_CELL_LENGTH = 131_072  # This is also the limit of the standard library's CSV parser.
MAX_LINE_LENGTH = 10_000_000
MAX_MAGNITUDE = 1e150  # Its square is still finite.
# A file may unpack to this many bytes, or to this multiple of its own size if that is more.
MAX_UNPACKED = 250_000_000
MAX_EXPANSION = 100

MEND_CELL = "Correct it, name it with --na if it is a gap, or read the column with --category."

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]
LetterCase = Literal["match", "ignore"]


class TableError(ValueError):
    """A table cannot be used as it is. The message is one line: where, why, and what to do."""

    def __init__(self, cause: str, flags: str = "") -> None:
        """`flags` is advice that only a user of the command line can follow."""
        super().__init__(f"{cause} {flags}".rstrip())
        self.cause = cause
        self.flags = flags


@contextmanager
def without_flags() -> Iterator[None]:
    """Replace an error's advice for the command line by advice for Python."""
    try:
        yield
    except TableError as error:
        if not error.flags:
            raise
        raise ValueError(
            f"{error.cause} Correct or drop the column, or convert it with pandas: to_numeric, "
            'to_datetime or astype("category").'
        ) from None


def quote(text: str) -> str:
    """Show a user's text in a message: short, on one line, with control characters escaped."""
    return repr(text if len(text) <= 60 else text[:59] + "…")


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Options for reading an ambiguous file. All but the last are flags of the same name."""

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    na: tuple[str, ...] = ()
    sheet: str | None = None
    delimiter: str | None = None
    quotes: Literal["csv", "plain"] | None = None
    encoding: str | None = None
    header_row: int | None = None
    skip_footer: int | None = None
    rename_duplicates: bool = False
    keep_empty_rows: bool = False

    def __post_init__(self) -> None:
        if self.delimiter is not None and not re.fullmatch(r'tab|[^"\r\n]', self.delimiter):
            raise TableError(f"--delimiter takes one character or tab, not {self.delimiter!r}.")
        if min(self.header_row or 0, self.skip_footer or 0) < 0:
            raise TableError("--header-row and --skip-footer cannot be negative.")
        try:
            "".encode("utf-8" if self.encoding is None else self.encoding)
        except LookupError:
            raise TableError(f"--encoding {self.encoding!r} is not a known encoding.") from None
