"""Cuts a symmetric product into pieces for the threads, and finds the tiles that it may skip."""

from functools import lru_cache
from itertools import chain, islice
from math import isqrt

import numpy as np

from trueridge._arrays import Array, spans
from trueridge._products.fused.expression import SKIPPABLE
from trueridge._products.fused.panels import listed, panel_count
from trueridge._products.fused.routine import SIDE
from trueridge._products.space import Boxes, is_spatial
from trueridge._system.resources import Resources
from trueridge.kernels._gram import Gram
from trueridge.kernels._terms import combined, terms_of

Patch = tuple[slice, slice]
"""A square of panels on or above the diagonal: one thread's piece of a product."""

NEGLIGIBLE = 1 / 64
"""A tile is skipped if its entries are all below this fraction of the error of the others."""


def patch_side(n_features: int, columns: int, resources: Resources) -> int:
    """Return the most panels along a patch.

    It is a fraction of a second of work, so that Ctrl-C acts soon, and its sums fit the scratch.
    """
    by_work = isqrt(2**20 // (128 + n_features + 2 * columns))
    return max(min(by_work, resources.chunk // (4 * SIDE * columns)), 1)


@lru_cache(32)
def _all_tiles(height: int, width: int, on_diagonal: bool) -> Array:
    offset = np.arange(width) - np.arange(height)[:, None] + (0 if on_diagonal else height)
    return listed(offset >= 0, mirrored=offset > 0)


def panels_per_patch(rows: int, features: int, resources: Resources) -> int:
    """Return a side that gives the threads equal work, in pieces that are worth handing over."""
    even = panel_count(rows) // isqrt(16 * resources.threads) + 1
    least = max(isqrt(2**13 // (8 + features)), 2)
    return min(max(even, least), patch_side(features, 8, resources))


def upper_triangle(rows: int, side: int, threads: int, partition: slice | None) -> list[Patch]:
    """Cut the upper triangle of K into patches, and return them or a worker's part of them."""
    panels = panel_count(rows)
    if partition is None:
        parts = list(spans(panels, side))
        return [(top, left) for i, top in enumerate(parts) for left in parts[i:]]
    # Each thread gets dozens of patches. They are dealt one diagonal at a time, since the patches
    # of a diagonal skip about equally many tiles.
    parts = list(spans(panels, min(side, panels // isqrt(64 * threads * partition.step) + 1)))
    diagonals = (zip(parts, parts[k:], strict=False) for k in range(len(parts)))
    return list(islice(chain(*diagonals), partition.start, None, partition.step))


class Skipping:
    """Which terms are proven to be below `NEGLIGIBLE` times some error, throughout which tiles.

    Such a term is taken as 0. A tile is skipped if that makes the whole expression 0.
    """

    def __init__(self, gram: Gram, error: float) -> None:
        self._kernel = gram.kernel
        X = gram.centres
        self._terms = terms_of(gram.kernel)
        self._boxes: dict[int, Boxes] = {}
        self.density = 1.0
        """The fraction of the tiles that remain."""
        if (panels := panel_count(gram.size)) <= 32:
            return
        step = panels // 64 + 1
        near = {}
        for index, term in enumerate(self._terms[:SKIPPABLE]):
            # The boxes hold a chart's rounded points. This close to the true ones, they misjudge a
            # negligible entry by far less than the factor of 2 that is allowed for.
            if is_spatial(term, X) and term.chart_error(term.width(X)) < 1e-3:
                boxes = Boxes(term.kernel, term.rows(X), SIDE, NEGLIGIBLE * error)
                sample = boxes.near(np.s_[::step], np.s_[step // 2 :: step])
                if sample.mean() < 0.9:
                    self._boxes[index] = boxes
                    near[index] = sample
        self.density = max(float(np.mean(self._needed(near))), 3 / panels)

    def _needed(self, near: dict[int, Array]) -> Array:
        """On NumPy's booleans, a sum is "or" and a product is "and"."""
        each = (near.get(index, np.True_) for index in range(len(self._terms)))
        return np.asarray(combined(self._kernel, each, lambda _: np.True_))

    def remaining(self, patch: Patch) -> Array:
        """List the tiles of a patch that must be computed, with flags for the negligible terms."""
        rows, columns = patch
        tiles = _all_tiles(rows.stop - rows.start, columns.stop - columns.start, rows == columns)
        if not self._boxes:
            return tiles
        near = {i: boxes.near(rows, columns)[*tiles.T[:2]] for i, boxes in self._boxes.items()}
        tiles = tiles.copy()
        for index, each in near.items():
            tiles[~each, 2] |= 2 << index
        return np.asarray(tiles[np.broadcast_to(self._needed(near), len(tiles))])
