"""Problems on which a bound could easily be wrong, or be true and useless."""

import warnings
from fractions import Fraction

import numpy as np
import pytest
from flint import arb, arb_mat
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

from tests import oracle
from trueridge import KernelRidge, KernelRidgeClassifier, compress, kernels, load, save
from trueridge._proof import dual

exponents = st.sampled_from([-320, -300, -200, -150, -30, 0, 0, 30, 99])


@settings(max_examples=4 * settings().max_examples)
@given(
    kernel=st.sampled_from([kernels.RBF(1.0), kernels.Linear(), kernels.Polynomial(1.0, 1, 0)]),
    x=st.lists(st.sampled_from([0.0, 1e-160, 1e-90, 1.0, 2.0, 1e40]), min_size=3, max_size=3),
    y=st.lists(exponents, min_size=3, max_size=3),
    w=st.lists(exponents, min_size=3, max_size=3),
    alpha=exponents,
    intercept=st.booleans(),
    precomputed=st.booleans(),
)
def test_nothing_is_lost_to_underflow(kernel, x, y, w, alpha, intercept, precomputed):
    X = np.array(x)[:, None]
    Z = np.array([[x[0]], [1.0], [1e50]])
    y = 10.0 ** np.array(y) * [1, -3, 0.7]
    w = 10.0 ** np.array(w)
    alpha = 10.0**alpha
    if precomputed:
        kernel, X, Z = "precomputed", kernel(X), kernel(Z, X)
    with warnings.catch_warnings(action="ignore"), oracle.precision(8000):
        model = KernelRidge(alpha, kernel=kernel, fit_intercept=intercept).fit(X, y, w)
        found = model.predict(Z)
        bounds = model.error_bound(Z)
        if np.isfinite(bounds).any():
            exact = oracle.predictions(kernel, X, y, Z, alpha, w, intercept).entries()
            for ball, value, bound in zip(exact, found, bounds, strict=True):
                assert bound == np.inf or abs(ball - value) <= arb(bound)


def test_a_tiny_fraction_of_a_merged_weight_still_counts():
    y = [0.0, 1e100]
    w = [1e30, 1e-300]
    with warnings.catch_warnings(action="ignore"):
        model = KernelRidge(1.0, kernel="rbf").fit([[0.0], [0.0]], y, w)
    exact = Fraction(w[1]) * Fraction(y[1]) / (Fraction(w[0]) + Fraction(w[1]) + 1)
    assert abs(Fraction(model.predict([[0.0]])[0]) - exact) <= model.error_bound([[0.0]])[0]


