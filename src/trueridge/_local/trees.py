"""Random trees, which deal rows into cells of equal size whose rows lie near each other."""

from dataclasses import dataclass, replace

import numpy as np

from trueridge._arrays import Array, spans
from trueridge._system.threads import WorkerPool

SAMPLED = 32
"""A direction is a random mixture of so many of a node's rows, so it follows their spread."""

_AT_ONCE = 2**17


@dataclass(frozen=True, eq=False)
class RandomTree:
    """A node splits a range of cells in the middle. Split i lies before cell i + 1."""

    directions: Array
    """Of shape (cells - 1, features)."""
    thresholds: Array
    order: Array
    """The rows, cell after cell."""
    starts: Array
    """Where each cell's rows begin in `order`, and where the last one's end."""

    @staticmethod
    def grow(
        points: Array, scales: Array, cells: int, seed: np.random.SeedSequence, pool: WorkerPool
    ) -> "RandomTree":
        """`scales` say how much each coordinate counts in a distance."""
        n, d = points.shape
        order = np.arange(n, dtype=np.int32)
        starts = np.arange(cells + 1) * n // cells
        tree = RandomTree(np.empty((cells - 1, d)), np.empty(cells - 1), order, starts)
        seeds = seed.generate_state(cells)

        def split(node: tuple[int, int]) -> list[tuple[int, int]]:
            low, high = node
            middle = (low + high) // 2
            rng = np.random.default_rng(seeds[middle])
            rows = tree.order[tree.start(low) : tree.start(high)]
            sample = points[rng.choice(rows, SAMPLED)]
            direction = rng.normal(size=SAMPLED) @ (sample - sample.mean(axis=0)) * scales**2
            parts = spans(len(rows), _AT_ONCE // d + 1)
            along = np.concatenate([points.take(rows[some], axis=0) @ direction for some in parts])
            left = tree.start(middle) - tree.start(low)
            ranks = np.argpartition(along, left)
            rows[:] = rows[ranks]
            # On a grid, new rows may lie just half way, where rounding would choose their side.
            threshold = rng.uniform(along[ranks[:left]].max(), along[ranks[left]])
            tree.directions[middle - 1] = direction
            tree.thresholds[middle - 1] = threshold
            return [(low, middle), (middle, high)]

        nodes = [(0, cells)]
        while nodes := [(low, high) for low, high in nodes if high - low > 1]:
            nodes = [child for children in pool.map(split, nodes) for child in children]
        for cell in range(cells):
            tree.members(cell).sort()
        return tree

    @property
    def cells(self) -> int:
        return len(self.thresholds) + 1

    def start(self, cell: int) -> int:
        return int(self.starts[cell])

    def members(self, cell: int) -> Array:
        return self.order[self.start(cell) : self.start(cell + 1)]

    def with_rows(self, cells: Array) -> "RandomTree":
        """Put more rows into these cells. They are numbered after the others."""
        owners = np.concatenate([np.repeat(np.arange(self.cells), np.diff(self.starts)), cells])
        rows = np.concatenate([self.order, len(self.order) + np.arange(len(cells), dtype=np.int32)])
        starts = np.append(0, np.bincount(owners).cumsum())
        return replace(self, order=rows[np.argsort(owners, kind="stable")], starts=starts)

    def siblings(self) -> list[int]:
        """Return the first cell of each node that holds just two."""

        def within(low: int, high: int) -> list[int]:
            if high - low <= 2:
                return [low] * (high - low - 1)
            return within(low, (low + high) // 2) + within((low + high) // 2, high)

        return within(0, self.cells)

    def locate(self, Z: Array) -> Array:
        """Return the cell of each point."""
        cells = np.empty(len(Z), np.intp)
        for some in spans(len(Z), _AT_ONCE // Z.shape[1] + 1):
            low = np.zeros(len(Z[some]), np.intp)
            high = low + self.cells
            for _ in range((self.cells - 1).bit_length()):
                middle = (low + high) // 2  # in a single cell, this is `low`, and nothing changes
                along = np.einsum("ij,ij->i", Z[some], self.directions.take(middle - 1, axis=0))
                right = (along > self.thresholds[middle - 1]) | (middle == low)
                low = np.where(right, middle, low)
                high = np.where(right, high, middle)
            cells[some] = low
        return cells
