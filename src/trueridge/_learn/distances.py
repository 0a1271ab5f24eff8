"""Distances between the rows U of a block, and the derivative of Σ S·distance by U.

S is symmetric. They work in the precision of U, and trade the last digits for speed, which no
bound could.
"""

import numpy as np

from trueridge._arrays import Array
from trueridge._products.cpu import with_llvm


def squared(U: Array) -> Array:
    """Rounding may leave a distance a little under 0."""
    U = U - U.mean(axis=0)
    half = np.einsum("ij,ij->i", U, U)[:, None] / 2
    ones = np.ones_like(half)
    distances = np.hstack([U, half, ones]) @ np.hstack([-2 * U, 2 * ones, 2 * half]).T
    np.fill_diagonal(distances, 0.0)
    return np.asarray(distances)


def squared_derivative(S: Array, U: Array) -> Array:
    U = U - U.mean(axis=0)
    return np.asarray(4 * (S.sum(axis=1)[:, None] * U - S @ U))


class Absolute:
    """The L1 distance. In a column of two values, such as an indicator, |Δ| = Δ²/gap."""

    def __init__(self, U: Array) -> None:
        low = U.min(axis=0)
        high = U.max(axis=0)
        self._binary = np.all((low == U) | (high == U), axis=0)
        self._indicators = (low < U)[:, self._binary].astype(U.dtype)
        self._gaps = (high - low)[self._binary]
        self._others = np.ascontiguousarray(U[:, ~self._binary])

    def distances(self) -> Array:
        distances: Array = with_llvm("fused.learning").distances(self._others)
        if self._binary.any():
            distances += squared(self._indicators * np.sqrt(self._gaps))
        return distances

    def derivative(self, S: Array) -> Array:
        """Equal values add nothing, which is right as long as they move together."""
        found = np.empty((len(S), len(self._binary)))
        if self._binary.any():
            found[:, self._binary] = squared_derivative(S, self._indicators) / 2
        found[:, ~self._binary] = 2 * with_llvm("fused.learning").signed_sums(S, self._others)
        return found
