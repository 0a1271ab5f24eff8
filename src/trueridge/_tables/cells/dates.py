"""Parse a column as timestamps, in days since 1970-01-01. Times with an offset are moved to UTC.

The parsers of pandas and dateutil are not used, because they guess at ambiguous cells, fill in
missing parts from today's date, and know only English.
"""

import re
from datetime import date
from functools import cache, lru_cache
from itertools import product

import numpy as np
import pyarrow as pa
from babel import Locale

from trueridge._arrays import Array
from trueridge._tables.cells.patterns import matches, normalize
from trueridge._tables.options import MEND_CELL
from trueridge._tables.table import Column

_LANGUAGES = "ca cs da de el en en_GB es fi fr hu id it nb nl pl pt ro ru sv tr uk"
_WORD = re.compile(r"(?:[^\W\d_][\u0300-\u036f]*)+(?:-feira)?")
_CLOCK = re.compile(
    r"(?<!\d)(\d\d?)[:h時](\d\d)(?:[:分](\d\d(?:[.,]\d+)?))?[分秒]? ?(?:([ap])\.? ?m\b\.?)?"
    r" ?(?:([a-z]+/[a-z_]+|z|utc|msk|wib|[a-z]{1,4}t)\b|(?:h|hr?s|u[hu]r)\b)?"
    r" ?(?:([+-])(\d\d):?(\d\d)?)?(?:\[.*\])?"
)
_COMPACT_CLOCK = re.compile(r"t(?<=\d{8}t)(\d\d)(\d\d)(\d\d)")
# The shapes of a date, once a month's name has become "m" and other words have gone.
_GAP = r"[-/., ]+"
_DAY = r"(?P<day>\d\d?)"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_RECENT = r"(?P<year>(?:19|20)\d\d)"
_MONTH = r"(?P<month>\d\d?)"
_UNAMBIGUOUS = (
    rf"(?P<year>\d{{4}}){_GAP}(?:{_MONTH}|m){_GAP}{_DAY}",
    rf"{_RECENT}(?P<month>\d\d)(?P<day>\d\d)(?:\.0)?",
    rf"{_DAY}{_GAP}m{_GAP}{_YEAR}",
    rf"m{_GAP}{_DAY}{_GAP}{_YEAR}",
    rf"{_RECENT}[-/ ]+(?:{_MONTH}|m)",
    rf"(?:{_MONTH}[-/ ]|m{_GAP}){_RECENT}",
    r"m \.? ?[-'] ?(?P<year>\d\d)",
)
_WEEK_END = re.compile(r"(?<=^\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$")  # pandas writes a week so.
_MONTH_AND_DAY = r"^ *\pL+\.? ?- ?(?:0[1-9]|[12]\d|3[01]) *$"
_ORDERED = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4}|\d\d?)")


def holds_dates(column: Column, share: float = 0.5) -> bool:
    """Say whether at least this share of the filled cells are dates or times, in any order."""
    if pa.types.is_temporal(column.cells.type):
        return True
    readings = column.parse(_parse)[:3]
    return (~np.isnan(readings).all(axis=0) & column.filled).sum() >= share * column.filled.sum()


def read_dates(column: Column, *, monthly: bool = False) -> Array:
    """Parse every cell, with NaN where it is missing, or raise an error that names one.

    `monthly` says that the cells are known to be months, so that Mar-04 is no day in March.
    """
    if pa.types.is_temporal(column.cells.type):
        moments = column.cells.to_numpy(zero_copy_only=False).astype("datetime64[us]")
        return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "s") / 86_400
    dmy, mdy, ymd, separators, _ = column.parse(_parse)
    filled = column.filled
    days = np.fmin.reduce([dmy, mdy, ymd])
    doubtful = np.fmax.reduce([dmy, mdy, ymd]) > days
    for separator in "/.-":
        cells = filled & (separators == separator)
        if order := column.notation.conventions.get(separator):
            days[cells] = {"dmy": dmy, "mdy": mdy, "ymd": ymd}[order][cells]
            column.refuse(cells & np.isnan(days), f"is not a date in the order {order}.", MEND_CELL)
        else:
            cells &= ~np.isnan(days)
            only_dmy = cells & np.isnan(mdy)
            only_mdy = cells & np.isnan(dmy)
            column.refuse_both(only_dmy, only_mdy, "have day and month in different orders")
            flags = "Pass --date-order dmy, --date-order mdy or --date-order ymd."
            column.refuse(cells & doubtful, "could be read in more than one order.", flags)
    column.refuse(filled & np.isnan(days), "is not a date such as 2024-01-31.", MEND_CELL)
    if column.is_text:
        _refuse_short_years(column, days, monthly or "-" in column.notation.own)
    return np.where(filled, days, np.nan)


