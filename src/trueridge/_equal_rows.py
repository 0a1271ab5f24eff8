"""Finds the rows that are equal."""

import numpy as np
from scipy import sparse

from trueridge._arrays import Array, Rows, spans

_AT_ONCE = 2**15
"""Values are read so many at a time, which keeps temporary arrays in the cache."""

_ODD = np.uint64(0x9E3779B97F4A7C15)
"""Multiplying by an odd number permutes the 64-bit integers, and spreads each bit upwards."""


def first_copies(X: Rows, rows: Array | None = None) -> Array:
    """Return, for each row, the number of the first row that equals it.

    If `rows` are given, in increasing order, every other row stands alone. Rows are matched by a
    hash, and then compared value by value.
    """
    first = np.arange(X.shape[0])
    rows = first.copy() if rows is None else rows
    keys = hashes(X)[rows]
    ordered = np.sort(keys)
    if not np.any(ordered[1:] == ordered[:-1]):
        return first
    _, earliest, inverse = np.unique(keys, return_index=True, return_inverse=True)
    candidates = rows[earliest[inverse]]
    (later,) = np.nonzero(candidates != rows)
    later = later[are_equal(X, rows[later], candidates[later])]
    first[rows[later]] = candidates[later]
    return first


def are_equal(X: Rows, rows: Array, others: Array) -> Array:
    """Tell, pair by pair, whether two rows hold the same values."""
    if sparse.issparse(X):
        return np.asarray(np.diff(sparse.csr_array(X[rows] != X[others]).indptr) == 0)
    same = np.empty(len(rows), dtype=bool)
    for part in spans(len(rows), _AT_ONCE // X.shape[1] + 1):
        same[part] = (X[rows[part]] == X[others[part]]).all(axis=1)
    return same


def hashes(X: Rows) -> Array:
    """Return a number for each row. A zero adds nothing to it, whether it is stored or not."""
    if sparse.issparse(X):
        sums = np.cumsum(np.append(np.uint64(0), _mixed(X.data[: X.nnz], X.indices[: X.nnz])))
        return np.diff(sums[X.indptr])
    columns = np.arange(X.shape[1])
    found = np.empty(len(X), np.uint64)
    for part in spans(len(X), _AT_ONCE // X.shape[1] + 1):
        found[part] = np.einsum("ij->i", _mixed(X[part], columns))
    return found


def _mixed(values: Array, columns: Array) -> Array:
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # adding 0 turns -0.0 into 0.0
    bits ^= bits >> np.uint64(32)
    bits *= (2 * columns.astype(np.uint64) + np.uint64(1)) * _ODD
    bits ^= bits >> np.uint64(29)
    bits *= _ODD
    return bits
