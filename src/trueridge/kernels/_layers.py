"""The recursion over an infinitely wide network's layers, and its rounding errors.

Let q be the variance of a layer's outputs, ρ their correlation between two rows, and qT the
tangent kernel. The first layer has q = 1 and ρ = T = cos θ. Each later one has

    q ← E σ(√q·ξ)²      T ← κ(ρ) + T·κ′(ρ)      ρ ← κ(ρ)

where κ(ρ) = Σ ζₖ²ρᵏ/Σ ζₖ², from the expansion of σ(√q·x). The conjugate kernel is qρ.
Both kinds of network below give `profile`, its absolute `error`, and its `peak` at equal rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal, localcontext
from math import comb, pi

import numpy as np

from trueridge._arrays import UNIT, Array
from trueridge.kernels._activations import Activation
from trueridge.kernels._arithmetic import Arithmetic, Number
from trueridge.kernels._base import Rounding
from trueridge.kernels._expansions import PRECISE, Expansion
from trueridge.kernels._measures import Measure

_LARGEST_VALUE = 1e30
"""Leaves room in single precision for sums of the kernel's values."""

# With h = 1 - cos θ, θ = √(2h)·Σ aₖhᵏ, and its integral over h is sin θ - θ·cos θ. For h <= 1
# the terms are positive and fall faster than 2⁻ᵏ, so what is cut off is under 4 unit roundoffs
# of either sum. With the roundings of the root, the sum and the products, each is right to 12.
_ANGLE = tuple(comb(2 * k, k) / (8**k * (2 * k + 1)) for k in range(43))
_BEND = tuple(2 * comb(2 * k, k) / (8**k * (2 * k + 1) * (2 * k + 3)) for k in range(38))


@dataclass(frozen=True)
class Rectifiers:
    """Layers of max(x, leak·x), for which κ(cos θ) = cos θ + w·(sin θ - θ·cos θ)/π.

    Here w = (1 - leak)²/(1 + leak²), and κ′ = 1 - wθ/π lies between -0.02 and 1. So κ passes on
    an error in ρ without enlarging it. κ′ would turn that error into its square root, so the
    tangent kernel carries 1 - |ρ| with a relative error instead, and is analysed in the angle.
    """

    leak: float
    depth: int
    tangent: bool

    @property
    def measure(self) -> Measure:
        return Measure.ANGLE if self.tangent else Measure.INNER

    @property
    def peak(self) -> float:
        return self._variance * (self.depth if self.tangent else 1)

    def profile(self, t: Number, xp: Arithmetic) -> Number:
        return (self._tangent if self.tangent else self._conjugate)(t, xp) * self._variance

    def error(self, rounding: Rounding) -> float:
        unit = rounding.unit
        layers = self.depth - 1
        start = _embedding_error(rounding) + rounding.measure
        if not self.tangent:
            return self.peak * (start + (16 * layers + 1) * unit)
        # The measure and the first gap are off by a relative amount, which moves θ by less. A
        # layer maps the sphere into a sphere and keeps arc lengths, so it does not enlarge that
        # error. Its roundings are under 24 of the new 1 - ρ <= 1.02, and move θ by under 25.
        angle = start + 4 * unit
        total = angle + unit
        for size in range(1, self.depth):
            slope = angle / pi + 16 * unit
            angle += 25 * unit
            total += angle + size * slope + (2 * size + 2) * unit
        return self._variance * total + self.peak * (4 * layers + 1) * unit

    @property
    def _variance(self) -> float:
        return ((1 + self.leak**2) / 2) ** (self.depth - 1)

    @property
    def _kink(self) -> float:
        return (1 - self.leak) ** 2 / (1 + self.leak**2)

    def _conjugate(self, cosine: Number, xp: Arithmetic) -> Number:
        for _ in range(self.depth - 1):
            gap = xp.maximum(1.0 - xp.where(cosine < 0.0, -cosine, cosine), 0.0)
            bend = gap * xp.sqrt(gap + gap) * _horner(_BEND, gap)
            cosine = cosine + (bend * (1 / pi) - xp.minimum(cosine, 0.0)) * self._kink
        return cosine

    def _tangent(self, t: Number, xp: Arithmetic) -> Number:
        acute = t < 1.0
        gap = xp.minimum(t, 1.0) * 2.0 / (t + 1.0)
        total = xp.where(acute, 1.0 - gap, gap - 1.0)
        for _ in range(self.depth - 1):
            root = xp.sqrt(gap + gap)
            turn = root * _horner(_ANGLE, gap) * (1 / pi)
            bend = gap * root * _horner(_BEND, gap) * (1 / pi)
            slope = 1.0 - xp.where(acute, turn, 1.0 - turn) * self._kink
            versine = xp.where(acute, gap, 2.0 - gap - (1.0 - gap) * self._kink) - bend * self._kink
            total = (1.0 - versine) + total * slope
            acute = versine < 1.0
            gap = xp.where(acute, versine, 2.0 - versine)
        return total


