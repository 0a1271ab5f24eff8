"""A kernel bound to its rows, which is how the layers above see a kernel matrix."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from trueridge._arrays import (
    Array,
    Index,
    Rows,
    dense,
    read_only,
    row_width,
    size_in_bytes,
    spans,
)
from trueridge._equal_rows import are_equal
from trueridge.kernels._base import Definiteness, Kernel
from trueridge.kernels._custom import Precomputed

_AT_ONCE = 2**14
"""Rows are read so many values at a time, which keeps temporary arrays small."""


@dataclass(frozen=True, eq=False)
class Gram:
    """The matrix K of a kernel between some rows, computed in plain NumPy. It cannot be changed."""

    kernel: Kernel
    centres: Rows
    """The rows, as the second argument of `kernel.block`."""
    entries: Array | None = field(default=None, kw_only=True)
    """All of K, if the host has computed it."""
    stored: Any = field(default=None, kw_only=True)
    """All of K in some device's own layout, if `Device.store` has put it there."""

    @staticmethod
    def of(kernel: Kernel, X: Rows) -> "Gram":
        """Bind a kernel to rows that have passed `kernel.check`. They are not copied."""
        if isinstance(kernel, Precomputed):
            return PrecomputedGram(kernel, read_only(np.arange(X.shape[0])), read_only(X))
        return Gram(kernel, read_only(X))

    @property
    def size(self) -> int:
        return int(self.centres.shape[0])

    @property
    def width(self) -> int:
        """The most values that go into an entry from one row."""
        return row_width(self.centres)

    @property
    def nbytes(self) -> int:
        return size_in_bytes(self.centres) + (0 if self.entries is None else self.entries.nbytes)

    @property
    def in_memory(self) -> bool:
        """Whether `block` only reads the entries, and need not compute them."""
        return self.entries is not None

    @property
    def definiteness(self) -> Definiteness:
        return self.kernel.definiteness

    @property
    def value_type(self) -> np.dtype[np.floating]:
        """The type in which the entries were given."""
        return np.dtype(np.float64)

    def take(self, rows: Array) -> "Gram":
        """Return the matrix between some of the rows, in the order given."""
        return replace(self, centres=read_only(self.centres[rows]), entries=None, stored=None)

    def block(self, rows: Index, columns: Index) -> Array:
        """Return part of K. The result is a new array, unless both indices are slices."""
        if self.entries is not None:
            return _submatrix(self.entries, rows, columns)
        return self.kernel.block(self.centres[rows], self.centres[columns])

    def queries(self) -> Rows:
        """Return all the rows that were bound, as the first argument of `kernel.block`."""
        return self.centres

    def diagonal(self) -> Array:
        return self._by_row(self.kernel.diagonal)

    def magnitude(self) -> Array:
        """Return `kernel.magnitude` for each row."""
        return self._by_row(self.kernel.magnitude)

    def equal(self, rows: Array, others: Array) -> Array:
        """Tell, pair by pair, whether two rows are known to be the same point."""
        same = rows == others
        X = self.centres
        (unknown,) = np.nonzero(~same)
        if X.ndim == 2 and not sparse.issparse(X):
            same[unknown] = are_equal(X, rows[unknown], others[unknown])
        return np.asarray(same)

    def _by_row(self, function: Callable[[Rows], Array]) -> Array:
        values = _AT_ONCE * (8 if sparse.issparse(self.centres) else 1)  # SciPy is slow to slice
        parts = spans(self.size, values // self.width + 1)
        return np.concatenate([function(self.centres[rows]) for rows in parts])


@dataclass(frozen=True, eq=False)
class PrecomputedGram(Gram):
    """Part of a matrix that the user gave. The centres are the numbers of its rows."""

    matrix: Rows

    @property
    def in_memory(self) -> bool:
        return True

    @property
    def width(self) -> int:
        return 1

    @property
    def value_type(self) -> np.dtype[np.floating]:
        return np.dtype(self.matrix.dtype)

    def block(self, rows: Index, columns: Index) -> Array:
        return _submatrix(self.matrix, self._numbers(rows), self._numbers(columns))

    def queries(self) -> Rows:
        return self.matrix

    def diagonal(self) -> Array:
        return np.asarray(self.matrix.diagonal()[self.centres], dtype=np.float64)

    def magnitude(self) -> Array:
        return np.sqrt(np.abs(self.diagonal()))

    def _numbers(self, index: Index) -> Index:
        """Keep a slice a slice where that is possible, so that the matrix is not copied."""
        numbers = self.centres[index]
        consecutive = isinstance(index, slice) and np.all(np.diff(numbers) == 1)
        return slice(numbers[0], numbers[-1] + 1) if consecutive else numbers


def _submatrix(matrix: Rows, rows: Index, columns: Index) -> Array:
    """Return the entries where some rows and columns of a matrix cross, as dense doubles."""
    crossed = isinstance(rows, np.ndarray) and isinstance(columns, np.ndarray)
    part = matrix[np.ix_(rows, columns)] if crossed else matrix[rows, columns]  # type: ignore[arg-type]
    return dense(part).astype(np.float64, copy=False)
