"""Parse a column as categories, ignoring differences of case and spacing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trueridge._tables.cells.patterns import normalize
from trueridge._tables.table import Column, Indices

MISSING, UNSEEN = -1, -2
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


@dataclass(frozen=True)
class LevelCounts:
    """A column's categories, the commonest first, each in its commonest spelling."""

    levels: tuple[str, ...]
    counts: tuple[int, ...]
    n_missing: int

    @property
    def is_identifier(self) -> bool:
        """Whether nearly every row has its own value, which makes the column useless."""
        return len(self.levels) >= 5 and len(self.levels) > 0.9 * sum(self.counts)


def count_levels(column: Column) -> LevelCounts:
    unique = column.unique
    frequencies = np.bincount(unique.codes, minlength=len(unique.texts))
    spellings: dict[str, str] = {}
    counts: dict[str, int] = {}
    for i in np.argsort(-frequencies, kind="stable").tolist():
        if unique.normalized[i] not in column.notation.missing:
            key = _key(unique.normalized[i])
            spellings.setdefault(key, unique.texts[i].strip())
            counts[key] = counts.get(key, 0) + int(frequencies[i])
    keys = sorted(counts, key=lambda key: (-counts[key], key))
    return LevelCounts(
        levels=tuple(spellings[key] for key in keys),
        counts=tuple(counts[key] for key in keys),
        n_missing=len(unique.codes) - sum(counts.values()),
    )


def read_codes(column: Column, levels: Sequence[str]) -> Indices:
    """Return each cell's position in `levels`, or else MISSING or UNSEEN."""
    positions = {_key(normalize(level)): i for i, level in enumerate(levels)}
    missing = column.notation.missing
    codes = [
        MISSING if text in missing else positions.get(_key(text), UNSEEN)
        for text in column.unique.normalized
    ]
    return np.array(codes, dtype=np.intp)[column.unique.codes]


def _key(normalized: str) -> str:
    """Drop a final full stop, and the ".0" that pandas gives to codes beside missing values."""
    whole = _WHOLE_NUMBER.fullmatch(normalized)
    return whole[1] if whole else normalized.removesuffix(".")
