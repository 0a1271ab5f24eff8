"""Double-double vectors: each number is the unevaluated sum of two doubles.

Sums are off by a few u² of their operands' sizes, and products, quotients and roots by
a few u² of their own (Dekker, 1971). Only `decay` comes near the unit roundoff that
`Precision.EXTENDED` claims.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Context
from fractions import Fraction
from math import factorial
from typing import Any

from llvmlite import ir

from trueridge._products.fused.vectors import CUTOFF, Vector, Vectors, call
from trueridge._products.precision import Precision, two_sum

_LN_2 = Fraction(Context(prec=40).ln(2))
_TAYLOR = [_LN_2**k / factorial(k) for k in range(17)]
"""The series of 2**f. For |f| <= 1/2 its remainder is under 2**-73."""
_PAIRED_TERMS = 6
"""Later terms are under 2**-18, so plain doubles get them right to 2**-70."""


def _excess(a: Vector, b: Vector, total: Vector) -> Vector:
    """Return a·b - total with one rounding."""
    return a.holding(call(a.builder, "fma", a.value, b.value, (-total).value))


@dataclass(frozen=True)
class Pair:
    """The number `high + low`, where `low` is at most one rounding of `high`."""

    high: Vector
    low: Vector

    @staticmethod
    def of(high: Vector, low: Vector | float = 0.0) -> "Pair":
        # Error-free transformations need each operation rounded by itself: no fusing.
        strict = replace(high, flags=())
        return Pair(strict, replace(strict.like(low), flags=()))

    @staticmethod
    def _normal(large: Vector, small: Vector) -> "Pair":
        high = large + small
        return Pair(high, small - (high - large))

    def like(self, other: "Pair | float | Fraction") -> "Pair":
        if isinstance(other, Pair):
            return other
        high = float(other)
        return Pair.of(self.high.like(high), float(Fraction(other) - Fraction(high)))

    def __add__(self, other: "Pair | float | Fraction") -> "Pair":
        other = self.like(other)
        total, error = two_sum(self.high, other.high)
        return Pair._normal(total, error + (self.low + other.low))

    def __neg__(self) -> "Pair":
        return Pair(-self.high, -self.low)

    def __sub__(self, other: "Pair | float") -> "Pair":
        return self + -self.like(other)

    def __mul__(self, other: "Pair | float | Fraction") -> "Pair":
        other = self.like(other)
        product = self.high * other.high
        cross = self.high * other.low + self.low * other.high
        return Pair._normal(product, _excess(self.high, other.high, product) + cross)

    def __truediv__(self, other: float) -> "Pair":
        return self * (1 / Fraction(other))

    def __abs__(self) -> "Pair":
        sign = call(self.high.builder, "copysign", self.high.like(1.0).value, self.high.value)
        return Pair(abs(self.high), self.low * self.high.holding(sign))

    def shuffle(self, other: "Pair", lanes: Sequence[int]) -> "Pair":
        return Pair(self.high.shuffle(other.high, lanes), self.low.shuffle(other.low, lanes))


class DoubleDoubles(Vectors):
    """The part of `Arithmetic` that a kernel may use if it `extends`."""

    planes = 2

    def __init__(self, builder: ir.IRBuilder) -> None:
        super().__init__(builder, Precision.DOUBLE)
        self._plain = Vectors(builder, Precision.DOUBLE)

    def lift(self, x: Vector) -> Pair:
        return Pair.of(x)

    def parts(self, x: Pair) -> tuple[Vector, ...]:
        return x.high, x.low

    def join(self, parts: Sequence[Vector]) -> Pair:
        return Pair.of(*parts)

    def minimum(self, x: Any, limit: Any) -> Any:
        below = x.high < limit
        return Pair(self.where(below, x.high, limit), self.where(below, x.low, 0.0))

    def sqrt(self, x: Any) -> Any:
        """Take one Newton step from the double-precision root."""
        root = self._plain.sqrt(x.high)
        step = (x.low - _excess(root, root, x.high)) / self._plain.maximum(root * 2.0, 1e-300)
        return Pair._normal(root, step)

    def decay(self, t: Any) -> Any:
        exponent = self.minimum(t, CUTOFF[Precision.DOUBLE]) * (-1 / _LN_2)
        shifted = exponent.high + self.rounder
        fraction = exponent - Pair.of(shifted - self.rounder)
        tail = shifted.like(0.0)
        for coefficient in reversed(_TAYLOR[_PAIRED_TERMS:]):
            tail = tail * fraction.high + float(coefficient)
        power = Pair.of(tail)
        for coefficient in reversed(_TAYLOR[:_PAIRED_TERMS]):
            power = power * fraction + coefficient
        scale = self.scaled(shifted.like(1.0), shifted)
        return Pair(power.high * scale, power.low * scale)
