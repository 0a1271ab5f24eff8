"""Upper bounds on the variance from all the rows, through a low-rank factor of K.

It suits a smooth kernel in many dimensions, where each point would need hundreds of rows.
"""

from dataclasses import dataclass
from math import isqrt

import numpy as np
from scipy import linalg

from trueridge._approximate.pivots import Pivoting
from trueridge._arrays import Array, Rows, spans
from trueridge._factors.dense import DenseFactor
from trueridge._products.cpu import Cpu
from trueridge._products.interfaces import Whitening
from trueridge._proof.problem import Problem
from trueridge._proof.variance import Process, VarianceChecker
from trueridge._solve.plan import Planner
from trueridge._system.blas_limits import blas_threads

LEFT = 0.3
"""A factor leaves the average row at most this fraction of the noise's variance."""

OF_VARIANCE = 1.2
"""It also leaves it at most so many times a typical variance without the noise."""

LEFT_AT_A_POINT = 1.0
"""It serves only points of whose variance it leaves at most this fraction of the noise's."""

SLACK = 1.015
"""At points that a greedy search has settled, its deviation with noise may be this much larger."""

SHARED_PASS = 32
"""So many points repay a pass over K in NumPy. Fewer are checked by a compiled product."""

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class LowRank:
    """The process whose √w K √w is FFᵀ, and whose noise is raised by what F leaves."""

    process: Process
    pivots: Array
    F: Array
    core: DenseFactor
    """That of FᵀF plus the raised alpha."""
    solved_basis: Array
    """A multiple of A⁻¹H, by Woodbury's identity."""

    @staticmethod
    def of(process: Process, budget: float, cpu: Cpu) -> "LowRank | None":
        """Return None if no factor within the budgets of operations and memory is good enough."""
        gram = process.gram
        scale = np.sqrt(process.weights)
        alpha = np.array([process.alpha])
        problem = Problem(scale[:, None], process.weights, alpha, process.trend)
        plan = Planner(gram, cpu.capabilities(gram), cpu.resources).iterative(problem, sparse=False)
        most = min(plan.largest_rank // 3, isqrt(int(budget / (2 * gram.size))))
        factor = cpu.factor(gram, plan.factor, scale)
        block = cpu.product(gram, plan.factor).block
        pivoting = Pivoting(factor, block, scale, plan.factor, np.random.default_rng(0))
        with blas_threads(1):
            # A typical variance is about alpha times the effective rank over the number of rows.
            per_pivot = OF_VARIANCE / gram.size
            while factor.residual.mean() > min(LEFT, per_pivot * factor.rank) * process.alpha:
                if factor.rank >= most or not pivoting.grow(256, most - factor.rank):
                    break
        if not factor.rank or factor.residual.mean() > LEFT * process.alpha:
            return None
        raised = process.alpha + np.maximum(factor.residual, 0.0).mean()
        with blas_threads(1):
            whitened = factor.whiten(process.alpha, Whitening.SCALAR).gram
        core = DenseFactor.of(raised * (whitened + np.eye(factor.rank)))
        if core is None:
            return None
        F = factor.rows(np.arange(gram.size))
        scaled = scale[:, None] * process.basis.H
        parts = list(spans(len(F), _ROWS_AT_ONCE))
        C = core.solve(np.sum([F[rows].T @ scaled[rows] for rows in parts], axis=0))
        solved = scale[:, None] * (scaled - np.vstack([F[rows] @ C for rows in parts]))
        return LowRank(process, pivoting.pivots, F, core, solved)

    def matches(self, checker: VarianceChecker, noise: float, pilots: Array, cpu: Cpu) -> bool:
        """Tell whether it does about as well as the search that has bounded some points."""
        trial = VarianceChecker(self.process, checker.points[pilots])
        self.bound(trial, np.inf, np.arange(len(pilots)), cpu)
        known = checker.variances().upper[pilots]
        return bool(np.median((trial.variances().upper + noise) / (known + noise)) <= SLACK**2)

    def bound(self, checker: VarianceChecker, noise: float, points: Array, cpu: Cpu) -> Array:
        """Bound the points that it serves, and return the others."""
        Z = checker.points
        served = np.zeros(len(points), dtype=bool)
        for some in spans(len(points), min(cpu.resources.memory // (192 * len(self.F)) + 1, 1024)):
            features = self._features(Z[points[some]])
            left = checker.prior[points[some]] - np.einsum("ij,ij->j", features, features)
            served[some] = close = left <= LEFT_AT_A_POINT * noise
            if not len(chosen := points[some][close]):
                continue
            V = self._vectors(features[:, close], checker.basis_columns(chosen))
            if len(chosen) >= SHARED_PASS:
                checker.check_above(chosen, V, cpu)
            else:
                checker.check(chosen, V, np.inf, cpu)
        return np.asarray(points[~served])

    def _features(self, Z: Rows) -> Array:
        """Return the rows that F would have for some points of weight 1, as columns."""
        gram = self.process.gram
        scale = np.sqrt(self.process.weights[self.pivots, None])
        k = gram.kernel.block(Z, gram.centres[self.pivots]).T * scale
        lower = self.F[self.pivots].astype(np.float64)
        return np.asarray(linalg.solve_triangular(lower, k, lower=True, check_finite=False))

    def _vectors(self, features: Array, h: Array) -> Array:
        """Return this process's best v for some points, given their features and their basis."""
        C = self.core.solve(features).astype(self.F.dtype)
        V = np.sqrt(self.process.weights)[:, None] * (self.F @ C)
        if (H := self.process.basis.H).size:
            V += self.solved_basis @ np.linalg.solve(H.T @ self.solved_basis, h - H.T @ V)
        return np.asarray(V)
