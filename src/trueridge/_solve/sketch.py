"""The preconditioner: a low-rank sketch of K, with a sparse factor of what it leaves."""

from collections.abc import Callable
from math import inf

import numpy as np

from trueridge._approximate.pivots import Pivoting
from trueridge._arrays import Array
from trueridge._backends.operator import Operator
from trueridge._solve.plan import Iteration, expected_iterations, worth_growing
from trueridge._solve.settings import Observer, Progress

Preconditioner = Callable[[Array], Array]


class Sketch:
    """A factor of SKS, with S = diag(scale), whose rank follows the measured decay."""

    def __init__(self, operator: Operator, scale: Array, plan: Iteration, seed: int) -> None:
        self._rows, self._plan, self._inverse = operator.size, plan, operator.inverse
        self.factor = operator.factor(scale, plan.sketch)
        self._pivoting = Pivoting(self.factor, plan.sketch, np.random.default_rng(seed))
        self._has_neighbours = False
        self.iterations = inf
        """How many are expected."""

    @property
    def spent(self) -> float:
        """The cost so far."""
        return self._plan.sketch_cost(self._rows, self.factor.rank)

    @property
    def remaining(self) -> float:
        """The expected cost of the rest of the fit."""
        steps = self.iterations * self._plan.step_cost(self._rows, self.factor.rank)
        return steps + self._plan.fixed_cost

    def grow(self, alpha: float, observer: Observer, rival: float = inf) -> bool:
        """Grow to the best rank. Return False as soon as a cost of `rival` looks lower."""
        factor, plan = self.factor, self._plan
        trace = float(self._pivoting.left().sum())
        trail: list[tuple[int, float]] = []
        while True:
            room = plan.rank - factor.rank
            proposals = int(np.clip(factor.rank // 3, 96, 512))
            grew = room > 0 and self._pivoting.grow(proposals, room)
            left = float(self._pivoting.left().sum())
            passes = expected_iterations(left, factor.rank, self._rows, alpha, plan.group)
            trail.append((factor.rank, passes))
            self.iterations = passes
            # What a sketch leaves of a smooth kernel is small, and is not local.
            if passes > 15 and factor.rank >= min(128, plan.rank) and left > 0.02 * trace:
                screening = factor.screening(alpha)
                self.iterations = plan.with_neighbours(self._rows, factor.rank, passes, screening)
            self._has_neighbours = self.iterations < passes
            observer(Progress("sketching", done=self.spent / (self.spent + self.remaining)))
            if self.spent > rival / 16 and self.remaining > 4 * rival:
                return False
            earlier = next((point for point in trail[::-1] if point[0] <= factor.rank / 1.5), None)
            if not grew or self.iterations < 3:
                break
            if earlier and earlier[0] and factor.rank >= 128:
                scaled = earlier[0], earlier[1] * self.iterations / passes
                if not worth_growing(plan, self._rows, scaled, (factor.rank, self.iterations)):
                    break
        return self.remaining < rival

    def preconditioner(self, alpha: float) -> Preconditioner:
        """Return the inverse of FFᵀ + (GᵀG)⁻¹, by the Woodbury identity."""
        whitened = self.factor.whiten(alpha, neighbours=self._has_neighbours)
        # LU, since rounding may leave this a little short of positive definite.
        solve = self._inverse(whitened.gram + np.eye(len(whitened.gram)))
        return lambda V: whitened.remainder(V, solve(whitened.project(V)))
