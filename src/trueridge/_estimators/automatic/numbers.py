"""Fits an automatic model to numbers: their scale, their trend, and their intervals."""

from dataclasses import replace
from typing import Any

import numpy as np

from trueridge._arrays import Array
from trueridge._estimators.automatic.examples import Examples
from trueridge._estimators.automatic.forecast import LaterErrors, for_the_kernel, line_of
from trueridge._estimators.automatic.members import Fitter
from trueridge._estimators.automatic.repeats import known_rows
from trueridge._estimators.automatic.scales import (
    is_skewed,
    log_scale,
    logarithm_is_better,
    with_factor,
)
from trueridge._estimators.progress import watching
from trueridge._models.automatic import SCALE_COVERAGE, AutomaticModel
from trueridge._models.maps import LogScale


def fit_numbers(
    examples: Examples, fitter: Fitter, target_scale: str, *, flat: bool
) -> tuple[AutomaticModel, Any]:
    """Return the model, without its importances, and the estimator of its one member."""
    machine = fitter.machine
    X = examples.X
    y = examples.targets.y
    weights = examples.targets.weights
    scale = _chosen_scale(examples, fitter, target_scale)
    working = examples.with_targets(scale.of(y)) if scale else examples
    forecast = None if examples.time is None else line_of(working)
    fitted = for_the_kernel(working, forecast) if forecast else working
    if scale or forecast:
        fitter = fitter.with_tol(_tightening(examples, fitted, scale))
    member = fitter.member(fitted, fitted.targets.y[:, 0] if flat else fitted.targets.y)
    inner = member.estimator._fitted
    member.estimator._adopt(inner.with_intervals(member.calibration, X.shape[1], machine))

    rows = member.unseen_rows
    unseen = member.unseen_predictions + (forecast.line(X[rows]) if forecast else 0.0)
    if forecast:
        with machine.cpu() as cpu:
            later = LaterErrors.of(working, member.learnt, fitter.settings(), cpu)
        if later:
            Z = X[later.rows]
            units = member.model.half_widths(
                Z, member.model.outputs(Z, machine), SCALE_COVERAGE, machine
            )
            forecast = later.calibrated(forecast, working.targets.y, units)
    kept = weights[:, None] > 0
    model = AutomaticModel(
        (member.model,),
        np.empty(0),
        forecast=forecast,
        scale=scale and with_factor(scale, y[rows], unseen, weights[rows]),
        floors=np.where(y.min(axis=0, where=kept, initial=np.inf) >= 0, 0.0, -np.inf),
        span=np.array(
            [X.min(0, where=kept, initial=np.inf), X.max(0, where=kept, initial=-np.inf)]
        ),
    )
    spread = examples.spread()

    def loss(truth: Array, found: Array) -> Array:
        return np.asarray(np.sum(((truth - found) / np.where(spread, spread, 1.0)) ** 2, axis=1))

    known = known_rows(examples, rows, model.means(unseen), loss)
    return replace(model, known=known), member.estimator


def _chosen_scale(examples: Examples, fitter: Fitter, asked: str) -> LogScale | None:
    y = examples.targets.y
    weights = examples.targets.weights
    if asked == "linear" or (asked == "auto" and not is_skewed(y, weights)):
        return None
    scale = log_scale(y, weights, fitter.settings().tol)
    if examples.time is not None:  # a trend must be free to pass the training targets
        scale = replace(scale, ceiling=np.full(y.shape[1], np.inf))
    if asked == "log":
        return scale
    with watching(fitter.parameters["verbose"]) as show, fitter.machine.cpu() as cpu:
        return scale if logarithm_is_better(examples, scale, fitter.settings(show), cpu) else None


def _tightening(given: Examples, fitted: Examples, scale: LogScale | None) -> float:
    """Return the factor on `tol` with which the fit meets the tolerance in the units of y."""
    wanted = given.spread() * (0.9 / (scale.typical + scale.offset) if scale else 1.0)
    own = fitted.spread()
    return float(np.min(wanted / np.where(own, own, 1.0), where=wanted * own > 0, initial=1.0))
