"""What a column becomes in the matrix that a kernel sees.

A kernel adds up squared differences over features, so each column gets a like share. Two random
values of a standardised number differ by 2 in the mean square; so do two different categories
coded as plain 0/1 indicators, and so do two random points of a cycle coded as (cos, sin).
Standardising an indicator instead would let one rare level outweigh all the other columns.
"""

import math
import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from trueridge._arrays import Array
from trueridge._io.categories import GAP, UNSEEN, Tally, read_codes, tally
from trueridge._io.dates import compact_days, format_date, holds_dates, read_dates
from trueridge._io.numbers import Numbers, holds_numbers, read_numbers
from trueridge._io.options import MAX_CATEGORIES
from trueridge._io.spelling import fold
from trueridge._io.table import Column

_MANY_LEVELS, _KEPT_LEVELS = 100, 50
_PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}
_ROW_LABEL = re.compile(r"(.*[ _])?id|index|row|unnamed: \d+|__index_level_\d+__")


@dataclass(frozen=True)
class Surprises:
    """Counts of cells in one column that a user should hear about.

    Attributes
    ----------
    gaps : missing values.
    unseen : categories that the training rows did not have.
    far : values outside the training range by more than its width, as after a change of units.
    """

    gaps: int = 0
    unseen: int = 0
    far: int = 0

    def __add__(self, other: "Surprises") -> "Surprises":
        return Surprises(self.gaps + other.gaps, self.unseen + other.unseen, self.far + other.far)


@dataclass(frozen=True)
class Scale:
    """Standardises values. Gaps get the median, and an indicator if the training rows had any."""

    low: float
    high: float
    median: float
    mean: float
    spread: float
    n_gaps: int

    def __post_init__(self) -> None:
        if not self.spread > 0:
            raise ValueError("A column's spread must be positive.")

    @classmethod
    def fit(cls, values: Array) -> "Scale":
        known = values[~np.isnan(values)]
        low, high = float(known.min()), float(known.max())
        if ((known == low) | (known == high)).all():
            spread = (high - low) / math.sqrt(2)  # two values are as far apart as two categories
        else:
            spread = (high - low) * float(np.std(known / (high - low)))  # squares stay in range
        median, mean = float(np.median(known)), float(known.mean())
        return cls(low, high, median, mean, spread or 1.0, len(values) - len(known))

    @property
    def width(self) -> int:
        return 1 + (self.n_gaps > 0)

    def encode(self, values: Array, out: Array) -> Surprises:
        gaps = np.isnan(values)
        out[:, 0] = (np.where(gaps, self.median, values) - self.mean) / self.spread
        if self.n_gaps:
            out[:, 1] = gaps
        margin = self.high - self.low
        far = (values < self.low - margin) | (values > self.high + margin)
        return Surprises(gaps=int(gaps.sum()), far=int(far.sum()))

    def describe_gaps(self, median: str) -> str:
        return f"; {_count(self.n_gaps, 'gap')} filled with {median}" if self.n_gaps else ""


@dataclass(frozen=True)
class Number:
    kind: ClassVar[str] = "number"

    name: str
    scale: Scale
    unit: str

    @property
    def width(self) -> int:
        return self.scale.width

    def encode(self, column: Column, out: Array) -> Surprises:
        numbers = read_numbers(column, self.unit)
        if {self.unit, numbers.unit} == {"%", ""}:
            # A workbook stores as 0.12 what its CSV export writes as 12%.
            sizes = np.abs(np.nan_to_num(numbers.values))
            fitted = max(-self.scale.low, self.scale.high)
            bare = sizes.max() if self.unit else fitted
            if sizes.any() and bare <= 1 < max(sizes.max(), fitted):
                raise column.error(
                    f"the model was fitted on {'percentages' if self.unit else 'fractions'}, "
                    f"unlike {column.cite(sizes > 0)}. Write the column as it was for the fit."
                )
        return self.scale.encode(numbers.values, out)

    def describe(self) -> str:
        span = f"{self.scale.low:,.7g} to {self.scale.high:,.7g} {self.unit}".rstrip()
        return span + self.scale.describe_gaps(f"{self.scale.median:,.7g}")


