"""How people spell gaps, numbers and dates. The patterns are in RE2's syntax, for Arrow."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

GAPS = ("", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "\\n", "?", ".")
# These are gaps among numbers and dates, but may be real answers in a column of words.
NUMBER_GAPS = ("none", "nil", "missing", "-nan", "-", "--", "—")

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


def _dressed(digits: str) -> str:
    """Surround digits with what may stand around them: signs, brackets, a currency, a unit."""
    return (
        rf"(?i)^{_SPACE}*(?P<before>[(+−-]?){_SPACE}*(?P<currency>{_CURRENCY}?){_SPACE}*"
        rf"(?P<inside>[(+−-]?)(?P<digits>{digits}){_SPACE}*?(?P<unit>(?:{_UNIT})?)"
        rf"(?P<after>[)−-]?){_SPACE}*$"
    )


CURRENCY = rf"^{_CURRENCY}$"
POINT_NUMBER = _dressed(_digits(r"\.", ","))
COMMA_NUMBER = _dressed(_digits(",", r"\."))

_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)? ?(?:(?P<zone>[+-]\d\d):?(?P<zone_minute>\d\d)?)?"
)
_TIME = rf"(?:(?:t|,? |,? at ){_CLOCK})?$"
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_NAME = r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_GAP = r"(?:[-/]|\. ?)"

# Patterns for folded text. Those of CLEAR_DATES can be read in one way only.
CLEAR_DATES = (
    rf"^(?P<year>\d{{4}}){_GAP}(?P<month>\d\d?|[a-z]{{3}}){_GAP}(?P<day>\d\d?){_TIME}",
    rf"^(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)(?:\.0)?{_TIME}",
    rf"{_WEEKDAY}{_DAY}\.?[ /-]?{_NAME},?[ /-]?{_YEAR}{_TIME}",
    rf"{_WEEKDAY}{_NAME}[ /-]{_DAY}(?:, ?|[ /-]){_YEAR}{_TIME}",
    r"^(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)$",
    r"^(?P<month>\d\d?|[a-z]{3,9})[ /-](?P<year>(?:19|20)\d\d)$",
    rf"^{_CLOCK}$",
)
ORDERED_DATES = {
    "dmy": rf"^(?P<day>\d\d?){_GAP}(?P<month>\d\d?){_GAP}{_YEAR}{_TIME}",
    "mdy": rf"^(?P<month>\d\d?){_GAP}(?P<day>\d\d?){_GAP}{_YEAR}{_TIME}",
    "ymd": rf"^(?P<year>\d\d){_GAP}(?P<month>\d\d?){_GAP}(?P<day>\d\d?){_TIME}",
}
_MONTH, _NO_MONTH = r"(?:0?[1-9]|1[0-2])", r"(?:1[3-9]|2\d|3[01])"
DAY_FIRST = rf"^\s*{_NO_MONTH}{_GAP}{_MONTH}{_GAP}(?:\d{{4}}|\d\d)(?:$|[\sT,])"
MONTH_FIRST = rf"^\s*{_MONTH}{_GAP}{_NO_MONTH}{_GAP}(?:\d{{4}}|\d\d)(?:$|[\sT,])"


def fold(text: str) -> str:
    """Remove the differences that people do not mean: case, spacing, and twin characters.

    >>> fold("  Near  BAY "), fold("−１２")
    ('near bay', '-12')
    """
    # Not NFKC, which would turn 10² into 102.
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFC", text).translate(_PLAIN)
    return " ".join(text.casefold().split())


def matches(texts: pa.Array, pattern: str) -> Mask:
    """Say which texts hold the pattern. A null does not."""
    found = pc.match_substring_regex(texts, pattern).fill_null(False)
    return found.to_numpy(zero_copy_only=False)
