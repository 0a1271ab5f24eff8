"""The pattern of a sparse inverse Cholesky factor (Vecchia, 1988).

Rows are taken from coarse to fine, in small blocks. Each block is conditioned on the earlier rows
that are nearest to it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from trueridge._arrays import Array, spans
from trueridge._products.order import distance_coordinates, spatial_order, spread_order
from trueridge._products.space import is_spatial
from trueridge._system.blas_limits import blas_threads
from trueridge._system.threads import WorkerPool
from trueridge.kernels._base import Kernel
from trueridge.kernels._terms import terms_of

REFINEMENT = 4
"""Each stage of the order makes the rows this many times denser."""

AXES = 8
"""Neighbours are sought along so many principal axes at most, or a search would cost n²."""


@dataclass(frozen=True)
class Pattern:
    """Each set has `size` rows: neighbours, and then a block of `block` rows."""

    size: int
    block: int
    pool: WorkerPool
    chunk: int

    @blas_threads(1)
    def sets(self, points: Array) -> Array:
        """Return the sets in their order. A spare place holds n, one past the last row."""
        order = self._order(points)
        sets = np.concatenate(list(self._search(points[order])))
        return np.asarray(np.r_[order, len(order)][sets])

    def _order(self, points: Array) -> Array:
        """Return the rows by stages, and within a stage by blocks that are spread over it."""
        block = self.block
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
        block = self.block
        start = 0
        blocks = -(-n // block)
        while start < blocks:
            stop = min(max(start + start // 3, 2 * self.size // block), blocks)
            tree = KDTree(points[: stop * block], balanced_tree=False, compact_nodes=False)
            own = np.minimum(np.arange(start * block, stop * block), n).reshape(-1, block)
            pieces = (own[some] for some in spans(len(own), self.chunk // 16384 + 1))
            yield from self.pool.map(partial(self._nearest, points, tree), pieces)
            start = stop

    @np.errstate(over="ignore")
    def _nearest(self, points: Array, tree: KDTree, own: Array) -> Array:
        """Return the sets of some blocks: the earlier points nearest to a member, and the block."""
        n = len(points)
        wanted = self.size - self.block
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


@dataclass(frozen=True)
class Conditional:
    """A block of rows, after the rows on which it is conditioned."""

    rows: Array
    given: int
    """The number of those earlier rows."""


def conditionals(kernel: Kernel, X: Array, pool: WorkerPool, chunk: int) -> list[Conditional]:
    """Cut the rows into blocks of 32, each conditioned on up to 96 others, for any kernel."""
    n = len(X)
    if any(is_spatial(term, X) for term in terms_of(kernel)):
        points = distance_coordinates(kernel, X)
    else:
        points = X - X.mean(axis=0)
    if points.shape[1] > AXES:
        sample = points[:: n // 1024 + 1]
        points = points @ np.linalg.svd(sample - sample.mean(axis=0), False)[2][:AXES].T
    pattern = Pattern(128, 32, pool, chunk)
    sets = pattern.sets(points)
    given = np.count_nonzero(sets[:, : -pattern.block] < n, axis=1).tolist()
    return [Conditional(rows[rows < n], count) for rows, count in zip(sets, given, strict=True)]
