"""How a column was written for the fit, and the reading of a later column to match.

A later column is converted where that is certain, and is otherwise refused. A model from a file
of format 1 or 2 has None in place of a schema, and checks only the unit.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Literal

import numpy as np
import pyarrow as pa
from msgspec import Struct

from trueridge._arrays import Array
from trueridge._tables.cells.categories import UNSEEN, read_codes, spells_gaps
from trueridge._tables.cells.dates import date_forms, read_dates
from trueridge._tables.cells.numbers import is_currency, like_thousands, read_numbers
from trueridge._tables.cells.patterns import normalize
from trueridge._tables.options import quote
from trueridge._tables.table import Column, Indices

LevelType = Literal["boolean", "number", "text"]

_TRUTHS = {"false": 0, "true": 1}
_NUMERAL = re.compile(r"[+-]?\d{1,40}(\.\d{0,40})?(e[+-]?\d{1,3})?")
_MIDNIGHT = re.compile(r"(?<=\d{4}-\d\d-\d\d)[ t]00:00:00(\.0+)?$")
_AS_BEFORE = "Write the column as it was for the fit."


class NumberSchema(Struct, frozen=True, forbid_unknown_fields=True):
    """Whether the numbers were durations, in seconds, and whether they were all whole."""

    duration: bool
    whole: bool

    @classmethod
    def of(cls, column: Column, values: Array) -> "NumberSchema":
        return cls(column.declared == "duration", not (np.floor(values) < values).any())


class DateSchema(Struct, frozen=True, forbid_unknown_fields=True):
    """The `date_forms` of the cells, and whether every date was the first of a month."""

    forms: tuple[str, ...]
    monthly: bool

    @classmethod
    def of(cls, column: Column, days: Array) -> "DateSchema":
        dates = days[~np.isnan(days)].astype(int).astype("datetime64[D]")
        monthly = (dates == dates.astype("datetime64[M]")).all()
        forms = date_forms(column)
        if {"date", "date UTC"} <= forms or {"time", "time UTC"} <= forms:
            raise column.error(
                "some of its times have a zone and some have none. Write them alike."
            )
        return cls(tuple(sorted(forms)), bool(monthly))


class LevelSchema(Struct, frozen=True, forbid_unknown_fields=True):
    """The type of the levels, and whether texts such as NA meant a gap."""

    type: LevelType
    spelt_gaps: bool

    @classmethod
    def of(cls, column: Column, levels: Sequence[str]) -> "LevelSchema":
        types = set(map(_type_of, levels))
        found = _declared_type(column) or (types.pop() if len(types) == 1 else "text")
        return cls(found, spells_gaps(column))


def later_numbers(
    column: Column, unit: str, schema: NumberSchema | None, span: tuple[float, float]
) -> Array:
    """Read numbers in the unit of the fit, whose values lay within `span`."""
    if span == (0, 1) and not unit and (truths := _truths(column)) is not None:
        return truths
    numbers = read_numbers(column)
    values = numbers.values
    if schema and schema.duration != (column.declared == "duration"):
        kind = "is a number" if schema.duration else "is a duration"
        column.refuse(np.abs(values) > 0, f"{kind}, unlike those of the fit. {_AS_BEFORE}")
    found = numbers.unit if schema else numbers.unit.casefold()
    # A workbook stores $5 as 5, but it stores 5% as 0.05.
    bare_money = "" in (found, unit) and is_currency(numbers.unit if found else unit)
    if found != unit and not bare_money and (schema or found or unit == "%"):
        fitted = f"numbers in {quote(unit)}" if unit else "bare numbers"
        if (nonzero := np.abs(values) > 0).any():
            where = column.locate(nonzero)
            raise column.error(f"the model was fitted on {fitted}, unlike {where}. {_AS_BEFORE}")
    if schema and schema.whole and column.is_text and "decimal" not in column.notation.own:
        # A thousand times these would be of about the size that the fit saw.
        small = np.abs(values) < min(np.abs(span).max() / 100, 1000)
        column.refuse(
            small & like_thousands(column),
            "could be thousands or a fraction, and the fit saw only whole numbers.",
            "Pass --decimal point or --decimal comma.",
        )
    return values


def later_dates(column: Column, schema: DateSchema | None) -> Array:
    """Read days. Any zone with an offset stands for any other, since all are moved to UTC."""
    days = read_dates(column, monthly=schema is None or schema.monthly)
    if schema and (new := date_forms(column).difference(schema.forms)):
        fitted = " and ".join(map(_describe_form, schema.forms))
        raise column.error(
            f"it has {_describe_form(min(new))}, but the model was fitted on {fitted}. {_AS_BEFORE}"
        )
    return days


def later_codes(column: Column, levels: tuple[str, ...], schema: LevelSchema | None) -> Indices:
    """Find each cell among the levels, by its value if it is spelt another way."""
    codes = read_codes(column, levels, spelt_gaps=schema is None or schema.spelt_gaps)
    declared = _declared_type(column)
    retyped = schema is not None and declared != schema.type
    if schema is None or not ((codes == UNSEEN).any() or (retyped and not column.is_text)):
        return codes
    texts, positions = column.unique
    if pa.types.is_floating(column.cells.type):
        values = column.cells.to_numpy(zero_copy_only=False)
        rounded = np.spacing(np.abs(values)) > 1
        column.refuse(rounded, f"is too long a code for a float to hold. {_AS_BEFORE}")
    by_value = defaultdict(list)
    for i, level in enumerate(levels):
        by_value[_value_of(level)].append(i)
    # Between two texts, 1.1 and 1.10 may well be different levels.
    as_text = column.is_text and schema.type == "text"
    alike = [[] if as_text and "." in text else by_value[_value_of(text)] for text in texts]
    count = np.array(list(map(len, alike)))[positions]
    if retyped:
        doubtful = (count > 1) & (not column.is_text)
        column.refuse(doubtful, f"could be several of the levels. {_AS_BEFORE}")
        types = set(map(_type_of, levels))
        foreign = np.array([_type_of(text) not in types for text in texts])[positions]
        problem = f"is not of the type of the fit's levels, such as {quote(levels[0])}."
        column.refuse((codes == UNSEEN) & (count == 0) & foreign, f"{problem} {_AS_BEFORE}")
    first = np.array([found[0] if found else UNSEEN for found in alike])[positions]
    return np.where((codes == UNSEEN) & (count == 1), first, codes)


def _truths(column: Column) -> Array | None:
    """Return 0, 1 or NaN for each cell, if the column holds only True, False and gaps."""
    if not (column.is_text or pa.types.is_boolean(column.cells.type)):
        return None
    [values] = column.parse(_parse_truth)
    return None if np.isnan(values[column.filled]).any() else values


def _parse_truth(text: str) -> tuple[float]:
    return (float(_TRUTHS.get(text.casefold(), np.nan)),)


def _value_of(level: str) -> Decimal | int | str:
    """Return what a level stands for, which is equal for True, 1, 01 and 1.0."""
    text = normalize(level)
    return Decimal(text) if _NUMERAL.fullmatch(text) else _TRUTHS.get(text, _MIDNIGHT.sub("", text))


def _type_of(level: str) -> LevelType:
    value = _value_of(level)
    if isinstance(value, str):
        return "text"
    return "number" if isinstance(value, Decimal) else "boolean"


def _declared_type(column: Column) -> LevelType | None:
    if column.declared == "nothing":
        return None
    if column.is_text or pa.types.is_temporal(column.cells.type):
        return "text"
    return "boolean" if pa.types.is_boolean(column.cells.type) else "number"


def _describe_form(form: str) -> str:
    kind, _, zone = form.partition(" ")
    where = {"": "with no time zone", "UTC": "with a time zone"}.get(zone, f"in {quote(zone)}")
    return f"{'dates' if kind == 'date' else 'times of day'} {where}"
