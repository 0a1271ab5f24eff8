"""The trial fit: it tunes on some rows and is scored on others, before the fit on them all."""

from dataclasses import dataclass, replace

import numpy as np

from trueridge._arrays import Array
from trueridge._certify.problem import Problem
from trueridge._cli.machine import Machine
from trueridge._cli.recipe import Recipe
from trueridge._estimators.path import ridge_path
from trueridge._estimators.tuned import TunedEstimator
from trueridge._io.preprocessing import TrainingSet
from trueridge._io.table_model import Score, Validation, decoded
from trueridge._tuning.curves import ALIKE
from trueridge._tuning.stages import QUICK

MOST_HELD_OUT = 5000
ENOUGH_ROWS = 20_000
"""A search costs several fits, so the trial takes so many rows, or a quarter if that is more."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows to fit. `y` holds labels, or numbers of shape (n,) or (n, targets)."""

    X: Array
    y: Array
    weights: Array
    labels: tuple[str, ...]

    @classmethod
    def of(cls, training: TrainingSet) -> "Sample":
        weights = np.ones(len(training.X)) if training.weights is None else training.weights
        return cls(training.X, np.asarray(training.y), weights, training.preprocessing.labels)

    def take(self, rows: Array) -> "Sample":
        rows = np.sort(rows)
        return Sample(self.X[rows], self.y[rows], self.weights[rows], self.labels)

    def targets(self, recipe: Recipe) -> Array:
        """Return y as the recipe's estimator takes it."""
        if self.labels and recipe.method != "exact":
            return np.where(self.y[:, None] == np.array(self.labels), 1.0, -1.0)
        return self.y


@dataclass(frozen=True, eq=False)
class Split:
    """Row numbers, in random order."""

    trial: Array
    held_out: Array

    @classmethod
    def of(cls, sample: Sample, seed: int) -> "Split":
        """Hold out a fifth, but never the only row of a class."""
        order = np.random.default_rng(seed).permutation(np.flatnonzero(sample.weights))
        count, first = min(len(order) // 5, MOST_HELD_OUT), order[:0]
        if sample.labels:
            _, first = np.unique(sample.y[order], return_index=True)
            order = np.concatenate([order[first], np.delete(order, first)])
        boundary = max(len(order) - count, len(first))
        return cls(order[: min(boundary, max(ENOUGH_ROWS, len(order) // 4))], order[boundary:])


@dataclass(frozen=True, eq=False)
class Curve:
    """Cross-validated squared errors along the alphas. Gamma is NaN if the kernel has none."""

    gamma: float
    rows: int
    alphas: Array
    errors: Array


@dataclass(frozen=True, eq=False)
class Trial:
    """`recipe` has the tuned values filled in. With no rows held out, there is no validation."""

    recipe: Recipe
    curves: tuple[Curve, ...]
    validation: Validation | None = None
    actual: Array | None = None
    predicted: Array | None = None


def run_trial(
    sample: Sample, split: Split, recipe: Recipe, machine: Machine, names: tuple[str, ...]
) -> Trial:
    """Tune what is left to tune, and score the targets, which have the given names."""
    labels, spread = sample.labels, _spread(sample)
    # In units of their spread, several targets have an equal say in the tuning.
    scaled = sample if labels else replace(sample, y=sample.y / spread)
    rows, model = scaled.take(split.trial), None
    if not recipe.tunes:
        trial = Trial(recipe, ())
    elif recipe.method == "exact":
        model = machine.assign(recipe.searcher(labels=bool(labels)))
        trial = _searched(model.fit(rows.X, rows.y, rows.weights), recipe)
    else:
        trial = _tune_approximation(scaled, split.trial, recipe, machine)
    if not len(split.held_out):
        return trial
    if model is None:
        model = machine.assign(trial.recipe.estimator(labels=bool(labels), trial=True))
        model.fit(rows.X, rows.targets(recipe), rows.weights)
    held_out = sample.take(split.held_out)
    predicted = decoded(model, held_out.X, labels)
    predicted = predicted if labels else predicted * spread
    scores = _scores(sample.take(split.trial), held_out, predicted, names)
    validation = Validation(len(split.held_out), len(split.trial), scores)
    return replace(trial, validation=validation, actual=held_out.y, predicted=predicted)


def _spread(sample: Sample) -> Array:
    if sample.labels:
        return np.ones(1)
    y = sample.y.reshape(len(sample.y), -1)
    spread = Problem(y, sample.weights, np.zeros(y.shape[1]), intercept=True).spread()
    return np.where(spread > 0, spread, 1.0)


def _rounded(value: float) -> float:
    """Keep three digits, so that the value as printed fits the very same model."""
    return float(f"{value:.3g}")


def _searched(searcher: TunedEstimator, recipe: Recipe) -> Trial:
    if recipe.tunes_gamma:
        recipe = replace(recipe, gamma=_rounded(float(np.asarray(searcher.gamma_))))
    if recipe.alpha is None:
        recipe = replace(recipe, alpha=_rounded(float(searcher.alpha_)))
    results, curves = searcher.cv_results_, []
    keys = np.column_stack([np.nan_to_num(results["gamma"]), results["n_samples"]])
    for key in np.unique(keys, axis=0):
        (own,) = np.nonzero((keys == key).all(axis=1))
        gamma = float(results["gamma"][own[0]])
        curves.append(Curve(gamma, int(key[1]), results["alpha"][own], results["mse"][own]))
    return Trial(recipe, tuple(curves))


def _tune_approximation(sample: Sample, order: Array, recipe: Recipe, machine: Machine) -> Trial:
    """Take gamma from the exact model of a few rows, and alpha from the approximation's path."""
    curves: tuple[Curve, ...] = ()
    if recipe.tunes_gamma:
        few = sample.take(order[:QUICK])
        searcher = machine.assign(recipe.searcher()).fit(few.X, few.targets(recipe), few.weights)
        pilot = _searched(searcher, recipe)
        recipe, curves = replace(recipe, gamma=pilot.recipe.gamma), pilot.curves
    if recipe.alpha is not None:
        return Trial(recipe, curves)
    # A path decomposes a matrix as large as the features or the rows, whichever are fewer.
    narrow = recipe.width(sample.X.shape[1]) <= 2 * QUICK
    rows = sample.take(order if narrow else order[: 2 * QUICK])
    alphas = rows.weights.sum() * 10 ** (np.arange(-33, 7) / 3)
    estimator = machine.assign(recipe.estimator())
    path = ridge_path(estimator, rows.X, rows.targets(recipe), alphas, rows.weights)
    errors = path.loo.reshape(len(alphas), -1).mean(axis=1)
    alpha = alphas[errors <= errors.min() * (1 + ALIKE)].max()
    curve = Curve(np.nan if recipe.gamma is None else recipe.gamma, len(rows.X), alphas, errors)
    return Trial(replace(recipe, alpha=_rounded(alpha)), (*curves, curve))


def _scores(
    trained: Sample, held_out: Sample, predicted: Array, names: tuple[str, ...]
) -> tuple[Score, ...]:
    def mean(losses: Array) -> Array:
        return np.atleast_1d(np.average(losses, axis=0, weights=held_out.weights))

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
