"""The kernels that are built from others, or from numbers. Each only states its expression."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from numbers import Real
from typing import Any, cast

import numpy as np

from trueridge._arrays import LARGEST, unmasked
from trueridge.kernels._base import Gamma, Kernel, ProfileKernel, frozen_gamma
from trueridge.kernels._charts import Circles, Sphere
from trueridge.kernels._distance import RBF, Laplacian, Matern
from trueridge.kernels._terms import ComposedKernel, Leaf, Lift, Term, fold, spelled, terms_of

DEEPEST = 128
"""The most levels of nesting. It keeps copying, printing and saving within Python's stack."""

MOST_PARTS = 4096
"""The most kernels within one. Without a limit, a few squarings would make billions."""


@dataclass(frozen=True)
class Constant(ComposedKernel):
    """The same value for every pair of rows. In a sum, it gives the model a penalised intercept.

    Parameters
    ----------
    value : float
        It must be positive.

    Examples
    --------
    >>> (Constant(2.0) + RBF())([[0.0]], [[0.0]])
    array([[3.]])
    """

    value: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", _positive(self.value, "A constant kernel's value"))

    def fold(self, leaf: Leaf, number: Lift) -> Any:
        return number(self.value)


@dataclass(frozen=True)
class Periodic(ComposedKernel):
    """The kernel exp(-Σ gamma·sin²(π(x - z)/period)), a product over the columns.

    On one column it is scikit-learn's `ExpSineSquared`, with gamma = 2/length_scale².

    Parameters
    ----------
    period : float or array of shape (n_features,)
        In the units of the columns.
    gamma : float, array of shape (n_features,) or None
        None means 1/n_features.

    Examples
    --------
    >>> Periodic(period=24, gamma=1)([[1]], [[13], [49]]).round(4)
    array([[0.3679, 1.    ]])
    """

    period: float | tuple[float, ...] = 1.0
    gamma: Gamma = None

    def __post_init__(self) -> None:
        given = np.asarray(unmasked(self.period, "period"), dtype=object)
        several = given.ndim == 1 and given.size > 0
        periods = tuple(_positive(p, "period") for p in (given if several else [self.period]))
        object.__setattr__(self, "period", periods if several else periods[0])
        object.__setattr__(self, "gamma", frozen_gamma(self.gamma))

    def fold(self, leaf: Leaf, number: Lift) -> Any:
        # A squared chord of the circles is 2·sin², and there are two coordinates for each column.
        # So the default gamma of the Gaussian kernel is the right one, and any other is halved.
        gamma = self.gamma
        if gamma is not None:
            gamma = tuple(g / 2 for g in gamma + gamma) if isinstance(gamma, tuple) else gamma / 2
        return leaf(Term(RBF(gamma), chart=Circles(self.period)))


class _Nested(ComposedKernel):
    """A kernel whose fields hold other kernels."""

    _depth: int
    _parts: int

    def _adopt(self, *parts: object) -> None:
        for part in parts:
            if not isinstance(part, ComposedKernel | ProfileKernel):
                raise TypeError(
                    f"Only kernels from trueridge.kernels can be combined; got {part!r}. To add a "
                    "number, write Constant(number)."
                )
        depth = 1 + max(getattr(part, "_depth", 0) for part in parts)
        total = 1 + sum(getattr(part, "_parts", 1) for part in parts)
        if depth > DEEPEST or total > MOST_PARTS:
            raise ValueError(
                f"A kernel may be nested {DEEPEST} deep and have {MOST_PARTS:,} parts; this one is "
                f"{depth} deep and has {total:,}. Group a long sum, as in sum(first) + sum(rest)."
            )
        vars(self).update(_depth=depth, _parts=total)


@dataclass(frozen=True)
class Sum(_Nested):
    """What `k1 + k2` gives."""

    k1: Kernel
    k2: Kernel

    def __post_init__(self) -> None:
        self._adopt(self.k1, self.k2)

    def __repr__(self) -> str:
        return f"{self.k1!r} + {_bracketed(self.k2, Sum)}"

    def fold(self, leaf: Leaf, number: Lift) -> Any:
        return fold(self.k1, leaf, number) + fold(self.k2, leaf, number)


@dataclass(frozen=True)
class Product(_Nested):
    """What `k1 * k2` gives."""

    k1: Kernel
    k2: Kernel

    def __post_init__(self) -> None:
        self._adopt(self.k1, self.k2)

    def __repr__(self) -> str:
        return f"{_bracketed(self.k1, Sum)} * {_bracketed(self.k2, Sum, Product, Scaled)}"

    def fold(self, leaf: Leaf, number: Lift) -> Any:
        return fold(self.k1, leaf, number) * fold(self.k2, leaf, number)


@dataclass(frozen=True)
class Scaled(_Nested):
    """What `factor * kernel` gives."""

    kernel: Kernel
    factor: float

    def __post_init__(self) -> None:
        self._adopt(self.kernel)
        object.__setattr__(self, "factor", _positive(self.factor, "A kernel's factor"))

    def __repr__(self) -> str:
        return f"{self.factor!r} * {_bracketed(self.kernel, Sum, Product, Scaled)}"

    def fold(self, leaf: Leaf, number: Lift) -> Any:
        return number(self.factor) * fold(self.kernel, leaf, number)


