"""Chooses each term's formula, and packs the rows for all the terms into one set of panels."""

from dataclasses import dataclass, replace

import numpy as np

from trueridge._arrays import Array, Rows, spans
from trueridge._products.fusable import has_factors
from trueridge._products.fused import factored, overlap
from trueridge._products.fused.compiler import Fill, KernelSweep, aligned
from trueridge._products.fused.expression import Leaf, Node
from trueridge._products.fused.fill import Formula
from trueridge._products.fused.panels import every_tile, pack, panel_count
from trueridge._products.fused.routine import SIDE, Output
from trueridge._products.precision import Precision
from trueridge._products.space import coordinates
from trueridge.kernels._base import Kernel
from trueridge.kernels._charts import CHART_ERROR, PAIRED_ERROR, paired_points
from trueridge.kernels._measures import CANCELLATION, MANY_FEATURES, Measure
from trueridge.kernels._terms import Term, combined, combined_error, terms_of

SINGLE, DOUBLE, EXTENDED = Precision


def formula_for(term: Term, X: Rows, precision: Precision, *, factors: bool = False) -> Formula:
    """Return the formula that suits rows like these. `factors` allows a factored one."""
    kernel = term.kernel
    d = term.width(X)
    extended = precision is EXTENDED
    if kernel.measure is Measure.OVERLAP:
        return Formula(kernel, precision, d)
    per_feature = precision is not SINGLE and np.ndim(kernel.weights(d)) > 0
    wide = kernel.measure is Measure.SQUARED and d > MANY_FEATURES
    return Formula(
        kernel,
        precision,
        d,
        per_feature,
        from_norms=wide and not (per_feature or extended) and _apart(term, X, precision),
        factored=factors and has_factors(kernel, d),
        default_gamma=extended and kernel.gamma_is_rounded(d),
        paired=extended and term.chart is not None,
    )


