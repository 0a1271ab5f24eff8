"""Merges equal points, which no tree could separate. A term on a few columns may have many."""

import numpy as np

from trueridge._arrays import UNIT, Array
from trueridge._products.precision import coarse_part

MANY = 64


class Repeats:
    """The distinct points, and the way between their vectors and those of all the points.

    Nothing is merged unless some point has more than `MANY` copies.
    """

    def __init__(self, points: Array) -> None:
        keys = np.sort(points @ np.sin(np.arange(1.0, points.shape[1] + 1)))
        self.distinct = points
        self._merges = bool(np.any(keys[MANY:] == keys[:-MANY]))
        if self._merges:
            self._order = np.lexsort(points.T)
            ordered = points[self._order]
            first = np.r_[True, np.any(ordered[1:] != ordered[:-1], axis=1)]
            self.distinct = ordered[first]
            self._starts = np.flatnonzero(first)
            self._group = np.empty(len(points), np.intp)
            self._group[self._order] = np.cumsum(first) - 1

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
