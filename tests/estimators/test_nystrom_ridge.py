"""Sketches, singular matrices, and what the training bounds do and do not say."""

import numpy as np
import pytest
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from tests.oracle import dense_predictions
from trueridge import KernelRidge, NystromRidge, audit, kernels, theory
from trueridge._approximate import nystrom
from trueridge._solve import nystrom as moments

RNG = np.random.default_rng(0)
X = RNG.normal(size=(100, 3))
Z = RNG.normal(size=(20, 3))
y = np.sin(X[:, 0]) + RNG.normal(0, 0.1, 100)
WEIGHTS = RNG.uniform(0.1, 4, 100)
KERNEL = kernels.RBF()
each_sketch = pytest.mark.parametrize("sketch", ["pivoted", "uniform", "gaussian"])


def test_a_sketch_that_is_close_on_the_training_point_is_far_at_the_test_point():
    # The sketch mixes the training point with the test point, which has weight 0.
    points = np.eye(2)
    targets = [1, 0]
    weights = [1, 0]
    model = NystromRidge(1, kernel="linear", sketch=[[1], [1 / 10]]).fit(points, targets, weights)
    np.testing.assert_allclose(model.predict(points), [100 / 201, 10 / 201], rtol=1e-14)
    found = audit(model, model.exact_model().fit(points, targets, weights), points)
    assert np.all(found.lower <= [1 / 402, 10 / 201])
    assert np.all(found.upper >= [1 / 402, 10 / 201])
    assert np.all(found.upper - found.lower < 1e-12)
    bounds = model.training_bounds_
    assert bounds.delta == pytest.approx(1 / 101)
    assert bounds.after_solving == pytest.approx(1 / 201)
    assert 1 / 402 <= bounds.fitted_values < 10 / 201
    assert "nothing about predictions at new points" in str(bounds)


@pytest.mark.parametrize(
    ("diagonal", "sketch", "fitted"),
    [
        ([1, 0], "pivoted", [1, 0]),
        ([0, 0], "pivoted", [0, 0]),
        ([0, 0], "uniform", [0, 0]),
        ([0, 0], "gaussian", [0, 0]),
        ([4, 1], np.eye(2), [2, 5 / 3]),
        ([4, 1], np.zeros((2, 1)), [0, 0]),
    ],
)
def test_diagonal_kernels(diagonal, sketch, fitted):
    K = np.diag(diagonal)
    model = NystromRidge(2, kernel="precomputed", sketch=sketch).fit(K, [3, 5])
    np.testing.assert_allclose(model.predict(K), fitted, rtol=1e-14)


@each_sketch
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("count", [5, 60, 100])
def test_the_training_bounds_hold(sketch, intercept, count):
    model = NystromRidge(0.5, n_components=count, sketch=sketch, fit_intercept=intercept)
    bounds = model.fit(X, y, WEIGHTS).training_bounds_
    exact = dense_predictions(KERNEL(X), KERNEL(X), y, 0.5, WEIGHTS, intercept)
    distance = np.linalg.norm(np.sqrt(WEIGHTS) * (model.predict(X) - exact))
    assert distance <= bounds.fitted_values <= bounds.sharp <= bounds.simple
    if sketch != "gaussian":
        rough = theory.nystrom(KERNEL(X), np.eye(100)[:, model.component_indices_])
        assert bounds.delta == pytest.approx(WEIGHTS @ (1 - rough.diagonal()), abs=1e-8)


@each_sketch
@pytest.mark.parametrize("distinct", [1, 5])
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_repeated_rows_give_a_low_rank_and_the_exact_fit(sketch, distinct, alpha):
    groups = np.arange(100) % distinct
    model = NystromRidge(alpha, n_components=40, sketch=sketch).fit(X[groups], y)
    rows = X[:distinct]
    means = np.bincount(groups, y) / np.bincount(groups)
    expected = dense_predictions(KERNEL(rows), KERNEL(Z, rows), means, alpha * distinct / 100)
    assert model.rank_ == distinct
    assert (model.training_bounds_ is None) == (alpha == 0)
    np.testing.assert_allclose(model.predict(Z), expected, atol=1e-10)


