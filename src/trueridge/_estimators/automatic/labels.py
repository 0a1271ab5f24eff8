"""Fits an automatic model to labels: a ridge fit to ±1, and then a step of logistic regression.

That step is a second ridge fit, with a kernel of its own. Its weights are largest where the class
is in doubt, so it attends to borders and to rare classes. The scores are the mean of the two.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from trueridge._arrays import Array
from trueridge._estimators.automatic.examples import Examples
from trueridge._estimators.automatic.local import left_out_of_cells
from trueridge._estimators.automatic.members import Fitter, Member
from trueridge._estimators.automatic.repeats import known_rows
from trueridge._models.automatic import AutomaticModel
from trueridge._uncertainty.probabilities import calibrate_offsets, probabilities

FEWEST_FOR_LOGISTIC = 100
LOGISTIC_STEPS = 300

LEAST_CHANCE = 0.005
"""No class counts as less likely than this, which keeps a surprise from dominating."""

REACHES = 1.0, 1.5, 2.0, 3.0


def fit_labels(
    examples: Examples, fitter: Fitter, labels: Array, classes: Array, factors: Array | None
) -> tuple[AutomaticModel, list[Any]]:
    """Return the model, without its importances, and the estimators of its members.

    `factors` weigh the classes. They only move the scores: a fit would take a heavy row for a
    precise one, and memorise it.
    """
    signs = examples.targets.y
    first = fitter.member(examples, labels, classes)
    members = [first]
    rows = first.unseen_rows
    scores = first.unseen_predictions
    slopes = first.calibration.slopes(scores, signs[rows])
    if examples.counts.sum() >= FEWEST_FOR_LOGISTIC:
        second = _logistic_member(examples, replace(fitter, method=first.method), first, slopes)
        members.append(second)
        # Both have held out the same rows, unless they judged differently of equal ones.
        _, shared, theirs = np.intersect1d(rows, second.unseen_rows, return_indices=True)
        scores = scores.copy()
        scores[shared] = (scores[shared] + second.unseen_predictions[theirs]) / 2
        slopes = first.calibration.slopes(scores, signs[rows])

    offsets = None
    if factors is not None:
        own = _indicators(signs[rows]) @ factors
        if not (weights := examples.targets.weights[rows] * own).any():
            raise ValueError("class_weight leaves no row with a positive weight.")
        offsets = calibrate_offsets(slopes, scores, signs[rows], weights)
        scores = scores + offsets
        slopes = first.calibration.slopes(scores, signs[rows], own)

    def loss(truth: Array, found: Array) -> Array:
        chances = np.sum(probabilities(slopes, found) * _indicators(truth), axis=1)
        losses = -np.log(np.maximum(chances, 1e-15))
        return np.asarray(losses if factors is None else losses * (_indicators(truth) @ factors))

    known = known_rows(examples, rows, scores, loss, REACHES)
    models = tuple(member.model for member in members)
    model = AutomaticModel(models, np.empty(0), classes, slopes, known=known, offsets=offsets)
    return model, [member.estimator for member in members]


def newton_step(signs: Array, chances: Array) -> tuple[Array, Array]:
    """Return targets, on the scale of the scores, and weights, from held-out probabilities.

    The Hessian of the log loss is replaced by its trace, so that all classes share one weight.
    For two classes that is exact.
    """
    # Rounding keeps the last digits from steering the kernel's descent.
    chances = np.maximum(chances.round(3), LEAST_CHANCE)
    chances /= chances.sum(axis=1, keepdims=True)
    weights = 1 - np.sum(chances**2, axis=1)
    logits = np.log(chances) + (_indicators(signs) - chances) / weights[:, None]
    centred = (logits - logits.mean(axis=1, keepdims=True)) / 2
    return centred[:, 1:] if signs.shape[1] == 1 else centred + signs[0].mean(), weights


def _logistic_member(examples: Examples, fitter: Fitter, first: Member, slopes: Array) -> Member:
    targets = examples.targets
    scores = np.zeros(targets.y.shape)
    if len(first.unseen_rows) < np.count_nonzero(targets.weights):
        with fitter.machine.device() as device:
            scores = left_out_of_cells(examples.X, targets, first.learnt, fitter.settings(), device)
    scores[first.unseen_rows] = first.unseen_predictions
    y, weights = newton_step(targets.y, probabilities(slopes, scores))
    step = examples.with_targets(y, weights * targets.weights)
    ratios = (
        first.estimator.certificate_.tolerance
        / np.maximum(step.spread(), 1e-9)
        / fitter.settings().tol
    )
    fitter = fitter.with_tol(min(0.99 * float(ratios.min()), 1.0))
    return fitter.member(step, y[:, 0] if y.shape[1] == 1 else y, steps=LOGISTIC_STEPS)


def _indicators(signs: Array) -> Array:
    """Return a column for each class. Two classes have one column of signs."""
    return np.asarray((np.hstack([-signs, signs]) if signs.shape[1] == 1 else signs) > 0)
