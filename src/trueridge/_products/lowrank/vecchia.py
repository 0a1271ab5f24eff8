"""A sparse G with GᵀG near (SKS + αI)⁻¹, for rows in a space of few dimensions (Vecchia, 1988).

Each block of a `Pattern` is regressed on its neighbours, and has one dense piece of G.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas

from trueridge._arrays import Array, spans
from trueridge._products.fused.layout import Layout
from trueridge._products.fused.routine import SIDE
from trueridge._products.lowrank.sets import Pattern
from trueridge._products.order import distance_coordinates
from trueridge._products.precision import Precision
from trueridge._system.threads import WorkerPool
from trueridge.kernels._gram import Gram


class Vecchia:
    """`size` and `block` are those of the pattern. The size is a multiple of `SIDE`."""

    def __init__(
        self, gram: Gram, scale: Array, size: int, block: int, pool: WorkerPool, chunk: int
    ) -> None:
        self._gram = gram
        self._scale = np.r_[scale, 0.0]
        self._pool = pool
        self._chunk = chunk
        self._size = size
        self._block = block
        points = distance_coordinates(gram.kernel, gram.centres)
        self._sets = Pattern(size, block, pool, chunk).sets(points)

    def preconditioner(self, alpha: float) -> Callable[[Array], Array]:
        """Return the product with GᵀG."""
        sets = self._sets
        size = self._size
        block = self._block
        gram = self._gram
        layout = Layout.of(gram.kernel, Precision.DOUBLE, gram.centres)
        sweep = layout.sweep()
        panels = size // SIDE
        G = np.empty((len(sets), block, size), np.float32)  # times √α, so that no entry passes 1
        last = np.asfortranarray(np.eye(size)[:, -block:])
        lower = np.tril_indices(panels)

        def factorise(some: slice) -> None:
            rows = sets[some]
            count = some.stop - some.start
            points = layout.pack(gram.centres.take(rows.ravel(), axis=0, mode="clip"))
            i, j = (np.add.outer(panels * np.arange(count), each).ravel() for each in lower)
            tiles = sweep.fill(np.stack([i, j, 0 * i], axis=1).astype(np.int64), (points, points))
            A = np.zeros((count, panels, SIDE, panels, SIDE))
            A[i // panels, i % panels, :, j % panels] = tiles
            A = A.reshape(count, size, size)
            scale = self._scale[rows]
            # SKS + αI is S(K + α/S²)S. A spare place gets so much noise that it tells nothing.
            diagonal = np.einsum("sii->si", A)
            noise = np.divide(alpha, scale**2, out=1e20 * diagonal, where=scale > 0)
            diagonal += np.maximum(noise, 1e-12 * diagonal)  # Cholesky's method must not fail
            unscale = np.divide(alpha**0.5, scale, out=np.zeros(scale.shape), where=scale > 0)
            for piece, L, columns in zip(G[some], np.linalg.cholesky(A), unscale, strict=True):
                piece[:] = blas.dtrsm(1.0, L.T, last).T * columns

        self._pool.run(factorise, spans(len(sets), min(self._chunk, 2**18) // size**2 + 1))
        return lambda V: self._apply(G, V) / alpha

    def _apply(self, G: Array, V: Array) -> Array:
        sets = self._sets
        n = len(V)
        padded = np.vstack([V, np.zeros(V.shape[1])], dtype=np.float32)
        parts = np.empty((V.shape[1], *sets.shape))

        def multiply(some: slice) -> None:
            whitened = G[some] @ padded.take(sets[some], axis=0)
            parts[:, some] = (whitened.swapaxes(1, 2) @ G[some]).swapaxes(0, 1)

        self._pool.run(multiply, spans(len(sets), 2**20 // G[0].size))
        return np.column_stack([np.bincount(sets.ravel(), p.ravel(), n + 1)[:n] for p in parts])
