"""The encoded rows that an automatic estimator learns from."""

from dataclasses import dataclass, replace

import numpy as np

from trueridge._arrays import Array
from trueridge._estimators.arguments.outliers import wild_values
from trueridge._learn.objective import Targets
from trueridge._proof.problem import Problem
from trueridge._tables.notes import Note

PERIODS = 20
"""For a forecast, the kernel is learnt to predict each of so many periods from the others."""


@dataclass(frozen=True, eq=False)
class Examples:
    X: Array
    as_queries: Array
    """What the same rows give at `predict`, where effects are not cross-fitted."""
    columns: Array
    """The number of the column from which each feature comes."""
    targets: Targets
    counts: Array
    """How many copies each row stands for."""
    time: int | None
    """The feature along which new rows will be later."""

    def with_targets(self, y: Array, weights: Array | None = None) -> "Examples":
        weights = self.targets.weights if weights is None else weights
        targets = replace(self.targets, y=y, weights=weights)
        return replace(self, targets=targets, counts=self.counts * (weights > 0))

    def spread(self) -> Array:
        """Return each target's standard deviation, as `tol` understands it."""
        return Problem(
            self.targets.y, self.targets.weights, np.empty(0), self.targets.trend
        ).spread()

    def without_clocks(self) -> "Examples":
        """Make constant the features that only ever rise, or only fall, as time goes on.

        They tell nothing that time does not. Some will wrap round, as the month does after one
        year, and would then take the model back to the start of its data.
        """
        if self.time is None:
            return self
        (rows,) = np.nonzero(self.targets.weights)
        rows = rows[np.argsort(self.X[rows, self.time], kind="stable")]
        rows = rows[: len(rows) - len(rows) // 10]  # a wrap at the very end shows nothing yet
        X = self.X.copy()
        for feature in np.flatnonzero(self.columns != self.columns[self.time]):
            steps = np.diff(X[rows, feature])
            # A single step may be an event, such as a change of price, that can happen again.
            if np.count_nonzero(steps) > 1 and (steps.min() >= 0 or steps.max() <= 0):
                X[:, feature] = 0.0
        return replace(self, X=X)

    def take(self, rows: Array) -> "Examples":
        X = self.X[rows]
        return replace(
            self, X=X, as_queries=X, targets=self.targets.take(rows), counts=self.counts[rows]
        )


def counts_of(weights: Array) -> Array:
    """Whole weights count copies. Any others say how precise single rows are."""
    return weights if np.all(weights % 1 == 0) else 1.0 * (weights > 0)


def periods_of(times: Array) -> Array:
    """Number runs of about equally many different times."""
    distinct, places = np.unique(times, return_inverse=True)
    return np.asarray(PERIODS * places // len(distinct))


def without_wild_targets(y: Array, weights: Array, rows: Array) -> tuple[Array, tuple[Note, ...]]:
    """Take the weight from rows whose target looks like a slip. `rows` are their numbers."""
    weights = weights.copy()
    notes = []
    for values in y.reshape(len(y), -1).T:
        (known,) = np.nonzero(~np.isnan(values) & (weights > 0))
        for wild in known[wild_values(values[known])] if len(known) else ():
            weights[wild] = 0.0
            finding = (
                f"Left out row {rows[wild]}, whose target of {values[wild]:g} is far beyond all "
                "the others."
            )
            notes.append(Note("wild target", finding, "", "Is it a slip?", "Is it a slip?"))
    return weights, tuple(notes)
