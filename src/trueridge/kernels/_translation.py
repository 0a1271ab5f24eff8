"""Turns scikit-learn's Gaussian-process kernels into ours, where they are the same function.

A length scale becomes a gamma, which is rounded. The exact model is that of the rounded gamma.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as process

from trueridge._arrays import Array, Rows, dense
from trueridge.kernels._base import Kernel
from trueridge.kernels._composed import Constant, Product, Scaled, Sum
from trueridge.kernels._distance import RBF, Matern
from trueridge.kernels._inner import Linear, Polynomial
from trueridge.kernels._periodic import Periodic

_HIGHEST_POWER = 8
"""A power is written out as a product, so a higher one would be slow."""

_DEFAULT_BOUNDS = (1e-5, 1e5)
"""scikit-learn gives these to every parameter, so they do not say what the user wants."""


@dataclass(frozen=True, eq=False)
class Range:
    """The lowest and the highest factor by which learning may multiply a parameter."""

    lowest: Array | float = 1.0
    highest: Array | float = 1.0

    @property
    def fixed(self) -> bool:
        return bool(np.all(self.lowest == 1) and np.all(self.highest == 1))


@dataclass(frozen=True)
class Limits:
    """A range, or None, for each term's gamma and for each number, in the order of `fold`.

    A kernel that the user has not limited at all may have empty tuples.
    """

    gammas: tuple[Range | None, ...] = ()
    numbers: tuple[Range | None, ...] = ()

    def __add__(self, other: "Limits") -> "Limits":
        return Limits(self.gammas + other.gammas, self.numbers + other.numbers)


NO_LIMITS = Limits()


@dataclass(frozen=True)
class Translation:
    """Our kernel, and the limits that the user has put on its parameters."""

    kernel: Kernel
    limits: Limits

    def __add__(self, other: "Translation") -> "Translation":
        return Translation(Sum(self.kernel, other.kernel), self.limits + other.limits)

    def __mul__(self, other: "Translation") -> "Translation":
        if isinstance(self.kernel, Constant):
            return Translation(Scaled(other.kernel, self.kernel.value), self.limits + other.limits)
        if isinstance(other.kernel, Constant):
            return other * self
        return Translation(Product(self.kernel, other.kernel), self.limits + other.limits)


def translated(kernel: object, n_features: int) -> Translation | None:
    """Return our kernel with the same values between two sets of rows, if there is one."""
    try:
        with np.errstate(all="ignore"):
            return _translate(kernel, n_features)
    except (TypeError, ValueError):  # it has no equivalent, or a parameter is out of our range
        return None


def _translate(kernel: Any, n_features: int) -> Translation | None:
    """None stands for a kernel that is 0 between two sets of rows, as a WhiteKernel is."""
    kind = type(kernel)  # a subclass may compute anything
    if kind is process.WhiteKernel:
        return None
    if kind is process.Sum or kind is process.Product:
        first = _translate(kernel.k1, n_features)
        second = _translate(kernel.k2, n_features)
        if first is None or second is None:
            return (first or second) if kind is process.Sum else None
        return first + second if kind is process.Sum else first * second
    if kind is process.ConstantKernel:
        allowed = _range(kernel.constant_value, kernel.constant_value_bounds, power=1)
        return Translation(Constant(kernel.constant_value), Limits(numbers=(allowed,)))
    if kind is process.RBF or (kind is process.Matern and kernel.nu == np.inf):
        return _with_length_scale(RBF(_gamma(0.5, kernel)), kernel)
    if kind is process.Matern:
        return _with_length_scale(Matern(_gamma(1.0, kernel), kernel.nu), kernel)
    if kind is process.ExpSineSquared and n_features == 1:  # on more, it is not a product
        return _with_length_scale(Periodic(kernel.periodicity, _gamma(2.0, kernel)), kernel)
    if kind is process.DotProduct:
        return _polynomial(kernel, 1)
    if kind is process.Exponentiation and kernel.exponent >= 1 and kernel.exponent % 1 == 0:
        if type(kernel.kernel) is process.DotProduct:
            return _polynomial(kernel.kernel, kernel.exponent)
        if kernel.exponent <= _HIGHEST_POWER:
            base = _translate(kernel.kernel, n_features)
            return base and reduce(Translation.__mul__, [base] * int(kernel.exponent))
    raise TypeError("There is no equivalent.")


def _gamma(factor: float, kernel: Any) -> Any:
    return factor / np.squeeze(np.asarray(kernel.length_scale, dtype=np.float64)) ** 2


def _with_length_scale(ours: Kernel, theirs: Any) -> Translation:
    allowed = _range(theirs.length_scale, theirs.length_scale_bounds, power=-2)
    return Translation(ours, Limits(gammas=(allowed,)))


def _polynomial(dot_product: Any, degree: float) -> Translation:
    """Only the ratio of sigma_0² to gamma shapes this kernel, so a limit on one is on both."""
    offset = np.square(dot_product.sigma_0, dtype=float)
    ours = Polynomial(1.0, degree, offset) if offset or degree > 1 else Linear()
    allowed = _range(dot_product.sigma_0 or 1.0, dot_product.sigma_0_bounds, power=-2)
    return Translation(ours, Limits(gammas=(allowed,)))


def _range(value: Any, bounds: Any, power: int) -> Range | None:
    """Translate the bounds on a value, for a parameter that is in proportion to a power of it."""
    if isinstance(bounds, str):
        return Range()
    ends = np.reshape(np.asarray(bounds, dtype=np.float64), (-1, 2))
    if np.all(ends == _DEFAULT_BOUNDS):
        return None
    factors = (ends / np.reshape(value, (-1, 1))) ** power
    return Range(factors.min(axis=1), factors.max(axis=1))


def white_variance(kernel: object, X: Rows) -> Array:
    """Return what the WhiteKernels within a kernel add to k(x, x), for each training row."""
    if not any(isinstance(part, process.WhiteKernel) for part in _parts(kernel)):
        return np.zeros(X.shape[0])
    return _diagonal_parts(kernel, dense(X).astype(np.float64))[1]


def _parts(kernel: object) -> list[object]:
    return [kernel, *kernel.get_params().values()] if isinstance(kernel, process.Kernel) else []


def _diagonal_parts(kernel: Any, X: Array) -> tuple[Array, Array]:
    """Return k(x, x) without the white noise, and the white noise. Neither is a difference."""
    kind = type(kernel)
    if kind is process.Sum or kind is process.Product:
        first, first_noise = _diagonal_parts(kernel.k1, X)
        second, second_noise = _diagonal_parts(kernel.k2, X)
        if kind is process.Sum:
            return first + second, first_noise + second_noise
        return first * second, first * second_noise + first_noise * (second + second_noise)
    if kind is process.Exponentiation:
        base, noise = _diagonal_parts(kernel.kernel, X)
        whole = (base + noise) ** kernel.exponent
        with np.errstate(divide="ignore", invalid="ignore"):
            share = -np.expm1(-kernel.exponent * np.log1p(noise / base))
        return base**kernel.exponent, np.where(noise > 0, whole * share, 0.0)
    diagonal = np.asarray(kernel.diag(X), dtype=np.float64)
    zeros = np.zeros(len(diagonal))
    return (zeros, diagonal) if isinstance(kernel, process.WhiteKernel) else (diagonal, zeros)
