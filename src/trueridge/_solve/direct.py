"""Dense solves: by Cholesky's method, or by an eigendecomposition where that cannot serve."""

from collections.abc import Callable

import numpy as np

from trueridge._arrays import UNIT, Array
from trueridge._factors.dense import DenseFactor
from trueridge._factors.projection import Projection
from trueridge._factors.single import single_matrix, suits_single
from trueridge._factors.spectral import SpectralFactor
from trueridge._products.interfaces import Device
from trueridge._proof.problem import Problem
from trueridge._solve.grouping import gathered
from trueridge._solve.plan import Planner
from trueridge._solve.settings import Keeper, Observer, Progress, ignore
from trueridge._solve.solver import Factorisation
from trueridge.kernels._gram import Gram

ROUGH_ALPHA = 1e-3
"""With this much alpha beside the diagonal, single precision leaves two or three digits."""


class SymmetricSystem:
    """Chooses a factor to solve (A + αI)x = r. `build()` gives a new array with A's lower triangle.

    It keeps the Cholesky factor for one alpha. Several alphas at once, or a matrix that is
    singular or indefinite, take an eigendecomposition and the solution of least norm, once
    `reserve()` has approved the memory.
    """

    def __init__(
        self,
        build: Callable[[], Array],
        observer: Observer,
        reserve: Callable[[], None] = ignore,
        device: Device | None = None,
    ) -> None:
        self._build = build
        self._observer = observer
        self._reserve = reserve
        self._device = device
        self._alpha = np.nan
        self._dense: DenseFactor | None = None
        self.spectral: SpectralFactor | None = None

    def solve(self, residual: Array, alpha: Array) -> Array:
        if self.spectral is None and np.ptp(alpha) == 0 and (dense := self._factor(alpha[0])):
            return dense.solve(residual)
        if self.spectral is None:
            self._dense = None
            self._reserve()
            self._observer(Progress("decomposing"))
            self.spectral = SpectralFactor.of(self._build())
        return self.spectral.solve(residual, alpha)

    def _factor(self, alpha: float) -> DenseFactor | None:
        if self._dense is None or self._alpha != alpha:
            self._dense = None  # its memory is needed for the next
            self._alpha = alpha
            A = self._build()
            A.flat[:: len(A) + 1] += alpha
            # If alpha is lost in rounding, a pivot that is all rounding marks a singular matrix.
            noise = 8 * len(A) * UNIT * A.diagonal() * (alpha < 64 * UNIT * A.diagonal())
            factor = DenseFactor.of(A, self._device, self._report)
            self._dense = factor if factor and np.all(factor.pivots > noise) else None
        return self._dense

    def _report(self, done: float) -> None:
        self._observer(Progress("factorising", done=done))


class DirectSolver(Factorisation):
    """Factorises √w K √w + αI, on the vectors that are orthogonal to the trend."""

    def __init__(
        self,
        gram: Gram,
        problem: Problem,
        planner: Planner,
        device: Device,
        observer: Observer,
        *,
        rough: bool = False,
    ) -> None:
        """A `rough` solver works in single precision where alpha is large enough."""
        self.scale = scale = np.sqrt(problem.weights)[:, None]
        self.project = project = Projection.of(problem.trend, gram.centres, problem.weights)

        size = float(np.max(problem.weights * np.abs(gram.diagonal()))) if rough else 0.0
        rough = rough and suits_single(gram, size) and 1e-6 < problem.weights.max() < 1e6
        self._least_rough = ROUGH_ALPHA * size if rough else np.inf
        self._single = False

        def build() -> Array:
            A = single_matrix(gram, device) if self._single else device.matrix(gram)
            if np.any(scale != 1):
                A *= scale.T
                A *= scale
            project.on_both_sides(A, np.abs(A.diagonal()).mean())  # any positive value would do
            return A

        def reserve() -> None:
            planner.require_direct(len(problem.alpha), spectral=True)

        self._new_system = lambda: SymmetricSystem(build, observer, reserve, device)
        self._system = self._new_system()

    def solve(self, B: Array, alpha: Array, goal: Array, keep: Keeper = ignore) -> Array:
        self._single = alpha.min() >= self._least_rough
        X = self._system.solve(self.project(self.scale * B), alpha)
        return np.asarray(self.scale * self.project(X))

    def strengthen(self) -> bool:
        self._least_rough = np.inf
        if self._single:
            self._system = self._new_system()
        return self._single


class GivenInverse(Factorisation):
    """Solves for the groups of equal rows, by a factorisation of the rows as given."""

    def __init__(self, inverse: Callable[[Array], Array], groups: Array) -> None:
        self._inverse = inverse
        self._groups = groups

    def solve(self, B: Array, alpha: Array, goal: Array, keep: Keeper = ignore) -> Array:
        return gathered(self._inverse(B[self._groups]), self._groups)
