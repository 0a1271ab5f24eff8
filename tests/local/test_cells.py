"""Trees, cells and their bounds, against brute force and ball arithmetic."""

import numpy as np
import pytest
from flint import arb, arb_mat
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import oracle
from tests.proof.test_amplitude import bordered
from trueridge import AutoKernelRidge, kernels
from trueridge._learn.warped import Embedding, two_terms
from trueridge._local import growth
from trueridge._local.cells import Cell, serial
from trueridge._local.rows import Shares
from trueridge._local.stage import INTERCEPT
from trueridge._local.trees import RandomTree
from trueridge._proof.problem import Problem


def descend(tree, z):
    low = 0
    high = tree.cells
    while high - low > 1:
        middle = (low + high) // 2
        if z @ tree.directions[middle - 1] > tree.thresholds[middle - 1]:
            low = middle
        else:
            high = middle
    return low


@given(st.integers(0, 999), st.integers(1, 23))
def test_a_tree_deals_rows_evenly_and_finds_them_again(seed, cells):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(100, 3))
    tree = RandomTree.grow(points, np.ones(3), cells, np.random.SeedSequence(seed), serial().pool)
    sizes = [len(tree.members(cell)) for cell in range(cells)]
    assert sorted(tree.order) == list(range(100))
    assert max(sizes) - min(sizes) <= 1
    assert tree.locate(points[tree.order]).tolist() == np.repeat(range(cells), sizes).tolist()
    Z = 3 * rng.normal(size=(20, 3))
    assert tree.locate(Z).tolist() == [descend(tree, z) for z in Z]


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from([3, 12, 1000]))
def test_leaving_out_a_unit_equals_fitting_again_without_it(seed, units):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(15, 2))
    pairs = np.column_stack([np.arange(40) % 15, rng.integers(units, size=40)])
    row, unit = np.unique(pairs, axis=0).T
    shares = Shares(row, unit, rng.uniform(0.1, 5, len(row)), rng.normal(9, size=(len(row), 2)))
    weights = np.bincount(row, shares.weights)
    y = np.transpose([np.bincount(row, shares.weights * each) / weights for each in shares.y.T])
    kernel = kernels.Laplacian(0.5)
    problem = Problem(y, weights, np.full(2, 0.3), INTERCEPT)
    found = Cell(kernel, points, problem, shares, np.full(2, 1e-6))().residuals
    X = points[row]
    for label in np.unique(unit):
        out = unit == label
        given = kernel(X[~out]), kernel(X[out], X[~out]), shares.y[~out, 1]
        expected = oracle.dense_predictions(*given, 0.3, shares.weights[~out], True)
        np.testing.assert_allclose(found[out, 1], shares.y[out, 1] - expected, atol=1e-9)


@given(st.integers(0, 999), st.sampled_from([1, 70, 700]), st.sampled_from([1, 3, 70]))
@settings(max_examples=15)
def test_each_query_is_summed_over_its_own_cell(seed, queries, targets):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 4))
    Z = rng.normal(size=(queries, 4))
    V = rng.normal(size=(400, targets))
    members = np.split(rng.permutation(400), [64, 65, 200])
    cells = rng.integers(4, size=queries)
    kernel = two_terms(2, 0.3)
    found = serial().evaluate_in_cells(kernel, Z, cells, X, V, members.__getitem__)
    own = np.array([np.isin(np.arange(400), rows) for rows in members])[cells]
    np.testing.assert_allclose(found, (kernel(Z, X) * own) @ V, atol=1e-12)


def test_the_stored_rows_are_embedded_with_no_rounding_in_the_product():
    rng = np.random.default_rng(0)
    knots = np.sort(rng.normal(size=(9, 5)))
    embedding = Embedding(
        knots, rng.uniform(size=(2, 9, 5)).cumsum(axis=2), rng.normal(size=(9, 9))
    )
    X = rng.normal(size=(500, 9))
    found = embedding.reproducibly(X)
    np.testing.assert_allclose(found, embedding(X), atol=1e-4)
    np.testing.assert_array_equal(found, [embedding.reproducibly(x[None])[0] for x in X])
    order = rng.permutation(9)
    other = Embedding(knots[order], embedding.heights[:, order], embedding.metric[order])
    np.testing.assert_array_equal(found[:, 9:], other.reproducibly(X[:, order])[:, 9:])


@pytest.mark.parametrize("level", [0.0, 1e9])
def test_the_bound_covers_the_whole_sum_in_ball_arithmetic(level, monkeypatch):
    monkeypatch.setattr(growth, "SMALLEST_CELL", 16)
    monkeypatch.setattr(growth, "DOUBLING_GAIN", np.inf)
    monkeypatch.setattr(growth, "STAGE_GAIN", -np.inf)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70, 2))
    y = np.sin(X).sum(axis=1) + level
    model = AutoKernelRidge(method="local").fit(X, y, rng.uniform(0.1, 3, 70))
    fitted = model.model_._fitted
    assert len(fitted.stages) == 3
    Z = X[:4] + 0.1
    exact = [arb(0)] * len(Z)
    for stage, own in fitted.parts(model.transform(Z)):
        kernel = stage.learnt.kernel
        share = arb(1) / len(stage.trees)
        for each in stage.trees:
            for i, z in enumerate(own):
                rows = each.tree.members(descend(each.tree, z))
                right = arb_mat(oracle.balls(np.append(stage.y[rows], 0.0)))
                a = bordered(kernel, stage.centres[rows], stage.problem(rows)).solve(right)
                k = arb_mat([[*oracle.gram(kernel, z[None], stage.centres[rows]).entries(), 1]])
                exact[i] += (k * a)[0, 0] * share
    bounds = model.error_bound(Z)
    for value, truth, bound in zip(model.predict(Z), exact, bounds, strict=True):
        assert abs(arb(value) - truth) <= arb(bound)
    assert bounds.max() <= model.certificate_.bound < 1e-4
