"""One stage of a local model: a kernel, and a few trees whose cells are fitted."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from trueridge._arrays import Array, read_only
from trueridge._learn.warped import Learnt
from trueridge._local.trees import RandomTree
from trueridge._products.cpu import Cpu
from trueridge._proof.models import CHECKED_BATCH, spot_check
from trueridge._proof.problem import Problem
from trueridge._proof.trend import Trend
from trueridge.kernels._gram import Gram

INTERCEPT = Trend(constant=True)


@dataclass(frozen=True, eq=False)
class FittedTree:
    """A tree and its cells' fits. Arrays have a last axis of targets."""

    tree: RandomTree
    coefficients: Array
    """For each distinct row, in its own cell's fit."""
    intercepts: Array
    bounds: Array


@dataclass(frozen=True, eq=False)
class LocalStage:
    """The exact model of a stage is the mean of its cells' exact fits to `centres` and `y`."""

    learnt: Learnt
    X: Array = field(repr=False)
    """The distinct rows, encoded. All the stages share them and their weights."""
    weights: Array
    y: Array
    """The targets, or the residuals of the earlier stages."""
    trees: tuple[FittedTree, ...] = ()

    @cached_property
    def centres(self) -> Array:
        return np.asarray(read_only(self.learnt.embedding.reproducibly(self.X)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "centres"}

    def with_trees(self, trees: list[FittedTree]) -> "LocalStage":
        stage = replace(self, trees=tuple(trees))
        vars(stage)["centres"] = self.centres
        return stage

    def problem(self, rows: Array) -> Problem:
        alpha = np.full(self.y.shape[1], self.learnt.alpha)
        return Problem(self.y[rows], self.weights[rows], alpha, INTERCEPT)

    def values(self, Z: Array, cpu: Cpu) -> list[Array]:
        """Return each tree's prediction at some embedded points."""
        kernel = self.learnt.kernel
        found = []
        for fitted, cells in zip(self.trees, self.locate(Z, cpu), strict=True):
            a = fitted.coefficients
            sums = cpu.evaluate_in_cells(kernel, Z, cells, self.centres, a, fitted.tree.members)
            if len(Z) >= CHECKED_BATCH:
                rows = fitted.tree.members(cells[-1])
                gram = Gram(kernel, self.centres[rows])
                spot_check(gram, Z[-1:], a[rows], sums[-1:], 2 * fitted.bounds[cells[-1]], cpu)
            found.append(sums + fitted.intercepts[cells])
        return found

    def bounds(self, Z: Array, cpu: Cpu) -> list[Array]:
        """Return the bound of each point's cell in each tree."""
        located = zip(self.trees, self.locate(Z, cpu), strict=True)
        return [fitted.bounds[cells] for fitted, cells in located]

    def locate(self, Z: Array, cpu: Cpu) -> list[Array]:
        """Return the cell of each point in each tree."""
        each = cpu.pool.map if len(Z) >= CHECKED_BATCH else map
        return list(each(lambda fitted: fitted.tree.locate(Z), self.trees))