@dataclass(frozen=True)
class Series:
    """A polynomial that is within `tail` of some function on [-1, 1]."""

    even: tuple[float, ...]
    odd: tuple[float, ...]
    tail: float
    size: float
    """A bound on the polynomial."""
    steepness: float
    """A bound on its derivative."""

    @classmethod
    def of(cls, terms: Array, tail: float) -> "Series":
        """Round a power series, and drop the terms that would add no accuracy."""
        terms = terms.astype(np.float64)
        sizes = np.abs(terms)
        for parity in (0, 1):
            remainders = np.cumsum(sizes[parity::2][::-1])[::-1]
            terms[parity::2][remainders <= max(UNIT * sizes.sum(), tail / 64)] = 0
        even, odd = (tuple(np.trim_zeros(terms[parity::2], "b").tolist()) for parity in (0, 1))
        tail += float(sizes[terms == 0].sum())
        return cls(even, odd, tail, float(sizes.sum()), float(np.arange(len(sizes)) @ sizes))

    def __call__(self, x: Number) -> Number:
        square = x * x
        even = _horner(self.even, square)
        return x * _horner(self.odd, square) + even if self.odd else x * 0.0 + even

    def error(self, incoming: float, unit: float) -> float:
        """Bound the distance from the function, if x is off by `incoming`."""
        # The term of degree k meets at most 1.5k + 4 roundings.
        return self.tail + self.steepness * (incoming + 1.5 * unit) + 4 * unit * self.size


@dataclass(frozen=True)
class Expanded:
    """Layers of any activation, with κ and κ′ as power series."""

    layers: tuple[tuple[Series, Series], ...]
    variance: float
    variance_error: float
    tangent: bool
    resolution: float
    """The coarsest `Expansion.resolution` of any layer."""
    measure = Measure.INNER

    @classmethod
    def of(
        cls, activation: Activation, depth: int, *, tangent: bool, lengths: tuple[int, int] = (1, 1)
    ) -> "Expanded":
        """Expand the layers for two rows of the given lengths, each 0 or 1."""
        layers = []
        drift = 0.0
        resolution = 0.0
        with localcontext(PRECISE):
            variances = [Decimal(length) for length in lengths]
            for _ in range(depth - 1):
                left, right = (activation.expansion(variance) for variance in variances)
                variances = [left.energy, right.energy]
                resolution = max(resolution, left.resolution, right.resolution)
                _check_size(max(variances), depth)
                if not left.energy * right.energy:
                    return cls((), 0.0, 0.0, tangent, resolution)
                value = _correlation(left, right, drift)
                layers.append((value, _slope(left, right, drift) if tangent else value))
                drift = max(side.error + _elasticity(side) * drift for side in (left, right))
            variance = float((variances[0] * variances[1]).sqrt())
        network = cls(tuple(layers), variance, drift, tangent, resolution)
        _check_size(network.peak, depth)
        return network

    @property
    def peak(self) -> float:
        total = 1.0
        for value, slope in self.layers:
            total = value.size + (total * slope.size if self.tangent else 0.0)
        return total * self.variance

    def profile(self, t: Number, xp: Arithmetic) -> Number:
        total = t
        for value, slope in self.layers:
            incoming = xp.maximum(xp.minimum(t, 1.0), -1.0)
            t = value(incoming)
            total = t + total * slope(incoming) if self.tangent else t
        return total * self.variance

    def error(self, rounding: Rounding) -> float:
        unit = rounding.unit
        correlation = total = _embedding_error(rounding) + rounding.measure
        size = 1.0
        for value, slope in self.layers:
            slope_error = slope.error(correlation, unit)
            correlation = value.error(correlation, unit)
            total = correlation + total * (slope.size + slope_error) + size * slope_error
            size = value.size + size * slope.size
            total += 2 * unit * size
        error = self.variance * (total if self.tangent else correlation)
        return error + self.peak * (2 * unit + self.variance_error)


