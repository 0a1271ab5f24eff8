"""The quantities between two rows of which most kernels are a scalar function."""

from enum import Enum, auto

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import manhattan_distances

from trueridge._arrays import Array, Rows, dense, spans

CANCELLATION = 8.0
"""A squared distance may come from norms while they exceed it by at most this factor."""

MANY_FEATURES = 32
"""With more than this, dense rows may take that route too, since it halves the work."""

OPPOSITE = 1e-36
"""Added to the denominator of `Measure.ANGLE`, which keeps opposite rows finite."""


class Measure(Enum):
    """A sum over features, each term multiplied by that feature's gamma.

    Distances are taken from differences, so their error is relative to the distance
    itself, wherever the rows lie. The error of `INNER` is relative to |x||z|.
    """

    SQUARED = auto()
    """(x - z)²"""
    ABSOLUTE = auto()
    """|x - z|"""
    CHI2 = auto()
    """(x - z)²/(x + z), and 0 where both are 0"""
    INNER = auto()
    """xz"""
    ANGLE = auto()
    """|x - z|²/(|x + z|² + OPPOSITE), without gamma: tan²(θ/2) for unit rows."""
    OVERLAP = auto()
    """xz/(|x|² + |z|² - xz), without gamma, and 1 where both rows are 0. Its error is absolute."""

    def roundings(self, additions: int) -> float:
        """Bound the error in unit roundoffs, if a term meets so many additions."""
        if self is Measure.OVERLAP:
            # With S = |x|² + |z|², the denominator is at least S/2, and so at least |x||z|. Let
            # sums be off by ρ. The numerator then moves the quotient by ρ, the denominator by
            # 3ρ and 3 roundings, and the division by 1.
            return 4 * Measure.INNER.roundings(additions) + 4
        per_term = {Measure.INNER: 2, Measure.ABSOLUTE: 2, Measure.CHI2: 6}.get(self, 4)
        return (additions + per_term) * (2 if self is Measure.ANGLE else 1)

    def between(self, X: Rows, Z: Rows, gamma: float | Array) -> Array:
        """Return the measure between each row of X and each row of Z."""
        if self is Measure.INNER:
            return dense(_weigh(X, gamma) @ Z.T)
        if self is Measure.OVERLAP:
            shared = dense(X @ Z.T)
            either = np.add.outer(squared_norms(X), squared_norms(Z)) - shared
            return np.divide(shared, either, out=np.ones_like(either), where=either > 0)
        if self is Measure.CHI2:
            return _chi2(dense(X), dense(Z), gamma)
        if self is Measure.ANGLE:
            apart = Measure.SQUARED.between(X, Z, 1.0)
            return apart / (Measure.SQUARED.between(X, -Z, 1.0) + OPPOSITE)
        if sparse.issparse(X) and sparse.issparse(Z):
            return (_sparse_squared if self is Measure.SQUARED else _sparse_absolute)(X, Z, gamma)
        metric = "sqeuclidean" if self is Measure.SQUARED else "cityblock"
        if np.ndim(gamma):
            return np.asarray(cdist(dense(X), dense(Z), metric, w=gamma))
        distances: Array = cdist(dense(X), dense(Z), metric)
        distances *= gamma
        return distances

    def roundings_from_norms(self, additions: int) -> float:
        """Count the roundings in |x|² + |z|² - 2xz, whose error is relative to |x|² + |z|²."""
        return 2 * CANCELLATION * self.roundings(additions)

    def roundings_between(self, terms: int, *, is_sparse: bool) -> float:
        """Bound the error on any back end, for rows that store at most `terms` values each."""
        if is_sparse:
            from_norms = self in (Measure.SQUARED, Measure.ANGLE)
            return (self.roundings_from_norms if from_norms else self.roundings)(2 * terms)
        if self is Measure.SQUARED and terms > MANY_FEATURES:
            # Whoever takes dense distances from norms sums the features in runs of 32.
            return max(self.roundings(terms), self.roundings_from_norms(32 + terms // 32))
        return self.roundings(terms)


def squared_norms(X: Rows, gamma: float | Array = 1.0) -> Array:
    """Return the sum over features of gamma·x², for each row."""
    weights = np.broadcast_to(gamma, X.shape[1])
    if sparse.issparse(X):
        return np.asarray(X.multiply(X) @ weights)
    return np.asarray(np.einsum("ij,ij,j->i", X, X, weights))


def unit_rows(X: Rows) -> Rows:
    """Scale each row to length 1; a zero row stays zero.

    Each value is off by at most `n_features/2 + 4` unit roundoffs, relatively.
    """
    largest = dense(abs(X).max(axis=1)).ravel()
    X = _divide_rows(X, largest)  # so that no row's squares all underflow
    return _divide_rows(X, np.sqrt(squared_norms(X)))


def _divide_rows(X: Rows, divisors: Array) -> Rows:
    divisors = np.where(divisors > 0, divisors, 1.0)
    if not sparse.issparse(X):
        return X / divisors[:, None]
    data = X.data / np.repeat(divisors, np.diff(X.indptr))
    return sparse.csr_array((data, X.indices, X.indptr), shape=X.shape)


def _weigh(X: Rows, gamma: float | Array) -> Rows:
    return X @ sparse.diags_array(gamma) if sparse.issparse(X) and np.ndim(gamma) else X * gamma


def _chi2(X: Array, Z: Array, gamma: float | Array) -> Array:
    total = np.zeros((len(X), len(Z)))
    for x, z, weight in zip(X.T, Z.T, np.broadcast_to(gamma, X.shape[1]), strict=True):
        gap = np.subtract.outer(x, z)
        mass = np.add.outer(x, z)
        total += weight * gap * np.divide(gap, mass, out=np.zeros_like(gap), where=mass > 0)
    return total


def _sparse_squared(X: Rows, Z: Rows, gamma: float | Array) -> Array:
    norms = np.add.outer(squared_norms(X, gamma), squared_norms(Z, gamma))
    distances: Array = norms - 2 * dense(_weigh(X, gamma) @ Z.T)
    rows, columns = np.nonzero(distances * CANCELLATION < norms)
    for part in spans(len(rows), X.shape[0] + Z.shape[0]):
        i = rows[part]
        j = columns[part]
        distances[i, j] = squared_norms(X[i] - Z[j], gamma)
    return distances


def _sparse_absolute(X: Rows, Z: Rows, gamma: float | Array) -> Array:
    if not np.ndim(gamma) and X.shape[1] < 2**31:
        # scikit-learn needs 32-bit indices, which this constructor chooses.
        X, Z = (sparse.csr_matrix((A.data, A.indices, A.indptr), A.shape) for A in (X, Z))
        return np.asarray(manhattan_distances(X, Z) * gamma)
    repeat = np.zeros(Z.shape[0], dtype=int)
    weights = np.broadcast_to(gamma, X.shape[1])
    return np.array([abs(X[repeat + i] - Z) @ weights for i in range(X.shape[0])])
