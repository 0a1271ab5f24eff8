import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.linalg import eigvalsh, norm
from numpy.testing import assert_allclose
from scipy import sparse

from trueridge._approximate.truncation import Truncation
from trueridge.kernels import Conjugate, Cosine
from trueridge.theory._diagnose import diagnose
from trueridge.theory._experiments import ACTIVATION


def gaussian(rows, dimension, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, dimension))


def delta(X, degree):
    return norm(Cosine()(X) ** (degree + 1) - np.eye(len(X)))


def words(diagnosis):
    return " ".join(str(diagnosis).split())


def test_reference_values_on_the_sphere():
    X = gaussian(500, 500)
    found = diagnose(X, ACTIVATION)
    assert found.degree == found.truncated_at == 2
    assert found.implicit_ridge == pytest.approx(26 / 36)
    measured = found.delta, found.delta_limit, found.paper_bound, found.bound, found.frobenius_error
    assert_allclose(measured, [0.173, 0.0036, 12.3, 0.125, 0.011], rtol=0.05)
    assert "nearly orthogonal at degree 2" in words(found)
    assert "They do not hold for these rows" in words(found)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_tiles_give_what_the_whole_matrix_gives(form):
    X = np.maximum(gaussian(300, 40), 0)
    Z = gaussian(7, 40, seed=1)
    found = diagnose(form(np.vstack([X, np.zeros((2, 40))])), "softplus", Z=form(Z), degree=3)
    assert (found.n_rows, found.n_zero_rows) == (300, 2)
    assert found.largest_cosine == pytest.approx(np.abs(Cosine()(X) - np.eye(300)).max())
    assert_allclose(found.deltas, [delta(X, k) for k in range(11)])
    assert_allclose(found.centred.deltas, [delta(X - X.mean(axis=0), k) for k in range(11)])
    gap = Conjugate("softplus")(X) - Truncation.of("softplus", 3).matrix(X)
    assert found.frobenius_error == pytest.approx(norm(gap))
    new = found.new_points
    assert new.largest_cosine == pytest.approx(np.abs(Cosine()(X, Z)).max())
    assert new.scaled_delta == pytest.approx(300**0.5 * norm(Cosine()(X, Z) ** 4, axis=0).max())
    assert new.joint_delta == pytest.approx(max(delta(np.vstack([X, z]), 3) for z in Z))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.sampled_from(["relu", "tanh", "cosine", ACTIVATION]),
    st.integers(1, 12),
    st.sampled_from([2, 30, 1000]),
    st.integers(0, 12),
)
def test_the_bounds_hold_on_any_rows(activation, rows, dimension, degree):
    X = gaussian(rows, dimension, seed=degree)
    found = diagnose(X, activation, degree=degree)
    K = Conjugate(activation)(X)
    assert found.frobenius_error <= found.bound + 1e-13
    assert found.bound <= found.paper_bound
    assert found.delta <= rows * found.largest_cosine ** (degree + 1) + 1e-15
    assert eigvalsh(K)[0] + 1e-13 >= found.eigenvalue_floor
    assert found.eigenvalue_floor + 1e-13 >= found.implicit_ridge * (1 - found.delta)


@pytest.mark.parametrize("degree", [1, 3])
def test_equiangular_rows_make_the_bound_tight(degree):
    """Remark 2.6 of the paper."""
    n = 10
    cosine = 0.2
    activation = [1] * (degree + 1) + [0.5]
    X = np.linalg.cholesky((1 - cosine) * np.eye(n) + cosine)
    gap = norm(Conjugate(activation)(X) - Truncation.of(activation, degree).matrix(X), 2)
    found = diagnose(X, activation, degree=degree)
    assert gap == pytest.approx(0.5**2 * cosine ** (degree + 1) * (n - 1))
    assert found.bound / 2 <= gap <= found.bound
    assert found.frobenius_error == pytest.approx(found.bound)


@pytest.mark.parametrize("alpha", [0, 0.1, 10])
def test_trace_bounds_under_the_papers_conditions(alpha):
    """Lemma C.3 and Proposition 2.4 of the paper."""
    X, Z = np.split(gaussian(25, 2000), [20])
    found = diagnose(X, ACTIVATION, Z=Z, degree=2)
    assert found.conditions_hold
    assert found.new_points.conditions_hold
    values = eigvalsh(Conjugate(ACTIVATION)(X))
    assert values[0] >= found.implicit_ridge / 2
    assert np.mean(values + alpha) == pytest.approx(alpha + 2)
    assert 1 / (alpha + 2) <= np.mean(1 / (values + alpha)) <= 2 / found.implicit_ridge


def test_it_says_what_centring_would_change():
    X = gaussian(100, 400) + 5
    found = diagnose(X, Z=X[:1])
    assert (found.degree, found.truncated_at, found.centred.degree) == (None, 2, 1)
    assert "are not nearly orthogonal" in words(found)
    assert "Centred, they would be nearly orthogonal at degree 1" in words(found)
    assert "They do not hold for the new points" in words(found)


def test_no_square_matrix_is_stored():
    X = gaussian(2500, 3)
    tracemalloc.start()
    diagnose(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(X) ** 2 / 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": np.zeros((3, 2))}, "Every row of X is zero"),
        ({"X": np.eye(2), "Z": np.eye(3)}, "Z has 3"),
        ({"X": np.eye(2), "degree": -1}, "degree must be"),
        ({"X": np.eye(2), "activation": np.log}, "not finite"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        diagnose(**arguments)
