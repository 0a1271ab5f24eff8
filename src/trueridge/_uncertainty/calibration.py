"""Learns how sure a model's predictions are, from rows that it did not fit."""

from dataclasses import dataclass, replace

import numpy as np

from trueridge._arrays import Array, Rows
from trueridge._held_out.predictions import Unseen, predict_unseen
from trueridge._products.interfaces import Device
from trueridge._proof.problem import Problem
from trueridge._solve.settings import Settings
from trueridge._system.blas_limits import blas_threads
from trueridge._uncertainty.intervals import Intervals, calibrate_intervals, knots_of
from trueridge._uncertainty.probabilities import calibrate_slopes
from trueridge.kernels._base import Kernel
from trueridge.kernels._gram import Gram

INVERTED_ROWS = 6000
"""Up to so many rows, exact leave-one-out costs little beside learning the kernel."""

COMPARED_ROWS = 1000
"""Two calibrations are compared by their widths at so many of the training rows."""


def inverted_rows_after_tuning(alpha: Array) -> int:
    """Return the most rows for which an inverse at each alpha is quicker than refits are."""
    return max(2000, int(4500 / max(len(np.unique(alpha)), 1) ** (1 / 3)))


@dataclass(frozen=True, eq=False)
class OutdatedIntervals:
    """The intervals of a file of version 2, which may be far too narrow, and how they were made."""

    stored: Intervals
    most_inverted: int
    learnt_columns: int
    seed: int


@dataclass(frozen=True, eq=False)
class Calibration:
    """A model's definition, and the groups of its rows that must be held out together."""

    kernel: Kernel
    X: Rows
    problem: Problem
    groups: Array | None
    most_inverted: int
    """Up to so many rows, the predictions come from one inverse, and beyond that from refits."""
    settings: Settings
    known: Unseen | None = None
    """The predictions, if the fit has already made them."""
    sampled: Array | None = None
    """The numbers of the rows X in the training set, if they are only some of them."""

    def with_predictions(self, device: Device) -> "Calibration":
        """Make the predictions now, so that several uses share them."""
        return replace(self, known=self._unseen(device))

    @property
    def predicted_rows(self) -> Array:
        """The numbers in the training set of the rows that `known` predicts."""
        assert self.known is not None
        return self.known.rows if self.sampled is None else self.sampled[self.known.rows]

    def intervals(self, learnt_columns: int, device: Device) -> Intervals:
        return self._intervals(self._unseen(device), learnt_columns, device)

    def slopes(self, scores: Array, targets: Array, factors: Array | float = 1.0) -> Array:
        """Return the function from a classifier's scores to probabilities, for the known rows.

        `factors` multiply their weights.
        """
        assert self.known is not None
        weights = self.problem.weights[self.known.rows] * factors
        weights = weights / weights.sum() * len(np.unique(self.known.groups[self.known.rows]))
        with blas_threads(1):
            return calibrate_slopes(scores, targets, weights)

    def mended(self, old: OutdatedIntervals, device: Device) -> Intervals:
        """Calibrate again from the rows of a file, which does not hold their groups.

        The stored knots are quantiles of the unseen predictions, so they differ from today's only
        if the fit had groups. Then the new intervals are raised to the mean width of the old.
        """
        unseen = self._unseen(device)
        new = self._intervals(unseen, old.learnt_columns, device)
        some = np.arange(0, len(unseen.rows), len(unseen.rows) // COMPARED_ROWS + 1)
        Z = Gram.of(self.kernel, self.X).queries()[unseen.rows[some]]
        predictions = unseen.predictions[some]
        before, now = (
            np.log(each.local_scales(self.kernel, Z, predictions, device.resources.chunk)).mean(0)
            for each in (old.stored, new)
        )
        errors = np.abs(self.problem.y[unseen.rows] - unseen.predictions).mean(axis=0)
        scales = list(new.scales)
        for target, stored in enumerate(old.stored.scales):
            knots = knots_of(unseen.predictions[:, target])
            gaps = np.abs(np.subtract.outer(knots, stored.knots)).min(axis=1)
            if gaps.max() > 0.01 * errors[target]:
                scores = scales[target].scores
                theirs = np.quantile(stored.scores, np.linspace(0, 1, len(scores)))
                raised = np.maximum(scores, theirs * np.exp(before[target] - now[target]))
                scales[target] = replace(scales[target], scores=raised)
        return replace(new, scales=tuple(scales))

    def _unseen(self, device: Device) -> Unseen:
        if self.known is not None:
            return self.known
        given = self.kernel, self.X, self.problem, self.groups
        return predict_unseen(*given, self.most_inverted, self.settings, device)

    @blas_threads(1)  # these matrices are small
    def _intervals(self, unseen: Unseen, learnt_columns: int, device: Device) -> Intervals:
        gram = Gram.of(self.kernel, self.X)
        seed = self.settings.seed
        return calibrate_intervals(
            gram, self.problem, unseen, learnt_columns, seed, device.resources
        )
