"""A tall matrix F that grows by columns, and its products, worked on in parallel."""

from itertools import combinations_with_replacement, product
from math import isqrt

import numpy as np
from scipy import sparse

from trueridge._arrays import Array, spans
from trueridge._backends.precision import Precision
from trueridge._backends.resources import Resources
from trueridge._backends.threads import Workers, blas_threads

SPARE = 8
"""The head, a slab's unused columns and passing copies take up to one such part of the budget."""

SLAB = 512
"""Columns are allocated so many at a time, so that growing never copies F."""

HEAD = 48
"""The first columns hold the largest eigenvalues, which magnify the rounding of every product
with them. So many have a copy in double precision, for the preconditioner."""


Part = tuple[slice, Array]
"""Some columns of F: their numbers, and their rows of Fᵀ."""


class Slabs:
    """Holds Fᵀ, so that products with it stream through long rows."""

    def __init__(
        self, size: int, precision: Precision, workers: Workers, resources: Resources
    ) -> None:
        self.size, self.rank, self.dtype = size, 0, precision.dtype
        self._workers, self._piece = workers, resources.piece
        self._spare = resources.memory // (SPARE * size * self.dtype.itemsize)
        self._width = int(np.clip(self._spare // 4, 4, SLAB))
        self._slabs: list[Array] = []
        self._head = np.empty((0, size))

    def reserve(self, count: int) -> None:
        """Add columns, for the caller to fill through `parts` before any product."""
        self.rank += count
        while len(self._slabs) * self._width < self.rank:
            self._slabs.append(np.empty((self._width, self.size), self.dtype))

    def shards(self, width: int) -> list[slice]:
        """Cut the rows so that passing arrays of this width fit, and threads share evenly."""
        size = self.size
        most = min(self._piece * 8 // (self.dtype.itemsize * max(width, 1)), 16384)
        count = self._workers.count * -(-size // (self._workers.count * max(most, 8)))
        height = -(-size // count)
        return list(spans(size, height + -height % 64 if height > 64 else height))

    def parts(self, start: int = 0, most: int = SLAB) -> list[Part]:
        """Return the columns of F from `start` on."""
        parts = []
        while start < self.rank:
            slab, at = divmod(start, self._width)
            part = self._slabs[slab][at : at + min(most, self.rank - start)]
            parts.append((slice(start, start + len(part)), part))
            start += len(part)
        return parts

    def _leading(self, count: int) -> list[Array]:
        """Return the first rows of Fᵀ."""
        return [part[: count - span.start] for span, part in self.parts() if span.start < count]

    @property
    def head(self) -> Array:
        """The first rows of Fᵀ in double precision, unless all of it is."""
        count = min(self.rank, HEAD, self._spare // 8 + 1)
        if self.dtype == np.float32 and len(self._head) < count:
            self._head = np.concatenate(self._leading(count), dtype=np.float64)
        return self._head

    def _guarded_parts(self, most: int = SLAB) -> list[Part]:
        """Return all the columns, with the head in double precision."""
        return [(slice(0, len(self.head)), self.head), *self.parts(len(self.head), most)]

    def rows(self, rows: Array) -> Array:
        """Return some rows of F."""
        parts = [part for _, part in self.parts()]
        found = self._workers.map(lambda part: part.take(rows, axis=1), parts)
        return np.concatenate([np.empty((0, len(rows)), self.dtype), *found]).T

    def first_columns(self, count: int) -> Array:
        """Return a copy of so many columns, or of as many as the budget allows, row by row."""
        return _transposed(*self._leading(min(count, self._spare // 2 + 1)))

    def project(self, V: Array) -> Array:
        """Return FᵀV."""
        C, alike = np.empty((self.rank, V.shape[1])), V.astype(self.dtype)

        def fill(columns: Part) -> None:
            span, part = columns
            # Unlike `@`, `dot` releases the GIL however small its result.
            C[span] = np.dot(part, alike if part.dtype == alike.dtype else V)

        self._workers.run(fill, self._guarded_parts(self.rank // (4 * self._workers.count) + 16))
        return C

    def expand(self, C: Array) -> Array:
        """Return FC."""
        total, parts = np.zeros((self.size, C.shape[1])), self._guarded_parts()

        def shard(rows: slice) -> None:
            for span, part in parts:
                total[rows] += (C[span].T.astype(part.dtype) @ part[:, rows]).T

        self._workers.run(shard, self.shards(C.shape[1]))
        return total

    def gram(self, weights: Array) -> Array:
        """Return Fᵀ diag(weights) F."""
        roots = np.sqrt(weights / weights.max()).astype(self.dtype)
        width = min(isqrt(self._piece), SLAB)
        pairs = combinations_with_replacement(self.parts(most=width), 2)
        pieces = list(product(pairs, self.shards(1)))

        def multiply(piece: tuple[tuple[Part, ...], slice]) -> Array:
            ((_, left), (_, right)), rows = piece
            total = np.zeros((len(left), len(right)), self.dtype)
            for some in spans(rows.stop - rows.start, 2 * self._piece // width):
                near, root = left[:, rows][:, some], roots[rows][some]
                if left is right:  # a matrix by its own transpose takes half the work
                    total += (near := near * root) @ near.T
                else:
                    total += (near * root**2) @ right[:, rows][:, some].T
            return total

        gram, head = np.zeros((self.rank, self.rank)), self.head
        with blas_threads(1):
            found = self._workers.map(multiply, pieces)
            for (((i, _), (j, _)), _), part in zip(pieces, found, strict=True):
                gram[i, j] += part
                gram[j, i] = gram[i, j].T
        gram *= weights.max()
        parts = (
            (head[:, rows] * weights[rows]) @ head[:, rows].T for rows in self.shards(2 * HEAD)
        )
        gram[: len(head), : len(head)] = sum(parts)
        return gram

    def gram_through(self, G: sparse.csr_array) -> Array:
        """Return FᵀGᵀGF, a few columns at a time."""
        gram, rounded = np.zeros((self.rank, self.rank)), G.astype(self.dtype)

        def fill(columns: Part) -> None:
            span, part = columns
            weighed = rounded.T @ (rounded @ _transposed(part))
            for later, rest in self.parts(span.start):
                gram[later, span] = np.dot(rest, weighed)

        step, head = max(self._width // (2 * self._workers.count), 2), self.head
        self._workers.run(fill, self.parts(most=step))
        for span in spans(len(head), step):
            gram[: len(head), span] = head @ (G.T @ (G @ head[span].T))
        return np.tril(gram) + np.tril(gram, -1).T


def _transposed(*parts: Array) -> Array:
    """Return the transpose of stacked rows, contiguous, copied in pieces that fit the cache."""
    copy = np.empty((parts[0].shape[1], sum(map(len, parts))), parts[0].dtype)
    for some in spans(len(copy), 256):
        np.concatenate([part[:, some].T for part in parts], axis=1, out=copy[some])
    return copy
