"""What needs each point's whole linear predictor: covariances, and gradients of the deviation.

The equations are in docs/derivations/process.md.
"""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array, dense, spans
from trueridge._products.cpu import Cpu
from trueridge._proof.variance import Process, VarianceChecker
from trueridge.kernels._gradients import gradient


@dataclass(frozen=True, eq=False)
class Predictors:
    """A vector v for each point of a checker, which has bounded the variance of its error."""

    checker: VarianceChecker
    V: Array
    close: Array
    """For each point, whether the bound is known to be near the exact variance."""

    def covariance(self, cpu: Cpu) -> Array:
        """Equation (32). The diagonal is the checker's bound, which includes its rounding."""
        checker = self.checker
        Z = checker.points
        k = checker.kernel_columns(np.arange(len(Z)), cpu)[0]
        half = cpu.cross_tiling(checker.process.gram.kernel, Z, Z).filled()
        half += self.V.T @ (covariance_times(checker.process, self.V, cpu) - 2 * k)
        U = (half + half.T) / 2
        np.fill_diagonal(U, np.maximum(U.diagonal(), checker.variances().upper))
        return np.asarray(U)

    def variance_gradients(self, cpu: Cpu) -> Array:
        """Equation (33), of shape (points, features)."""
        process = self.checker.process
        kernel = process.gram.kernel
        X = process.gram.centres
        Z = dense(self.checker.points)
        ones = np.ones((X.shape[0] + len(Z), 1))
        total = np.zeros(Z.shape)
        for some in spans(len(Z), 64):
            own = Z[some]
            total[some] = gradient(kernel, own, own, ones[: len(own)], np.eye(len(own)))[:, :, 0]
            for part in spans(X.shape[0], 1024):
                weights = self.V[part, some].T
                total[some] -= gradient(kernel, own, dense(X[part]), ones[part], weights)[:, :, 0]
        if columns := list(process.trend.columns):
            k = self.checker.kernel_columns(np.arange(len(Z)), cpu)[0]
            multipliers = process.basis.regress(covariance_times(process, self.V, cpu) - k)
            total[:, columns] += multipliers[:-1].T
        return 2 * total


def covariance_times(process: Process, V: Array, cpu: Cpu) -> Array:
    """Return AV, where A is the covariance of the observations."""
    X = process.gram.centres
    ridge = process.alpha * V / process.weights[:, None]
    return np.asarray(cpu.evaluate(process.gram.kernel, X, X, V) + ridge)


def trend_covariance(process: Process, solved: Array, cpu: Cpu) -> Array:
    """Equation (34), for the process's own basis H. `solved` should span what A⁻¹H does."""
    H = process.basis.H
    sizes = np.linalg.norm(H, axis=0)
    V = np.linalg.solve(solved.T @ (H / sizes), solved.T).T / sizes
    half = V.T @ covariance_times(process, V, cpu)
    return np.asarray((half + half.T) / 2)
