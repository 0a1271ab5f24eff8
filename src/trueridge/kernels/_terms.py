"""A kernel as an expression: sums and products of positive numbers and of terms.

A term is a profile of one measure, on its own view of the rows. Whatever is wanted of the whole
kernel, be it entries, magnitudes, errors or machine code, comes from `fold`, which evaluates the
expression on some kind of number. A plain kernel is an expression with one term.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from math import sqrt
from typing import Any, TypeAlias

import numpy as np

from trueridge._arrays import UNIT, Array, Rows, check_magnitude, dense, row_width
from trueridge.kernels._base import FLOOR, Definiteness, Kernel, ProfileKernel
from trueridge.kernels._charts import CHART_ERROR, Chart, points

_CEILING = 1e200
"""The largest squared magnitude of any part of an expression."""

Matrix: TypeAlias = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Term:
    """A kernel on a view of the rows: some columns, times any matrices, and then any chart."""

    kernel: ProfileKernel
    columns: tuple[int, ...] | None = None
    chart: Chart | None = None
    rounded_gamma: bool = False
    """Whether the chart's kernel has a gamma that is one rounding from the true one."""
    matrices: tuple[Matrix, ...] = ()

    def on(self, columns: tuple[int, ...]) -> "Term":
        """Return this term for wider rows, of which it has so far seen only these columns."""
        own = columns if self.columns is None else tuple(columns[i] for i in self.columns)
        return replace(self, columns=own)

    def transformed(self, matrix: Matrix) -> "Term":
        """Return this term for rows of which it has so far seen the product with a matrix."""
        if self.columns is not None:
            matrix = tuple(tuple(row[j] for j in self.columns) for row in matrix)
        return replace(self, columns=None, matrices=(matrix, *self.matrices))

    def selected(self, X: Rows) -> Rows:
        """Return what the chart is given, or the kernel if there is no chart."""
        return reduce(mapped, self.matrices, self._own_columns(X))

    def _own_columns(self, X: Rows) -> Rows:
        """Consecutive columns are not copied."""
        if self.columns is None:
            return X
        first = self.columns[0]
        stop = self.columns[0] + len(self.columns)
        consecutive = self.columns == tuple(range(first, stop))
        return X[:, first:stop] if consecutive else X[:, list(self.columns)]

    def rows(self, X: Rows) -> Rows:
        """Return the rows that `kernel` is given."""
        return points(self.chart, dense(self.selected(X))) if self.chart else self.selected(X)

    def width(self, X: Rows) -> int:
        """Return the number of columns of `rows`."""
        selected = X.shape[1] if self.columns is None else len(self.columns)
        selected = len(self.matrices[-1][0]) if self.matrices else selected
        return self.chart.width(selected) if self.chart else int(selected)

    def stored(self, X: Rows) -> int:
        """Return at least the most values that one of `rows` stores."""
        filled = self.chart or self.matrices
        return self.width(X) if filled else min(self.width(X), row_width(X))

    def check(self, X: Rows, name: str) -> None:
        if self.columns is not None:
            if max(self.columns) >= X.shape[1]:
                raise ValueError(
                    f"The kernel is on column {max(self.columns)}, but {name} has only "
                    f"{X.shape[1]} columns. They are counted from 0."
                )
            name = f"{name}[:, {spelled(self.columns)}]"
        own = self._own_columns(X)
        for matrix in self.matrices:
            if len(matrix) != own.shape[1]:
                raise ValueError(
                    f"The kernel's matrix has {len(matrix)} rows, but {name} has {own.shape[1]} "
                    "columns. It needs one row for each column."
                )
            name = f"({name} @ matrix)"
            check_magnitude(own := mapped(own, matrix), name)
        if self.chart is None:
            self.kernel.check(own, name)
            return
        self.chart.check(own := dense(own), name)
        if np.ndim(gamma := self.kernel.weights(1)) and np.size(gamma) != self.width(X):
            raise ValueError(
                f"gamma has {np.size(gamma) // 2} values, but {name} has {own.shape[1]} features. "
                "Give one number, or one for each feature."
            )

    def chart_error(self, width: int, error: float = CHART_ERROR) -> float:
        """Bound how far an entry moves if each of the `width` coordinates has this error.

        Each of two points moves the distance r = √t by at most error·√Σgamma. Every profile that
        is taken on a chart has |dk/dr| <= 1, even at r = 0, where dk/dt may be infinite. And
        a relative change in gamma moves it by t|dk/dt| < 1/2 times as much.
        """
        if self.chart is None:
            return 0.0
        total = float(np.broadcast_to(self.kernel.weights(width), width).sum())
        return 2 * error * sqrt(total) + UNIT / 2 * self.rounded_gamma

    def block_error(self, X: Rows, terms: int) -> float:
        """Do what `Kernel.block_error` does."""
        width = self.width(X)
        if self.chart:
            return self.kernel.block_error(np.empty((0, width)), width) + self.chart_error(width)
        stored = width if self.matrices else min(terms, width)
        return self.kernel.block_error(self.selected(X[:1]), stored)


