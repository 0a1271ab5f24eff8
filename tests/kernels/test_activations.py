import math

import numpy as np
import pytest
from flint import acb, arb
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import hermite_e
from numpy.testing import assert_allclose
from scipy.stats import norm

from trueridge.kernels._activations import resolve

PAPER = (1, 6**-0.5, 1 / 3, 1 / 6, 2 / 3, 1 / 2)
HALVES = {  # each activation on the left and on the right of 0, as analytic functions
    "relu": (lambda x: 0 * x, lambda x: x),
    "leaky_relu": (lambda x: x / 100, lambda x: x),
    "tanh": (lambda x: x.tanh(),) * 2,
    "sigmoid": (lambda x: 1 / (1 + (-x).exp()),) * 2,
    "softplus": (lambda x: (1 + x.exp()).log(analytic=True),) * 2,
    "erf": (lambda x: x.erf(),) * 2,
    "gelu": (lambda x: x * (1 + (x / arb(2).sqrt()).erf()) / 2,) * 2,
    "cosine": (lambda x: x.cos(),) * 2,
}


def average(name, integrand):
    """E integrand(σ(ξ), ξ), in ball arithmetic."""
    total = (
        sum(
            acb.integral(lambda x, _, f=f: integrand(f(x), x) * (-x * x / 2).exp(), *ends)
            for f, ends in zip(HALVES[name], [(-14, 0), (0, 14)], strict=True)
        ).real
        / (2 * arb.pi()).sqrt()
    )
    assert total.rad() < 1e-12
    return float(total)


def hermite(k, x):
    previous = 0
    current = 1
    for j in range(k):
        previous, current = current, (x * current - arb(j).sqrt() * previous) / arb(j + 1).sqrt()
    return current


@pytest.mark.parametrize("name", HALVES)
def test_named_coefficients_and_norms_match_ball_arithmetic(name):
    activation = resolve(name)
    expected = [average(name, lambda s, x, k=k: s * hermite(k, x)) for k in range(6)]
    assert_allclose(activation.coefficients(5), expected, rtol=0, atol=1e-13)
    for power in (2, 4):
        moment = average(name, lambda s, x, power=power: s**power)
        assert activation.norm(power) ** power == pytest.approx(moment, abs=1e-12)
    tail = activation.norm(2) ** 2 - np.sum(np.square(expected[:3]))
    assert activation.tail(2) == pytest.approx(tail, abs=1e-12)


@pytest.mark.parametrize("name", HALVES)
def test_quadrature_of_the_formula_matches_the_expansion_to_a_high_degree(name):
    named = resolve(name)
    assert_allclose(
        resolve(named.formula).coefficients(400), named.coefficients(400), rtol=0, atol=1e-14
    )


def test_reference_values():
    relu = [(2 * np.pi) ** -0.5, 0.5, (4 * np.pi) ** -0.5, 0]
    assert_allclose(resolve("relu").coefficients(3), relu, atol=1e-16)
    softplus = [0.806059, 0.5, 0.146103, 0, -0.0127366]
    assert_allclose(resolve("softplus").coefficients(4), softplus, atol=5e-7)
    paper = resolve(PAPER)
    assert paper.norm(2) ** 2 == pytest.approx(2, abs=1e-13)
    assert paper.norm(4) ** 2 == pytest.approx(50.1249, abs=5e-5)
    assert paper.tail(2) == pytest.approx(26 / 36, abs=1e-15)
    assert paper.tail(5) == 0
    assert paper.coefficients(7).tolist() == [*PAPER, 0, 0]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.floats(-4, 4) | st.sampled_from([1e-7, 0.25 - 1e-5, 0.125]))
def test_a_kink_or_a_jump_is_found_wherever_it_is(shift):
    # E 1{ξ > b}·hₖ(ξ) = φ(b)·hₖ₋₁(b)/√k, and the ramp is the integral of that step.
    h = [float(hermite(k, arb(shift))) for k in range(12)]
    step = [norm.sf(shift)] + [norm.pdf(shift) * h[k - 1] / k**0.5 for k in range(1, 12)]
    ramp = [norm.pdf(shift) - shift * step[0]] + [step[k - 1] / k**0.5 for k in range(1, 12)]
    kinked = resolve(lambda x: np.maximum(x - shift, 0))
    assert_allclose(kinked.coefficients(11), ramp, rtol=0, atol=1e-13)
    assert kinked.norm(2) ** 2 == pytest.approx(step[0] - shift * ramp[0], abs=1e-13)
    assert_allclose(resolve(lambda x: x > shift).coefficients(11), step, rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (math.tanh, "tanh"),
        (lambda x: max(x, 0), "relu"),
        (lambda x: np.maximum(x, 0, out=x), "relu"),
    ],
)
def test_a_callable_may_take_only_scalars_or_overwrite_its_input(function, name):
    assert_allclose(resolve(function).coefficients(6), resolve(name).coefficients(6), atol=1e-14)


@pytest.mark.parametrize("order", "CF")
def test_coefficients_are_applied_as_their_polynomial(order):
    x = np.random.default_rng(0).normal(size=(300, 70))
    expected = hermite_e.hermeval(x, [c / math.factorial(k) ** 0.5 for k, c in enumerate(PAPER)])
    assert_allclose(resolve(PAPER).apply(x.copy(order)), expected, atol=1e-12)


@pytest.mark.parametrize("name", HALVES)
def test_named_activations_do_not_overflow(name):
    assert np.isfinite(resolve(name).apply(np.array([-1e4, 0, 1e4]))).all()


@pytest.mark.parametrize(
    ("activation", "message"),
    [
        ("swish", "is one of 'relu'"),
        (None, "is one of"),
        ([], "is one of"),
        ([[1, 2]], "is one of"),
        ([1, np.nan], "must be finite"),
        (np.ones(500), "at most 201"),
        (np.log, "not finite"),
        (lambda x: np.exp(x * x), "not finite.*grow"),
        (lambda x: np.exp(x * x / 8), "grows too fast"),
        (lambda x: 1 / (x - 0.3), "pole|not finite"),
        (lambda x: np.tanh(x.astype(np.float32)), "double precision"),
        (np.sum, "one real number for each"),
        (lambda x: x * 1j, "one real number for each"),
    ],
)
def test_an_unusable_activation_is_refused(activation, message):
    with pytest.raises(ValueError, match=message):
        resolve(activation)


@pytest.mark.parametrize("degree", [-1, 1.5, True, 10**6, "2"])
def test_a_bad_degree_is_refused(degree):
    with pytest.raises(ValueError, match="degree must be a whole number from 0"):
        resolve("relu").coefficients(degree)
