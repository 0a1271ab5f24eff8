"""The linear kernel with fewer features than rows, solved for the weights θ."""

import numpy as np

from trueridge._arrays import Array, Rows
from trueridge._backends.resources import Resources
from trueridge._certify.primal import PrimalCertifier
from trueridge._certify.problem import Problem
from trueridge._solve.direct import Symmetric
from trueridge._solve.models import PrimalModel, Solution, certificate
from trueridge._solve.plan import vector_bytes
from trueridge._solve.refine import Outcome, alpha_groups, refine
from trueridge._solve.settings import Observer, Settings
from trueridge.kernels import Linear


def primal_bytes(rows: int, features: int, targets: int) -> float:
    return 8.0 * 4 * features**2 + vector_bytes(rows, targets) / 2


class _Newton:
    """A corrector that solves with the Hessian. Centring parts the intercept from θ."""

    exhausted = False

    def __init__(self, gram: Array, features: int, observer: Observer) -> None:
        self._gram, self._features = gram, features
        self.system = Symmetric(gram[:features, :features].copy, lambda: None, observer)

    def correct(self, problem: Problem, residual: Array, room: Array) -> Array:
        d, gram = self._features, self._gram
        step = self.system.solve(residual[:d], problem.alpha)
        if not problem.intercept:
            return step
        return np.vstack([step, (residual[d] - gram[d, :d] @ step) / gram[d, d]])

    def strengthen(self) -> bool:
        return False


def fit_primal(X: Rows, problem: Problem, settings: Settings, resources: Resources) -> Solution:
    """Fit the linear kernel in memory that grows with the features, not the rows."""
    d, tolerance = X.shape[1], settings.tol * problem.spread()
    certifier = PrimalCertifier(X, problem, resources.piece)
    if not np.isfinite(certifier.gram).all():
        raise ValueError("X and sample_weight are so large that their products overflow.")
    outcome = Outcome.empty(len(certifier.gram), len(problem.alpha))
    newton = _Newton(certifier.gram, d, settings.observer)
    # One eigendecomposition for many alphas would lose the small columns among the large.
    for targets in alpha_groups(problem.alpha, together=False):
        refine(problem, tolerance, certifier, newton, outcome, targets)

    theta, zero = outcome.coefficients[:d], problem.alpha == 0
    w = problem.weights[:, None]
    dual = np.empty(problem.y.shape)
    # a = w(y - fit)/α; with α = 0, the a of least norm for which Xᵀa = θ.
    least = newton.system.solve(theta[:, zero], problem.alpha[zero]) if zero.any() else theta[:, :0]
    for rows, A in certifier.design():
        misfit = problem.y[rows] - A @ outcome.coefficients
        dual[rows] = w[rows] * misfit / np.where(zero, 1.0, problem.alpha)
        dual[rows, zero] = w[rows] * (A[:, :d] @ least)

    proof = certificate(Linear(), outcome, certifier.reach, tolerance, {"alpha is 0": zero})
    model = PrimalModel(certifier.centre, theta, outcome.intercept, outcome.bound)
    return Solution(model, dual, outcome.intercept - certifier.centre @ theta, proof, 1, "primal")
