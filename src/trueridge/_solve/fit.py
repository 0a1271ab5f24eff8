"""Chooses a method for a problem, runs it, and gathers the model with its proof."""

from collections.abc import Callable
from contextlib import suppress
from math import inf, isqrt

import numpy as np
from scipy import sparse

from trueridge._arrays import Array, Rows, dense, spans
from trueridge._backends.operator import Backend
from trueridge._backends.precision import Precision
from trueridge._certify import evidence
from trueridge._certify.dual import DualCertifier, KernelCertifier, MatrixCertifier
from trueridge._certify.problem import Problem
from trueridge._solve import plan
from trueridge._solve.direct import Direct
from trueridge._solve.iterative import LEEWAY, Iterative, TooSlowError
from trueridge._solve.journal import Journal, adopt
from trueridge._solve.merge import merge
from trueridge._solve.models import DualModel, Solution, certificate, magnitudes
from trueridge._solve.primal import fit_primal, primal_bytes
from trueridge._solve.refine import Outcome, alpha_groups, refine
from trueridge._solve.settings import Settings
from trueridge.kernels import Linear
from trueridge.kernels._base import Definiteness, Kernel, ProfileKernel
from trueridge.kernels._custom import Precomputed

EXAMINED_ROWS = 1000
"""An iterative fit looks for negative eigenvalues among so many rows, and along its way."""


def fit(
    kernel: Kernel, X: Rows, problem: Problem, settings: Settings, backend: Backend
) -> Solution:
    """Solve and certify. X has passed `kernel.check`."""
    (n, d), resources = X.shape, backend.resources
    narrow = isinstance(kernel, Linear) and d < np.count_nonzero(problem.weights)
    if narrow and resources.fits(primal_bytes(n, d, len(problem.alpha))):
        return fit_primal(X, problem, settings, resources)
    return DualFit(kernel, filled(kernel, X, resources.memory), problem, settings, backend).solve()


def filled(kernel: Kernel, X: Rows, memory: int) -> Rows:
    """Fill in rows that are not very sparse, since the fused path is then quicker."""
    n, d = X.shape
    fillable = sparse.issparse(X) and isinstance(kernel, ProfileKernel)
    return dense(X) if fillable and n * d < 100 * max(X.nnz, n) and 160 * n * d < memory else X


