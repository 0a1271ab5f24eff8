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
    return 8.0 * 5 * features**2 + vector_bytes(rows, targets) / 2


class _Newton:
    """A corrector that solves with the Hessian at one alpha. Centring parts the intercept from θ.

    The Hessian is scaled to a unit diagonal, so that small columns are not lost among large.
    """

    exhausted = False

    def __init__(self, gram: Array, features: int, alpha: float, observer: Observer) -> None:
        self._gram, self._features = gram, features
        diagonal = gram.diagonal()[:features] + alpha
        self._scale = scale = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))[:, None]

        def scaled() -> Array:
            H = gram[:features, :features] / scale
            H /= scale.T
            np.fill_diagonal(H, diagonal > 0)
            return np.asarray(H)

        self._system = Symmetric(scaled, lambda: None, observer)

    def solve(self, right: Array) -> Array:
        """Return the solution of least norm."""
        step = self._system.solve(right / self._scale, np.zeros(right.shape[1])) / self._scale
        if (null := self._system.null_space()) is not None:
            basis, _ = np.linalg.qr(null / self._scale)
            step -= basis @ (basis.T @ step)
        return np.asarray(step)

    def correct(self, problem: Problem, residual: Array, room: Array) -> Array:
        d, gram = self._features, self._gram
        step = self.solve(residual[:d])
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
    theta, zero = outcome.coefficients[:d], problem.alpha == 0
    # The dual coefficients are w(y - fit)/α; with α = 0, those of least norm with Xᵀa = θ.
    least = theta[:, :0]
    for targets in alpha_groups(problem.alpha, together=False):
        newton = _Newton(certifier.gram, d, problem.alpha[targets[0]], settings.observer)
        aim = tolerance if settings.aim is None else settings.aim
        refine(problem, aim, certifier, newton, outcome, targets)
        if zero[targets[0]]:
            least = newton.solve(theta[:, zero])

    w, dual = problem.weights[:, None], np.empty(problem.y.shape)
    for rows, A in certifier.design():
        misfit = problem.y[rows] - A @ outcome.coefficients
        dual[rows] = w[rows] * misfit / np.where(zero, 1.0, problem.alpha)
        dual[rows, zero] = w[rows] * (A[:, :d] @ least)

    proof = certificate(Linear(), outcome, certifier.reach, tolerance, {"alpha is 0": zero})
    model = PrimalModel(certifier.centre, theta, outcome.intercept, outcome.bound)
    return Solution(model, dual, outcome.intercept - certifier.centre @ theta, proof, 1, "primal")
