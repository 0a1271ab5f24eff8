import dataclasses
import json
import math
import pickle

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import HermiteE
from numpy.testing import assert_allclose
from scipy import sparse, special

from trueridge._arrays import UNIT
from trueridge.kernels import NTK, Conjugate, Cosine
from trueridge.kernels._arithmetic import NUMPY
from trueridge.kernels._base import Rounding

CUBIC = (0.3, 0.6, -0.4, 0.2)
_cubic = HermiteE([c / math.factorial(k) ** 0.5 for k, c in enumerate(CUBIC)])
SMOOTH = {  # each activation with its derivative
    "tanh": (np.tanh, lambda x: np.cosh(x) ** -2),
    "sigmoid": (special.expit, lambda x: special.expit(x) * special.expit(-x)),
    "softplus": (lambda x: np.logaddexp(x, 0), special.expit),
    "gelu": (
        lambda x: x * special.ndtr(x),
        lambda x: special.ndtr(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    ),
    CUBIC: (_cubic, _cubic.deriv()),
}
ACTIVATIONS = ["relu", "leaky_relu", "erf", "cosine", *SMOOTH]
both_kernels = pytest.mark.parametrize("kind", [Conjugate, NTK])


def moments(activation, p, q, c):
    """E σ(u)σ(v) and E σ′(u)σ′(v), for variances p and q and covariance c."""
    if activation == "erf":
        spread = (1 + 2 * p) * (1 + 2 * q)
        return 2 / mp.pi * mp.asin(2 * c / mp.sqrt(spread)), 4 / mp.pi / mp.sqrt(spread - 4 * c * c)
    if activation == "cosine":
        return mp.exp(-(p + q) / 2) * mp.cosh(c), mp.exp(-(p + q) / 2) * mp.sinh(c)
    angle = mp.acos(max(-1, min(1, c / mp.sqrt(p * q)))) if p * q else mp.mpf(0)
    if activation in SMOOTH:  # the trapezoidal rule in the plane, right to a few roundings
        x = np.arange(-60, 61) * 0.1875
        weights = np.exp(-x * x / 2) * 0.1875 / math.sqrt(2 * math.pi)
        u = math.sqrt(p) * x
        v = math.sqrt(q) * np.add.outer(math.cos(angle) * x, math.sin(angle) * x)
        return [mp.mpf(math.fsum(weights * f(u) * (f(v) @ weights))) for f in SMOOTH[activation]]
    leak = mp.mpf(0.01 if activation == "leaky_relu" else 0)
    kink = (1 - leak) ** 2 / (2 * mp.pi)
    arc = mp.sqrt(p * q) * mp.sin(angle) + (mp.pi - angle) * c
    return leak * c + kink * arc, leak + kink * (mp.pi - angle)


@mp.workdps(50)
def truth(kind, activation, depth, x, z):
    p = mp.fdot(x, x)
    q = mp.fdot(z, z)
    c = mp.fdot(x, z)
    c = tangent = c / mp.sqrt(p * q) if p * q else mp.mpf(0)
    p = mp.sign(p)
    q = mp.sign(q)
    for _ in range(depth - 1):
        c, slope = moments(activation, p, q, c)
        tangent = c + tangent * slope
        p, q = (moments(activation, v, v, v)[0] for v in (p, q))
    return tangent if kind is NTK else c


def awkward_rows(features=3):
    """A row, then rows that are equal, opposite, nearly so, orthogonal, scaled and zero."""
    x, z = np.linalg.qr(np.random.default_rng(0).normal(size=(features, 2)))[0].T
    nudges = (0, 1e-15, 1e-11, 1e-8, 1e-4, 0.05, 0.6, 30)
    near = [sign * x + nudge * z for sign in (1, -1) for nudge in nudges]
    return np.array([*near, z, 1e90 * x, -1e-200 * x, 0 * x])


def share_of_bound(kernel, name, X, Z):
    """The largest error of `block`, over the bound on it."""
    kind = type(kernel)
    depth = kernel.depth
    exact = np.array([[truth(kind, name, depth, x, z) for z in Z] for x in X])
    scales = np.outer(kernel.magnitude(X), kernel.magnitude(Z))
    assert np.all(np.abs(exact.astype(float)) <= scales * (1 + 1e-9))
    errors = np.abs(kernel(X, Z) - exact).astype(float)
    return np.max(errors / scales) / kernel.block_error(X, X.shape[1])


@both_kernels
@pytest.mark.parametrize("depth", [2, 3])
@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_entries_are_within_their_bound(kind, activation, depth):
    rows = awkward_rows()
    assert share_of_bound(kind(activation, depth), activation, rows[[0, -1]], rows) <= 1


@both_kernels
@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from(["relu", "leaky_relu", "erf"]),
    st.integers(2, 6),
    st.lists(st.floats(-10, 10), min_size=8, max_size=8),
    st.sampled_from([-1, 0, 1]),
    st.integers(-17, 0),
)
def test_the_bound_holds_for_any_pair(kind, activation, depth, values, sign, exponent):
    x, z = np.reshape(values, (2, 1, 4))
    assert (
        share_of_bound(kind(activation, depth), activation, x, sign * x + 10.0**exponent * z) <= 1
    )


@both_kernels
@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_the_bound_is_small_enough_for_images(kind, activation):
    assert kind(activation, 3).entry_error(Rounding(UNIT, 70 * UNIT, 784)) < 1e-12


