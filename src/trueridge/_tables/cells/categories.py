"""Parse a column as categories, whatever their spacing, and mostly whatever their letter case."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from trueridge._tables.cells.patterns import MISSING_VALUES, normalize, tidy
from trueridge._tables.notes import Note
from trueridge._tables.options import LetterCase, quote
from trueridge._tables.table import Column, Indices

MISSING = -1
UNSEEN = -2


@dataclass(frozen=True)
class LevelCounts:
    """A column's categories, commonest first, and a note if some differed only in letter case."""

    levels: tuple[str, ...]
    counts: tuple[int, ...]
    n_filled: int
    n_missing: int
    note: Note | None

    @property
    def is_identifier(self) -> bool:
        """Whether nearly every row has its own value, which makes the column useless."""
        return len(self.levels) >= 5 and len(self.levels) > 0.9 * self.n_filled


def count_levels(column: Column, case: LetterCase | None = None) -> LevelCounts:
    """By default, case matters if some second spelling is too common to be a slip."""
    texts, codes = column.unique
    frequencies = np.bincount(codes).tolist()
    spelt: dict[str, str] = {}
    note = None
    alike: dict[str, Counter[str]] = defaultdict(Counter)
    missing = _gaps(column, spells_gaps(column))
    for text, count in Counter(dict(zip(texts, frequencies, strict=True))).most_common():
        if normalize(text) in missing:
            continue
        if column.declared == "category" and not case:
            alike[text][text] = count
        else:
            alike[_key(text).casefold()][spelt.setdefault(_key(text), text.strip())] += count
    if not case and (pairs := [same.most_common(2) for same in alike.values() if len(same) > 1]):
        (first, most), (second, fewer) = max(pairs, key=lambda pair: pair[1][1])
        case, other = ("match", "ignore") if fewer >= max(3, most / 10) else ("ignore", "match")
        done = "kept apart" if case == "match" else "merged"
        note = Note(
            "letter case",
            f"Column {quote(column.name)}: spellings such as {quote(first)} and {quote(second)} "
            f"were {done}.",
            column.name.strip(),
            "Rename one of them if they differ."
            if case == "ignore"
            else "Spell alike any that agree.",
            f"--case {other} does the opposite.",
        )
    counts: Counter[str] = Counter()
    for same in alike.values():
        counts.update(same if case == "match" else {same.most_common(1)[0][0]: same.total()})
    levels = sorted(counts, key=lambda level: (-counts[level], _key(level).casefold()))
    sizes = tuple(counts[level] for level in levels)
    return LevelCounts(tuple(levels), sizes, counts.total(), len(codes) - counts.total(), note)


def spells_gaps(column: Column) -> bool:
    """Tell whether texts such as NA are gaps, as they are in a format that has no null."""
    return column.declared == "nothing"


def read_codes(column: Column, levels: tuple[str, ...], *, spelt_gaps: bool = False) -> Indices:
    """Return each cell's position in `levels`, or else MISSING or UNSEEN."""
    exact, folded = _positions(levels)
    missing = _gaps(column, spelt_gaps or spells_gaps(column))

    def find(text: str) -> int:
        if (gap := normalize(text)) in column.notation.named_gaps:
            return MISSING
        if text in exact:
            return exact[text]
        key = _key(text)
        return MISSING if gap in missing else exact.get(key, folded.get(key.casefold(), UNSEEN))

    texts, codes = column.unique
    return np.array(list(map(find, texts)))[codes]


def _gaps(column: Column, spelt: bool) -> frozenset[str]:
    return column.notation.named_gaps.union(MISSING_VALUES if spelt else [""])


@lru_cache(64)
def _positions(levels: tuple[str, ...]) -> tuple[dict[str, int], dict[str, int]]:
    """Index the levels as they are spelt, and again whatever their letter case."""
    exact = {text: i for spell in (_key, str) for i, text in enumerate(map(spell, levels))}
    folded: dict[str, int] = {}
    for i, key in enumerate(_key(level).casefold() for level in levels):
        folded[key] = UNSEEN if key in folded else i
    return exact, folded


def _key(text: str) -> str:
    """Drop a final full stop, and the ".0" that pandas gives to codes beside missing values."""
    return re.sub(r"^(-?\d+)\.0+$|\.$", r"\1", tidy(text))
