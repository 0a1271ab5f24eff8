"""Where the rows lie: their coordinates in the kernel's units, and which tiles are far apart."""

import numpy as np
from scipy import sparse
from scipy.optimize import brentq

from trueridge._arrays import Array, Rows
from trueridge.kernels._arithmetic import NUMPY
from trueridge.kernels._base import ProfileKernel
from trueridge.kernels._distance import RadialKernel
from trueridge.kernels._measures import Measure
from trueridge.kernels._terms import Term

FEW_FEATURES = 32
"""With more features than this, boxes around rows overlap and say nothing."""


def is_spatial(term: Term, X: Rows) -> bool:
    """Tell whether a term falls with the distance between dense rows of few features."""
    radial = isinstance(term.kernel, RadialKernel) and term.kernel.measure is not Measure.CHI2
    return radial and not sparse.issparse(X) and term.width(X) <= FEW_FEATURES


def coordinates(kernel: ProfileKernel, X: Array, factor: float = 1.0) -> Array:
    """Return points between which the kernel's measure, times `factor`, needs no gamma.

    Each coordinate meets three roundings, about one centre for all rows. The error of the factored
    formulas counts on that; other uses are heuristic.
    """
    gamma = kernel.weights(X.shape[1]) * factor
    points = kernel.embed(X)
    if kernel.measure in (Measure.SQUARED, Measure.ABSOLUTE):
        points = points - np.median(points[:: len(points) // 256 + 1], axis=0)
    return np.asarray(points * (gamma if kernel.measure is Measure.ABSOLUTE else np.sqrt(gamma)))


class Boxes:
    """A box around each panel of rows, to prove that a tile of a radial kernel is negligible."""

    def __init__(self, kernel: ProfileKernel, X: Array, side: int, negligible: float) -> None:
        starts = np.arange(0, len(X), side)
        self._kernel = kernel
        self._low = np.minimum.reduceat(X, starts)
        self._high = np.maximum.reduceat(X, starts)
        self._gamma = np.broadcast_to(kernel.weights(X.shape[1]), X.shape[1])
        self._cutoff = np.inf
        if kernel.profile(1e4, NUMPY) < negligible:
            self._cutoff = brentq(lambda t: kernel.profile(t, NUMPY) - negligible, 0.0, 1e4)

    def near(self, rows: slice, columns: slice) -> Array:
        """Tell, for each of some panels and each of others, whether an entry may matter."""
        low = self._low
        high = self._high
        gap = np.maximum(low[rows, None] - high[columns], low[columns] - high[rows, None])
        np.maximum(gap, 0.0, out=gap)
        if self._kernel.measure is Measure.SQUARED:
            gap *= gap
        return np.asarray(np.einsum("ijk,k->ij", gap, self._gamma) <= self._cutoff)
