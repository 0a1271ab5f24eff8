"""What a search is asked, and the rows on which each of its stages scores."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from trueridge._arrays import Array, Rows
from trueridge._products.interfaces import Device
from trueridge._proof.trend import Trend
from trueridge._solve.settings import Settings
from trueridge._tuning.curves import Preference

Criterion = Literal["loo", "gcv", "held-out"]


@dataclass(frozen=True)
class Task:
    """The data of a search, and the means at its disposal."""

    X: Rows
    y: Array
    """Of shape (rows, targets)."""
    weights: Array
    trend: Trend
    """A constant at most, since held-out errors are proven for no other."""
    preference: Preference
    settings: Settings
    device: Device
    noise: float = 0.0
    """The kernel's own white noise, which is part of every alpha."""
    scatter: Array | None = None
    """Where a row stands for several equal ones, the variance of their targets about its own."""

    def unexplained(self, stage: "Stage") -> Array:
        """Return the part of each target's score that comes from `scatter`, whatever the model."""
        if self.scatter is None:
            return np.zeros(self.y.shape[1])
        rows = np.concatenate([s.test if len(s.test) else s.train for s in stage.splits])
        return np.asarray(np.average(self.scatter[rows], axis=0, weights=self.weights[rows]))


@dataclass(frozen=True)
class Split:
    """Indices of rows with a positive weight. One that is listed twice counts twice."""

    train: Array
    test: Array


@dataclass(frozen=True)
class Stage:
    """A way to score. Leave-one-out and GCV have one split, with no test rows."""

    criterion: Criterion
    splits: tuple[Split, ...]

    @staticmethod
    def held_out(pairs: Iterable[tuple[Array, Array]], weights: Array) -> "Stage":
        """Take splits as scikit-learn gives them, and leave out the rows of no weight."""
        rows = np.arange(len(weights))
        splits = []
        for pair in pairs:
            try:
                train, test = (rows[np.asarray(part)] if len(part) else rows[:0] for part in pair)
            except (IndexError, TypeError, ValueError) as error:
                raise ValueError(
                    f"Each split of cv must be a pair of arrays of row indices: {error}"
                ) from None
            split = Split(train[weights[train] > 0], test[weights[test] > 0])
            if len(split.train) and len(split.test):
                splits.append(split)
        if not splits:
            raise ValueError(
                "cv gives no split that has both training and test rows of any weight."
            )
        return Stage("held-out", tuple(splits))

    @property
    def size(self) -> int:
        """The most rows that a split trains on."""
        return max(len(split.train) for split in self.splits)
