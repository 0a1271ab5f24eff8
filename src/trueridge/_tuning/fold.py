"""One split's solves, for any alphas and targets, with one sketch and shared passes over K."""

from dataclasses import dataclass, replace

import numpy as np

from trueridge._arrays import Array, spans
from trueridge._certify.evidence import NotDefiniteError
from trueridge._certify.problem import Problem
from trueridge._solve.fit import DualFit
from trueridge._solve.iterative import MAX_ITER, Iterative
from trueridge._solve.plan import GROUP, SINGLE_CONDITION
from trueridge._tuning.intervals import HeldOut
from trueridge._tuning.task import Split, Task
from trueridge.kernels._base import Kernel

ROUND = 40
"""The most passes between two looks at the intervals, each of which costs about five."""

FORESIGHT = 30
"""The sketch is sized for an alpha this much below the expected best, since it serves many."""


@dataclass(frozen=True)
class Standing:
    """Where some columns stand after a round."""

    squares: Array
    """Sums of squared held-out errors: ours, then the exact model's lower and upper bound."""
    train: Array
    """The mean squared training error."""
    bound: Array
    """The certificate's."""
    stuck: Array
    """Whether further rounds would be in vain."""


@dataclass
class _Column:
    """An alpha with a target, and how far it has come."""

    coefficients: Array
    residual: Array
    bound: float = np.inf
    floor: float = 0.0
    passes: int = 0
    stalls: int = 0


class Fold:
    """Improves columns, each an alpha with a target. Their alphas are expected near `focus`."""

    def __init__(self, task: Task, kernel: Kernel, split: Split, focus: float) -> None:
        self._task, self._kernel, self._split, self._focus = task, kernel, split, focus
        self._limit = task.settings.max_iter or MAX_ITER
        self._columns: dict[tuple[float, int], _Column] = {}
        self.is_open = False
        self.passes = 0

    def open(self, columns: int, memory: int) -> None:
        """Build the sketch, for so many columns at a time."""
        task, lowest = self._task, self._focus / FORESIGHT
        weights = task.weights * np.bincount(self._split.train, minlength=len(task.weights))
        problem = Problem(task.y, weights, np.full(task.y.shape[1], lowest), task.intercept)
        self._fit = fit = DualFit(self._kernel, task.X, problem, task.settings, task.backend)
        if room := fit.operator.room:  # open folds share a card or a cluster as they do the host
            share = memory / task.backend.resources.memory
            fit.operator.room = replace(room, size=share * room.size)
        if fit.refuted():
            raise NotDefiniteError
        rows, test = fit.merged.rows, self._split.test
        self._held_out = HeldOut(task, self._kernel, rows, fit.problem.weights, test)
        # Foresight alone is no reason to give up single precision.
        single = fit.problem.weights @ np.abs(fit.operator.diagonal()) / (0.9 * SINGLE_CONDITION)
        group = min(columns, GROUP)
        alphas = np.full(group, max(lowest, min(single, self._focus)))
        self._corrector = Iterative(
            fit.operator,
            self._problem(alphas, np.zeros(group, dtype=int)),
            fit.certifier.gain,
            replace(task.settings, max_iter=min(ROUND, self._limit)),
            replace(task.backend.resources, memory=max(memory - self._held_out.nbytes, 1)),
        )
        self.is_open = True

    def close(self) -> None:
        """Give up all the memory but the columns'."""
        del self._fit, self._held_out, self._corrector
        self.is_open = False

    def _problem(self, alphas: Array, targets: Array) -> Problem:
        return replace(self._fit.problem.select(targets), alpha=alphas)

    def keep(self, alphas: Array, targets: Array) -> None:
        """Forget all the columns but these."""
        wanted = set(zip(alphas.tolist(), targets.tolist(), strict=True))
        self._columns = {key: column for key, column in self._columns.items() if key in wanted}

    def advance(self, alphas: Array, targets: Array, goals: Array) -> Standing:
        """Work for one round towards a goal for each column's certificate.

        A new column starts from the best point in the directions that the others have found.
        """
        # Columns that take no step are only judged, which needs no room for directions.
        width = self._corrector.plan.group * (1 if np.isfinite(goals).any() else 3)
        parts = [self._advance(alphas[g], targets[g], goals[g]) for g in spans(len(alphas), width)]
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return Standing(*(np.concatenate(field, axis=-1) for field in fields))

    def _advance(self, alphas: Array, targets: Array, goals: Array) -> Standing:
        certifier, corrector = self._fit.certifier, self._corrector
        problem = self._problem(alphas, targets)
        start = problem.y - problem.mean(problem.y) * problem.intercept
        columns = [
            self._columns.setdefault((alpha, target), _Column(np.zeros(len(y)), y))
            for alpha, target, y in zip(alphas.tolist(), targets.tolist(), start.T, strict=True)
        ]
        before, floor = np.array([(column.bound, column.floor) for column in columns]).T
        a = np.column_stack([column.coefficients for column in columns])
        residual = np.column_stack([column.residual for column in columns])

        corrector.iterations = 0
        with np.errstate(divide="ignore", invalid="ignore"):
            a += corrector.correct(problem, residual, np.fmax(goals - floor, floor / 4))
        if self._fit.refuted(corrector):
            raise NotDefiniteError
        self.passes += corrector.iterations
        verdict = certifier.judge(problem, a)
        bound, floor = verdict.bound.at(certifier.reach), verdict.floor.at(certifier.reach)

        stuck = ~(bound > 2 * floor)
        stalled = ~(stuck | (bound < 0.7 * before) | (bound <= goals) | corrector.exhausted)
        for i, column in enumerate(columns):
            column.coefficients, column.residual = a[:, i].copy(), verdict.residual[:, i].copy()
            column.bound, column.floor = bound[i], floor[i]
            column.passes += corrector.iterations
            column.stalls += stalled[i]
            stuck[i] |= column.passes >= self._limit or column.stalls > 1
        if (stalled & ~stuck).any() and not corrector.strengthen():
            stuck |= stalled
        interval = self._held_out.errors(targets, a, verdict)
        train = problem.mean((alphas * a / problem.weights[:, None]) ** 2)
        squares = np.array([interval.value, interval.lower, interval.upper])
        return Standing(squares, train, bound, stuck)
