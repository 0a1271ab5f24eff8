"""The data of a Gaussian process, as the likelihood and the solvers each need them."""

from dataclasses import dataclass, replace

import numpy as np

from trueridge._arrays import UNIT, Array
from trueridge._learn.likelihood.observations import Observations
from trueridge._models.process.prior import Covariance
from trueridge._proof.problem import Problem
from trueridge._proof.trend import Trend


@dataclass(frozen=True, eq=False)
class ProcessData:
    """Rows of positive weight. The process is that of y/scale, and its targets are y + level."""

    X: Array
    y: Array
    """Of shape (rows, targets)."""
    alpha: Array
    """For each row."""
    weights: Array
    trend: Trend
    level: Array
    scale: Array

    def extended(self, X: Array, y: Array, alpha: Array, weights: Array) -> "ProcessData":
        """Add rows, whose targets are as given. The level and the scale stay as they are."""
        return replace(
            self,
            X=np.vstack([self.X, X]),
            y=np.vstack([self.y, y - self.level]),
            alpha=np.append(self.alpha, alpha),
            weights=np.append(self.weights, weights),
        )

    def observations(self, columns: tuple[int, ...] | None) -> Observations:
        """Return the data for the likelihood of a kernel that sees these columns."""
        X = self.X if columns is None else self.X[:, list(columns)]
        H = self.trend.basis(self.X, self.trend.centre(self.X, self.weights))
        return Observations(X, self.y / self.scale, H, self.alpha, self.weights)

    def noise(self, covariance: Covariance) -> Array:
        """Return the variance of each row's noise."""
        return self.alpha / self.weights + covariance.whole.white_noise(self.X, self.weights)

    def problem(self, covariance: Covariance) -> Problem:
        """Return the ridge problem whose solution is the posterior mean, less the level."""
        noise = self.noise(covariance)
        alpha = np.full(self.y.shape[1], noise.max())
        if np.ptp(noise) == 0:
            return Problem(self.y, np.ones(len(noise)), alpha, self.trend)
        # No weight is infinite, so a row without noise gets an amount that is lost in rounding.
        lost = UNIT / 4 * covariance.signal.diagonal(self.X)
        noise = np.maximum(np.where(noise > 0, noise, lost), 1e-100 * alpha[0])
        return Problem(self.y, alpha[0] / noise, alpha, self.trend, UNIT)
