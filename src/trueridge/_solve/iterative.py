"""The iterative solver: a sketch, then conjugate gradients in the cheapest precision."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf, log

import numpy as np

from trueridge._arrays import Array
from trueridge._factors.projection import Projection
from trueridge._products.interfaces import Device, Multiplier
from trueridge._products.precision import Precision, Storage
from trueridge._proof.problem import Problem
from trueridge._proof.rounding import norm
from trueridge._solve.krylov import BreakdownError, Krylov
from trueridge._solve.plan import Planner
from trueridge._solve.settings import Keeper, Progress, Settings, ignore
from trueridge._solve.sketch import Sketch
from trueridge._solve.sparse import SparseFactors
from trueridge._system.blas_limits import blas_threads
from trueridge.kernels._gram import Gram

MAX_ITER = 1000
"""For each group of targets, unless the user sets a limit."""

UNDERSHOOT = 0.85
"""The fraction of a goal at which to stop. The rest is for the rounding of the products."""

AFTER_REFINING = 0.6
"""A far field's proof costs as much as a dozen passes, so it should not have to be made twice."""


@dataclass(frozen=True)
class _Prepared:
    """All that one plan makes before the first iteration."""

    sketch: Sketch | SparseFactors
    product: Multiplier
    project: Projection
    noise: float
    """The rounding in each entry of a product, for a vector of norm 1."""
    finer: Multiplier | None
    """A more accurate product that costs much less than the checker's, if there is one."""
    may_extrapolate: bool
    """Whether the preconditioner rounds so little that a last step may go unchecked."""


