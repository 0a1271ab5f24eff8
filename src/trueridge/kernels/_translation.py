"""Turns scikit-learn's Gaussian-process kernels into ours, where they are the same function.

A length scale becomes a gamma, which is rounded. The exact model is that of the rounded gamma.
"""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import count, islice
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as process

from trueridge._arrays import Array, Rows, dense
from trueridge.kernels._base import Kernel
from trueridge.kernels._composed import Constant, Product, Scaled, Sum
from trueridge.kernels._distance import RBF, Matern, RationalQuadratic
from trueridge.kernels._inner import Linear, Polynomial
from trueridge.kernels._links import Link, Links, within
from trueridge.kernels._periodic import Periodic
from trueridge.kernels._terms import Variance
from trueridge.kernels._white import White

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
    periods: tuple[Range | None, ...] = ()
    """For each periodic term. If there are none, the periods are fixed."""

    def __add__(self, other: "Limits") -> "Limits":
        return Limits(
            self.gammas + other.gammas, self.numbers + other.numbers, self.periods + other.periods
        )


NO_LIMITS = Limits()


@dataclass(frozen=True)
class Translation:
    """Our kernel, the user's limits on its parameters, and their links to scikit-learn's theta."""

    kernel: Kernel
    limits: Limits
    links: Links

    def __add__(self, other: "Translation") -> "Translation":
        return self._joined(Sum, other)

    def __mul__(self, other: "Translation") -> "Translation":
        if isinstance(self.kernel, Constant):
            links = {"factor": self.links["value"]} if self.links else {}
            links |= within("kernel", other.links)
            scaled = Scaled(other.kernel, self.kernel.value)
            return Translation(scaled, self.limits + other.limits, links)
        return other * self if isinstance(other.kernel, Constant) else self._joined(Product, other)

    def _joined(self, kind: type[Sum | Product], other: "Translation") -> "Translation":
        links = within("k1", self.links) | within("k2", other.links)
        return Translation(kind(self.kernel, other.kernel), self.limits + other.limits, links)


def translated(kernel: object, n_features: int, *, white: bool = False) -> Translation | None:
    """Return our kernel with the same values between two sets of rows, if there is one.

    A WhiteKernel is 0 there, and is left out unless `white` is set.
    """
    try:
        with np.errstate(all="ignore"):
            return _Translator(n_features, white).translate(kernel)
    except (TypeError, ValueError):  # it has no equivalent, or a parameter is out of our range
        return None


