"""Gradients against differences in ball arithmetic, and the weights of linear kernels."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from flint import arb
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge

from tests import oracle
from tests.kernels.compositions import random_kernel, random_rows
from trueridge import (
    AutoKernelRidge,
    AutoKernelRidgeClassifier,
    HermiteRidge,
    KernelRidge,
    KernelRidgeClassifier,
    KernelRidgeCV,
    NystromRidge,
    RandomFeatureRidge,
    kernels,
)
from trueridge.kernels import RBF, Constant, Linear, Matern
from trueridge.kernels._gradients import gradient

RNG = np.random.default_rng(0)
X = RNG.random((30, 3))
Z = RNG.random((5, 3))
Y = RNG.normal(size=(30, 2))


def exact_gradient(kernel, z, centres, a):
    """Take central differences, with a step far below double precision."""
    (z,) = oracle.balls([z])
    centres = oracle.balls(centres)
    step = arb(2) ** -200

    def value(column, shift):
        moved = [entry + shift * (j == column) for j, entry in enumerate(z)]
        return sum(oracle.entry(kernel, moved, x) * c for x, c in zip(centres, a, strict=True))

    return [float((value(j, step) - value(j, -step)) / (2 * step)) for j in range(len(z))]


@pytest.mark.parametrize("seed", range(25))
def test_composed_kernels_match_ball_arithmetic(seed):
    rng = np.random.default_rng(seed)
    kernel = random_kernel(rng)
    centres = random_rows(rng, 8)
    a = rng.normal(size=8)
    queries = random_rows(rng, 7)[::3]
    queries[:, 3] += 0.1  # a zero row has no derivative under Cosine
    queries[0, :3] = centres[2, :3]
    found = gradient(kernel, queries, centres, a[:, None])[:, :, 0]
    expected = [exact_gradient(kernel, z, centres, a.tolist()) for z in queries]
    assert_allclose(found, expected, rtol=1e-7, atol=1e-11 * np.abs(expected).max())


@pytest.mark.parametrize(
    "kernel", [Matern(nu=0.5), Matern((1, 2, 3)), kernels.Laplacian(), RBF()], ids=repr
)
def test_kinks_close_rows_and_offsets(kernel):
    centres = X + np.array([0, 0, 1.7e9])
    queries = np.vstack([centres[:2], centres[2:4] + np.array([1e-13, -2e-13, 0])])
    expected = [exact_gradient(kernel, z, centres, Y[:, 0].tolist()) for z in queries]
    assert_allclose(gradient(kernel, queries, centres, Y)[:, :, 0], expected, atol=1e-9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "kernel",
    [
        kernels.Chi2((1, 2, 3)),
        kernels.AdditiveChi2(),
        kernels.Sigmoid(),
        kernels.Polynomial(degree=2.5),
        kernels.Polynomial(degree=0),
        kernels.NTK("relu", 3),
        kernels.NTK("tanh"),
        kernels.Conjugate("relu") * RBF(),
        Linear(),
        Constant(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_other_kernels_match_differences_of_predictions(kernel, form):
    rows = np.vstack([X[1:], np.zeros(3)])
    model = KernelRidge(kernel=kernel, fit_intercept=True).fit(form(rows), Y)
    slopes = [(model.predict(Z + h) - model.predict(Z - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    assert_allclose(model.predict_gradient(form(Z)), np.stack(slopes, axis=1), 1e-6, 1e-6)
    assert np.abs(model.predict_gradient(rows)).max() < 1e4


def test_memory_stays_within_the_budget():
    rows = np.random.default_rng(0).normal(size=(600, 4))
    model = KernelRidge(kernel=RBF() * Matern() + Linear()).fit(rows, rows[:, 0])
    whole = model.predict_gradient(rows[:100])
    tracemalloc.start()
    found = model.set_params(max_memory="1MB").predict_gradient(rows[:100])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1e6
    assert_allclose(found, whole, atol=1e-10)


ACTIVATIONS = ["relu", "leaky_relu", "tanh", "sigmoid", "softplus", "erf", "gelu", "cosine"]


def differences(predict, Z, step=1e-6):
    shifts = step * np.eye(Z.shape[1])
    return np.stack([(predict(Z + h) - predict(Z - h)) / (2 * step) for h in shifts], axis=1)


@pytest.mark.parametrize(
    "model",
    [
        NystromRidge(0.1, n_components=8, fit_intercept=True),
        *(RandomFeatureRidge(0.1, activation=x, n_components=20) for x in ACTIVATIONS),
        RandomFeatureRidge(0.1, activation=[0.5, 1, 0.25, -0.3], n_components=200),
        HermiteRidge(0.1, degree=0),
        HermiteRidge(0.1, degree=2),
        HermiteRidge(0.1, activation="tanh", degree=3),
        HermiteRidge(0.1, activation="gelu", degree=8),
    ],
)
def test_approximations_have_gradients(model):
    model.fit(X, Y)
    assert_allclose(model.predict_gradient(Z), differences(model.predict, Z), atol=1e-6)


@pytest.mark.parametrize("kind", [KernelRidgeClassifier, AutoKernelRidgeClassifier])
@pytest.mark.parametrize("edges", [[0.0], [-0.3, 0.3]], ids=["two classes", "three"])
def test_a_classifier_has_the_gradient_of_its_scores(kind, edges):
    model = kind().fit(X, np.digitize(X[:, 0] - np.median(X[:, 0]), edges))
    assert_allclose(model.predict_gradient(Z), differences(model.decision_function, Z), atol=1e-5)


def test_an_automatic_model_has_a_gradient_by_the_columns_of_its_table():
    rng = np.random.default_rng(0)
    days = rng.uniform(0, 1200, 130)
    table = pd.DataFrame(
        {
            "town": rng.choice(["Ely", "York"], 130),
            "area": np.where(rng.random(130) < 0.1, np.nan, rng.uniform(30, 150, 130)),
            "country": "UK",
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(days // 1, "D"),
        }
    )
    y = table.area.fillna(90) * (1 + (table.town == "York")) + 30 * np.sin(days / 58)
    model = AutoKernelRidge().fit(table[:100], y[:100])
    new = table[100:].assign(sold=table.sold[100:] + pd.Timedelta(hours=7))
    found = model.predict_gradient(new)
    for column, step, size in (("area", 1e-6, 1e-6), ("sold", pd.Timedelta(seconds=1), 1 / 86_400)):
        above, below = (
            model.predict(new.assign(**{column: new[column] + s})) for s in (step, -step)
        )
        wanted = (above - below) / (2 * size)
        assert_allclose(found[:, list(table).index(column)], wanted, atol=1e-3 * np.ptp(wanted))
    assert not found[:, [0, 2]].any()


def test_only_kernels_with_a_formula_have_gradients():
    assert KernelRidgeCV().fit(X, Y[:, 0]).predict_gradient(Z).shape == (5, 3)
    with pytest.raises(ValueError, match="needs the activation's derivative"):
        RandomFeatureRidge(activation=np.tanh).fit(X, Y).predict_gradient(Z)
    for kernel, rows in [("precomputed", X @ X.T), (np.dot, X)]:
        with pytest.raises(ValueError, match="needs the kernel's formula"):
            KernelRidge(kernel=kernel).fit(rows, Y).predict_gradient(rows)


@pytest.mark.parametrize("count", [2, 30], ids=["dual", "primal"])
@pytest.mark.parametrize("y", [Y, Y[:, 0]], ids=["two", "flat"])
def test_linear_weights_are_those_of_ridge(count, y):
    ours = KernelRidge(fit_intercept=True).fit(X[:count] + 5, y[:count])
    theirs = Ridge().fit(X[:count] + 5, y[:count])
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-10, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_)


def test_only_linear_kernels_have_weights():
    model = KernelRidge(kernel=2 * Linear().on([2, 0]) + Linear().on(0)).fit(X, Y)
    assert_allclose(Z @ model.coef_.T, model.predict(Z))
    assert not hasattr(KernelRidge(), "coef_")
    for kernel in ("rbf", Linear() * Linear(), Linear() + Constant(), np.dot):
        assert not hasattr(KernelRidge(kernel=kernel).fit(X, Y), "coef_")
