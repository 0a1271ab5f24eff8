"""The three approximations against dense algebra on their kernel matrices."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from trueridge import (
    HermiteRidge,
    KernelRidge,
    NystromRidge,
    RandomFeatureRidge,
    kernels,
    ridge_path,
    theory,
)

ROWS = 60
RNG = np.random.default_rng(0)
X = RNG.normal(size=(ROWS, 4))
Z = RNG.normal(size=(9, 4))
Y = np.column_stack([np.sin(X[:, 0]) + 3, X[:, 1] * X[:, 2]]) + RNG.normal(0, 0.1, (ROWS, 2))
WEIGHTS = np.where(np.arange(ROWS) % 7 == 3, 0, RNG.uniform(0.2, 3, ROWS))
SKETCH = RNG.normal(size=(ROWS, 12))

MODELS = {
    "narrow network": RandomFeatureRidge(n_components=20),
    "wide network": RandomFeatureRidge(activation="tanh", n_components=300),
    "few monomials": HermiteRidge(degree=2),
    "odd monomials": HermiteRidge(activation="erf", degree=4),
    "many monomials": HermiteRidge(activation="gelu", degree=6),
    "pivoted": NystromRidge(n_components=15),
    "uniform": NystromRidge(n_components=15, sketch="uniform"),
    "every row": NystromRidge(kernel="laplacian"),
    "listed rows": NystromRidge(sketch=[3, 5, 5, 8, 40]),
    "given sketch": NystromRidge(sketch=SKETCH),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def unit(A):
    return A / np.linalg.norm(A, axis=1, keepdims=True)


def matrices(fitted):
    """Return the model's kernel among X and from Z to X, and its implicit ridge."""
    both = np.vstack([X, Z])
    implicit = 0.0
    if isinstance(fitted, RandomFeatureRidge):
        activation = {"relu": lambda t: np.maximum(t, 0), "tanh": np.tanh}[fitted.activation]
        features = activation(unit(both) @ fitted.first_layer().T)
        K = features @ features.T / fitted.n_components
    elif isinstance(fitted, HermiteRidge):
        squares = theory.hermite_coefficients(fitted.activation, fitted.degree) ** 2
        K = np.polyval(squares[::-1], unit(both) @ unit(both).T)
        implicit = kernels.Conjugate(fitted.activation)([[1]]).item() - squares.sum()
    else:
        S = SKETCH if fitted.sketch is SKETCH else np.eye(ROWS)[:, fitted.component_indices_]
        K = (kernels.RBF() if fitted.kernel == "rbf" else kernels.Laplacian())(both)
        K = K[:, :ROWS] @ S @ np.linalg.solve(S.T @ K[:ROWS, :ROWS] @ S, S.T @ K[:ROWS])
    return K[:ROWS, :ROWS], K[ROWS:, :ROWS], implicit


def smoother(K, cross, weights, alpha, intercept):
    """Return the matrix that takes y to the predictions."""
    n = np.count_nonzero(weights)
    kept = weights > 0
    A = K[np.ix_(kept, kept)] + np.diag(alpha / weights[kept])
    cross = cross[:, kept]
    if intercept:
        A = np.block([[A, np.ones((n, 1))], [np.ones(n), 0]])
        cross = np.column_stack([cross, np.ones(len(cross))])
    result = np.zeros((len(cross), len(weights)))
    result[:, kept] = np.linalg.solve(A, cross.T).T[:, :n]
    return result


@parametrize_with_checks([RandomFeatureRidge(), HermiteRidge(), NystromRidge()])
def test_follows_scikit_learn(estimator, check):
    check(estimator)


@each_model
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("weights", [np.ones(ROWS), WEIGHTS], ids=["plain", "weighted"])
def test_predictions_are_those_of_the_approximate_kernel(model, intercept, weights):
    alphas = [0.3, 0.01]
    fitted = clone(model).set_params(alpha=alphas, fit_intercept=intercept)
    if model is MODELS["given sketch"]:
        fitted.sketch = SKETCH
    fitted.fit(X, Y, weights)
    K, cross, implicit = matrices(fitted)
    for target, alpha in enumerate(alphas):
        expected = smoother(K, cross, weights, alpha + implicit, intercept) @ Y[:, target]
        np.testing.assert_allclose(fitted.predict(Z)[:, target], expected, atol=1e-9)


