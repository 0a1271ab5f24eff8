"""The preconditioner for rows in few dimensions: a sparse factor for each range of alphas."""

from math import log

import numpy as np

from trueridge._products.cpu import Cpu
from trueridge._products.interfaces import Device
from trueridge._proof.problem import Problem
from trueridge._solve.iterative_plan import Forecast, SparsePlan
from trueridge._solve.plan import SPARSE_PASSES
from trueridge._solve.sketch import Preconditioner, shared_alpha
from trueridge.kernels._gram import Gram


class SparseFactors:
    """Stands in for a `Sketch`. All the factors have one pattern."""

    forecast = Forecast(iterations=SPARSE_PASSES)

    def __init__(self, gram: Gram, problem: Problem, plan: SparsePlan, device: Device) -> None:
        cpu = Cpu(device.resources, device.pool)
        scale = np.sqrt(problem.weights)
        self._pattern = cpu.vecchia(gram, scale, plan.size, plan.block)
        self._alpha = problem.alpha
        self._most = plan.factors
        self._made: dict[float, Preconditioner] = {}

    def preconditioner(self, alpha: float) -> Preconditioner:
        """Once the budget is spent, the factor of the nearest alpha serves."""
        middle = shared_alpha(alpha, self._alpha)
        if middle not in self._made and len(self._made) < self._most:
            self._made[middle] = self._pattern.preconditioner(middle)
        return self._made[min(self._made, key=lambda made: abs(log(made / middle)))]
