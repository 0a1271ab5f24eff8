"""Upper bounds on a variance from a triangular solve: see docs/derivations/deviations.md.

They rest on the backward errors of Cholesky's method and of substitution, so the factor is made
here, and not by a solver.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from trueridge._arrays import UNIT, Array, read_only
from trueridge._products.cpu import Cpu
from trueridge._proof.models import SAMPLED_ROWS
from trueridge._proof.problem import ProofError
from trueridge._proof.rounding import MARGIN, norm
from trueridge._proof.variance import Process, VarianceChecker
from trueridge._system.blas import cholesky
from trueridge.kernels._base import Definiteness

SMALLEST = 1e-50
"""The roots of A's diagonal and of the noise lie from this to its inverse, far from underflow."""

_BAD_SOLVE = "a triangular solve has a larger error than substitution can have"


@dataclass(frozen=True, eq=False)
class FactorisedProcess:
    """A process with no covariates, and the Cholesky factor L of its A."""

    lower: Array
    sizes: Array
    """The root of each diagonal entry of A."""
    entry_error: float
    """The derivation's ε."""
    error: float
    """The γ of equation (36)."""
    condition: float
    """The T of equation (37)."""
    ones: Array | None
    """L⁻¹ times a column of ones, if there is an intercept."""

    @staticmethod
    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def of(process: Process, cpu: Cpu) -> "FactorisedProcess | None":
        """Return None for another kind of process, or if A may be too near to singular."""
        gram = process.gram
        if gram.definiteness is not Definiteness.PROVEN or process.trend.columns:
            return None
        n = gram.size
        noise = process.alpha / process.weights
        squares = gram.magnitude() ** 2 + noise
        of_entries = gram.kernel.block_error(gram.centres, gram.width)
        error = MARGIN * ((n + 8) * UNIT + of_entries + process.weight_error)
        condition = MARGIN * float(np.sum(squares / noise))
        ordinary = noise.min() >= SMALLEST**2 and squares.max() <= SMALLEST**-2
        if not (ordinary and error * condition <= UNIT**0.25):
            return None

        L = cpu.matrix(gram)
        L.flat[:: n + 1] += noise
        if not cholesky(L):
            raise ProofError("a matrix that is proven definite has no Cholesky factor")
        for i, row in enumerate(L):
            row[i + 1 :] = 0.0
        sizes = np.sqrt(squares)
        rows = np.random.default_rng(0).integers(n, size=SAMPLED_ROWS)
        plain = gram.block(rows, np.s_[:])
        plain[np.arange(len(rows)), rows] += noise[rows]
        if not np.all(np.abs(L[rows] @ L.T - plain) <= 3 * error * np.outer(sizes[rows], sizes)):
            raise ProofError("a Cholesky factor disagrees with plain NumPy's kernel matrix")
        ones = _solved(L, np.ones((n, 1))) if process.trend.constant else None
        return FactorisedProcess(read_only(L), sizes, of_entries, error, condition, ones)

    @np.errstate(over="ignore", invalid="ignore")
    def check_above(
        self, checker: VarianceChecker, points: Array, rounding: float, cpu: Cpu
    ) -> Array:
        """Give some points of this process's checker their bounds. Return how much is rounding.

        To save time, rounding may add about `rounding`·√k(z, z) to a deviation.
        """
        gamma = self.error
        prior = checker.prior[points]
        k, magnitude = checker.kernel_columns(points, cpu)
        u = t = _solved(self.lower, k)
        size_u = size_t = norm(u)
        magnitude = magnitude + SMALLEST
        further = max(checker.entry_error - self.entry_error, 0.0) / gamma
        size = np.maximum(magnitude, size_u) + further * magnitude
        if np.any(np.abs(self.lower[-1] @ u - k[-1]) > 3 * gamma * self.sizes[-1] * size):
            raise ProofError(_BAD_SOLVE)
        if (g := self.ones) is not None:
            t = u + g * ((1 - g.T @ u) / (g.T @ g))
            size_t = norm(t)

        value = prior + np.einsum("ij,ij->j", t, t - 2 * u)
        base = np.maximum(value, 0.0) + MARGIN * gamma * (size_t + size) ** 2
        crude = (base + 2 * gamma * size**2) / (1 - 2 * gamma * self.condition)
        spread = np.sqrt(self.condition * crude)  # equation (37)
        coarse = gamma * spread**2 > 1.5 * rounding * np.sqrt(prior * base)
        if coarse.any():
            spread[coarse] = np.fmin(spread[coarse], self._measured_spread(t[:, coarse]))
        upper = (base + MARGIN * gamma * (spread + size) ** 2) * (1 + 4 * UNIT)  # equation (36)
        imbalance = np.zeros(len(points))
        if g is not None:  # equation (38)
            imbalance = np.abs(g.T @ t - 1)[0] + gamma * (spread + size_t) * norm(g) + 2 * UNIT
        checker.keep_upper(points, imbalance, upper)
        return np.asarray(checker.variances().upper[points] - value)

    def _measured_spread(self, t: Array) -> Array:
        """Bound the S of equation (36) by a second solve, which finds v."""
        v = solve_triangular(self.lower, t, trans="T", lower=True, check_finite=False)
        spread = self.sizes @ np.abs(v) + SMALLEST
        if np.any(np.abs(self.lower[:, 0] @ v - t[0]) > 3 * self.error * spread):
            raise ProofError(_BAD_SOLVE)
        return np.asarray(MARGIN * (1 + 2 * self.error * np.sqrt(self.condition)) * spread)


def _solved(lower: Array, B: Array) -> Array:
    return np.asarray(solve_triangular(lower, B, lower=True, check_finite=False))
