"""Read a column as numbers, in whichever notation its file uses."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trueridge._arrays import Array
from trueridge._io.options import MAX_MAGNITUDE, quote
from trueridge._io.spelling import COMMA_NUMBER, CURRENCY, POINT_NUMBER, Mask, matches
from trueridge._io.table import Column

Units = NDArray[np.object_]

_COMMON_GAPS = pa.array(["", "NA"])


@dataclass(frozen=True)
class Numbers:
    """A column's values, NaN in its gaps, and the currency or unit written beside them."""

    values: Array
    unit: str = ""


def holds_numbers(column: Column) -> bool:
    """Say whether at least half of the filled cells are numbers, in any notation."""
    if _plain_numbers(column) is not None:
        return True
    point, comma, units = _readings(column)
    numeric = column.filled & ~(np.isnan(point) & np.isnan(comma))
    if len(set(units[numeric]) - {""}) > 1:  # "1 bed" and "2 beds" are categories
        numeric &= ~_is_word(units)
    return 2 * numeric.sum() >= column.filled.sum()


def read_numbers(column: Column, unit: str | None = None) -> Numbers:
    """Parse every cell, or name one that cannot be. `unit` is the one a model was fitted with."""
    values = _plain_numbers(column)
    numbers = _written_numbers(column, unit) if values is None else Numbers(values)
    if (huge := np.abs(numbers.values) > MAX_MAGNITUDE).any():
        raise column.error(
            f"{column.cite(huge)} is infinite or beyond {MAX_MAGNITUDE:g}. "
            "Correct it, or name it with --na to treat it as missing."
        )
    return numbers


def _plain_numbers(column: Column) -> Array | None:
    """The fast way, for typed columns and for text with no units or thousands separators."""
    cells, notation = column.cells, column.notation
    if pa.types.is_string(cells.type):
        mark = notation.decimal or ("point" if notation.presume_point else None)
        if mark != "point" and matches(cells, r"\.").any():
            return None
        if mark == "comma":
            cells = pc.replace_substring(cells, ",", ".")
        cells = pc.if_else(pc.is_in(cells, _COMMON_GAPS), None, cells)
        try:
            cells.slice(0, 100).cast(pa.float64())  # a cast that fails is slow: try a few first
            cells = cells.cast(pa.float64())
        except pa.ArrowInvalid:
            return None
    elif pa.types.is_boolean(cells.type) or pa.types.is_temporal(cells.type):
        return None
    values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return _without_codes(values, column)


def _without_codes(values: Array, column: Column) -> Array:
    """Blank the gaps that are spelled as numbers: --na -999 covers -999.0 too."""
    for gap in column.notation.gaps:
        try:
            code = float(gap.replace(",", ".") if column.notation.decimal == "comma" else gap)
        except ValueError:
            continue
        if (coded := values == code).any():
            values = np.where(coded, np.nan, values)
    return values


def _written_numbers(column: Column, expected: str | None) -> Numbers:
    point, comma, units = _readings(column)
    notation, filled = column.notation, column.filled
    if (stray := filled & np.isnan(point) & np.isnan(comma)).any():
        raise _stray(column, stray)
    if notation.decimal is None:
        only_point, only_comma = filled & np.isnan(comma), filled & np.isnan(point)
        if only_point.any() and only_comma.any():
            raise column.error(
                f"{column.cite(only_point)} has a decimal point but {column.cite(only_comma)} "
                "has a decimal comma. Write them alike."
            )
        doubtful = filled & ~only_point & ~only_comma & (point != comma)
        if notation.presume_point:
            doubtful &= np.abs(point) > np.abs(comma)
        if doubtful.any():
            first = doubtful.argmax()
            raise column.error(
                f"{column.cite(doubtful)} could be {point[first]:g} or {comma[first]:g}. "
                "Pass --decimal point for the first or --decimal comma for the second."
            )
        values = np.where(only_comma, comma, point)
    else:
        values = point if notation.decimal == "point" else comma
        if (unfit := filled & np.isnan(values)).any():
            raise column.error(
                f"{column.cite(unfit)} is not a number with a decimal {notation.decimal}. "
                "Correct it, or check --decimal."
            )
    values = _without_codes(np.where(filled, values, np.nan), column)
    return Numbers(values, _common_unit(column, values, units, expected))


def _common_unit(column: Column, values: Array, units: Units, expected: str | None) -> str:
    """Units are dropped, not converted, so they must all be the same."""
    present = ~np.isnan(values)
    marked = present & (units != "")
    if not marked.any():
        return ""
    unit = str(units[marked.argmax()])
    if (other := marked & (units != unit)).any():
        raise column.error(
            f"{column.cite(marked)} and {column.cite(other)} have different units. Use one unit."
        )
    # A bare 5 beside $6 is five dollars; a bare 0.5 beside 6% could be anything.
    bare = present & ~marked & (values != 0)
    if bare.any() and not matches(pa.array([unit]), CURRENCY)[0]:
        if bare.sum() >= marked.sum() and unit != "%":
            raise _stray(column, marked)
        raise column.error(
            f"{column.cite(marked)} has a unit but {column.cite(bare)} has none. Write them alike."
        )
    if expected not in (None, unit) and (expected or _is_word(np.array([unit]))[0]):
        fitted = f"numbers in {quote(expected)}" if expected else "bare numbers"
        raise column.error(f"the model was fitted on {fitted}, unlike {column.cite(marked)}.")
    return unit


def _stray(column: Column, where: Mask) -> ValueError:
    more = f" (nor are {where.sum() - 1:,} more cells)" if where.sum() > 1 else ""
    return column.error(
        f"{column.cite(where)} is not a number{more}. Correct it, name it with --na to treat it "
        "as missing, or fit with --category if the column holds categories."
    )


def _is_word(units: Units) -> Mask:
    return ~matches(pa.array(units, pa.string()), rf"^%?$|{CURRENCY}")


def _readings(column: Column) -> tuple[Array, Array, Units]:
    """Each cell's value with a decimal point, its value with a decimal comma, and its unit."""
    texts, codes = pa.array(column.distinct.folded, pa.string()), column.distinct.codes
    point, point_units = _parse(texts, POINT_NUMBER, group=",")
    comma, comma_units = _parse(texts, COMMA_NUMBER, group=".")
    return point[codes], comma[codes], np.where(np.isnan(point), comma_units, point_units)[codes]


def _parse(texts: pa.Array, pattern: str, group: str) -> tuple[Array, Units]:
    # Matching is many times faster than extracting, which only the matches then need.
    found = matches(texts, pattern)
    before, currency, inside, digits, unit, after = pc.extract_regex(
        texts.filter(found), pattern
    ).flatten()
    digits = pc.replace_substring(pc.replace_substring_regex(digits, f"[{group}' ]", ""), ",", ".")
    signs = pc.binary_join_element_wise(before, inside, "#", after, "")
    sign = np.select(
        [matches(signs, r"^\+?#$"), matches(signs, r"^(-#|#-|\(#\))$")], [1, -1], np.nan
    )
    values, units = np.full(len(texts), np.nan), np.full(len(texts), "", dtype=object)
    values[found] = sign * digits.cast(pa.float64()).to_numpy()
    unit = pc.utf8_trim_whitespace(pc.binary_join_element_wise(currency, unit, ""))
    units[found] = unit.to_numpy(zero_copy_only=False)
    return values, units