@dataclass(frozen=True)
class OnColumns(_Nested):
    """What `kernel.on(columns)` gives."""

    kernel: Kernel
    columns: tuple[int, ...]

    def __post_init__(self) -> None:
        self._adopt(self.kernel)
        object.__setattr__(self, "columns", _positions(self.columns))
        last = max((max(term.columns or [0]) for term in terms_of(self.kernel)), default=0)
        if last >= len(self.columns):
            raise ValueError(
                f"The kernel is already on column {last}, which is not among the "
                f"{len(self.columns)} that it is now given. They are counted from 0 again."
            )

    def __repr__(self) -> str:
        return f"{_bracketed(self.kernel, Sum, Product, Scaled)}.on({spelled(self.columns)})"

    def fold(self, leaf: Leaf, number: Lift) -> Any:
        return fold(self.kernel, lambda term: leaf(term.on(self.columns)), number)


@dataclass(frozen=True)
class OnSphere(_Nested):
    """What `kernel.on_sphere()` gives."""

    kernel: Kernel

    def __post_init__(self) -> None:
        self._adopt(self.kernel)
        for term in terms_of(self.kernel):
            if term.chart or not isinstance(term.kernel, RBF | Laplacian | Matern):
                raise ValueError(
                    f"Only RBF, Laplacian and Matern can be put on the sphere; got {self.kernel!r}."
                )
            if isinstance(gamma := term.kernel.gamma, tuple) or (gamma or 0) > LARGEST**0.5:
                raise ValueError(
                    f"A kernel on the sphere takes one gamma, of at most {LARGEST**0.5:g}, since "
                    f"there is one distance; got {gamma!r}."
                )

    def __repr__(self) -> str:
        return f"{_bracketed(self.kernel, Sum, Product, Scaled)}.on_sphere()"

    def fold(self, leaf: Leaf, number: Lift) -> Any:
        return fold(self.kernel, lambda term: leaf(_on_sphere(term)), number)


def rebuilt(
    kernel: Kernel, leaf: Callable[[int, Any], Kernel], number: Callable[[float], float] = float
) -> Kernel:
    """Rebuild a kernel with new terms and numbers, which are met in the order of `fold`.

    `leaf` is given each term's position in `terms_of`, and the kernel that the user wrote for it.
    """
    positions = count()

    def visit(part: Any) -> Any:
        if isinstance(part, Sum | Product):
            return replace(part, k1=visit(part.k1), k2=visit(part.k2))
        if isinstance(part, Scaled):
            return replace(part, factor=number(part.factor), kernel=visit(part.kernel))
        if isinstance(part, OnColumns | OnSphere):
            return replace(part, kernel=visit(part.kernel))
        if isinstance(part, Constant):
            return Constant(number(part.value))
        return leaf(next(positions), part)

    return cast(Kernel, visit(kernel))


def leaves_of(kernel: Kernel) -> list[Any]:
    """Return the kernel that the user wrote for each of `terms_of`."""
    leaves: list[Kernel] = []

    def note(_: int, leaf: Kernel) -> Kernel:
        leaves.append(leaf)
        return leaf

    rebuilt(kernel, note)
    return leaves


def _on_sphere(term: Term) -> Term:
    kernel: Any = term.kernel
    gamma = 0.5 if kernel.gamma is None else kernel.gamma  # the user has given 2 features
    if isinstance(kernel, Laplacian):  # exp(-gamma·chord) is a Matérn kernel
        return Term(Matern(gamma * gamma, nu=0.5), term.columns, Sphere(), rounded_gamma=True)
    return Term(replace(kernel, gamma=gamma), term.columns, Sphere())


def _bracketed(kernel: Kernel, *looser: type) -> str:
    return f"({kernel!r})" if isinstance(kernel, looser) else repr(kernel)


def _positive(value: Any, name: str) -> float:
    number = isinstance(value, Real) and not isinstance(value, bool)
    exact = float(value) if isinstance(value, np.floating) else value  # singles cannot hold 1e100
    if not (number and 1 / LARGEST <= exact <= LARGEST):
        raise ValueError(
            f"{name} must be a positive number, from {1 / LARGEST:g} to {LARGEST:g}; got {value!r}."
        )
    return float(value)


def _positions(columns: Any) -> tuple[int, ...]:
    given = columns
    if isinstance(columns, slice) and isinstance(columns.stop, int):
        given = range(columns.start or 0, columns.stop, columns.step or 1)
    values = np.atleast_1d(unmasked(given, "columns"))
    if values.dtype.kind not in "iu" or values.ndim != 1 or not values.size or values.min() < 0:
        raise ValueError(
            "columns must be one or more positions counted from 0, such as [0, 2] or range(3), "
            f"and not names or a mask; got {columns!r}."
        )
    distinct, counts = np.unique(values, return_counts=True)
    if counts.max() > 1:
        raise ValueError(f"columns holds {distinct[counts.argmax()]} more than once.")
    return tuple(values.tolist())
