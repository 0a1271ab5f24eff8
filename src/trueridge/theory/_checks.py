"""Checks on the arguments of the theory's functions."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from trueridge._arrays import LARGEST, Array, Rows, check_magnitude, dense, unmasked
from trueridge.kernels._base import as_rows


def checked_rows(X: ArrayLike, name: str, like: Rows | None = None) -> Rows:
    """Return finite float64 rows, as wide as the training rows if those are given."""
    X = unmasked(X, name)
    rows = as_rows(check_array(X, accept_sparse="csr", dtype=np.float64, input_name=name))
    check_magnitude(rows, name)
    if like is not None and rows.shape[1] != like.shape[1]:
        raise ValueError(f"X has {like.shape[1]} features, but {name} has {rows.shape[1]}.")
    return rows


def checked_matrix(K: ArrayLike, name: str, like: Array | None = None) -> Array:
    """Return a symmetric float64 matrix, as large as K if that is given."""
    matrix = dense(checked_rows(K, name))
    size = len(matrix if like is None else like)
    if matrix.shape != (size, size):
        raise ValueError(f"{name} must be a square matrix of {size} rows; got {matrix.shape}.")
    if np.abs(matrix - matrix.T).max() > 1e-6 * np.abs(matrix).max():
        raise ValueError(f"{name} must be symmetric.")
    return np.asarray((matrix + matrix.T) / 2)


def checked_size(value: object, name: str) -> float:
    """Return a finite number that is not negative."""
    if not isinstance(value, Real) or not 0 <= float(value) <= LARGEST:
        raise ValueError(f"{name} must be a number from 0 to {LARGEST:g}; got {value!r}.")
    return float(value)