@pytest.mark.parametrize("name", [*MODELS, "rbf", "linear"])
@pytest.mark.parametrize("intercept", [False, True])
def test_the_path_matches_refitting(name, intercept):
    model = clone(MODELS[name]) if name in MODELS else KernelRidge(kernel=name)
    model.set_params(fit_intercept=intercept)
    alphas = [1, 0.003]
    kept = np.flatnonzero(WEIGHTS)
    path = ridge_path(model, X, Y, alphas, WEIGHTS)
    assert not hasattr(model, "n_features_in_")
    if name == "given sketch":
        model.sketch = SKETCH
    if name in MODELS:
        K, _, implicit = matrices(model.fit(X, Y, WEIGHTS))
    else:
        K = {"rbf": kernels.RBF(), "linear": kernels.Linear()}[name](X)
        implicit = 0.0
    # The paper counts the implicit ridge as part of the training matrix.
    K = K + np.diag(implicit / np.where(WEIGHTS > 0, WEIGHTS, 1))
    for i, alpha in enumerate(alphas):
        hat = smoother(K, K, WEIGHTS, alpha, intercept)
        train = np.average((Y - hat @ Y) ** 2, axis=0, weights=WEIGHTS)
        without = [
            smoother(K, K[[row]], WEIGHTS * (np.arange(ROWS) != row), alpha, intercept)[0] @ Y
            for row in kept
        ]
        loo = np.average((Y[kept] - without) ** 2, axis=0, weights=WEIGHTS[kept])
        np.testing.assert_allclose(path.train[i], train, rtol=1e-6)
        np.testing.assert_allclose(path.loo[i], loo, rtol=1e-6)
        np.testing.assert_allclose(path.dof[i], hat.trace(), rtol=1e-8)
        np.testing.assert_allclose(path.gcv[i], train / (1 - hat.trace() / len(kept)) ** 2, 1e-6)


@each_model
def test_sparse_rows_threads_and_a_small_budget_change_nothing(model):
    plain = clone(model).set_params(fit_intercept=True).fit(X, Y, WEIGHTS)
    other = clone(plain).set_params(n_jobs=1, max_memory="400kB")
    other.fit(sparse.csr_array(X), Y, WEIGHTS)
    np.testing.assert_allclose(other.predict(sparse.csr_array(Z)), plain.predict(Z), atol=1e-10)
    np.testing.assert_allclose(other.predict(Z), plain.predict(Z), atol=1e-10)


@each_model
def test_shifting_y_shifts_predictions_near_and_far(model):
    model = clone(model).set_params(fit_intercept=True)
    points = np.vstack([Z, 100 * Z])
    before = model.fit(X, Y).predict(points)
    np.testing.assert_allclose(model.fit(X, Y + 1000).predict(points), before + 1000, atol=1e-9)


@pytest.mark.parametrize("name", ["narrow network", "wide network", "every row"])
def test_a_scalar_weight_divides_alpha(name):
    weighted = clone(MODELS[name]).fit(X, Y, 2.0)
    halved = clone(MODELS[name]).set_params(alpha=0.5).fit(X, Y)
    np.testing.assert_allclose(weighted.predict(Z), halved.predict(Z), atol=1e-10)


@pytest.mark.parametrize("name", list(MODELS)[:5])
@pytest.mark.parametrize("intercept", [False, True])
def test_integer_weights_are_repeated_rows(name, intercept):
    counts = np.arange(ROWS) % 3
    model = clone(MODELS[name]).set_params(alpha=0.1, fit_intercept=intercept)
    repeated = model.fit(X.repeat(counts, axis=0), Y.repeat(counts, axis=0)).predict(Z)
    np.testing.assert_allclose(model.fit(X, Y, counts).predict(Z), repeated, atol=1e-9)


