"""Parse a column as categories, whatever their spacing, and mostly whatever their letter case."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trueridge._tables.cells.patterns import normalize, tidy
from trueridge._tables.notes import Note
from trueridge._tables.options import LetterCase, quote
from trueridge._tables.table import Column, Indices

MISSING = -1
UNSEEN = -2


@dataclass(frozen=True)
class LevelCounts:
    """A column's categories, commonest first, and a note if some differed only in letter case."""

    levels: tuple[str, ...]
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
    for text, count in Counter(dict(zip(texts, frequencies, strict=True))).most_common():
        if normalize(text) not in column.notation.missing:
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
    return LevelCounts(tuple(levels), counts.total(), len(codes) - counts.total(), note)


def read_codes(column: Column, levels: Sequence[str]) -> Indices:
    """Return each cell's position in `levels`, or else MISSING or UNSEEN."""
    exact = {_key(level): i for i, level in enumerate(levels)}
    folded: dict[str, int] = {}
    for key, i in exact.items():
        folded[key.casefold()] = UNSEEN if key.casefold() in folded else i
    texts, codes = column.unique
    found = [exact.get(key, folded.get(key.casefold(), UNSEEN)) for key in map(_key, texts)]
    missing = [normalize(text) in column.notation.missing for text in texts]
    return np.where(missing, MISSING, found)[codes]


def _key(text: str) -> str:
    """Drop a final full stop, and the ".0" that pandas gives to codes beside missing values."""
    return re.sub(r"^(-?\d+)\.0+$|\.$", r"\1", tidy(text))
