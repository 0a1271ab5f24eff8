"""Read a column as numbers, in whichever notation its file uses."""

import re
import unicodedata
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trueridge._arrays import Array
from trueridge._tables.cells.patterns import MISSING_VALUES, NUMBERS
from trueridge._tables.options import MAX_MAGNITUDE, MEND_CELL, quote
from trueridge._tables.table import Column

_READINGS = [
    (re.compile(NUMBERS[name]), str.maketrans(mark, ".", f"{group}' "))
    for name, mark, group in (("point", ".", ","), ("comma", ",", "."))
]
_SIGNS = {"#": 1, "+#": 1, "-#": -1, "#-": -1, "(#)": -1}
_COMMON_MISSING = pa.array(["", "NA"])
_NULL = pa.scalar(None, pa.string())


@dataclass(frozen=True)
class Numbers:
    """A column's values, with NaN where they are missing, and their currency or unit."""

    values: Array
    unit: str = ""


def holds_numbers(column: Column) -> bool:
    """Say whether at least half of the filled cells are numbers, in any notation."""
    if column.once(_plain_numbers) is not None:
        return True
    point, comma, units = column.parse(_parse)
    numeric = column.filled & ~(np.isnan(point) & np.isnan(comma))
    if words := Counter(unit for unit in units[numeric] if _is_word(unit)):
        [(word, _)] = words.most_common(1)
        values = np.unique(np.fmin(point, comma)[numeric & (units == word)])
        text = column.cells[(units == word).argmax()].as_py().strip()
        # "kr 120" is an amount. "Q1", "Cluster 7", "z98178" and "1 bed" by "2 beds" are names.
        code = re.fullmatch(r"\w\d+|\w+\d{4}", text) and max(values) < 10 * min(values)
        label = code or min(values) <= 1 or (text[:5].isalpha() and len(values) <= 20)
        names = label and text[0].isalpha() and all(values.round() == values)
        word = "" if names or (len(words) > 1 and len(values) <= 20) else word
        numeric &= np.array([unit == word or unit not in words for unit in units])
    return 2 * numeric.sum() >= column.filled.sum()


def likely_numbers(column: Column) -> Array:
    """Return the value of each cell that could be a number, and NaN for the others."""
    if (values := column.once(_plain_numbers)) is not None:
        return values
    return column.parse(_parse)[column.notation.conventions.get("decimal") == "comma"]


def read_numbers(column: Column, unit: str | None = None, limit: float = MAX_MAGNITUDE) -> Numbers:
    """Parse every cell, or raise an error that names one. `unit` is the unit seen in training."""
    values = column.once(_plain_numbers)
    numbers = _formatted_numbers(column, unit) if values is None else Numbers(values)
    column.refuse(np.abs(numbers.values) > limit, f"is infinite or beyond {limit:g}.", MEND_CELL)
    return numbers


def _plain_numbers(column: Column) -> Array | None:
    """Quickly convert a typed column, or text with no units or separators. Otherwise give None."""
    cells = column.cells
    notation = column.notation
    if pa.types.is_string(cells.type):
        mark = notation.conventions.get("decimal", "point" if notation.assume_point else None)
        if mark != "point" and pc.match_substring(cells, ".").true_count:
            return None
        if mark == "comma":
            cells = pc.replace_substring(cells, ",", ".")
        cells = pc.if_else(pc.is_in(cells, _COMMON_MISSING), _NULL, cells)
        try:
            cells.slice(0, 100).cast(pa.float64())  # A failing cast is slow, so try a few.
            cells = cells.cast(pa.float64())
        except pa.ArrowInvalid:
            return None
    elif pa.types.is_boolean(cells.type) or pa.types.is_temporal(cells.type):
        return None
    values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return _mask_missing_codes(values, column)


def _mask_missing_codes(values: Array, column: Column) -> Array:
    """Replace numeric codes for a missing value by NaN, so that --na -999 also covers -999.0."""
    comma = column.notation.conventions.get("decimal") == "comma"
    for missing in column.notation.missing.difference(MISSING_VALUES):
        with suppress(ValueError):
            code = float(missing.replace(",", ".") if comma else missing)
            values = np.where(values == code, np.nan, values)
    return values


def _formatted_numbers(column: Column, expected: str | None) -> Numbers:
    point, comma, units = column.parse(_parse)
    conventions = column.notation.conventions
    filled = column.filled
    only_point = filled & np.isnan(comma)
    only_comma = filled & np.isnan(point)
    column.refuse(only_point & only_comma, "is not a number.", MEND_CELL)
    if mark := conventions.get("decimal"):
        values, other = (point, only_comma) if mark == "point" else (comma, only_point)
        column.refuse(other, f"is not a number with a decimal {mark}.", "Check --decimal.")
    else:
        column.refuse_both(only_point, only_comma, "have different decimal marks")
        values = np.where(only_comma, comma, point)
        doubtful = filled & ~only_point & ~only_comma & (point != comma)
        if column.notation.assume_point and "decimal" not in conventions:
            doubtful &= np.abs(point) > np.abs(comma)
        column.refuse(
            doubtful,
            f"could be {point[doubtful.argmax()]:g} or {comma[doubtful.argmax()]:g}.",
            "Pass --decimal point for the first or --decimal comma for the second.",
        )
    values = _mask_missing_codes(np.where(filled, values, np.nan), column)
    return Numbers(values, _common_unit(column, values, units, expected))


def _common_unit(column: Column, values: Array, units: Array, expected: str | None) -> str:
    """Return the column's unit. Units are not converted, so they must all be the same."""
    present = ~np.isnan(values)
    marked = present & (units != "")
    if not marked.any():
        return ""
    unit = str(units[marked.argmax()])
    column.refuse_both(marked, marked & (units != unit), "have different units")
    # A bare 5 beside $6 is five dollars; a bare 0.5 beside 6% could be anything.
    bare = present & ~marked & (values != 0) & (unit == "%" or _is_word(unit))
    if bare.sum() >= marked.sum() and unit != "%":
        column.refuse(marked, "is not a number.", MEND_CELL)
    column.refuse_both(marked, bare, "do not both have a unit")
    if expected not in (None, unit) and (expected or _is_word(unit)):
        fitted = f"numbers in {quote(expected)}" if expected else "bare numbers"
        raise column.error(f"the model was fitted on {fitted}, unlike {column.locate(marked)}.")
    return unit


@cache
def _is_word(unit: str) -> bool:
    """Tell a unit from a percent sign, a currency's sign and a main currency's code."""
    known = re.fullmatch("%?|usd|eur|gbp|chf|jpy|cad|aud|inr", unit)
    return not known and "Sc" not in map(unicodedata.category, unit)


def _parse(text: str) -> tuple[float, float, str]:
    """Return the value with a decimal point and with a decimal comma, or NaN, and the unit."""
    values = [np.nan, np.nan]
    unit = ""
    for i, (pattern, plain) in enumerate(_READINGS):
        if found := pattern.match(text):
            before, prefix, inside, digits, suffix, after = found.groups()
            sign = _SIGNS.get(f"{before}{inside}#{after}", np.nan)
            if not (inside == "-" and prefix.isalpha() and f"{prefix}-" in text):  # as in "A-12"
                values[i] = sign * float(digits.translate(plain))
                unit = (prefix + suffix).strip()
    return values[0], values[1], unit
