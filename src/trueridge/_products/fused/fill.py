"""Emits the routine that fills a tile of K from two panels of points.

Short sums keep rounding low: the counts here are what `Formula.roundings` promises.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from llvmlite import ir

from trueridge._products.fused import factored, overlap
from trueridge._products.fused.routine import AREA, FILL_ARGUMENTS, SIDE, Output, Routine
from trueridge._products.fused.vectors import LOG2_E, Index
from trueridge._products.precision import Precision
from trueridge.kernels._arithmetic import Number
from trueridge.kernels._base import ProfileKernel
from trueridge.kernels._inner import Linear
from trueridge.kernels._measures import CANCELLATION, OPPOSITE, Measure
from trueridge.kernels._scaled import ScaledKernel

FEATURE_RUN = 32
"""Features are summed in runs of this many, and then the runs."""
UNROLLED = 16
"""Up to so many features are written out, and more go by a loop with four in each turn."""


@dataclass(frozen=True)
class Formula:
    """All that the code of a fill depends on. Gamma is data."""

    kernel: ProfileKernel
    precision: Precision
    features: int
    per_feature: bool = False
    from_norms: bool = False
    """Whether squared distances come from norms, wherever those do not cancel."""
    factored: bool = False
    """Whether the panels also hold what `factored.factors` returns."""
    default_gamma: bool = False
    """Whether the code itself divides by the number of features, since no double holds 1/d."""
    paired: bool = False
    """Whether each feature is a pair of doubles. All the low parts follow the high ones."""
    output: Output = Output.SET

    def __post_init__(self) -> None:
        if isinstance(self.kernel, ScaledKernel):
            object.__setattr__(self, "kernel", replace(self.kernel, gamma=None))

    @property
    def exponent(self) -> float | None:
        """The p for which the code takes 2**(-t**p), or None if it runs the kernel's profile."""
        return None if self.precision is Precision.EXTENDED else self.kernel.exponent

    @property
    def needs_draft(self) -> bool:
        """Whether the measure usually goes through a tile of its own, on its way to the entries."""
        if isinstance(self.kernel, Linear):
            return self.features > FEATURE_RUN
        return not (self.factored and self.kernel.measure is Measure.ABSOLUTE)

    @property
    def gamma_factor(self) -> float:
        """The factor on gamma for powers of 2. It takes the two roundings that `decay` allows."""
        return float(LOG2_E ** (1 / self.exponent)) if self.exponent else 1.0

    @property
    def roundings(self) -> float:
        """Bound the measure's error, from the most additions that one feature's term meets."""
        additions = min(self.features, FEATURE_RUN) + (self.features - 1) // FEATURE_RUN
        measure = self.kernel.measure
        return (measure.roundings_from_norms if self.from_norms else measure.roundings)(additions)


def fill(formula: Formula, register_bytes: int) -> ir.Module:
    """Emit the routine that fills a tile of one term."""
    code = Routine(FILL_ARGUMENTS, formula.precision, register_bytes)
    xp = code.xp
    gamma, tile = code.arguments[2:4]
    measure = formula.kernel.measure
    output = formula.output
    if measure is Measure.OVERLAP:
        overlap.emit(code, output)
        return code.finish()
    if isinstance(formula.kernel, Linear) and not formula.needs_draft:
        _measure(code, formula, _FACTORS[measure], tile, output=output)
        return code.finish()
    draft = code.scratch(xp.planes * AREA) if output is Output.ADD else tile
    if formula.factored:
        factored.emit(code, measure, formula.features, output, draft)
    if measure is Measure.ANGLE:
        together = code.scratch(AREA)
        _measure(code, formula, _FACTORS[Measure.SQUARED], draft)
        _measure(code, formula, lambda x, z: (x + z, x + z), together)
    elif formula.from_norms:
        _distances_from_norms(code, formula, draft)
    else:
        _measure(code, formula, _FACTORS[measure], draft)

    # Several registers at a time, so that their chains of dependent operations overlap.
    lanes = code.lanes * (2 if code.extended else 4)
    with code.loop(0, AREA, lanes) as at:
        t = code.read(draft + at, lanes)
        if measure is Measure.ANGLE:
            t = t / (code.read(together + at, lanes) + OPPOSITE)
        elif formula.default_gamma:
            t = t / formula.features
        elif not formula.per_feature and formula.precision is not Precision.SINGLE:
            t = t * xp.lift(xp.broadcast(gamma, lanes))
        if formula.exponent:
            entries = xp.negative_exp2(t if formula.exponent == 1 else xp.sqrt(t))
        else:
            entries = formula.kernel.profile(t, xp)
        code.deliver(output, tile + at, entries, lanes)
    return code.finish()