class _Translator:
    """Meets the parameters in the order of theta: left to right, and by name within a kernel."""

    def __init__(self, n_features: int, white: bool) -> None:
        self._n_features = n_features
        self._white = white
        self._positions = count()

    def translate(self, kernel: Any) -> Translation | None:
        """None stands for a kernel that is 0."""
        kind = type(kernel)  # a subclass may compute anything
        if kind is process.Sum or kind is process.Product:
            first = self.translate(kernel.k1)
            second = self.translate(kernel.k2)
            if first is None or second is None:
                return (first or second) if kind is process.Sum else None
            return first + second if kind is process.Sum else first * second
        if kind is process.WhiteKernel:
            links = self._link("noise", kernel, "noise_level")
            return Translation(White(kernel.noise_level), NO_LIMITS, links) if self._white else None
        if kind is process.ConstantKernel:
            allowed = _range(kernel.constant_value, kernel.constant_value_bounds, power=1)
            links = self._link("value", kernel, "constant_value")
            return Translation(Constant(kernel.constant_value), Limits(numbers=(allowed,)), links)
        if kind is process.DotProduct:
            return self._polynomial(kernel, 1)
        if kind is process.Exponentiation and kernel.exponent >= 1 and kernel.exponent % 1 == 0:
            if type(kernel.kernel) is process.DotProduct:
                return self._polynomial(kernel.kernel, kernel.exponent)
            if kernel.exponent <= _HIGHEST_POWER:
                base = self.translate(kernel.kernel)
                return base and reduce(Translation.__mul__, [base] * int(kernel.exponent))
        return self._stationary(kernel)

    def _stationary(self, kernel: Any) -> Translation:
        kind = type(kernel)
        if kind is process.RBF or (kind is process.Matern and kernel.nu == np.inf):
            return self._with_length_scale(RBF(_gamma(0.5, kernel)), kernel)
        if kind is process.Matern:
            return self._with_length_scale(Matern(_gamma(1.0, kernel), kernel.nu), kernel)
        if kind is process.RationalQuadratic and np.size(kernel.length_scale) == 1:
            shape = self._link("shape", kernel, "alpha")
            ours = RationalQuadratic(_gamma(0.5, kernel), kernel.alpha)
            found = self._with_length_scale(ours, kernel)
            return replace(found, links={**found.links, **shape})
        if kind is process.ExpSineSquared and self._n_features == 1:  # on more, it is not a product
            periodic = Periodic(kernel.periodicity, _gamma(2.0, kernel))
            found = self._with_length_scale(periodic, kernel)
            allowed = _range(kernel.periodicity, kernel.periodicity_bounds, power=1)
            links = {**found.links, **self._link("period", kernel, "periodicity")}
            return Translation(periodic, replace(found.limits, periods=(allowed,)), links)
        raise TypeError("There is no equivalent.")

    def _with_length_scale(self, ours: Kernel, theirs: Any) -> Translation:
        allowed = _range(theirs.length_scale, theirs.length_scale_bounds, power=-2)
        links = self._link("gamma", theirs, "length_scale", power=-2)
        return Translation(ours, Limits(gammas=(allowed,)), links)

    def _polynomial(self, dot_product: Any, degree: float) -> Translation:
        """Only the ratio of sigma_0² to gamma shapes this kernel, so a limit on one is on both."""
        offset = np.square(dot_product.sigma_0, dtype=float)
        ours = Polynomial(1.0, degree, offset) if offset or degree > 1 else Linear()
        allowed = _range(dot_product.sigma_0 or 1.0, dot_product.sigma_0_bounds, power=-2)
        links = self._link("coef0", dot_product, "sigma_0", power=2)
        return Translation(ours, Limits(gammas=(allowed,)), links if offset else {})

    def _link(self, ours: str, kernel: Any, theirs: str, power: int = 1) -> Links:
        """Give a parameter the next entries of theta, unless it is fixed."""
        if isinstance(getattr(kernel, f"{theirs}_bounds"), str):
            return {}
        return {ours: Link(tuple(islice(self._positions, np.size(getattr(kernel, theirs)))), power)}


def _gamma(factor: float, kernel: Any) -> Any:
    return factor / np.squeeze(np.asarray(kernel.length_scale, dtype=np.float64)) ** 2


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
    return np.asarray(_variance(kernel, dense(X).astype(np.float64)).noise)


def _parts(kernel: object) -> list[object]:
    return [kernel, *kernel.get_params().values()] if isinstance(kernel, process.Kernel) else []


def _variance(kernel: Any, X: Array) -> Variance:
    """Neither of its parts is taken as a difference."""
    kind = type(kernel)
    if kind is process.Sum:
        return _variance(kernel.k1, X) + _variance(kernel.k2, X)
    if kind is process.Product:
        return _variance(kernel.k1, X) * _variance(kernel.k2, X)
    if kind is process.Exponentiation:
        base = _variance(kernel.kernel, X)
        whole = (base.signal + base.noise) ** kernel.exponent
        with np.errstate(divide="ignore", invalid="ignore"):
            share = -np.expm1(-kernel.exponent * np.log1p(base.noise / base.signal))
        return Variance(base.signal**kernel.exponent, np.where(base.noise > 0, whole * share, 0.0))
    diagonal = np.asarray(kernel.diag(X), dtype=np.float64)
    zeros = np.zeros(len(diagonal))
    is_white = isinstance(kernel, process.WhiteKernel)
    return Variance(zeros, diagonal) if is_white else Variance(diagonal, zeros)
