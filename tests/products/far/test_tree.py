"""The tree accounts for every pair of points once, and places each point as closely as it says."""

from fractions import Fraction

import numpy as np
import pytest

from tests.products.far import layouts
from trueridge._arrays import UNIT
from trueridge._products.far.near import Panels
from trueridge._products.far.tree import Grid, Tree

LAYOUTS = [layouts.uniform, layouts.lattice, layouts.clusters, layouts.lines, layouts.repeats]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("d", "separation"), [(1, 1), (2, 1), (3, 1), (3, 2)])
def test_each_pair_of_points_is_near_or_far_exactly_once(layout, d, separation):
    X = layout(350, d)
    tree = Tree(Grid.of(X, np.ones(d), 4), 6)
    near, far = tree.pairs(separation)
    boxes = np.zeros((len(tree.leaf),) * 2)
    np.add.at(boxes, tuple(near), 1)
    for pairs in far:
        np.add.at(boxes, (pairs.targets, pairs.sources), 1)
        assert np.all(tree.cell[pairs.targets] - tree.cell[pairs.sources] == pairs.offset)
        assert np.all(np.diff(pairs.targets) > 0)
        assert 2 <= np.abs(pairs.offset).max() <= 2 * separation + 1
    holds = (tree.start[:, None] <= np.arange(len(X))) & (np.arange(len(X)) < tree.stop[:, None])
    assert far
    assert np.all(holds.T @ boxes @ holds == 1)


@pytest.mark.parametrize("origin", [0.0, -0.5, 1.7e9, -3e13])
def test_local_coordinates_are_accurate_at_any_origin(origin):
    X = layouts.clusters(200, 1) + origin
    grid = Grid.of(X, np.array([7.0]), 4)
    tree = Tree(grid, 6)
    width = Fraction(grid.side / np.sqrt(7.0))
    panels = Panels.of(tree)
    boxes = panels.leaf[panels.places // panels.rows.shape[1]]
    (found,) = tree.local(grid, np.arange(len(X)), boxes)
    lowest = Fraction(X.min()) // width
    levels = np.searchsorted([level.stop for level in tree.levels], boxes, side="right")
    for x, box, level, s in zip(X[:, 0], boxes, levels, found, strict=True):
        place = (Fraction(x) / width - lowest) / Fraction(tree.sides[level] / grid.side)
        exact = 2 * (place - int(tree.cell[box, 0])) - 1
        assert abs(exact) <= 1
        assert abs(Fraction(s) - exact) <= 7 * UNIT


@pytest.mark.parametrize("layout", [layouts.uniform, layouts.clusters, layouts.lines])
def test_ten_times_the_points_make_under_twenty_times_the_near_entries(layout):
    def entries(n):
        tree = Tree(Grid.of(layout(n, 2), np.ones(2), 16), 32)
        return np.prod((tree.stop - tree.start)[tree.pairs(1)[0]], axis=0).sum()

    assert entries(30_000) < 20 * entries(3000)
