"""Conformal intervals: a quantile of unseen residuals, each divided by a local scale.

The scale has two factors. One grows where the training rows are sparse. The other is regressed on
the kernel's features and on the prediction, and follows the noise.
"""

from dataclasses import dataclass
from fractions import Fraction
from math import ceil

import numpy as np
from scipy import linalg

from trueridge._arrays import Array, Rows, spans
from trueridge._factors.detrended import members
from trueridge._held_out.predictions import Unseen
from trueridge._proof.problem import Problem
from trueridge._system.resources import Resources
from trueridge._uncertainty.optimism import independent_rows, optimism
from trueridge._warnings import warn
from trueridge.kernels._base import Kernel
from trueridge.kernels._custom import Precomputed
from trueridge.kernels._gram import Gram

LANDMARKS = 256
KNOTS = 8
FOLDS = 5

PENALTIES = 10.0 ** np.arange(3, -2, -1)
"""The regression's penalty is chosen among these."""

POWERS = 0.15, 0.5
"""The scale grows as a power of the landmarks' predictive variance, within this range."""

FLOOR = 0.3
"""This fraction of the scale is added to a residual's size, so that a tiny one counts little."""

PASSES = 2
"""The regression is repeated so often, each time with the floor of the last scale."""


class InfiniteIntervalWarning(UserWarning):
    """Too few rows were held out for the coverage that is asked for."""


def conformal_quantile(scores: Array, coverage: float) -> Array:
    """Return, for each row of sorted scores, one that a new score stays under with this chance.

    A new score is equally likely to take each rank among the old ones.
    """
    count = scores.shape[1]
    rank = ceil((count + 1) * Fraction(str(coverage)))
    if rank <= count:
        return np.asarray(scores[:, rank - 1])
    warn(
        f"The intervals are infinite, because {count:,} unseen rows can vouch for a coverage "
        f"of at most {count}/{count + 1}. Fit more rows, or ask for less than {coverage}.",
        InfiniteIntervalWarning,
    )
    return np.full(len(scores), np.inf)


@dataclass(frozen=True, eq=False)
class Landmarks:
    """A few training rows, on which a small Gaussian process stands in for the whole."""

    centres: Rows
    eigenvalues: Array
    """The positive ones of their kernel matrix."""
    eigenvectors: Array
    noise: float
    """The variance of a typical observation."""

    def describe(self, kernel: Kernel, Z: Rows) -> tuple[Array, Array]:
        """Return the points' kernel values in the eigenvectors' basis, and their noisy variance."""
        values = kernel.block(Z, self.centres) @ self.eigenvectors
        if isinstance(kernel, Precomputed):  # it has no k(z, z)
            return values, np.full(len(values), self.noise)
        left = kernel.diagonal(Z) - np.sum(self.solved(values) * values, axis=1)
        return values, np.maximum(left, 0.0) + self.noise

    def solved(self, values: Array) -> Array:
        return np.asarray(values / (self.eigenvalues + self.noise))

    def features(self, values: Array) -> Array:
        """Return Nyström features, whose squares add up to about 1 at a landmark."""
        diagonal = self.eigenvalues.sum() / len(self.eigenvectors)
        return np.asarray(values / np.sqrt(self.eigenvalues) / np.sqrt(diagonal))


@dataclass(frozen=True, eq=False)
class LocalScale:
    """One target's local scale, and its unseen residuals over that scale."""

    power: float
    densest: float
    """The least logarithm of a variance at an unseen row. No errors vouch for less than that."""
    sparsest: float
    """The largest logarithm of a variance on the training rows. Beyond it, the power is 1/2."""
    knots: Array
    """The predictions between which the scale's logarithm is linear."""
    coefficients: Array
    limits: Array
    """The regression is held within the range that it had on the training rows."""
    scores: Array
    """In increasing order."""

    @staticmethod
    def of(
        features: Array,
        sparsity: Array,
        prediction: Array,
        sizes: Array,
        weights: Array,
        folds: Array,
    ) -> "LocalScale":
        """Learn from the residuals' sizes. Each is scored by a regression on the other folds.

        A row's prediction must not give away its own residual.
        """
        relative = sizes / (sizes.mean() or 1.0)
        centred = sparsity - sparsity.mean()
        slope = centred @ np.log(relative + FLOOR) / (centred @ centred + 1e-9)
        power = float(np.clip(slope, *POWERS))
        relative = relative / np.exp(power * centred)

        knots = knots_of(prediction)
        fitted, coefficients = _cross_fit(_design(features, prediction, knots), relative, folds)
        # The likelihood of Laplace's distribution, with the common factor maximised out.
        common = np.mean(relative[:, None] / np.exp(fitted), axis=0)
        best = np.argmin(np.exp(fitted.mean(axis=0)) * common)
        scores = _ranked(sizes / np.exp(power * sparsity + fitted[:, best]), weights)
        limits = np.quantile(fitted[:, best], [0, 1])
        ends = float(sparsity.min()), float(sparsity.max())
        return LocalScale(power, *ends, knots, coefficients[:, best].copy(), limits, scores)

    def at(self, features: Array, sparsity: Array, prediction: Array) -> Array:
        fitted = _design(features, prediction, self.knots) @ self.coefficients
        sparsity = np.maximum(sparsity, self.densest)
        beyond = (0.5 - self.power) * np.maximum(sparsity - self.sparsest, 0.0)
        return np.asarray(np.exp(self.power * sparsity + beyond + np.clip(fitted, *self.limits)))


def knots_of(predictions: Array) -> Array:
    return np.unique(np.quantile(predictions, np.linspace(0.01, 0.99, KNOTS)))