_Factors = Callable[[Number, Number], Sequence[Number]]
_FACTORS: dict[Measure, _Factors] = {
    Measure.SQUARED: lambda x, z: (x - z, x - z),
    Measure.ABSOLUTE: lambda x, z: (abs(x - z),),
    Measure.INNER: lambda x, z: (x, z),
}


def _measure(
    code: Routine,
    formula: Formula,
    factors: _Factors,
    tile: Index,
    corner: tuple[Any, Any] | None = None,
    also: Callable[[Index | int, int], None] | None = None,
    output: Output = Output.SET,
) -> None:
    """Emit the sum over features of the product of `factors`, for each entry of the tile.

    Given a corner, it is for the one block of registers that starts there. `also` emits other
    work on each run of features, given its start and length, while the run is in the cache.
    Only if there is one run may `output` be other than the default.
    """
    xp = code.xp
    rows, columns, gamma = code.arguments[:3]
    height, lanes = code.block
    top, left = corner or (0, 0)
    bottom, right = (top + height, left + lanes) if corner else (SIDE, SIDE)

    def feature(load: Callable[[Index, int], Any], place: Index) -> Number:
        if formula.paired:
            return xp.join([load(place, lanes), load(place + formula.features * SIDE, lanes)])
        return xp.lift(load(place, lanes))

    def add(totals: list[Number], i: Index, j: Index, first: Index | int, count: int) -> None:
        xs = rows + i + first * SIDE
        zs = columns + j + first * SIDE
        for k in range(count):
            z = feature(xp.load, zs + k * SIDE)
            for r in range(height):
                term, *others = factors(feature(xp.broadcast, xs + (k * SIDE + r)), z)
                if formula.per_feature:
                    others.insert(0, xp.lift(xp.broadcast(gamma + first + k, lanes)))
                for other in others:
                    term = term * other
                totals[r] = term if totals[r] is None else totals[r] + term

    def run(first: Index | int, count: int, *, fresh: bool) -> None:
        step = 1 if code.extended or corner else 4
        looped = count - count % step if count > UNROLLED or step == 1 else 0
        with code.loop(left, right, lanes) as j, code.loop(top, bottom, height) as i:
            if formula.features > FEATURE_RUN and not corner:
                # Each block fetches its share of the next run from memory.
                at = j * FEATURE_RUN + i * (FEATURE_RUN * lanes // SIDE) + (first + count) * SIDE
                for line in range(0, FEATURE_RUN * lanes * height // SIDE, code.line):
                    (rows + at + line).prefetch()
                    (columns + at + line).prefetch()
            totals: list[Number] = [None] * height
            if looped:
                with code.sums(height, lanes, first, first + looped, step) as (k, totals):
                    add(totals, i, j, k, step)
            add(totals, i, j, first + looped, count - looped)
            for place, total in zip(code.block_of(tile, i, j), totals, strict=True):
                total = total if fresh else code.read(place, lanes) + total
                code.deliver(output, place, total, lanes)
        if also:
            also(first, count)

    runs, rest = divmod(formula.features - 1, FEATURE_RUN)
    run(0, rest + 1, fresh=True)
    if runs:
        with code.loop(rest + 1, formula.features, FEATURE_RUN) as first:
            run(first, FEATURE_RUN, fresh=False)


def _distances_from_norms(code: Routine, formula: Formula, tile: Index) -> None:
    """Emit |x|² + |z|² - 2xz, and take differences again in any block where that cancels."""
    xp = code.xp
    builder = code.builder
    height, lanes = code.block
    row_norms = code.scratch(SIDE)
    column_norms = code.scratch(SIDE)

    def add_norms(first: Index | int, count: int) -> None:
        wide = min(8 * code.lanes, SIDE)
        for panel, norms in zip(code.arguments[:2], (row_norms, column_norms), strict=True):
            with code.loop(0, SIDE, wide) as j:
                with code.sums(1, wide, first, first + count) as (k, run):
                    x = xp.load(panel + k * SIDE + j, wide)
                    run[0] = run[0] + x * x
                xp.store(norms + j, run[0] if first == 0 else xp.load(norms + j, wide) + run[0])

    _measure(code, formula, _FACTORS[Measure.INNER], tile, also=add_norms)
    with code.loop(0, SIDE, lanes) as j, code.loop(0, SIDE, height) as i:
        sound = []
        for r, place in enumerate(code.block_of(tile, i, j)):
            size = xp.broadcast(row_norms + i + r, lanes) + xp.load(column_norms + j, lanes)
            xp.store(place, distance := size - xp.load(place, lanes) * 2.0)
            sound.append(size < distance * CANCELLATION)
        mask = builder.bitcast(reduce(builder.and_, sound), ir.IntType(lanes))
        with builder.if_then(builder.icmp_signed("!=", mask, mask.type(-1)), likely=False):
            _measure(code, formula, _FACTORS[Measure.SQUARED], tile, (i, j))
