"""Parse a column as timestamps, in days since 1970-01-01. Times with a zone are moved to UTC."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trueridge._arrays import Array
from trueridge._tables.cells.patterns import ORDERED_DATES, UNAMBIGUOUS_DATES, matches
from trueridge._tables.table import Column

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_NAMES.split(), start=1)
    for spelling in (name, name[:3], name[:4], str(number), f"{number:02}")
}
_DAY = 86_400


def holds_dates(column: Column) -> bool:
    """Say whether at least half of the filled cells are dates or times, in any order."""
    if pa.types.is_temporal(column.cells.type):
        return True
    dated = ~np.isnan(_parse(column, *UNAMBIGUOUS_DATES, *ORDERED_DATES.values()))
    return 2 * (dated & column.filled).sum() >= column.filled.sum()


def compact_days(values: Array) -> Array | None:
    """Read numbers such as 20110131 as dates, if every one that is not NaN is a date."""
    if ((values < 1900_00_00) | (values >= 2100_00_00)).any() or (values % 1 > 0).any():
        return None
    days = _days(values // 10_000, values // 100 % 100, values % 100)
    return days if np.array_equal(np.isnan(days), np.isnan(values)) else None


def read_dates(column: Column) -> Array:
    """Parse every cell, with NaN where it is missing, or raise an error that names one."""
    if pa.types.is_temporal(column.cells.type):
        moments = column.cells.to_numpy(zero_copy_only=False).astype("datetime64[us]")
        return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "s") / _DAY
    order, filled = column.notation.date_order, column.filled
    days = _parse(column, *UNAMBIGUOUS_DATES, ORDERED_DATES[order or "dmy"])
    if order is None:
        month_first = _parse(column, ORDERED_DATES["mdy"])
        day_first = _parse(column, ORDERED_DATES["dmy"])
        only_day = filled & ~np.isnan(day_first) & np.isnan(month_first)
        only_month = filled & ~np.isnan(month_first) & np.isnan(day_first)
        if only_day.any() and only_month.any():
            raise column.error(
                f"{column.locate(only_day)} has the day first but {column.locate(only_month)} "
                "has the month first. Write them alike."
            )
        if (ambiguous := filled & (np.abs(day_first - month_first) > 0)).any():
            raise column.error(
                f"{column.locate(ambiguous)} could have the day or the month first.",
                "Pass --date-order dmy or --date-order mdy.",
            )
        days = np.where(only_month, month_first, days)
    if (unparsed := filled & np.isnan(days)).any():
        in_order = f" in the order {order}" if order else ""
        raise column.error(
            f"{column.locate(unparsed)} is not a date{in_order}.",
            "Write it as YYYY-MM-DD, name it with --na to treat it as missing, or fit with "
            "--category if the column holds categories.",
        )
    return np.where(filled, days, np.nan)


def format_date(days: float) -> str:
    """Format a timestamp as ISO 8601, to the minute.

    >>> format_date(19_000), format_date(19_000.5)
    ('2022-01-08', '2022-01-08 12:00')
    """
    moment = np.datetime64(round(days * 1440), "m")
    return str(moment).replace("T", " ").removesuffix(" 00:00")


def _parse(column: Column, *patterns: str) -> Array:
    """Read each cell by the first pattern that makes a real date of it."""
    texts = pa.array(column.unique.normalized, pa.string())
    days = np.full(len(texts), np.nan)
    for pattern in patterns:
        if (found := np.isnan(days) & matches(texts, pattern)).any():
            days[found] = _assemble(pc.extract_regex(texts.filter(found), pattern))
    return days[column.unique.codes]


def _assemble(parts: pa.StructArray) -> Array:
    fields = dict(zip((field.name for field in parts.type), parts.flatten(), strict=True))

    def text(name: str, default: str = "") -> pa.Array:
        cells = fields.get(name, pa.repeat("", len(parts)))
        return pc.if_else(pc.equal(cells, ""), default, cells)

    def number(name: str, default: str = "0") -> Array:
        return text(name, default).cast(pa.float64()).to_numpy()

    year = number("year", "1970")
    year = year + np.select([year < 69, year < 100], [2000, 1900], 0)  # This is the POSIX rule.
    month = pd.Series(text("month", "1").to_pylist()).map(_MONTHS).to_numpy(dtype=np.float64)
    hour, minute, second = number("hour"), number("minute"), number("second")
    half_day = matches(text("half"), "m")
    valid = np.where(half_day, hour <= 12, hour <= 24) & (minute < 60) & (second < 61)
    hour = np.where(half_day, hour % 12 + 12 * matches(text("half"), "pm"), hour)
    offset = 60 * number("zone") + np.copysign(number("zone_minute"), number("zone"))
    seconds = 3600 * hour + 60 * (minute - offset) + second
    return np.where(valid, _DAY * _days(year, month, number("day", "1")) + seconds, np.nan) / _DAY


def _days(year: Array, month: Array, day: Array) -> Array:
    """Count days from 1970-01-01, with NaN for a date that the calendar does not have."""
    valid = (month >= 1) & (month <= 12)
    months = np.where(valid, 12 * (year - 1970) + month - 1, 0).astype(np.int64)
    first, following = (
        (months + step).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
        for step in (0, 1)
    )
    return np.where(valid & (day >= 1) & (day <= following - first), first + day - 1, np.nan)
