"""Encoders, which turn one column into features for a kernel.

A kernel adds up squared differences over features, so columns are given equal weight. Two random
values of a standardised number differ by 2 in the mean square; so do two different categories
coded as plain 0/1 indicators, and so do two random points of a cycle coded as (cos, sin).
Standardising an indicator instead would let one rare level outweigh all the other columns.
"""

import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import Meta, Struct, field
from scipy import sparse

from trueridge._arrays import Array
from trueridge._encoding import text
from trueridge._encoding.schema import (
    DateSchema,
    LevelSchema,
    NumberSchema,
    later_codes,
    later_dates,
    later_numbers,
)
from trueridge._tables.cells import categories
from trueridge._tables.cells.numbers import read_numbers
from trueridge._tables.cells.patterns import normalize
from trueridge._tables.options import pluralize
from trueridge._tables.table import Column

Cycle = Literal["year", "week", "day"]
Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Matrix = tuple[tuple[Finite, ...], ...]

_MAX_UNGROUPED_LEVELS = 100
_KEPT_LEVELS = 50
FEW_LEVELS = 30
_COMMON_SHARE = 0.025
"""For a learnt model, a category with more levels has indicators only for those with this share."""
_PERIODS: dict[Cycle, float] = {"year": 365.2425, "week": 7.0, "day": 1.0}

Anomalies = Counter[Literal["missing", "unseen", "out_of_range"]]
"""Counts of gaps, new categories, and values beyond the fit's range by more than its width."""


class Scale(Struct, frozen=True, forbid_unknown_fields=True):
    """Standardises values. Missing ones get the median, and an indicator if training had any."""

    low: Finite
    high: Finite
    median: Finite
    mean: Finite
    spread: Annotated[float, Meta(gt=0, le=sys.float_info.max)]
    n_missing: int = field(name="n_gaps")

    @classmethod
    def fit(cls, values: Array) -> "Scale":
        known = values[~np.isnan(values)]
        low = float(known.min())
        high = float(known.max())
        if ((known == low) | (known == high)).all():  # Put two values as far apart as categories.
            spread = (high - low) / math.sqrt(2)
        else:  # Dividing first keeps the squares from overflowing or underflowing.
            spread = (high - low) * float(np.std(known / (high - low)))
        median = float(np.median(known))
        mean = float(known.mean())
        return cls(low, high, median, mean, spread or 1.0, len(values) - len(known))

    @property
    def width(self) -> int:
        return 1 + (self.n_missing > 0)

    def encode(self, values: Array, out: Array) -> Anomalies:
        missing = np.isnan(values)
        n_missing = int(np.count_nonzero(missing))
        filled = np.where(missing, self.median, values) if n_missing else values
        np.divide(filled - self.mean, self.spread, out=out[:, 0])
        if self.n_missing:
            out[:, 1] = missing
        margin = self.high - self.low
        far = np.count_nonzero((values < self.low - margin) | (values > self.high + margin))
        return Counter({"missing": n_missing, "out_of_range": int(far)})

    def describe_missing(self, median: str) -> str:
        gaps = pluralize(self.n_missing, "gap")
        return f"; {gaps} filled with {median}" if self.n_missing else ""


