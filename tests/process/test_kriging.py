"""Trends, covariances, averages and gradients, against dense algebra, with both solvers."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from flint import arb, arb_mat
from numpy.testing import assert_allclose, assert_array_equal

from tests import oracle
from tests.process import dense
from trueridge import GaussianProcessRegressor, KernelRidge, load, save
from trueridge.kernels import RBF, Linear, Matern, Periodic, White

KERNEL = 2.0 * Matern(8.0) + White(0.05)
TRENDS = {"none": (None, None), "constant": ("constant", []), "linear": ("linear", [0, 1, 2])}
TRENDS["covariate"] = ([2], [2])
RNG = np.random.default_rng(0)
X = RNG.uniform(size=(1000, 3)) * [1, 1, 50] + [0, 0, 100]
Z = np.vstack([X[:1], RNG.uniform(size=(5, 3)) * [1.2, 1.2, 80] + [0, 0, 100]])
y = np.sin(5 * X[:, 0]) + 0.1 * X[:, 2] + 0.2 * RNG.normal(size=len(X))
CASES = [*((name, 60) for name in TRENDS), ("covariate", 1000), ("none", 1000)]


@cache
def fitted(name, rows):
    """1,000 rows do not fit the budget densely, so they take the iterative solver."""
    trend, columns = TRENDS[name]
    kernel = KERNEL if name == "covariate" else KERNEL.on([0, 1])
    model = GaussianProcessRegressor(
        kernel, alpha=0.01, optimizer=None, trend=trend, tol=1e-6, max_memory="8MB", n_jobs=1
    ).fit(X[:rows], y[:rows])
    assert model.likelihood_method_ == ("exact" if rows < 1000 else "sparse")
    assert model.certificate_.status == "certified"
    return model, lambda Z: dense.posterior(KERNEL.on([0, 1]), X[:rows], y[:rows], Z, 0.01, columns)


@pytest.mark.parametrize(("name", "rows"), CASES)
def test_covariances_and_averages_are_close_and_never_too_small(name, rows):
    model, exact = fitted(name, rows)
    mean, covariance = exact(Z)
    close = 1e-9 if rows < 1000 else 0.02
    found_mean, found = model.predict(Z, return_cov=True)
    assert np.all(np.abs(found_mean - mean) <= model.error_bound(Z) + 1e-10)
    assert_allclose(found, covariance, atol=close * covariance.max())
    assert np.linalg.eigvalsh(found - covariance)[0] > -1e-12
    weights = np.array([1, 2, 3, -1, 0, 5])
    average, std = model.predict_average(Z, weights)
    assert average == pytest.approx(weights @ mean / 10, abs=1e-5)
    assert 1 - 1e-10 <= std / np.sqrt(weights @ covariance @ weights / 100) <= 1 + close
    ratios = model.predict(Z, return_std=True)[1] / np.sqrt(covariance.diagonal())
    assert np.all((ratios >= 1 - 1e-10) & (ratios <= 1 + 3 * close))


@pytest.mark.parametrize(("name", "rows"), CASES[1:-1])
def test_the_trend_is_that_of_generalised_least_squares(name, rows):
    model, _ = fitted(name, rows)
    H = dense.basis(X[:rows], TRENDS[name][1])
    solved = np.linalg.solve(KERNEL(X[:rows, :2]) + 0.01 * np.eye(rows), H)
    covariance = np.linalg.inv(H.T @ solved)
    assert_allclose(model.trend_coef_, covariance @ solved.T @ y[:rows], rtol=1e-5)
    assert_allclose(model.trend_cov_, covariance, rtol=1e-7 if rows < 1000 else 0.02)
    assert np.all(model.trend_cov_.diagonal() >= covariance.diagonal() * (1 - 1e-9))


@pytest.mark.parametrize(("name", "rows"), CASES[:-1])
def test_gradients_match_finite_differences(name, rows):
    model, exact = fitted(name, rows)
    steps = 1e-5 * np.vstack([np.eye(3), -np.eye(3)])
    mean, covariance = exact((Z[:, None] + steps).reshape(-1, 3))
    found = model.predict_gradient(Z, return_std=True)
    for gradient, values in zip(found, (mean, np.sqrt(covariance.diagonal())), strict=True):
        up, down = values.reshape(len(Z), 2, 3).swapaxes(0, 1)
        assert_allclose(gradient, (up - down) / 2e-5, atol=1e-5 if rows < 1000 else 0.05)


@pytest.mark.parametrize("kernel", [Linear(), RBF(0.1) * Linear() + Periodic(3.0)], ids=repr)
def test_a_ridge_model_has_the_gradient_of_its_deviation_too(kernel):
    model = KernelRidge([0.1, 1], kernel=kernel, fit_intercept=True).fit(X[:40, :2], X[40:80, :2])
    found = model.predict_gradient(Z[:, :2], return_std=True)[1]
    for column, step in enumerate(1e-5 * np.eye(2)):
        up, down = (model.predict(Z[:, :2] + s, return_std=True)[1] for s in (step, -step))
        assert_allclose(found[:, column], (up - down) / 2e-5, atol=1e-5)


@pytest.mark.parametrize("alpha", [1e-10, np.geomspace(1e-8, 1, 12)])
def test_the_bound_holds_against_ball_arithmetic_with_a_large_level(alpha):
    rows = X[:12, :2]
    targets = 1e9 + y[:12]
    model = GaussianProcessRegressor(RBF(3.0), alpha=alpha, optimizer=None, normalize_y=True)
    model.fit(rows, targets)
    A = oracle.gram(RBF(3.0), rows, rows) + arb_mat(np.diag(alpha * np.ones(12)).tolist())
    centred = arb_mat(oracle.balls(targets - targets.mean()))
    exact = oracle.gram(RBF(3.0), Z[:, :2], rows) * A.solve(centred)
    found = zip(model.predict(Z[:, :2]), model.error_bound(Z[:, :2]), exact.entries(), strict=True)
    for value, bound, truth in found:
        assert abs(arb(value) - truth - targets.mean()) <= bound < 1e-3


def test_kriging_without_any_noise_honours_the_data():
    model = GaussianProcessRegressor(Matern(8.0, 0.5), alpha=0, optimizer=None, trend=[2])
    mean, std = model.fit(X[:60], y[:60]).predict(Z, return_std=True)
    expected, covariance = dense.posterior(Matern(8.0, 0.5).on([0, 1]), X[:60], y[:60], Z, 0, [2])
    assert_allclose(mean, expected)
    assert_allclose(std**2, covariance.diagonal(), atol=1e-11)
    assert model.certificate_.status == "uncertifiable"


def test_a_few_rows_may_be_exact_among_noisy_ones():
    alpha = np.append([0, 0, 1e-12], np.ones(57))
    model = GaussianProcessRegressor(Matern(8.0), alpha=alpha, optimizer=None, trend=[2])
    mean, std = model.fit(X[:60], y[:60]).predict(Z, return_std=True)
    expected, covariance = dense.posterior(Matern(8.0).on([0, 1]), X[:60], y[:60], Z, alpha, [2])
    assert_allclose(mean, expected)
    assert_allclose(std**2, covariance.diagonal(), atol=1e-9)


def test_intervals_hold_their_share_of_new_observations():
    rng = np.random.default_rng(1)
    sites = X[:80, :2]
    values = 7 + np.linalg.cholesky(KERNEL(sites) + 0.3 * np.eye(80)) @ rng.normal(size=(80, 300))
    model = GaussianProcessRegressor(KERNEL, alpha=0.3, optimizer=None, trend="constant")
    lower, upper = model.fit(sites[:40], values[:40]).predict_interval(sites[40:], 0.8)
    assert np.mean((lower < values[40:]) & (values[40:] < upper)) == pytest.approx(0.8, abs=0.015)


def test_partial_fit_keeps_the_kernel_and_weighs_the_noise():
    model = GaussianProcessRegressor(KERNEL, alpha=0.01, trend=[2]).partial_fit(X[:40], y[:40])
    kernel = model.kernel_
    assert kernel != KERNEL
    model.partial_fit(X[40:43], y[40:43], sample_weight=[2, 0, 1])
    rows = [*range(41), 40, 42]
    mean, covariance = dense.posterior(kernel.on([0, 1]), X[rows], y[rows], Z, 0.01, [2])
    assert model.kernel_ == kernel
    assert_allclose(model.predict(Z, return_std=True), [mean, np.sqrt(covariance.diagonal())])


@pytest.mark.parametrize("rows", [60, 1000])
def test_a_saved_or_pickled_model_gives_the_same_answers(rows, tmp_path):
    model, _ = fitted("covariate", rows)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model").set_params(max_memory="8MB", n_jobs=1)
    for copy in (loaded, pickle.loads(pickle.dumps(model))):
        assert (copy.kernel_, copy.likelihood_method_) == (model.kernel_, model.likelihood_method_)
        assert_array_equal(copy.predict(Z, return_std=True), model.predict(Z, return_std=True))
        assert_array_equal(copy.error_bound(Z), model.error_bound(Z))
        assert_array_equal(copy.trend_coef_, model.trend_coef_)
        assert copy.partial_fit(Z, y[:6]).X_train_.shape == (rows + 6, 3)


def test_a_covariate_may_be_named():
    frame = pd.DataFrame(X[:60], columns=["east", "north", "height"])
    model = GaussianProcessRegressor(KERNEL, alpha=0.01, optimizer=None, trend=["height"])
    assert_allclose(model.fit(frame, y[:60]).trend_coef_, fitted("covariate", 60)[0].trend_coef_)