@each_model
def test_integers_and_a_zero_target(model):
    whole = (3 * X).astype(int)
    y = np.column_stack([np.arange(ROWS), np.zeros(ROWS, int)])
    found = clone(model).fit(whole, y).predict(whole)
    np.testing.assert_array_equal(found, clone(model).fit(1.0 * whole, 1.0 * y).predict(whole))
    assert not found[:, 1].any()


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        (RandomFeatureRidge(0.1, n_components=30_000, fit_intercept=True), 0.02),
        (HermiteRidge(0.1, activation="cosine", degree=14, fit_intercept=True), 1e-9),
        (NystromRidge(0.1, kernel="matern", gamma=0.3, kernel_params={"nu": 0.5}), 1e-9),
    ],
)
def test_a_large_approximation_nears_its_exact_model(model, tolerance):
    exact = model.exact_model()
    assert isinstance(exact, KernelRidge)
    assert not hasattr(exact, "dual_coef_")
    rows = np.vstack([X[1:], np.zeros(4)])
    points = np.vstack([Z, np.zeros(4)])
    expected = exact.fit(rows, Y, WEIGHTS).predict(points)
    np.testing.assert_allclose(
        model.fit(rows, Y, WEIGHTS).predict(points), expected, atol=tolerance
    )


@pytest.mark.parametrize(
    ("model", "rows", "features"),
    [
        (RandomFeatureRidge(n_components=40_000), 100, 50),
        (RandomFeatureRidge(n_components=200, fit_intercept=True), 20_000, 8),
        (HermiteRidge(activation="erf", degree=3), 20_000, 9),
        (NystromRidge(n_components=150), 20_000, 40),
        (NystromRidge(n_components=150, sketch="uniform"), 20_000, 40),
    ],
)
def test_features_are_streamed_within_the_budget(model, rows, features):
    data = np.random.default_rng(1).normal(size=(rows, features))
    clone(model).set_params(max_memory="20MB").fit(data[:100], data[:100, 0])  # loads the code
    model = clone(model).set_params(max_memory="6MB", n_jobs=2)
    tracemalloc.start()
    try:
        score = model.fit(data, data[:, 0]).score(data, data[:, 0])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6e6
    assert score > 0.5
    assert len(pickle.dumps(model)) < 400_000


@pytest.mark.parametrize(
    "model", [RandomFeatureRidge(n_components=900), RandomFeatureRidge(), NystromRidge()]
)
def test_what_cannot_fit_is_refused_with_the_bytes_needed(model):
    data = np.random.default_rng(1).normal(size=(1000, 3))
    model.set_params(max_memory="2MB")
    with pytest.raises(MemoryError, match=r"needs [\d,]+ bytes"):
        model.fit(data, data[:, 0])
    assert not hasattr(model, "n_features_in_")
    with pytest.raises(MemoryError, match=r"needs [\d,]+ bytes"):
        ridge_path(model, data, data[:, 0], [1])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RandomFeatureRidge(n_components=0), "n_components must be a whole number"),
        (RandomFeatureRidge(activation=np.log), "not finite"),
        (RandomFeatureRidge(activation=lambda t: np.exp(t * t / 8)), "grows too fast"),
        (RandomFeatureRidge(-1), "alpha must be"),
        (HermiteRidge([1, 2, 3]), "alpha has 3 values"),
        (HermiteRidge(degree=-1), "degree must be a whole number"),
        (HermiteRidge(degree="best"), "degree must be a whole number"),
        (HermiteRidge(activation=[1, np.nan]), "must be finite"),
        (NystromRidge(sketch="best"), "sketch must be"),
        (NystromRidge(sketch=SKETCH.T), r"shape \(60, m\).*got shape \(12, 60\)"),
        (NystromRidge(sketch=[0.5, 1.5]), "list of row numbers"),
        (NystromRidge(sketch=[0, 60]), "from 0 to 59"),
        (NystromRidge(sketch=SKETCH * np.nan), "sketch contains NaN"),
        (NystromRidge(kernel="sigmoid"), "positive semidefinite"),
        (NystromRidge(kernel=lambda x, z: -x @ z), "negative eigenvalue"),
    ],
)
def test_bad_parameters_get_a_clear_error(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)
