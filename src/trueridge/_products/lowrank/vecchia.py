"""A sparse G with GᵀG near (SKS + αI)⁻¹, for rows in a space of few dimensions (Vecchia, 1988).

Rows are taken from coarse to fine, in small blocks. Each block is regressed on the earlier rows
that are nearest to it, and has one dense piece of G.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.linalg import blas
from scipy.spatial import KDTree

from trueridge._arrays import Array, spans
from trueridge._products.fused.layout import Layout
from trueridge._products.fused.routine import SIDE
from trueridge._products.order import distance_coordinates, spatial_order, spread_order
from trueridge._products.precision import Precision
from trueridge._system.blas_limits import blas_threads
from trueridge._system.threads import WorkerPool
from trueridge.kernels._gram import Gram

REFINEMENT = 4
"""Each stage of the order makes the rows this many times denser."""


class Vecchia:
    """Each set has `size` rows, a multiple of `SIDE`: neighbours, and then a block of `block` rows.

    A spare place holds n, one past the last row.
    """

    @blas_threads(1)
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
        order = self._order(points)
        self._sets = np.concatenate(list(self._search(points[order])))
        self._sets = np.r_[order, len(order)][self._sets]

    def _order(self, points: Array) -> Array:
        """Return the rows by stages, and within a stage by blocks that are spread over it."""
        block = self._block
        coarse_first = spread_order(len(points))
        ends = [len(points)]
        while ends[-1]:
            ends.append(ends[-1] // (REFINEMENT * block) * block)
        parts = []
        for start, stop in pairwise(reversed(ends)):
            rows = coarse_first[start:stop]
            rows, whole = rows[spatial_order(points[rows], block)], len(rows) // block
            blocks = rows[: whole * block].reshape(whole, block)
            parts += [blocks[spread_order(whole)].ravel(), rows[whole * block :]]
        return np.concatenate(parts)

    def _search(self, points: Array) -> Iterator[Array]:
        """Yield the sets, by places in the order. Each tree holds a third more than the last."""
        n = len(points)
        block = self._block
        start = 0
        blocks = -(-n // block)
        while start < blocks:
            stop = min(max(start + start // 3, 2 * self._size // block), blocks)
            tree = KDTree(points[: stop * block], balanced_tree=False, compact_nodes=False)
            own = np.minimum(np.arange(start * block, stop * block), n).reshape(-1, block)
            pieces = (own[some] for some in spans(len(own), self._chunk // 16384 + 1))
            yield from self._pool.map(partial(self._nearest, points, tree), pieces)
            start = stop

    @np.errstate(over="ignore")
    def _nearest(self, points: Array, tree: KDTree, own: Array) -> Array:
        """Return the sets of some blocks: the earlier points nearest to a member, and the block."""
        n = len(points)
        wanted = self._size - self._block
        members = points.take(own, axis=0, mode="clip")
        centres = members.mean(axis=1, keepdims=True)
        # A block may straddle a gap, so each member proposes candidates too.
        _, central = tree.query(centres[:, 0], 2 * wanted, eps=0.2)
        distances, adjacent = tree.query(members, 8, eps=0.2)
        found = np.sort(np.hstack([central, adjacent.reshape(len(own), -1)]))
        found[(found >= own[:, :1]) | (np.diff(found, prepend=-1) == 0)] = n
        found = np.sort(found)[:, : max(np.count_nonzero(found < n, axis=1).max(), wanted + 1)]

        candidates = points.take(found, axis=0, mode="clip") - centres
        members = members - centres
        squares = members @ (-2 * candidates.swapaxes(1, 2))
        squares += np.einsum("sid,sid->si", members, members)[:, :, None]
        squares += np.einsum("sid,sid->si", candidates, candidates)[:, None]
        # Each member measures by the spacing around it, or a cluster would take every place.
        squares /= distances[:, :, -1:] ** 2 + 1e-30
        best = np.argpartition(np.where(found < n, squares.min(axis=1), np.inf), wanted)[:, :wanted]
        return np.hstack([np.take_along_axis(found, best, axis=1), own])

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
