"""Measure predictions against true values."""

import warnings
from collections.abc import Sequence

import numpy as np

from trueridge._arrays import Array
from trueridge._cli.training.splits import Dataset
from trueridge._models.table import TableModel
from trueridge._models.validation import Score
from trueridge._uncertainty.intervals import InfiniteIntervalWarning

COVERAGE = 0.9
"""The intervals that are scored should hold this share of the true values."""


def scored_intervals(model: TableModel, X: Array) -> Array:
    """Return the lower and the upper ends of those intervals, along a first axis."""
    # Infinite intervals get no score.
    with warnings.catch_warnings(action="ignore", category=InfiniteIntervalWarning):
        return np.array(model.interval(X, COVERAGE))


def scores(
    names: Sequence[str],
    rows: Dataset,
    predicted: Array,
    bounds: Array | None,
    known: Dataset,
) -> tuple[Score, ...]:
    """Score each target. The baseline predicts the mean or the commonest label of `known`."""

    def mean(values: Array) -> list[float]:
        return np.atleast_1d(np.average(values, axis=0, weights=rows.weights)).tolist()

    y = rows.y
    if rows.labels:
        labels, codes = np.unique(known.y, return_inverse=True)
        commonest = labels[np.bincount(codes, known.weights).argmax()]
        return (Score(names[0], "error_rate", mean(y != predicted)[0], mean(y != commonest)[0]),)
    guesses = predicted, np.average(known.y, axis=0, weights=known.weights), np.array(mean(y))
    squared, baseline, variance = (mean((y - guess) ** 2) for guess in guesses)
    absolute = mean(np.abs(y - predicted))
    varies = np.atleast_1d(np.ptp(y, axis=0) > 0)
    covered = []
    if bounds is not None and np.isfinite(bounds).all():
        covered = mean((bounds[0] <= y) & (y <= bounds[1]))
    return tuple(
        Score(
            name,
            "rmse",
            error=squared[i] ** 0.5,
            baseline=baseline[i] ** 0.5,
            mae=absolute[i],
            r2=1 - squared[i] / variance[i] if varies[i] and variance[i] else None,
            coverage=covered[i] if covered else None,
        )
        for i, name in enumerate(names)
    )
