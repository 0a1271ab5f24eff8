"""Shapley values of the columns, by sampling the orders in which they are revealed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array, spans

BACKGROUND_ROWS = 32


@dataclass(frozen=True, eq=False)
class Explanation:
    """Each column's contribution to some predictions. Targets or classes come last in each array.

    Attributes
    ----------
    baseline : float or ndarray of shape (n_targets,)
        The mean prediction for 32 typical training rows.
    contributions : ndarray of shape (n_queries, n_columns) or (n_queries, n_columns, n_targets)
        With the baseline, a row's contributions add up to its prediction.
    standard_errors : ndarray of the same shape
        Of each contribution, as an estimate of its Shapley value.
    """

    baseline: float | Array
    contributions: Array
    standard_errors: Array


def typical_rows(X: Array, predictions: Array) -> Array:
    """Choose rows whose predictions have about the mean and the spread of all these."""
    strata = np.array_split(np.argsort(predictions, kind="stable"), min(BACKGROUND_ROWS, len(X)))
    nearest = (
        rows[np.abs(predictions[rows] - predictions[rows].mean()).argmin()] for rows in strata
    )
    return np.asarray(X[list(nearest)])


def shapley_values(
    predict: Callable[[Array], Array], X: Array, background: Array, columns: Array, chunk: int
) -> tuple[Array, Array]:
    """Return the values and their standard errors, of shape (rows, distinct columns, outputs).

    Each background row turns into the query one column at a time, in a random order and in the
    reverse order. That is exact for all interactions of two columns.
    """
    distinct, columns = np.unique(columns, return_inverse=True)
    count = len(distinct)
    forwards = np.random.default_rng(0).permuted(
        np.tile(np.arange(count), (len(background), 1)), axis=1
    )
    ranks = np.stack([forwards, count - 1 - forwards], axis=1)
    revealed = ranks[:, :, None, columns] < np.arange(1, count)[:, None]
    start = predict(background)
    end = predict(X)
    found = np.empty((2, len(X), count, end.shape[1]))
    for some in spans(len(X), chunk // max(revealed.size, 1) + 1):
        values = np.empty((len(X[some]), len(background), 2, count + 1, end.shape[1]))
        values[:, :, :, 0] = start[:, None]
        values[:, :, :, -1] = end[some, None, None]
        if count > 1:
            between = np.where(revealed, X[some, None, None, None], background[:, None, None])
            inner = values[:, :, :, 1:-1]
            inner[:] = predict(between.reshape(-1, X.shape[1])).reshape(inner.shape)
        steps = np.take_along_axis(np.diff(values, axis=3), ranks[None, ..., None], axis=3)
        samples = steps.mean(axis=2)
        errors = samples.std(axis=1) / np.sqrt(max(len(background) - 1, 1))
        found[:, some] = samples.mean(axis=1), errors
    return found[0], found[1]
