"""One split's solves, for any alphas and targets, which share a sketch or a Cholesky factor."""

from dataclasses import dataclass, replace

import numpy as np

from trueridge._arrays import Array, spans
from trueridge._products.cpu import Cpu
from trueridge._proof.dual import DualChecker
from trueridge._proof.held_out import HeldOut
from trueridge._proof.problem import Problem
from trueridge._solve.direct import DirectSolver
from trueridge._solve.fit import report_directions, search_for_negative_curvature
from trueridge._solve.grouping import propose_groups
from trueridge._solve.iterative import MAX_ITER, IterativeSolver
from trueridge._solve.plan import GROUP, SINGLE_CONDITION, Planner, stores_values
from trueridge._solve.shifted import ShiftedSolver, factors_needed
from trueridge._tuning.task import Split, Task
from trueridge.kernels._base import Kernel
from trueridge.kernels._gram import Gram

ROUND = 40
"""The most passes between two looks at the intervals, each of which costs about five."""

LOOKAHEAD = 30
"""The sketch is sized for an alpha this much below the expected best, since it serves many."""


class NotDefiniteError(Exception):
    """The kernel has turned out to be indefinite, so no score can be proven."""


@dataclass(frozen=True)
class RoundResult:
    """What is known of some columns after a round."""

    squares: Array
    """Sums of squared held-out errors: ours, then the exact model's lower and upper bound."""
    train: Array
    """The mean squared training error."""
    bound: Array
    """The certificate's."""
    stuck: Array
    """Whether further rounds would be in vain."""


@dataclass
class _Unknown:
    """An alpha with a target, and how far it has come."""

    coefficients: Array
    residual: Array
    bound: float = np.inf
    floor: float = 0.0
    passes: int = 0
    stalls: int = 0