@both_kernels
@pytest.mark.parametrize("activation", ["relu", "erf"])
def test_the_bound_stays_true_and_small_in_the_deepest_network(kind, activation):
    kernel = kind(activation, 50)
    rows = awkward_rows()
    assert share_of_bound(kernel, activation, rows[:1], rows[::3]) <= 1
    assert kernel.block_error(rows, 3) < 2e-12


@both_kernels
@pytest.mark.parametrize("depth", [2, 3])
@pytest.mark.parametrize("name", ["tanh", "softplus"])
def test_a_smooth_callable_has_a_small_bound_and_says_it_is_estimated(kind, name, depth):
    kernel = kind(SMOOTH[name][0], depth)
    rows = awkward_rows()
    assert share_of_bound(kernel, name, rows[[0, -1]], rows) <= 1
    assert kernel.block_error(rows, 3) < 3e-12
    assert "not proven" in kernel.assumptions[0]
    assert kind(name).assumptions == ()


@both_kernels
@pytest.mark.parametrize("depth", [2, 3])
def test_a_kinked_callable_has_a_large_bound_that_is_not_idle(kind, depth):
    kernel = kind(lambda x: np.maximum(x, 0), depth)
    rows = awkward_rows()
    assert 0.03 < share_of_bound(kernel, "relu", rows[[0, -1]], rows) <= 1


@both_kernels
@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_the_profile_runs_in_single_precision(kind, activation):
    kernel = kind(activation, 3)
    rows = awkward_rows()[:-1]
    t = kernel.measure.between(kernel.embed(rows), kernel.embed(rows), 1.0)
    single = kernel.profile(t.astype(np.float32), NUMPY)
    assert single.dtype == np.float32
    bound = kernel.entry_error(Rounding(2.0**-24, 2.0**-24, 0)) * kernel.magnitude(rows)[0] ** 2
    assert np.abs(single - kernel(rows)).max() <= bound


def test_the_relu_ntk_on_a_grid_with_equal_and_opposite_points():
    angles = np.arange(24) * np.pi / 12
    apart = np.pi - np.abs(np.pi - np.abs(np.subtract.outer(angles, angles)))
    expected = (np.sin(apart) + 2 * (np.pi - apart) * np.cos(apart)) / (2 * np.pi)
    assert_allclose(NTK()(np.c_[np.cos(angles), np.sin(angles)]), expected, rtol=0, atol=2e-15)


def test_the_ntk_is_the_inner_product_of_a_wide_networks_gradients():
    rng = np.random.default_rng(0)
    width = 1500
    X = np.array([[1, 0], [0.6, 0.8], [0, 0]])
    function, derivative = SMOOTH["softplus"]
    first = rng.normal(size=(2, width))
    last = rng.normal(size=width) / width**0.5
    middle = rng.normal(size=(width, width)) / width**0.5
    inner = X @ first
    outer = function(inner) @ middle
    back_outer = derivative(outer) * last
    back_inner = back_outer @ middle.T * derivative(inner)
    hidden, top = (function(h) @ function(h).T / width for h in (inner, outer))
    empirical = top + hidden * (back_outer @ back_outer.T) + X @ X.T * (back_inner @ back_inner.T)
    assert_allclose(NTK("softplus", 3)(X), empirical, rtol=0.1)


@both_kernels
@pytest.mark.parametrize("activation", ["relu", "sigmoid"])
def test_sparse_rows_the_diagonal_and_zero_rows_agree_with_the_block(kind, activation):
    kernel = kind(activation)
    rows = awkward_rows()
    stored = sparse.csr_array(rows)
    assert_allclose(kernel(stored), kernel(rows), rtol=0, atol=1e-13)
    assert_allclose(kernel.diagonal(stored), np.diag(kernel(rows)), rtol=0, atol=1e-14)
    assert np.linalg.eigvalsh(kernel(rows))[0] > -1e-13
    assert kernel.fuses(rows[:-1])
    assert not kernel.fuses(rows)
    assert not kernel.fuses(stored)


@both_kernels
def test_degenerate_networks(kind):
    rows = awkward_rows()
    assert_allclose(kind("tanh", depth=1)(rows), Cosine()(rows), atol=1e-15)
    assert_allclose(kind([3])(rows), 9)
    assert_allclose(kind([0])(rows), 0)


@pytest.mark.parametrize("activation", ["tanh", np.array(CUBIC)], ids=["name", "coefficients"])
def test_a_kernel_is_a_plain_value(activation):
    kernel = NTK(activation, np.int64(3))
    assert {kernel} == {NTK(**json.loads(json.dumps(dataclasses.asdict(kernel))))}
    assert pickle.loads(pickle.dumps(kernel)) == kernel != Conjugate(activation, 3)


@pytest.mark.parametrize(
    ("activation", "depth", "message"),
    [
        ("relu", 0, "depth must be a whole number"),
        ("relu", 2.5, "depth must be a whole number"),
        ((0, 0, 0, 9), 6, "grows too fast for a depth of 6"),
        (np.sign, 2, "no tangent kernel"),
        (np.sqrt, 2, "not finite"),
    ],
)
def test_an_unusable_network_is_refused(activation, depth, message):
    with pytest.raises(ValueError, match=message):
        NTK(activation, depth)
