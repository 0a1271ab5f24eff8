"""The product with one term's matrix: near pairs entry by entry, and far ones through polynomials.

Equations are those of docs/derivations/far-field.md.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from trueridge._arrays import UNIT, Array, spans
from trueridge._products.far import chebyshev
from trueridge._products.far.coupling import DROPPED, Coupling
from trueridge._products.far.expansion import TINY, BoxExpansion, profile
from trueridge._products.far.near import NearField, Panels
from trueridge._products.far.passes import Passes
from trueridge._products.far.repeats import Repeats
from trueridge._products.far.scope import Shape, Summand
from trueridge._products.far.tree import Grid, Tree
from trueridge._products.precision import Precision
from trueridge._system.threads import WorkerPool


@dataclass(frozen=True)
class Accuracy:
    """How to take a product."""

    degrees: dict[Coupling, int]
    """A coupling that is not here is taken as 0."""
    matrices: dict[Coupling, Array]
    """Those that are kept. The others are made for each product."""
    precision: Precision
    """Of the near pairs and the couplings. Only `Precision.DOUBLE` has a bound."""


class Field:
    """The matrix of one Gaussian or Matérn term between some points, without its factor."""

    def __init__(
        self,
        summand: Summand,
        points: Array,
        shape: Shape,
        pool: WorkerPool,
        chunk: int,
        queries: int | None = None,
    ) -> None:
        """If `queries` is given, products are right only at so many first points."""
        marks = np.zeros((len(points), 1))
        marks[:queries] = 1.0
        self._summand = summand
        self._shape = shape
        self._pool = pool
        self._chunk = chunk
        self._repeats = Repeats(points)
        self._dimensions = points.shape[1]
        points = self._repeats.distinct
        grid = Grid.of(points, summand.gamma, shape.leaf)
        self._tree = tree = Tree(grid, int(shape.leaf * 2 ** (self._dimensions / 2)))
        self._panels = panels = Panels.of(tree)
        self._local = tree.local(grid, panels.rows, panels.leaf[:, None])
        self._near_pairs, far = tree.pairs(shape.separation)
        wanted = self._repeats.merged(marks)[:, 0] > 0
        self._near = NearField(summand.kernel, points, panels, self._near_pairs, wanted)
        alike = defaultdict(list)
        for pairs in far:
            alike[tree.sides[pairs.level], tuple(sorted(map(abs, pairs.offset)))].append(pairs)
        expansions = pool.map(lambda key: BoxExpansion(summand.kernel, *key), alike)
        self._couplings = list(map(Coupling, expansions, alike.values()))

    def _packed(self, V: Array) -> Array:
        return self._panels.pack(self._repeats.merged(V))

    def _unpacked(self, packed: Array) -> Array:
        return self._repeats.spread(self._panels.unpack(packed))

    def _masses(self, vectors: Array) -> Array:
        """Return Σ|v| for each box and column."""
        tree = self._tree
        masses = np.zeros((len(tree.leaf) + 1, vectors.shape[1]))  # the last stands for no child
        np.add.at(masses, self._panels.leaf, np.abs(vectors).sum(axis=2))
        for level in reversed(tree.levels):
            masses[level] += masses[tree.children[level]].sum(axis=1)
        return masses[:-1]

    def _inherited(self, by_box: Array) -> Array:
        """Return for each point the sum of some numbers over the boxes that hold it."""
        tree = self._tree
        total = by_box.copy()
        for level in tree.levels:
            parents, corners = np.nonzero(tree.children[level] >= 0)
            total[tree.children[level][parents, corners]] += total[level][parents]
        return self._unpacked(
            total[self._panels.leaf, :, None].repeat(self._local.shape[2], axis=2)
        )

    def row_sum(self) -> float:
        """Estimate the part of a row's sum that comes from far boxes, from above."""
        counts = self._tree.stop - self._tree.start
        return 1 + sum(c.expansion.peak * c.incoming(counts).max() for c in self._couplings)

    def accuracy(
        self,
        V: Array,
        allowance: Array | float,
        precision: Precision = Precision.DOUBLE,
        keep: float = 0,
    ) -> Accuracy:
        """Choose degrees at which truncation stays within each column's allowance, if it can.

        Matrices of up to `keep` bytes in all are made now.
        """
        loads = (self._masses(self._packed(V)) / np.fmax(allowance, TINY)).max(axis=1)
        # Couplings with more pairs cost more, and get more of the allowance.
        total = sum(each.count**0.5 for each in self._couplings)
        degrees = {}
        for each in self._couplings:
            error = each.count**0.5 / total / (each.incoming(loads).max() + TINY)
            if (degree := each.degree(error, self._shape.highest_degree)) != DROPPED:
                degrees[each] = degree
        sizes = [chebyshev.count(self._dimensions, degree) ** 2 for degree in degrees.values()]
        dtype = precision.dtype
        kept = list(degrees)[: np.count_nonzero(np.cumsum(sizes) * dtype.itemsize <= keep)]
        matrices = self._pool.map(lambda each: each.expansion.matrix(degrees[each], dtype), kept)
        return Accuracy(degrees, dict(zip(kept, matrices, strict=True)), precision)

    def entry_errors(self, V: Array, accuracy: Accuracy) -> Array:
        """Equation (11): bound the error of a product, apart from the rounding of its passes."""
        masses = self._masses(self._packed(V))
        # Rows that a chart rounds to one point have different errors, which do not cancel.
        moved = self._summand.chart_error * self._masses(self._packed(np.abs(V)))
        errors = np.zeros(masses.shape)
        targets, sources = self._near_pairs
        np.add.at(errors, targets, ((self._near.error + UNIT) * masses + moved)[sources])
        for each in self._couplings:
            # The kernel falls no faster, at any distance, than it is large three units nearer.
            slope = profile(self._summand.kernel, max(each.expansion.gap - 3, 0.0))
            error = each.entry_error(accuracy.degrees.get(each, DROPPED))
            errors += each.incoming((error + UNIT * each.expansion.peak) * masses + slope * moved)
        return np.asarray(self._inherited(errors) + self._repeats.error(V))

    def multiply(self, V: Array, accuracy: Accuracy) -> Array:
        return self._multiply(self._packed(V), accuracy, None)

    def multiply_and_bound(self, V: Array, accuracy: Accuracy) -> tuple[Array, Array]:
        """Return the product, and a bound on the rounding that `entry_errors` leaves out."""
        errors = np.zeros((len(self._tree.leaf), V.shape[1]))
        product = self._multiply(self._packed(V), accuracy, errors)
        return product, self._inherited(errors) + UNIT * np.abs(product)

    def _multiply(self, vectors: Array, accuracy: Accuracy, errors: Array | None) -> Array:
        """If `errors` is given, add to it what each box rounds."""
        pool = self._pool
        degrees = accuracy.degrees
        near = self._near.multiply(vectors, accuracy.precision, pool, self._chunk)
        if not degrees:
            return self._unpacked(near)
        top = min(each.level for each in degrees)
        highest = max(degrees.values())
        passes = Passes(self._tree, self._panels, self._local, highest, top, self._chunk)
        M = passes.moments(vectors, pool)
        if errors is not None:
            # A moment meets one product with a matrix, and an addition for each offset.
            offsets = (4 * self._shape.separation + 3) ** self._dimensions
            moment_errors = passes.moment_errors(M, self._masses(vectors), pool)
            moment_errors += (M.shape[2] + offsets) * UNIT * np.abs(M)
        M = M.astype(accuracy.precision.dtype, copy=False)

        def couple(piece: tuple[Coupling, slice]) -> tuple[slice, Array, Array | None]:
            each, boxes = piece
            C = accuracy.matrices.get(each)
            C = each.expansion.matrix(degrees[each], M.dtype) if C is None else C
            carried = (
                None if errors is None else each.carried(C, degrees[each], moment_errors, boxes)
            )
            return boxes, each.polynomials(C, degrees[each], M, boxes), carried

        L = np.zeros(M.shape)
        for boxes, polynomials, carried in pool.map(couple, self._pieces(accuracy, M.shape[1])):
            L[boxes, :, : polynomials.shape[2]] += polynomials
            if errors is not None:
                errors[boxes] += carried
        far = passes.values(L, pool)
        if errors is not None:
            errors += passes.value_errors(L)
        return self._unpacked(near + far)

    def _pieces(self, accuracy: Accuracy, columns: int) -> list[tuple[Coupling, slice]]:
        """Cut each coupling by its targets. A piece that makes its matrix must repay that."""
        pieces = []
        for each, degree in accuracy.degrees.items():
            level = self._tree.levels[each.level]
            terms = chebyshev.count(self._dimensions, degree)
            least = 1 if each in accuracy.matrices else 2 * terms // columns + 1
            for part in spans(
                level.stop - level.start, max(self._chunk // (4 * columns * terms), least)
            ):
                pieces.append((each, slice(level.start + part.start, level.start + part.stop)))
        return pieces
