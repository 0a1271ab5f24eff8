"""Merges equal points, which no tree could separate. A term on a few columns may have many."""

import numpy as np

from trueridge._arrays import UNIT, Array
from trueridge._equal_rows import first_copies
from trueridge._products.precision import coarse_part

MANY = 64


class Repeats:
    """The distinct points, and the way between their vectors and those of all the points.

    Nothing is merged unless some point has more than `MANY` copies.
    """

    def __init__(self, points: Array) -> None:
        first = first_copies(points)
        counts = np.bincount(first)
        self.distinct = points
        self._merges = bool(counts.max(initial=0) > MANY)
        if self._merges:
            self.distinct = points[: len(counts)][counts > 0]
            self._group = (np.cumsum(counts > 0) - 1)[first]
            self._order = np.argsort(self._group, kind="stable")
            self._starts = (np.cumsum(counts) - counts)[counts > 0]

    def merged(self, V: Array) -> Array:
        """Sum V over each point's copies. A sum is off by one rounding and its part of `error`."""
        if not self._merges:
            return V
        V = V[self._order]
        coarse = coarse_part(V)
        return np.add.reduceat(coarse, self._starts) + np.add.reduceat(V - coarse, self._starts)

    def error(self, V: Array) -> Array:
        """Bound the total error in summing the remainders, each of which is under 4u·Σ|v|."""
        return np.asarray(self._merges * 4 * (len(V) * UNIT) ** 2 * np.abs(V).sum(axis=0))

    def spread(self, values: Array) -> Array:
        return values[self._group] if self._merges else values
