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
_MISSING = frozenset(MISSING_VALUES + MISSING_AMONG_NUMBERS)
NUMERIC = re.compile(r"\W*\d[\d\W_etz]*")  # This loosely matches a number or a date.
COMMENT = re.compile(r"#(?:[ #!]|[^\t,;|]*$)|% |//")


def find_table(read: Callable[[], Iterator[Row]], filename: str, options: ReadOptions) -> Source:
    """Make a source of the rows that `read` gives each time it is called."""

    def filled_rows() -> Iterator[Row]:
        return (row for row in read() if any(map(str.strip, row[1])))

    start = options.header_row or 0
    rows = (row for row in filled_rows() if row[0] >= start)
    comments = list[Row]()
    head = list[Row]()
    while len(head) < HEAD_ROWS and (row := next(rows, None)):
        check_width(len(row[1]), filename)
        (comments if COMMENT.match(row[1][0]) and not (head or start) else head).append(row)
    if start and (not head or head[0][0] != start):
        raise TableError(f"{filename} has nothing in row {start}, which --header-row names.")
    if not head:
        raise TableError(f"{filename} is empty.")

    names = head[0][1]
    notes = list[str]()
    if options.header_row == 0:
        names = [f"x{i + 1}" for i in range(len(names))]
    elif not start:
        start, names = _find_header(head, comments, filename)
        if start != (comments + head)[0][0]:
            notes.append(f"The column names are in row {start}; the text above was skipped.")

    below = [row for row in head if row[0] > start and row[1] != names]
    missing = _MISSING.union(map(normalize, options.na))
    while start and options.skip_footer != 0 and len(names) > 1 and _is_heading(below, missing):
        start = below.pop(0)[0]
        notes.append(f"Skipped row {start}, of headings or units; --skip-footer 0 keeps every row.")

    end = np.inf
    if options.skip_footer:
        end = deque(filled_rows(), maxlen=options.skip_footer + 1)[0][0]
    elif len(names) == 1:  # A blank line is then a gap, except at the end.
        end = max(number for number, cells in read() if cells)

    def blocks() -> Iterator[Block]:
        rows = read() if options.keep_empty_rows else filled_rows()
        body = ((number, cells or [""]) for number, cells in rows if start < number <= end)
        return _to_blocks((row for row in body if _is_record(row[1], names)), names, filename)

    return Source(names, blocks, tuple(notes))


def _is_record(cells: list[str], names: list[str]) -> bool:
    """Tell data from a blank line, a comment, and the header again where files were joined."""
    if len(cells) == len(names):
        return cells != names
    return any(map(str.strip, cells)) and not COMMENT.match(cells[0])


def _is_heading(rows: list[Row], missing: frozenset[str]) -> bool:
    """Tell whether the first row has only words, which stand above numbers or other labels."""
    odd = []
    for i, cell in enumerate(map(normalize, rows[0][1]) if rows else ()):
        if cell not in missing:
            column = [normalize(row[i]) for _, row in rows[1:] if len(row) > i]
            column = [other for other in column if other not in missing]
            if NUMERIC.fullmatch(cell) or cell in column:
                return False
            numeric = 2 * sum(bool(NUMERIC.fullmatch(other)) for other in column) > len(column)
            odd.append(numeric or len(column) > 10 * len(set(column)))
    return any(odd) and sum(odd) >= min(2, len(odd))


def _find_header(head: list[Row], comments: list[Row], filename: str) -> Row:
    """Return the first row that spans most of the table, unless a better header follows it."""
    cells = [{i: normalize(cell) for i, cell in enumerate(row) if cell.strip()} for _, row in head]
    body = cells[len(cells) // 2 :]
    used = set().union(*body)
    width = int(np.median([len(row) for row in body]))

    def has_numbers(row: dict[int, str]) -> bool:
        return any(map(NUMERIC.fullmatch, row.values()))

    def spans(row: dict[int, str]) -> bool:
        # A column of row labels often has no heading.
        return 2 * len(row) > width or row.keys() == used - {min(used)}

    def improves(row: dict[int, str], on: dict[int, str]) -> bool:
        if has_numbers(row) or not _MISSING.isdisjoint(row.values()):
            return False
        return len(row) > len(on) or (len(row) == len(on) and has_numbers(on))

    index = next(i for i, row in enumerate(cells) if spans(row))
    # Where the data hold numbers, a row of nothing but words is not data.
    while any(map(has_numbers, cells[index + 2 :])) and improves(cells[index + 1], cells[index]):
        index += 1
    number, names = head[index]
    if not _is_data(cells[index], [row for row in cells[index + 1 :] if row != cells[index]]):
        return number, names
    if comments:  # NumPy writes the names in a comment.
        number, found = comments[-1]
        if len(found) == len(names) or (found[0] == "#" and len(found) == len(names) + 1):
            return number, found[-len(names) :]
    raise TableError(
        f"{filename}: row {head[index][0]} looks like data, not column names. Pass --header-row 0 "
        f"if there are no names, or --header-row {head[index][0]} if these are they."
    )


def _is_data(row: dict[int, str], below: list[dict[int, str]]) -> bool:
    """Tell whether a row is like those below: numbers above numbers, and words that recur."""
    numbers = []
    recurs = []
    for i, cell in row.items():
        column = [other[i] for other in below if other.get(i, "") not in _MISSING]
        if NUMERIC.fullmatch(cell):
            numbers.append(cell)
        elif cell not in _MISSING:
            if 2 * sum(bool(NUMERIC.fullmatch(other)) for other in column) > len(column):
                return False
            recurs.append(cell in column)
    # Beside a word, numbers in equal steps are names: years, wavelengths or positions.
    steps = set(np.diff([float(cell) if cell.isdecimal() else np.nan for cell in numbers]))
    named = steps == {1} or (len(numbers) > 2 and len(steps) == 1 and min(steps) > 0)
    return 2 * sum(recurs) > len(recurs) or (bool(numbers) and not (recurs and named))


def _to_blocks(rows: Iterator[Row], names: list[str], filename: str) -> Iterator[Block]:
    width = len(names)
    most = block_rows(len(names))
    named = max(i for i, name in enumerate(names) if name.strip()) + 1
    for first in rows:
        numbers = []
        flat = []
        size = 0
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
