"""The iterative solver: a sketch, then conjugate gradients in the cheapest precision."""

from collections.abc import Callable
from dataclasses import replace
from math import inf, log

import numpy as np

from trueridge._arrays import Array
from trueridge._products.interfaces import Device
from trueridge._products.precision import Precision, Storage
from trueridge._proof.problem import Problem
from trueridge._proof.rounding import norm
from trueridge._solve.krylov import BreakdownError, Krylov
from trueridge._solve.plan import Planner
from trueridge._solve.settings import Keeper, Progress, Settings, ignore
from trueridge._solve.sketch import Sketch, TooSlowError
from trueridge._solve.sparse import SparseFactors
from trueridge._system.blas_limits import blas_threads
from trueridge.kernels._gram import Gram

MAX_ITER = 1000
"""For each group of targets, unless the user sets a limit."""

UNDERSHOOT = 0.85
"""The fraction of a goal at which to stop. The rest is for the rounding of the products."""


class IterativeSolver:
    """Solves in the variables a/√w, in which the weighted problem is symmetric.

    `matrix(storage)` gives K, stored in that way. The problem's alphas and the number of its
    targets shape the plan, but `solve` takes any. As soon as iterating looks more expensive than
    `direct_cost`, a `TooSlowError` is raised.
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
        self._prepare(single=True, sparse=True)

    def _prepare(self, *, single: bool, sparse: bool) -> None:
        for held in ("_krylov", "_sketch", "_product"):  # their memory is needed for the next
            vars(self).pop(held, None)
        problem = self._problem
        scale = self._scale
        plan = self._planner.iterative(problem, single=single, sparse=sparse)
        if earlier := vars(self).get("plan"):  # callers go on with groups of its size
            directions = max(plan.directions, 2 * earlier.group)
            plan = replace(plan, group=earlier.group, directions=directions)
        self.plan = plan
        gram = self._matrix(plan.storage if plan.stores_first else None)
        self._sketch: Sketch | SparseFactors
        if plan.sparse:
            self._settings.observer(Progress("sketching"))
            self._sketch = SparseFactors(gram, problem, plan.sparse, self._device)
        else:
            self._sketch = Sketch(gram, problem, plan, self._device, self._settings.seed)
            self._sketch.grow(self._settings.observer, self._direct_cost)
        if plan.storage and not plan.stores_first:
            gram = self._matrix(plan.storage)
        self._product = self._device.product(gram, plan.products)
        # A step may go unchecked only if the preconditioner's own rounding is small.
        self._may_extrapolate = self._planner.condition(problem) * plan.factor.value < 0.3

        # A product's rounding is noise in each entry, in proportion to the norm of a row.
        sample = np.arange(0, gram.size, gram.size // 128 + 1)
        block = gram.block(sample, sample) * np.outer(scale[sample], scale[sample])
        row_norm = norm(block.reshape(-1, 1))[0] * np.sqrt(gram.size / block.size)
        self._noise = 2 * plan.products.value * float(row_norm)
        self._new_basis()

    def _new_basis(self) -> None:
        scale = self._scale[:, None]
        product = self._product
        vars(self).pop("_krylov", None)  # its memory is needed for the next
        self._krylov = Krylov(
            lambda V: scale * product.apply(scale * V),
            self._sketch.preconditioner,
            self._scale / np.linalg.norm(scale) if self._problem.intercept else None,
            (self.plan.directions, len(scale)),
            self._device.pool,
        )
        self._suspects = np.empty((len(scale), 0))

    def reset(self) -> None:
        """Start afresh for other right-hand sides, with the same sketch."""
        self.iterations = 0
        self._new_basis()

    def negative_directions(self, limit: float) -> Array:
        """Return the directions met so far along which √w K √w seems to curve below -limit."""
        return np.hstack([self._suspects, self._krylov.lowest_direction(-limit)])

    @property
    def exhausted(self) -> bool:
        return self.iterations >= (self._settings.max_iter or MAX_ITER)

    def strengthen(self) -> bool:
        plan = self.plan
        if (plan.products if plan.sparse else plan.factor) is Precision.DOUBLE:
            if self._direct_cost < inf:
                raise TooSlowError
            return False
        self._prepare(single=False, sparse=plan.sparse is not None)
        return True

    def solve(self, B: Array, alpha: Array, goal: Array, keep: Keeper = ignore) -> Array:
        scale = self._scale[:, None]
        krylov = self._krylov
        for value in np.unique(alpha[goal < norm(B, self._scale)]):
            self._sketch.preconditioner(float(value))  # here it may use all of BLAS's threads
        try:
            with blas_threads(1):
                krylov.start(scale * B, alpha)
                finished = self._iterate(UNDERSHOOT * goal, alpha, keep)
        except BreakdownError:
            solution = krylov.solution
            suspects = self.negative_directions(0.0)
            del krylov
            self._new_basis()
            self._suspects = suspects
            return np.asarray(scale * solution)
        solution = np.asarray(scale * krylov.solution)
        if finished:
            return solution
        rest = krylov.residual / scale
        del krylov
        self._prepare(single=self.plan.products is Precision.SINGLE, sparse=False)
        return solution + self.solve(rest, alpha, goal, lambda x: keep(lambda: solution + x()))

    def _iterate(self, goal: Array, alpha: Array, keep: Keeper) -> bool:
        """Return False if it is time for sparse factors to give way to a sketch."""
        krylov = self._krylov
        sparse = self.plan.sparse
        last = self.iterations + sparse.patience if sparse else inf
        # An extrapolated step may fall short, which matters least after a long way.
        extrapolates = self._may_extrapolate and len(goal) == 1 and norm(krylov.residual) > 8 * goal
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
            if spent > self._direct_cost:
                raise TooSlowError
        self._settings.observer(Progress("verifying", self.iterations))
        return True

    def _stopping_size(self, goal: Array, alpha: Array) -> Array:
        """Return the norm of the residual at which to have the solution checked.

        Below the noise of the products the recurrence goes on falling, but the true residual does
        not. The checker's residual then starts a second round. That round loses nothing by starting
        well above the noise, as long as its own noise stays below the goal.
        """
        noise = self._noise * norm(self._krylov.solution)
        with np.errstate(all="ignore"):
            early = np.fmin(16 * noise, goal * alpha / (4 * self._noise))
        return np.where(noise < goal / 2, goal, np.maximum(np.maximum(noise, goal), early))

    @property
    def _step_cost(self) -> float:
        return self.plan.step_cost(self._sketch.forecast.rank)

    def _report(self, excess: float) -> None:
        if self.iterations == 0:
            self._first_excess = excess
        forecast = self._sketch.forecast
        expected = forecast.iterations
        if self.iterations >= 3 and 0 < excess < self._first_excess:
            rate = log(self._first_excess / excess) / self.iterations
            expected = self.iterations + max(log(excess), 0) / rate
        spent = self.plan.factor_cost(forecast.rank) + self.iterations * self._step_cost
        rest = max(expected - self.iterations, 0) * self._step_cost + self.plan.fixed_cost
        self._settings.observer(
            Progress("solving", self.iterations, excess, spent / (spent + rest))
        )
