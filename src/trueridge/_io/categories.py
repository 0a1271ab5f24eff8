"""Read a column as categories that differ by more than case and spacing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trueridge._io.spelling import fold
from trueridge._io.table import Column, Indices

GAP, UNSEEN = -1, -2
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


@dataclass(frozen=True)
class Tally:
    """A column's categories, the commonest first, each in its commonest spelling."""

    levels: tuple[str, ...]
    counts: tuple[int, ...]
    n_gaps: int

    @property
    def is_identifier(self) -> bool:
        """Nearly every row has a value of its own, so no value says anything about another row."""
        return len(self.levels) >= 5 and len(self.levels) > 0.9 * sum(self.counts)


def tally(column: Column) -> Tally:
    distinct = column.distinct
    frequencies = np.bincount(distinct.codes, minlength=len(distinct.texts))
    spellings: dict[str, str] = {}
    counts: dict[str, int] = {}
    for i in np.argsort(-frequencies, kind="stable").tolist():
        if distinct.folded[i] not in column.notation.gaps:
            key = _key(distinct.folded[i])
            spellings.setdefault(key, distinct.texts[i].strip())
            counts[key] = counts.get(key, 0) + int(frequencies[i])
    keys = sorted(counts, key=lambda key: (-counts[key], key))
    return Tally(
        levels=tuple(spellings[key] for key in keys),
        counts=tuple(counts[key] for key in keys),
        n_gaps=len(distinct.codes) - sum(counts.values()),
    )


def read_codes(column: Column, levels: Sequence[str]) -> Indices:
    """Give each cell's position in `levels`, or GAP, or UNSEEN."""
    positions = {_key(fold(level)): i for i, level in enumerate(levels)}
    gaps = column.notation.gaps
    codes = [
        GAP if text in gaps else positions.get(_key(text), UNSEEN)
        for text in column.distinct.folded
    ]
    return np.array(codes, dtype=np.intp)[column.distinct.codes]


def _key(folded: str) -> str:
    """Drop a final full stop, and the ".0" that pandas gives to codes in a column with a gap."""
    whole = _WHOLE_NUMBER.fullmatch(folded)
    return whole[1] if whole else folded.removesuffix(".")
