"""A fitted model owns the callables that define it, and hands them the rows that they expect."""

import copy
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF

from tests.oracle import dense_predictions
from trueridge import (
    HermiteRidge,
    KernelRidge,
    KernelRidgeClassifier,
    KernelRidgeCV,
    NystromRidge,
    RandomFeatureRidge,
    compress,
    kernels,
    ridge_path,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 3))
Z = RNG.normal(size=(7, 3))
y = np.sin(X[:, 0])
MODELS = [
    KernelRidge(0.1),
    KernelRidgeCV([0.1], fit_intercept=False),
    NystromRidge(0.1, sketch=np.arange(30)),
]


def gaussian(a, b, gamma=1.0):
    return np.exp(-np.sum(gamma * (a - b) ** 2))


def expected(rows, queries, gamma=1.0):
    K, cross = (np.exp(-gamma * cdist(A, rows, "sqeuclidean")) for A in (rows, queries))
    return dense_predictions(K, cross, y, 0.1)


def with_kernel(model, kernel, **parameters):
    return clone(model).set_params(kernel=kernel, **parameters)


def test_one_activation_with_two_meanings_makes_two_kernels():
    rows = np.random.default_rng(1).normal(size=(400, 3))
    unit, queries = (A / np.linalg.norm(A, axis=1, keepdims=True) for A in (rows, Z))
    state = {}
    built = []

    def activation(x):
        return np.cos(state["frequency"] * x)

    for state["frequency"] in (1.0, 2.0):
        built.append(kernels.Conjugate(activation))
    assert built[0] != built[1] == kernels.Conjugate(lambda x: np.cos(2 * x))
    for q, kernel in zip((1, 4), built, strict=True):
        model = clone(KernelRidge(0.1, kernel=kernel)).fit(rows, rows[:, 0])
        K, cross = (np.exp(-q) * np.cosh(q * A @ unit.T) for A in (unit, queries))
        assert_allclose(model.predict(Z), dense_predictions(K, cross, rows[:, 0], 0.1), atol=1e-9)


def test_an_unhashable_activation_is_fixed_in_every_copy_and_for_zero_rows():
    activation = np.polynomial.Polynomial([2.0, 1.0])
    kernel = kernels.Conjugate(activation)
    rows = [[0, 0], [1, 0]]
    activation.coef[:] = 5
    for same in (kernel, clone(kernel), copy.deepcopy(kernel), pickle.loads(pickle.dumps(kernel))):
        assert (same, hash(same)) == (kernel, hash(kernel))
        assert_allclose(same(rows), [[4, 4], [4, 5]])


@pytest.mark.parametrize("kind", [HermiteRidge, RandomFeatureRidge])
def test_an_approximation_owns_its_activation(kind):
    activation = np.polynomial.Polynomial([2.0, 1.0, 1.0])
    queries = np.vstack([Z, np.zeros(3)])
    model = kind(activation=activation).fit(X, y)
    before = model.predict(queries)
    activation.coef[:] = 5
    assert_array_equal(model.predict(queries), before)


def test_random_features_notice_a_changed_closure():
    scale = [1.0]
    model = RandomFeatureRidge(activation=lambda x: np.tanh(scale[0] * x)).fit(X, y)
    scale[0] = 2.0
    with pytest.raises(ValueError, match="activation no longer gives"):
        model.predict(Z)


