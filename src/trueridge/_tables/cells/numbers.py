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
from babel.numbers import list_currencies

from trueridge._arrays import Array
from trueridge._tables.cells.patterns import NUMBERS, Mask, matches
from trueridge._tables.options import MAX_MAGNITUDE, MEND_CELL
from trueridge._tables.table import Column

_READINGS = [
    (re.compile(NUMBERS[name]), str.maketrans(mark, ".", f"{group}' "))
    for name, mark, group in (("point", ".", ","), ("comma", ",", "."))
]
_SIGNS = {"#": 1, "+#": 1, "-#": -1, "#-": -1, "(#)": -1}
_COMMON_MISSING = pa.array(["", "NA"])
_CURRENCY_WORDS = re.compile(r"(?i)(kr|r[smp]|zł|kč|ft|s?fr|lei|s/|руб|грн|usd|eur|gbp|chf|)[.,-]*")
_AS_CATEGORY = "If they are codes, read the column with --category."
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
    if not column.is_text:
        return False
    point, comma, units, codes = column.parse(_parse)
    numeric = column.filled & ~(np.isnan(point) & np.isnan(comma)) & ~codes
    words = Counter(unit for unit in units[numeric] if _is_word(unit))
    # Letters that vary make codes too, but a few among many amounts are slips to be reported.
    slips = max(words.values(), default=0) > 0.9 * words.total() and len(column.unique[0]) > 20
    if len(words) > 1 and not slips:
        numeric &= ~np.isin(units, list(words))
    return 2 * numeric.sum() >= column.filled.sum()


def likely_numbers(column: Column) -> Array:
    """Return the value of each cell that could be a number, and NaN for the others."""
    if (values := column.once(_plain_numbers)) is not None:
        return values
    return column.parse(_parse)[column.notation.conventions.get("decimal") == "comma"]


def read_numbers(column: Column, limit: float = MAX_MAGNITUDE) -> Numbers:
    """Parse every cell, or raise an error that names one."""
    values = column.once(_plain_numbers)
    numbers = _formatted_numbers(column) if values is None else Numbers(values)
    column.refuse(np.abs(numbers.values) > limit, f"is infinite or beyond {limit:g}.", MEND_CELL)
    return numbers


def like_thousands(column: Column, fraction: str = r"[.,]\d{3}") -> Mask:
    """Mark the texts such as 45.300, whose one mark could separate thousands."""
    return matches(column.cells, rf"^[^\d.,]*[1-9]\d?\d?{fraction}(?:$|[^\d.,eE])")


def _decimal_mark(column: Column) -> str | None:
    """Return the mark that the column is read with, or None if it is in doubt."""
    notation = column.notation
    mark = notation.conventions.get("decimal")
    if "decimal" not in notation.own and _is_padded(column, mark):
        return None
    return mark


def _is_padded(column: Column, mark: str | None) -> bool:
    """Tell whether it would have 45.300 as a fraction beside 892, which no program writes."""
    padded = like_thousands(column, r",\d\d0" if mark == "comma" else r"\.\d\d0")
    return bool(padded.any() and like_thousands(column, "").any())


def _plain_numbers(column: Column) -> Array | None:
    """Quickly convert a typed column, or text with no units or separators. Otherwise give None."""
    cells = column.cells
    if column.is_text:
        mark = _decimal_mark(column)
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
    elif not (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
        cells = cells.cast(pa.float64(), safe=False)
    values = cells.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
    return _mask_missing_codes(values, column)


def _mask_missing_codes(values: Array, column: Column) -> Array:
    """Replace numeric codes for a missing value by NaN, so that --na -999 also covers -999.0."""
    comma = column.notation.conventions.get("decimal") == "comma"
    for missing in column.notation.named_gaps:
        with suppress(ValueError):
            code = float(missing.replace(",", ".") if comma else missing)
            values = np.where(values == code, np.nan, values)
    return values


def _formatted_numbers(column: Column) -> Numbers:
    if not column.is_text:
        column.refuse(column.filled, "is not a number.", MEND_CELL)
        return Numbers(np.full(len(column.cells), np.nan))
    point, comma, units, _ = column.parse(_parse)
    conventions = column.notation.conventions
    filled = column.filled
    only_point = filled & np.isnan(comma)
    only_comma = filled & np.isnan(point)
    column.refuse(only_point & only_comma, "is not a number.", MEND_CELL)
    if mark := _decimal_mark(column):
        values, other = (point, only_comma) if mark == "point" else (comma, only_point)
        column.refuse(other, f"is not a number with a decimal {mark}.", "Check --decimal.")
    else:
        column.refuse_both(only_point, only_comma, "have different decimal marks")
        values = np.where(only_comma, comma, point)
        doubtful = filled & ~only_point & ~only_comma & (point != comma)
        customary = column.notation.assume_point and "decimal" not in conventions
        if customary and not _is_padded(column, "point"):
            doubtful &= np.abs(point) > np.abs(comma)
        column.refuse(
            doubtful,
            f"could be {point[doubtful.argmax()]:g} or {comma[doubtful.argmax()]:g}.",
            "Pass --decimal point for the first or --decimal comma for the second.",
        )
    values = _mask_missing_codes(np.where(filled, values, np.nan), column)
    return Numbers(values, _common_unit(column, values, units))


def _common_unit(column: Column, values: Array, units: Array) -> str:
    """Return the column's unit. Units are not converted, so they must all be the same."""
    present = ~np.isnan(values)
    marked = present & (units != "")
    if not marked.any():
        return ""
    unit = str(units[marked.argmax()])
    column.refuse_both(marked, marked & (units != unit), "have different units", _AS_CATEGORY)
    # A bare 5 beside $6 is five dollars; a bare 0.5 beside 6% could be anything.
    bare = present & ~marked & (values != 0) & (unit == "%" or _is_word(unit))
    if bare.sum() >= marked.sum() and unit != "%":
        column.refuse(marked, "is not a number.", MEND_CELL)
    column.refuse_both(marked, bare, "do not both have a unit", _AS_CATEGORY)
    return unit


@cache
def is_currency(unit: str) -> bool:
    named = bool(_CURRENCY_WORDS.fullmatch(unit)) or unit in list_currencies()
    return named or "Sc" in map(unicodedata.category, unit)


def _is_word(unit: str) -> bool:
    return unit not in ("", "%") and not is_currency(unit)


def _parse(text: str) -> tuple[float, float, str, bool]:
    """Return the value under each decimal mark, or NaN, the unit, and whether it is a code."""
    values = [np.nan, np.nan]
    unit = ""
    code = False
    for i, (pattern, plain) in enumerate(_READINGS):
        if found := pattern.match(text):
            before, prefix, inside, digits, suffix, after = found.groups()
            sign = _SIGNS.get(f"{before}{inside}#{after}", np.nan)
            if not (inside == "-" and prefix.isalpha() and f"{prefix}-" in text):  # as in "A-12"
                values[i] = sign * float(digits.translate(plain))
                unit = (prefix + suffix).strip()
                # Letters before digits make a code, unless they are plainly a currency.
                code = any(map(str.isalpha, prefix)) and (text.isalnum() or not is_currency(prefix))
    return values[0], values[1], unit, code