class Fold:
    """Improves columns, each an alpha with a target.

    The best alpha is expected near `focus`, and the others within a ratio of `span` of each other.
    """

    def __init__(self, task: Task, kernel: Kernel, split: Split, focus: float, span: float) -> None:
        self._factors = factors_needed(span)
        self._task = task
        self._kernel = kernel
        self._split = split
        self._focus = focus
        self._limit = task.settings.max_iter or MAX_ITER
        self._columns: dict[tuple[float, int], _Unknown] = {}
        self.is_open = self.factorised = False
        self.passes = 0

    def open(self, columns: int, memory: int, *, factorise: bool) -> None:
        """Prepare a solver, for so many columns at a time and within so many bytes.

        With `factorise`, a split like this one has already found a sketch too slow.
        """
        task = self._task
        device = self._task.device
        test = self._split.test
        gram = Gram.of(self._kernel, task.X)
        lowest = self._focus / LOOKAHEAD
        weights = task.weights * np.bincount(self._split.train, minlength=len(task.weights))
        problem = Problem(task.y, weights, np.full(task.y.shape[1], lowest), task.trend)
        alone = memory > device.resources.memory / 2
        store = alone and stores_values(gram, problem, device)
        groups = propose_groups(gram, weights)
        self._checker = checker = DualChecker(gram, problem, groups, device, store=store)
        if checker.indefinite:
            raise NotDefiniteError
        self._held_out = HeldOut(checker, gram, test, task.weights[test], device)

        # Open folds divide a GPU's or a cluster's memory as they do the host's.
        capabilities = device.capabilities(checker.gram)
        if apart := capabilities.memory:
            part = replace(apart, free=apart.free * memory / device.resources.memory)
            capabilities = replace(capabilities, memory=part)
        memory = max(memory - 4 * self._held_out.gram.nbytes, 1)
        planner = Planner(checker.gram, capabilities, replace(device.resources, memory=memory))
        # Looking ahead is no reason to give up single precision.
        least_single = lowest * planner.condition(checker.problem) / (0.9 * SINGLE_CONDITION)
        alphas = np.full(min(columns, GROUP), max(lowest, min(least_single, self._focus)))
        typical = replace(checker.problem.select(np.zeros(len(alphas), int)), alpha=alphas)
        settings = replace(task.settings, max_iter=min(ROUND, self._limit))
        self._planner = planner
        self.is_open = True
        # An assumed kernel needs the directions of an iteration, to look for negative curvature.
        direct_cost = np.inf
        if checker.assumption is None and settings.solver == "auto":
            direct_cost = self._factors * planner.shifted_cost(len(alphas))
        self._solver: IterativeSolver | ShiftedSolver
        if not (factorise and direct_cost < np.inf):
            solver = IterativeSolver(checker.store, typical, planner, device, settings, direct_cost)
            if not solver.too_slow:
                self._solver = solver
                self._width = solver.plan.group
                search_for_negative_curvature(checker, solver, settings.seed)
                return
        self._factorise()

    def _factorise(self) -> None:
        """Give up iterating for a Cholesky factor."""
        checker = self._checker
        task = self._task
        gram = checker.store(self._planner.direct(np.array([self._focus])).storage)
        direct = DirectSolver(
            gram,
            checker.problem,
            self._planner,
            task.device,
            task.settings.observer,
            rough=isinstance(task.device, Cpu),
        )
        self._solver = ShiftedSolver(direct, checker.problem)
        self._width = GROUP
        self.factorised = True

    def close(self) -> None:
        """Give up all the memory but the columns'."""
        del self._checker, self._held_out, self._planner, self._solver
        self.is_open = False

    def keep(self, alphas: Array, targets: Array) -> None:
        """Forget all the columns but these."""
        wanted = set(zip(alphas.tolist(), targets.tolist(), strict=True))
        self._columns = {key: column for key, column in self._columns.items() if key in wanted}

    def advance(self, alphas: Array, targets: Array, goals: Array) -> RoundResult:
        """Work for one round towards a goal for each column's certificate.

        With an infinite goal, a column gets only what is cheap: the best point in the directions
        that the others have found, or a rough solve by a Cholesky factor.
        """
        # Infinite goals add no directions, which leaves room for more columns.
        width = self._width * (1 if np.isfinite(goals).any() else 3)
        # A Cholesky factor serves nearby alphas, so they are taken together.
        order = np.argsort(-alphas, kind="stable") if self.factorised else np.arange(len(alphas))
        groups = (order[some] for some in spans(len(order), width))
        parts = [self._advance(alphas[g], targets[g], goals[g]) for g in groups]
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return RoundResult(
            *(np.concatenate(field, axis=-1)[..., order.argsort()] for field in fields)
        )

    def _advance(self, alphas: Array, targets: Array, goals: Array) -> RoundResult:
        checker = self._checker
        problem = self._checker.problem
        start = problem.y[:, targets]
        columns = [
            self._columns.setdefault((alpha, target), _Unknown(np.zeros(len(y)), y))
            for alpha, target, y in zip(alphas.tolist(), targets.tolist(), start.T, strict=True)
        ]
        before, floor = np.array([(column.bound, column.floor) for column in columns]).T
        a = np.column_stack([column.coefficients for column in columns])
        residual = np.column_stack([column.residual for column in columns])

        with np.errstate(divide="ignore", invalid="ignore"):
            room = np.fmax(goals - floor, floor / 4)
            correction, passes = self._solve(residual, alphas, room / checker.sensitivity(alphas))
        a += correction
        self.passes += passes
        verdict = checker.judge(a, targets, alphas)
        bound, floor = (part.at(checker.largest_norm) for part in (verdict.bound, verdict.floor))

        stuck = ~(bound > 2 * floor)
        stalled = ~(stuck | (bound < 0.7 * before) | (bound <= goals) | self._solver.exhausted)
        for i, column in enumerate(columns):
            column.coefficients = a[:, i].copy()
            column.residual = verdict.residual[:, i].copy()
            column.bound = bound[i]
            column.floor = floor[i]
            column.passes += passes
            column.stalls += stalled[i]
            stuck[i] |= column.passes >= self._limit or column.stalls > 1
        if (stalled & ~stuck).any() and not self._strengthen():
            stuck |= stalled
        interval = self._held_out.errors(
            self._task.y[np.ix_(self._split.test, targets)], a, verdict
        )
        train = problem.mean((alphas * a / problem.weights[:, None]) ** 2)
        squares = np.array([interval.value, interval.lower, interval.upper])
        return RoundResult(squares, train, bound, stuck)

    def _solve(self, residual: Array, alphas: Array, goals: Array) -> tuple[Array, int]:
        """Return a correction, and the passes that it took. One by factorisation counts as one."""
        checker = self._checker
        if isinstance(self._solver, IterativeSolver):
            self._solver.iterations = 0
            correction = self._solver.solve(residual, alphas, goals)
            if not self._solver.too_slow:
                report_directions(checker, self._solver)
                if checker.indefinite:
                    raise NotDefiniteError
                return correction, self._solver.iterations
            self._factorise()
        return self._solver.solve(residual, alphas, goals), 1

    def _strengthen(self) -> bool:
        stronger = self._solver.strengthen()
        if isinstance(self._solver, IterativeSolver) and self._solver.too_slow:
            self._factorise()
            return True
        return stronger
