"""The preconditioner: a low-rank factor of K, with a sparse factor of what it leaves."""

from collections.abc import Callable
from functools import partial
from math import log

import numpy as np

from trueridge._approximate.pivots import Pivoting
from trueridge._arrays import Array
from trueridge._factors.low_rank import Woodbury
from trueridge._products.interfaces import Device, Whitening
from trueridge._proof.problem import Problem
from trueridge._solve.costs import Decay
from trueridge._solve.iterative_plan import Forecast, IterativePlan
from trueridge._solve.settings import Observer, Progress
from trueridge._system.blas_limits import blas_threads
from trueridge.kernels._gram import Gram

Preconditioner = Callable[[Array], Array]


class Sketch:
    """A factor of √w K √w, and the preconditioners that are made from it for each alpha."""

    def __init__(
        self, gram: Gram, problem: Problem, plan: IterativePlan, device: Device, seed: int
    ) -> None:
        scale = np.sqrt(problem.weights)
        rng = np.random.default_rng(seed)
        self._plan = plan
        self._device = device
        self._alpha = problem.alpha
        self._factor = device.factor(gram, plan.factor, scale)
        block = device.product(gram, plan.factor).block
        self._pivoting = Pivoting(self._factor, block, scale, plan.factor, rng)
        self._made: dict[float, Preconditioner] = {}
        self.forecast = Forecast()

    @blas_threads(1)
    def grow(self, observer: Observer, direct_cost: float) -> bool:
        """Grow to the rank that the plan finds best. Return False if a dense solve is quicker."""
        factor = self._factor
        plan = self._plan
        # Small alphas take the most iterations, so the factor is sized for a smallish one.
        alpha = float(np.exp((np.log(self._alpha).mean() + log(self._alpha.min())) / 2))
        trace = float(self._pivoting.left().sum())
        history = [(0, trace)]
        growing = True
        while growing:
            room = plan.largest_rank - factor.rank
            proposals = np.clip(factor.rank // 3, 96, 512)
            growing = room > 0 and self._pivoting.grow(int(proposals), room)
            left = float(self._pivoting.left().sum())
            start, before = next(point for point in history[::-1] if point[0] <= factor.rank / 1.3)
            history.append((factor.rank, left))
            decay = Decay((start, factor.rank), (before, left))
            screen = partial(factor.screening, alpha)
            self.forecast = forecast = plan.forecast(self.forecast, decay, trace, alpha, screen)
            spent = plan.factor_cost(factor.rank)
            observer(Progress("sketching", done=spent / (spent + plan.remaining_cost(forecast))))
            growing = growing and plan.worth_growing(forecast, decay)
            if plan.loses_to(direct_cost, forecast, growing=growing):
                return False
        del self._pivoting
        return True

    def preconditioner(self, alpha: float) -> Preconditioner:
        """Return a preconditioner that suits an alpha."""
        planned = np.unique(self._alpha)
        middle = shared_alpha(alpha, self._alpha)
        if middle not in self._made:
            only_one = alpha in planned and planned[-1] < 10 * planned[0]
            plain = Whitening.DIAGONAL if only_one else Whitening.SCALAR
            whitening = Whitening.NEIGHBOURS if self.forecast.neighbours else plain
            self._made[middle] = self._woodbury(middle, whitening)
        return self._made[middle]

    def _woodbury(self, alpha: float, whitening: Whitening) -> Preconditioner:
        """Return the inverse of FFᵀ + (GᵀG)⁻¹, by Woodbury's identity."""
        with blas_threads(1):
            whitened = self._factor.whiten(alpha, whitening)

        # Idle BLAS threads would spin through the next product, if that runs on the same cores.
        elsewhere = self._plan.costs.device.memory is not None
        with blas_threads(self._device.resources.threads if elsewhere else 1):
            return Woodbury.of(whitened, self._device).solve


def shared_alpha(alpha: float, planned: Array) -> float:
    """Return the alpha whose preconditioner serves this one. Those within a decade share one."""
    planned = np.unique(planned)
    if alpha in planned:
        decades = np.floor(np.log10(planned) - np.log10(planned[0]))
        peers = planned[decades == decades[np.searchsorted(planned, alpha)]]
        return float(peers[len(peers) // 2])
    # A search comes to alphas that it did not foresee, and solves them only roughly.
    return float(planned[0] * 30.0 ** round(log(alpha / planned[0], 30)))