@np.errstate(over="ignore", invalid="ignore")
def _apart(term: Term, X: Array, precision: Precision) -> bool:
    """Tell from a sample whether few pairs would lose their distance to cancellation."""
    kernel = term.kernel
    sample = term.rows(X[:: len(X) // 48 + 1])
    sample = coordinates(kernel, sample) if precision is SINGLE else kernel.embed(sample)
    inner = sample @ sample.T
    size = np.add.outer(inner.diagonal(), inner.diagonal())
    close = np.count_nonzero(size >= (size - 2 * inner) * CANCELLATION) - len(sample)
    return bool(close <= 0.02 * inner.size)


@dataclass(frozen=True)
class _TermLayout:
    """One term, and its part of each panel."""

    term: Term
    formula: Formula
    longest: int = 0
    """The most values in a row's list, if the rows are kept as `overlap.lists`."""

    @property
    def height(self) -> int:
        if self.longest:
            return overlap.HEADER + 2 * self.longest
        d = self.formula.features
        return d + (d + 2) * self.formula.factored + d * self.formula.paired

    @property
    def error(self) -> float:
        """Bound the error of an entry, relative to the term's magnitudes."""
        formula = self.formula
        kernel = self.term.kernel
        roundings = kernel.measure.roundings(self.longest) if self.longest else formula.roundings
        error = kernel.computed_error(roundings, formula.features, formula.precision.value)
        chart = PAIRED_ERROR if formula.paired else CHART_ERROR
        error += self.term.chart_error(formula.features, chart)
        return error + factored.ERROR * formula.factored

    def fill(self, output: Output) -> Fill:
        """In single precision, gamma is left to the points."""
        formula = self.formula
        gamma = 1.0 if formula.precision is SINGLE else self.term.kernel.weights(formula.features)
        return Fill.of(replace(formula, output=output), gamma)

    def pack(self, X: Rows, panels: Array) -> None:
        term = self.term
        kernel = self.term.kernel
        formula = self.formula
        precision = formula.precision
        d = formula.features
        if self.longest:
            pack(overlap.lists(term.rows(X), self.longest), precision, panels)
            return
        if formula.paired and term.chart:
            pack(np.hstack(paired_points(term.chart, term.selected(X))), precision, panels)
            return
        rows = term.rows(X)
        factor = formula.gamma_factor
        points = coordinates(kernel, rows, factor) if precision is SINGLE else kernel.embed(rows)
        pack(points, precision, panels[:, :d])
        if formula.factored:
            centred = pack(coordinates(kernel, rows), DOUBLE)
            for some in spans(len(panels), 16):
                panels[some, d:] = factored.factors(kernel.measure, centred[some])


@dataclass(frozen=True)
class Layout:
    """How compiled code computes one kernel in one precision."""

    kernel: Kernel
    precision: Precision
    parts: tuple[_TermLayout, ...]

    @staticmethod
    def of(kernel: Kernel, precision: Precision, *rows: Rows, factors: bool = False) -> "Layout":
        """Return a layout that can pack any of these rows, and that suits the first ones best."""

        def part(term: Term) -> _TermLayout:
            formula = formula_for(term, rows[0], precision, factors=factors)
            if term.kernel.measure is not Measure.OVERLAP:
                return _TermLayout(term, formula)
            return _TermLayout(term, formula, max(overlap.longest_list(term.rows(X)) for X in rows))

        return Layout(kernel, precision, tuple(map(part, terms_of(kernel))))

    @property
    def height(self) -> int:
        """The numbers that a panel holds for each row."""
        return sum(part.height for part in self.parts)

    @property
    def workspace(self) -> int:
        """The numbers that each thread needs beside its tile."""
        return SIDE * max(part.formula.features if part.longest else 0 for part in self.parts)

    def error(self, skipped: float) -> float:
        """Bound the error of an entry, if a term that is below `skipped` may be taken as 0."""
        errors = (part.error + skipped for part in self.parts)
        return combined_error(self.kernel, errors, self.precision.value)

    def sweep(self) -> KernelSweep:
        numbers = [1.0]

        def number(value: float) -> Node:
            numbers.append(value)
            return Node("number", number=len(numbers) - 1)

        leaves = [
            Leaf(i, needs_draft=part.formula.needs_draft) for i, part in enumerate(self.parts)
        ]
        root = combined(self.kernel, (Node("term", leaf=leaf) for leaf in leaves), number)
        outputs = {leaf.term: leaf.output for leaf in root.leaves()}
        fills = [part.fill(outputs[index]) for index, part in enumerate(self.parts)]
        if root.leaf == leaves[0]:
            return KernelSweep(self.precision, fills[0], self.workspace)
        starts = [SIDE * place.start for place in self._places()]
        whole = Fill.composed(root, self.precision, numbers, fills, starts)
        return KernelSweep(self.precision, whole, self.workspace)

    def pack(self, X: Rows) -> Array:
        panels = aligned((panel_count(X.shape[0]), self.height, SIDE), self.precision.dtype)
        for part, place in zip(self.parts, self._places(), strict=True):
            part.pack(X, panels[:, place])
        return panels

    def points(self, X: Rows) -> "Points":
        return Points(self.pack(X), X.shape[0], self.sweep())

    def _places(self) -> list[slice]:
        places = [slice(0, 0)]
        for part in self.parts:
            places.append(slice(places[-1].stop, places[-1].stop + part.height))
        return places[1:]


@dataclass(frozen=True)
class Points:
    """Rows packed for one precision, with the code that computes K between them."""

    panels: Array
    count: int
    sweep: KernelSweep

    def take(self, index: Array | slice) -> "Points":
        rows = np.arange(*index.indices(self.count)) if isinstance(index, slice) else index
        if isinstance(index, slice) and index.step is None and rows[0] % SIDE == 0:
            panels = self.panels[rows[0] // SIDE : panel_count(rows[-1] + 1)]
        else:
            panels = pack(self.panels[rows // SIDE, :, rows % SIDE], self.sweep.precision)
        return Points(panels, len(rows), self.sweep)

    def block(self, columns: "Points") -> Array:
        """Return the block of K between these points and others."""
        grid = self.tiles(columns)
        return grid.reshape(len(grid) * SIDE, -1)[: self.count, : columns.count]

    def tiles(self, columns: "Points") -> Array:
        """Return that block, padded, with axes for a panel and a place in it on either side."""
        left = self.panels
        right = columns.panels
        tiles = self.sweep.fill(every_tile(left, right), (left, right))
        return tiles.reshape(len(left), len(right), SIDE, SIDE).swapaxes(1, 2)
