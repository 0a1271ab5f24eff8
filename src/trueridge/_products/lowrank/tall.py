"""A tall matrix F that grows by columns, and its products, in NumPy's or a GPU's arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from trueridge._arrays import Array, spans
from trueridge._products.precision import Precision
from trueridge._system.blas_limits import blas_threads
from trueridge._system.threads import WorkerPool

OVERHEAD = 1 / 8
"""The fraction of the budget for the leading columns, unused columns and temporary copies."""

ALLOCATION = 512
"""Columns are allocated so many at a time, so that growing never copies F."""

LEADING = 48
"""The first columns hold the largest eigenvalues, which magnify the rounding of every product
with them. So this many have a copy in double precision."""


class Arrays:
    """The operations in which NumPy's arrays and a GPU's differ. These are NumPy's."""

    longest = 16384
    """The most rows in one piece of work."""

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        return np.empty(shape, dtype)

    def put(self, x: Any, dtype: DTypeLike) -> Any:
        """Return an array of this kind and type. It may share its memory with x."""
        return np.asarray(x, dtype)

    def get(self, x: Any) -> Array:
        """Return a NumPy array."""
        return np.asarray(x)

    def columns(self, A: Any, numbers: Array) -> Any:
        return A.take(numbers, axis=1)

    def column_squares(self, A: Any) -> Any:
        return np.einsum("ij,ij->j", A, A)

    def matmul(self, A: Any, B: Any, out: Any = None) -> Any:
        # Unlike `matmul`, `dot` releases the GIL however small its result, but it copies slices.
        whole = out is None and A.flags.c_contiguous and B.flags.c_contiguous
        return np.dot(A, B) if whole else np.matmul(A, B, out=out)

    def sparse_product(self, G: sparse.csr_array, dtype: DTypeLike) -> Callable[[Any], Any]:
        """Return a function that takes an array A of this type, and gives GᵀGAᵀ."""
        rounded = G.astype(dtype)
        return lambda A: rounded.T @ (rounded @ _transposed(A))


@dataclass(frozen=True)
class Columns:
    """Some consecutive columns of F."""

    span: slice
    values: Any
    """Their rows of Fᵀ."""
    dtype: np.dtype[Any]