@each_sketch
def test_a_kernel_of_low_numerical_rank_is_fitted_to_rounding(sketch):
    line = np.linspace(0, 3, 300)[:, None]
    model = NystromRidge(1e-4, n_components=200, sketch=sketch).fit(line, np.sin(3 * line[:, 0]))
    exact = model.exact_model().fit(line, np.sin(3 * line[:, 0]))
    assert model.rank_ < 30
    np.testing.assert_allclose(model.predict(line), exact.predict(line), atol=1e-7)


@each_sketch
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-4)])
def test_a_precomputed_kernel_of_rank_ten(sketch, dtype, tolerance):
    rows = np.random.default_rng(1).normal(size=(50, 10))
    K = (rows @ rows[:40].T).astype(dtype)
    model = NystromRidge(kernel="precomputed", sketch=sketch).fit(K[:40], y[:40])
    expected = KernelRidge().fit(rows[:40], y[:40]).predict(rows[40:])
    assert model.rank_ == 10
    np.testing.assert_allclose(model.predict(K[40:]), expected, atol=tolerance)


def test_unix_times_give_the_model_of_the_unshifted_data():
    rows, points = (
        np.round(A * 1024) / 1024 for A in (np.tile(X, (10, 1)) * y.repeat(10)[:, None], Z)
    )
    model = NystromRidge(0.1, n_components=60)
    targets = np.tile(y, 10)
    expected = model.fit(rows, targets).predict(points)
    np.testing.assert_allclose(model.fit(rows + 1.7e9, targets).predict(points + 1.7e9), expected)


def test_the_same_centres_give_scikit_learns_model_on_the_fused_path():
    rows = np.random.default_rng(1).normal(size=(1500, 6))
    peer = make_pipeline(Nystroem(n_components=300, random_state=0), Ridge(0.1))
    peer.fit(rows, np.sin(rows[:, 0]))
    model = NystromRidge(0.1, sketch=peer[0].component_indices_, fit_intercept=True)
    found = model.fit(rows, np.sin(rows[:, 0])).predict(rows)
    np.testing.assert_allclose(found, peer.predict(rows), atol=1e-8)
    by_hand = KERNEL(rows, model.components_) @ model.dual_coef_ + model.intercept_
    np.testing.assert_allclose(found, by_hand, atol=1e-10)


def test_pivots_find_the_small_clusters_that_uniform_draws_miss():
    rows = 0.01 * X + 10 * np.maximum(np.arange(100) - 94, 0)[:, None]
    pivoted, uniform = (
        NystromRidge(n_components=8, sketch=sketch).fit(rows, y).training_bounds_.delta
        for sketch in ("pivoted", "uniform")
    )
    assert pivoted < uniform / 20


def test_pivots_from_a_sample_reach_outliers_and_give_the_model_of_those_centres():
    rows = 0.3 * np.random.default_rng(1).normal(size=(3000, 3))
    rows[:5] += 10 * np.arange(1, 6)[:, None]
    targets = np.sin(rows[:, 0])
    weights = np.tile(WEIGHTS, 30)
    model = NystromRidge(0.1, n_components=50, max_memory="1MB").fit(rows, targets, weights)
    assert set(range(5)) <= set(model.component_indices_)
    same = NystromRidge(0.1, sketch=model.component_indices_).fit(rows, targets, weights)
    np.testing.assert_allclose(model.predict(Z), same.predict(Z), atol=1e-9)


@pytest.mark.parametrize("features", [1, 6], ids=["low rank", "separated centres"])
def test_the_shortcuts_of_large_fits_keep_the_model_and_its_bounds(monkeypatch, features):
    rows = np.random.default_rng(1).normal(size=(1000, features))
    data = rows, np.sin(rows[:, 0]), np.tile(WEIGHTS, 10)
    with monkeypatch.context() as patch:
        patch.setattr(nystrom, "LARGE_WORK", 0)
        patch.setattr(moments, "LARGE_WORK", 0)
        quick = NystromRidge(0.01, n_components=150, fit_intercept=True).fit(*data)
    careful = NystromRidge(0.01, sketch=quick.component_indices_, fit_intercept=True).fit(*data)
    np.testing.assert_allclose(quick.predict(rows), careful.predict(rows), atol=1e-7)
    delta = careful.training_bounds_.delta
    assert delta - 1e-9 <= quick.training_bounds_.delta <= delta + 1e-4
    assert (delta < 1e-7) == (features == 1)