def mapped(X: Rows, matrix: Matrix) -> Array:
    """Return X @ matrix, with the same roundings for a row in any batch and on any machine.

    These rounded rows define the exact model. BLAS would round them in no fixed way.
    """
    total = np.zeros((X.shape[0], len(matrix[0])))
    for column, row in zip(dense(X).T, np.array(matrix), strict=True):
        total += np.multiply.outer(column, row)
    return total


class Noise(float):
    """The number that a white term gives to `fold`. It is 0, as the term is between two rows."""

    variance: float

    @staticmethod
    def of(variance: float) -> "Noise":
        noise = Noise()
        noise.variance = variance
        return noise


@dataclass(frozen=True)
class Variance:
    """The two parts of the variance of some rows. They add and multiply as the kernels do."""

    signal: Array | float
    noise: Array | float = 0.0

    def __add__(self, other: "Variance") -> "Variance":
        return Variance(self.signal + other.signal, self.noise + other.noise)

    def __mul__(self, other: "Variance") -> "Variance":
        noise = self.signal * other.noise + self.noise * (other.signal + other.noise)
        return Variance(self.signal * other.signal, noise)


Leaf: TypeAlias = Callable[[Term], Any]
Lift: TypeAlias = Callable[[float], Any]


def fold(kernel: Kernel, leaf: Leaf, number: Lift = float) -> Any:
    """Evaluate a kernel's expression from left to right, on whatever the two functions give."""
    if isinstance(kernel, ComposedKernel):
        return kernel.fold(leaf, number)
    assert isinstance(kernel, ProfileKernel)
    return leaf(Term(kernel))


def combined(kernel: Kernel, values: Iterable[Any], number: Lift = float) -> Any:
    """Evaluate a kernel's expression, given a value for each of its terms."""
    remaining = iter(values)
    return fold(kernel, lambda _: next(remaining), number)


def terms_of(kernel: Kernel) -> list[Term]:
    """Return a kernel's terms. One that is known only by its values has none."""
    if not isinstance(kernel, ComposedKernel):
        return [Term(kernel)] if isinstance(kernel, ProfileKernel) else []
    found: list[Term] = []

    def note(term: Term) -> float:
        found.append(term)
        return 0.0

    fold(kernel, note)
    return found


def combined_error(kernel: Kernel, errors: Iterable[float], unit: float = UNIT) -> float:
    """Return the error of an entry, given that of each term. All are relative to magnitudes."""
    parts = (_Error(error, unit) for error in errors)
    return float(combined(kernel, parts, lambda _: _Error(0.0, unit)).relative)


