"""A tree of cubes over the points, and a division of all pairs of points among pairs of cubes."""

from dataclasses import dataclass
from math import ceil, log2

import numpy as np
from scipy.spatial import KDTree

from trueridge._arrays import Array

DEEPEST = 48
"""No coordinate is more than 2**48 of the smallest cubes from 0, so their numbers are exact."""


@dataclass(frozen=True)
class Grid:
    """The smallest cubes, with a side that is measured in the kernel's unit of length."""

    side: float
    cells: Array
    """Along each axis, the cube of each point, counted from the lowest that holds one."""
    fractions: Array
    """Along each axis, where each point lies in its cube: from 0 to 1, within 2 unit roundoffs."""

    @staticmethod
    def of(points: Array, gamma: Array, leaf: int) -> "Grid":
        """Return a grid in which the cubes of some level typically hold `leaf` points."""
        axes = np.ascontiguousarray(points.T)
        roots = np.sqrt(gamma)[:, None]
        largest = max(float(np.abs(axes * roots).max()), 2.0**-80)
        typical = max(_typical_side(points, roots.T, leaf), largest * 2.0**-DEEPEST)
        side = typical * 2.0 ** ceil(log2(largest / typical) - DEEPEST)
        widths = side / roots
        rest = np.fmod(axes, widths)  # a remainder is exact
        cells = np.rint((axes - rest) / widths).astype(np.int64) - (rest < 0)
        return Grid(side, cells - cells.min(axis=1)[:, None], rest / widths + (rest < 0))


def _typical_side(points: Array, roots: Array, count: int) -> float:
    """Estimate the side of a cube around a typical point that holds so many points."""
    stride = max(count // 32, 1)
    sample = points[np.random.default_rng(0).permutation(len(points))[::stride]] * roots
    rank = min(count // stride + 1, len(sample))
    radii, _ = KDTree(sample, balanced_tree=False).query(sample[:256], [rank], p=np.inf)
    return 2 * float(np.median(radii))


@dataclass(frozen=True)
class Pairs:
    """Pairs of boxes at one level, each target `offset` sides away from its source."""

    level: int
    offset: tuple[int, ...]
    targets: Array
    """They ascend."""
    sources: Array

    def within(self, boxes: slice) -> tuple[Array, Array]:
        """Return the targets among some boxes, counted from the first box, and their sources."""
        some = slice(*np.searchsorted(self.targets, (boxes.start, boxes.stop)))
        return self.targets[some] - boxes.start, self.sources[some]


class Tree:
    """Boxes are numbered level by level from the root, and each holds a run of `order`.

    Attributes
    ----------
    order : ndarray
        The points, sorted by box.
    levels : list of slice
        The boxes of each level.
    sides : list of float
        The side of each level's boxes.
    start, stop : ndarray
        The run of each box.
    cell : ndarray
        The place of each box along each axis, counted in its own side.
    children : ndarray of shape (boxes, 2**d)
        Bit a of a child's column is set if it is the upper half along axis a. -1 stands for none.
    leaf : ndarray of bool
    """

    def __init__(self, grid: Grid, capacity: int) -> None:
        """Boxes of more than `capacity` points are split."""
        d, n = grid.cells.shape
        depth = int(grid.cells.max()).bit_length()
        self.order = order = np.arange(n)
        starts = [np.array([0])]
        stops = [np.array([n])]
        children = []
        self.levels = [slice(0, 1)]
        for shift in reversed(range(depth)):
            (split,) = np.nonzero(stops[-1] - starts[-1] > capacity)
            if not len(split):
                break
            owner, places = runs(starts[-1][split], stops[-1][split])
            rows = order[places]
            keys = owner << d
            for axis, cells in enumerate(grid.cells):
                keys += (cells[rows] >> shift & 1) << axis
            order[places] = rows[np.argsort(keys, kind="stable")]
            counts = np.bincount(keys)
            (filled,) = np.nonzero(counts)
            first = self.levels[-1].stop
            children.append(np.full((len(starts[-1]), 2**d), -1))
            children[-1][split[filled >> d], filled % 2**d] = first + np.arange(len(filled))
            starts.append(places[(np.cumsum(counts) - counts)[filled]])
            stops.append(starts[-1] + counts[filled])
            self.levels.append(slice(first, first + len(filled)))
        self.children = np.vstack([*children, np.full((len(starts[-1]), 2**d), -1)])
        self.start = np.concatenate(starts)
        self.stop = np.concatenate(stops)
        self.leaf = self.children.max(axis=1) < 0
        self.sides = [grid.side * 2.0 ** (depth - level) for level in range(len(starts))]
        self._shift = depth - np.repeat(np.arange(len(starts)), list(map(len, starts)))
        self.cell = (grid.cells[:, order[self.start]] >> self._shift).T

    def local(self, grid: Grid, rows: Array, boxes: Array) -> Array:
        """Return, by axis, where points lie in their boxes: from -1 to 1, within 7u."""
        size = 1 << self._shift[boxes]
        whole = grid.cells.take(rows, axis=1) & (size - 1)
        return np.asarray((whole + grid.fractions.take(rows, axis=1)) * (2 / size) - 1)

    def pairs(self, separation: int) -> tuple[Array, list[Pairs]]:
        """Divide the ordered pairs of points between near pairs of boxes and far ones.

        Boxes are far if at least `separation` sides lie between them. Any other pair is replaced
        by all the pairs of its children, unless one of the two is a leaf. Then it is near.
        """
        pending = np.zeros((2, 1), np.intp)
        near = []
        far = []
        for level in range(len(self.levels)):
            offsets = self.cell[pending[0]] - self.cell[pending[1]]
            apart = np.sum(np.maximum(np.abs(offsets) - 1, 0) ** 2, axis=1) >= separation**2
            far += _by_offset(level, offsets[apart], pending[:, apart])
            ends = self.leaf[pending].any(axis=0)
            near.append(pending[:, ~apart & ends])
            targets, sources = self.children[pending[:, ~apart & ~ends]]
            pending = np.reshape(
                np.broadcast_arrays(targets[:, :, None], sources[:, None]), (2, -1)
            )
            pending = pending[:, pending.min(axis=0) >= 0]
        return np.hstack(near), far


def runs(starts: Array, stops: Array) -> tuple[Array, Array]:
    """List the members of some ranges: for each, the number of its range, and the member."""
    lengths = stops - starts
    owner = np.repeat(np.arange(len(starts)), lengths)
    return owner, np.arange(len(owner)) + (stops - np.cumsum(lengths))[owner]


def _by_offset(level: int, offsets: Array, pairs: Array) -> list[Pairs]:
    keys = offsets @ 16 ** np.arange(offsets.shape[1])  # offsets are under 8 in size
    order = np.argsort(keys * 2**32 + pairs[0])
    groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else []
    return [Pairs(level, tuple(offsets[g[0]].tolist()), *pairs[:, g]) for g in groups]
