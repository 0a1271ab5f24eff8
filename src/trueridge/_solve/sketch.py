"""The preconditioner: a low-rank sketch of K, with a sparse factor of what it leaves."""

from collections.abc import Callable
from math import inf

import numpy as np

from trueridge._approximate.pivots import Pivoting
from trueridge._arrays import Array
from trueridge._backends.operator import Detail, Operator
from trueridge._solve.plan import Decay, Iteration, worth_growing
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
        trail = [(0, trace)]
        screening, screened = 1.0, 0
        while True:
            room = plan.rank - factor.rank
            proposals = int(np.clip(factor.rank // 3, 96, 512))
            grew = room > 0 and self._pivoting.grow(proposals, room)
            left = float(self._pivoting.left().sum())
            start, before = next(point for point in trail[::-1] if point[0] <= factor.rank / 1.3)
            trail.append((factor.rank, left))
            decay = Decay((start, factor.rank), (before, left))
            self.iterations = passes = decay.iterations(self._rows, alpha)
            # What a sketch leaves of a smooth kernel is small, and is not local.
            if passes > 15 and factor.rank >= min(256, plan.rank) and left > 0.01 * trace:
                # Neighbours only lose ground as the rank grows, and slowly.
                if not screened or (self._has_neighbours and factor.rank > 3 * screened):
                    screening, screened = factor.screening(alpha), factor.rank
                self.iterations = plan.with_neighbours(self._rows, factor.rank, passes, screening)
            self._has_neighbours = self.iterations < passes
            observer(Progress("sketching", done=self.spent / (self.spent + self.remaining)))
            if self.spent > rival / 16 and self.remaining > 4 * rival:
                return False
            if not grew or self.iterations < 2:
                break
            if start > 0 and factor.rank >= (128 if passes <= 15 else 256):
                # Neighbours already catch some of what more columns would.
                power = decay.power * (0.7 if self._has_neighbours else 1.0)
                if not worth_growing(plan, self._rows, factor.rank, self.iterations, power):
                    break
        return self.remaining < rival

    def preconditioner(self, alpha: float, *, alone: bool) -> Preconditioner:
        """Return the inverse of FFᵀ + (GᵀG)⁻¹, by the Woodbury identity.

        `alone` says that no other alpha is expected to share the work.
        """
        plain = Detail.DIAGONAL if alone else Detail.SCALAR
        whitened = self.factor.whiten(alpha, Detail.NEIGHBOURS if self._has_neighbours else plain)
        core = whitened.gram.copy()
        core.flat[:: len(core) + 1] += 1.0
        solve = self._inverse(core)
        return lambda V: whitened.remainder(V, solve(whitened.project(V)))