@dataclass(frozen=True)
class _Error:
    """A computed value is within `relative`·m(x)m(z) of the true one, and each step rounds once."""

    relative: float
    unit: float

    def __add__(self, other: "_Error") -> "_Error":
        # By the Cauchy-Schwarz inequality, m₁(x)m₁(z) + m₂(x)m₂(z) <= m(x)m(z).
        return self._rounded(max(self.relative, other.relative))

    def __mul__(self, other: "_Error") -> "_Error":
        both = self.relative * other.relative if self.relative and other.relative else 0.0
        return self._rounded(self.relative + other.relative + both)

    def _rounded(self, error: float) -> "_Error":
        return _Error(error + self.unit * (1 + error), self.unit)


@dataclass(frozen=True)
class Size:
    """The squared magnitudes of some rows. They add and multiply as the kernels do."""

    squares: Array | float
    largest: float = 0.0
    """The largest that any smaller part of the expression has had."""

    @staticmethod
    @np.errstate(over="ignore")
    def of(kernel: Kernel, X: Rows) -> "Size":
        size: Size = fold(kernel, lambda term: Size(term.kernel.magnitude(term.rows(X)) ** 2), Size)
        return size

    @property
    def peak(self) -> float:
        """The largest of the whole expression and of all its parts."""
        return max(float(np.max(self.squares, initial=0.0)), self.largest)

    def __add__(self, other: "Size") -> "Size":
        return Size(self.squares + other.squares, max(self.peak, other.peak))

    def __mul__(self, other: "Size") -> "Size":
        return Size(self.squares * other.squares + FLOOR, max(self.peak, other.peak))


class ComposedKernel(Kernel):
    """A kernel that is given by its expression."""

    @abstractmethod
    def fold(self, leaf: Leaf, number: Lift) -> Any:
        """Do what the function `fold` says."""

    @property
    def scope(self) -> str:  # type: ignore[override]
        constant = all(term.kernel.scope == "everywhere" for term in terms_of(self))
        return "everywhere" if constant else Kernel.scope

    @property
    def definiteness(self) -> Definiteness:
        """Sums and products of definite kernels are definite, on any view of the rows (Schur)."""
        proven = all(term.kernel.definiteness is Definiteness.PROVEN for term in terms_of(self))
        return Definiteness.PROVEN if proven else Definiteness.INDEFINITE

    @property
    def assumptions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(a for term in terms_of(self) for a in term.kernel.assumptions))

    def check(self, X: Rows, name: str = "X") -> None:
        super().check(X, name)
        for term in terms_of(self):
            term.check(X, name)
        if Size.of(self, X).peak > _CEILING:
            raise ValueError(
                f"The kernel overflows on {name}: it, or a part of it, passes {_CEILING:g}. "
                f"Rescale {name}, or use smaller factors."
            )

    def white_noise(self, X: Rows, weights: Array | float = 1.0) -> Array:
        def leaf(term: Term) -> Variance:
            return Variance(term.kernel.diagonal(term.rows(X)))

        def number(value: float) -> Variance:
            noise = value.variance / weights if isinstance(value, Noise) else 0.0
            return Variance(float(value), noise)

        return _filled(fold(self, leaf, number).noise, X.shape[:1])

    def block(self, X: Rows, Z: Rows) -> Array:
        values = fold(self, lambda term: term.kernel.block(term.rows(X), term.rows(Z)))
        return _filled(values, (X.shape[0], Z.shape[0]))

    def diagonal(self, X: Rows) -> Array:
        return _filled(fold(self, lambda term: term.kernel.diagonal(term.rows(X))), X.shape[:1])

    def magnitude(self, X: Rows) -> Array:
        return np.sqrt(_filled(Size.of(self, X).squares, X.shape[:1]))

    def block_error(self, X: Rows, terms: int) -> float:
        return combined_error(self, (term.block_error(X, terms) for term in terms_of(self)))


def spelled(columns: tuple[int, ...]) -> str:
    """Write columns as a user would."""
    run = range(columns[0], columns[0] + len(columns))
    return repr(run if len(run) > 3 and columns == tuple(run) else list(columns))


def _filled(values: Array | float, shape: tuple[int, ...]) -> Array:
    """An expression without terms gives one number, which stands for all the entries."""
    return values if isinstance(values, np.ndarray) else np.full(shape, values)
