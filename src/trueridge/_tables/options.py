"""The options and limits for reading a table, and the error that a bad table raises."""

from dataclasses import dataclass
from typing import Literal, get_args

MAX_COLUMNS = 20_000
MAX_CELL_LENGTH = 100_000
MAX_LINE_LENGTH = 10_000_000
MAX_MAGNITUDE = 1e150  # Its square is still finite.

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]


class TableError(ValueError):
    """A table cannot be used as it is. The message is one line: where, why, and what to do."""

    def __init__(self, cause: str, flags: str = "") -> None:
        """`flags` is advice that only a user of the command line can follow."""
        super().__init__(f"{cause} {flags}".rstrip())
        self.cause = cause


def quote(text: str) -> str:
    """Show a user's text in a message: short, on one line, with control characters escaped."""
    return repr(text if len(text) <= 60 else text[:59] + "…")


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Options for reading an ambiguous file. Each field is the command-line flag of that name.

    Attributes
    ----------
    decimal : the decimal mark, which settles 1,234 and 1.234.
    date_order : settles 03/04/2025.
    na : more spellings of a missing value.
    sheet : the name of a workbook's sheet.
    delimiter : one character, or "tab".
    encoding : the name of a Python codec.
    header_row : the row of column names, counted from 1; 0 if there is none.
    skip_footer : how many filled rows at the end are not data; 0 keeps a row called "Total".
    rename_duplicates : call a second column "price" "price (2)".
    """

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    na: tuple[str, ...] = ()
    sheet: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    skip_footer: int | None = None
    rename_duplicates: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, *get_args(DecimalMark)):
            raise TableError(f"--decimal takes point or comma, not {self.decimal!r}.")
        if self.date_order not in (None, *get_args(DateOrder)):
            raise TableError(f"--date-order takes dmy, mdy or ymd, not {self.date_order!r}.")
        if self.delimiter not in (None, "tab") and (
            len(self.delimiter or "") != 1 or self.delimiter in ('"', "\r", "\n")
        ):
            raise TableError(f"--delimiter takes one character or tab, not {self.delimiter!r}.")
        if min(self.header_row or 0, self.skip_footer or 0) < 0:
            raise TableError("--header-row and --skip-footer cannot be negative.")
        try:
            "".encode("utf-8" if self.encoding is None else self.encoding)
        except LookupError:
            raise TableError(f"--encoding {self.encoding!r} is not a known encoding.") from None
