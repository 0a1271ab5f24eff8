"""The linear kernel with fewer features than rows, solved for the weights θ."""

import numpy as np

from trueridge._arrays import Array, Rows
from trueridge._proof.primal import PrimalChecker
from trueridge._proof.problem import Problem
from trueridge._proof.whitening import whitening
from trueridge._solve.direct import SymmetricSystem
from trueridge._solve.plan import alpha_groups
from trueridge._solve.refine import Refinement, Start
from trueridge._solve.settings import Keeper, Observer, Settings, ignore
from trueridge._solve.solver import Factorisation, Solution
from trueridge._system.resources import Resources


class _NewtonSolver(Factorisation):
    """Solves with the Hessian at one alpha. Centring has parted the intercept from θ.

    The Hessian is scaled to a unit diagonal, so that small columns are not lost among large ones.
    """

    def __init__(self, gram: Array, features: int, alpha: float, observer: Observer) -> None:
        self._gram = gram
        self._features = features
        diagonal = gram.diagonal()[:features] + alpha
        self._scale = scale = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))[:, None]

        def scaled() -> Array:
            H = gram[:features, :features] / scale
            H /= scale.T
            np.fill_diagonal(H, diagonal > 0)
            return np.asarray(H)

        self._system = SymmetricSystem(scaled, observer)

    def least_norm(self, B: Array) -> Array:
        """Return the solution of least norm for the features alone."""
        X = self._system.solve(B / self._scale, np.zeros(B.shape[1])) / self._scale
        if self._system.spectral is not None:
            basis, _ = np.linalg.qr(self._system.spectral.null_space() / self._scale)
            X -= basis @ (basis.T @ X)
        return np.asarray(X)

    def solve(self, B: Array, alpha: Array, goal: Array, keep: Keeper = ignore) -> Array:
        d = self._features
        gram = self._gram
        theta = self.least_norm(B[:d])
        return np.vstack([theta, (B[d:] - gram[d:, :d] @ theta) / gram.diagonal()[d:, None]])


def fit_primal(X: Rows, problem: Problem, settings: Settings, resources: Resources) -> Solution:
    """Fit the linear kernel in memory that grows with the features, not with the rows."""
    checker = PrimalChecker(X, problem, resources.chunk)
    d = X.shape[1]
    design = checker.design
    aim = checker.tolerance(settings.tol) if settings.aim is None else settings.aim
    with np.errstate(over="ignore", invalid="ignore"):
        gram = design.hessian(0.0)
    if not np.isfinite(gram).all():
        raise ValueError("X and sample_weight are so large that their products overflow.")

    def improve(checker: PrimalChecker, a: Array) -> None:
        for targets in alpha_groups(problem.alpha):
            solver = _NewtonSolver(gram, d, problem.alpha[targets[0]], settings.observer)
            gradient = checker.judge(a[:, targets], targets, problem.alpha[targets]).residual
            Refinement(checker, aim, None).run(solver, Start(targets, a[:, targets], gradient))

    improve(checker, checker.coefficients)
    model, certificate = checker.certify(settings.tol)
    if np.any((certificate.bound > aim) & (problem.alpha > 0)):
        T = whitening(design, gram, checker.least_alpha, closeness=0.01)
        best = checker.coefficients
        checker = PrimalChecker(X, problem, resources.chunk, T)
        improve(checker, best)
        model, certificate = checker.certify(settings.tol)

    # The dual coefficients are w(y - fit)/α. With α = 0, they are those of least norm with Xᵀa = θ.
    a = checker.coefficients
    zero = problem.alpha == 0
    dual = np.zeros(problem.y.shape)
    least = a[:d, zero]
    if zero.any():
        least = _NewtonSolver(gram, d, 0.0, settings.observer).least_norm(least)
    for part, A in design.blocks():
        values = (checker.problem.y[part] - A @ a) / np.where(zero, 1.0, problem.alpha)
        values[:, zero] = A[:, :d] @ least
        dual[design.rows[part]] = design.weights[part, None] * values
    intercept = model.intercept - design.centre @ model.coefficients
    return Solution(model, dual, intercept, certificate, 1, "primal", checker.energy)
