"""What follows from a certified model: its labels, and the error of any other predictions.

If |f̃ - f| <= ε, then |g - f| lies within |g - f̃| ± ε, by the triangle inequality.
"""

from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context

import numpy as np

from trueridge._arrays import UNIT, Array
from trueridge._proof.certificate import round_up
from trueridge._proof.rounding import MARGIN, norm


@dataclass(frozen=True, repr=False, eq=False)
class Audit:
    """Proven bounds on the distance from some predictions to the exact ridge solution's.

    They are in the units of y, and say nothing of the distance to the truth.

    Attributes
    ----------
    lower, upper : ndarray of shape (n_queries,) or (n_queries, n_targets)
        For each prediction.
    rms_lower, rms_upper : float or ndarray of shape (n_targets,)
        For the root mean square over the queries.
    """

    lower: Array
    upper: Array

    @classmethod
    @np.errstate(over="ignore")
    def of(cls, predictions: Array, certified: Array, bound: Array) -> "Audit":
        """Compare with certified predictions and their bound, rounding outwards."""
        gap = np.abs(predictions - certified)
        # Making doubles of the predictions, the gap and the last step each round once.
        error = (bound + 4 * UNIT * (np.abs(predictions) + np.abs(certified))) * (1 + 8 * UNIT)
        return cls(np.maximum(gap - error, 0.0), gap + error)

    @property
    def rms_lower(self) -> float | Array:
        return _root_mean_square(self.lower) / MARGIN

    @property
    def rms_upper(self) -> float | Array:
        return _root_mean_square(self.upper) * MARGIN

    def __repr__(self) -> str:
        if np.isinf(self.upper).all():
            return "Nothing is proven: the exact model's own bound is infinite."
        lines = [f"Distance from the exact model at {len(self.upper):,} points, in the units of y:"]
        for name, lows, highs in (
            ("largest", self.lower.max(axis=0), self.upper.max(axis=0)),
            ("root mean square", self.rms_lower, self.rms_upper),
        ):
            pairs = zip(np.ravel(lows), np.ravel(highs), strict=True)
            ranges = ", ".join(f"{_round_down(low)} to {round_up(high)}" for low, high in pairs)
            lines.append(f"  {name}: {ranges}")
        lines.append("This is the error of the approximation, not the distance to the truth.")
        return "\n".join(lines)


def distance_of_sum(found: Array, rounding: Array | float, certified: Array, bound: Array) -> Array:
    """Bound the root mean square distance from exact of a model, however it is batched.

    `found` is one evaluation of it. That and any other are within `rounding` of its real values.
    """
    return np.asarray(Audit.of(found, certified, bound + 2 * rounding).rms_upper)


def certain_labels(scores: Array, bound: Array, rounding: Array) -> Array:
    """Tell where the highest score is the exact model's too, however `predict` is batched.

    Scores from two batches differ by at most twice their rounding. A vector of scores is for two
    classes, and its sign gives the label.
    """
    margin = np.maximum(bound, 2 * rounding)
    if scores.ndim == 1:
        return np.asarray(np.abs(scores) > margin)
    top = np.arange(len(scores)), scores.argmax(axis=1)
    least = scores[top] - margin[top]
    most = scores + margin
    most[top] = -np.inf
    # Rounding is monotonic, so a strict inequality between rounded sums holds unrounded.
    return np.asarray(least > most.max(axis=1))


def _root_mean_square(values: Array) -> float | Array:
    with np.errstate(invalid="ignore", over="ignore"):
        sizes = norm(values.reshape(len(values), -1)) / np.sqrt(len(values))
    sizes = np.where(np.isnan(sizes), np.inf, sizes)  # infinity over infinity
    return float(sizes[0]) if values.ndim == 1 else sizes


def _round_down(value: float) -> str:
    """Write three digits of a lower bound, never more than it is."""
    return f"{float(Context(3, ROUND_FLOOR).create_decimal_from_float(float(value))):.3g}"
