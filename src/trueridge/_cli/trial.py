"""The trial fit: it tunes on some rows and is scored on others, before the fit on them all."""

import warnings
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from trueridge._arrays import Array
from trueridge._cli.compute_options import ComputeOptions
from trueridge._cli.model_options import ModelOptions
from trueridge._encoding.preprocessing import TrainingSet
from trueridge._estimators.path import ridge_path
from trueridge._estimators.tuned import TunedEstimator
from trueridge._io.table_model import Score, Validation, predict_targets
from trueridge._proof.problem import Problem
from trueridge._tuning.copies import first_copies, keeps_together, merge_copies
from trueridge._tuning.curves import ALIKE
from trueridge._tuning.stages import QUICK

MAX_HELD_OUT = 5000
ENOUGH_ROWS = 20_000
"""A search costs several fits, so the trial takes this many rows, or a quarter if that is more."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows to fit. `y` holds labels, or numbers of shape (n,) or (n, targets)."""

    X: Array
    y: Array
    weights: Array
    labels: tuple[str, ...]

    @classmethod
    def of(cls, training: TrainingSet) -> "Dataset":
        weights = np.ones(len(training.X)) if training.weights is None else training.weights
        return cls(training.X, np.asarray(training.y), weights, training.preprocessing.labels)

    def take(self, rows: Array) -> "Dataset":
        rows = np.sort(rows)
        return Dataset(self.X[rows], self.y[rows], self.weights[rows], self.labels)

    def representatives(self) -> Array:
        """Return the row that stands for each row, where equal rows are to be kept together."""
        y = 1.0 * (self.y[:, None] == np.array(self.labels)) if self.labels else self.y
        first = first_copies(self.X, self.weights)
        together = keeps_together(first, y.reshape(len(y), -1), self.weights, folds=5)
        return first if together else np.arange(len(first))

    def targets(self, options: ModelOptions) -> Array:
        """Return y in the form that the chosen method takes."""
        if self.labels and options.method != "exact":
            return np.where(self.y[:, None] == np.array(self.labels), 1.0, -1.0)
        return self.y


