"""Adds rows to the stages of a local model, and fits again only the cells that they fall in."""

from collections.abc import Iterator

import numpy as np

from trueridge._arrays import Array, read_only
from trueridge._local.forest import Forest
from trueridge._local.rows import DistinctRows
from trueridge._local.stage import FittedTree, LocalStage
from trueridge._products.cpu import Cpu
from trueridge._products.interfaces import Device
from trueridge._solve.settings import Settings


def extended(
    stages: tuple[LocalStage, ...],
    new: DistinctRows,
    size: int,
    aim: Array,
    settings: Settings,
    device: Device,
) -> Iterator[LocalStage]:
    """A later stage's target for a new row is what the earlier ones missed before they saw it.

    A tree is grown again once one of its cells has more than twice `size` rows.
    """
    cpu = Cpu(device.resources, device.pool)
    X = read_only(np.vstack([stages[0].X, new.X]))
    weights = np.concatenate([stages[0].weights, new.weights])
    y = new.means(new.shares.y)
    for number, old in enumerate(stages):
        points = old.learnt.embedding.reproducibly(new.X)
        stage = LocalStage(old.learnt, X, weights, np.vstack([old.y, y]))
        vars(stage)["centres"] = read_only(np.vstack([old.centres, points]))
        rows = DistinctRows.as_they_are(X, weights, stage.y)
        forest = Forest(stage, rows, stage.y, np.ones(len(aim)), aim, device)
        trees = []
        for count, (fitted, cells) in enumerate(
            zip(old.trees, old.locate(points, cpu), strict=True)
        ):
            name = f"stage {number + 1}, tree {count + 1}"
            tree = fitted.tree.with_rows(cells)
            if np.diff(tree.starts).max() > 2 * size:
                seed = np.random.SeedSequence([settings.seed, number, count, len(X)])
                grown = forest.grown(forest.tree(size, seed), name, settings.observer)
            else:
                a = np.vstack([fitted.coefficients, np.zeros(y.shape)])
                before = FittedTree(tree, a, fitted.intercepts.copy(), fitted.bounds.copy())
                grown = forest.filled(before, np.unique(cells), name, settings.observer)
            trees.append(grown.fitted)
        yield stage.with_trees(trees)
        y = y - np.mean(old.values(points, cpu), axis=0)
