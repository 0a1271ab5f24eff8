"""Infer the decimal mark and the order of dates from all the cells of a file.

One cell such as 0,5 or 25/12/2024 decides how the ambiguous ones are read. The evidence is
gathered before any cell is parsed, so a row reads the same in every chunk and every subsample.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from trueridge._tables.cells.patterns import NUMBERS, Mask, matches, normalize
from trueridge._tables.options import DateOrder, DecimalMark, ReadOptions

Conventions = dict[str, DecimalMark | DateOrder | None]
"""The mark under "decimal", and an order under each of the date separators "/", "." and "-".

25.01.2024 says nothing about 1/9/2024. The value is None where the evidence conflicts.
"""
Custom = Literal["point", "by file", "by column"]
"""Whether a format usually has a decimal point, or else how far one notation holds."""

_MONTH = r"(?:0?[1-9]|1[0-2])"
_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_YEAR = r"(?:\d{4}|\d\d)(?:$|\D)"
_PATTERNS: dict[str, dict[Any, str]] = {"decimal": NUMBERS} | {
    mark: {
        "dmy": rf"^\D*{_DAY}[{mark}] ?{_MONTH}[./-] ?{_YEAR}",
        "mdy": rf"^\D*{_MONTH}[{mark}] ?{_DAY}[./-] ?{_YEAR}",
        "ymd": rf"^\D*\d\d[{mark}] ?{_MONTH}[./-] ?{_DAY}(?:$|\D)",
    }
    for mark in "/.-"
}


@dataclass(frozen=True)
class Notation:
    """How one column is written, by the flags or its `own` cells, and else by `other` columns.

    With `assume_point` and no evidence, 1.234 is a fraction and 1,234 is ambiguous.
    `named_gaps` are the spellings of a gap that the user gave.
    """

    own: Conventions
    other: Conventions
    named_gaps: frozenset[str]
    assume_point: bool

    @property
    def conventions(self) -> Conventions:
        return self.other | self.own


def gather_evidence(columns: Sequence[pa.Array]) -> Mask:
    """Tell whether some cell rules a reading out, by column, convention and reading."""
    evidence = np.zeros((len(columns), len(_PATTERNS), 3), dtype=bool)
    if texts := [i for i, column in enumerate(columns) if pa.types.is_string(column.type)]:
        # Match all the columns together, so that a wide table compiles each pattern only once.
        cells = pa.concat_arrays([columns[i] for i in texts]).fill_null("").dictionary_encode()
        codes = cells.indices.to_numpy().reshape(len(texts), len(columns[0]))
        if matches(cells.dictionary, r"\d[.,/-]|[.,]\d").any():
            for i, patterns in enumerate(_PATTERNS.values()):
                fits = np.array([matches(cells.dictionary, x) for x in patterns.values()])
                for j, found in enumerate(fits.any(axis=0) & ~fits):
                    evidence[texts, i, j] = found.any() and found[codes].any(axis=1)
    return evidence


def infer_notations(evidence: Mask, options: ReadOptions, custom: Custom) -> list[Notation]:
    """Decide each column's notation from the flags, its own cells and the other columns."""

    def conventions(ruled_out: Mask) -> Conventions:
        found: Conventions = {}
        for (key, readings), outs in zip(_PATTERNS.items(), ruled_out.tolist(), strict=True):
            left = [reading for reading, out in zip(readings, outs, strict=False) if not out]
            if len(left) < 2:
                found[key] = left[0] if left else None
        return found

    flags = {"decimal": options.decimal} | dict.fromkeys("/.-", options.date_order)
    given: Conventions = {key: value for key, value in flags.items() if value}
    other = conventions(np.asarray(evidence.any(axis=0))) if custom != "by column" else {}
    missing = frozenset(map(normalize, options.na))
    point = custom == "point"
    unsettled = Notation(given, other, missing, point)
    return [
        Notation(conventions(own) | given, other, missing, point) if settled else unsettled
        for own, settled in zip(evidence, np.ravel(evidence.any(axis=(1, 2))), strict=True)
    ]
