"""Measure predictions against true values."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import roc_auc_score

from trueridge._arrays import Array
from trueridge._cli.training.splits import Dataset
from trueridge._models.table import Batch, TableModel
from trueridge._models.validation import Score
from trueridge._uncertainty.intervals import InfiniteIntervalWarning

COVERAGE = 0.9
"""The intervals that are scored should hold this share of the true values."""

_LEAST_PROBABILITY = 1e-15
_ROWS_FOR_LINEAR = 20_000


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a model says of some rows."""

    values: Array
    bounds: Array | None = None
    """The lower and the upper ends of the intervals, along a first axis."""
    probabilities: Array | None = None
    classes: Array | None = None

    @staticmethod
    def of(model: TableModel, batches: Iterable[Batch]) -> "Predictions":
        values = []
        bounds = []
        probabilities = []
        for batch in batches:
            values.append(model.predict_encoded(batch.X))
            if model.has_intervals:
                # Infinite intervals get no score.
                with warnings.catch_warnings(action="ignore", category=InfiniteIntervalWarning):
                    bounds.append(model.interval(batch, COVERAGE))
            if model.model.slopes is not None:
                probabilities.append(model.model.probabilities(batch.X, model.machine))
        return Predictions(
            np.concatenate(values),
            np.concatenate(bounds, axis=1) if bounds else None,
            np.concatenate(probabilities) if probabilities else None,
            model.model.classes,
        )


def scores(
    names: Sequence[str], rows: Dataset, predicted: Predictions, known: Dataset
) -> tuple[Score, ...]:
    """Score each target. The baseline predicts the mean or the commonest label of `known`.

    A target that none of the rows has gets no score.
    """
    if rows.labels:
        return (_label_score(names[0], rows, predicted, known),)
    found = []
    for i, name in enumerate(names):
        y, values, theirs = (_column(x, i) for x in (rows.y, predicted.values, known.y))
        weights = rows.weights * ~np.isnan(y)
        if weights.any():
            bounds = None if predicted.bounds is None else [_column(x, i) for x in predicted.bounds]
            baseline = _mean(theirs, known.weights * ~np.isnan(theirs))
            found.append(_number_score(name, y, weights, values, bounds, baseline))
    return tuple(found)


def with_linear_errors(
    found: tuple[Score, ...], names: Sequence[str], known: Dataset, rows: Dataset
) -> tuple[Score, ...]:
    """Add the errors of a linear model that is fitted to the `known` rows."""
    known = known.take(np.arange(0, len(known.X), len(known.X) // _ROWS_FOR_LINEAR + 1))
    weights = known.weights / known.weights.mean()
    if rows.labels:
        if len(np.unique(known.y)) < 2:
            return found
        values = RidgeClassifier().fit(known.X, known.y, weights).predict(rows.X)
    else:
        values = np.column_stack(
            [
                Ridge().fit(known.X, np.nan_to_num(y), weights * ~np.isnan(y)).predict(rows.X)
                for y in known.y.reshape(len(known.y), -1).T
            ]
        )
    linear = scores(names, rows, Predictions(values), known)
    return tuple(
        replace(ours, linear=theirs.error) for ours, theirs in zip(found, linear, strict=True)
    )


def _column(values: Array, i: int) -> Array:
    return values.reshape(len(values), -1)[:, i]


def _mean(values: Array, weights: Array) -> float:
    return float(np.average(values[weights > 0], weights=weights[weights > 0]))


def _number_score(
    name: str, y: Array, weights: Array, values: Array, bounds: list[Array] | None, baseline: float
) -> Score:
    squared, of_baseline, variance = (
        _mean((y - guess) ** 2, weights) for guess in (values, baseline, _mean(y, weights))
    )
    known = y[weights > 0]
    percentage = np.median(np.abs(values[weights > 0] / known - 1)) if known.min() > 0 else None
    finite = bounds is not None and np.isfinite(bounds).all()
    return Score(
        name,
        "rmse",
        error=squared**0.5,
        baseline=of_baseline**0.5,
        mae=_mean(np.abs(y - values), weights),
        r2=1 - squared / variance if np.ptp(known) > 0 and variance else None,
        coverage=_mean((bounds[0] <= y) & (y <= bounds[1]), weights) if bounds and finite else None,
        relative_error=None if percentage is None else float(percentage),
    )


def _label_score(name: str, rows: Dataset, predicted: Predictions, known: Dataset) -> Score:
    labels, codes = np.unique(known.y, return_inverse=True)
    commonest = labels[np.bincount(codes, known.weights).argmax()]
    errors = (_mean(rows.y != guess, rows.weights) for guess in (predicted.values, commonest))
    score = Score(name, "error_rate", next(errors), next(errors))
    if predicted.probabilities is None or predicted.classes is None:
        return score
    truth = rows.y[:, None] == predicted.classes
    chances = np.maximum(np.sum(predicted.probabilities * truth, axis=1), _LEAST_PROBABILITY)
    # With more than two classes, it is the mean of each class's against the rest.
    areas = [
        roc_auc_score(own, found, sample_weight=rows.weights)
        for own, found in zip(truth.T, predicted.probabilities.T, strict=True)
        if rows.weights[own].any() and rows.weights[~own].any()
    ]
    auc = float(np.mean(areas)) if areas else None
    return replace(score, log_loss=_mean(-np.log(chances), rows.weights), auc=auc)
