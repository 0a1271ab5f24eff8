"""Infer the decimal mark and the order of dates from all the cells of a file.

One cell such as 0,5 or 25/12/2024 decides how the ambiguous ones are read. The evidence is
gathered before any cell is parsed, so a row reads the same in every chunk and every subsample.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from trueridge._tables.cells import patterns
from trueridge._tables.cells.patterns import Mask, matches, normalize
from trueridge._tables.options import DateOrder, DecimalMark, ReadOptions

_MARKS: tuple[DecimalMark, DecimalMark] = ("point", "comma")
_ORDERS: tuple[DateOrder, DateOrder] = ("dmy", "mdy")


@dataclass(frozen=True)
class Notation:
    """How one column is written. A field is None if no flag or cell decides it.

    With `assume_point` and no known decimal mark, 1.234 is a fraction and 1,234 is ambiguous.
    """

    decimal: DecimalMark | None
    date_order: DateOrder | None
    missing: frozenset[str]
    assume_point: bool


def gather_evidence(columns: Sequence[pa.Array]) -> Mask:
    """Return four flags per column: whether it shows a point, a comma, day first or month first."""
    evidence = np.zeros((len(columns), 4), dtype=bool)
    texts = [i for i, column in enumerate(columns) if pa.types.is_string(column.type)]
    if texts:
        # Match all the columns together, so that a wide table compiles each pattern only once.
        cells = pa.concat_arrays([columns[i] for i in texts]).fill_null("").dictionary_encode()
        point = matches(cells.dictionary, patterns.POINT_NUMBER)
        comma = matches(cells.dictionary, patterns.COMMA_NUMBER)
        day = matches(cells.dictionary, patterns.DAY_FIRST)
        month = matches(cells.dictionary, patterns.MONTH_FIRST)
        codes = cells.indices.to_numpy().reshape(len(texts), len(columns[0]))
        for kind, found in enumerate((point & ~comma, comma & ~point, day, month)):
            if found.any():
                evidence[texts, kind] = found[codes].any(axis=1)
    return evidence


def infer_notations(
    evidence: Mask, options: ReadOptions, *, shared_notation: bool, assume_point: bool
) -> list[Notation]:
    """Decide each column's notation from the flags, or else from its own cells.

    With `shared_notation`, a column that has no evidence follows the other columns.
    """
    shared = (evidence.sum(axis=0) > 0) & shared_notation
    missing = frozenset((*patterns.MISSING_VALUES, *map(normalize, options.na)))

    def choose(own: Mask, others: Mask) -> int | None:
        found = own if own.any() else others
        return int(found.argmax()) if found.sum() == 1 else None

    notations = []
    for own in evidence:
        mark, order = choose(own[:2], shared[:2]), choose(own[2:], shared[2:])
        notations.append(
            Notation(
                decimal=options.decimal or (None if mark is None else _MARKS[mark]),
                date_order=options.date_order or (None if order is None else _ORDERS[order]),
                missing=missing,
                assume_point=assume_point and not (own[1] or shared[1]),
            )
        )
    return notations
