"""One split's solves, for any alphas and targets, with one sketch and shared passes over K."""

from dataclasses import dataclass, replace

import numpy as np

from trueridge._arrays import Array, spans
from trueridge._backends.resources import Resources
from trueridge._certify.evidence import NotDefiniteError
from trueridge._certify.problem import Problem
from trueridge._solve.fit import DualFit
from trueridge._solve.iterative import MAX_ITER, Iterative
from trueridge._solve.plan import GROUP
from trueridge._tuning.intervals import HeldOut
from trueridge._tuning.task import Split, Task
from trueridge.kernels._base import Kernel

ROUND = 30
"""The most passes between two looks at the intervals, each of which costs about six."""


@dataclass(frozen=True)
class Standing:
    """Where some columns stand after a round. Filled in place."""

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
    coefficients: Array
    residual: Array
    bound: float = np.inf
    floor: float = 0.0
    passes: int = 0


class Fold:
    """Improves columns, each an alpha with a target.

    It prepares for so many `columns` with alphas near `focus`. Unless it `stays` for later
    rounds, it must reach its goals in one.
    """

    def __init__(
        self,
        task: Task,
        kernel: Kernel,
        split: Split,
        focus: float,
        columns: int,
        memory: int,
        *,
        stays: bool,
    ) -> None:
        weights = task.weights * np.bincount(split.train, minlength=len(task.weights))
        # For a kernel of given values, the proof reaches down to an eighth of this alpha.
        problem = Problem(task.y, weights, np.full(task.y.shape[1], focus / 8), task.intercept)
        self._fit = fit = DualFit(kernel, task.X, problem, task.settings, task.backend)
        if fit.refuted():
            raise NotDefiniteError
        self._limit = task.settings.max_iter or MAX_ITER
        self._held_out = HeldOut(task, kernel, fit.merged.rows, fit.problem.weights, split.test)
        group = min(columns, GROUP)
        self._corrector = Iterative(
            fit.operator,
            self._problem(np.full(group, focus), np.zeros(group, dtype=int)),
            fit.certifier.gain,
            replace(task.settings, max_iter=min(ROUND, self._limit) if stays else self._limit),
            Resources(task.backend.resources.threads, memory),
        )
        self._columns: dict[tuple[float, int], _Column] = {}
        self.passes = 0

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
        count = len(alphas)
        train, bound = np.empty((2, count))
        standing = Standing(np.empty((3, count)), train, bound, np.empty(count, dtype=bool))
        # Columns that need no step can all be judged in one pass.
        for group in spans(
            count, self._corrector.plan.group if np.isfinite(goals).any() else GROUP
        ):
            self._advance(alphas[group], targets[group], goals[group], standing, group)
        return standing

    def _advance(
        self, alphas: Array, targets: Array, goals: Array, standing: Standing, where: slice
    ) -> None:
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
            a += corrector.correct(problem, residual, np.maximum(goals - floor, floor / 4))
        if self._fit.refuted(corrector):
            raise NotDefiniteError
        self.passes += corrector.iterations
        verdict = certifier.judge(problem, a)
        bound, floor = verdict.bound.at(certifier.reach), verdict.floor.at(certifier.reach)
        for i, column in enumerate(columns):
            column.coefficients, column.residual = a[:, i].copy(), verdict.residual[:, i].copy()
            column.bound, column.floor = bound[i], floor[i]
            column.passes += corrector.iterations

        stuck = ~(bound > 2 * floor) | np.array([c.passes >= self._limit for c in columns])
        stalled = ~(stuck | (bound < 0.7 * before) | (bound <= goals) | corrector.exhausted)
        if stalled.any() and not corrector.strengthen():
            stuck |= stalled
        interval = self._held_out.errors(targets, a, verdict)
        standing.squares[:, where] = interval.value, interval.lower, interval.upper
        standing.train[where] = problem.mean((alphas * a / problem.weights[:, None]) ** 2)
        standing.bound[where], standing.stuck[where] = bound, stuck
