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
from trueridge._proof.problem import Problem
from trueridge._system.resources import Resources
from trueridge._uncertainty.residuals import Unseen, members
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
class Scale:
    """One target's local scale, and its unseen residuals over that scale."""

    power: float
    knots: Array
    """The predictions between which the scale's logarithm is linear."""
    coefficients: Array
    limits: Array
    """The regression is held within the range that it had on the training rows."""
    scores: Array
    """In increasing order."""

    @staticmethod
    def of(
        features: Array, sparsity: Array, prediction: Array, sizes: Array, folds: Array
    ) -> "Scale":
        """Learn from the residuals' sizes. Each is scored by a regression on the other folds."""
        relative, centred = sizes / (sizes.mean() or 1.0), sparsity - sparsity.mean()
        slope = centred @ np.log(relative + FLOOR) / (centred @ centred + 1e-9)
        power = float(np.clip(slope, *POWERS))
        relative = relative / np.exp(power * centred)

        knots = np.unique(np.quantile(prediction, np.linspace(0.01, 0.99, KNOTS)))
        fitted, coefficients = _cross_fit(_design(features, prediction, knots), relative, folds)
        # The likelihood of Laplace's distribution, with the common factor maximised out.
        common = np.mean(relative[:, None] / np.exp(fitted), axis=0)
        best = np.argmin(np.exp(fitted.mean(axis=0)) * common)
        scores = np.sort(sizes / np.exp(power * sparsity + fitted[:, best]))
        limits = np.quantile(fitted[:, best], [0, 1])
        return Scale(power, knots, coefficients[:, best].copy(), limits, scores)

    def at(self, features: Array, sparsity: Array, prediction: Array) -> Array:
        fitted = _design(features, prediction, self.knots) @ self.coefficients
        return np.asarray(np.exp(self.power * sparsity + np.clip(fitted, *self.limits)))


def _design(features: Array, prediction: Array, knots: Array) -> Array:
    """Append a constant, and a ramp between each two knots."""
    ramps = (np.interp(prediction, knots[i : i + 2], [-0.5, 0.5]) for i in range(len(knots) - 1))
    return np.column_stack([features, np.ones(len(features)), *ramps])


def _cross_fit(design: Array, sizes: Array, folds: Array) -> tuple[Array, Array]:
    """Regress the sizes' logarithms, once for each penalty.

    Return each row's fit by the other folds, and the mean of the folds' coefficients.
    """
    gram, held_out = design.T @ design, members(folds)
    fitted, mean = np.empty((len(sizes), len(PENALTIES))), np.zeros((len(gram), len(PENALTIES)))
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
    scales: tuple[Scale, ...]

    @property
    def count(self) -> int:
        """The number of residuals."""
        return len(self.scales[0].scores)

    def rank(self, coverage: float) -> int:
        """Return the place among the scores, from 1, of the one that gives this coverage."""
        return ceil((self.count + 1) * Fraction(str(coverage)))

    def half_widths(
        self, kernel: Kernel, Z: Rows, predictions: Array, coverage: float, chunk: int
    ) -> Array:
        """Return them in the shape of the predictions. They are infinite if scores are too few."""
        widths, rank = np.full(predictions.shape, np.inf), self.rank(coverage)
        if rank <= self.count:
            for some in spans(len(widths), chunk // max(LANDMARKS, Z.shape[1]) + 1):
                values, variance = self.landmarks.describe(kernel, Z[some])
                where = self.landmarks.features(values), np.log(variance)
                for t, scale in enumerate(self.scales):
                    widths[some, t] = scale.scores[rank - 1] * scale.at(
                        *where, predictions[some, t]
                    )
        return widths


def calibrate_intervals(
    gram: Gram, problem: Problem, unseen: Unseen, widening: float, seed: int, resources: Resources
) -> Intervals:
    """Learn each target's scale, and score the unseen residuals, times `widening`, by it."""
    rng, (kept,) = np.random.default_rng(seed), np.nonzero(problem.weights)
    affordable = resources.memory // (128 * (len(unseen.rows) + LANDMARKS)) + 1
    chosen = np.sort(rng.permutation(kept)[: min(LANDMARKS, affordable)])
    own = gram.take(chosen)
    eigenvalues, eigenvectors = linalg.eigh(own.block(np.s_[:], np.s_[:]), driver="evd")
    least = max(1e-9 * np.abs(eigenvalues).max(), 1e-200)
    noise = float(max(np.median(problem.alpha) / problem.weights[kept].mean(), least))
    positive = eigenvalues > least
    landmarks = Landmarks(own.centres, eigenvalues[positive], eigenvectors[:, positive], noise)

    rows, groups, X = unseen.rows, unseen.groups, gram.queries()
    values, variance = np.empty((len(rows), positive.sum())), np.empty(len(rows))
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
    features, sizes = landmarks.features(values), np.abs(problem.y[rows] - unseen.predictions)
    pairs = zip(unseen.predictions.T, widening * sizes.T, strict=True)
    scales = (Scale.of(features, np.log(variance), *pair, folds) for pair in pairs)
    return Intervals(landmarks, tuple(scales))
