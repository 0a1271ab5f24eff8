"""The linear kernel with fewer features than rows, solved for the weights θ."""

import numpy as np
from scipy.linalg import lapack

from trueridge._arrays import UNIT, Array, Rows
from trueridge._proof.design import DesignMatrix
from trueridge._proof.primal import PrimalChecker
from trueridge._proof.problem import Problem
from trueridge._solve.direct import SymmetricSystem
from trueridge._solve.plan import alpha_groups
from trueridge._solve.refine import Refinement, Start
from trueridge._solve.settings import Keeper, Observer, Settings, ignore
from trueridge._solve.solver import Factorisation, Solution
from trueridge._system.blas import cholesky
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
        if (null := self._system.null_space()) is not None:
            basis, _ = np.linalg.qr(null / self._scale)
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


@np.errstate(all="ignore")
def whitening(design: DesignMatrix, gram: Array, alpha: float, closeness: float) -> Array | None:
    """Return a T with TᵀHT near the identity, by Cholesky's method with a shift, repeated.

    `gram` is the Hessian without its ridge.
    """
    H = gram + np.diag(alpha * design.penalised)
    T = np.eye(len(gram))
    p = len(gram)
    shift = 16 * p * np.sqrt(len(design.rows)) * UNIT
    for _ in range(4):
        scale = np.sqrt(H.diagonal())
        H = H / scale / scale[:, None]
        np.fill_diagonal(H, 1 + shift)
        if not (np.isfinite(H).all() and cholesky(H)):
            return None
        inverse = np.triu(lapack.dtrtri(H.T)[0])
        T = T @ (inverse / scale[:, None])
        if shift * np.sum(inverse**2) < closeness:  # the shift has changed next to nothing
            break
        H = design.hessian(alpha, T)
    return T
