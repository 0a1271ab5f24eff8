"""Find the rows that are totals of other rows, whatever they are called and wherever they are."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trueridge._arrays import Array
from trueridge._tables.cells.numbers import likely_numbers
from trueridge._tables.cells.patterns import Mask, matches, normalize
from trueridge._tables.options import ReadOptions, TableError, pluralize, quote
from trueridge._tables.table import Indices, Table

_MAX_CELLS = 5_000_000
_MAX_COLUMNS = 50
_LABEL_COLUMNS = 3
_LABEL_LENGTH = 20
_FEWEST_TERMS = 8
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean):?")


def without_totals(
    chunks: Iterable[Table], rows: Indices, options: ReadOptions
) -> tuple[Indices, tuple[str, ...]]:
    """Return the numbers of the other rows, and a note if there were totals."""
    if options.skip_footer == 0:
        return rows, ()
    width = min(max(_MAX_CELLS // len(rows), 1), _MAX_COLUMNS)
    parts = []
    labels = []
    for chunk in chunks:
        parts.append(np.transpose([likely_numbers(column) for column in chunk.columns[-width:]]))
        texts = [x.cells for x in chunk.columns if x.is_text][: min(width, _LABEL_COLUMNS)]
        labels.append([pc.utf8_slice_codeunits(cells, -_LABEL_LENGTH) for cells in texts])
    values = np.concatenate(parts)
    numeric = np.isfinite(values).sum(axis=1)
    values = np.nan_to_num(values, copy=False, posinf=0, neginf=0)
    named = np.zeros(len(rows), dtype=bool)
    for cells in zip(*labels, strict=True):
        named |= _stands_out(pa.concat_arrays(cells))
    # One column adds up by chance, so most must agree unless the row has a label of its own.
    needed = np.where(named, 1, np.maximum(numeric // 2 + 1, 2))
    totals = np.zeros(len(rows), dtype=bool)
    # First come subtotals, then a total of what is left, and then both again from below.
    for step in (1, 1, -1, -1):
        ahead = np.flatnonzero(~totals)[::step]
        while found := _first_total(values, needed, ahead[:500]) or _first_total(
            values, needed, ahead
        ):
            totals[ahead[found]] = True
            ahead = ahead[found + 1 :]
    label = next(filter(str.strip, (str(column.cells[-1]) for column in chunk.columns)), "")
    if options.skip_footer is None and not totals[-1] and _SUMMARY.fullmatch(normalize(label)):
        raise TableError(
            f"{chunk.source}: the last row ({rows[-1]}) starts with {quote(label)}. Pass "
            "--skip-footer 1 if it is a summary, or --skip-footer 0 to keep it."
        )
    if not totals.any():
        only_last = np.where(rows == rows[-1], 1, width + 1)
        note = (
            f"Row {rows[-1]} is the sum of the others in a column; --skip-footer 1 leaves it out."
        )
        return rows, (note,) if _first_total(values, only_last, np.arange(len(rows))) else ()
    note = f"Left out {pluralize(totals.sum(), 'row')} of totals, from row {rows[totals.argmax()]}"
    return rows[~totals], (f"{note}; --skip-footer 0 keeps every row.",)


def _stands_out(cells: pa.Array) -> Mask:
    """Mark the labels that say "total", and the only one that does not repeat."""
    encoded = cells.fill_null("").dictionary_encode()
    codes = encoded.indices.to_numpy()
    alone = np.bincount(codes) == 1
    alone &= alone.sum() == 1 and matches(encoded.dictionary, r"\pL")
    return (alone | matches(encoded.dictionary, rf"(?i)\b{_SUMMARY.pattern}\s*$"))[codes]


def _first_total(values: Array, needed: Array, rows: Indices) -> int:
    """Return the first of `rows` that sums those before it in `needed` columns, or 0 for none."""
    above = values[rows[:-1]]
    below = values[rows[1:]]
    # The tolerance allows for rounded cells. A series that doubles is always near its own sum.
    sums = np.abs(np.cumsum(above, axis=0) - below) < 1e-4 * np.abs(below)
    if not sums.any():
        return 0
    sums &= (np.abs(below) > np.maximum.accumulate(np.abs(above))) & (below != 2 * above)
    terms = np.cumsum(above != 0, axis=0) * sums
    found = (sums.sum(axis=1) >= needed[rows[1:]]) & (terms.sum(axis=1) >= _FEWEST_TERMS)
    return int(found.argmax()) + 1 if found.any() else 0
