"""Find the rows that are totals of other rows, whatever they are called and wherever they are."""

import re
from collections.abc import Iterable

import numpy as np

from trueridge._arrays import Array
from trueridge._tables.cells.numbers import likely_numbers
from trueridge._tables.cells.patterns import normalize
from trueridge._tables.options import ReadOptions, TableError, pluralize, quote
from trueridge._tables.table import Indices, Table

_MAX_CELLS = 5_000_000
_MAX_COLUMNS = 50
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean):?")


def without_totals(
    chunks: Iterable[Table], rows: Indices, options: ReadOptions
) -> tuple[Indices, tuple[str, ...]]:
    """Return the numbers of the other rows, and a note if there were totals."""
    if options.skip_footer == 0:
        return rows, ()
    width = min(max(_MAX_CELLS // len(rows), 1), _MAX_COLUMNS)
    parts = []
    for chunk in chunks:
        parts.append(np.transpose([likely_numbers(column) for column in chunk.columns[-width:]]))
    values = np.nan_to_num(np.concatenate(parts), posinf=0, neginf=0)
    totals = np.zeros(len(rows), dtype=bool)
    # First come subtotals, then a total of what is left, and then both again from below.
    for step in (1, 1, -1, -1):
        ahead = np.flatnonzero(~totals)[::step]
        while found := _first_total(values[ahead[:500]]) or _first_total(values[ahead]):
            totals[ahead[found]] = True
            ahead = ahead[found + 1 :]
    label = next(filter(str.strip, (str(column.cells[-1]) for column in chunk.columns)), "")
    if options.skip_footer is None and not totals[-1] and _SUMMARY.fullmatch(normalize(label)):
        raise TableError(
            f"{chunk.source}: the last row ({rows[-1]}) starts with {quote(label)}. Pass "
            "--skip-footer 1 if it is a summary, or --skip-footer 0 to keep it."
        )
    note = f"Left out {pluralize(totals.sum(), 'row')} of totals, from row {rows[totals.argmax()]}"
    return rows[~totals], (f"{note}; --skip-footer 0 keeps every row.",) if totals.any() else ()


def _first_total(values: Array) -> int:
    """Return the position of the first row that sums all those before it, or 0 if none does."""
    above = values[:-1]
    below = values[1:]
    # The tolerance allows for rounded cells. A series that doubles is always near its own sum.
    sums = np.abs(np.cumsum(above, axis=0) - below) < 1e-4 * np.abs(below)
    if not sums.any():
        return 0
    sums &= (np.abs(below) > np.maximum.accumulate(np.abs(above))) & (below != 2 * above)
    # Small whole numbers add up by chance, but not in many terms, most columns or the last row.
    terms = np.cumsum(above != 0, axis=0) * sums
    most = 2 * sums.sum(axis=1) > np.count_nonzero(below, axis=1)
    found = (terms.max(axis=1) >= 20) | (most & (terms.sum(axis=1) >= 8))
    found[-1] |= terms[-1].max() >= 8
    return int(found.argmax()) + 1 if found.any() else 0
