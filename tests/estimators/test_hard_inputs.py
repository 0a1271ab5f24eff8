"""Inputs on which other kernel libraries are known to fail."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import kernels as process
from sklearn.linear_model import Ridge

from tests import oracle
from trueridge import KernelRidge, kernels, load, save
from trueridge._solve import plan

both_solvers = pytest.mark.parametrize("solver", ["direct", "iterative"])


def sample(rows, features=3):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows + 20, features))
    return X[:rows], np.sin(X[:rows, 0]) + 0.1 * rng.normal(size=rows), X[rows:]


def assert_exact(model, kernel, X, y, Z, weights=None):
    arguments = y, model.alpha, weights, model.fit_intercept
    exact = oracle.dense_predictions(kernel(X), kernel(Z, X), *arguments)
    assert model.certificate_.status == "certified"
    assert np.all(np.abs(model.predict(Z) - exact) <= model.error_bound(Z) + 1e-11)


@both_solvers
def test_unix_times(solver):
    X, y, Z = sample(300)
    X = (X + 1.7e9) - 1.7e9
    Z = (Z + 1.7e9) - 1.7e9
    model = KernelRidge(0.01, kernel="rbf", solver=solver).fit(X + 1.7e9, y)
    exact = oracle.dense_predictions(kernels.RBF()(X), kernels.RBF()(Z, X), y, 0.01)
    assert np.all(np.abs(model.predict(Z + 1.7e9) - exact) <= model.error_bound(Z + 1.7e9))


@pytest.mark.parametrize("intercept", [False, True])
def test_linear_kernel_on_raw_columns_is_certified(intercept):
    X, y, Z = sample(5000, 5)
    units = np.array([2, 1e4, 1e-2, 300, 1])
    offsets = np.array([-120, 3e4, 0, 500, 1e5])
    X = X * units + offsets
    y = 2e5 + 1e5 * y
    Z = Z * units + offsets
    model = KernelRidge(fit_intercept=intercept).fit(X, y)
    assert model.certificate_.status == "certified"
    mean, level = (X.mean(axis=0), y.mean()) if intercept else (0, 0)
    A = np.vstack([X - mean, np.eye(5)])
    sizes = np.linalg.norm(A, axis=0)
    theta = np.linalg.lstsq(A / sizes, np.append(y - level, np.zeros(5)))[0] / sizes
    np.testing.assert_allclose(model.predict(Z), (Z - mean) @ theta + level, rtol=1e-8)


def test_single_precision_twins():
    X = sample(100, 100)[0].astype(np.float32)
    X = np.vstack([X, X + np.float32(1e-4) * X[::-1]]) / np.float32(10)
    distances = np.linalg.norm(X[:, None].astype(float) - X, axis=2)
    kernel = kernels.Matern(1.0, nu=0.5)
    y = X[:, 0].astype(float)
    np.testing.assert_allclose(kernel(X), np.exp(-distances), rtol=1e-14)
    assert_exact(KernelRidge(1e-3, kernel=kernel).fit(X, y), kernel, X, y, X)


@both_solvers
@pytest.mark.parametrize("distinct", [1, 5])
@pytest.mark.parametrize("precomputed", [False, True])
def test_few_distinct_rows(solver, distinct, precomputed):
    X, y, Z = sample(100)
    X = X[np.arange(100) % distinct]
    kernel = kernels.RBF()
    K = kernel(X)
    cross = kernel(Z, X)
    model = KernelRidge(
        0.1, kernel="precomputed" if precomputed else kernel, solver=solver, tol=1e-8
    )
    model.fit(K if precomputed else X, y)
    a = np.linalg.solve(K + 0.1 * np.eye(100), y)
    np.testing.assert_allclose(model.predict(cross if precomputed else Z), cross @ a, atol=1e-8)
    np.testing.assert_allclose(model.dual_coef_, a, atol=1e-6)


@both_solvers
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("intercept", [False, True])
def test_whole_weights_are_repeats_and_a_scalar_divides_alpha(solver, kernel, intercept):
    X, y, Z = sample(80)
    counts = np.arange(80) % 4

    def predictions(alpha, *data):
        model = KernelRidge(alpha, kernel=kernel, fit_intercept=intercept, solver=solver, tol=1e-9)
        return model.fit(*data).predict(Z)

    repeated = predictions(1, X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(predictions(1, X, y, counts), repeated, atol=1e-8)
    np.testing.assert_allclose(predictions(1, X, y, 2.0), predictions(0.5, X, y), atol=1e-8)


@both_solvers
def test_the_intercept_follows_a_shift_near_and_far(solver):
    X, y, Z = sample(300)
    model = KernelRidge(0.1, kernel="rbf", fit_intercept=True, solver=solver)
    Z = Z * Z[:, :1] ** 6
    before = model.fit(X, y).predict(Z)
    bound = model.error_bound(Z)
    moved = model.fit(X, y + 1000).predict(Z) - before
    assert np.all(np.abs(moved - 1000) <= bound + model.error_bound(Z))
    np.testing.assert_allclose(
        model.predict(Z), kernels.RBF()(Z, X) @ model.dual_coef_ + model.intercept_
    )


def test_both_sides_of_each_change_of_plan():
    kernel = kernels.RBF(0.2)
    methods = []
    for rows in (plan.ALWAYS_DIRECT, plan.ALWAYS_DIRECT + 1, 2500):
        X, y, Z = sample(rows, 2)
        model = KernelRidge(0.5, kernel=kernel).fit(X, y)
        assert_exact(model, kernel, X, y, Z)
        methods.append(model._fitted.solution.method)
    for rows in (40, 41):
        X, y, Z = sample(rows, 40)
        model = KernelRidge().fit(X, y)
        assert_exact(model, kernels.Linear(), X, y, Z)
        methods.append(model._fitted.solution.method)
    assert methods[::2] == ["direct", "iterative", "primal"]


@both_solvers
def test_an_impossible_tolerance_warns_and_stops(solver):
    X, y, Z = sample(60)
    with pytest.warns(ConvergenceWarning, match="Raise tol"):
        model = KernelRidge(0.01, kernel="rbf", tol=1e-15, solver=solver).fit(X, y)
    assert model.certificate_.status == "precision_floor"
    assert model.n_iter_ < 100
    error = oracle.distance(oracle.predictions(kernels.RBF(), X, y, Z, 0.01), model.predict(Z))
    assert np.all(error <= model.error_bound(Z))
    assert model.certificate_.bound < 1e-9


def test_a_hopeless_alpha_says_so_within_a_few_passes():
    X, y, _ = sample(600)
    model = KernelRidge(1e-13, kernel="rbf", solver="iterative")
    with pytest.warns(ConvergenceWarning, match="Raise tol or alpha"):
        assert model.fit(X, y).n_iter_ <= 5
    with pytest.warns(ConvergenceWarning):
        assert model.set_params(max_iter=12).fit(X, y).n_iter_ > 5


def test_a_tiny_alpha_is_not_hopeless_if_the_kernel_matrix_is_well_conditioned():
    X, y, _ = sample(600, 8)
    model = KernelRidge(1e-13, kernel="rbf", gamma=0.5, solver="iterative").fit(X, y)
    assert model.certificate_.status == "certified"


def test_the_iteration_limit_keeps_a_model_and_its_bound():
    X, y, Z = sample(800, 6)
    model = KernelRidge(1e-3, kernel="laplacian", solver="iterative", max_iter=2)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.fit(X, y)
    assert (model.certificate_.status, model.n_iter_) == ("iteration_limit", 2)
    kernel = kernels.Laplacian()
    exact = oracle.dense_predictions(kernel(X), kernel(Z, X), y, 1e-3)
    assert np.all(np.abs(model.predict(Z) - exact) <= np.minimum(model.error_bound(Z), 1))


@both_solvers
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_zero_and_constant_targets_beside_a_normal_one(solver, kernel):
    X, y, Z = sample(100)
    model = KernelRidge(kernel=kernel, solver=solver, fit_intercept=True)
    model.fit(X, np.column_stack([y, 0 * y, 0 * y + 7]))
    assert model.certificate_.status == "certified"
    assert not model.predict(Z)[:, 1].any()
    assert not model.error_bound(Z)[:, 1].any()
    np.testing.assert_allclose(model.predict(Z)[:, 2], 7)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
def test_any_number_type_gives_the_model_of_doubles(dtype):
    X, y, _ = sample(50, 6)
    X = (np.abs(X) > 0.5).astype(dtype)
    y = (10 * y).astype(int)
    found = KernelRidge(2, kernel="rbf").fit(X, y).predict(X)
    assert found.dtype == np.float64
    expected = KernelRidge(2.0, kernel="rbf").fit(X * 1.0, y * 1.0).predict(X * 1.0)
    np.testing.assert_array_equal(found, expected)


def test_single_precision_data_with_a_wide_range_of_alphas():
    X, y, Z = (part.astype(np.float32) for part in sample(360, 170))
    alphas = np.logspace(-8, 8, 17)
    Y = np.tile(y[:, None], 17)
    expected = Ridge(alphas, fit_intercept=False).fit(X.astype(float), Y.astype(float)).predict(Z)
    np.testing.assert_allclose(KernelRidge(alphas).fit(X, Y).predict(Z), expected, atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_precomputed_kernel_of_low_rank(dtype):
    X, y, Z = sample(40, 10)
    model = KernelRidge(kernel="precomputed").fit((X @ X.T).astype(dtype), y)
    assert model.certificate_.status == "certified"
    np.testing.assert_allclose(
        model.predict(Z @ X.T), KernelRidge().fit(X, y).predict(Z), atol=1e-4
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_a_repeated_large_column_does_not_drown_the_small_ones(alpha):
    X = sample(200)[0] * [1e7, 1, 1] + [1.7e9, 0, 0]
    y = X[:, 1] + X[:, 2]
    X = np.column_stack([X, X[:, 0]])
    np.testing.assert_allclose(KernelRidge(alpha).fit(X, y).predict(X), y, atol=1e-3)


def test_a_singular_linear_problem_takes_the_weights_of_least_norm():
    X, y, _ = sample(50)
    X = np.column_stack([X, 30 * X[:, 0], 0 * y])
    with pytest.warns(ConvergenceWarning, match="alpha is 0"):
        model = KernelRidge(0).fit(X, y)
    np.testing.assert_allclose(model.predict(np.eye(5)), np.linalg.pinv(X) @ y, atol=1e-10)


def test_small_asymmetries_that_add_up_are_evidence():
    K = -np.triu(np.ones((100, 100)), 1) * 1e-5 / 4.1
    K[0] = 20 * np.eye(100)[0]
    with pytest.warns(ConvergenceWarning, match="Uncertifiable"):
        KernelRidge(1e-5, kernel="precomputed").fit(K, np.ones(100))


@pytest.mark.parametrize("hidden", [[[-0.9, 0], [0, 1]], [[0.01, 0.9], [0.9, 0.01]]])
def test_evidence_outside_the_sampled_rows_is_found(hidden):
    X, y, _ = sample(1100)
    K = kernels.RBF()(X)
    pair = [1, 3]
    K[pair] = 0
    K[:, pair] = 0
    y[pair] = 0
    K[np.ix_(pair, pair)] = hidden
    with pytest.warns(ConvergenceWarning, match="negative eigenvalue"):
        KernelRidge(kernel="precomputed", solver="iterative").fit(K, y)


def test_a_precomputed_row_of_weight_zero_is_out_of_scope_but_has_its_own_bound():
    X, y, _ = sample(30)
    K = kernels.RBF()(X)
    weights = np.minimum(np.arange(30), 1)
    K[0, 1:] *= 1e6
    model = KernelRidge(0.1, kernel="precomputed").fit(K, y, weights)
    assert model.certificate_.scope == "at the training rows (leaving out rows of weight 0)"
    assert model.error_bound(K[1:]).max() <= model.certificate_.bound * (1 + 1e-9)
    exact = oracle.predictions("precomputed", K, y, K, 0.1, weights)
    assert np.all(oracle.distance(exact, model.predict(K)) <= model.error_bound(K))


def test_extreme_parameters_end_in_a_status_or_a_refusal():
    X, y, Z = sample(40, 2)
    with pytest.warns(ConvergenceWarning):
        model = KernelRidge(1e-300, kernel="rbf", solver="iterative").fit(X, y)
    assert np.isfinite(model.predict(Z)).all()
    with pytest.raises(MemoryError, match="Raise max_memory"):
        KernelRidge(kernel="precomputed", max_memory=8).fit(X @ X.T, y)


@pytest.mark.parametrize("zeros", [0, 50])
def test_none_is_not_a_value_for_any_kernel(zeros):
    good, bad = ([[1, value, 1] + [0] * zeros, [0, 1, 1] + [0] * zeros] for value in (0, None))
    model = KernelRidge(kernel=kernels.Tanimoto()).fit(good, [0, 1])
    for call in (model.predict, lambda X: model.fit(X, [0, 1])):
        with pytest.raises(ValueError, match="NaN"):
            call(bad)


def test_a_missing_time_is_not_a_number():
    good = np.array([[0], [1]], "m8[s]")
    bad = np.array([[0], ["NaT"]], "m8[s]")
    model = KernelRidge(kernel="rbf").fit(good, [0, 1])
    for call in (model.predict, lambda X: model.fit(X, [0, 1]), lambda y: model.fit(good, y)):
        with pytest.raises(ValueError, match="NaT"):
            call(bad)


def test_a_mask_on_a_later_row_is_refused():
    with pytest.raises(ValueError, match="masked values, the first in row 1"):
        KernelRidge().fit([np.ones(2), np.ma.array([1, 2], mask=[0, 1])], [0, 1])


def test_a_white_term_that_rounding_hides_is_added_to_alpha():
    X, y, _ = sample(10)
    white = KernelRidge(kernel=process.DotProduct(0) + process.WhiteKernel(1e-5)).fit(X * 1e6, y)
    np.testing.assert_array_equal(
        white.dual_coef_, KernelRidge(1 + 1e-5).fit(X * 1e6, y).dual_coef_
    )


def test_sparse_rows_with_long_indices():
    X = sparse.random_array((30, 4000), density=0.001, format="csr", rng=0)
    X.indices = X.indices.astype(np.int64)
    X.indptr = X.indptr.astype(np.int64)
    np.testing.assert_allclose(kernels.Laplacian(1.0)(X), kernels.Laplacian(1.0)(X.toarray()))


def test_a_model_is_saved_though_its_dual_coefficients_overflow(tmp_path):
    X, y, Z = sample(40)
    with np.errstate(over="ignore"):
        model = KernelRidge(1e-300).fit(X, 1e10 * y)
    assert np.isinf(model.dual_coef_).any()
    save(model, tmp_path / "tiny.model")
    np.testing.assert_array_equal(load(tmp_path / "tiny.model").predict(Z), model.predict(Z))
