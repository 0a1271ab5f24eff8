"""Each row's nearest neighbours among the rows that precede it in a shuffled order.

Regressing each row on them gives a sparse inverse Cholesky factor (Vecchia, 1988).
"""

import numpy as np
from scipy.spatial import KDTree

from trueridge._arrays import Array, spans
from trueridge._products.space import coordinates, spatial_kernel
from trueridge._system.threads import WorkerPool
from trueridge.kernels._arithmetic import NUMPY
from trueridge.kernels._base import ProfileKernel
from trueridge.kernels._gram import Gram
from trueridge.kernels._measures import Measure

COUNT = 12
"""More neighbours cost more and, measured on rough kernels, saved no iterations."""


class Neighbours:
    """A set has `COUNT` neighbours and then the row itself. Missing neighbours are -1."""

    def __init__(self, kernel: ProfileKernel, X: Array) -> None:
        self._kernel, self._points = kernel, coordinates(kernel, X)
        self._norm = 1 if kernel.measure is Measure.ABSOLUTE else 2
        self.discount = 4.0 if kernel.exponent == 1 and X.shape[1] > 4 else 1.0
        """Products over many features are screened far less than their best rows suggest."""
        self.useful_rank = 384 if kernel.exponent == 0.5 else len(X)
        """How much of the factor to take out of K first. If K has a kink, more gains nothing."""
        # Steps of the golden ratio spread every prefix evenly over rows in spatial order.
        self._order = np.argsort(np.arange(len(X)) * 0.6180339887498949 % 1)
        self._sets: Array | None = None
        self._sample: Array | None = None

    @staticmethod
    def of(gram: Gram, rows: slice) -> "Neighbours | None":
        """Return the neighbours among some rows, if they lie in a space of few dimensions."""
        kernel = spatial_kernel(gram)
        return None if kernel is None else Neighbours(kernel, gram.centres[rows])

    def sets(self, pool: WorkerPool) -> Array:
        """Return the set of every row."""
        if self._sets is None:
            stages = [slice(0, min(4 * COUNT, len(self._order)))]
            while (start := stages[-1].stop) < len(self._order):
                stages.append(slice(start, min(start + start // 4, len(self._order))))
            self._sets = np.empty((len(self._order), COUNT + 1), dtype=np.intp)
            self._sets[self._order] = np.concatenate(list(pool.map(self._search, stages)))
        return self._sets

    def sample(self) -> Array:
        """Return the sets of a few rows from the middle of the order."""
        if self._sample is None:
            middle = len(self._order) // 2
            self._sample = self._search(slice(middle, min(middle + 512, len(self._order))))
        return self._sample

    def _search(self, stage: slice) -> Array:
        points = self._points[self._order[: stage.stop]]
        tree = KDTree(points, balanced_tree=False)
        wanted = 4 * COUNT if stage.start == 0 else COUNT + COUNT // 2
        sets = []
        for part in spans(stage.stop - stage.start, 4096):
            own = np.arange(stage.start, stage.stop)[part, None]
            _, found = tree.query(points[own[:, 0]], wanted, eps=1.0, p=self._norm)
            earlier_first = np.argsort(found >= own, axis=1, kind="stable")[:, :COUNT]
            found = np.take_along_axis(found, earlier_first, axis=1)
            rows = np.where(found < own, self._order[np.minimum(found, own)], -1)
            sets.append(np.hstack([rows, self._order[own]]))
        return np.concatenate(sets)

    def kernel_matrices(self, sets: Array) -> Array:
        """Return K within each set."""
        points = self._points[sets]
        if self._norm == 1:
            t = sum(np.abs(x[:, :, None] - x[:, None]) for x in points.transpose(2, 0, 1))
        else:
            points -= points[:, -1:]  # near the origin, inner products lose nothing
            inner = points @ points.swapaxes(1, 2)
            norms = np.einsum("sii->si", inner)
            t = np.maximum(norms[:, :, None] + norms[:, None] - 2 * inner, 0.0)
        return np.asarray(self._kernel.profile(t, NUMPY))
