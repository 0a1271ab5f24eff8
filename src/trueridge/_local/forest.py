"""Fits the trees of one stage, and tries on a few cells what would help."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trueridge._arrays import Array
from trueridge._local.cells import Cell, CellFit
from trueridge._local.rows import DistinctRows
from trueridge._local.stage import FittedTree, LocalStage
from trueridge._local.trees import RandomTree
from trueridge._products.interfaces import Device
from trueridge._proof.rounding import norm
from trueridge._solve.settings import Observer, Progress

TRIED_ROWS = 10_000
"""A trial fits cells of about so many rows in all."""


@dataclass(frozen=True, eq=False)
class GrownTree:
    fitted: FittedTree
    residuals: Array
    """For each share, in the fit of its cell without its unit."""
    energy: Array
    """At least √(Σyᵀa), over the cells."""


@dataclass(frozen=True, eq=False)
class Forest:
    """A stage that is yet to get its trees."""

    stage: LocalStage
    rows: DistinctRows
    targets: Array
    """For each share."""
    spread: Array
    """Each target's errors are measured in this unit."""
    aim: Array
    device: Device

    def tree(self, size: int, seed: np.random.SeedSequence) -> RandomTree:
        """Return a tree whose cells have at most so many rows."""
        stage = self.stage
        cells = -(-len(stage.X) // size)
        return RandomTree.grow(stage.centres, stage.learnt.scales, cells, seed, self.device.pool)

    def grown(self, tree: RandomTree, name: str, observer: Observer) -> GrownTree:
        """Fit every cell."""
        by_cell = (tree.cells, self.targets.shape[1])
        empty = FittedTree(tree, np.empty(self.stage.y.shape), np.empty(by_cell), np.empty(by_cell))
        return self.filled(empty, np.arange(tree.cells), name, observer)

    def filled(self, fitted: FittedTree, cells: Array, name: str, observer: Observer) -> GrownTree:
        """Fit some cells, and write their results into a tree's arrays."""
        members = [fitted.tree.members(cell) for cell in cells]
        energies = np.empty((len(cells), self.targets.shape[1]))
        residuals = np.empty(self.targets.shape)
        for i, (shares, fit) in enumerate(self._fits(members)):
            observer(Progress(f"fitting {name}, cell {i + 1:,} of {len(cells):,}"))
            fitted.coefficients[members[i]] = fit.coefficients
            fitted.intercepts[cells[i]] = fit.intercept
            fitted.bounds[cells[i]] = fit.bound
            energies[i] = fit.energy
            residuals[shares] = fit.residuals
        return GrownTree(fitted, residuals, norm(energies))

    def loss(self, residuals: Array, shares: Array | slice = np.s_[:]) -> float:
        """Return the weighted sum of some shares' squared errors."""
        weights = self.rows.shares.weights[shares]
        return float(weights @ np.sum((residuals / self.spread) ** 2, axis=1))

    def gain_of_fitting(self, tree: RandomTree) -> float:
        """Estimate the fraction of the targets' squares that the tree's cells would remove."""
        cells = [tree.members(cell) for cell in _spaced(range(tree.cells), tree.start(1))]
        shares = self.rows.shares_of(np.concatenate(cells))
        return _gain(self.loss(self.targets[shares], shares), self._loss_of(cells))

    def gain_of_doubling(self, tree: RandomTree) -> float:
        """Estimate the fraction of the squared errors that cells of twice the size would remove."""
        firsts = _spaced(tree.siblings(), 2 * tree.start(1))
        halves = [tree.members(first + side) for first in firsts for side in range(2)]
        wholes = [np.union1d(tree.members(first), tree.members(first + 1)) for first in firsts]
        return _gain(self._loss_of(halves), self._loss_of(wholes))

    def gain_of_second(self, first: GrownTree, tree: RandomTree) -> float:
        """Estimate the fraction of one tree's squared errors that its mean with another removes."""
        cells = [tree.members(cell) for cell in _spaced(range(tree.cells), tree.start(1))]
        alone = together = 0.0
        for shares, fit in self._fits(cells):
            own = first.residuals[shares]
            alone += (self.loss(own, shares) + self.loss(fit.residuals, shares)) / 2
            together += self.loss((own + fit.residuals) / 2, shares)
        return _gain(alone, together)

    def _loss_of(self, cells: list[Array]) -> float:
        return sum(self.loss(fit.residuals, shares) for shares, fit in self._fits(cells))

    @cached_property
    def _mean(self) -> Array:
        return np.asarray(np.average(self.targets, axis=0, weights=self.rows.shares.weights))

    def _fits(self, cells: list[Array]) -> Iterator[tuple[Array, CellFit]]:
        """Fit some sets of distinct rows, and yield each one's shares with its fit."""
        stage = self.stage
        all_shares = replace(self.rows.shares, y=self.targets)

        def job(i: int) -> Cell:
            rows = cells[i]
            shares = all_shares.take(self.rows.shares_of(rows))
            shares = replace(shares, row=np.searchsorted(rows, shares.row))
            points = stage.centres[rows]
            return Cell(stage.learnt.kernel, points, stage.problem(rows), shares, self.aim)

        for rows, fit in zip(cells, self.device.each(job, len(cells)), strict=True):
            shares = self.rows.shares_of(rows)
            if np.isnan(
                fit.residuals
            ).all():  # without its one group, a cell can offer only the mean
                yield shares, replace(fit, residuals=self.targets[shares] - self._mean)
            else:
                yield shares, fit


def _spaced(cells: Sequence[int], rows_in_each: int) -> Sequence[int]:
    """Take cells from all over the tree."""
    step = max(len(cells) // max(TRIED_ROWS // rows_in_each, 4), 1)
    return cells[step // 2 :: step]


def _gain(before: float, after: float) -> float:
    return 1 - after / before if before else 0.0