@dataclass(frozen=True)
class Date:
    """A trend, and the place in each cycle that the training rows go round at least twice."""

    kind: ClassVar[str] = "date"

    name: str
    scale: Scale
    cycles: tuple[str, ...]

    def __post_init__(self) -> None:
        if not set(self.cycles) <= _PERIODS.keys():
            raise ValueError("A date's cycles must be among year, week and day.")

    @classmethod
    def fit(cls, name: str, days: Array) -> "Date":
        scale, known = Scale.fit(days), np.unique(days[~np.isnan(days)])
        step = np.median(np.diff(known)) if len(known) > 1 else math.inf
        # A cycle shows only in data sampled within it: monthly rows have no weekdays to learn.
        cycles = (
            cycle
            for cycle, period in _PERIODS.items()
            if scale.high - scale.low >= 1.99 * period
            and (step < 0.9 * period or (cycle == "day" and np.ptp(known % 1) > 0.05))
        )
        return cls(name, scale, tuple(cycles))

    @property
    def width(self) -> int:
        return self.scale.width + 2 * len(self.cycles)

    def encode(self, column: Column, out: Array) -> Surprises:
        days = read_dates(column)
        for i, cycle in enumerate(self.cycles):
            angle = 2 * np.pi * (days / _PERIODS[cycle] % 1)
            first = self.scale.width + 2 * i
            # A gap sits at the centre of the circle, equally far from every moment.
            out[:, first] = np.nan_to_num(np.cos(angle))
            out[:, first + 1] = np.nan_to_num(np.sin(angle))
        return self.scale.encode(days, out)

    def describe(self) -> str:
        low, high, median = (
            format_date(days) for days in (self.scale.low, self.scale.high, self.scale.median)
        )
        if self.scale.low >= 0 and self.scale.high < 1:  # times with no date
            low, high, median = (text[11:] or "00:00" for text in (low, high, median))
        cycles = f"; a trend and the time of {', '.join(self.cycles)}" if self.cycles else ""
        return f"{low} to {high}{cycles}{self.scale.describe_gaps(median)}"


@dataclass(frozen=True)
class Category:
    """An indicator for each of `levels`, one for all of `rare`, and one for gaps.

    An unseen category counts as rare, or sets no indicator if there were no rare ones.
    """

    kind: ClassVar[str] = "category"

    name: str
    levels: tuple[str, ...]
    rare: tuple[str, ...]
    n_gaps: int

    @classmethod
    def fit(cls, name: str, found: Tally) -> "Category":
        kept = len(found.levels) if len(found.levels) <= _MANY_LEVELS else _KEPT_LEVELS
        levels = tuple(sorted(found.levels[:kept], key=fold))
        return cls(name, levels, found.levels[kept:], found.n_gaps)

    @property
    def width(self) -> int:
        return len(self.levels) + bool(self.rare) + (self.n_gaps > 0)

    def encode(self, column: Column, out: Array) -> Surprises:
        codes = read_codes(column, self.levels + self.rare)
        gaps, unseen, kept = codes == GAP, codes == UNSEEN, len(self.levels)
        common = (codes >= 0) & (codes < kept)
        out[np.flatnonzero(common), codes[common]] = 1
        if self.rare:
            out[:, kept] = ~common & ~gaps
        if self.n_gaps:
            out[:, -1] = gaps
        return Surprises(gaps=int(gaps.sum()), unseen=int(unseen.sum()))

    def describe(self) -> str:
        text = _count(len(self.levels) + len(self.rare), "level")
        if self.rare:
            text += f"; the {len(self.rare):,} rarest grouped as one"
        if self.n_gaps:
            text += f"; {_count(self.n_gaps, 'gap')} as one more level"
        return text


@dataclass(frozen=True)
class LeftOut:
    kind: ClassVar[str] = "left out"
    width: ClassVar[int] = 0

    name: str
    reason: str

    def describe(self) -> str:
        return self.reason


Encoder = Number | Date | Category | LeftOut


def fit_encoder(column: Column, *, categorical: bool) -> Encoder:
    """Decide what a column is. Most of its cells decide, and the rest must then agree."""
    name = column.name.strip()
    if not categorical:
        if holds_numbers(column):
            return _fit_numbers(name, read_numbers(column))
        if holds_dates(column):
            days = read_dates(column)
            return _uninformative(name, days) or Date.fit(name, days)
    found = tally(column)
    if len(found.levels) + (found.n_gaps > 0) < 2:
        return LeftOut(name, "the same in every row" if found.levels else "empty")
    if found.is_identifier and not categorical:
        return LeftOut(name, f"like an identifier: {len(found.levels):,} different values")
    if len(found.levels) > MAX_CATEGORIES:
        raise column.error(
            f"it has {len(found.levels):,} categories; the limit is {MAX_CATEGORIES:,}. "
            "Leave it out with --drop."
        )
    return Category.fit(name, found)


def _fit_numbers(name: str, numbers: Numbers) -> Encoder:
    values = numbers.values
    if useless := _uninformative(name, values):
        return useless
    # Distinct whole numbers alone prove nothing: they may be years, or the steps of a series.
    if _ROW_LABEL.fullmatch(fold(name)) and len(np.unique(values[values % 1 == 0])) == len(values):
        return LeftOut(name, "like an identifier: it numbers the rows")
    if not numbers.unit and (days := compact_days(values)) is not None:
        return Date.fit(name, days)
    return Number(name, Scale.fit(values), numbers.unit)


def _uninformative(name: str, values: Array) -> LeftOut | None:
    if np.isnan(values).all():
        return LeftOut(name, "empty")
    if (values == values[0]).all():
        return LeftOut(name, "the same in every row")
    return None


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