def _correlation(left: Expansion, right: Expansion, drift: float) -> Series:
    """Return κ, if the variances behind the expansions are off by a relative `drift`."""
    a, b = (side.coefficients / side.energy.sqrt() for side in (left, right))
    noise = max(left.error, right.error) * (1 + float((abs(a) + abs(b)).sum()))
    noise += _sensitivity(left, right, 0) * drift
    return _product(a, b, (1 - a @ a, 1 - b @ b), noise)


def _slope(left: Expansion, right: Expansion, drift: float) -> Series:
    """Return κ′. The derivative of Σ ζₖhₖ is Σ √k·ζₖhₖ₋₁."""
    if not (left.slope_energy.is_finite() and right.slope_energy.is_finite()):
        raise ValueError(
            "The activation jumps, or is too steep for its derivative to have a finite variance, "
            "so it has no tangent kernel. Use Conjugate, or a continuous activation."
        )
    roots = np.array([Decimal(k).sqrt() for k in range(1, len(left.coefficients))])
    a, b = (side.coefficients[1:] * roots / side.energy.sqrt() for side in (left, right))
    noise = max(left.error, right.error) * float((abs(a) + abs(b)) @ roots)
    noise += max(left.slope_error, right.slope_error) + _sensitivity(left, right, 1) * drift
    rests = left.slope_energy / left.energy - a @ a, right.slope_energy / right.energy - b @ b
    return _product(a, b, rests, noise)


def _product(a: Array, b: Array, rests: tuple[Decimal, Decimal], noise: float) -> Series:
    """Return Σ aₖbₖρᵏ, given the sums of the aₖ² and of the bₖ² that are left out."""
    terms = a * b
    tail = float(np.sqrt((abs(float(rests[0])) + noise) * (abs(float(rests[1])) + noise)))
    if np.array_equal(a, b) and rests[0] > noise:
        # A kink leaves a heavy tail. On the last term, it keeps the value at equal rows right.
        terms[-1 if terms[-1] > terms[-2] else -2] += rests[0]
        tail *= 2
    return Series.of(terms, tail + noise)


def _elasticity(side: Expansion) -> float:
    """Return the relative change of the energy per relative change of the variance q.

    It follows from 2q·dζₖ/dq = k·ζₖ + √((k + 1)(k + 2))·ζₖ₊₂.
    """
    zeta = (side.coefficients / side.energy.sqrt()).astype(np.float64)
    k = np.arange(len(zeta) - 2)
    return abs(float(zeta[:-2] @ (k * zeta[:-2] + np.sqrt((k + 1) * (k + 2)) * zeta[2:])))


def _sensitivity(left: Expansion, right: Expansion, order: int) -> float:
    """Bound the change in κ (order 0) or κ′ (order 1) per relative change of the variance.

    It takes the terms of `_elasticity` in absolute value, and doubles them for the normalisation.
    """
    factors = 2 * (np.arange(len(left.coefficients)) + 1.0) ** (order + 1)
    shares = (side.coefficients**2 / side.energy for side in (left, right))
    return max(float(factors @ share.astype(np.float64)) for share in shares)


def _embedding_error(rounding: Rounding) -> float:
    """Bound how far scaling two rows to length 1 moves their cosine, or their angle."""
    return (rounding.features + 9) * rounding.unit


def _check_size(value: float | Decimal, depth: int) -> None:
    if not value <= _LARGEST_VALUE:
        raise ValueError(
            f"The activation grows too fast for a depth of {depth}: the kernel's values pass "
            f"{_LARGEST_VALUE:g}. Scale the activation down, or use fewer layers."
        )


def _horner(coefficients: Sequence[float], x: Number) -> Number:
    total: Number = coefficients[-1] if coefficients else 0.0
    for coefficient in reversed(coefficients[:-1]):
        total = x * total + coefficient
    return total