def bent(rows, symmetric):
    """Return a kernel matrix with one bad pair of entries, in rows that a sample skips."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    K = kernels.RBF(0.3)(X)
    K[1, 3] += 0.05
    K[3, 1] += 0.05 * symmetric
    return K, np.sin(X[:, 0]) + 0.1 * rng.normal(size=rows)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_one_asymmetric_pair_is_found_wherever_it_is(monkeypatch, dtype):
    monkeypatch.setattr(dual, "FACTORISED_ROWS", 100)
    K, y = bent(600, symmetric=False)
    with pytest.warns(ConvergenceWarning, match="not symmetric"):
        KernelRidge(0.1, kernel="precomputed", solver="iterative").fit(K.astype(dtype), y)


@pytest.mark.parametrize("ratio", [0.3, 1 + 1e-9, 2.0])
@pytest.mark.parametrize("intercept", [False, True])
def test_a_negative_eigenvalue_that_the_targets_hide_is_found(monkeypatch, ratio, intercept):
    monkeypatch.setattr(dual, "FACTORISED_ROWS", 100)
    K, y = bent(600, symmetric=True)
    values, vectors = np.linalg.eigh(K)
    y -= vectors[:, 0] * (vectors[:, 0] @ y)
    model = KernelRidge(-ratio * values[0], kernel="precomputed", solver="iterative")
    model.set_params(fit_intercept=intercept, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="negative eigenvalue"):
        model.fit(K, y)


def test_a_checkpoint_at_the_answer_skips_no_evidence(monkeypatch, tmp_path):
    monkeypatch.setattr(dual, "FACTORISED_ROWS", 100)
    K, y = bent(600, symmetric=True)
    model = KernelRidge(0.1, kernel="precomputed", solver="iterative", checkpoint=tmp_path / "f")
    with monkeypatch.context() as blind:
        blind.setattr(dual.DualChecker, "test_directions", lambda *_: None)
        assert model.fit(K, y).certificate_.status == "certified"
    with pytest.warns(ConvergenceWarning, match="negative eigenvalue"):
        model.fit(K, y)


@pytest.mark.parametrize("kernel", ["poly", "linear", "precomputed"])
def test_a_row_of_weight_zero_changes_no_bound(kernel):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    weights = np.minimum(np.arange(60), 1)
    y = np.sin(X[:, 0])
    X[0] = 1e12
    rest = X[1:]
    if kernel == "precomputed":
        X = X @ X.T
        rest = rest @ rest.T
    model = KernelRidge(kernel=kernel, fit_intercept=True)
    without = model.fit(rest, y[1:]).certificate_.bound
    certificate = model.fit(X, y, weights).certificate_
    assert certificate.status == "certified"
    assert certificate.bound <= 3 * without
    assert "rows of weight 0" in certificate.scope


@pytest.mark.parametrize("kernel", [kernels.RBF(0.3), kernels.Linear()])
@pytest.mark.parametrize("solver", ["direct", "iterative"])
def test_a_large_level_in_y_costs_only_its_own_rounding(kernel, solver):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 2))
    y = 1e11 + np.sin(X[:, 0]) + 0.1 * rng.normal(size=150)
    X[1] = X[0]
    model = KernelRidge(1e-3, kernel=kernel, fit_intercept=True, solver=solver).fit(X, y)
    exact = oracle.predictions(kernel, X, y, X[:9], 1e-3, intercept=True)
    assert np.all(oracle.distance(exact, model.predict(X[:9])) <= model.error_bound(X[:9]))


def exact_linear(X, y, Z, alpha, intercept):
    """Solve the normal equations in ball arithmetic."""
    A, B = (arb_mat(oracle.balls(np.c_[M, np.ones((len(M), int(intercept)))])) for M in (X, Z))
    ridge = arb_mat(oracle.balls(alpha * np.diag(np.arange(A.ncols()) < X.shape[1])))
    return B * (A.transpose() * A + ridge).solve(A.transpose() * arb_mat(oracle.balls(y)))


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("alpha", [1.0, 1e-6, 1e-10])
@pytest.mark.parametrize("columns", [["time"], ["one-hot"], ["time", "one-hot", "copy"]], ids=str)
def test_raw_columns_certify_with_the_linear_kernel(tmp_path, columns, alpha, intercept):
    rng = np.random.default_rng(0)
    n = 5000
    plain = rng.normal(size=(n, 2))
    days = rng.uniform(0, 400, n)
    extra = {
        "time": 1.7e12 + 8.64e7 * days,
        "one-hot": np.c_[np.eye(7)[rng.integers(7, size=n)], np.eye(12)[rng.integers(12, size=n)]],
        "copy": plain[:, 0],
    }
    X = np.column_stack([plain, *(extra[name] for name in columns)])
    y = plain[:, 0] + days / 100 + rng.normal(size=n)
    model = KernelRidge(alpha, fit_intercept=intercept).fit(X[50:], y[50:])
    Z = np.vstack([X[:50], rng.normal(size=(5, X.shape[1])) * np.abs(X).max()])
    error = oracle.distance(exact_linear(X[50:], y[50:], Z, alpha, intercept), model.predict(Z))
    assert np.all(error <= model.error_bound(Z))
    assert model.error_bound(X[50:]).max() <= model.certificate_.bound <= 1e-3 * y.std()
    assert model.error_bound(X[:50]).max() <= 2e-3 * y.std()
    save(model, tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").error_bound(Z), model.error_bound(Z))


def test_balanced_weights_are_the_real_quotients():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(22, 2))
    labels = np.arange(22) < 7
    kernel = kernels.RBF()
    model = KernelRidgeClassifier(1e-3, kernel=kernel, class_weight="balanced").fit(X, labels)
    assert model._fitted.problem.weight_error > 0
    weights = [arb(11) / (7 if label else 15) for label in labels]
    exact = oracle.predictions(kernel, X, 2.0 * labels - 1, X, 1e-3, weights, intercept=True)
    assert np.all(oracle.distance(exact, model.decision_function(X)) <= model.error_bound(X))


def test_a_label_within_two_roundings_of_a_tie_is_not_certain(monkeypatch):
    model = KernelRidgeClassifier(1e6, kernel="rbf").fit([[0.0], [1.0]], [0, 1])
    bound = model.error_bound([[0.5]])
    model._fitted.predictor.bound.slope[:] = model._fitted.predictor.bound.offset[:] = 0
    rounding = 2 * 27 * 2.0**-53 * np.abs(model.dual_coef_).sum()
    for score, certain in (rounding, False), (4 * bound, True):
        monkeypatch.setattr(type(model._fitted), "scores", lambda *_, s=score: np.full(1, s))
        assert model.certain([[0.5]]) == certain


def test_a_model_keeps_its_own_copy_of_the_rows():
    X = np.linspace(0, 6, 200)[:, None]
    given = X.copy()
    model = KernelRidge(0.01, kernel="rbf").fit(given, np.sin(X[:, 0]))
    given[:] = 0
    np.testing.assert_array_equal(model.X_fit_, X)
    assert np.abs(compress(model, 0.01).predict(X) - np.sin(X[:, 0])).max() < 0.05
