"""The scores of one kernel along a grid of alphas, and the rule that chooses among them."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from trueridge._arrays import Array

ALIKE = 1e-3
"""Mean squared errors within this share of each other count as the same."""

NEGLIGIBLE = 1e-8
"""So do those within this share of the target's variance, which no default fit resolves."""


class Kind(IntEnum):
    """What is known of a score, from most to least."""

    EXACT = 0
    BOUNDED = 1
    ESTIMATED = 2


@dataclass(frozen=True)
class Curve:
    """Weighted mean squared errors. All but `alphas` have shape (n_alphas, n_targets)."""

    alphas: Array
    """In increasing order."""
    mse: Array
    lower: Array
    upper: Array
    kind: Array
    eligible: Array
    """Whether the candidate may be chosen while another is."""


@dataclass(frozen=True)
class Preference:
    """Takes the best score, and among those alike the largest alpha.

    A larger alpha is both quicker to fit and farther from the rounding floor. There is one
    choice of alpha for each target, or else one for all of them together.
    """

    variance: Array
    """Of each target."""
    per_target: bool

    def pooled(self, values: Array) -> Array:
        """Turn a last axis of targets into one of choices."""
        return values if self.per_target else values.mean(axis=-1, keepdims=True)

    def allowance(self, mse: Array) -> Array:
        """Return how far from each choice's score another may be and still be alike."""
        return np.asarray(ALIKE * mse + NEGLIGIBLE * self.pooled(self.variance))

    def ranked(self, curve: Curve) -> Array:
        """Return the scores by choice, with infinity for those that cannot win."""
        mse = self.pooled(np.where(np.isnan(curve.mse), np.inf, curve.mse))
        eligible = (self.pooled(curve.eligible) == 1) & np.isfinite(mse)
        return np.where(eligible | ~eligible.any(axis=0), mse, np.inf)

    def choose(self, curve: Curve) -> Array:
        """Return the index of each choice's alpha."""
        mse = self.ranked(curve)
        best = mse.min(axis=0)
        return last_marked(mse <= best + self.allowance(best))

    def merit(self, curve: Curve) -> float:
        """Return the mean over the targets of the best that the curve offers."""
        return float(self.ranked(curve).min(axis=0).mean())

    def beats(self, merit: float, other: float) -> bool:
        """Tell whether one merit is better than another, and not merely alike."""
        return bool(merit + self.allowance(np.array(merit)).mean() < other)


def last_marked(marks: Array) -> Array:
    """Return the last marked row of each column."""
    return np.asarray(len(marks) - 1 - marks[::-1].argmax(axis=0))
