"""The iterative corrector: a sketch, then conjugate gradients in the cheapest precision."""

from collections.abc import Callable
from math import inf, log

import numpy as np

from trueridge._arrays import Array
from trueridge._backends.operator import Operator
from trueridge._backends.precision import Precision
from trueridge._backends.resources import Resources
from trueridge._backends.threads import blas_threads
from trueridge._certify.problem import Problem, norm
from trueridge._solve.krylov import BreakdownError, Krylov
from trueridge._solve.plan import plan_iteration
from trueridge._solve.settings import Keeper, Progress, Settings, ignore
from trueridge._solve.sketch import Preconditioner, Sketch

MAX_ITER = 1000
"""For each group of targets, unless the user sets a limit."""

AIM = 0.85
"""The share of the room to aim at; the rest is for the rounding of the products."""

LEEWAY = 0.125
"""The share of the tolerance that is worth giving up for a quicker proof."""


class TooSlowError(Exception):
    """A factorisation would be quicker than going on."""


class Iterative:
    """Solves the weighted problem in the variables a/√w, where it is symmetric.

    `gain` gives the bound that one unit of residual makes, and `rival` is the cost of
    solving directly, or infinity if that is ruled out. `keep` is offered the correction
    so far after each iteration.
    """

    def __init__(
        self,
        operator: Operator,
        problem: Problem,
        gain: Callable[[Problem], Array],
        settings: Settings,
        resources: Resources,
        rival: float = inf,
        keep: Keeper = ignore,
    ) -> None:
        self._keep = keep
        self._operator, self._problem, self._gain = operator, problem, gain
        self._settings, self._resources, self._rival = settings, resources, rival
        self._scale = np.sqrt(problem.weights)
        self._limit = settings.max_iter or MAX_ITER
        self._passes = 0
        self._lowest = 0.0
        self.iterations = 0
        """For the present group of targets."""
        self._prepare(single=True)

    @blas_threads(1)
    def _prepare(self, *, single: bool) -> None:
        operator, problem, scale = self._operator, self._problem, self._scale
        alpha = float(problem.alpha.min())
        trace = float(problem.weights @ np.abs(operator.diagonal()))
        single = single and 1e-12 < problem.weights.max() < 1e12
        self.plan = plan = plan_iteration(
            operator, self._resources, len(problem.alpha), trace / alpha, single=single
        )
        if plan.stored and plan.column_cost * operator.size > 100 * plan.pass_cost:
            operator.store(plan.stored)  # entries this dear should not be computed twice
        self._steady = trace / alpha * plan.sketch.value < 0.3
        """Whether the preconditioner's rounding is small enough for a step to go unchecked."""
        self._sketch = Sketch(operator, scale, plan, self._settings.seed)
        typical = float(np.exp((np.log(problem.alpha).mean() + log(alpha)) / 2))
        if not self._sketch.grow(typical, self._settings.observer, self._rival):
            raise TooSlowError
        operator.store(plan.stored)
        self._preconditioners: dict[float, Preconditioner] = {}

        # A product's rounding is noise in each entry, in proportion to a row's norm.
        sample = np.arange(0, operator.size, operator.size // 128 + 1)
        block = operator.block(sample, sample, plan.sketch) * np.outer(scale[sample], scale[sample])
        row_norm = norm(block.reshape(-1, 1))[0] * np.sqrt(operator.size / block.size)
        self._noise = 2 * plan.products.value * float(row_norm)
        self._forget()

    def begin_group(self) -> None:
        """Start afresh for other targets, with the same sketch."""
        self.iterations = 0
        self._forget()

    def lowest_eigenvalue(self) -> float:
        """Return the lowest curvature of √w K √w, below 0, that this group has met."""
        return float(np.linalg.eigvalsh(self.krylov.projection).min(initial=self._lowest))

    def _forget(self) -> None:
        scale = self._scale[:, None]
        operator, precision = self._operator, self.plan.products
        vars(self).pop("krylov", None)  # its memory is needed for the next
        self.krylov = Krylov(
            lambda V: scale * operator.product(scale * V, precision),
            _Ladder(self._sketch, self._problem.alpha, self._preconditioners),
            self._scale / np.linalg.norm(scale) if self._problem.intercept else None,
            (self.plan.directions, operator.size),
            operator.workers,
        )

    @property
    def exhausted(self) -> bool:
        return self.iterations >= self._limit

    def strengthen(self) -> bool:
        if self.plan.sketch is Precision.DOUBLE:
            if self._rival < inf:
                raise TooSlowError
            return False
        del self.krylov, self._sketch, self._preconditioners
        self._operator.store(None)
        self._prepare(single=False)
        return True

    @blas_threads(1)
    def correct(self, problem: Problem, residual: Array, room: Array) -> Array:
        scale = self._scale[:, None]
        try:
            self.krylov.start(scale * residual, problem.alpha)
            self._iterate(AIM * room / self._gain(problem), problem.alpha)
        except BreakdownError:
            self._lowest = min(self._lowest, -float(problem.alpha.min()))
            step = scale * self.krylov.solution
            self._forget()
            return step
        return np.asarray(scale * self.krylov.solution)

    def _iterate(self, goal: Array, alpha: Array) -> None:
        krylov = self.krylov
        # A leap may fall short, which matters least after a long way.
        may_leap = self._steady and len(goal) == 1 and norm(krylov.residual) > 8 * goal
        while not self.exhausted:
            size, aim = norm(krylov.residual), self._aim(goal, alpha)
            (unmet,) = np.nonzero(size > aim)
            with np.errstate(divide="ignore", invalid="ignore"):
                self._report(float(np.nan_to_num(AIM * size / goal).max()))
            if len(unmet) and may_leap and size * krylov.leap_rate < aim:
                krylov.leap()
                break
            if not (len(unmet) and krylov.step(unmet)):
                break
            self.iterations += 1
            self._passes += 1
            self._keep(lambda: self._scale[:, None] * krylov.solution)
            spent = self._passes * self._step_cost * self.plan.group / len(self._problem.alpha)
            if spent > self._rival:
                raise TooSlowError
        self._settings.observer(Progress("verifying", self.iterations))

    def _aim(self, goal: Array, alpha: Array) -> Array:
        """Return the residual at which to have the solution judged.

        Past the noise of the products the recurrence goes on falling, but the true residual does
        not. Then the verdict's residual starts a second round, which loses nothing by starting
        well above that noise, as long as its own stays below the goal.
        """
        noise = self._noise * norm(self.krylov.solution)
        with np.errstate(all="ignore"):
            early = np.fmin(16 * noise, goal * alpha / (4 * self._noise))
        return np.where(noise < goal / 2, goal, np.maximum(np.maximum(noise, goal), early))

    @property
    def _step_cost(self) -> float:
        return self.plan.step_cost(self._operator.size, self._sketch.factor.rank)

    def _report(self, excess: float) -> None:
        if self.iterations == 0:
            self._first_excess = excess
        expected = self._sketch.iterations
        if self.iterations >= 3 and 0 < excess < self._first_excess:
            rate = log(self._first_excess / excess) / self.iterations
            expected = self.iterations + max(log(excess), 0) / rate
        spent = self._sketch.spent + self.iterations * self._step_cost
        rest = max(expected - self.iterations, 0) * self._step_cost + self.plan.fixed_cost
        self._settings.observer(
            Progress("solving", self.iterations, excess, spent / (spent + rest))
        )


class _Ladder:
    """Preconditioners for many alphas: those within a factor of ten share one."""

    def __init__(self, sketch: Sketch, alphas: Array, made: dict[float, Preconditioner]) -> None:
        self._sketch, self._alphas, self._made = sketch, np.unique(alphas), made

    def __call__(self, alpha: float) -> Preconditioner:
        if alpha in self._alphas:
            rungs = np.floor(np.log10(self._alphas) - np.log10(self._alphas[0]))
            peers = self._alphas[rungs == rungs[np.searchsorted(self._alphas, alpha)]]
            middle = float(peers[len(peers) // 2])
        else:
            # A search comes to alphas that it did not foresee, and solves them only roughly.
            middle = float(self._alphas[0] * 30.0 ** round(log(alpha / self._alphas[0], 30)))
        if middle not in self._made:
            alone = alpha in self._alphas and self._alphas[-1] < 10 * self._alphas[0]
            self._made[middle] = self._sketch.preconditioner(middle, alone=alone)
        return self._made[middle]