@dataclass(frozen=True, eq=False)
class Split:
    """The indices of the trial's rows and of the held-out rows, each in random order."""

    trial: Array
    held_out: Array

    @classmethod
    def of(cls, sample: Dataset, seed: int) -> "Split":
        """Hold out a fifth, but never the only row of a class. Equal rows stay together."""
        order = np.random.default_rng(seed).permutation(np.flatnonzero(sample.weights))
        stands_for = sample.representatives()
        rows, order = order, order[stands_for[order] == order]
        count, first = min(len(order) // 5, MAX_HELD_OUT), order[:0]
        if sample.labels:
            _, first = np.unique(sample.y[order], return_index=True)
            order = np.concatenate([order[first], np.delete(order, first)])
        boundary = max(len(order) - count, len(first))
        parts = order[: min(boundary, max(ENOUGH_ROWS, len(order) // 4))], order[boundary:]
        copies = rows[stands_for[rows] != rows]
        return cls(*(np.append(part, copies[np.isin(stands_for[copies], part)]) for part in parts))


@dataclass(frozen=True, eq=False)
class Trial:
    """The result of a trial. With no rows held out, it has no validation.

    `options` has the tuned values filled in. Each of `searches` is a table of candidates
    in the form of `cv_results_`.
    """

    options: ModelOptions
    searches: tuple[dict[str, Array], ...]
    validation: Validation | None = None
    actual: Array | None = None
    predicted: Array | None = None


def run_trial(
    sample: Dataset,
    split: Split,
    options: ModelOptions,
    compute: ComputeOptions,
    names: tuple[str, ...],
) -> Trial:
    """Tune what is left to tune, and score the targets, which have the given names."""
    labels, spread = sample.labels, _spread(sample)
    # In units of their spread, several targets have an equal say in the tuning.
    scaled = sample if labels else replace(sample, y=sample.y / spread)
    rows, model = scaled.take(split.trial), None
    if not options.tunes:
        trial = Trial(options, ())
    elif options.method == "exact":
        model = compute.configure(options.search_estimator(labels=bool(labels)))
        trial = _trial_from_search(model.fit(rows.X, rows.y, rows.weights), options)
    else:
        trial = _tune_approximation(scaled, split.trial, options, compute)
    if not len(split.held_out):
        return trial
    if model is None:
        model = compute.configure(trial.options.estimator(labels=bool(labels), trial=True))
        model.fit(rows.X, rows.targets(options), rows.weights)
    held_out = sample.take(split.held_out)
    predicted = predict_targets(model, held_out.X, labels)
    predicted = predicted if labels else predicted * spread
    scores = _scores(sample.take(split.trial), held_out, predicted, names)
    validation = Validation(len(split.held_out), len(split.trial), scores)
    return replace(trial, validation=validation, actual=held_out.y, predicted=predicted)


def _spread(sample: Dataset) -> Array:
    if sample.labels:
        return np.ones(1)
    y = sample.y.reshape(len(sample.y), -1)
    spread = Problem(y, sample.weights, np.zeros(y.shape[1]), intercept=True).spread()
    return np.where(spread > 0, spread, 1.0)


def _rounded(value: float) -> float:
    """Keep three digits, so that the value as printed fits the very same model."""
    return float(f"{value:.3g}")


def _trial_from_search(search_estimator: TunedEstimator, options: ModelOptions) -> Trial:
    if options.tunes_gamma:
        options = replace(options, gamma=_rounded(float(np.asarray(search_estimator.gamma_))))
    if options.alpha is None:
        options = replace(options, alpha=_rounded(float(search_estimator.alpha_)))
    return Trial(options, (search_estimator.cv_results_,))


def _tune_approximation(
    sample: Dataset, order: Array, options: ModelOptions, compute: ComputeOptions
) -> Trial:
    """Take gamma from the exact model of a few rows, and alpha from the approximation's path."""
    searches: tuple[dict[str, Array], ...] = ()
    if options.tunes_gamma:
        few = sample.take(order[:QUICK])
        search_estimator = compute.configure(options.search_estimator()).fit(
            few.X, few.targets(options), few.weights
        )
        pilot = _trial_from_search(search_estimator, options)
        options, searches = (replace(options, gamma=pilot.options.gamma), pilot.searches)
    if options.alpha is not None:
        return Trial(options, searches)
    # A path decomposes a matrix as large as the features or the rows, whichever are fewer.
    narrow = options.width(sample.X.shape[1]) <= 2 * QUICK
    rows = sample.take(order if narrow else order[: 2 * QUICK])
    alphas = rows.weights.sum() * 10 ** (np.arange(-33, 7) / 3)
    estimator = compute.configure(options.estimator())
    y = rows.targets(options)
    y, weights, _ = merge_copies(rows.representatives(), y.reshape(len(y), -1), rows.weights)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Rounding may have spoilt")
        path = ridge_path(estimator, rows.X, y, alphas, weights)
    sound = ~path.doubtful | path.doubtful.all()
    alphas, errors = alphas[sound], path.loo[sound].mean(axis=1)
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


def _scores(
    trained: Dataset, held_out: Dataset, predicted: Array, names: tuple[str, ...]
) -> tuple[Score, ...]:
    def mean(losses: Array) -> Array:
        return np.atleast_1d(np.average(losses, axis=0, weights=held_out.weights))

    measure: Literal["rmse", "error_rate"]
    if trained.labels:
        labels, codes = np.unique(trained.y, return_inverse=True)
        guesses = predicted, labels[np.bincount(codes, trained.weights).argmax()]
        measure, errors = "error_rate", [mean(held_out.y != guess) for guess in guesses]
    else:
        guesses = predicted, np.average(trained.y, axis=0, weights=trained.weights)
        measure, errors = "rmse", [np.sqrt(mean((held_out.y - guess) ** 2)) for guess in guesses]
    return tuple(
        Score(name, measure, float(error), float(baseline))
        for name, error, baseline in zip(names, *errors, strict=True)
    )
