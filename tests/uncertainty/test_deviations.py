"""Deviations from the estimators, beside scikit-learn's and a dense solve's."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as theirs

from trueridge import KernelRidge, compress, kernels, load, save
from trueridge._factors.growing import GrowingCholesky
from trueridge._models import exact as exact_model
from trueridge._uncertainty import deviations, greedy, low_rank


def data(rows, columns=3, points=12):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.7, 1.7, size=(rows + points, columns))
    y = np.sin(X.sum(axis=1)) + rng.normal(scale=0.1, size=len(X))
    return X[:rows], y[:rows], X[rows:], rng.uniform(0.5, 2, rows)


def dense_deviations(kernel, X, Z, alpha, weights=1.0, intercept=False):
    A = kernel(X) + np.diag(alpha / np.broadcast_to(weights, X.shape[0]))
    B = kernel(X, Z)
    if intercept:
        A = np.pad(A, (0, 1), constant_values=1)
        B = np.vstack([B, np.ones(B.shape[1])])
        A[-1, -1] = 0
    return np.sqrt(kernel(Z).diagonal() - np.sum(B * np.linalg.solve(A, B), axis=0))


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(exact_model, "FACTORISED_ROWS", 0)


@pytest.mark.parametrize(
    ("kernel", "alpha"),
    [
        (theirs.RBF(1.0), 1e-2),
        (theirs.RBF(1.0), 1e-6),
        (theirs.Matern(0.7, nu=1.5), 1e-10),
        (3.0 * theirs.RBF([1.0, 2.0, 3.0]) + theirs.DotProduct(), 0.1),
        (theirs.RationalQuadratic() ** 1.5, 1e-3),  # this one stays a callable
    ],
)
def test_equals_scikit_learn(kernel, alpha):
    X, y, Z, _ = data(400)
    Z = np.vstack([Z, X[:3], [[9, 9, 9]]])
    peer = GaussianProcessRegressor(kernel, alpha=alpha, optimizer=None).fit(X, y)
    ours = KernelRidge(alpha, kernel=kernel, amplitude=1.0, tol=1).fit(X, y)
    found, expected = (model.predict(Z, return_std=True) for model in (ours, peer))
    np.testing.assert_allclose(found[1], expected[1], rtol=0, atol=1e-8)
    np.testing.assert_allclose(ours.std_bounds(Z).lower, expected[1], rtol=0, atol=1e-7)
    np.testing.assert_array_equal(found[0], ours.predict(Z))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF() + kernels.Linear().on([0])])
def test_weights_repeats_and_targets(kernel, intercept, form):
    X, y, Z, w = data(60)
    X[:10] = X[10:20]
    w[-5:] = 0.0
    alphas = [0.1, 2.0, 0.1]
    model = KernelRidge(alphas, kernel=kernel, fit_intercept=intercept)
    model.fit(form(X), np.column_stack([y, y, 1e-170 * y]), w)
    expected = [dense_deviations(kernel, X[:-5], Z, a, w[:-5], intercept) for a in alphas]
    for queries in (Z, sparse.csr_array(Z)):
        for found in (model.predict(queries, return_std=True)[1], *model.std_bounds(queries)):
            np.testing.assert_allclose(found, np.transpose(expected) * model.amplitude_, rtol=1e-7)
    assert model.amplitude_[2] / model.amplitude_[0] * 1e170 == pytest.approx(1)


@pytest.mark.parametrize("intercept", [False, True])
def test_the_amplitude_is_the_most_likely(intercept):
    X, y, _, w = data(50)
    X[:10] = X[10:20]
    y = y + 100 * intercept
    P = np.linalg.inv(kernels.RBF()(X) + np.diag(0.1 / w))
    P -= intercept * np.outer(P.sum(0), P.sum(0)) / P.sum()
    model = KernelRidge(0.1, kernel="rbf", fit_intercept=intercept).fit(X, y, w)
    assert model.amplitude_ == pytest.approx(np.sqrt(y @ P @ y / (50 - intercept)))


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize(
    ("kernel", "columns", "points", "intercept"),
    [(kernels.RBF(0.3), 5, 6, False), (kernels.Matern(9.0, nu=0.5), 2, 400, True)],
)
def test_large_problems_are_close_and_never_too_small(kernel, columns, points, intercept):
    X, y, Z, w = data(1500, columns, points)
    Z[-1] = 30
    settings = {"fit_intercept": intercept, "amplitude": 1.0, "solver": "iterative"}
    model = KernelRidge(0.01, kernel=kernel, **settings).fit(X, y, w)
    exact = dense_deviations(kernel, X, Z, 0.01, w, intercept)
    found = model.predict(Z, return_std=True)[1]
    ratio = np.sqrt((found**2 + 0.01) / (exact**2 + 0.01))
    assert 1 - 1e-10 < ratio.min() <= np.median(ratio) < 1.03
    assert 1 + 1e-6 < ratio.max() < 1.1

    lower, upper = model.std_bounds(Z[-4:], tol=1e-4)
    assert np.all((lower <= exact[-4:] + 1e-11) & (exact[-4:] <= upper + 1e-11))
    assert np.all(upper - lower <= 1e-4 * np.sqrt(exact[-4:] ** 2 + 0.01))


@pytest.mark.usefixtures("as_if_large")
def test_a_group_that_stops_too_early_is_reviewed(monkeypatch):
    def hasty(self, points, most):
        sizes.append(len(points))
        return search(self, points, most) if len(points) == 1 else min(search(self, points, 2), 0)

    X, y, Z, _ = data(1500, 2, 60)
    sizes = []
    search = greedy.GreedySearch._search
    monkeypatch.setattr(greedy.GreedySearch, "_search", hasty)
    kernel = kernels.Matern(9.0, nu=0.5)
    model = KernelRidge(0.01, kernel=kernel, amplitude=1.0, solver="iterative").fit(X, y)
    ratio = model.predict(Z / 3, return_std=True)[1] / dense_deviations(kernel, X, Z / 3, 0.01)
    assert max(sizes) > 30
    assert 1 - 1e-10 < ratio.min() <= np.median(ratio) < 1.01


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("intercept", [False, True])
def test_a_low_rank_factor_serves_the_points_that_it_can(monkeypatch, intercept):
    def spy(*arguments):
        left.extend(found := bound(*arguments))
        return found

    X, y, Z, w = data(1000, 4, 60)
    left = []
    kernel = kernels.RBF(0.2)
    Z[-3:] *= 5
    bound = low_rank.LowRank.bound
    monkeypatch.setattr(low_rank.LowRank, "bound", spy)
    model = KernelRidge(0.01, kernel=kernel, fit_intercept=intercept, solver="iterative")
    found = model.fit(X, y, w).predict(Z, return_std=True)[1] / model.amplitude_
    exact = dense_deviations(kernel, X, Z, 0.01, w, intercept)
    ratio = np.sqrt((found**2 + 0.01) / (exact**2 + 0.01))
    assert 1 - 1e-10 < ratio.min() <= ratio.max() < 1.1
    assert 0 < len(left) < 10


@pytest.mark.usefixtures("as_if_large")
def test_bounds_that_miss_the_tolerance_say_so():
    X, y, Z, _ = data(300, points=2)
    model = KernelRidge(0.01, kernel="rbf", solver="iterative").fit(X, y)
    with pytest.warns(ConvergenceWarning, match="further apart than tol=1e-17"):
        lower, upper = model.std_bounds(Z, tol=1e-17)
    assert np.all((lower < upper) & (upper < 1.00001 * lower))


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("points", [1, 40])
def test_a_deviation_far_under_the_noise_is_close_too(points):
    X, y, Z, _ = data(3000, 3, points)
    kernel = kernels.RBF(0.05)
    model = KernelRidge(1.0, kernel=kernel, amplitude=1.0, solver="iterative").fit(X, y)
    ratios = model.predict(Z, return_std=True)[1] / dense_deviations(kernel, X, Z, 1.0)
    assert 1 - 1e-9 < ratios.min() <= ratios.max() < 1.3


EVERY_KIND = {
    "plain": kernels.Matern(3.0),
    "multiple": 2 * kernels.RBF(3.0),
    "sum": kernels.Laplacian().on([0]) + kernels.Linear().on([1]) + kernels.Constant(),
    "product": kernels.RBF() * kernels.Periodic(2.0).on([0]),
    "sphere": kernels.Matern(1e4).on_sphere(),
    "inner product": kernels.Polynomial(),
    "overlap": kernels.Tanimoto(),
    "network": kernels.NTK(),
    "chi-squared": kernels.Chi2(),
    "callable": theirs.RationalQuadratic() ** 1.5,
    "linear": kernels.Linear(),
}


@pytest.mark.parametrize("rows", [120, 121], ids=["factorised", "searched"])
@pytest.mark.parametrize("kind", EVERY_KIND)
def test_every_kernel_on_both_sides_of_every_threshold(kind, rows, monkeypatch):
    monkeypatch.setattr(exact_model, "FACTORISED_ROWS", 120)
    X, y, Z, _ = data(rows, 2, deviations.PILOTS + 1)
    X = np.abs(X)
    Z = np.abs(Z)
    kernel = EVERY_KIND[kind]
    model = KernelRidge(0.1, kernel=kernel, solver="iterative", amplitude=1.0).fit(X, y)
    exact = dense_deviations(kernel, X, Z, 0.1)
    for count in (1, deviations.PILOTS, deviations.PILOTS + 1):
        with warnings.catch_warnings(record=True, action="always") as caught:
            found = model.predict(Z[:count], return_std=True)[1]
        assert np.all(exact[:count] - 1e-10 <= found)
        said_loose = any("may be much too large" in str(each.message) for each in caught)
        assert said_loose or np.all(found**2 < 2 * exact[:count] ** 2 + 0.1)
    lower, upper = model.std_bounds(Z[:1])
    assert lower - 1e-10 <= exact[0] <= upper + 1e-10


def test_one_point_of_a_composed_kernel_past_the_real_threshold():
    X, y, Z, _ = data(deviations.FACTORISED_ROWS + 1, 1, 1)
    model = KernelRidge(0.1, kernel=2 * kernels.RBF(), amplitude=1.0).fit(X, y)
    assert 0 < model.predict(Z, return_std=True)[1] < 0.1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("stop", [{}, {"tol": 0.3}, {"max_iter": 1}])
def test_the_default_amplitude_is_within_the_proof(stop, intercept):
    X, y, Z, _ = data(800, 4, 2)
    kernel = kernels.Laplacian()
    P = np.linalg.inv(kernel(X) + 0.1 * np.eye(800))
    P -= intercept * np.outer(P.sum(0), P.sum(0)) / P.sum()
    exact = np.sqrt(y @ P @ y / (800 - intercept)) * dense_deviations(
        kernel, X, Z, 0.1, 1, intercept
    )
    model = KernelRidge(0.1, kernel=kernel, solver="iterative", fit_intercept=intercept, **stop)
    lower, upper = model.fit(X, y).std_bounds(Z)
    assert np.all((lower <= exact + 1e-12) & (exact <= upper + 1e-12))
    assert np.all(model.predict(Z, return_std=True)[1] >= exact - 1e-12)


def test_a_loose_amplitude_is_warned_of():
    X, y, Z, _ = data(800, 4, 2)
    model = KernelRidge(1e-3, kernel="laplacian", solver="iterative", tol=1e3).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="fit to a smaller tolerance"):
        model.predict(Z, return_std=True)


def test_a_linear_fit_without_noise_keeps_its_amplitude():
    X = np.round(np.random.default_rng(0).uniform(1e7, 2e7, (200, 3)))
    model = KernelRidge().fit(X, X @ [1.0, 2.0, -1.0])
    assert model.amplitude_ == pytest.approx(np.sqrt(6 / 200), rel=1e-6)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_changing_rows_that_were_too_large_to_copy_gives_no_wrong_number(form, tmp_path):
    X, y, Z, _ = data(20_000, 10, 2)
    exact = np.sqrt(np.diag(Z @ np.linalg.solve(X.T @ X + np.eye(10), Z.T)))
    rows = form(X)
    model = KernelRidge(amplitude=1.0, max_memory="10MB", n_jobs=1).fit(rows, y)
    rows *= 1000
    np.testing.assert_allclose(model.predict(Z, return_std=True)[1], exact, rtol=1e-8)
    for needs_rows in (lambda: save(model, tmp_path / "model"), lambda: compress(model, 0.1)):
        with pytest.raises(ValueError, match="X has been changed since the fit"):
            needs_rows()


@pytest.mark.parametrize(("value", "intercept"), [(0.0, False), (0.1, True)])
def test_equal_targets_give_no_amplitude(value, intercept):
    X, _, Z, _ = data(6)
    model = KernelRidge(kernel="rbf", fit_intercept=intercept).fit(X, np.full(6, value))
    with pytest.raises(ValueError, match="says nothing of the amplitude"):
        model.predict(Z, return_std=True)
    assert model.set_params(amplitude=1.0).predict(Z, return_std=True)[1].min() > 0.1


def test_a_broken_solver_only_raises_the_deviation(monkeypatch):
    monkeypatch.setattr(deviations.FactorisedProcess, "of", lambda *_: None)
    X, y, Z, _ = data(100)
    honest = KernelRidge(0.01, kernel="rbf").fit(X, y).predict(Z, return_std=True)[1]
    extend = GrowingCholesky.extend
    monkeypatch.setattr(GrowingCholesky, "extend", lambda f, K, noise: extend(f, K, noise / 9))
    assert np.all(KernelRidge(0.01, kernel="rbf").fit(X, y).predict(Z, True)[1] > honest)


def test_memory_stays_within_the_budget():
    X, y, Z, _ = data(3000, 2, 20)
    model = KernelRidge(0.1, kernel="laplacian", max_memory="30MB", n_jobs=2).fit(X, y)
    tracemalloc.start()
    model.predict(Z, return_std=True)
    model.std_bounds(Z[:3])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    with pytest.raises(MemoryError, match="max_memory"):
        model.set_params(max_memory="2MB").predict(Z, return_std=True)


def test_work_is_reused_until_a_refit_and_is_never_saved(monkeypatch, tmp_path):
    X, y, Z, _ = data(100)
    model = KernelRidge(kernel="rbf", amplitude=2.0).fit(X, y)
    size = len(pickle.dumps(model))
    first = model.predict(Z, return_std=True)[1]
    with monkeypatch.context() as patch:
        patch.delattr(deviations.FactorisedProcess, "of")
        np.testing.assert_array_equal(model.predict(Z, return_std=True)[1], first)
    assert len(pickle.dumps(model)) == size
    save(model, tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(Z, return_std=True)[1], first)
    assert np.all(model.fit(X[:50], y[:50]).predict(Z, return_std=True)[1] > first)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "precomputed"}, "needs k\\(z, z\\)"),
        ({"kernel": "sigmoid"}, "the kernel is indefinite"),
        ({"kernel": "rbf", "alpha": 0}, "alpha is 0"),
        ({"amplitude": 0}, "amplitude must be"),
        ({"amplitude": "scale"}, "amplitude must be"),
    ],
)
def test_what_cannot_give_a_deviation_says_why(settings, message):
    with pytest.raises(ValueError, match=message):
        KernelRidge(**settings).fit(np.eye(3), [1, 2, 3]).predict(np.eye(3), return_std=True)
