"""Read Excel and OpenDocument workbooks as the rows of text that a CSV file would give."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from trueridge._tables.cells.patterns import normalize
from trueridge._tables.formats.layout import Row, find_table
from trueridge._tables.formats.source import Source, check_size
from trueridge._tables.options import MAX_SHEET_CELLS, ReadOptions, TableError, quote

_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_SHARED_TEXT = re.compile(rb"(?s)<(?:\w+:)?si\b(?:/>|.*?[/:]si>)")
_SHARED_USE = re.compile(rb't="s"[^>]*>\s*<(?:\w+:)?v>(\d{1,9})')
_SPANS_ROWS = re.compile(rb':number-rows-spanned="(?![01]")')
_NO_VALUE = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def open_workbook(path: Path, filename: str, options: ReadOptions) -> Source:
    notes: tuple[str, ...] = ()
    is_excel = True  # calamine can tell which cells are merged only in Excel's formats.
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            is_excel = "content.xml" not in archive.namelist()
            if is_excel:
                notes = _inspect(archive, path, filename)
            elif _SPANS_ROWS.search(archive.read("content.xml")):
                raise TableError(
                    f"{filename} has a cell that is merged over several rows, which cannot be "
                    "read from an OpenDocument file. Save it as xlsx."
                )
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
        sheet = _choose_sheet(book, filename, options.sheet, with_merges=is_excel)
    merges = sorted(sheet.merged_cell_ranges, reverse=True) if is_excel else []
    mark = "," if options.decimal == "comma" else "."

    def rows() -> Iterator[Row]:
        waiting = list(merges)
        merged = dict[int, tuple[int, object]]()  # Each column has a last row and a value.
        for row, cells in enumerate(sheet.iter_rows()):
            while waiting and waiting[-1][0][0] <= row:
                (_, left), (bottom, _) = waiting.pop()
                # calamine leaves out the empty columns on the left.
                if 0 <= (i := left - (sheet.end or (0, 0))[1] + len(cells) - 1) < len(cells):
                    merged[i] = bottom, cells[i]
            values = {i: value for i, (bottom, value) in merged.items() if row <= bottom}
            yield row + 1, [_text(values.get(i, cell), mark) for i, cell in enumerate(cells)]

    source = find_table(rows, filename, options)
    # Numeric cells say nothing about the notation of the numbers that were typed as text.
    return replace(source, notes=source.notes + notes, notation="by column")


def _inspect(archive: zipfile.ZipFile, path: Path, filename: str) -> tuple[str, ...]:
    """Refuse what calamine could not hold, and return a note on formulas that have no value.

    It allocates a sheet's whole rectangle, and copies a shared text for each cell that uses it.
    """
    notes: tuple[str, ...] = ()
    names = archive.namelist()
    shared = b"".join(archive.read(name) for name in names if "sharedStrings.xml" in name)
    lengths = np.array([*(len(text[0]) for text in _SHARED_TEXT.finditer(shared)), 0])
    for xml in (archive.read(name) for name in names if "worksheets/" in name):
        uses = np.fromiter((int(use[1]) for use in _SHARED_USE.finditer(xml)), int)
        check_size(path, filename, lengths.take(uses, mode="clip").sum())
        last_rows = {cell[1].decode(): cell[2] for cell in _CELL.finditer(xml)} or {"A": b"1"}
        letters = max(last_rows, key=lambda x: (len(x), x))
        width = sum((ord(letter) - 64) * 26**i for i, letter in enumerate(letters[::-1]))
        height = max(map(int, last_rows.values()))
        cells = xml.count(b"c>")
        if width * height > 5_000_000 + 10 * cells:
            raise TableError(
                f"{filename} has a sheet with stray cells as far as column {letters} and row "
                f"{height}. Delete them, or save the table as CSV."
            )
        if max(width * height, cells) > MAX_SHEET_CELLS:
            raise TableError(
                f"{filename} has a sheet of more than {MAX_SHEET_CELLS:,} cells. Use CSV."
            )
        if formula := _NO_VALUE.search(xml):
            notes = (
                f"Some formulas, as in cell {formula[1].decode()}, have no stored value and "
                "are read as gaps. Open the workbook in a spreadsheet and save it again.",
            )
    return notes


def _choose_sheet(
    book: CalamineWorkbook, filename: str, wanted: str | None, *, with_merges: bool
) -> CalamineSheet:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        shown = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:
        shown = [sheet.name for sheet in sheets if normalize(sheet.name) == normalize(wanted)]
    loaded = (book.get_sheet_by_name(name, load_merged_cells=with_merges) for name in shown)
    filled = [sheet for sheet in loaded if sheet.start is not None]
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