def _ranked(scores: Array, weights: Array) -> Array:
    """Sort the scores, and raise each to the weighted quantile of its rank if that is larger.

    A weight may say how often a row occurs, or how precise it is. The intervals hold either way.
    """
    order = np.argsort(scores)
    reached = np.cumsum(weights[order] / weights.mean())
    weighted = np.searchsorted(reached, np.arange(len(scores)) + 0.5)
    return np.asarray(scores[order][np.maximum(np.arange(len(scores)), weighted)])


def _design(features: Array, prediction: Array, knots: Array) -> Array:
    """Append a constant, and a ramp between each two knots."""
    ramps = (np.interp(prediction, knots[i : i + 2], [-0.5, 0.5]) for i in range(len(knots) - 1))
    return np.column_stack([features, np.ones(len(features)), *ramps])


def _cross_fit(design: Array, sizes: Array, folds: Array) -> tuple[Array, Array]:
    """Regress the sizes' logarithms, once for each penalty.

    Return each row's fit by the other folds, and the mean of the folds' coefficients.
    """
    gram = design.T @ design
    held_out = members(folds)
    fitted = np.empty((len(sizes), len(PENALTIES)))
    mean = np.zeros((len(gram), len(PENALTIES)))
    for held in held_out:
        others = gram - (part := design[held]).T @ part
        factors = [linalg.cho_factor(others + each * np.eye(len(gram))) for each in PENALTIES]
        logs = np.zeros(fitted.shape)
        for _ in range(PASSES):
            targets = logs + np.log(sizes[:, None] / np.exp(logs) + FLOOR)
            targets[held] = 0.0
            solutions = np.column_stack([*map(linalg.cho_solve, factors, targets.T @ design)])
            logs = np.clip(design @ solutions, -30, 30)
        fitted[held] = logs[held]
        mean += solutions / len(held_out)
    return fitted, mean


@dataclass(frozen=True, eq=False)
class Intervals:
    """What a model needs to put an interval around each prediction."""

    landmarks: Landmarks
    scales: tuple[LocalScale, ...]

    def half_widths(
        self, kernel: Kernel, Z: Rows, predictions: Array, coverage: float, chunk: int
    ) -> Array:
        """Return them in the shape of the predictions. They are infinite if scores are too few."""
        scores = conformal_quantile(np.array([scale.scores for scale in self.scales]), coverage)
        return np.asarray(scores * self.local_scales(kernel, Z, predictions, chunk))

    def local_scales(self, kernel: Kernel, Z: Rows, predictions: Array, chunk: int) -> Array:
        """Return each target's scale at some points, in the shape of the predictions."""
        found = np.empty(predictions.shape)
        for some in spans(len(found), chunk // max(LANDMARKS, Z.shape[1]) + 1):
            values, variance = self.landmarks.describe(kernel, Z[some])
            features = self.landmarks.features(values)
            for t, scale in enumerate(self.scales):
                found[some, t] = scale.at(features, np.log(variance), predictions[some, t])
        return found


def calibrate_intervals(
    gram: Gram,
    problem: Problem,
    unseen: Unseen,
    learnt_columns: int,
    seed: int,
    resources: Resources,
) -> Intervals:
    """Learn each target's scale, and score the unseen residuals by it.

    `learnt_columns` counts the columns for which the kernel was learnt on these rows.
    """
    rng = np.random.default_rng(seed)
    (kept,) = np.nonzero(problem.weights)
    affordable = resources.memory // (128 * (len(unseen.rows) + LANDMARKS)) + 1
    chosen = np.sort(rng.permutation(kept)[: min(LANDMARKS, affordable)])
    own = gram.take(chosen)
    eigenvalues, eigenvectors = linalg.eigh(own.block(np.s_[:], np.s_[:]), driver="evd")
    least = max(1e-9 * np.abs(eigenvalues).max(), 1e-200)
    noise = float(max(np.median(problem.alpha) / problem.weights[kept].mean(), least))
    positive = eigenvalues > least
    landmarks = Landmarks(own.centres, eigenvalues[positive], eigenvectors[:, positive], noise)

    rows = unseen.rows
    groups = unseen.groups
    X = gram.queries()
    values = np.empty((len(rows), positive.sum()))
    variance = np.empty(len(rows))
    for some in spans(len(rows), resources.chunk // max(LANDMARKS, X.shape[1]) + 1):
        values[some], variance[some] = landmarks.describe(gram.kernel, X[rows[some]])
    if not isinstance(gram.kernel, Precomputed):
        # A new row has no landmark of its own group. Removing those adds vᵀP⁻¹v to a variance.
        roots = eigenvectors / np.sqrt(np.where(positive, eigenvalues, 0.0) + noise)
        for each in members(groups[chosen]):
            near = groups[rows] == groups[chosen[each[0]]]
            v = landmarks.eigenvectors[each] @ landmarks.solved(values[near]).T
            variance[near] += np.sum(v * np.linalg.solve(roots[each] @ roots[each].T, v), axis=0)

    names, codes = np.unique(groups[rows], return_inverse=True)
    folds = (rng.permutation(len(names)) % FOLDS)[codes]
    features = landmarks.features(values)
    residuals = problem.y[rows] - unseen.predictions
    scales = []
    for distant, residual in zip(unseen.distant.T, residuals.T, strict=True):
        count = independent_rows(residual, codes) * len(kept) / len(rows)
        sizes = np.abs(residual) * optimism(count, learnt_columns)
        weights = problem.weights[rows]
        scales.append(LocalScale.of(features, np.log(variance), distant, sizes, weights, folds))
    return Intervals(landmarks, tuple(scales))
