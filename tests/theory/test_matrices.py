import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.linalg import eigvalsh, norm, solve
from numpy.testing import assert_allclose
from scipy import sparse

from trueridge._approximate.features import features, first_layer
from trueridge._proof.training_bounds import TrainingBounds
from trueridge._solve.spectrum import Spectrum
from trueridge.kernels import Conjugate, Cosine, Linear
from trueridge.kernels._activations import resolve
from trueridge.kernels._measures import unit_rows
from trueridge.theory import concentration, nystrom, training_bounds


def exactly(value):
    return pytest.approx(value, rel=1e-14, abs=1e-15)


def fit(K, y, alpha):
    """The coefficients and the fitted values."""
    K = np.array(K, dtype=float)
    a = Spectrum.of(K).coefficients(np.array(y, dtype=float)[:, None], alpha).ravel()
    return a, K @ a


def test_singular_kernels():
    a, fitted = fit(np.diag([1, 0]), [3, 5], 1 / 2)
    assert a == exactly([2, 10])
    assert fitted == exactly([2, 0])
    a, fitted = fit(np.zeros((3, 3)), [1, 2, 3], 1 / 4)
    assert a == exactly([4, 8, 12])
    assert fitted == exactly([0, 0, 0])
    assert nystrom(np.diag([1, 0]), np.eye(2)) == exactly(np.diag([1, 0]))
    assert not nystrom(np.diag([1, 0]), [[0], [1]]).any()
    assert not nystrom(np.zeros((3, 3)), np.eye(3)).any()
    assert not nystrom(np.eye(3), np.zeros((3, 2))).any()


def test_a_full_sketch_makes_no_error():
    K = np.diag([4, 1])
    sketched = nystrom(K, np.eye(2))
    a, fitted = fit(sketched, [3, 5], 1)
    assert a == exactly([3 / 5, 5 / 2])
    assert fitted == exactly([12 / 5, 5 / 2])
    bounds = training_bounds(K, sketched, [3, 5], 1)
    assert (bounds.delta, bounds.fitted_values, bounds.coefficients) == exactly((0, 0, 0))


@pytest.mark.parametrize("alpha", [1 / 2, 1 / 10, 1 / 1000])
def test_two_scalars_attain_the_sharp_bound(alpha):
    delta = 1 / 2
    error = (fit([[0]], [1], alpha)[0] - fit([[delta]], [1], alpha)[0]).item()
    bounds = training_bounds([[0]], [[delta]], [1], alpha)
    assert error == exactly(delta / (alpha * (delta + alpha)))
    assert error >= (1 - 1e-15) / (2 * alpha)
    assert bounds.coefficients == exactly(error)
    assert bounds.sharp == exactly(alpha * error)
    assert bounds.simple / alpha == exactly(delta / alpha**2)


def test_one_training_matrix_can_give_different_predictions():
    grams = [Cosine()([[1, 0], z]) for z in ([0, 1], [1, 3**0.5])]
    fits = [fit(gram[:1, :1], [1], 2)[0].item() for gram in grams]
    assert fits == exactly([1 / 3, 1 / 3])
    assert [gram[1, 0] * a for gram, a in zip(grams, fits, strict=True)] == exactly([0, 1 / 6])
    assert training_bounds(grams[0][:1, :1], grams[1][:1, :1], [1], 2).fitted_values == 0


def test_a_training_bound_does_not_hold_at_a_new_point():
    sketched = nystrom(np.eye(2), [[1], [1 / 10]])
    assert sketched == exactly(np.array([[100, 10], [10, 1]]) / 101)
    a, fitted = fit(sketched[:1, :1], [1], 1)
    assert a.item() == exactly(101 / 201)
    assert 1 / 2 - fitted.item() == exactly(1 / 402)
    assert sketched[1, 0] * a.item() == exactly(10 / 201)
    bounds = training_bounds([[1]], sketched[:1, :1], [1], 1)
    assert 1 / 402 <= bounds.fitted_values <= bounds.simple < 10 / 201
    assert "nothing about predictions at new points" in str(bounds)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 8), st.integers(1, 10), st.floats(1e-3, 1e2))
