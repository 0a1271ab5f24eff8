"""Prices, counts, slips and missing targets."""

import numpy as np
import pytest

import trueridge as tr
from tests import oracle
from tests.automatic.common import inside, reloaded
from trueridge._estimators.arguments.outliers import wild_values
from trueridge._tables.notes import TableWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*(outside|did not see):UserWarning")


def prices(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 3))
    mean = np.exp(10 + X[:, 0] + 0.5 * np.sin(2 * X[:, 1]))
    return X, mean * rng.lognormal(-0.045, 0.3, rows), mean


X, Y, _ = prices(250, 0)
Z, TRUTH, MEAN = prices(2000, 1)


@pytest.fixture(scope="module")
def fitted():
    return tr.AutoKernelRidge().fit(X, Y)


def test_prices_get_a_log_scale_whose_predictions_are_means(fitted):
    found = fitted.predict(Z)
    assert fitted.target_scale_ == "log"
    assert found.mean() == pytest.approx(MEAN.mean(), rel=0.06)
    assert np.abs(np.log(found / MEAN)).max() < 0.5


def test_intervals_are_positive_and_hold_at_both_ends(fitted):
    lower, upper = bounds = fitted.predict_interval(Z)
    held = inside(bounds, TRUTH)[np.argsort(upper)]
    assert lower.min() > 0
    assert min(held[:200].mean(), held[-200:].mean()) >= 0.8


def test_the_bound_and_the_certificate_are_in_the_units_of_y():
    model = tr.AutoKernelRidge(target_scale="log", tol=0.1).fit(X, Y)
    inner = model.model_.set_params(solver="iterative", tol=1e3, max_iter=1)
    rows = model.transform(X)
    inner.fit(rows, np.log(Y))
    model = model._with_members(lambda *_: inner, None)
    K = inner.kernel(rows), inner.kernel(model.transform(Z), rows)
    logs = oracle.dense_predictions(*K, np.log(Y), inner.alpha, np.ones(len(Y)), True)
    found = model.predict(Z)
    errors = np.abs(found - np.minimum(model._fitted.scale.factor * np.exp(logs), Y.max()))
    assert np.all(errors <= model.error_bound(Z))
    assert errors.max() > 1e-6
    assert errors[found <= model._fitted.scale.typical].max() <= model.certificate_.bound
    assert model.certificate_.tolerance == pytest.approx(0.1 * Y.std())


def test_gradients_and_deviations_follow_the_scale(fitted):
    step = np.array([1e-6, 0, 0])
    slopes = (fitted.predict(Z[:9] + step) - fitted.predict(Z[:9] - step)) / 2e-6
    np.testing.assert_allclose(fitted.predict_gradient(Z[:9])[:, 0], slopes, rtol=1e-4, atol=1e-3)
    mean, deviation = fitted.predict(Z[:9], return_std=True)
    of_log = fitted.model_.predict(fitted.transform(Z[:9]), return_std=True)[1]
    np.testing.assert_allclose(deviation, mean * np.sqrt(np.exp(of_log**2) - 1))


def test_the_scale_is_saved(fitted, tmp_path):
    other = reloaded(fitted, tmp_path)
    assert (other.target_scale_, str(other.certificate_)) == ("log", str(fitted.certificate_))
    np.testing.assert_array_equal(other.predict_interval(Z), fitted.predict_interval(Z))


def test_skewed_sums_stay_linear_and_are_never_negative():
    y = np.maximum(X[:, 0] + X[:, 1] - 1 + 0.1 * X[:, 2], 0)
    model = tr.AutoKernelRidge().fit(X, y)
    assert model.target_scale_ == "linear"
    assert min(model.predict(Z).min(), model.predict_interval(Z).lower.min()) == 0


def test_a_log_scale_refuses_a_negative_target():
    with pytest.raises(ValueError, match="negative target -1"):
        tr.AutoKernelRidge(target_scale="log").fit(X[:3], [1, 2, -1])


@pytest.mark.parametrize("factor", [1e4, 1e-4])
def test_a_slip_is_named_and_changes_little(fitted, factor):
    y = Y.copy()
    y[17] *= factor
    with pytest.warns(TableWarning, match="row 18"):
        model = tr.AutoKernelRidge().fit(X, y)
    assert np.median(np.abs(np.log(model.predict(Z) / fitted.predict(Z)))) < 0.03


@pytest.mark.parametrize("tail", ["pareto", "lognormal", "mostly zero"])
def test_a_true_heavy_tail_is_seldom_taken_for_a_slip(tail):
    rng = np.random.default_rng(0)
    y = rng.pareto(1.2, (300, 1000)) if tail == "pareto" else rng.lognormal(0, 2, (300, 1000))
    y *= rng.random(y.shape) < (0.05 if tail == "mostly zero" else 1)
    assert sum(len(wild_values(each)) > 0 for each in y) <= 3


def test_rows_with_only_some_targets_are_used(tmp_path):
    y = np.column_stack([np.sin(2 * X[:, 0]), X[:, 1], np.cos(X[:, 0])])
    y[60:, 1] = np.nan
    y[:60, [0, 2]] = np.nan
    model = reloaded(tr.AutoKernelRidge().fit(X[:200], y[:200]), tmp_path)
    model.partial_fit(X[200:], y[200:])
    truth = np.column_stack([np.sin(2 * Z[:, 0]), Z[:, 1], np.cos(Z[:, 0])])
    assert np.sqrt(np.mean((model.predict(Z) - truth) ** 2, axis=0)).max() < 0.05
    assert inside(model.predict_interval(Z), truth).mean(axis=0).min() > 0.8
    assert np.all(model.error_bound(Z) <= model.certificate_.bound)
    assert model.predict(Z[:2], return_std=True)[1].shape == (2, 3)


def test_a_log_scale_never_passes_the_largest_target(tmp_path):
    rng = np.random.default_rng(0)
    rows = rng.dirichlet([1, 1, 1], 200)[:, :2]
    y = np.exp(4 * rows.sum(axis=1) + rng.normal(0, 0.05, 200))
    corner = [[0.8, 0.8]]
    model = tr.AutoKernelRidge(target_scale="log").fit(rows, y)
    assert np.exp(model.model_.predict(model.transform(corner))) > y.max()
    tr.save(model, tmp_path / "model")
    assert model.predict(corner) == tr.load(tmp_path / "model").predict(corner) == y.max()
    assert not model.predict_gradient(corner).any()
    assert model.predict_interval(corner).lower <= y.max()
    assert model.partial_fit(corner, [600.0]).predict(corner) > y.max()
