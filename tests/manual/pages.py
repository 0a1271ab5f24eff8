"""Reads the blocks of code and of output in the manual."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
_NUMBER = r"\d+(?:\.\d+)?"


def blocks(page, language):
    pattern = rf"^```{language}\n(.*?)^```"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def assert_shows(shown, printed):
    """A learnt kernel depends a little on the processor's rounding, and so do its scores."""
    assert re.split(_NUMBER, printed) == re.split(_NUMBER, shown)
    expected, found = (list(map(float, re.findall(_NUMBER, text))) for text in (shown, printed))
    assert found == pytest.approx(expected, rel=0.05)
