"""The spellings of missing values, numbers and dates, as RE2 patterns that Arrow can run."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

MISSING_VALUES = (
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "#na",
    "<na>",
    "nan",
    "nat",
    "null",
    "\\n",
    "?",
    ".",
)
# These mean a missing value among numbers and dates, but may be real values in a column of words.
MISSING_AMONG_NUMBERS = ("none", "nil", "missing", "-nan", "-", "--", "—")

_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−–’", "--'", "\0\u200b\ufeff"
)

_SPACE = r"[\s\pZ]"
_CURRENCY = r"(?:(?:us|[acr])?\p{Sc}|usd|eur|gbp|chf|jpy|cad|aud|inr)"
# Arrow compiles a pattern on every call, and the class of all letters would take milliseconds.
_UNIT = rf"%|{_CURRENCY}|[kmc]?[gm]|°[cf]?|{_SPACE}[a-zà-öø-žα-ωа-я][a-zà-öø-žа-я/²³]*"
_EXPONENT = r"(?:e[+-]?\d+)?"


def _digits(mark: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}'’\pZ]\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return rf"(?:(?:\d+|{grouped})(?:{mark}\d*)?|{mark}\d+){_EXPONENT}"


def _with_affixes(digits: str) -> str:
    """Surround digits with what may stand around them: signs, brackets, a currency, a unit."""
    return (
        rf"(?i)^{_SPACE}*(?P<before>[(+−-]?){_SPACE}*(?P<currency>{_CURRENCY}?){_SPACE}*"
        rf"(?P<inside>[(+−-]?)(?P<digits>{digits}){_SPACE}*?(?P<unit>(?:{_UNIT})?)"
        rf"(?P<after>[)−-]?){_SPACE}*$"
    )


CURRENCY = rf"^{_CURRENCY}$"
POINT_NUMBER = _with_affixes(_digits(r"\.", ","))
COMMA_NUMBER = _with_affixes(_digits(",", r"\."))

_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)? ?(?:(?P<zone>[+-]\d\d):?(?P<zone_minute>\d\d)?)?"
)
_TIME = rf"(?:(?:t|,? |,? at ){_CLOCK})?$"
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_NAME = r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_SEP = r"(?:[-/]|\. ?)"

# These patterns match normalized text. They stand in for pandas' and dateutil's parsers, which
# guess at ambiguous cells, fill in missing parts from today's date, and are ten times slower.
UNAMBIGUOUS_DATES = (
    rf"^(?P<year>\d{{4}}){_SEP}(?P<month>\d\d?|[a-z]{{3}}){_SEP}(?P<day>\d\d?){_TIME}",
    rf"^(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)(?:\.0)?{_TIME}",
    rf"{_WEEKDAY}{_DAY}\.?[ /-]?{_NAME},?[ /-]?{_YEAR}{_TIME}",
    rf"{_WEEKDAY}{_NAME}[ /-]{_DAY}(?:, ?|[ /-]){_YEAR}{_TIME}",
    r"^(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)$",
    r"^(?P<month>\d\d?|[a-z]{3,9})[ /-](?P<year>(?:19|20)\d\d)$",
    rf"^{_CLOCK}$",
)
ORDERED_DATES = {
    "dmy": rf"^(?P<day>\d\d?){_SEP}(?P<month>\d\d?){_SEP}{_YEAR}{_TIME}",
    "mdy": rf"^(?P<month>\d\d?){_SEP}(?P<day>\d\d?){_SEP}{_YEAR}{_TIME}",
    "ymd": rf"^(?P<year>\d\d){_SEP}(?P<month>\d\d?){_SEP}(?P<day>\d\d?){_TIME}",
}
_MONTH, _NO_MONTH = r"(?:0?[1-9]|1[0-2])", r"(?:1[3-9]|2\d|3[01])"
DAY_FIRST = rf"^\s*{_NO_MONTH}{_SEP}{_MONTH}{_SEP}(?:\d{{4}}|\d\d)(?:$|[\sT,])"
MONTH_FIRST = rf"^\s*{_MONTH}{_SEP}{_NO_MONTH}{_SEP}(?:\d{{4}}|\d\d)(?:$|[\sT,])"


def normalize(text: str) -> str:
    """Remove differences of case, of spacing, and between characters that look alike.

    >>> normalize("  Near  BAY "), normalize("−１２")
    ('near bay', '-12')
    """
    # NFKC is not used, because it would turn 10² into 102.
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFC", text).translate(_PLAIN)
    return " ".join(text.casefold().split())


def matches(texts: pa.Array, pattern: str) -> Mask:
    """Return a mask of the texts that contain the pattern. A null never matches."""
    found = pc.match_substring_regex(texts, pattern).fill_null(False)
    return found.to_numpy(zero_copy_only=False)