def test_a_sketch_lies_under_its_matrix_and_within_its_bounds(seed, rank, columns, alpha):
    rng = np.random.default_rng(seed)
    eye = np.eye(8)
    K = Linear()(rng.normal(size=(8, rank)))
    y = rng.normal(size=(8, 2))
    S = rng.normal(size=(8, columns))
    sketched = nystrom(K, S)
    assert min(eigvalsh(sketched)[0], eigvalsh(K - sketched)[0]) > -1e-10
    assert_allclose(sketched @ S, K @ S, atol=1e-9)
    rescaled = np.hstack([S, S]) * 10.0 ** rng.integers(-50, 50, 2 * columns)
    assert_allclose(nystrom(K, sparse.csr_array(rescaled)), sketched, atol=1e-9)

    a = solve(K + alpha * eye, y)
    rough = solve(sketched + alpha * eye, y)
    bounds = training_bounds(K, sketched, y, alpha)
    assert np.all(norm(K @ a - sketched @ rough, axis=0) <= bounds.fitted_values + 1e-9)
    assert np.all(norm(a - rough, axis=0) <= bounds.coefficients + 1e-6)
    assert np.all(bounds.sharp <= bounds.simple)


def test_the_training_bounds_extend_to_weights_and_an_intercept():
    rng = np.random.default_rng(0)
    K = Conjugate()(rng.normal(size=(20, 3)))
    y = rng.normal(size=(20, 1))
    sketched = nystrom(K, np.eye(20, 6))
    weights = rng.uniform(0.1, 5, 20)
    S = np.sqrt(weights)[:, None]
    a, rough = (Spectrum.of(M, weights, intercept=True).coefficients(y, 1) for M in (K, sketched))
    targets = norm(S * (y - np.average(y, 0, weights)))
    bounds = TrainingBounds.of(norm(S * (K - sketched) * S.T, 2), 1, targets, norm(rough / S))
    assert 0.05 * bounds.coefficients < norm((a - rough) / S) <= bounds.coefficients


def test_concentration_is_the_tightest_sandwich_and_falls_with_the_width():
    X = unit_rows(np.random.default_rng(0).normal(size=(30, 30)))
    K = Conjugate("relu")(X)
    measured = []
    A = K + 0.1 * np.eye(30)
    for width in (500, 8000):
        values = features(X, first_layer(0, slice(0, width), 30), resolve("relu"))
        gap = values @ values.T / width - K
        measured.append(t := concentration(K, K + gap, 0.1))
        assert min(eigvalsh(t * A + gap)[0], eigvalsh(t * A - gap)[0]) == pytest.approx(
            0, abs=1e-12
        )
    assert 3 < measured[0] / measured[1] < 6


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (nystrom, (np.eye(3), np.ones((2, 3))), r"shape \(3, m\)"),
        (nystrom, (np.eye(3), [0, 1, 2]), r"shape \(3, m\)"),
        (nystrom, (np.eye(2), [[np.nan], [1]]), "NaN"),
        (nystrom, (np.ones((2, 3)), np.eye(2)), "square"),
        (nystrom, ([[1, 1], [0, 1]], np.eye(2)), "symmetric"),
        (nystrom, (-np.eye(2), np.eye(2)), "semidefinite"),
        (training_bounds, ([[1]], np.eye(2), [1], 1), "square matrix of 1"),
        (training_bounds, ([[1]], [[-1]], [1], 1), "approximation must be positive"),
        (training_bounds, ([[1]], [[1]], [1, 2], 1), "y has 2"),
        (training_bounds, ([[1]], [[1]], [1], 0), "positive alpha"),
        (concentration, ([[0]], [[1]], 0), "Raise alpha"),
        (concentration, ([[1]], [[1]], -1), "alpha must be"),
    ],
)
def test_bad_arguments_are_refused(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
