"""Hermite expansions of the known activations, in 40-digit arithmetic.

A deep kernel needs σ(√q·x) for each layer's variance q, which comes from the layer before.
With 40 digits and sums that are right to 1e-22, that chain adds no error worth the name, and
each constant of a kernel's profile is off by its one rounding to double precision.
"""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from functools import cache
from math import ceil, factorial

import numpy as np

from trueridge._arrays import Array

PRECISE = Context(prec=40)
"""The context in which to call everything here."""

DEGREE = 256
"""Every expansion reaches at least this degree."""

_PI = Decimal("3.141592653589793238462643383279502884197")
_ZERO = Decimal(0)


@dataclass(frozen=True)
class Expansion:
    """The function f(x) = σ(√q·x) in the normalised Hermite polynomials."""

    coefficients: Array
    """ζ₀, ζ₁, ..., as decimals."""
    energy: Decimal
    """E f(ξ)², the sum of all ζₖ²."""
    slope_energy: Decimal
    """E f′(ξ)², the sum of all k·ζₖ². It is infinite if f jumps."""
    error: float = 1e-20
    """The error of each coefficient relative to √energy, and the relative error of the energy."""
    slope_error: float = 1e-20
    """The error of the slope's energy, relative to the energy."""
    resolution: float = 0.0
    """The width of the narrowest feature of σ that quadrature was sure to see."""


def rectifier(leak: float, variance: Decimal, degree: int) -> Expansion:
    """Expand max(x, leak·x)."""
    slope = Decimal(leak)
    series = _alternating((1 - slope) / (2 * _PI).sqrt(), 0, lambda k: Decimal(k - 1), degree)
    series[1] = (1 + slope) / 2
    energy = variance * (1 + slope * slope) / 2
    return Expansion(series * variance.sqrt(), energy, energy)


def cosine(variance: Decimal, degree: int) -> Expansion:
    """Expand cos x, whose kernel is exp(-q)·cosh(qρ)."""
    return _complete(_alternating((-variance / 2).exp(), 0, lambda k: variance, degree))


def erf(variance: Decimal, degree: int) -> Expansion:
    """Expand erf x, whose kernel is (2/π)·arcsin(rρ) with r = 2q/(1 + 2q)."""
    ratio = 2 * variance / (1 + 2 * variance)
    return _complete(_alternating((2 * ratio / _PI).sqrt(), 1, lambda k: ratio * k, degree))


def gelu(variance: Decimal, degree: int) -> Expansion:
    """Expand x·Φ(x), by x·hₖ = √(k + 1)·hₖ₊₁ + √k·hₖ₋₁."""
    gate = erf(variance / 2, degree + 1).coefficients / 2
    gate[0] = Decimal("0.5")
    series = [_root(k + 1) * gate[k + 1] + _root(k) * gate[k - 1] for k in range(degree + 1)]
    return _complete(np.array(series) * variance.sqrt())


def polynomial(coefficients: tuple[float, ...], variance: Decimal, degree: int) -> Expansion:
    """Expand Σ cₙhₙ, by ζₖ = √(qᵏ/k!)·Σⱼ cₖ₊₂ⱼ·√(k + 2j)!·((q - 1)/2)ʲ/j!."""
    series = np.full(degree + 1, _ZERO)
    with localcontext(prec=PRECISE.prec + len(coefficients)):  # the sums cancel
        roots = [Decimal(factorial(n)).sqrt() for n in range(len(coefficients))]
        scaled = [Decimal(c) * root for c, root in zip(coefficients, roots, strict=True)]
        power = Decimal(1)
        scale = variance.sqrt()
        excess = (variance - 1) / 2
        for k, root in enumerate(roots):
            total = _ZERO
            for j, term in reversed(list(enumerate(scaled[k::2]))):
                total = term + total * excess / (j + 1)
            series[k] = total * power / root
            power *= scale
    return _complete(series)


def tanh(variance: Decimal, degree: int) -> Expansion:
    """Expand tanh x."""
    return _analytic(
        lambda x: 2 * _logistic(2 * x) - 1, lambda x: 4 * _bell(2 * x), variance, degree
    )


def sigmoid(variance: Decimal, degree: int) -> Expansion:
    """Expand 1/(1 + exp(-x))."""
    return _analytic(_logistic, _bell, variance, degree)


def softplus(variance: Decimal, degree: int) -> Expansion:
    """Expand log(1 + exp x)."""
    return _analytic(lambda x: (1 + x.exp()).ln(), _logistic, variance, degree)


def _logistic(x: Decimal) -> Decimal:
    return 1 / (1 + (-x).exp())


def _bell(x: Decimal) -> Decimal:
    value = _logistic(x)
    return value * (1 - value)


@cache
def _root(k: int) -> Decimal:
    return PRECISE.sqrt(k)


def _alternating(first: Decimal, start: int, ratio: Callable[[int], Decimal], degree: int) -> Array:
    """Return ζ with ζₖ₊₂ = -ratio(k)·ζₖ/√((k + 1)(k + 2)), and zeros between."""
    series = np.full(degree + 1, _ZERO)
    series[start] = first
    for k in range(start, degree - 1, 2):
        series[k + 2] = -ratio(k) * series[k] / _root((k + 1) * (k + 2))
    return series


def _complete(series: Array) -> Expansion:
    """Take a series as the whole of its function.

    That is exact for a polynomial. The other callers keep the variance at 1 or under, so their
    squared coefficients fall at least like (2/3)ᵏ, and are under 1e-45 past `DEGREE`.
    """
    squares = series * series
    return Expansion(series, squares.sum(), squares @ np.arange(len(squares), dtype=object))


def _analytic(
    function: Callable[[Decimal], Decimal],
    derivative: Callable[[Decimal], Decimal],
    variance: Decimal,
    degree: int,
) -> Expansion:
    """Expand a function that is analytic, and under 2 + |x| in size, for |Im x| <= 1.

    The variance is at most 1. On that strip σ·hₖ·φ integrates to less than 10·exp(√k) in absolute
    value, so the trapezoidal rule is off by less than 20·exp(√k - 2π/step), which is 2e-25 here.
    By Cramér's inequality, |hₖ(x)| < 1.09·exp(x²/4), what lies beyond |x| = 16 is smaller still.
    """
    step = 2 * _PI / (60 + _root(degree))
    nodes = np.array([(j + Decimal("0.5")) * step for j in range(ceil(16 / step))])
    weights = np.exp(-nodes * nodes / 2) * (step / (2 * _PI).sqrt())
    points = np.outer([1, -1], nodes * variance.sqrt())
    values, slopes = (np.vectorize(f, otypes="O")(points) for f in (function, derivative))
    by_parity = values[0] + values[1], values[0] - values[1]

    series = np.full(degree + 1, _ZERO)
    previous = 0 * weights
    current = weights
    for k in range(degree + 1):
        if abs(total := current @ by_parity[k % 2]) > Decimal("1e-24"):
            series[k] = total
        previous, current = current, (nodes * current - _root(k) * previous) / _root(k + 1)
    energy, slope_energy = ((f * f @ weights).sum() for f in (values, slopes))
    return Expansion(series, energy, variance * slope_energy)
