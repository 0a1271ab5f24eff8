"""Read Excel and OpenDocument workbooks as the rows of text that a CSV file would give."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from trueridge._tables.cells.patterns import normalize
from trueridge._tables.formats.layout import Row, find_table
from trueridge._tables.formats.source import Source
from trueridge._tables.options import ReadOptions, TableError, quote

_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')


def open_workbook(path: Path, filename: str, options: ReadOptions) -> Source:
    if zipfile.is_zipfile(path):
        _check_extent(path, filename)
    with path.open("rb") as file:
        sheet = _choose_sheet(CalamineWorkbook.from_filelike(file), filename, options.sheet)
    mark = "," if options.decimal == "comma" else "."

    def rows() -> Iterator[Row]:
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            yield number, [_text(cell, mark) for cell in cells]

    # Numeric cells say nothing about the notation of the numbers that were typed as text.
    return replace(find_table(rows, filename, options), notation="by column")


def _check_extent(path: Path, filename: str) -> None:
    """Refuse a sheet that is nearly all empty, since calamine allocates its whole rectangle."""
    with zipfile.ZipFile(path) as archive:
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            cells = _CELL.findall(archive.read(name)) or [(b"A", b"1")]
            letters = max({column for column, _ in cells}, key=lambda x: (len(x), x)).decode()
            width = sum((ord(letter) - 64) * 26**i for i, letter in enumerate(letters[::-1]))
            if width * int(cells[-1][1]) > 5_000_000 + 10 * len(cells):
                raise TableError(
                    f"{filename} has a sheet with stray cells as far as column {letters} and row "
                    f"{int(cells[-1][1])}. Delete them, or save the table as CSV."
                )


def _choose_sheet(book: CalamineWorkbook, filename: str, wanted: str | None) -> CalamineSheet:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        shown = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:
        shown = [sheet.name for sheet in sheets if normalize(sheet.name) == normalize(wanted)]
    filled = [sheet for sheet in map(book.get_sheet_by_name, shown) if sheet.start is not None]
    if len(filled) == 1:
        return filled[0]
    if not filled and wanted is None:
        raise TableError(f"{filename} is empty.")
    problem = "several sheets" if wanted is None else f"no data in a sheet {quote(wanted)}"
    names = ", ".join(quote(sheet.name) for sheet in sheets)
    raise TableError(f"{filename} has {problem}. Choose among {names} with --sheet.")


def _text(cell: object, mark: str) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    if _LIKE_THOUSANDS.fullmatch(text):
        text += "0"  # Unlike 1.234, 1.2340 can only be a fraction.
    return text.replace(".", mark)
