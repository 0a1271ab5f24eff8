"""Activations: how users name them, how they are applied, and their Hermite expansions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal, localcontext
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from trueridge._arrays import LARGEST, Array, spans, unmasked, whole_number
from trueridge.kernels import _expansions
from trueridge.kernels._expansions import DEGREE, PRECISE, Expansion
from trueridge.kernels._quadrature import sample

ActivationLike: TypeAlias = str | Sequence[float] | Array | Callable[..., Any]
"""A name, the Hermite coefficients of a polynomial, or an elementwise function."""

CHUNK = 16_384
"""So many values stay in the cache through the many passes of an elementwise formula."""

_LEAK = 0.01
_HIGHEST_DEGREE = 1000
_LONGEST_POLYNOMIAL = 201


@dataclass(frozen=True)
class Activation:
    """What is known of an activation σ. `resolve` makes one."""

    formula: Callable[[Array], Array]
    slope: Callable[[Array], Array] | None
    """The derivative, if it is known. At a kink, it is the mean of the two sides."""
    expand: Callable[[Decimal, int], Expansion]
    leak: float | None = None
    """The slope on the left, if σ is a rectifier."""

    def apply(self, block: Array) -> Array:
        """Return σ of each value, in the block's own memory where its layout allows."""
        values = block.reshape(-1)
        for part in spans(values.size, CHUNK):
            values[part] = self.formula(values[part])
        return values.reshape(block.shape)

    def expansion(self, variance: Decimal = Decimal(1), degree: int = DEGREE) -> Expansion:
        """Expand σ(√variance·x), at least to the given degree."""
        with localcontext(PRECISE):
            return self.expand(variance, max(degree, DEGREE))

    def coefficients(self, degree: int) -> Array:
        """Return ζ₀ to ζ_degree."""
        degree = whole_number(degree, "degree", 0, _HIGHEST_DEGREE)
        return self.expansion(degree=degree).coefficients[: degree + 1].astype(np.float64)

    def tail(self, degree: int) -> float:
        """Return the sum of ζₖ² over k > degree, which is 0 if quadrature cannot tell it from 0."""
        degree = whole_number(degree, "degree", 0, _HIGHEST_DEGREE)
        expansion = self.expansion(degree=degree)
        head = expansion.coefficients[: degree + 1]
        with localcontext(PRECISE):
            tail = float(expansion.energy - head @ head)
        return tail if tail > 4 * expansion.error * float(expansion.energy) else 0.0

    def norm(self, power: int) -> float:
        """Return (E |σ(ξ)|^power)^(1/power), for a power of 2 or 4."""
        return sample(self.formula).norm(power)


def freeze(activation: ActivationLike) -> str | tuple[float, ...] | Callable[..., Any]:
    """Check an activation's form, and return it as a name, a tuple of floats or a callable."""
    if callable(activation) or (isinstance(activation, str) and activation in _NAMED):
        return activation
    values = np.asarray(unmasked(activation, "activation"))
    if values.dtype.kind not in "iuf" or values.ndim != 1 or not values.size:
        raise ValueError(
            f"An activation is one of {', '.join(map(repr, _NAMED))}, a callable, or a sequence "
            f"of Hermite coefficients; got {activation!r}."
        )
    if not np.all(np.abs(values.astype(np.float64)) <= LARGEST):
        raise ValueError(
            f"An activation's Hermite coefficients must be finite, and at most {LARGEST:g} in size."
        )
    if values.size > _LONGEST_POLYNOMIAL:
        raise ValueError(
            f"An activation takes at most {_LONGEST_POLYNOMIAL} Hermite coefficients; got "
            f"{values.size}. Drop the last ones, or give the function itself."
        )
    return tuple(map(float, values))


def resolve(activation: ActivationLike) -> Activation:
    """Return what is known of an activation, or raise a ValueError if it cannot serve as one."""
    frozen = freeze(activation)
    if isinstance(frozen, str):
        return _NAMED[frozen]
    return _polynomial(frozen) if isinstance(frozen, tuple) else _given(frozen)


def _remembering(
    formula: Callable[[Array], Array],
    slope: Callable[[Array], Array] | None,
    expand: Callable[[Decimal, int], Expansion],
    leak: float | None = None,
) -> Activation:
    return Activation(formula, slope, lru_cache(maxsize=128)(expand), leak)


def _rectifier(leak: float) -> Activation:
    return _remembering(
        lambda x: np.maximum(x, leak * x if leak else 0.0),
        lambda x: leak + (1 - leak) * np.heaviside(x, 0.5),
        partial(_expansions.rectifier, leak),
        leak,
    )


_NAMED = {
    "relu": _rectifier(0.0),
    "leaky_relu": _rectifier(_LEAK),
    "tanh": _remembering(np.tanh, lambda x: 1 - np.tanh(x) ** 2, _expansions.tanh),
    "sigmoid": _remembering(
        special.expit, lambda x: special.expit(x) * special.expit(-x), _expansions.sigmoid
    ),
    "softplus": _remembering(
        lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
        special.expit,
        _expansions.softplus,
    ),
    "erf": _remembering(
        special.erf, lambda x: 2 / np.sqrt(np.pi) * np.exp(-(x**2)), _expansions.erf
    ),
    "gelu": _remembering(
        lambda x: x * special.ndtr(x),
        lambda x: special.ndtr(x) + x * np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi),
        _expansions.gelu,
    ),
    "cosine": _remembering(np.cos, lambda x: -np.sin(x), _expansions.cosine),
}


@lru_cache(maxsize=32)
def _polynomial(coefficients: tuple[float, ...]) -> Activation:
    # The derivative of the k-th normalised Hermite polynomial is √k times the one before.
    derivative = tuple(value * k**0.5 for k, value in enumerate(coefficients))[1:] or (0.0,)
    return _remembering(
        partial(_clenshaw, coefficients),
        partial(_clenshaw, derivative),
        partial(_expansions.polynomial, coefficients),
    )


def _clenshaw(coefficients: tuple[float, ...], x: Array) -> Array:
    """Sum a series of normalised Hermite polynomials."""
    current = np.full_like(x, coefficients[-1])
    previous = np.zeros_like(x)
    for k in reversed(range(len(coefficients) - 1)):
        previous *= -(((k + 1) / (k + 2)) ** 0.5)
        previous += coefficients[k]
        previous += x * current * (k + 1) ** -0.5
        current, previous = previous, current
    return current


def _given(function: Callable[..., Any]) -> Activation:
    elementwise = function if _takes_arrays(function) else np.vectorize(function, otypes="d")

    def formula(x: Array) -> Array:
        values = np.asarray(elementwise(x))
        if values.shape != x.shape or values.dtype.kind not in "biuf":
            raise ValueError(
                "An activation returns one real number for each number it is given; this one "
                f"took shape {x.shape} and returned shape {values.shape} of type {values.dtype}."
            )
        return values.astype(np.float64, copy=False)

    standard = sample(formula)

    def expand(variance: Decimal, degree: int) -> Expansion:
        samples = standard if variance == 1 else sample(formula, float(variance.sqrt()))
        return samples.expansion(degree)

    return _remembering(formula, None, expand)


def _takes_arrays(function: Callable[..., Any]) -> bool:
    """Tell `numpy.tanh` from `math.tanh` or `lambda x: max(x, 0)`."""
    try:
        with np.errstate(all="ignore"):
            function(np.array([0.5, 1.0]))
    except (TypeError, ValueError):
        return False
    return True
