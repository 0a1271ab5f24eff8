"""The trial fit: it tunes on some rows and is scored on others, before the fit on them all."""

import warnings
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from trueridge._arrays import Array
from trueridge._cli.options.compute import ComputeOptions
from trueridge._cli.options.model import LearnOptions, ModelOptions
from trueridge._cli.training.scores import Predictions, scores
from trueridge._cli.training.splits import Dataset, TrialSplit
from trueridge._encoding.preprocessing import Preprocessing
from trueridge._estimators.approximate.path import DoubtfulScoreWarning, ridge_path
from trueridge._estimators.exact.base import ExactEstimator
from trueridge._held_out.copies import merge_copies
from trueridge._models.table import TableModel
from trueridge._models.validation import Validation
from trueridge._proof.problem import Problem
from trueridge._proof.trend import Trend
from trueridge._tuning.curves import ALIKE
from trueridge._tuning.stages import QUICK

Options = TypeVar("Options", ModelOptions, LearnOptions)


@dataclass(frozen=True, eq=False)
class Trial(Generic[Options]):
    """The result of a trial. With no rows held out, it has no validation.

    `options` has the tuned values filled in. Each of `searches` is a table of candidates
    in the form of `cv_results_`.
    """

    options: Options
    searches: tuple[dict[str, Array], ...] = ()
    validation: Validation | None = None
    actual: Array | None = None
    predicted: Array | None = None
    bounds: Array | None = None


def run_trial(
    sample: Dataset,
    split: TrialSplit,
    options: ModelOptions,
    compute: ComputeOptions,
    preprocessing: Preprocessing,
) -> Trial[ModelOptions]:
    """Tune what is left to tune, and score the targets."""
    labels = sample.labels
    spread = _spread(sample)
    # In units of their spread, several targets have an equal say in the tuning.
    scaled = sample if labels else replace(sample, y=sample.y / spread)
    rows = scaled.take(split.trial)
    model = None
    if not options.tunes:
        trial = Trial(options, ())
    elif options.method == "exact":
        model = compute.configure(options.search_estimator(labels=bool(labels)))
        trial = _trial_from_search(model.fit(rows.X, rows.y, rows.weights, rows.groups), options)
    else:
        trial = _tune_approximation(scaled, split.trial, options, compute)
    if not len(split.held_out):
        return trial
    if model is None:
        model = compute.configure(trial.options.estimator(labels=bool(labels), trial=True))
        model.fit(rows.X, rows.targets(options), rows.weights)
    return _validated(trial, TableModel(model, preprocessing), sample, split, unit=spread)


def _validated(
    trial: Trial[ModelOptions],
    model: TableModel,
    sample: Dataset,
    split: TrialSplit,
    unit: Array,
) -> Trial[ModelOptions]:
    """Score a model of the trial's rows on the held-out rows. It predicts multiples of `unit`."""
    held_out = sample.take(split.held_out)
    errors: tuple[tuple[float, ...], ...] = ()
    predicted = model.predict_encoded(held_out.X)
    if not sample.labels:
        predicted = predicted * unit
        sizes = np.sort(np.abs(held_out.y - predicted).reshape(len(predicted), -1).T)
        errors = tuple(map(tuple, sizes.tolist()))
    found = scores(model.targets, held_out, Predictions(predicted), known=sample.take(split.trial))
    validation = Validation(len(split.held_out), len(split.trial), found, sample.split, errors)
    return replace(trial, validation=validation, actual=held_out.y, predicted=predicted)


def _spread(sample: Dataset) -> Array:
    if sample.labels:
        return np.ones(1)
    y = sample.y.reshape(len(sample.y), -1)
    spread = Problem(y, sample.weights, np.zeros(y.shape[1]), Trend(constant=True)).spread()
    return np.where(spread > 0, spread, 1.0)


def _rounded(value: float) -> float:
    """Keep three digits, so that the value as printed fits the very same model."""
    return float(f"{value:.3g}")


def _trial_from_search(
    search_estimator: ExactEstimator, options: ModelOptions
) -> Trial[ModelOptions]:
    if options.tunes_gamma:
        options = replace(options, gamma=_rounded(float(np.asarray(search_estimator.gamma_))))
    if options.alpha is None:
        options = replace(options, alpha=_rounded(float(search_estimator.alpha_)))
    return Trial(options, (search_estimator.cv_results_,))


def _tune_approximation(
    sample: Dataset, order: Array, options: ModelOptions, compute: ComputeOptions
) -> Trial[ModelOptions]:
    """Take gamma from the exact model of a few rows, and alpha from the approximation's path."""
    searches: tuple[dict[str, Array], ...] = ()
    if options.tunes_gamma:
        few = sample.take(order[:QUICK])
        search_estimator = compute.configure(options.search_estimator()).fit(
            few.X, few.targets(options), few.weights, few.groups
        )
        pilot = _trial_from_search(search_estimator, options)
        options = replace(options, gamma=pilot.options.gamma)
        searches = pilot.searches
    if options.alpha is not None:
        return Trial(options, searches)
    # A path decomposes a matrix as large as the features or the rows, whichever are fewer.
    narrow = options.width(sample.X.shape[1]) <= 2 * QUICK
    rows = sample.take(order if narrow else order[: 2 * QUICK])
    alphas = rows.weights.sum() * 10 ** (np.arange(-33, 7) / 3)
    estimator = compute.configure(options.estimator())
    y = rows.targets(options)
    y, weights, _ = merge_copies(rows.by_copies().units, y.reshape(len(y), -1), rows.weights)
    with warnings.catch_warnings(action="ignore", category=DoubtfulScoreWarning):
        path = ridge_path(estimator, rows.X, y, alphas, weights)
    sound = ~path.doubtful | path.doubtful.all()
    alphas = alphas[sound]
    errors = path.loo[sound].mean(axis=1)
    alpha = alphas[errors <= errors.min() * (1 + ALIKE)].max()
    results = {
        "scaling": np.full(len(alphas), "none"),
        "gamma": np.full(len(alphas), options.gamma or np.nan),
        "alpha": alphas,
        "n_samples": np.full(len(alphas), len(rows.X)),
        "kind": np.full(len(alphas), "exact"),
        "chosen": alphas == alpha,
    } | dict.fromkeys(("mse", "mse_lower", "mse_upper"), errors)
    return Trial(replace(options, alpha=_rounded(alpha)), (*searches, results))
