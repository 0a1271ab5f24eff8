"""Probabilities from the scores of a regression on ±1.

They are the softmax of one increasing function of the scores, which is 0 at 0. So the likeliest
class is the one that `predict` gives.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from trueridge._arrays import Array

KNOTS = np.concatenate([[-np.inf], np.linspace(-1.2, 1.2, 13).round(1), [np.inf]])
"""The function is linear between these scores."""

SMOOTHNESS = 3.0
"""The penalty on each squared difference between the logarithms of neighbouring slopes."""


def _with_all_classes(values: Array) -> Array:
    """Two classes have one score, for the second. That of the first is 0."""
    return np.hstack([np.zeros_like(values), values]) if values.shape[1] == 1 else values


def _piece(scores: Array, i: int) -> Array:
    """Return how much of the way from 0 to each score lies between two neighbouring knots."""
    low, high = KNOTS[i : i + 2]
    return np.asarray(np.clip(scores, low, high) - np.clip(0.0, low, high))


def _logits(slopes: Array, scores: Array) -> Array:
    return np.asarray(sum(slope * _piece(scores, i) for i, slope in enumerate(slopes)))


def probabilities(slopes: Array, scores: Array) -> Array:
    """Return a column for each class, from a column for each target."""
    scores = _with_all_classes(scores)
    found = softmax(_logits(slopes, scores), axis=1)
    top = np.arange(len(scores)), scores.argmax(axis=1)
    found[top] = np.minimum(np.nextafter(found.max(axis=1), 2), 1)  # rounding may have tied it
    return np.asarray(found)


def calibrate_offsets(slopes: Array, scores: Array, targets: Array, weights: Array) -> Array:
    """Return what to add to each target's scores for the least weighted log loss."""
    truth = np.eye(max(targets.shape[1], 2))[_with_all_classes(targets).argmax(axis=1)]
    weights = weights / weights.sum()

    def objective(offsets: Array) -> tuple[float, Array]:
        moved = _with_all_classes(scores + offsets)
        logged = log_softmax(_logits(slopes, moved), axis=1)
        gradient = weights @ ((np.exp(logged) - truth) * slopes[np.searchsorted(KNOTS, moved) - 1])
        return -weights @ np.sum(truth * logged, axis=1), gradient[-len(offsets) :]

    start = np.zeros(targets.shape[1])
    return np.asarray(minimize(objective, start, jac=True, bounds=[(-10, 10)] * len(start)).x)


def calibrate_slopes(scores: Array, targets: Array, weights: Array) -> Array:
    """Return the slopes of least log loss, for unseen scores and their targets of ±1.

    The weights should add up to the number of independent rows.
    """
    scores = _with_all_classes(scores)
    truth = _with_all_classes(targets)
    # As in Platt's method, one more row of each class keeps a perfect fit from being certain.
    count = weights.sum()
    classes = truth.shape[1]
    truth = (count * np.eye(classes)[truth.argmax(axis=1)] + 1) / (count + classes)
    pieces = range(len(KNOTS) - 1)

    def objective(logs: Array) -> tuple[float, Array]:
        logged = log_softmax(_logits(np.exp(logs), scores), axis=1)
        steps = np.diff(logs)
        excess = weights[:, None] * (np.exp(logged) - truth)
        gradient = np.exp(logs) * [np.vdot(excess, _piece(scores, i)) for i in pieces]
        gradient -= 2 * SMOOTHNESS * np.diff(steps, prepend=0, append=0)
        return SMOOTHNESS * steps @ steps - weights @ np.sum(truth * logged, axis=1), gradient

    start = np.ones(len(pieces))
    bounds = [(-5, 5)] * len(pieces)
    options = {"ftol": 1e-14, "gtol": 1e-9}
    return np.exp(minimize(objective, start, jac=True, bounds=bounds, options=options).x)