class IterativeSolver:
    """Solves in the variables a/√w, in which the weighted problem is symmetric.

    `matrix(storage)` gives K, stored in that way. The problem's alphas and the number of its
    targets shape the plan, but `solve` takes any.
    """

    def __init__(
        self,
        matrix: Callable[[Storage | None], Gram],
        problem: Problem,
        planner: Planner,
        device: Device,
        settings: Settings,
        direct_cost: float = inf,
    ) -> None:
        self._matrix = matrix
        self._problem = problem
        self._planner = planner
        self._device = device
        self._settings = settings
        self._direct_cost = direct_cost
        self._scale = np.sqrt(problem.weights)
        self._passes = 0
        self.planned_alpha = problem.alpha.min(keepdims=True)
        self.iterations = 0
        """Since the last `reset`. They count against `max_iter`."""
        self.too_slow = False
        """Whether it has stopped because going on would cost more than `direct_cost`."""
        self._suspects = np.empty((len(self._scale), 0))
        self._basis: Krylov | None = None
        self.plan = planner.iterative(problem, single=True, sparse=True)
        self._state = self._prepare()

    @property
    def _prepared(self) -> _Prepared:
        assert self._state is not None, "a solver that is too slow must not be used"
        return self._state

    @property
    def _krylov(self) -> Krylov:
        """The search directions so far."""
        if self._basis is None:
            scale = self._scale[:, None]
            product = self._prepared.product
            self._basis = Krylov(
                lambda V: scale * product.apply(scale * V),
                self._prepared.sketch.preconditioner,
                self._prepared.project,
                (self.plan.directions, len(scale)),
                self._device.pool,
            )
        return self._basis

    def _plan_again(self, *, single: bool, sparse: bool) -> None:
        self._state = self._basis = None  # their memory is needed for the next
        plan = self._planner.iterative(self._problem, single=single, sparse=sparse)
        group = self.plan.group  # callers go on with groups of this size
        self.plan = replace(plan, group=group, directions=max(plan.directions, 2 * group))
        self._state = self._prepare()

    def _prepare(self) -> _Prepared | None:
        problem = self._problem
        plan = self.plan
        gram = self._matrix(plan.storage if plan.stores_first else None)
        sketch: Sketch | SparseFactors
        if plan.sparse:
            self._settings.observer(Progress("sketching"))
            sketch = SparseFactors(gram, problem, plan.sparse, self._device)
        else:
            sketch = Sketch(gram, problem, plan, self._device, self._settings.seed)
            if not sketch.grow(self._settings.observer, self._direct_cost):
                self.too_slow = True
                return None
        if plan.storage and not plan.stores_first:
            gram = self._matrix(plan.storage)
        # A product's rounding is noise in each entry, in proportion to the norm of a row.
        sample = np.arange(0, gram.size, gram.size // 128 + 1)
        block = gram.block(sample, sample) * np.outer(self._scale[sample], self._scale[sample])
        row_norm = norm(block.reshape(-1, 1))[0] * np.sqrt(gram.size / block.size)
        return _Prepared(
            sketch,
            self._device.product(gram, plan.products),
            Projection.of(problem.trend, gram.centres, problem.weights),
            2 * plan.products.value * float(row_norm),
            self._device.product(gram, Precision.DOUBLE) if plan.refines else None,
            self._planner.condition(problem) * plan.factor.value < 0.3,
        )

    def reset(self) -> None:
        """Start afresh for other right-hand sides, with the same sketch."""
        self.iterations = 0
        self._basis = None
        self._suspects = self._suspects[:, :0]

    def negative_directions(self, limit: float) -> Array:
        """Return the directions met so far along which √w K √w seems to curve below -limit."""
        if self._basis is None:
            return self._suspects
        return np.hstack([self._suspects, self._basis.lowest_direction(-limit)])

    @property
    def exhausted(self) -> bool:
        return self.too_slow or self.iterations >= (self._settings.max_iter or MAX_ITER)

    def strengthen(self) -> bool:
        plan = self.plan
        if (plan.products if plan.sparse else plan.factor) is Precision.DOUBLE:
            self.too_slow = self._direct_cost < inf
            return False
        self._plan_again(single=False, sparse=plan.sparse is not None)
        return not self.too_slow

    def solve(self, B: Array, alpha: Array, goal: Array, keep: Keeper = ignore) -> Array:
        return self._solve(B, alpha, goal, keep, refine=True)

    def _solve(self, B: Array, alpha: Array, goal: Array, keep: Keeper, *, refine: bool) -> Array:
        if self.too_slow:
            return np.zeros(B.shape)
        scale = self._scale[:, None]
        for value in np.unique(alpha[goal < norm(B, self._scale)]):
            self._prepared.sketch.preconditioner(float(value))  # here it may use all BLAS's threads
        try:
            with blas_threads(1):
                self._krylov.start(scale * B, alpha)
                finished = self._iterate(UNDERSHOOT * goal, alpha, keep)
        except BreakdownError:
            solution = self._krylov.solution
            self._suspects = self.negative_directions(0.0)
            self._basis = None
            return np.asarray(scale * solution)
        solution = np.asarray(scale * self._krylov.solution)
        if not finished:
            rest = self._krylov.residual / scale
            self._plan_again(single=self.plan.products is Precision.SINGLE, sparse=False)
        elif refine and (finer := self._prepared.finer) and self._lost_in_noise(goal):
            rest = B - finer.apply(solution) - alpha * solution / scale**2
            rest = self._prepared.project(scale * rest) / scale
            goal = goal * AFTER_REFINING
        else:
            return solution

        def keep_sum(correction: Callable[[], Array]) -> None:
            keep(lambda: solution + correction())

        return solution + self._solve(rest, alpha, goal, keep_sum, refine=not finished)

    def _lost_in_noise(self, goal: Array) -> bool:
        """Tell whether the products' rounding hides a residual that the checker would refuse."""
        noise = self._prepared.noise * norm(self._krylov.solution)
        return not self.exhausted and bool(np.any(noise > goal / 2))

    def _iterate(self, goal: Array, alpha: Array, keep: Keeper) -> bool:
        """Return False if it is time for sparse factors to give way to a sketch."""
        krylov = self._krylov
        last = self.iterations + self.plan.sparse.patience if self.plan.sparse else inf
        # An extrapolated step may fall short, which matters least after a long way.
        far_to_go = len(goal) == 1 and norm(krylov.residual) > 8 * goal
        extrapolates = self._prepared.may_extrapolate and far_to_go
        while not self.exhausted:
            size = norm(krylov.residual)
            enough = self._stopping_size(goal, alpha)
            (unmet,) = np.nonzero(size > enough)
            with np.errstate(divide="ignore", invalid="ignore"):
                self._report(float(np.nan_to_num(UNDERSHOOT * size / goal).max()))
            if len(unmet) and extrapolates and size * krylov.expected_reduction < enough:
                krylov.extrapolate()
                break
            if len(unmet) and self.iterations >= last:
                return False
            if not (len(unmet) and krylov.step(unmet)):
                break
            self.iterations += 1
            self._passes += 1
            keep(lambda: self._scale[:, None] * krylov.solution)
            spent = self._passes * self._step_cost * self.plan.group / len(self._problem.alpha)
            self.too_slow = spent > self._direct_cost
        self._settings.observer(Progress("verifying", self.iterations))
        return True

    def _stopping_size(self, goal: Array, alpha: Array) -> Array:
        """Return the norm of the residual at which to have the solution checked.

        Below the noise of the products the recurrence goes on falling, but the true residual does
        not. The checker's residual then starts a second round. That round loses nothing by starting
        well above the noise, as long as its own noise stays below the goal.
        """
        noise = self._prepared.noise * norm(self._krylov.solution)
        with np.errstate(all="ignore"):
            early = np.fmin(16 * noise, goal * alpha / (4 * self._prepared.noise))
        return np.where(noise < goal / 2, goal, np.maximum(np.maximum(noise, goal), early))

    @property
    def _step_cost(self) -> float:
        return self.plan.step_cost(self._prepared.sketch.forecast.rank)

    def _report(self, excess: float) -> None:
        if self.iterations == 0:
            self._first_excess = excess
        forecast = self._prepared.sketch.forecast
        expected = forecast.iterations
        if self.iterations >= 3 and 0 < excess < self._first_excess:
            rate = log(self._first_excess / excess) / self.iterations
            expected = self.iterations + max(log(excess), 0) / rate
        spent = self.plan.factor_cost(forecast.rank) + self.iterations * self._step_cost
        rest = max(expected - self.iterations, 0) * self._step_cost + self.plan.fixed_cost
        self._settings.observer(
            Progress("solving", self.iterations, excess, spent / (spent + rest))
        )
