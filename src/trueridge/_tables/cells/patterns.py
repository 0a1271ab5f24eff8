"""The spellings of missing values and numbers, as patterns that both Python and Arrow can run."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

MISSING_VALUES = ("", *r"na n/a n.a. #n/a #na <na> nan nat null \n ? .".split())  # noqa: SIM905
# These mean a missing value among numbers and dates, but may be real values in a column of words.
MISSING_AMONG_NUMBERS = ("none", "nil", "missing", "-nan", "-", "--", "—")

_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−–’", "--'", "\0\u200b\ufeff"
)
_DISARMED = re.compile(r"^'(?= ?[=+@-])")  # This is how a formula is written as text.

_SPACE = "\\s\xa0\u2009\u202f"
_SYMBOL = rf"[^\d{_SPACE}.,:;()<>=~#_'+−-]"
_PREFIX = rf"[a-zа-я]{{1,4}}\.|{_SYMBOL}{{1,8}}(?: \$|\.{_SYMBOL})?"
_UNIT = rf"{_SYMBOL}[^\d,:;()+−-]{{0,19}}(?:-{_SYMBOL}+)?|[a-zμ/ ]{{0,19}}[a-z][23][a-z]?"
_BRACKETED = rf"{_SYMBOL}{{0,9}}\({_SYMBOL}{{1,19}}\)"
# After a blank, a unit may hold any characters.
_SUFFIX = rf"[.,]-|'|{_UNIT}|{_BRACKETED}|[{_SPACE}]{_SYMBOL}[^{_SPACE}]{{0,19}}?"


def _number(mark: str, group: str) -> str:
    """Match digits and what may stand around them: signs, brackets, a currency, a unit."""
    grouped = (
        rf"[1-9]\d{{0,2}}(?:[{group}'’{_SPACE}]\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    )
    digits = rf"(?:(?:{grouped}|\d+)(?:{mark}\d+|{mark}??)|{mark}\d+)(?:e[+-]?\d+)?"
    sign = "([(+−-]?)"
    space = f"[{_SPACE}]*"
    return (
        rf"(?i)^{space}{sign}{space}({_PREFIX}|){space}{sign}({digits}){space}({_SUFFIX}|)"
        rf"([)−-]?){space}$"
    )


NUMBERS = {"point": _number(r"\.", ","), "comma": _number(",", r"\.")}


def tidy(text: str) -> str:
    """Remove differences of spacing, and between characters that look alike."""
    # NFKC is not used, because it would turn 10² into 102.
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFC", text).translate(_PLAIN)
    return " ".join((_DISARMED.sub("", text) if "'" in text else text).split())


def normalize(text: str) -> str:
    """Remove differences of letter case too.

    >>> normalize("  Near  BAY "), normalize("−１２")
    ('near bay', '-12')
    """
    return tidy(text).casefold()


def matches(texts: pa.Array, pattern: str) -> Mask:
    """Return a mask of the texts that contain the pattern. A null never matches."""
    found = pc.match_substring_regex(texts, pattern).fill_null(False)
    return found.to_numpy(zero_copy_only=False)
