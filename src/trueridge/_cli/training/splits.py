"""The rows of a fit, and the choice of those that are held out for its score."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from trueridge._arrays import Array
from trueridge._cli.options.model import ModelOptions
from trueridge._encoding.preprocessing import TrainingSet
from trueridge._estimators.automatic.examples import periods_of
from trueridge._held_out.splitter import Splitter
from trueridge._tables.cells.categories import MISSING, count_levels, read_codes
from trueridge._tables.cells.dates import holds_dates, read_dates
from trueridge._tables.cells.numbers import holds_numbers, read_numbers
from trueridge._tables.options import pluralize
from trueridge._tables.table import Column, Table

MAX_HELD_OUT = 5000
ENOUGH_ROWS = 20_000
"""A search costs several fits, so the trial takes this many rows, or a quarter if that is more."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows to fit. `y` holds labels, or numbers of shape (n,) or (n, targets).

    Unless the split is random, `keys` has each row's group or time.
    """

    X: Array
    y: Array
    weights: Array
    labels: tuple[str, ...]
    split: Literal["random", "group", "time"] = "random"
    keys: Array | None = None

    @classmethod
    def of(
        cls, training: TrainingSet, table: Table, group: str | None, time: str | None
    ) -> "Dataset":
        weights = np.ones(len(training.X)) if training.weights is None else training.weights
        rows = cls(training.X, np.asarray(training.y), weights, training.preprocessing.labels)
        if (name := time if group is None else group) is None:
            return rows
        column = table.column(name)
        keys = _times(column) if group is None else _groups(column)
        if len(np.unique(keys[weights > 0])) < 3:
            raise column.error("it needs at least 3 different values, so that one can be held out.")
        return replace(rows, split="time" if group is None else "group", keys=keys)

    @property
    def groups(self) -> Array | None:
        """The rows that must stay together while the model is chosen."""
        if self.keys is None or self.split == "group":
            return self.keys
        return periods_of(self.keys)

    def take(self, rows: Array) -> "Dataset":
        rows = np.sort(rows)
        keys = None if self.keys is None else self.keys[rows]
        return replace(self, X=self.X[rows], y=self.y[rows], weights=self.weights[rows], keys=keys)

    def splitter(self) -> Splitter:
        """Return the splitter that keeps each group or time together, or else equal rows."""
        if self.keys is not None:
            return Splitter(np.flatnonzero(self.weights), self.keys)
        return self.by_copies()

    def by_copies(self) -> Splitter:
        y = (
            1.0 * (self.y[:, None] == np.array(self.labels))
            if self.labels
            else np.nan_to_num(self.y)
        )
        return Splitter.of(self.X, y.reshape(len(y), -1), self.weights, folds=5)

    def targets(self, options: ModelOptions) -> Array:
        """Return y in the form that the chosen method takes."""
        if self.labels and options.method != "exact":
            return np.where(self.y[:, None] == np.array(self.labels), 1.0, -1.0)
        return self.y


def _groups(column: Column) -> Array:
    codes = read_codes(column, count_levels(column).levels)
    column.refuse(codes == MISSING, "is a gap, but --group needs every row's group.")
    return codes


def _times(column: Column) -> Array:
    if not (holds_numbers(column) or holds_dates(column)):
        raise column.error("--time needs a column of dates or numbers.")
    times = read_numbers(column).values if holds_numbers(column) else read_dates(column)
    column.refuse(np.isnan(times), "is a gap, but --time needs every row's time.")
    return times


@dataclass(frozen=True, eq=False)
class TrialSplit:
    """The indices of the trial's rows and of the held-out rows, each in random order."""

    trial: Array
    held_out: Array

    @classmethod
    def of(cls, sample: Dataset, seed: int) -> "TrialSplit":
        """Hold out about a fifth of the rows that have weight."""
        splitter = sample.splitter()
        rows = splitter.rows
        ranks = splitter.ranks(None if sample.split == "time" else seed)
        if sample.keys is None:
            return cls._at_random(sample, rows[np.argsort(ranks, kind="stable")], np.sort(ranks))
        order = np.random.default_rng(seed).permutation(len(rows))
        # The trial keeps at least two groups or times.
        count = np.clip(len(rows) // 5, 1, MAX_HELD_OUT)
        held_out = ranks[order] >= max(np.sort(ranks)[-count], 2)
        return cls(rows[order][~held_out][: _trial_size(len(rows))], rows[order][held_out])

    @classmethod
    def _at_random(cls, sample: Dataset, rows: Array, ranks: Array) -> "TrialSplit":
        """Split rows that are in the order of their ranks. No class is held out entirely."""
        count = int(ranks[-1]) + 1
        needed = (
            ranks[np.unique(sample.y[rows], return_index=True)[1]] if sample.labels else ranks[:0]
        )
        free = np.setdiff1d(ranks, needed)
        held_out = np.isin(ranks, free[::-1][: min(count // 5, MAX_HELD_OUT)])
        trial = ~held_out & ((ranks < _trial_size(count)) | np.isin(ranks, needed))
        return cls(rows[trial], rows[held_out])

    def describe(self) -> str:
        return f"{pluralize(len(self.trial), 'row')}, with {len(self.held_out):,} held out"


def _trial_size(count: int) -> int:
    return max(ENOUGH_ROWS, count // 4)
