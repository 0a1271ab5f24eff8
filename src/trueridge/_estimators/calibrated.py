"""Calibrates a fitted model on rows that it did not see, and gives its intervals."""

from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from trueridge._arrays import Array
from trueridge._estimators.inputs import query_rows
from trueridge._estimators.parameters import settings_of
from trueridge._estimators.uncertain import Bounds
from trueridge._products.devices import open_device
from trueridge._solve.settings import ignore
from trueridge._system.blas import blas_threads
from trueridge._uncertainty.intervals import Intervals, calibrate_intervals
from trueridge._uncertainty.probabilities import calibrate_slopes
from trueridge._uncertainty.residuals import Unseen, predict_unseen
from trueridge.kernels._gram import Gram
from trueridge.kernels._warnings import warn

T = TypeVar("T")

OPTIMISM = 1.04
"""A kernel that was learnt on the same rows leaves their residuals about this much too small."""


def _unseen(model: Any, groups: Array | None, most_inverted: int) -> Unseen:
    kernel, settings = model._model.kernel, settings_of(model, ignore)
    with open_device(model.backend, model._resources) as device:
        return predict_unseen(
            kernel, model.X_fit_, model._problem, groups, most_inverted, settings, device
        )


def intervals_of(
    model: Any, groups: Array | None, most_inverted: int, *, learnt: bool
) -> Intervals:
    """Calibrate an exact regressor, by leave-one-out if it has at most so many rows."""
    unseen, gram = _unseen(model, groups, most_inverted), Gram.of(model._model.kernel, model.X_fit_)
    with blas_threads(1):  # these matrices are small
        seed, widening = settings_of(model, ignore).seed, OPTIMISM if learnt else 1.0
        return calibrate_intervals(gram, model._problem, unseen, widening, seed, model._resources)


def slopes_of(model: Any, groups: Array | None, most_inverted: int) -> Array:
    """Likewise calibrate the probabilities of an exact classifier."""
    unseen, problem = _unseen(model, groups, most_inverted), model._problem
    weights = problem.weights[unseen.rows]
    weights = weights / weights.sum() * len(np.unique(unseen.groups[unseen.rows]))
    with blas_threads(1):
        return calibrate_slopes(unseen.predictions, problem.y[unseen.rows], weights)


def require_calibration(calibration: T | None, method: str) -> T:
    if calibration is None:
        raise ValueError(
            f"This model comes from a file that holds no calibration for {method}. Fit it again."
        )
    return calibration


def interval(model: Any, intervals: Intervals | None, X: ArrayLike, coverage: float) -> Bounds:
    """Return the intervals around an exact regressor's predictions."""
    if not (isinstance(coverage, Real) and 0 < coverage < 1):
        raise ValueError(f"coverage must lie between 0 and 1, as 0.9 does; got {coverage!r}.")
    intervals = require_calibration(intervals, "predict_interval")
    coverage, count = float(coverage), intervals.count
    if intervals.rank(coverage) > count:
        warn(
            f"The intervals are infinite, because {count:,} unseen rows can vouch for a coverage "
            f"of at most {count}/{count + 1}. Fit more rows, or ask for less than {coverage}."
        )
    centre, kernel = model._evaluate(X), model._model.kernel
    Z, columns = query_rows(model, kernel, X), centre.reshape(len(centre), -1)
    half = model._shaped(
        intervals.half_widths(kernel, Z, columns, coverage, model._resources.chunk)
    )
    return Bounds(centre - half, centre + half)
