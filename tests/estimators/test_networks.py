"""Finite, truncated and infinite networks."""

import mpmath as mp
import numpy as np
import pytest
from flint import arb, arb_mat
from sklearn.base import clone

from tests import oracle
from tests.kernels.test_network import truth
from trueridge import HermiteRidge, KernelRidge, RandomFeatureRidge, diagnose, kernels, ridge_path
from trueridge._products import cpu

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 5))
Z = RNG.normal(size=(6, 5))
y = np.sin(X[:, 0]) + RNG.normal(0, 0.1, 40)


def relu_features(model, rows):
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return np.maximum(unit @ model.first_layer().T, 0) / np.sqrt(model.n_components)


@pytest.mark.parametrize("width", [10, 25, 39, 40, 200])
@pytest.mark.parametrize("distinct", [15, 40])
def test_alpha_zero_gives_the_output_weights_of_least_norm(width, distinct):
    rows = X[np.arange(40) % distinct]
    model = RandomFeatureRidge(0, n_components=width).fit(rows, y)
    theta = np.linalg.lstsq(relu_features(model, rows), y, rcond=1e-10)[0]
    np.testing.assert_allclose(model.coef_, theta, atol=1e-7 * np.abs(theta).max())
    np.testing.assert_allclose(model.predict(Z), relu_features(model, Z) @ model.coef_)


def test_the_first_layer_depends_on_the_seed_alone():
    narrow = RandomFeatureRidge(n_components=7, random_state=3).fit(X, y)
    wide = clone(narrow).set_params(n_components=700, n_jobs=1, max_memory="1MB").fit(X[:9], y[:9])
    other = clone(narrow).set_params(random_state=4).fit(X, y)
    np.testing.assert_array_equal(wide.first_layer()[:7], narrow.first_layer())
    assert not np.any(other.first_layer() == narrow.first_layer())


def test_a_drawn_seed_is_kept_for_predicting():
    model = RandomFeatureRidge(1e-9, random_state=None).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-4)


@pytest.mark.parametrize(
    "activation",
    [
        "relu",
        "leaky_relu",
        "tanh",
        "sigmoid",
        "softplus",
        "erf",
        "gelu",
        "cosine",
        (1, 0.5, 0.3),
        abs,
    ],
    ids=str,
)
def test_many_features_on_two_points_agree_with_the_kernel(activation):
    model = RandomFeatureRidge(activation=activation, n_components=100_000).fit(X[:2], [1, -2])
    expected = model.exact_model().fit(X[:2], [1, -2]).predict(X[:2])
    np.testing.assert_allclose(model.predict(X[:2]), expected, atol=0.01)


@pytest.mark.parametrize("degree", [1, 8])
def test_the_implicit_ridge_belongs_to_a_row_by_its_index(degree):
    model = HermiteRidge(0, degree=degree).fit(X[[0] * 9], np.ones(9))
    kept = 0.5 - model.implicit_ridge_
    assert model.predict(X[:1]) == pytest.approx(9 * kept / (9 * kept + model.implicit_ridge_))
    assert ridge_path(model, X[[0] * 9], np.ones(9), [0]).train == [0]


def test_a_zero_row_keeps_the_activations_value_at_zero():
    for degree in (1, 8):
        assert HermiteRidge(degree=degree).fit(X, y + 5).predict(0 * X[:1]) == [0]


def test_a_polynomial_activation_with_no_ridge_is_least_squares_of_least_norm():
    model = HermiteRidge(0, activation=[1, 1, 1]).fit(X, y)
    kernel = kernels.Conjugate([1, 1, 1])
    expected = kernel(Z, X) @ np.linalg.pinv(kernel(X), rcond=1e-10) @ y
    assert model.implicit_ridge_ == 0
    np.testing.assert_allclose(model.predict(Z), expected, atol=1e-9)


def test_the_automatic_degree_is_the_diagnosed_one_or_a_warning():
    rows = np.random.default_rng(1).normal(size=(40, 60))
    assert HermiteRidge(degree="auto").fit(rows, y).degree_ == diagnose(rows).degree
    with pytest.warns(UserWarning, match="not nearly orthogonal"):
        assert HermiteRidge(degree="auto").fit(rows + 10, y).degree_ == 2


@pytest.mark.parametrize("kind", [kernels.Conjugate, kernels.NTK])
@pytest.mark.parametrize(("activation", "depth"), [("relu", 2), ("leaky_relu", 4), ("erf", 3)])
def test_fused_fits_are_within_their_bounds(monkeypatch, kind, activation, depth):
    monkeypatch.setattr(cpu, "WORTH_COMPILING", 0)
    nearly = X[0] + 1e-8 * X[1]
    rows = np.vstack([X[:12], 3 * X[0], -X[0], nearly, -nearly])
    points = np.vstack([Z[:3], X[0], -nearly])
    n = len(rows)

    def matrix(left):
        entries = [truth(kind, activation, depth, x, z) for x in left for z in rows]
        return arb_mat(len(left), n, [arb(mp.nstr(entry, 50)) for entry in entries])

    shifted = matrix(rows) + arb_mat(oracle.balls(2.0**-12 * np.eye(n)))
    exact = matrix(points) * shifted.solve(arb_mat(oracle.balls(y[:n])))
    for solver in ("direct", "iterative"):
        model = KernelRidge(2.0**-12, kernel=kind(activation, depth), solver=solver)
        distance = oracle.distance(exact, model.fit(rows, y[:n]).predict(points))
        assert model.certificate_.status == "certified"
        assert np.all(distance <= model.error_bound(points))
