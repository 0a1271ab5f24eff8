"""Settle the decimal mark and the order of dates from the evidence of a whole file.

One cell such as 0,5 or 25/12/2024 decides how the doubtful ones are read. The evidence is
gathered before any cell is parsed, so a row reads the same in every chunk and every subsample.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from trueridge._io import spelling
from trueridge._io.options import DateOrder, DecimalMark, ReadOptions
from trueridge._io.spelling import Mask, fold, matches

_MARKS: tuple[DecimalMark, DecimalMark] = ("point", "comma")
_ORDERS: tuple[DateOrder, DateOrder] = ("dmy", "mdy")


@dataclass(frozen=True)
class Notation:
    """How one column is written. None means that nothing settles it.

    With `presume_point`, an unsettled 1.234 is a fraction, while 1,234 stays in doubt.
    """

    decimal: DecimalMark | None
    date_order: DateOrder | None
    gaps: frozenset[str]
    presume_point: bool


def gather_evidence(columns: Sequence[pa.Array]) -> Mask:
    """Say, per column, whether a cell proves: a point, a comma, day first, month first."""
    evidence = np.zeros((len(columns), 4), dtype=bool)
    texts = [i for i, column in enumerate(columns) if pa.types.is_string(column.type)]
    if texts:
        # All columns at once, so that a wide table compiles each pattern only once.
        cells = pa.concat_arrays([columns[i] for i in texts]).fill_null("").dictionary_encode()
        point = matches(cells.dictionary, spelling.POINT_NUMBER)
        comma = matches(cells.dictionary, spelling.COMMA_NUMBER)
        day = matches(cells.dictionary, spelling.DAY_FIRST)
        month = matches(cells.dictionary, spelling.MONTH_FIRST)
        codes = cells.indices.to_numpy().reshape(len(texts), len(columns[0]))
        for kind, proof in enumerate((point & ~comma, comma & ~point, day, month)):
            if proof.any():
                evidence[texts, kind] = proof[codes].any(axis=1)
    return evidence


def settle(
    evidence: Mask, options: ReadOptions, *, one_locale: bool, presume_point: bool
) -> list[Notation]:
    """Go by the flag, else by the column, else (if `one_locale`) by the other columns."""
    shared = (evidence.sum(axis=0) > 0) & one_locale
    gaps = frozenset((*spelling.GAPS, *map(fold, options.na)))

    def verdict(own: Mask, others: Mask) -> int | None:
        proofs = own if own.any() else others
        return int(proofs.argmax()) if proofs.sum() == 1 else None

    notations = []
    for own in evidence:
        mark, order = verdict(own[:2], shared[:2]), verdict(own[2:], shared[2:])
        notations.append(
            Notation(
                decimal=options.decimal or (None if mark is None else _MARKS[mark]),
                date_order=options.date_order or (None if order is None else _ORDERS[order]),
                gaps=gaps,
                presume_point=presume_point and not (own[1] or shared[1]),
            )
        )
    return notations
