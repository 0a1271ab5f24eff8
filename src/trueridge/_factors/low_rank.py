"""The inverse of a low-rank factor plus a sparse remainder, by Woodbury's identity."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from scipy import linalg

from trueridge._arrays import Array
from trueridge._factors.dense import DenseFactor
from trueridge._products.interfaces import Device, WhitenedFactor


@dataclass(frozen=True)
class Woodbury:
    """Solves with FFᵀ + (GᵀG)⁻¹. That only approximates K, so nothing else is asked of it."""

    whitened: WhitenedFactor
    solve_core: Callable[[Array], Array]
    """Solves with I + (GF)ᵀ(GF)."""

    @staticmethod
    def of(whitened: WhitenedFactor, device: Device | None = None) -> "Woodbury":
        def core() -> Array:
            matrix = whitened.gram.copy()
            matrix.flat[:: len(matrix) + 1] += 1.0
            return matrix

        if factor := DenseFactor.of(core(), device):
            return Woodbury(whitened, factor.solve)
        # Rounding may leave it short of positive definite.
        return Woodbury(whitened, partial(linalg.lu_solve, linalg.lu_factor(core(), False, False)))

    def solve(self, B: Array) -> Array:
        return self.whitened.remainder(B, self.solve_core(self.whitened.project(B)))
