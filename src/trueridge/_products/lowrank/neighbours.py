"""Each row's nearest neighbours among the rows that precede it in a shuffled order.

Regressing each row on them gives a sparse inverse Cholesky factor (Vecchia, 1988).
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from trueridge._arrays import Array, spans
from trueridge._products.fusable import fuses
from trueridge._products.order import spread_order
from trueridge._products.space import coordinates, is_spatial
from trueridge._system.threads import WorkerPool
from trueridge.kernels._arithmetic import NUMPY
from trueridge.kernels._base import Kernel
from trueridge.kernels._gram import Gram
from trueridge.kernels._measures import Measure
from trueridge.kernels._terms import Term, combined, terms_of

COUNT = 12
"""More neighbours cost more and, measured on rough kernels, saved no iterations."""

_MEASURES = (Measure.ABSOLUTE, Measure.SQUARED, Measure.INNER)


class Neighbours:
    """A set has `COUNT` neighbours and then the row itself. Missing neighbours are -1.

    Among several distance terms, the one that falls the fastest says which rows are near.
    """

    def __init__(self, kernel: Kernel, X: Array) -> None:
        self._kernel = kernel
        self._terms = terms_of(kernel)
        self._each = [coordinates(term.kernel, term.rows(X)) for term in self._terms]
        spatial = [i for i, term in enumerate(self._terms) if is_spatial(term, X)]
        radial = [self._terms[i].kernel for i in spatial]
        self._points = self._each[max(spatial, key=self._loss) if spatial[1:] else spatial[0]]
        absolute = [kernel.measure is Measure.ABSOLUTE for kernel in radial]
        self._norm = (
            1 if all(absolute) else 2
        )  # Euclidean searches are quicker, and serve a mixture
        products = all(kernel.exponent == 1 for kernel in radial)
        self.discount = 4.0 if products and self._points.shape[1] > 4 else 1.0
        """Products over many features are screened far less than their best rows suggest."""
        kinked = any(kernel.exponent == 0.5 for kernel in radial) or (
            any(absolute) and not products
        )
        self.useful_rank = 384 if kinked else len(X)
        """How much of the factor to take out of K first. If K has a kink, more gains nothing."""
        self._order = spread_order(len(X))
        self._sets: Array | None = None
        self._sample: Array | None = None

    @staticmethod
    def of(gram: Gram, rows: slice) -> "Neighbours | None":
        """Return the neighbours among some rows, if they lie in a space of few dimensions."""
        terms = terms_of(gram.kernel)
        X = gram.centres
        known = all(term.kernel.measure in _MEASURES for term in terms)
        spatial = any(is_spatial(term, X) for term in terms) and fuses(gram.kernel, X, X)
        return Neighbours(gram.kernel, X[rows]) if spatial and known else None

    def _loss(self, index: int) -> float:
        """Return how far K falls between rows that lie side by side, through one term alone."""
        first = np.arange(0, len(self._each[0]), len(self._each[0]) // 256 + 1)
        pairs = np.column_stack([first, np.maximum(first - 1, 0)])
        own, between = zip(*(each[:, 0].T for each in self._term_matrices(pairs)), strict=True)
        mixed = (*own[:index], between[index], *own[index + 1 :])
        return float(np.mean(combined(self._kernel, own) - combined(self._kernel, mixed)))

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
        return np.asarray(combined(self._kernel, self._term_matrices(sets)))

    def _term_matrices(self, sets: Array) -> Iterator[Array]:
        return (
            _matrices(t, points[sets]) for t, points in zip(self._terms, self._each, strict=True)
        )


def _matrices(term: Term, points: Array) -> Array:
    """Return a term's matrix within each set of coordinates, which it may overwrite."""
    if term.kernel.measure is Measure.ABSOLUTE:
        t = sum(np.abs(x[:, :, None] - x[:, None]) for x in points.transpose(2, 0, 1))
    elif term.kernel.measure is Measure.INNER:
        t = points @ points.swapaxes(1, 2)
    else:
        points -= points[:, -1:]  # near the origin, inner products lose nothing
        inner = points @ points.swapaxes(1, 2)
        norms = np.einsum("sii->si", inner)
        t = np.maximum(norms[:, :, None] + norms[:, None] - 2 * inner, 0.0)
    return np.asarray(term.kernel.profile(t, NUMPY))
