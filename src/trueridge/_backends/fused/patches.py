"""Cuts a symmetric product into pieces for the threads, and finds the tiles that it may skip."""

from functools import cached_property, lru_cache
from itertools import chain, islice
from math import inf, isqrt

import numpy as np

from trueridge._arrays import Array, spans
from trueridge._backends.fused.panels import listed, panel_count
from trueridge._backends.fused.routine import SIDE
from trueridge._backends.precision import Precision
from trueridge._backends.resources import Resources
from trueridge._backends.space import FEW_FEATURES, Boxes
from trueridge.kernels._base import ProfileKernel
from trueridge.kernels._distance import RadialKernel

Patch = tuple[slice, slice]
"""A square of panels on or above the diagonal: one thread's piece of a product."""

NEGLIGIBLE = 1 / 64
"""A tile is skipped if its entries are all below so many unit roundoffs."""


def patch_side(n_features: int, columns: int, resources: Resources) -> int:
    """Return the most panels along a patch.

    It is a fraction of a second of work, so that Ctrl-C acts soon, and its sums fit the scratch.
    """
    by_work = isqrt(2**20 // (128 + n_features + 2 * columns))
    return max(min(by_work, resources.piece // (4 * SIDE * columns)), 1)


@lru_cache(32)
def _all_tiles(height: int, width: int, on_diagonal: bool) -> Array:
    offset = np.arange(width) - np.arange(height)[:, None] + (0 if on_diagonal else height)
    return listed(offset >= 0, mirrored=offset > 0)


class Patches:
    """The upper triangle of K, or a worker's share of it."""

    def __init__(self, kernel: ProfileKernel, X: Array, resources: Resources) -> None:
        self._kernel, self._X, self._threads = kernel, X, resources.threads
        self._panels, features = panel_count(len(X)), X.shape[1]
        # Enough patches for the threads to share evenly, but each worth handing over.
        even = self._panels // isqrt(16 * resources.threads) + 1
        most = patch_side(features, 8, resources)
        self.side = min(max(even, isqrt(2**13 // (8 + features)), 2), most)
        self._reaches: dict[Precision, tuple[float, float]] = {}

    @cached_property
    def own(self) -> list[Patch]:
        parts = list(spans(self._panels, self.side))
        return [(rows, columns) for i, rows in enumerate(parts) for columns in parts[i:]]

    def divide(self, share: slice) -> None:
        """Keep one share, of dozens of patches for each thread.

        They are dealt one diagonal at a time, since those on a diagonal skip about as many tiles.
        """
        even = self._panels // isqrt(64 * self._threads * share.step) + 1
        parts = list(spans(self._panels, min(self.side, even)))
        diagonals = (zip(parts, parts[k:], strict=False) for k in range(len(parts)))
        self.own = list(islice(chain(*diagonals), share.start, None, share.step))

    @cached_property
    def _boxes(self) -> Boxes | None:
        worthwhile = self._X.shape[1] <= FEW_FEATURES and self._panels > 32
        if isinstance(self._kernel, RadialKernel) and worthwhile:
            return Boxes(self._kernel, self._X, SIDE)
        return None

    def reach(self, precision: Precision) -> tuple[float, float]:
        """Return the measure past which tiles are skipped, and the share of tiles that remain."""
        if precision not in self._reaches:
            reach, share = inf, 1.0
            if self._boxes:
                reach = self._boxes.reach(NEGLIGIBLE * precision.value)
                share = max(self._boxes.share_within(reach), 3 / self._panels)
            self._reaches[precision] = (reach, share) if share < 0.9 else (inf, 1.0)
        return self._reaches[precision]

    def tiles(self, patch: Patch, reach: float) -> Array:
        rows, columns = patch
        tiles = _all_tiles(rows.stop - rows.start, columns.stop - columns.start, rows == columns)
        if self._boxes and reach < inf:
            return np.asarray(tiles[self._boxes.gaps(rows, columns)[*tiles.T[:2]] <= reach])
        return tiles
