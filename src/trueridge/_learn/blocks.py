"""The rows that learning sees, and the small blocks of them that each step looks at."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from scipy import sparse

from trueridge._arrays import Array, Rows, spans
from trueridge._equal_rows import first_copies
from trueridge._held_out.copies import are_measurements, copies_of
from trueridge._learn.objective import Targets
from trueridge._system.threads import WorkerPool

LIGHTEST = 1e-12
"""No row counts for less than this, relative to the average row."""

MOST_ROWS = 200_000
MOST_VALUES = 2_000_000
"""Of a larger table, learning sees a sample. It never has under a quarter of `MOST_ROWS`."""

TOGETHER = 5
"""So many searches for neighbours share one pass over the points."""


@dataclass(frozen=True)
class Sample:
    """The distinct rows of positive weight, with targets of variance 1 and weights of mean 1.

    A copy of a row and its target would predict it perfectly, and so reward a kernel that
    memorises. Here a copy only adds to its row's weight. But where each setting was measured many
    times, equal targets come by chance, as labels do, and every row counts.
    """

    rows: Array
    """Their numbers in the data."""
    targets: Targets
    mean_weight: float
    fraction: float = 1.0
    """Of the table's rows, if they were too many to take them all."""

    @staticmethod
    def of(X: Rows, given: Targets, seed: int = 0) -> "Sample":
        """Sort the rows too, by their targets and then their values, to forget the given order."""
        (kept,) = np.nonzero(given.weights)
        if len(kept) > (most := min(MOST_ROWS, max(MOST_VALUES // X.shape[1], MOST_ROWS // 4))):
            some = np.sort(np.random.default_rng(seed).choice(kept, most, replace=False))
            part = Sample.of(X[some], given.take(some))
            return replace(part, rows=some[part.rows], fraction=most / len(kept))
        copies = copies_of(X, given.weights)
        first = np.arange(len(copies))
        if not are_measurements(copies, given.y, given.weights):
            first = first_copies(np.column_stack([copies, given.y]), kept)
        rows = kept[first[kept] == kept]
        leading = () if sparse.issparse(X) else X[rows, :16].T
        rows = rows[np.lexsort([*given.y[rows].T, *leading, copies[rows]][::-1])]
        weights = np.bincount(first, given.weights)[rows]
        y = given.y[rows]
        mean_weight = float(weights.mean())
        y = y - np.median(y, axis=0) * given.trend.constant
        y /= np.where(y.any(axis=0), np.abs(y).max(axis=0), 1.0)  # or its squares might underflow
        y /= np.where(y.std(axis=0) > 0, y.std(axis=0), 1.0)
        groups = None if given.groups is None else given.groups[rows]
        if groups is not None and np.all(groups == groups[0]):
            raise ValueError("groups must hold at least 2 groups, so that one can be held out.")
        weights = np.maximum(weights / mean_weight, LIGHTEST)
        return Sample(rows, Targets(y, weights, groups, given.trend), mean_weight)


class Blocks:
    """Draws pairs of blocks: one of scattered rows, and one of neighbours.

    Scattered rows show the broad shape of the target. Only neighbours show the fine detail and the
    noise, at the density that the final fit will have.
    """

    def __init__(self, targets: Targets, size: int, seed: int) -> None:
        self._count = len(targets.y)
        self._groups = targets.groups
        self._size = size
        self._random = np.random.default_rng(seed)
        self._neighbours: list[Array] = []

    def place(self, points: Array | None, draws: int, pool: WorkerPool) -> None:
        """Find neighbours for so many draws. If the rows lie nowhere, both blocks are scattered."""
        if points is None or self._count <= self._size:
            return
        half_squares = np.einsum("ij,ij->i", points, points) / 2
        centres = points[self._random.integers(self._count, size=draws)]

        def nearest(some: slice) -> list[Array]:
            distances = (half_squares - products for products in centres[some] @ points.T)
            return [np.argpartition(each, self._size)[: self._size].copy() for each in distances]

        self._neighbours = list(chain.from_iterable(pool.map(nearest, spans(draws, TOGETHER))))

    def draw(self) -> list[Array]:
        if self._count <= self._size:
            return [np.arange(self._count)]
        second = self._neighbours.pop() if self._neighbours else self._scattered()
        return [self._with_two_groups(rows) for rows in (self._scattered(), second)]

    def _scattered(self) -> Array:
        return self._random.choice(self._count, self._size, replace=False)

    def _with_two_groups(self, rows: Array) -> Array:
        """If one group fills a block, give up to half of it to others, which can predict it."""
        if self._groups is not None and np.all(self._groups[rows] == self._groups[rows[0]]):
            others = self._random.permutation(np.flatnonzero(self._groups != self._groups[rows[0]]))
            rows[: min(len(others), self._size // 2)] = others[: self._size // 2]
        return rows