class DualFit:
    """One fit of coefficients for the training rows."""

    def __init__(
        self, kernel: Kernel, X: Rows, problem: Problem, settings: Settings, backend: Backend
    ) -> None:
        self._kernel, self._X, self._original, self._settings = kernel, X, problem, settings
        self._resources = backend.resources
        self._tolerance = settings.tol * problem.spread()
        self._aim = self._tolerance if settings.aim is None else settings.aim
        self.merged = merge(kernel, X, problem)
        self.problem = problem = self.merged.problem
        self.operator = backend.operator(kernel, X, self.merged.rows)
        self._assumed = kernel.definiteness is Definiteness.ASSUMED
        self._everything = np.ones(len(problem.alpha), dtype=bool)
        self._reasons = {
            "the kernel is indefinite": self._everything
            & (kernel.definiteness is Definiteness.INDEFINITE),
            "alpha is 0": problem.alpha == 0,
        }
        self.certifier = self._matrix_certifier() if self._assumed else self._kernel_certifier()
        self._outcome = Outcome.empty(*problem.y.shape)

    def _kernel_certifier(self) -> DualCertifier:
        magnitude = magnitudes(self._kernel, self._X, self._resources.piece)
        entry_error = self._kernel.block_error(self._X, self._X.shape[1])
        own = magnitude[self.merged.rows]
        return KernelCertifier(self.operator, own, entry_error, float(magnitude.max()))

    def _matrix_certifier(self) -> DualCertifier:
        diagonal, alpha = self._kernel.diagonal(self._X), self.problem.alpha
        weighted = self.problem.weights * diagonal[self.merged.rows]
        trace, least = float(np.abs(weighted).sum()), float(alpha[alpha > 0].min(initial=inf))
        self._slack = slack = evidence.slack(trace, least, single=self._X.dtype == np.float32)
        self._reasons["alpha is lost in the rounding of the kernel matrix"] = alpha <= slack
        # By the Cauchy-Schwarz inequality, no row in scope has a larger weighted norm.
        reach = float(np.sqrt(np.abs(diagonal).max()) * np.sqrt(trace + slack))
        self._implausible = weighted.min() < -slack
        if isinstance(self._kernel, Precomputed):
            weights, piece = self._original.weights, self._resources.piece
            measured, too_large = evidence.survey(self._X, weights, slack, piece)
            reach, self._implausible = max(reach, measured), self._implausible or too_large
        return MatrixCertifier(self.operator, slack, reach)

    @property
    def _provable(self) -> bool:
        return not any(marked.any() for marked in self._reasons.values())

    def solve(self) -> Solution:
        operator, solver, alpha = self.operator, self._settings.solver, self.problem.alpha
        rival = inf
        if solver == "auto" and plan.direct_fits(operator, len(alpha), self._resources):
            rival = plan.direct_cost(operator, len(alpha), len(np.unique(alpha)))
        small = rival < inf and operator.size <= plan.ALWAYS_DIRECT
        if solver != "direct" and not small and self._provable and not self.refuted():
            with suppress(TooSlowError):
                if iterations := self._iterate(rival):
                    return self._solution(iterations, "iterative")
            operator.store(None)
            self._outcome = Outcome.empty(*self.problem.y.shape)
        self._factorise()
        return self._solution(1, "direct")

    def refuted(self, corrector: Iterative | None = None) -> bool:
        """Tell whether a sample of rows, or else a corrector's passes, show K indefinite."""
        if corrector is not None:
            return self._assumed and corrector.lowest_eigenvalue() < -self._slack
        known = len(self._reasons)
        self._examine(min(EXAMINED_ROWS, isqrt(self._resources.memory // 16) + 1))
        return len(self._reasons) > known or self._kernel.definiteness is Definiteness.INDEFINITE

    def _examine(self, most: int) -> None:
        """Look for evidence against an assumed kernel among evenly spaced rows."""
        if not self._assumed:
            return
        rows = np.arange(0, self.operator.size, -(-self.operator.size // most))
        block, scale = np.empty((len(rows),) * 2), np.sqrt(self.problem.weights[rows])
        for part in spans(len(rows), self._resources.piece // len(rows) + 1):
            block[part] = self.operator.block(rows[part], rows, Precision.DOUBLE)
            block[part] *= np.outer(scale[part], scale)
        try:
            evidence.examine(block, self._slack)
        except evidence.NotDefiniteError as error:
            self._reasons[str(error)] = self._everything
        if self._implausible:
            self._reasons[evidence.NEGATIVE] = self._everything

    def _iterate(self, rival: float) -> int:
        """Return the most iterations that a group took, or 0 if the kernel proves indefinite."""
        problem, certifier, outcome = self.problem, self.certifier, self._outcome
        settings = self._settings
        if settings.start is not None:
            adopt(self.merged.gather(settings.start), problem, certifier, outcome)
            if np.all(outcome.bound.at(certifier.reach) <= self._aim):
                return 1
        journal = Journal(outcome, self._offer)
        corrector = Iterative(
            self.operator,
            problem,
            certifier.gain,
            settings,
            self._resources,
            rival,
            journal.advance,
        )
        by_alpha, most = np.argsort(problem.alpha, kind="stable"), 1
        for group in spans(len(by_alpha), corrector.plan.group):
            corrector.begin_group()
            targets = by_alpha[group]
            refine(
                problem,
                self._aim,
                certifier,
                corrector,
                outcome,
                targets,
                journal.begin,
                LEEWAY,
            )
            most = max(most, corrector.iterations)
            if self.refuted(corrector):
                self._reasons[evidence.NEGATIVE] = self._everything
                return 0
        return most

    def _offer(self, coefficients: Callable[[], Array]) -> None:
        self._settings.keep(lambda: self.merged.scatter(coefficients(), self._original))

    def _factorise(self) -> None:
        operator, problem, resources = self.operator, self.problem, self._resources
        targets, double = len(problem.alpha), Precision.DOUBLE
        corrector = Direct(operator, problem, resources, self._settings.observer)
        spacious = plan.direct_bytes(operator, targets, spectral=True)
        dear = operator.cost(double, 1) > 8 * operator.cost(double, 1, stored=True)
        if (
            dear
            and operator.room is None
            and operator.cost(double, 1) > 1e7
            and resources.fits(spacious + operator.storage(double))
        ):
            operator.store(double)
        self._examine(operator.size)
        together = len(np.unique(problem.alpha)) > plan.FEW_ALPHAS and resources.fits(spacious)
        for group in alpha_groups(problem.alpha, together=together):
            refine(problem, self._aim, self.certifier, corrector, self._outcome, group)

    def _solution(self, iterations: int, method: str) -> Solution:
        kernel, outcome, rows = self._kernel, self._outcome, self.merged.rows
        self.operator.store(None)
        proof = certificate(kernel, outcome, self.certifier.reach, self._tolerance, self._reasons)
        centres = rows if isinstance(kernel, Precomputed) else self._X[rows]
        a, b = outcome.coefficients, outcome.intercept
        model = DualModel(kernel, centres, self.problem.weights, a, b, outcome.bound)
        return Solution(model, self.merged.scatter(a, self._original), b, proof, iterations, method)
