"""The problem whose solution is the exact model, and a smaller one with the same solution."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from trueridge._arrays import UNDERFLOW, UNIT, Array, read_only
from trueridge._proof.rounding import Bounds, norm, norm_bounds, total
from trueridge._proof.trend import Trend
from trueridge.kernels._gram import Gram


@dataclass(frozen=True)
class Problem:
    """Equation (1): (K + α·diag(1/w))a + Hβ = y and Hᵀa = 0, for each column of y."""

    y: Array
    """Of shape (rows, targets)."""
    weights: Array
    alpha: Array
    """One for each target."""
    trend: Trend
    weight_error: float = 0.0
    """How far the weights may be from the true ones, relatively, if they had to be computed."""

    def select(self, targets: Array) -> "Problem":
        return replace(self, y=self.y[:, targets], alpha=self.alpha[targets])

    def mean(self, values: Array) -> Array:
        """Return each column's weighted mean."""
        return total(values * (self.weights / self.weights.sum())[:, None])

    def norm(self, values: Array) -> Array:
        """Bound each column's weighted norm, √Σwv², from above."""
        return norm(values, np.sqrt(self.weights))

    def spread(self) -> Array:
        """Return each target's standard deviation, or its size if it is constant."""
        y = self.y[self.weights > 0]
        deviation = self.norm(self.y - self.mean(self.y)) / np.sqrt(self.weights.sum())
        return np.where(np.ptp(y, axis=0) > 0, deviation, np.abs(y[0]))


@dataclass(frozen=True)
class Reduction:
    """The problem with one row for each group of equal rows. All its arrays are read-only."""

    problem: Problem
    rows: Array
    """The original row that stands for each group."""
    level: Array
    """What was taken off y, and belongs to the intercept. A large one would swamp the rounding."""
    y_error: Array
    """How far merging may have moved each y, by equation (9)."""
    scatter: Bounds
    """For each target, the weighted norm of y about the means of the groups."""

    @staticmethod
    def of(gram: Gram, original: Problem, groups: Array) -> "Reduction":
        """Verify a proposal, and carry it out.

        `groups` gives each row its place in the new order, or -1 if it is to be left out. Rows
        that share a place are merged. A proposal that would change the exact model is an error.
        """
        (kept,) = np.nonzero(original.weights)
        if groups.shape != (gram.size,) or not np.array_equal(np.flatnonzero(groups >= 0), kept):
            raise ProofError("the rows kept are not exactly those of positive weight")
        groups = groups[kept]
        weights = original.weights[kept]
        rows = np.full(groups.max() + 1, -1)
        rows[groups[::-1]] = kept[::-1]
        if rows.min() < 0 or not gram.equal(kept, rows[groups]).all():
            raise ProofError("rows that differ were merged, or a place in the order is empty")

        level = weights @ original.y[kept] / weights.sum() * original.trend.constant
        y = original.y[rows] - level
        y_error = np.zeros((1, len(level)))
        error = original.weight_error
        scatter = Bounds(np.zeros(len(level)), np.zeros(len(level)))
        if len(rows) == len(kept):
            weights = original.weights[rows]
        else:
            members = sparse.csr_array((np.ones(len(kept)), (groups, np.arange(len(kept)))))
            counts = np.diff(members.indptr)
            totals = members @ weights
            whole = np.all(weights % 1 == 0) and totals.max() < 2**53
            error += 0.0 if whole else counts.max() * UNIT
            # Each group's mean is its first target plus the weighted mean of the differences.
            away = original.y[kept] - original.y[rows][groups]
            fractions = weights / totals[groups]
            terms = fractions[:, None] * away
            relative = (counts[:, None] + 3) * UNIT + 2 * error
            y_error = relative * (members @ np.abs(terms)) + UNIT * np.abs(y)
            y_error += UNDERFLOW * (members @ (np.abs(away) + 1))  # a fraction may underflow
            shift = members @ terms
            scatter = _scatter(away, shift[groups], y_error[groups], weights, original.weight_error)
            y = y + shift
            weights = totals
        y, weights, alpha = map(read_only, (y, weights, original.alpha.copy()))
        problem = Problem(y, weights, alpha, original.trend, error)
        return Reduction(problem, read_only(rows), read_only(level), read_only(y_error), scatter)


def class_weight_error(rows: int) -> float:
    """Bound the relative error of balanced weights: two sums, two quotients and a product."""
    return (2 * rows + 3) * UNIT


def _scatter(
    away: Array, shift: Array, error: Array, weights: Array, weight_error: float
) -> Bounds:
    """Bound the weighted norm of `away - shift`, where each shift is known to within `error`."""
    roots = np.sqrt(weights)
    gaps = away - shift
    error = error + UNIT * np.abs(away) + (2 * UNIT + weight_error) * np.abs(gaps)
    return norm_bounds(gaps, roots, norm(error, roots))


class ProofError(RuntimeError):
    """The checker has caught a fault in code that it does not trust."""

    def __str__(self) -> str:
        return (
            f"Nothing can be proven, because {self.args[0]}. This is a fault in trueridge or in "
            "the hardware, not in your data. Please report it."
        )
