"""The far field of a whole kernel, as a `Multiplier` and as an `Encloser`.

Equations are those of docs/derivations/far-field.md.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import fsum

import numpy as np

from trueridge._arrays import UNDERFLOW, UNIT, Array, Index, spans
from trueridge._products.enclosure import Enclosure, KernelEncloser
from trueridge._products.far.expansion import TINY
from trueridge._products.far.field import Accuracy, Field
from trueridge._products.far.scope import MATRIX_BYTES, Shape, Summands
from trueridge._products.precision import Precision, column_scales
from trueridge._system.blas_limits import blas_threads
from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool

MARGIN = 1 + 2.0**-20
"""Covers second-order terms, and the rounding of the bound itself."""

TRUNCATION = 0.25
"""The part of an allowance that the choice of degrees may spend."""

SOLVER_ERROR = {
    Precision.SINGLE: {1: 2e-7, 2: 2e-6, 3: 2e-5},
    Precision.DOUBLE: {1: 1e-13, 2: 1e-12, 3: 1e-11},
}
"""By dimension, the bound on a solver's truncation, relative to a row's sum.

The true error is far smaller. In single precision, it is about as large as the rounding.
"""

ROUGHEST = 1e-8
"""The largest ε of equation (6) in docs/derivations/bound.md to aim for, at any allowance."""

LARGEST_EXTENDED = 2**19
"""With more rows, a pass over every entry in double-double arithmetic would take hours."""


class FarMatrix:
    """K between some rows. Its trees are built when they are first needed."""

    def __init__(
        self,
        parts: Summands,
        X: Array,
        shapes: dict[int, Shape],
        pool: WorkerPool,
        resources: Resources,
        queries: int | None = None,
    ) -> None:
        """If `queries` is given, `enclose` gives only so many first rows of a product."""
        self._queries = queries
        self.parts = parts
        self._X = X
        self._shapes = shapes
        self._pool = pool
        self._resources = resources
        self.size = len(X)
        self._width = parts.columns(len(X), resources)
        self._factors = [summand.factor for summand in parts.summands]

    @cached_property
    def _fields(self) -> list[Field]:
        X = self._X
        shapes = self._shapes
        chunk = self._resources.chunk
        return [
            Field(s, s.points(X), shapes[len(s.axes)], self._pool, chunk, self._queries)
            for s in self.parts.summands
        ]

    @blas_threads(1)
    def accuracies(self, precision: Precision) -> list[Accuracy]:
        """Return what a solver's products need."""
        ones = np.ones((self.size, 1))
        keep = MATRIX_BYTES[self.parts.dimensions]
        pairs = list(zip(self._factors, self._fields, strict=True))
        error = SOLVER_ERROR[precision][self.parts.dimensions]
        error *= sum(f * each.row_sum() for f, each in pairs) / len(pairs)
        return [each.accuracy(ones, error / f, precision, keep / len(pairs)) for f, each in pairs]

    @blas_threads(1)
    def apply(self, V: Array, accuracies: list[Accuracy]) -> Array:
        scale = column_scales(V)
        total = np.zeros(V.shape)
        V = V / scale
        for some in spans(V.shape[1], self._width):
            for factor, each, accuracy in zip(self._factors, self._fields, accuracies, strict=True):
                total[:, some] += factor * each.multiply(V[:, some], accuracy)
        return np.asarray((total + self.parts.constant * V.sum(axis=0)) * scale)

    @blas_threads(1)
    def enclose(self, V: Array, allowance: Array, limit: Array) -> Enclosure | None:
        """Equation (12). Aim for each column's allowance.

        Return None, at little cost, if the root mean square error would pass the column's limit.
        """
        scale = column_scales(V)
        V = V / scale
        aim = TRUNCATION * allowance / scale / len(self._factors)
        pairs = list(zip(self._factors, self._fields, strict=True))
        error = np.zeros(V.shape)
        steps = [
            (some, factor, each, each.accuracy(V[:, some], aim[some] / factor))
            for some in spans(V.shape[1], self._width)
            for factor, each in pairs
        ]
        for some, factor, each, accuracy in steps:
            error[:, some] += factor * each.entry_errors(V[:, some], accuracy)
        if np.any(np.sqrt(np.mean(error[: self._queries] ** 2, axis=0)) * scale > limit):
            return None

        # A factor, its product and the constant's sum round once each, and so does each addition.
        total = np.zeros(V.shape)
        roundings = (len(pairs) + 3) * UNIT
        if self.parts.constant:
            total += self.parts.constant * np.array([fsum(column) for column in V.T])
            error += roundings * np.abs(total)
        for some, factor, each, accuracy in steps:
            product, rounding = each.multiply_and_bound(V[:, some], accuracy)
            total[:, some] += factor * product
            error[:, some] += factor * (rounding + roundings * np.abs(product))
        error += TINY * (sum(self._factors) + self.parts.constant) * np.abs(V).sum(axis=0)
        total = total[: self._queries]
        error = error[: self._queries]
        return Enclosure(total * scale, np.zeros(total.shape), MARGIN * error * scale + UNDERFLOW)

    def product(self, precision: Precision, block: Callable[[Index, Index], Array]) -> "FarProduct":
        return FarProduct(self, precision, block)

    def encloser(self, direct: KernelEncloser) -> "FarEncloser":
        return FarEncloser(self, direct)


@dataclass(frozen=True)
class FarProduct:
    """Products for a solver. Blocks still come entry by entry."""

    matrix: FarMatrix
    precision: Precision
    block: Callable[[Index, Index], Array]

    @cached_property
    def _accuracies(self) -> list[Accuracy]:
        return self.matrix.accuracies(self.precision)

    def apply(self, V: Array) -> Array:
        return self.matrix.apply(V, self._accuracies)


@dataclass(frozen=True)
class FarEncloser:
    """Uses the far field unless taking every entry is needed, and would do better."""

    matrix: FarMatrix
    direct: KernelEncloser

    def enclose(self, V: Array, allowance: Array | float) -> Enclosure:
        methods = self.direct.methods
        magnitude = self.direct.magnitude
        if self.matrix.size > LARGEST_EXTENDED:
            methods = [method for method in methods if method.relative_error > UNIT]
        sizes = magnitude.max() * (magnitude @ np.abs(V))
        limit = np.maximum(allowance, methods[-1].relative_error * sizes + UNDERFLOW)
        found = self.matrix.enclose(V, np.minimum(allowance, ROUGHEST * sizes), limit)
        return found or KernelEncloser(magnitude, methods).enclose(V, allowance)
