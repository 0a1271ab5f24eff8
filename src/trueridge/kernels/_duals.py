"""Numbers that carry a derivative, so that running a profile on them differentiates it.

No bound rests on this file.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trueridge._arrays import Array
from trueridge.kernels._arithmetic import Arithmetic


@dataclass(frozen=True)
class Dual:
    """A value and its slope, each an array or a number."""

    value: Any
    slope: Any

    @staticmethod
    def of(x: "Dual | float") -> "Dual":
        return x if isinstance(x, Dual) else Dual(x, 0.0)

    def __add__(self, other: "Dual | float") -> "Dual":
        if not isinstance(other, Dual):
            return Dual(self.value + other, self.slope)
        return Dual(self.value + other.value, self.slope + other.slope)

    def __mul__(self, other: "Dual | float") -> "Dual":
        if not isinstance(other, Dual):
            return Dual(self.value * other, self.slope * other)
        return Dual(self.value * other.value, self.slope * other.value + self.value * other.slope)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Dual":
        return self * -1.0

    def __sub__(self, other: "Dual | float") -> "Dual":
        return self + -other

    def __rsub__(self, other: float) -> "Dual":
        return -self + other

    def __truediv__(self, other: "Dual | float") -> "Dual":
        return self * other**-1.0

    def __rtruediv__(self, other: float) -> "Dual":
        return self**-1.0 * other

    def __pow__(self, power: float) -> "Dual":
        """At 0, where the slope of a root is infinite, it is taken as 0."""
        value = self.value**power
        ratio = np.divide(value, self.value, out=np.zeros_like(value), where=self.value != 0)
        return Dual(value, ratio * (power * self.slope))

    def __lt__(self, other: float) -> Any:
        return self.value < other

    def __gt__(self, other: float) -> Any:
        return self.value > other

    def tanh(self) -> "Dual":
        """`numpy.tanh` calls this."""
        value = np.tanh(self.value)
        return Dual(value, (1 - value * value) * self.slope)


class _Duals:
    def decay(self, t: Dual) -> Dual:
        value = np.exp(-t.value)
        return Dual(value, value * -t.slope)

    def log1p(self, x: Dual) -> Dual:
        return Dual(np.log1p(x.value), x.slope / (1 + x.value))

    def sqrt(self, x: Dual) -> Dual:
        return x**0.5

    def minimum(self, x: Dual, limit: float) -> Dual:
        return self.where(x < limit, x, limit)

    def maximum(self, x: Dual, limit: float) -> Dual:
        return self.where(x > limit, x, limit)

    def where(self, condition: Any, yes: Dual | float, no: Dual | float) -> Dual:
        a = Dual.of(yes)
        b = Dual.of(no)
        return Dual(np.where(condition, a.value, b.value), np.where(condition, a.slope, b.slope))


DUALS: Arithmetic = _Duals()


@dataclass(frozen=True)
class Partials:
    """The entries of part of an expression, and their derivatives by the numbered parts in it."""

    values: Array | float
    by_part: dict[int, Array | float] = field(default_factory=dict)

    def __add__(self, other: "Partials") -> "Partials":
        return Partials(self.values + other.values, self.by_part | other.by_part)

    def __mul__(self, other: "Partials") -> "Partials":
        left = {index: partial * other.values for index, partial in self.by_part.items()}
        right = {index: partial * self.values for index, partial in other.by_part.items()}
        return Partials(self.values * other.values, left | right)
