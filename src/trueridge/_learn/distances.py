"""Distances between the rows U of a block, and the derivative of Σ S·distance by U.

S is symmetric. These trade the last digits for speed, which no bound could.
"""

import numpy as np
from scipy.spatial.distance import cdist

from trueridge._arrays import Array, spans


def squared(U: Array) -> Array:
    U = U - U.mean(axis=0)
    half = np.einsum("ij,ij->i", U, U)[:, None] / 2
    ones = np.ones_like(half)
    distances = np.hstack([U, half, ones]) @ np.hstack([-2 * U, 2 * ones, 2 * half]).T
    np.fill_diagonal(distances, 0.0)
    return np.asarray(np.abs(distances, out=distances))


def squared_derivative(S: Array, U: Array) -> Array:
    U = U - U.mean(axis=0)
    return np.asarray(4 * (S.sum(axis=1)[:, None] * U - S @ U))


class Absolute:
    """The L1 distance. In a column of two values, such as an indicator, |Δ| = Δ²/gap."""

    def __init__(self, U: Array) -> None:
        low = U.min(axis=0)
        high = U.max(axis=0)
        self._binary = np.all((low == U) | (high == U), axis=0)
        self._indicators = (low < U)[:, self._binary].astype(float)
        self._gaps = (high - low)[self._binary]
        self._others = np.ascontiguousarray(U[:, ~self._binary])

    def distances(self) -> Array:
        distances: Array = cdist(self._others, self._others, "cityblock")
        if self._binary.any():
            distances += squared(self._indicators * np.sqrt(self._gaps))
        return distances

    def derivative(self, S: Array) -> Array:
        """Equal values add nothing, which is right as long as they move together."""
        found = np.empty((len(S), len(self._binary)))
        found[:, self._binary] = squared_derivative(S, self._indicators) / 2
        S = S.astype(np.float32)
        columns = np.ascontiguousarray(self._others.T)
        by_others = np.empty_like(columns)
        ones = np.ones(len(S), np.float32)
        for some in spans(len(columns), 2**17 // S.size + 1):
            above = S * (columns[some, :, None] > columns[some, None])
            by_others[some] = 2 * (above @ ones - ones @ above)
        found[:, ~self._binary] = by_others.T
        return found
