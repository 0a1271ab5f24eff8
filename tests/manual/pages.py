"""Reads the blocks of code and of output in the manual."""

import re
from decimal import Decimal
from pathlib import Path

ROOT = Path(__file__).parents[2]
_NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?%?"


def blocks(page, language):
    pattern = rf"^```{language}\n(.*?)^```"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def assert_shows(shown, printed):
    """The words must be the same, and each number must be close."""
    assert re.split(_NUMBER, printed) == re.split(_NUMBER, shown)
    pairs = zip(re.findall(_NUMBER, shown), re.findall(_NUMBER, printed), strict=True)
    for expected, found in pairs:
        assert _is_close(expected, found), f"The manual shows {expected}, but {found} is printed."


def _is_close(expected, found):
    """A learnt kernel depends a little on the processor's rounding, and so do its scores.

    So a decimal or a percentage may be off by one in its last digit, and a whole number by 1%.
    """
    value, other = (Decimal(text.replace(",", "").rstrip("%")) for text in (expected, found))
    if "." in expected or "%" in expected:
        allowed = Decimal(10) ** value.as_tuple().exponent
    else:
        allowed = value / 100
    return expected.endswith("%") == found.endswith("%") and abs(other - value) <= allowed
