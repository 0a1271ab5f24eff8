"""Chooses the size of the cells and the numbers of trees and stages, by left-out errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from trueridge._arrays import Array
from trueridge._learn.objective import Targets
from trueridge._learn.warped import Learnt
from trueridge._local.cells import cell_bytes
from trueridge._local.forest import Forest, GrownTree
from trueridge._local.rows import DistinctRows
from trueridge._local.stage import LocalStage
from trueridge._products.interfaces import Device
from trueridge._proof.cells import MOST_STAGES, MOST_TREES
from trueridge._solve.settings import Progress, Settings
from trueridge._system.resources import Resources

SMALLEST_CELL = 640

MANY_ROWS = 100_000
"""Beyond so many distinct rows, time counts for more: cells stay smaller, and trees fewer."""

DOUBLING_GAIN = 0.12
STAGE_GAIN = 0.02
"""Larger cells, or another stage, must remove this fraction of the squared error."""

TREE_GAIN = 0.003
"""So must another tree, on `MANY_ROWS`. Its price is in proportion to the rows, within limits."""

LARGEST_UNIT = SMALLEST_CELL / 10
"""If groups are larger, a cell's errors without a group say too little to build a stage on."""


@dataclass(frozen=True, eq=False)
class Grown:
    """The stages, and what their fits tell of the errors."""

    stages: tuple[LocalStage, ...]
    residuals: Array
    """For each share, left out of every stage's cells."""
    energy: Array
    """That of the first tree."""


def local_bytes(X: Array, targets: int, threads: int, stages: int = 2) -> int:
    """Estimate the memory of a fit: the rows, their distinct ones, and each stage's embedding."""
    n, d = X.shape
    trees = stages * _most_trees(n)
    per_row = 8 * d * (2 + 2 * stages) + 160 + 4 * trees + 8 * targets * (12 + 2 * trees)
    return n * per_row + threads * cell_bytes(min(SMALLEST_CELL, n), d, targets)


@dataclass(frozen=True, eq=False)
class Growth:
    """One fit of a local model. `learn` finds a later stage's kernel for some residuals."""

    rows: DistinctRows
    targets: Targets
    learn: Callable[[Targets], Learnt]
    spread: Array
    aim: Array
    """For the bound of each cell."""
    settings: Settings
    device: Device

    def forest(self, learnt: Learnt, y: Array) -> Forest:
        """Begin a stage, with a target for each share."""
        rows = self.rows
        stage = LocalStage(learnt, rows.X, rows.weights, rows.means(y))
        unit = np.where(self.spread > 0, self.spread, 1.0)
        return Forest(stage, rows, y, unit, self.aim, self.device)

    def cell_size(self, forest: Forest, largest: int) -> int:
        """Double the size for as long as that helps much, and memory allows."""
        self.settings.observer(Progress("choosing the size of the cells"))
        n, d = self.rows.X.shape
        size = SMALLEST_CELL
        while size < min(n, largest):
            needed = self._resources.threads * cell_bytes(2 * size, d, len(self.aim))
            if not self._resources.fits(self._bytes(2) + needed):
                break
            if forest.gain_of_doubling(forest.tree(size, self._seed(0, 0))) < DOUBLING_GAIN:
                break
            size *= 2
        return size

    def grow(self, forest: Forest, size: int) -> Grown:
        """Fit the first stage, and then others for as long as they help."""
        grown = self._filled(forest, size, 0)
        shares = self.rows.shares
        typical_unit = np.bincount(shares.unit)[shares.unit].mean()
        if len(self.rows.X) <= size or typical_unit > LARGEST_UNIT:
            return grown
        for number in range(1, MOST_STAGES):
            if not self._resources.fits(self._bytes(number + 1)):
                break
            forest = self.forest(self.learn(self._left_over(grown.residuals)), grown.residuals)
            if forest.gain_of_fitting(forest.tree(size, self._seed(number, 0))) < STAGE_GAIN:
                break
            later = self._filled(forest, size, number)
            if forest.loss(later.residuals) > (1 - STAGE_GAIN / 2) * forest.loss(grown.residuals):
                break
            grown = Grown(grown.stages + later.stages, later.residuals, grown.energy)
        return grown

    def row_residuals(self, of_shares: Array) -> Array:
        """Return the residuals of the rows of positive weight, given those of their shares."""
        rows = self.rows
        share = rows.share_of_given
        return np.asarray(self.targets.y[rows.given] - rows.shares.y[share] + of_shares[share])

    def _left_over(self, of_shares: Array) -> Targets:
        y = np.zeros(self.targets.y.shape)
        y[self.rows.given] = self.row_residuals(of_shares)
        return replace(self.targets, y=y)

    def _filled(self, forest: Forest, size: int, number: int) -> Grown:
        """Add trees. If two differ with the variance 2v, the mean of t has an excess error v/t."""
        n = len(self.rows.X)
        worthwhile = TREE_GAIN * np.clip(n / MANY_ROWS, 0.3, 3.0)
        trees: list[GrownTree] = []
        while (count := len(trees)) < (_most_trees(n) if n > size else 1):
            if count > 1:
                mean = _mean_residuals(trees)
                variance = sum(forest.loss(each.residuals - mean) for each in trees) / (count - 1)
                if variance / (count * (count + 1)) <= worthwhile * forest.loss(mean):
                    break
            tree = forest.tree(size, self._seed(number, count + 1))
            doubtful = count == 1 and n > MANY_ROWS
            if doubtful and forest.gain_of_second(trees[0], tree) <= worthwhile:
                break
            name = f"stage {number + 1}, tree {count + 1}"
            trees.append(forest.grown(tree, name, self.settings.observer))
        stage = forest.stage.with_trees([each.fitted for each in trees])
        return Grown((stage,), _mean_residuals(trees), trees[0].energy)

    @property
    def _resources(self) -> Resources:
        return self.device.resources

    def _bytes(self, stages: int) -> int:
        return local_bytes(self.rows.X, len(self.aim), self._resources.threads, stages)

    def _seed(self, stage: int, tree: int) -> np.random.SeedSequence:
        return np.random.SeedSequence([self.settings.seed, stage, tree])


def _mean_residuals(trees: list[GrownTree]) -> Array:
    return np.asarray(sum(each.residuals for each in trees) / len(trees))


def largest_cell(rows: int) -> int:
    return SMALLEST_CELL * (4 if rows <= MANY_ROWS else 2)


def _most_trees(rows: int) -> int:
    return MOST_TREES if rows <= MANY_ROWS else 3