@pytest.mark.parametrize("model", MODELS)
def test_kernels_parameters_and_weights_are_copied(model):
    gamma = np.ones(3)
    weights = np.ones(30)
    process = with_kernel(model, RBF(0.5**0.5)).fit(X, y, weights)
    plain = with_kernel(model, gaussian, kernel_params={"gamma": gamma}).fit(X, y)
    process.set_params(kernel__length_scale=3.0)
    gamma[:] = weights[:15] = 9
    for fitted in (process, plain):
        assert_allclose(fitted.predict(Z), expected(X, Z), atol=1e-8)
    if hasattr(process, "certificate_"):
        assert_allclose(compress(process, 1e-5).predict(X), expected(X, X), atol=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_a_changed_closure_is_refused_until_it_is_restored(model):
    gamma = [1.0]
    fitted = with_kernel(model, lambda a, b: gaussian(a, b, gamma[0])).fit(X, y)
    gamma[0] = 1.000001
    for method in (fitted.predict, getattr(fitted, "error_bound", fitted.predict)):
        with pytest.raises(ValueError, match="no longer gives the values"):
            method(Z)
    gamma[0] = 1.0
    assert_allclose(fitted.predict(Z), expected(X, Z), atol=1e-8)


def test_a_callable_may_overwrite_its_rows_and_hold_a_lock():
    class Careless:
        def __init__(self):
            self.lock = threading.Lock()

        def __call__(self, a, b):
            difference = a - b
            a[:] = 0
            return np.exp(-difference @ difference)

    rows = X.copy()
    rows.flags.writeable = False
    with pytest.raises(ValueError, match="adds 1 to the diagonal"):
        KernelRidge(0.1, kernel=lambda a, b: gaussian(a, b) + (a is b)).fit(rows, y)
    model = KernelRidge(0.1, kernel=Careless()).fit(rows, y)
    assert_allclose(model.predict(Z), expected(X, Z), atol=1e-10)


@pytest.mark.parametrize("model", MODELS)
def test_booleans_and_integers_arrive_as_given(model):
    bits = np.random.default_rng(2).random((30, 60)) < 0.4
    K = 1 - cdist(bits, bits, "jaccard")
    packed = (bits @ 2 ** np.arange(60))[:, None]  # These have too many digits for a float.
    for rows, kernel in [
        (bits, lambda a, b: (a & b).sum() / (a | b).sum()),
        (packed, lambda a, b: int(a[0] & b[0]).bit_count() / int(a[0] | b[0]).bit_count()),
        ([[i] for i in range(30)], lambda a, b: K[a[0], b[0]]),
        (sparse.csr_array(np.arange(30)[:, None]), lambda a, b: K[a[0, 0], b[0, 0]]),
    ]:
        fitted = with_kernel(model, kernel).fit(rows, y)
        assert_allclose(fitted.predict(rows), dense_predictions(K, K, y, 0.1), atol=1e-8)


def test_the_classifier_and_the_path_pass_integers_too():
    K = np.exp(-cdist(X, X))
    rows = np.arange(30)[:, None]
    model = KernelRidgeClassifier(0.1, kernel=lambda a, b: K[a[0], b[0]]).fit(rows, y > 0)
    right = dense_predictions(K, K, np.sign(y), 0.1, intercept=True)
    assert_allclose(model.decision_function(rows), right, atol=1e-10)
    B = np.linalg.inv(K + np.eye(30))
    path = ridge_path(KernelRidge(kernel=model.kernel), rows, y, [1])
    assert path.loo == pytest.approx(np.mean((B @ y / B.diagonal()) ** 2))


@pytest.mark.parametrize("model", MODELS)
def test_a_callable_that_needs_floats_gets_them(model):
    pixels = np.random.default_rng(3).integers(256, size=(30, 8), dtype=np.uint8)
    bits = pixels > 127
    fitted = with_kernel(model, gaussian).fit(bits, y)  # Booleans cannot be subtracted.
    assert_allclose(fitted.predict(bits), expected(bits, bits), atol=1e-7)
    with pytest.warns(UserWarning, match="other values on rows of uint8"):
        fitted.set_params(kernel_params={"gamma": 1e-4}).fit(pixels, y)
    assert_allclose(fitted.predict(pixels), expected(pixels, pixels, 1e-4), atol=1e-8)


def test_queries_that_overflow_get_floats():
    rows = np.random.default_rng(4).integers(4, size=(30, 3), dtype=np.uint8)
    model = KernelRidge(0.1, kernel=np.dot).fit(rows, y)
    wide = rows.astype(float)
    found = model.predict(80 * rows)
    assert_allclose(found, dense_predictions(wide @ wide.T, 80 * wide @ wide.T, y, 0.1), atol=1e-8)