class TallMatrix:
    """Holds Fᵀ, so that products with it stream through long rows."""

    def __init__(
        self,
        height: int,
        precision: Precision,
        pool: WorkerPool,
        budget: int,
        chunk: int,
        arrays: Arrays,
    ) -> None:
        """`budget` is in bytes, and `chunk` is the most doubles in one temporary array."""
        self.height = height
        self.rank = 0
        self.precision = precision
        self.dtype = precision.dtype
        self.pool = pool
        self.chunk = chunk
        self.arrays = arrays
        self._spare_columns = int(OVERHEAD * budget / (height * self.dtype.itemsize))
        self._width = int(np.clip(self._spare_columns // 4, 4, ALLOCATION))
        self._blocks: tuple[Any, ...] = ()
        self._leading = self.arrays.empty((0, height), np.float64)

    def reserve(self, count: int) -> None:
        """Add columns, for the caller to fill through `columns` before any product."""
        self.rank += count
        while len(self._blocks) * self._width < self.rank:
            self._blocks += (self.arrays.empty((self._width, self.height), self.dtype),)

    def strips(self, width: int) -> list[slice]:
        """Cut the rows so that temporary arrays of this width fit, and threads get equal work."""
        most = min(self.chunk * 8 // (self.dtype.itemsize * max(width, 1)), self.arrays.longest)
        count = self.pool.count * -(-self.height // (self.pool.count * max(most, 8)))
        height = -(-self.height // count)
        return list(spans(self.height, height + -height % 64 if height > 64 else height))

    def columns(
        self, start: int = 0, stop: int | None = None, most: int = ALLOCATION
    ) -> list[Columns]:
        """Return a range of columns, in parts of at most so many."""
        parts = []
        stop = self.rank if stop is None else min(stop, self.rank)
        while start < stop:
            block, at = divmod(start, self._width)
            values = self._blocks[block][at : at + min(most, stop - start)]
            parts.append(Columns(slice(start, start + len(values)), values, self.dtype))
            start += len(values)
        return parts

    def _leading_rows(self) -> Any:
        """Return the first rows of Fᵀ in double precision, or none if all of F is double."""
        count = min(self.rank, LEADING, self._spare_columns // 8 + 1)
        if self.precision is Precision.SINGLE and len(self._leading) < count:
            self._leading = self.arrays.empty((count, self.height), np.float64)
            for part in self.columns(stop=count):
                self._leading[part.span] = part.values
        return self._leading

    def _accurate_columns(self, most: int = ALLOCATION) -> list[Columns]:
        leading = self._leading_rows()
        first = Columns(slice(0, len(leading)), leading, np.dtype(np.float64))
        return [first, *self.columns(len(leading), most=most)]

    def rows(self, rows: Array) -> Array:
        """Return some rows of F."""
        xp = self.arrays
        found = self.pool.map(lambda part: xp.get(xp.columns(part.values, rows)), self.columns())
        return np.concatenate([np.empty((0, len(rows)), self.dtype), *found]).T

    def first_columns(self, count: int, host_budget: int) -> Array:
        """Return a copy of so many columns, or of as many as the budget allows, row by row."""
        affordable = int(OVERHEAD * host_budget / (self.height * self.dtype.itemsize)) // 2 + 1
        parts = self.columns(stop=min(count, affordable))
        return _transposed(*(self.arrays.get(part.values) for part in parts))

    def project(self, V: Array) -> Array:
        """Return FᵀV."""
        xp = self.arrays
        C = np.empty((self.rank, V.shape[1]))
        copies = {dtype: xp.put(np.ascontiguousarray(V), dtype) for dtype in (C.dtype, self.dtype)}

        def fill(part: Columns) -> None:
            C[part.span] = xp.get(xp.matmul(part.values, copies[part.dtype]))

        self.pool.run(fill, self._accurate_columns(self.rank // (4 * self.pool.count) + 16))
        return C

    def expand(self, C: Array) -> Array:
        """Return FC."""
        xp = self.arrays
        total = np.zeros((self.height, C.shape[1]))
        terms = [(xp.put(C[p.span].T, p.dtype), p.values) for p in self._accurate_columns()]

        def add(rows: slice) -> None:
            for coefficients, values in terms:
                total[rows] += xp.get(xp.matmul(coefficients, values[:, rows])).T

        self.pool.run(add, self.strips(C.shape[1]))
        return total

    def gram(self, weights: Array) -> Array:
        """Return Fᵀ diag(weights) F."""
        xp = self.arrays
        largest = weights.max()
        roots = xp.put(np.sqrt(weights / largest), self.dtype)
        width = min(isqrt(self.chunk), ALLOCATION)
        pairs = combinations_with_replacement(self.columns(most=width), 2)
        pieces = list(product(pairs, self.strips(1)))

        def multiply(piece: tuple[tuple[Columns, ...], slice]) -> Array:
            (left, right), rows = piece
            total: Any = 0.0
            # Woodbury's identity magnifies the error of this sum, so its runs are kept short.
            for some in spans(rows.stop - rows.start, min(2 * self.chunk // width, 8192)):
                near = left.values[:, rows][:, some]
                root = roots[rows][some]
                if left is right:  # a matrix times its own transpose takes half the work
                    total += xp.matmul(near := near * root, near.T)
                else:
                    total += xp.matmul(near * root**2, right.values[:, rows][:, some].T)
            return xp.get(total)

        gram = np.zeros((self.rank, self.rank))
        leading = self._leading_rows()
        with blas_threads(1):
            for ((i, j), _), part in zip(pieces, self.pool.map(multiply, pieces), strict=True):
                gram[i.span, j.span] += part
                gram[j.span, i.span] = gram[i.span, j.span].T
        gram *= largest
        strips = self.strips(2 * LEADING)
        w = xp.put(weights, np.float64)
        corner = sum(xp.matmul(leading[:, rows] * w[rows], leading[:, rows].T) for rows in strips)
        gram[: len(leading), : len(leading)] = xp.get(corner)
        return gram

    def gram_through(self, G: sparse.csr_array) -> Array:
        """Return FᵀGᵀGF, a few columns at a time."""
        xp = self.arrays
        gram = np.zeros((self.rank, self.rank))
        weigh = xp.sparse_product(G, self.dtype)

        def fill(part: Columns) -> None:
            image = weigh(part.values)
            for later in self.columns(part.span.start):
                gram[later.span, part.span] = xp.get(xp.matmul(later.values, image))

        step = max(self._width // (2 * self.pool.count), 2)
        self.pool.run(fill, self.columns(most=step))
        leading = self._leading_rows()
        weigh_doubles = xp.sparse_product(G, np.float64)
        for span in spans(len(leading), step):
            gram[: len(leading), span] = xp.get(xp.matmul(leading, weigh_doubles(leading[span])))
        return np.tril(gram) + np.tril(gram, -1).T


def _transposed(*parts: Array) -> Array:
    """Return the transpose of stacked rows, contiguous, copied in pieces that fit the cache."""
    copy = np.empty((parts[0].shape[1], sum(map(len, parts))), parts[0].dtype)
    for some in spans(len(copy), 256):
        np.concatenate([part[:, some].T for part in parts], axis=1, out=copy[some])
    return copy
