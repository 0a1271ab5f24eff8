import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from trueridge._solve.spectrum import Spectrum
from trueridge.kernels import Matern, Sigmoid

with_and_without_intercept = pytest.mark.parametrize("intercept", [False, True])


def problem(seed=0, n=12, targets=2):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 3)), rng.normal(size=(n, targets)) + 3, rng.uniform(0.2, 3, n)


def refit(K, y, weights, alpha, intercept, rows):
    """Coefficients and intercepts from the given rows alone, by least squares."""
    system = np.pad(K[np.ix_(rows, rows)] + np.diag(alpha / weights[rows]), (0, 1))
    system[-1, :-1] = system[:-1, -1] = intercept
    scale = np.sqrt(np.append(weights[rows], 1))[:, None]
    solution = np.linalg.lstsq(scale * system, scale * np.pad(y[rows], [(0, 1), (0, 0)]), 1e-13)[0]
    return solution[:-1], solution[-1]


def by_refitting(K, y, weights, alpha, intercept):
    def predict(targets, rows):
        coefficients, offset = refit(K, targets, weights, alpha, intercept, rows)
        return K[:, rows] @ coefficients + offset

    rows = np.flatnonzero(weights)
    held_out = np.array([predict(y, rows[rows != i])[i] for i in range(len(y))])
    train, loo = (np.average((y - f) ** 2, 0, weights) for f in (predict(y, rows), held_out))
    return train, loo, np.trace(predict(np.eye(len(y)), rows))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(3, 12), st.booleans(), st.booleans(), st.floats(1e-3, 1e3))
def test_scores_and_coefficients_match_refitting(seed, n, intercept, drop_a_row, alpha):
    X, y, weights = problem(seed, n)
    weights[0] *= not drop_a_row
    K = Matern()(X)
    rows = np.flatnonzero(weights)
    spectrum = Spectrum.of(K, weights, intercept=intercept)
    scores = spectrum.scores(y, [1, alpha])
    train, loo, dof = by_refitting(K, y, weights, alpha, intercept)
    assert_allclose(scores.train[1], train, rtol=1e-7)
    assert_allclose(scores.loo[1], loo, rtol=1e-7)
    assert_allclose(scores.dof[1], dof, rtol=1e-7)
    assert_allclose(scores.gcv[1], train / (1 - dof / len(rows)) ** 2, rtol=1e-7)

    coefficients = spectrum.coefficients(y, alpha)
    expected, offsets = refit(K, y, weights, alpha, intercept, rows)
    assert_allclose(coefficients[rows], expected, rtol=1e-7, atol=1e-10)
    assert_array_equal(coefficients[weights == 0], 0)
    assert_allclose(spectrum.intercepts(y, coefficients), offsets, atol=1e-8)


@with_and_without_intercept
@pytest.mark.parametrize("case", ["regular", "repeated row", "low rank"])
def test_alpha_zero_is_least_squares_and_the_limit_of_small_alphas(case, intercept):
    X, y, weights = problem()
    if case == "repeated row":
        X[5] = X[2]
    K = X @ X.T if case == "low rank" else Matern()(X)
    scores = Spectrum.of(K, weights, intercept=intercept).scores(y, [0, 1e-8])
    train, loo, dof = by_refitting(K, y, weights, 0, intercept)
    assert_allclose(scores.train[0], train, atol=1e-9)
    assert_allclose(scores.loo[0], loo, rtol=1e-7)
    assert_allclose(scores.dof[0], dof, rtol=1e-7)
    assert_allclose(scores.gcv[0], scores.gcv[1], rtol=1e-4)


def test_an_indefinite_kernel_is_scored_as_it_is():
    X, y, weights = problem()
    K = Sigmoid()(X)
    loo = Spectrum.of(K, weights).scores(y, [0.01]).loo
    assert_allclose(loo[0], by_refitting(K, y, weights, 0.01, False)[1], rtol=1e-7)


def test_many_targets_are_scored_and_solved_each_on_its_own():
    X, y, _ = problem(targets=700)
    K = Matern()(X)
    alphas = np.array([0, 1, 10])
    spectrum = Spectrum.of(K, intercept=True)
    assert_array_equal(K, Matern()(X))
    assert_allclose(spectrum.scores(y, alphas).loo[:, -1:], spectrum.scores(y[:, -1:], alphas).loo)
    together = spectrum.coefficients(y[:, :3], alphas)
    assert_allclose(together[:, 2:], spectrum.coefficients(y[:, 2:3], alphas[2]))


@pytest.mark.parametrize(("K", "intercept"), [(np.ones((1, 1)), True), (-np.eye(2), False)])
def test_an_undefined_score_is_infinite_and_never_nan(K, intercept):
    scores = Spectrum.of(K, intercept=intercept).scores(np.ones((len(K), 1)), [1])
    assert scores.loo.item() == scores.gcv.item() == np.inf
