"""Find the table in rows of text: below any title, above any footer, between empty rows."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from trueridge._tables.cells.patterns import MISSING_AMONG_NUMBERS, MISSING_VALUES, normalize
from trueridge._tables.formats.source import Block, Source, block_rows, check_width
from trueridge._tables.options import ReadOptions, TableError, quote

Row = tuple[int, list[str]]  # A row is its number in the file and its cells.

HEAD_ROWS = 200
_BLOCK_CHARACTERS = 20_000_000
_NUMERIC = re.compile(r"\W*\d[\d\W_etz]*")  # This loosely matches a number or a date.
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean):?")


def find_table(read: Callable[[], Iterator[Row]], filename: str, options: ReadOptions) -> Source:
    """Make a source of the rows that `read` gives each time it is called."""

    def filled_rows() -> Iterator[Row]:
        return (row for row in read() if any(map(str.strip, row[1])))

    start = options.header_row or 0
    head = []
    for row in islice((row for row in filled_rows() if row[0] >= start), HEAD_ROWS):
        check_width(len(row[1]), filename)
        head.append(row)
    if start and (not head or head[0][0] != start):
        raise TableError(f"{filename} has nothing in row {start}, which --header-row names.")
    if not head:
        raise TableError(f"{filename} is empty.")

    notes = []
    if options.header_row == 0:
        names = [f"x{i + 1}" for i in range(len(head[0][1]))]
    elif start:
        names = head[0][1]
    else:
        start, names = _find_header(head, filename)
        if start != head[0][0]:
            notes.append(f"The column names are in row {start}; the text above was skipped.")

    def blocks() -> Iterator[Block]:
        body = (row for row in filled_rows() if row[0] > start)
        return _to_blocks(_without_footer(body, filename, options.skip_footer), names, filename)

    return Source(names, blocks, tuple(notes))


def _find_header(head: list[Row], filename: str) -> Row:
    """Return the first row that spans most of the table, unless a better header follows it."""
    cells = [{i: normalize(cell) for i, cell in enumerate(row) if cell.strip()} for _, row in head]
    body = cells[len(cells) // 2 :]
    used = set().union(*body)
    width = int(np.median([len(row) for row in body]))

    def has_numbers(row: dict[int, str]) -> bool:
        return any(map(_NUMERIC.fullmatch, row.values()))

    def spans(row: dict[int, str]) -> bool:
        # A column of row labels often has no heading.
        return 2 * len(row) > width or row.keys() == used - {min(used)}

    def improves(row: dict[int, str], on: dict[int, str]) -> bool:
        if has_numbers(row) or not set(row.values()).isdisjoint(
            MISSING_VALUES + MISSING_AMONG_NUMBERS
        ):
            return False
        return len(row) > len(on) or (len(row) == len(on) and has_numbers(on))

    index = next(i for i, row in enumerate(cells) if spans(row))
    # Where the data hold numbers, a row of nothing but words is not data.
    while any(map(has_numbers, cells[index + 2 :])) and improves(cells[index + 1], cells[index]):
        index += 1
    number = head[index][0]
    if all(map(_NUMERIC.fullmatch, cells[index].values())):
        raise TableError(
            f"{filename}: row {number} holds numbers where column names should be. Pass "
            f"--header-row 0 if there are no names, or --header-row {number} if these are they."
        )
    return head[index]


def _without_footer(rows: Iterator[Row], filename: str, footer: int | None) -> Iterator[Row]:
    held = deque(islice(rows, 1 if footer is None else footer))
    for row in rows:
        held.append(row)
        yield held.popleft()
    if footer is None and held:
        number, cells = held[0]
        first = next(filter(str.strip, cells))
        if _TOTAL.fullmatch(normalize(first)):
            raise TableError(
                f"{filename}: the last row ({number}) starts with {quote(first)} and looks like a "
                "summary. Pass --skip-footer 1 to leave it out, or --skip-footer 0 to keep it."
            )
        yield held[0]


def _to_blocks(rows: Iterator[Row], names: list[str], filename: str) -> Iterator[Block]:
    width, most = len(names), block_rows(len(names))
    named = max(i for i, name in enumerate(names) if name.strip()) + 1
    for first in rows:
        numbers, flat, size = [], [], 0
        for number, cells in chain([first], islice(rows, most - 1)):
            if len(cells) != width:
                # Padding a short row would hide a lost separator or a file that was cut off.
                if len(cells) < named or any(map(str.strip, cells[width:])):
                    raise TableError(
                        f"{filename}: row {number}, which starts with {quote(cells[0])}, ends at "
                        f"cell {len(cells)}, not {named}. Mend the row, or pass --delimiter, "
                        "--header-row or --skip-footer if the table was misjudged."
                    )
                cells = (cells + [""] * width)[:width]
            numbers.append(number)
            flat += cells
            size += len("".join(cells))
            if size > _BLOCK_CHARACTERS:
                break
        cells_by_row = pa.array(flat, pa.string())
        columns = [cells_by_row.take(np.arange(i, len(flat), width)) for i in range(width)]
        yield Block(columns, np.array(numbers))
