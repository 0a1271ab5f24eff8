"""What a likelihood is given, and what it gives."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from trueridge._arrays import Array


@dataclass(frozen=True, eq=False)
class Observations:
    """A row's variance is the kernel's, plus its alpha and its white noise over its weight."""

    X: Array
    """The columns that the kernel sees."""
    y: Array
    """Of shape (rows, targets)."""
    H: Array
    """The trend's basis. With any columns, the likelihood is the restricted one."""
    alpha: Array
    weights: Array

    def detrended(self) -> Array:
        """Return y less its least-squares trend, which has the same likelihood and rounds less."""
        if not self.H.size:
            return self.y
        basis = self.H / np.linalg.norm(self.H, axis=0)
        return np.asarray(self.y - basis @ np.linalg.lstsq(basis, self.y)[0])

    def log_density(self, energy: float, logdet: float, rows: int) -> float:
        """Return the log likelihood of so many rows, from Σ yᵀPy and the log determinants."""
        freedom = rows - self.H.shape[1]
        return float(-(energy + self.y.shape[1] * (logdet + freedom * np.log(2 * np.pi))) / 2)

    def as_noise(self, rows: int) -> float:
        """Return about the log likelihood of so many rows if y were only noise about its trend."""
        with np.errstate(divide="ignore"):
            logdet = rows * float(np.log(self.detrended().var(axis=0).mean()))
        logdet += 2 * float(np.log(np.linalg.norm(self.H, axis=0)).sum())
        return self.log_density(rows * self.y.shape[1], logdet, rows)


@dataclass(frozen=True)
class Evaluation:
    """The log likelihood at one theta. It is -inf if the covariance is not positive definite."""

    value: float
    gradient: Array
    """Zeros, unless it was asked for."""
    information: Array
    """A positive semidefinite estimate of minus the Hessian. Zeros, unless it was asked for."""

    @staticmethod
    def plain(value: float, theta: Array) -> "Evaluation":
        value = value if np.isfinite(value) else -np.inf
        return Evaluation(value, np.zeros(len(theta)), np.zeros((len(theta),) * 2))


class Likelihood(Protocol):
    """A function of theta."""

    rows: int
    """How many it covers."""

    def at(self, theta: Array, above: float = -np.inf, *, information: bool = True) -> Evaluation:
        """Derivatives are wanted only if the value is above a level."""
