"""Which kernels and rows the far field serves, and how. Asking does not load the compiler."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from scipy import sparse

from trueridge._arrays import LARGEST, Array, Rows
from trueridge._products.space import FEW_FEATURES
from trueridge._system.resources import Resources
from trueridge.kernels._base import Kernel
from trueridge.kernels._distance import RBF, Matern
from trueridge.kernels._terms import Term, fold, terms_of


@dataclass(frozen=True)
class Shape:
    """How to cut a tree, and what a pass over it costs."""

    leaf: int
    """The points in a typical leaf."""
    separation: int
    """The sides that lie between two boxes that are far."""
    highest_degree: int
    break_even: int
    """A pass costs each point about as much as its entries with so many others do."""


QUICK = {1: Shape(56, 1, 24, 8000), 2: Shape(110, 1, 30, 8000), 3: Shape(330, 1, 17, 25_000)}
"""By dimension, for solvers."""

PROVEN = {1: Shape(110, 1, 40, 8000), 2: Shape(175, 1, 36, 8000), 3: Shape(450, 2, 22, 75_000)}
"""For products with a bound. In three dimensions, boxes one side apart need too many terms."""

HELD_BYTES = 250
"""What the solver's tree and the proof's hold together, for each point and term."""

WORKING_BYTES = 400
"""What a pass needs beside that, for each point and column."""

MATRIX_BYTES = {1: 8e6, 2: 8e6, 3: 8e7}
"""By dimension, what a thread needs to make a coupling's matrix. A solver keeps as much again."""

LARGEST_CHART_ERROR = 1e-3
"""The far field's equation (11) assumes that a chart moves no distance by more than this."""


@dataclass(frozen=True)
class Summand:
    """A positive multiple of a term, on the coordinates whose gamma is not 0."""

    factor: float
    term: Term
    kernel: RBF | Matern
    axes: Array
    gamma: Array
    chart_error: float

    def points(self, X: Array) -> Array:
        return np.asarray(self.term.rows(X).take(self.axes, axis=1))


@dataclass(frozen=True)
class Summands:
    """A kernel as a constant plus its summands. The constant and the factors are rounded once."""

    constant: float
    summands: tuple[Summand, ...]

    @staticmethod
    def of(kernel: Kernel, X: Rows) -> "Summands | None":
        """Return None unless the far field can take the kernel on rows like these."""
        terms = terms_of(kernel)
        # The remainder is proven for these two profiles, and a subclass might have another.
        if sparse.issparse(X) or not all(type(t.kernel) in (RBF, Matern) for t in terms):
            return None
        if not (
            terms and (linear := fold(kernel, _MultipliedOut.term, _MultipliedOut.number)).is_linear
        ):
            return None
        constant = linear.constant
        summands = []
        for factor, term in linear.terms:
            own = term.kernel
            width = term.width(X)
            gamma = np.broadcast_to(own.weights(width), width)
            (axes,) = np.nonzero(gamma)
            chart_error = term.chart_error(width)
            ordinary = chart_error <= LARGEST_CHART_ERROR and 1 / LARGEST <= factor <= LARGEST
            if len(axes) > 3 or width > FEW_FEATURES or not ordinary:
                return None
            if len(axes) == 0:
                constant += factor
                continue
            own = own if len(axes) == width else replace(own, gamma=gamma[axes])
            summands.append(Summand(float(factor), term, own, axes, gamma[axes], chart_error))
        return Summands(float(constant), tuple(summands)) if summands else None

    @property
    def dimensions(self) -> int:
        """The most that any summand has."""
        return max(len(summand.axes) for summand in self.summands)

    def bytes(self, points: int, resources: Resources) -> float:
        """Return the memory that products take, beside the scratch."""
        working = WORKING_BYTES * points * self.columns(points, resources)
        matrices = (resources.threads + 2) * MATRIX_BYTES[self.dimensions]
        return HELD_BYTES * points * len(self.summands) + working + matrices

    @staticmethod
    def columns(points: int, resources: Resources) -> int:
        """Return how many columns share a pass."""
        return int(np.clip(resources.memory // (8 * WORKING_BYTES * points), 1, 16))


def worthwhile(
    kernel: Kernel, X: Rows, shapes: dict[int, Shape], resources: Resources, queries: int = 0
) -> Summands | None:
    """Return the kernel as a sum if the far field is quicker than taking every entry, and fits.

    The product is between the rows themselves, or else between them and some queries.
    """
    n = X.shape[0]
    pairs_per_point = n * queries / (n + queries) if queries else n / 2
    if pairs_per_point < shapes[1].break_even or not (parts := Summands.of(kernel, X)):
        return None
    fits = parts.bytes(n + queries, resources) < resources.memory / 2
    return parts if fits and pairs_per_point >= shapes[parts.dimensions].break_even else None


@dataclass(frozen=True)
class _MultipliedOut:
    """An expression multiplied out in exact arithmetic, as long as no two terms multiply."""

    constant: Fraction
    terms: tuple[tuple[Fraction, Term], ...] = ()
    is_linear: bool = True

    @staticmethod
    def term(term: Term) -> "_MultipliedOut":
        return _MultipliedOut(Fraction(0), ((Fraction(1), term),))

    @staticmethod
    def number(value: float) -> "_MultipliedOut":
        return _MultipliedOut(Fraction(value))

    def __add__(self, other: "_MultipliedOut") -> "_MultipliedOut":
        both = self.is_linear and other.is_linear
        return _MultipliedOut(self.constant + other.constant, self.terms + other.terms, both)

    def __mul__(self, other: "_MultipliedOut") -> "_MultipliedOut":
        number, rest = (other, self) if self.terms else (self, other)
        terms = tuple((number.constant * factor, term) for factor, term in rest.terms)
        return _MultipliedOut(
            number.constant * rest.constant, terms, rest.is_linear and not number.terms
        )
