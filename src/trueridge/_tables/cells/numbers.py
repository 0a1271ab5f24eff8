"""Read a column as numbers, in whichever notation its file uses."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trueridge._arrays import Array
from trueridge._tables.cells.patterns import COMMA_NUMBER, CURRENCY, POINT_NUMBER, Mask, matches
from trueridge._tables.options import MAX_MAGNITUDE, quote
from trueridge._tables.table import Column

Units = NDArray[np.object_]

_COMMON_MISSING = pa.array(["", "NA"])


@dataclass(frozen=True)
class Numbers:
    """A column's values, with NaN where they are missing, and their currency or unit."""

    values: Array
    unit: str = ""


def holds_numbers(column: Column) -> bool:
    """Say whether at least half of the filled cells are numbers, in any notation."""
    if _plain_numbers(column) is not None:
        return True
    point, comma, units = _parse_both_ways(column)
    numeric = column.filled & ~(np.isnan(point) & np.isnan(comma))
    if len(set(units[numeric]) - {""}) > 1:  # "1 bed" and "2 beds" are categories.
        numeric &= ~_is_word(units)
    return 2 * numeric.sum() >= column.filled.sum()


def read_numbers(column: Column, unit: str | None = None) -> Numbers:
    """Parse every cell, or raise an error that names one. `unit` is the unit seen in training."""
    values = _plain_numbers(column)
    numbers = _formatted_numbers(column, unit) if values is None else Numbers(values)
    if (huge := np.abs(numbers.values) > MAX_MAGNITUDE).any():
        raise column.error(
            f"{column.locate(huge)} is infinite or beyond {MAX_MAGNITUDE:g}.",
            "Correct it, or name it with --na to treat it as missing.",
        )
    return numbers


def _plain_numbers(column: Column) -> Array | None:
    """Quickly convert a typed column, or text with no units or separators. Otherwise give None."""
    cells, notation = column.cells, column.notation
    if pa.types.is_string(cells.type):
        mark = notation.decimal or ("point" if notation.assume_point else None)
        if mark != "point" and matches(cells, r"\.").any():
            return None
        if mark == "comma":
            cells = pc.replace_substring(cells, ",", ".")
        cells = pc.if_else(pc.is_in(cells, _COMMON_MISSING), None, cells)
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
    for missing in column.notation.missing:
        try:
            code = float(
                missing.replace(",", ".") if column.notation.decimal == "comma" else missing
            )
        except ValueError:
            continue
        if (coded := values == code).any():
            values = np.where(coded, np.nan, values)
    return values


def _formatted_numbers(column: Column, expected: str | None) -> Numbers:
    point, comma, units = _parse_both_ways(column)
    notation, filled = column.notation, column.filled
    if (unparsed := filled & np.isnan(point) & np.isnan(comma)).any():
        raise _not_a_number(column, unparsed)
    if notation.decimal is None:
        only_point, only_comma = filled & np.isnan(comma), filled & np.isnan(point)
        if only_point.any() and only_comma.any():
            raise column.error(
                f"{column.locate(only_point)} has a decimal point but {column.locate(only_comma)} "
                "has a decimal comma. Write them alike."
            )
        ambiguous = filled & ~only_point & ~only_comma & (point != comma)
        if notation.assume_point:
            ambiguous &= np.abs(point) > np.abs(comma)
        if ambiguous.any():
            first = ambiguous.argmax()
            raise column.error(
                f"{column.locate(ambiguous)} could be {point[first]:g} or {comma[first]:g}.",
                "Pass --decimal point for the first or --decimal comma for the second.",
            )
        values = np.where(only_comma, comma, point)
    else:
        values = point if notation.decimal == "point" else comma
        if (invalid := filled & np.isnan(values)).any():
            raise column.error(
                f"{column.locate(invalid)} is not a number with a decimal {notation.decimal}.",
                "Correct it, or check --decimal.",
            )
    values = _mask_missing_codes(np.where(filled, values, np.nan), column)
    return Numbers(values, _common_unit(column, values, units, expected))


def _common_unit(column: Column, values: Array, units: Units, expected: str | None) -> str:
    """Return the column's unit. Units are not converted, so they must all be the same."""
    present = ~np.isnan(values)
    marked = present & (units != "")
    if not marked.any():
        return ""
    unit = str(units[marked.argmax()])
    if (other := marked & (units != unit)).any():
        raise column.error(
            f"{column.locate(marked)} and {column.locate(other)} have different units. "
            "Use one unit."
        )
    # A bare 5 beside $6 is five dollars; a bare 0.5 beside 6% could be anything.
    bare = present & ~marked & (values != 0)
    if bare.any() and not matches(pa.array([unit]), CURRENCY)[0]:
        if bare.sum() >= marked.sum() and unit != "%":
            raise _not_a_number(column, marked)
        raise column.error(
            f"{column.locate(marked)} has a unit but {column.locate(bare)} has none. "
            "Write them alike."
        )
    if expected not in (None, unit) and (expected or _is_word(np.array([unit]))[0]):
        fitted = f"numbers in {quote(expected)}" if expected else "bare numbers"
        raise column.error(f"the model was fitted on {fitted}, unlike {column.locate(marked)}.")
    return unit


def _not_a_number(column: Column, where: Mask) -> ValueError:
    more = f" (nor are {where.sum() - 1:,} more cells)" if where.sum() > 1 else ""
    return column.error(
        f"{column.locate(where)} is not a number{more}.",
        "Correct it, name it with --na to treat it as missing, or fit with --category if the "
        "column holds categories.",
    )


def _is_word(units: Units) -> Mask:
    return ~matches(pa.array(units, pa.string()), rf"^%?$|{CURRENCY}")


def _parse_both_ways(column: Column) -> tuple[Array, Array, Units]:
    """Return each cell's value with a decimal point and with a decimal comma, and its unit."""
    texts, codes = pa.array(column.unique.normalized, pa.string()), column.unique.codes
    point, point_units = _parse(texts, POINT_NUMBER, group=",")
    comma, comma_units = _parse(texts, COMMA_NUMBER, group=".")
    return point[codes], comma[codes], np.where(np.isnan(point), comma_units, point_units)[codes]


def _parse(texts: pa.Array, pattern: str, group: str) -> tuple[Array, Units]:
    # Matching is many times faster than extracting, so extract only from the cells that match.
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
