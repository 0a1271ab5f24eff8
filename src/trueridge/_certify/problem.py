"""The problem that is certified, and the form that every bound takes."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from trueridge._arrays import UNIT, Array

MARGIN = 1 + 2.0**-16
"""Covers second-order terms, and the rounding of sums of up to 2**31 positive numbers."""

UNDERFLOW = 2.0**-1070
"""More than any one operation loses to underflow."""


@dataclass(frozen=True)
class Problem:
    """Solve (K + α·diag(1/w))a + b = y for each column of y, with Σa = 0 or else b = 0."""

    y: Array
    """Of shape (rows, targets)."""
    weights: Array
    alpha: Array
    """One for each target."""
    intercept: bool
    y_error: Array | None = None
    """How far each y may be from the true one, when rows have been merged."""
    weight_error: float = 0.0
    """Likewise for the weights, relatively."""

    def select(self, targets: Array) -> "Problem":
        y_error = None if self.y_error is None else self.y_error[:, targets]
        return replace(self, y=self.y[:, targets], alpha=self.alpha[targets], y_error=y_error)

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

    def is_zero(self, coefficients: Array) -> Array:
        """Tell for which targets the data and the model are exactly zero."""
        zero = ~(self.y[self.weights > 0].any(axis=0) | coefficients.any(axis=0))
        return np.asarray(zero if self.y_error is None else zero & ~self.y_error.any(axis=0))


@dataclass(frozen=True)
class Bound:
    """|prediction(z) - exact(z)| <= reach(z)·slope + offset, for each target.

    The reach is √k(z, z), or the weighted norm of k(X, z) for a kernel given by its values.
    """

    slope: Array
    offset: Array

    @staticmethod
    def of(slope: Array, offset: Array, *, exact: Array) -> "Bound":
        """Add the margin. A NaN, which only overflow can make, proves nothing."""
        safe = (np.where(np.isnan(x), np.inf, MARGIN * x + UNDERFLOW) for x in (slope, offset))
        return Bound(*(np.where(exact, 0.0, x) for x in safe))

    def at(self, reach: Array | float) -> Array:
        """Return the bounds, with a last axis of targets."""
        with np.errstate(over="ignore"):
            bounds = np.multiply.outer(reach + UNDERFLOW, self.slope) + self.offset
        # A bound exceeds the rounding of its prediction, which past this may have overflowed.
        return np.where(bounds < 1e290, bounds, np.inf)


@dataclass(frozen=True)
class Verdict:
    """What a certifier found of some coefficients."""

    intercept: Array
    """The intercept that goes with them; the bound is for the two together."""
    residual: Array
    """What the solver should remove next. In the primal, it is the gradient."""
    bound: Bound
    floor: Bound
    """What would remain of the bound if the residual were zero."""
    rounding: Bound
    """The part of the floor that `predict` itself causes."""


class Certifier(Protocol):
    """Judges coefficients, and takes nothing else from whoever found them."""

    reach: float
    """The largest reach in the training set."""

    def judge(self, problem: Problem, coefficients: Array, leeway: Array | float = 0.0) -> Verdict:
        """To save time, the floor may be higher than it need be, by about `leeway`."""

    def sharpen(self) -> bool:
        """From now on, lower the floor at a higher cost. Return False if there is no way to."""


def norm(values: Array, scale: Array | None = None) -> Array:
    """Bound the norm of each column of diag(scale) @ values, safely from underflow."""
    if scale is not None:
        return norm(np.abs(values) * scale[:, None] + UNDERFLOW * (values != 0))
    largest = np.abs(values).max(axis=0)
    ratios = values / np.where(largest > 0, largest, 1.0)
    return np.asarray(largest * np.sqrt(np.einsum("ij,ij->j", ratios, ratios)))


def total(values: Array) -> Array:
    """Sum each column almost exactly, however much its values cancel."""
    # Rounded to a grid this coarse, the values add up exactly in any order.
    _, exponent = np.frexp(np.abs(values).sum(axis=0))
    rounder = np.ldexp(1.5, exponent + 1)
    coarse = (values + rounder) - rounder
    return np.asarray(coarse.sum(axis=0) + (values - coarse).sum(axis=0))


def total_error(values: Array, found: Array) -> Array:
    """Bound the error of `found = total(values)`. Each remainder is under 4u·Σ|values|."""
    return np.asarray(UNIT * np.abs(found) + 4 * (len(values) * UNIT) ** 2 * np.abs(values).sum(0))
