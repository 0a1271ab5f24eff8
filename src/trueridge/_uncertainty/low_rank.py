"""Upper bounds on the variance from all the rows, through a low-rank factor of K.

It suits a smooth kernel in many dimensions, where each point would need hundreds of rows.
"""

from math import isqrt

import numpy as np
from scipy import linalg

from trueridge._approximate.pivots import Pivoting
from trueridge._arrays import Array, Rows, spans
from trueridge._factors.low_rank import Woodbury
from trueridge._products.cpu import Cpu
from trueridge._products.interfaces import Whitening
from trueridge._proof.problem import Problem
from trueridge._proof.variance import Process, VarianceChecker
from trueridge._solve.plan import Planner
from trueridge._system.blas_limits import blas_threads

LEFT = 0.3
"""The factor grows until it leaves the average row this fraction of the noise's variance."""

LEFT_AT_A_POINT = 1.0
"""It serves only points of whose variance it leaves at most this fraction of the noise's."""

SLACK = 1.015
"""At points that a greedy search has settled, its deviation with noise may be this much larger."""


def bound_by_low_rank(
    checker: VarianceChecker, noise: float, pilots: Array, points: Array, budget: float, cpu: Cpu
) -> Array:
    """Bound the points at which a factor does about as well as a search, and return the others.

    The `pilots` have their bounds already. `budget` is the operations that the factor may take.
    """
    process = checker.process
    Z = checker.points
    model = _LowRank.of(process, budget, cpu)
    if model is None:
        return points
    trial = VarianceChecker(process, Z[pilots])
    V = model.vectors(model.features(trial.points), trial.points)
    trial.check(np.arange(len(pilots)), V, np.inf, cpu)
    found = trial.deviations()[1]
    known = checker.deviations()[1][pilots]
    if not np.median((found**2 + noise) / (known**2 + noise)) <= SLACK**2:
        return points

    served = np.zeros(len(points), dtype=bool)
    for some in spans(len(points), min(cpu.resources.memory // (128 * len(V)) + 1, 1024)):
        features = model.features(Z[points[some]])
        left = checker.prior[points[some]] - np.einsum("ij,ij->j", features, features)
        served[some] = close = left <= LEFT_AT_A_POINT * noise
        if close.any():
            chosen = points[some][close]
            checker.check_above(chosen, model.vectors(features[:, close], Z[chosen]), cpu)
    return np.asarray(points[~served])


class _LowRank:
    """The process whose √w K √w is FFᵀ, and whose noise is raised by what F leaves."""

    def __init__(self, process: Process, pivoting: Pivoting) -> None:
        self._process = process
        self._scale = np.sqrt(process.weights)[:, None]
        self._pivots = pivoting.pivots
        factor = pivoting.factor
        self._lower = factor.rows(self._pivots).astype(np.float64)
        with blas_threads(1):
            whitened = factor.whiten(process.alpha, Whitening.SCALAR)
        self._inverse = Woodbury.of(whitened)

    @staticmethod
    def of(process: Process, budget: float, cpu: Cpu) -> "_LowRank | None":
        """Return None if no factor within the budgets of time and memory leaves little enough."""
        gram = process.gram
        scale = np.sqrt(process.weights)
        alpha = np.array([process.alpha])
        problem = Problem(scale[:, None], process.weights, alpha, process.trend)
        plan = Planner(gram, cpu.capabilities(gram), cpu.resources).iterative(problem)
        most = min(plan.largest_rank // 2, isqrt(int(budget / (2 * gram.size))))
        factor = cpu.factor(gram, plan.factor, scale)
        block = cpu.product(gram, plan.factor).block
        pivoting = Pivoting(factor, block, scale, plan.factor, np.random.default_rng(0))
        with blas_threads(1):
            while not factor.rank or factor.residual.mean() > LEFT * process.alpha:
                if factor.rank >= most or not pivoting.grow(256, most - factor.rank):
                    return None
        return _LowRank(process, pivoting)

    def features(self, Z: Array) -> Array:
        """Return the rows that F would have for some points of weight 1, as columns."""
        gram = self._process.gram
        k = gram.kernel.block(Z, gram.centres[self._pivots]).T * self._scale[self._pivots]
        return np.asarray(linalg.solve_triangular(self._lower, k, lower=True, check_finite=False))

    def vectors(self, features: Array, Z: Rows) -> Array:
        """Return this process's best v for some points, given their features."""
        scale = self._scale
        C = self._inverse.solve_core(features)
        V = np.empty((len(scale), features.shape[1]))
        for some in spans(V.shape[1], 128):
            V[:, some] = scale * self._inverse.whitened.remainder(np.zeros((1, 1)), -C[:, some])
        basis = self._process.basis
        if basis.trend.terms:
            solved = scale * self._inverse.solve(scale * basis.H)
            missing = basis.trend.basis(Z, basis.centre).T - basis.H.T @ V
            V += solved @ np.linalg.solve(basis.H.T @ solved, missing)
        return V
