"""The kernels that are built from others, or from numbers. Each only states its expression."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from numbers import Real
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from trueridge._arrays import LARGEST, unmasked
from trueridge.kernels._base import Kernel, ProfileKernel
from trueridge.kernels._charts import Sphere
from trueridge.kernels._terms import (
    ComposedKernel,
    Leaf,
    Lift,
    Matrix,
    Term,
    fold,
    spelled,
    terms_of,
)

DEEPEST = 128
"""The most levels of nesting. It keeps copying, printing and saving within Python's stack."""

MOST_PARTS = 4096
"""The most kernels within one. Without a limit, a few squarings would make billions."""


class Composable(Kernel):
    """A kernel that can be added, multiplied, and put on some of the columns."""

    def __add__(self, other: "Kernel | int") -> "Composable":
        """Return the sum of two kernels. Adding 0 changes nothing, so that `sum` works."""
        if isinstance(other, Real) and other == 0:
            return self
        return Sum(self, cast(Kernel, other))

    def __mul__(self, other: "Kernel | float") -> "Composable":
        """Return the product with another kernel, or with a positive number."""
        kind: Any = Scaled if isinstance(other, Real) else Product
        return cast(Composable, kind(self, other))

    __radd__ = __add__
    __rmul__ = __mul__

    def on(self, columns: ArrayLike | range | slice) -> "Composable":
        """Return this kernel on some columns of the rows.

        Parameters
        ----------
        columns : int or sequence of int
            Positions, counted from 0. The kernel sees only these, in this order, so its default
            gamma is 1/len(columns).

        Examples
        --------
        >>> from trueridge.kernels import Linear
        >>> (Linear().on([0]) + 10 * Linear().on([2]))([[1, 2, 3]])
        array([[91.]])
        """
        return OnColumns(self, cast(Any, columns))

    def on_sphere(self) -> "Composable":
        """Return this distance kernel on two columns: longitude and then latitude, in degrees.

        The distance is the chord of the unit sphere, since the arc can break definiteness. A
        length scale of L kilometres on Earth is gamma = (6371/L)², or 6371/L for `Laplacian`.

        Examples
        --------
        >>> from trueridge.kernels import RBF
        >>> RBF(gamma=0.25).on_sphere()([[180, 0]], [[-180, 0], [0, 0]]).round(4)
        array([[1.    , 0.3679]])
        """
        return OnSphere(self)

    def transformed(self, matrix: ArrayLike) -> "Composable":
        """Return this kernel on `X @ matrix`. A rotation gives anisotropy in any direction.

        The product is rounded to doubles, in the same way on every machine. A certificate refers to
        the kernel on those rounded rows.

        Parameters
        ----------
        matrix : array of shape (n_features, n_outputs)

        Examples
        --------
        >>> from trueridge.kernels import RBF
        >>> along_the_diagonal = RBF(gamma=1).transformed([[1], [-1]])
        >>> along_the_diagonal([[0, 0]], [[5, 5], [1, 0]]).round(4)
        array([[1.    , 0.3679]])
        """
        return Transformed(self, cast(Any, matrix))


@dataclass(frozen=True)
class Constant(ComposedKernel, Composable):
    """The same value for every pair of rows. In a sum, it gives the model a penalised intercept.

    Parameters
    ----------
    value : float
        It must be positive.

    Examples
    --------
    >>> from trueridge.kernels import RBF
    >>> (Constant(2.0) + RBF())([[0.0]], [[0.0]])
    array([[3.]])
    """

    value: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", positive(self.value, "A constant kernel's value"))

    def fold(self, leaf: Leaf, number: Lift) -> Any:
        return number(self.value)


class _Nested(ComposedKernel, Composable):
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


def _check_columns(kernel: Kernel, count: int) -> None:
    """Refuse a kernel that is on a column beyond those that it is given."""
    last = max((max(term.columns or [0]) for term in terms_of(kernel)), default=0)
    if last >= count:
        raise ValueError(
            f"The kernel is already on column {last}, which is not among the {count} that it is "
            "now given. They are counted from 0 again."
        )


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
        object.__setattr__(self, "factor", positive(self.factor, "A kernel's factor"))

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
        _check_columns(self.kernel, len(self.columns))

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
            if term.chart or term.matrices or term.kernel.of_chord() is None:
                raise ValueError(
                    "Only RBF, Laplacian and Matern can be put on the sphere, as can "
                    f"RationalQuadratic; got {self.kernel!r}."
                )

    def __repr__(self) -> str:
        return f"{_bracketed(self.kernel, Sum, Product, Scaled)}.on_sphere()"

    def fold(self, leaf: Leaf, number: Lift) -> Any:
        return fold(self.kernel, lambda term: leaf(_on_sphere(term)), number)


@dataclass(frozen=True)
class Transformed(_Nested):
    """What `kernel.transformed(matrix)` gives."""

    kernel: Kernel
    matrix: Matrix

    def __post_init__(self) -> None:
        self._adopt(self.kernel)
        object.__setattr__(self, "matrix", _frozen_matrix(self.matrix))
        _check_columns(self.kernel, len(self.matrix[0]))

    def __repr__(self) -> str:
        rows = [list(row) for row in self.matrix]
        return f"{_bracketed(self.kernel, Sum, Product, Scaled)}.transformed({rows})"

    def fold(self, leaf: Leaf, number: Lift) -> Any:
        return fold(self.kernel, lambda term: leaf(term.transformed(self.matrix)), number)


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
        if isinstance(part, OnColumns | OnSphere | Transformed):
            return replace(part, kernel=visit(part.kernel))
        if isinstance(part, Constant):
            return Constant(number(part.value))
        return leaf(next(positions), part) if terms_of(part) else part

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
    kernel = term.kernel.of_chord()
    assert kernel is not None
    squared = kernel.measure is not term.kernel.measure  # then so was its gamma
    return Term(kernel, term.columns, Sphere(), rounded_gamma=squared)


def _bracketed(kernel: Kernel, *looser: type) -> str:
    return f"({kernel!r})" if isinstance(kernel, looser) else repr(kernel)


def positive(value: Any, name: str) -> float:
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


def _frozen_matrix(matrix: Any) -> Matrix:
    try:
        values = np.asarray(unmasked(matrix, "matrix"))
        numeric = values.dtype.kind in "iuf" and values.ndim == 2 and values.size > 0
    except ValueError:  # its rows differ in length
        numeric = False
    if not (numeric and np.all(np.abs(values.astype(float)) <= LARGEST)):
        raise ValueError(
            "matrix must have a row of finite numbers for each column of X, none larger than "
            f"{LARGEST:g}; got {matrix!r}."
        )
    return tuple(map(tuple, values.astype(float).tolist()))
