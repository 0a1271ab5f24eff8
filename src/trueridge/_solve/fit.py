"""Runs the solver that the planner chooses, and has the checker certify what it finds."""

from dataclasses import replace

import numpy as np

from trueridge._arrays import Array, Rows, spans
from trueridge._factors.projection import Projection
from trueridge._products.cpu import Cpu
from trueridge._products.interfaces import Device
from trueridge._proof.dual import DualChecker
from trueridge._proof.problem import Problem
from trueridge._solve import plan
from trueridge._solve.direct import DirectSolver, GivenInverse
from trueridge._solve.grouping import gathered, propose_groups, scattered
from trueridge._solve.iterative import IterativeSolver
from trueridge._solve.primal import fit_primal
from trueridge._solve.refine import Refinement, Start
from trueridge._solve.settings import Settings
from trueridge._solve.solver import Solution
from trueridge._solve.unreachable import PASSES, SUSPECT, is_unreachable
from trueridge.kernels._base import Kernel
from trueridge.kernels._gram import Gram


def fit(kernel: Kernel, X: Rows, problem: Problem, settings: Settings, device: Device) -> Solution:
    """Solve and certify. X has passed `kernel.check`."""
    if plan.uses_primal(kernel, X, problem, device.resources):
        return fit_primal(X, problem, settings, device.resources)
    gram = Gram.of(kernel, plan.densified(kernel, X, device.resources.memory))
    return _DualFit(gram, problem, settings, device).run()


def search_for_negative_curvature(checker: DualChecker, solver: IterativeSolver, seed: int) -> None:
    """Test a kernel that is only assumed definite, along directions that no target may excite.

    A random right-hand side has a part along every eigenvector, so it cannot be solved to a small
    residual without meeting any eigenvalue that is low enough to matter beside alpha.
    """
    if checker.assumption is not None:
        scale = checker.assumption.scale[:, None]
        random = np.random.default_rng(seed).standard_normal(scale.shape) / scale
        solver.solve(random, solver.planned_alpha, goal=np.array([1e-3]))
        report_directions(checker, solver)
        solver.reset()


def report_directions(checker: DualChecker, solver: IterativeSolver) -> None:
    """Have an assumed kernel tested along the directions that the solver suspects."""
    if checker.assumption is not None:
        checker.test_directions(solver.negative_directions(checker.assumption.eta))


class _DualFit:
    """One fit of coefficients for the training rows."""

    def __init__(self, gram: Gram, original: Problem, settings: Settings, device: Device) -> None:
        self._original = original
        self._settings = settings
        self._device = device
        self._groups = propose_groups(gram, original.weights)
        store = plan.stores_values(gram, original, device)
        self._checker = checker = DualChecker(gram, original, self._groups, device, store=store)
        capabilities = device.capabilities(checker.gram)
        self._planner = plan.Planner(checker.gram, capabilities, device.resources)
        self._aim = checker.tolerance(settings.tol) if settings.aim is None else settings.aim
        y = checker.problem.y
        self._zero = Start(np.arange(y.shape[1]), np.zeros(y.shape), y)

    def run(self) -> Solution:
        checker = self._checker
        if inverse := self._settings.inverse:
            Refinement(checker, self._aim).run(GivenInverse(inverse, self._groups), self._zero)
            return self._solution("direct", 1)
        direct_cost = self._planner.direct_cost(checker.problem.alpha, self._settings.solver)
        if direct_cost > 0 and checker.provable:
            if solution := self._iterate(direct_cost):
                return solution
            checker.store(None)
        return self._factorise()

    def _factorise(self) -> Solution:
        checker = self._checker
        observer = self._settings.observer
        chosen = self._planner.direct(checker.problem.alpha)
        checker.test_block(checker.gram.size)
        gram = checker.store(chosen.storage) if chosen.storage else checker.gram
        solver = DirectSolver(gram, checker.problem, self._planner, self._device, observer)
        refinement = Refinement(checker, self._aim)
        for targets in chosen.groups:
            refinement.run(solver, self._zero.select(targets))
        return self._solution("direct", 1)

    def _iterate(self, direct_cost: float) -> Solution | None:
        """Return None if the kernel proves indefinite, or a factorisation proves quicker."""
        checker = self._checker
        problem = self._checker.problem
        settings = self._settings
        start = self._start()
        if not len(start.targets) and checker.assumption is None:
            return self._solution("iterative", 1)
        if unreachable := self._unreachable(direct_cost):
            settings = replace(settings, max_iter=PASSES)
        parts = checker.store, problem, self._planner, self._device, settings, direct_cost
        solver = IterativeSolver(*parts)
        if solver.too_slow:
            return None
        search_for_negative_curvature(checker, solver, settings.seed)

        refinement = Refinement(checker, self._aim, self._planner.proof_allowance)
        refinement.keep = lambda coefficients: settings.keep(lambda: self._by_row(coefficients()))
        by_alpha = np.argsort(problem.alpha[start.targets], kind="stable")
        interrupted = np.zeros(len(problem.alpha), dtype=bool)
        most = 1
        for group in spans(len(by_alpha), solver.plan.group):
            if checker.provable:
                interrupted[refinement.run(solver, start.select(by_alpha[group]))] = not unreachable
                if solver.too_slow:
                    return None
                most = max(most, solver.iterations)
                report_directions(checker, solver)
                solver.reset()
        return self._solution("iterative", most, interrupted) if checker.provable else None

    def _unreachable(self, direct_cost: float) -> bool:
        """Tell whether alpha is too small for any number of passes to end in a certificate.

        A small problem is left to the direct solver, which gets as near as rounding allows.
        """
        checker = self._checker
        cpu = Cpu(self._device.resources, self._device.pool)
        small = direct_cost < np.inf and checker.gram.size <= 4 * plan.ALWAYS_DIRECT
        if small or self._settings.max_iter or self._planner.condition(checker.problem) < SUSPECT:
            return False
        return is_unreachable(checker, self._aim, cpu)

    @np.errstate(over="ignore", invalid="ignore")
    def _start(self) -> Start:
        """Return the targets that need work, each from the given start if that beats zero."""
        checker = self._checker
        problem = self._checker.problem
        zero = self._zero
        if self._settings.start is None:
            return zero
        a = gathered(self._settings.start, self._groups)
        # Solvers keep Hᵀa as it is, so it must begin at 0.
        roots = np.sqrt(problem.weights)[:, None]
        a = roots * Projection.of(problem.trend, checker.gram.centres, problem.weights)(a / roots)
        a = np.where(np.abs(a).max(axis=0) < 1e150, a, 0.0)
        verdict = checker.check(a, zero.targets, self._planner.proof_allowance * self._aim)
        # The objective ½aᵀ(K + α/w)a - aᵀy is 0 at a = 0, and -½aᵀ(y + r) elsewhere.
        closer = np.einsum("ij,ij->j", a, problem.y + verdict.residual) > 0
        residual = np.where(closer, verdict.residual, problem.y)
        unmet = verdict.bound.at(checker.largest_norm) > self._aim
        return Start(zero.targets, np.where(closer, a, 0.0), residual).select(unmet)

    def _by_row(self, coefficients: Array) -> Array:
        return scattered(coefficients, self._groups, self._original, self._checker.reduction)

    def _solution(
        self, method: str, iterations: int, interrupted: Array | bool = False
    ) -> Solution:
        model, certificate = self._checker.certify(self._settings.tol, interrupted)
        dual = self._by_row(model.coefficients)
        energy = self._checker.energy
        return Solution(
            model, dual, model.intercept.copy(), certificate, iterations, method, energy
        )