def date_forms(column: Column) -> set[str]:
    """Return the forms of the cells: "date" or "time", and then any zone. An offset is "UTC"."""
    if pa.types.is_temporal(column.cells.type):
        form = "date UTC" if getattr(column.cells.type, "tz", None) else "date"
        return {form} if column.cells.null_count < len(column.cells) else set()
    return set(np.unique(column.parse(_parse)[4][column.filled]).tolist())


def _refuse_short_years(column: Column, days: Array, monthly: bool) -> None:
    if (late := column.filled & (days >= _days("2040", "1", "1"))).any():
        short = late & ~matches(column.cells, r"\d{4}")
        column.refuse(short, "could be in either of two centuries. Write the year in full.")
    if not monthly and (matches(column.cells, _MONTH_AND_DAY) | ~column.filled).all():
        flags = "If it is the year, pass --date-order mdy."
        column.refuse(column.filled, "could end in a day or in a year.", flags)


def _parse(text: str) -> tuple[float, float, float, str, str]:
    """Return the days in each order, or NaN, the separator if they differ, and the form."""
    seconds = 0.0
    form = "date"
    text = _COMPACT_CLOCK.sub(r" \1:\2:\3", _WEEK_END.sub("", text.casefold()))
    if clock := _CLOCK.search(text):
        hour, minute, second, half, zone, sign, zone_hour, zone_minute = clock.groups("0")
        hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "p")
        offset = (60 * int(zone_hour) + int(zone_minute)) * (-1 if sign == "-" else 1)
        seconds = 3600 * hours + 60 * (int(minute) - offset) + float(second.replace(",", "."))
        if int(hour) > (24 if half == "0" else 12) or int(minute) > 59 or int(second[:2]) > 60:
            seconds = np.nan
        text = f"{text[: clock.start()]} {text[clock.end() :]}".strip()
        zone = "utc" if sign != "0" or zone in ("z", "gmt") else zone
        form = f"{'date' if text else 'time'} {zone[:40].upper()}".removesuffix(" 0")
        text = text or "1970-01-01"
    *days, separator = _calendar(text) if len(text) < 60 else (np.nan, np.nan, np.nan, "")
    dmy, mdy, ymd = ((86_400 * day + seconds) / 86_400 for day in days)
    return dmy, mdy, ymd, separator, form


@lru_cache(10_000)
def _calendar(text: str) -> tuple[float, float, float, str]:
    if quarter := re.search(r"q([1-4])\b", text):
        text = text.replace(quarter[0], f" {('jan', 'apr', 'jul', 'oct')[int(quarter[1]) - 1]} ")
    text = text.replace("d'", " ")
    months = [_words().get(word, -1) for word in _WORD.findall(text)]
    if text.startswith("mar") and sum(month > 0 for month in months) > 1:
        return _calendar(_WORD.sub("", text, count=1))  # This is a Tuesday in Spain or France.
    shape = _WORD.sub(lambda word: " m " if _words().get(word[0]) else " ", text).strip(" .,:")
    if -1 not in months:
        if found := _ORDERED.fullmatch(shape):
            a, separator, b, c = found.groups()
            return _days(c, b, a), _days(c, a, b), _days(a, b, c), separator
        for found in filter(None, (re.fullmatch(pattern, shape) for pattern in _UNAMBIGUOUS)):
            month = found.groupdict().get("month") or str(max(months))
            days = _days(found["year"], month, found.groupdict().get("day", "1"))
            return days, days, days, ""
    return np.nan, np.nan, np.nan, ""


def _days(year: str, month: str, day: str) -> float:
    century = {2: 2000 if year < "69" else 1900, 4: 0}  # This is the POSIX rule.
    try:
        return (date(century[len(year)] + int(year), int(month), int(day)) - date(1970, 1, 1)).days
    except (KeyError, ValueError):
        return np.nan


@cache
def _words() -> dict[str, int]:
    """Map the names of months to their numbers, and the other words of a date to 0."""
    others = "t at of st nd rd th er um m à 年 月 日 년 월 일"
    months = {"mrz": 3}  # This is how a German Excel writes März.
    for locale in map(Locale.parse, _LANGUAGES.split()):
        others += " ".join(["", *re.findall("'(.+?)'", locale.date_formats["full"].pattern)])
        for form, width in product(("format", "stand-alone"), ("wide", "abbreviated")):
            others += " ".join(["", *locale.days[form][width].values()])
            for number, name in locale.months[form][width].items():
                months[_WORD.findall(normalize(name))[-1]] = number
    shortened = {name[:4]: number for name, number in months.items()}
    return dict.fromkeys(_WORD.findall(normalize(others)), 0) | shortened | months
