"""Bad input gets an error that names its cause."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import kernels as gp

from trueridge import GaussianProcessRegressor, save
from trueridge.kernels import RBF, Cosine, Linear, Sigmoid, White

X = np.random.default_rng(0).uniform(size=(20, 3))
y = X.sum(axis=1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "rbf"}, "kernel must be None, or an object"),
        ({"kernel": Sigmoid()}, "positive semidefinite"),
        ({"kernel": RBF([1, 1, 1]), "trend": [0]}, "gamma has 3 values, but X has 2"),
        ({"kernel": Cosine().transformed(np.eye(3))}, "cannot be learnt through"),
        ({"alpha": -1}, "alpha must be a number"),
        ({"alpha": [1, 2]}, "one for each of 20 rows"),
        ({"optimizer": "newton"}, "optimizer must be"),
        ({"n_restarts_optimizer": -1}, "n_restarts_optimizer must be"),
        ({"kernel": gp.RBF(1, (1, np.inf)), "n_restarts_optimizer": 1}, "Restarts are drawn"),
        ({"n_targets": 2}, "Set n_targets=1"),
        ({"trend": "quadratic"}, "trend must be"),
        ({"trend": [3]}, "from 0 to 2"),
        ({"trend": [True]}, "not a column"),
        ({"trend": [0, 1, 2]}, "leaves the kernel none"),
        ({"trend": [1, 1]}, "columns 1, 1 depend"),
        ({"tol": 0}, "tol must be"),
    ],
)
def test_bad_parameters(settings, message):
    model = GaussianProcessRegressor(**settings)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert not hasattr(model, "n_features_in_")


def test_a_trend_of_deficient_rank_names_its_columns():
    frame = pd.DataFrame(X, columns=["x", "metres", "depth"])
    frame = frame.assign(feet=3.28 * frame["metres"] + 1, one=1.0)
    with pytest.raises(ValueError, match="columns 'metres', 'feet' depend"):
        GaussianProcessRegressor(trend=["metres", "depth", "feet"]).fit(frame, y)
    with pytest.raises(ValueError, match=r"constant already.*'one'"):
        GaussianProcessRegressor(trend="linear").fit(frame, y)
    with pytest.raises(ValueError, match="4 coefficients, but X has only 3"):
        GaussianProcessRegressor(trend="linear").fit(X[:3], y[:3])


@pytest.mark.parametrize("kernel", [RBF(), gp.RBF()])
def test_a_singular_covariance_gets_no_jitter(kernel):
    with pytest.raises(np.linalg.LinAlgError, match="Raise alpha"):
        GaussianProcessRegressor(kernel, alpha=0).fit(X[[0, 0, 1]], y[:3])


def test_a_covariance_that_is_too_large_gives_its_size_and_the_ways_out():
    model = GaussianProcessRegressor(optimizer=None, max_memory="1GB").fit(X, y)
    with pytest.raises(
        MemoryError, match=r"100,000 points needs .* GB.*sample_y or predict_average"
    ):
        model.predict(np.zeros((100_000, 3)), return_cov=True)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.predict(X, True, True), RuntimeError, "roots of the covariance"),
        (lambda m: m.predict(sparse.csr_array(X)), TypeError, "no sparse X"),
        (lambda m: m.predict_average(X, [1, 2]), ValueError, "X has 20 rows"),
        (lambda m: m.predict_average(X[:2], [1, -1]), ValueError, "add up to 0"),
        (lambda m: m.predict_interval(X, 95), ValueError, "between 0 and 1"),
        (lambda m: m.predict_interval(X), ValueError, "noise of new rows"),
        (lambda m: m.partial_fit(X, y), ValueError, "noise of new rows"),
        (lambda m: m.partial_fit(X, X, alpha=1), ValueError, "3 targets, but the fit had 1"),
        (lambda m: m.partial_fit(X[:, :2], y, alpha=1), ValueError, "expecting 3 features"),
        (lambda m: m.predict_gradient(X, True), ValueError, "white noise varies"),
        (lambda m: m.log_marginal_likelihood([1, 2, 3]), ValueError, "theta must be 2 numbers"),
        (lambda m: m.log_marginal_likelihood(None, True), ValueError, "Pass theta"),
        (lambda m: m.sample_y(X, 0), ValueError, "n_samples must be"),
        (lambda m: m.trend_coef_, AttributeError, "with a trend"),
    ],
)
def test_bad_calls(call, error, message):
    kernel = RBF(1.0) + Linear() * White()
    model = GaussianProcessRegressor(kernel, alpha=y, optimizer=None).fit(X, y)
    with pytest.raises(error, match=message):
        call(model)


def test_what_has_no_prior_or_no_formula_is_refused(tmp_path):
    with pytest.raises(NotFittedError, match="no prior"):
        GaussianProcessRegressor(trend="constant").predict(X)
    with pytest.raises(NotFittedError):
        save(GaussianProcessRegressor(), tmp_path / "model")
    model = GaussianProcessRegressor(gp.RBF() ** 1.5, optimizer=None).fit(X, y)
    with pytest.raises(ValueError, match="cannot be saved"):
        save(model, tmp_path / "model")
    with pytest.raises(ValueError, match="needs the kernel's formula"):
        model.predict_gradient(X)