class _Encoder(Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind"):
    """The encoding of one column. A subclass's tag and fields are those of the model file.

    `encode` writes the column's `width` features into `out`, which starts as zeros. `slopes`
    gives the derivatives of such features by the column's value, or 0 where it has none.
    """

    name: str

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def slopes(self, column: Column, features: Array) -> Array:
        return np.zeros(features.shape)

    def of_ordinary(self, cell: object) -> Sequence[float] | None:
        """Return what `encode` gives a cell that needs no reading and no remark, or else None."""
        return None


class Number(_Encoder, frozen=True, tag="number"):
    scale: Scale
    unit: str
    schema: NumberSchema | None = None

    @property
    def width(self) -> int:
        return self.scale.width

    def encode(self, column: Column, out: Array) -> Anomalies:
        span = self.scale.low, self.scale.high
        return self.scale.encode(later_numbers(column, self.unit, self.schema, span), out)

    def of_ordinary(self, cell: Any) -> Sequence[float] | None:
        scale = self.scale
        bare = self.schema and not (self.unit or self.schema.duration)
        if not (bare and type(cell) in (float, int)):
            return None
        missing = isinstance(cell, float) and math.isnan(cell)
        if not (missing or scale.low <= cell <= scale.high):
            return None
        value = scale.median if missing else cell
        return ((value - scale.mean) / scale.spread, float(missing))[: scale.width]

    def slopes(self, column: Column, features: Array) -> Array:
        found = np.zeros(features.shape)
        found[:, 0] = column.filled / self.scale.spread
        return found

    def describe(self) -> str:
        span = f"{self.scale.low:,.7g} to {self.scale.high:,.7g} {self.unit}".rstrip()
        return span + self.scale.describe_missing(f"{self.scale.median:,.7g}")


class Date(_Encoder, frozen=True, tag="date"):
    """Encodes a trend, and the phase of each cycle that the training rows span at least twice."""

    scale: Scale
    cycles: tuple[Cycle, ...]
    schema: DateSchema | None = None

    @classmethod
    def fit(cls, column: Column, days: Array) -> "Date":
        scale = Scale.fit(days)
        known = np.unique(days[~np.isnan(days)])
        step = np.median(np.diff(known)) if len(known) > 1 else math.inf
        # A cycle shows only in data sampled within it: monthly rows have no weekdays to learn.
        sampled = {cycle: step < 0.9 * period for cycle, period in _PERIODS.items()}
        sampled["day"] |= np.ptp(known % 1) > 0.05
        cycles = (c for c in _PERIODS if sampled[c] and np.ptp(known) >= 1.99 * _PERIODS[c])
        return cls(column.label, scale, tuple(cycles), DateSchema.of(column, days))

    @property
    def width(self) -> int:
        return self.scale.width + 2 * len(self.cycles)

    def encode(self, column: Column, out: Array) -> Anomalies:
        days = later_dates(column, self.schema)
        for i, cycle in enumerate(self.cycles):
            angle = 2 * np.pi * (days / _PERIODS[cycle] % 1)
            first = self.scale.width + 2 * i
            # A missing date is put at the centre of the circle, equally far from every phase.
            out[:, first] = np.nan_to_num(np.cos(angle))
            out[:, first + 1] = np.nan_to_num(np.sin(angle))
        return self.scale.encode(days, out)

    def slopes(self, column: Column, features: Array) -> Array:
        """They are for each day."""
        found = np.zeros(features.shape)
        found[:, 0] = column.filled / self.scale.spread
        for i, cycle in enumerate(self.cycles):
            first = self.scale.width + 2 * i
            found[:, first] = -2 * np.pi / _PERIODS[cycle] * features[:, first + 1]
            found[:, first + 1] = 2 * np.pi / _PERIODS[cycle] * features[:, first]
        return found

    def format(self, days: Iterable[float]) -> list[str]:
        """Write timestamps to the minute, with no date if the column has only times."""
        texts = [str(np.datetime64(round(1440 * day), "m")).replace("T", " ") for day in days]
        times = self.scale.low >= 0 and self.scale.high < 1
        return [text[11:] if times else text.removesuffix(" 00:00") for text in texts]

    def describe(self) -> str:
        low, high, median = self.format([self.scale.low, self.scale.high, self.scale.median])
        cycles = f"; a trend and the time of {', '.join(self.cycles)}" if self.cycles else ""
        return f"{low} to {high}{cycles}{self.scale.describe_missing(median)}"


class Category(_Encoder, frozen=True, dict=True, tag="category"):
    """Encodes an indicator for each of `levels`, one for all of `rare`, and one for missing cells.

    An unseen category counts as rare, or sets no indicator if there were no rare ones.
    `effects` may add features: it has a row for each level, each rare one, and a gap.
    """

    levels: tuple[str, ...]
    rare: tuple[str, ...]
    n_missing: int = field(name="n_gaps")
    schema: LevelSchema | None = None
    effects: Matrix = ()

    def __post_init__(self) -> None:
        if self.effects and self._effects.shape[0] != len(self.levels) + len(self.rare) + 1:
            raise ValueError("A category needs one row of effects for each level, and for a gap.")

    @cached_property
    def _effects(self) -> Array:
        return np.array(self.effects, ndmin=2)

    @classmethod
    def fit(cls, column: Column, found: categories.LevelCounts, *, learnt: bool) -> "Category":
        kept = len(found.levels) if len(found.levels) <= _MAX_UNGROUPED_LEVELS else _KEPT_LEVELS
        if learnt and len(found.levels) > FEW_LEVELS:
            kept = sum(count >= _COMMON_SHARE * found.n_filled for count in found.counts)
        levels = tuple(sorted(found.levels[:kept], key=normalize))
        schema = LevelSchema.of(column, found.levels)
        return cls(column.label, levels, found.levels[kept:], found.n_missing, schema)

    @property
    def width(self) -> int:
        return self._indicators + self._effects.shape[1]

    @property
    def _indicators(self) -> int:
        return len(self.levels) + bool(self.rare) + (self.n_missing > 0)

    def sets_no_indicator(self, features: Array) -> Array:
        return ~np.asarray(features[:, : self._indicators].any(axis=1))

    def design(self, column: Column) -> sparse.csr_array:
        """Return the matrix that `effects` multiplies."""
        codes = later_codes(column, self.levels + self.rare, self.schema)
        count = len(self.levels) + len(self.rare) + 1
        (seen,) = np.nonzero(codes != categories.UNSEEN)
        places = seen, np.where(codes == categories.MISSING, count - 1, codes)[seen]
        return sparse.csr_array((np.ones(len(seen)), places), (len(codes), count))

    def encode(self, column: Column, out: Array) -> Anomalies:
        return self.write(later_codes(column, self.levels + self.rare, self.schema), out)

    def of_ordinary(self, cell: object) -> Sequence[float] | None:
        kind = {str: "text", int: "number"}.get(type(cell))
        if not (self.schema and self.schema.type == kind and str(cell) in self._places):
            return None
        out = np.zeros((1, self.width))
        self.write(np.array([self._places[str(cell)]]), out)
        return list(out[0])

    @cached_property
    def _places(self) -> dict[str, int]:
        return {level: i for i, level in enumerate(self.levels + self.rare)}

    def write(self, codes: Array, out: Array) -> Anomalies:
        """Encode the levels that have these positions."""
        missing = codes == categories.MISSING
        unseen = codes == categories.UNSEEN
        kept = len(self.levels)
        common = (codes >= 0) & (codes < kept)
        out[np.flatnonzero(common), codes[common]] = 1
        if self.rare:
            out[:, kept] = ~common & ~missing
        if self.n_missing:
            out[:, self._indicators - 1] = missing
        if self.effects:
            out[~unseen, self._indicators :] = self._effects[np.where(missing, -1, codes)[~unseen]]
        return Counter({"missing": int(missing.sum()), "unseen": int(unseen.sum())})

    def describe(self) -> str:
        rare = f"; the {len(self.rare):,} rarest grouped as one" if self.rare else ""
        rare = "; each with its effect on the target" if self.effects else rare
        gaps = f"; {pluralize(self.n_missing, 'gap')} as one more level" if self.n_missing else ""
        return pluralize(len(self.levels) + len(self.rare), "level") + rare + gaps


class Text(_Encoder, frozen=True, dict=True, tag="text"):
    """Encodes free text as its weighted counts of `terms`, times `effects`."""

    terms: tuple[str, ...]
    rarity: tuple[Finite, ...]
    effects: Matrix

    def __post_init__(self) -> None:
        if not 0 < len(self._places) == len(self.rarity) == len(self._effects):
            raise ValueError("Text needs different terms, each with a rarity and its effects.")

    @classmethod
    def fit(cls, name: str, levels: tuple[str, ...]) -> "Text":
        terms, rarity, directions = text.learn_terms(levels)
        return cls(name, tuple(terms), tuple(rarity.round(3).tolist()), as_matrix(directions))

    @cached_property
    def _effects(self) -> Array:
        return np.array(self.effects, ndmin=2)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term: i for i, term in enumerate(self.terms)}

    @property
    def width(self) -> int:
        return int(self._effects.shape[1])

    def design(self, column: Column) -> sparse.csr_array:
        """Return the matrix that `effects` multiplies."""
        texts, codes = column.unique
        return text.counted(texts, self._places, np.array(self.rarity))[codes]

    def encode(self, column: Column, out: Array) -> Anomalies:
        out[:] = self.design(column) @ self._effects
        return Counter()

    def describe(self) -> str:
        return f"counts of {len(self.terms):,} words and pieces of words"


def as_matrix(values: Array) -> Matrix:
    """Round values of about 1 or less, so that they are short to write."""
    return tuple(map(tuple, values.round(5).tolist()))


class LeftOut(_Encoder, frozen=True, tag="left out"):
    width: ClassVar[int] = 0

    reason: str

    def describe(self) -> str:
        return self.reason


class Plain(_Encoder, frozen=True, tag="plain"):
    """Takes numbers as they are, for an estimator that was fitted on a matrix."""

    width: ClassVar[int] = 1

    def encode(self, column: Column, out: Array) -> Anomalies:
        numbers = read_numbers(column)
        if numbers.unit == "%":
            raise column.error("the model was fitted on bare numbers, and these are percentages.")
        out[:, 0] = numbers.values
        column.refuse(np.isnan(out[:, 0]), "is a gap, which a model saved from Python cannot fill.")
        return Counter()

    def describe(self) -> str:
        return "numbers, as they are"


Encoder = Number | Date | Category | Text | LeftOut | Plain
