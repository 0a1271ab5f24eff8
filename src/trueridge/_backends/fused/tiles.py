"""The two routines of a fused product: fill a tile of K, and multiply by it.

Points are packed in panels of `SIDE`, feature by feature, and so are vectors, column by
column. A tile is K between two panels; it fits the first-level cache. Short sums keep
rounding low: the counts here are what `Formula.roundings` and `SUM_ROUNDINGS` promise.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from llvmlite import ir

from trueridge._backends.fused.pairs import Pair, Pairs
from trueridge._backends.fused.vectors import INDEX, Index, Vector, Vectors, floating, loop
from trueridge._backends.precision import Precision
from trueridge.kernels._arithmetic import Number
from trueridge.kernels._base import ProfileKernel, ScaledKernel
from trueridge.kernels._measures import CANCELLATION, OPPOSITE, Measure

SIDE = 64
AREA = SIDE * SIDE
FEATURE_RUN = 32
"""Features are summed in runs of this many, and then the runs."""
ROW_RUN = 16
"""Likewise the rows of a tile."""


@dataclass(frozen=True)
class Formula:
    """All that the code of a fill depends on. Gamma and the number of features are data."""

    kernel: ProfileKernel
    per_feature: bool
    from_norms: bool
    """Whether squared distances come from norms, wherever those do not cancel."""

    @staticmethod
    def of(kernel: ProfileKernel, *, per_feature: bool, from_norms: bool) -> "Formula":
        plain = replace(kernel, gamma=None) if isinstance(kernel, ScaledKernel) else kernel
        return Formula(plain, per_feature, from_norms)

    def roundings(self, n_features: int) -> float:
        """Bound the measure's error, from the most additions that one feature's term meets."""
        additions = min(n_features, FEATURE_RUN) + (n_features - 1) // FEATURE_RUN
        measure = self.kernel.measure
        return (measure.roundings_from_norms if self.from_norms else measure.roundings)(additions)


class _Routine:
    """A function under construction, and the register shapes that suit the processor."""

    def __init__(self, name: str, kinds: str, precision: Precision, register_bytes: int) -> None:
        """Kinds has a letter an argument: an integer, or a pointer to Floats, Doubles or Ints."""
        pointee = {"F": floating(precision), "D": ir.DoubleType(), "I": INDEX}
        types = [pointee[kind].as_pointer() if kind in pointee else INDEX for kind in kinds]
        self.module = ir.Module()
        function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), types), name)
        self.builder = builder = ir.IRBuilder(function.append_basic_block())
        self.arguments = [Index(builder, argument) for argument in function.args]
        self.extended = precision is Precision.EXTENDED
        self.xp = Pairs(builder) if self.extended else Vectors(builder, precision)
        self.lanes = register_bytes // precision.dtype.itemsize
        self.block = (2, self.lanes) if self.extended else (4, 2 * self.lanes)
        """The rows and columns of a tile whose sums fit the registers together."""

    def finish(self) -> ir.Module:
        self.builder.ret_void()
        return self.module

    def loop(self, start: Index | int, stop: Index | int, step: int = 1) -> Any:
        return loop(self.builder, start, stop, step)

    def scratch(self, count: int) -> Index:
        with self.builder.goto_entry_block():
            memory = self.builder.alloca(ir.ArrayType(self.xp.element, count))
            memory.align = 64
            return Index(self.builder, self.builder.gep(memory, [INDEX(0), INDEX(0)]))

    def read(self, tile: Index, lanes: int, plane: int = AREA) -> Number:
        xp = self.xp
        return xp.join([xp.load(tile + k * plane, lanes) for k in range(xp.planes)])

    def write(self, tile: Index, number: Number, plane: int = AREA) -> None:
        for k, part in enumerate(self.xp.parts(number)):
            self.xp.store(tile + k * plane, part)

    def zero(self, lanes: int) -> Number:
        return self.xp.lift(Vector(self.builder, ir.VectorType(self.xp.element, lanes)(None)))

    @contextmanager
    def sums(
        self, count: int, lanes: int, start: Index | int, stop: Index | int, step: int = 1
    ) -> Iterator[tuple[Index, list[Number]]]:
        """Loop with running sums that start at zero and stay in registers.

        The body replaces the list's items; after the loop they hold the totals.
        """
        before, zero = self.builder.block, self.xp.parts(self.zero(lanes))[0]
        with self.loop(start, stop, step) as counter:
            carried = [
                [zero.holding(self.builder.phi(zero.value.type)) for _ in range(self.xp.planes)]
                for _ in range(count)
            ]
            totals = [self.xp.join(parts) for parts in carried]
            yield counter, totals
            for parts, total in zip(carried, totals, strict=True):
                for part, new in zip(parts, self.xp.parts(total), strict=True):
                    part.value.add_incoming(zero.value, before)
                    part.value.add_incoming(new.value, self.builder.block)


def fill(formula: Formula, precision: Precision, register_bytes: int) -> ir.Module:
    """Emit `fill(rows, columns, gamma, n_features, tile)`, for two panels of points."""
    code = _Routine("fill", "FFFiF", precision, register_bytes)
    xp, (*_, gamma, _, tile) = code.xp, code.arguments
    if formula.kernel.measure is Measure.ANGLE:
        together = code.scratch(AREA)
        _measure(code, lambda x, z: (x - z, x - z), formula.per_feature, tile)
        _measure(code, lambda x, z: (x + z, x + z), formula.per_feature, together)
    elif formula.from_norms:
        _distances_from_norms(code, tile)
    else:
        _measure(code, _FACTORS[formula.kernel.measure], formula.per_feature, tile)

    # Several registers at a time, so that their chains of dependent operations overlap.
    lanes = code.lanes * (2 if code.extended else 4)
    with code.loop(0, AREA, lanes) as at:
        t = code.read(tile + at, lanes)
        if formula.kernel.measure is Measure.ANGLE:
            t = t / (code.read(together + at, lanes) + OPPOSITE)
        elif not formula.per_feature and precision is not Precision.SINGLE:
            t = t * xp.lift(xp.broadcast(gamma, lanes))
        code.write(tile + at, formula.kernel.profile(t, xp))
    return code.finish()


_Factors = Callable[[Number, Number], Sequence[Number]]
_FACTORS: dict[Measure, _Factors] = {
    Measure.SQUARED: lambda x, z: (x - z, x - z),
    Measure.ABSOLUTE: lambda x, z: (abs(x - z),),
    Measure.INNER: lambda x, z: (x, z),
}


def _measure(
    code: _Routine,
    factors: _Factors,
    per_feature: bool,
    tile: Index,
    corner: tuple[Any, Any] | None = None,
) -> None:
    """Emit the sum over features of the product of `factors`, for each entry of the tile.

    Given a corner, it is for the one block of registers that starts there.
    """
    xp, (rows, columns, gamma, n_features, _) = code.xp, code.arguments
    height, lanes = code.block
    top, left = corner or (0, 0)
    bottom, right = (top + height, left + lanes) if corner else (SIDE, SIDE)
    with code.loop(0, n_features, FEATURE_RUN) as first:
        last = (first + FEATURE_RUN).capped(n_features)
        with code.loop(left, right, lanes) as j, code.loop(top, bottom, height) as i:
            with code.sums(height, lanes, first, last) as (k, totals):
                z = xp.lift(xp.load(columns + k * SIDE + j, lanes))
                for r in range(height):
                    x = xp.lift(xp.broadcast(rows + k * SIDE + i + r, lanes))
                    term, *others = factors(x, z)
                    if per_feature:
                        others.insert(0, xp.lift(xp.broadcast(gamma + k, lanes)))
                    for other in others:
                        term = term * other
                    totals[r] = totals[r] + term
            places = [tile + (i + r) * SIDE + j for r in range(height)]
            with code.builder.if_else(first.compare("==", 0)) as (fresh, later):
                with fresh:
                    for place, total in zip(places, totals, strict=True):
                        code.write(place, total)
                with later:
                    for place, total in zip(places, totals, strict=True):
                        code.write(place, code.read(place, lanes) + total)


def _distances_from_norms(code: _Routine, tile: Index) -> None:
    """Emit |x|² + |z|² - 2xz, and take differences again in any block where that cancels."""
    xp, (rows, columns, _, n_features, _) = code.xp, code.arguments
    builder, (height, lanes) = code.builder, code.block
    row_norms, column_norms = code.scratch(SIDE), code.scratch(SIDE)
    for panel, norms in ((rows, row_norms), (columns, column_norms)):
        with code.loop(0, SIDE, 4 * code.lanes) as j:
            with code.sums(1, 4 * code.lanes, 0, n_features, FEATURE_RUN) as (first, totals):
                last = (first + FEATURE_RUN).capped(n_features)
                with code.sums(1, 4 * code.lanes, first, last) as (k, runs):
                    x = xp.load(panel + k * SIDE + j, 4 * code.lanes)
                    runs[0] = runs[0] + x * x
                totals[0] = totals[0] + runs[0]
            xp.store(norms + j, totals[0])

    _measure(code, _FACTORS[Measure.INNER], False, tile)
    with code.loop(0, SIDE, lanes) as j, code.loop(0, SIDE, height) as i:
        sound = []
        for r in range(height):
            place = tile + (i + r) * SIDE + j
            size = xp.broadcast(row_norms + i + r, lanes) + xp.load(column_norms + j, lanes)
            xp.store(place, distance := size - xp.load(place, lanes) * 2.0)
            sound.append(size < distance * CANCELLATION)
        mask = builder.bitcast(reduce(builder.and_, sound), ir.IntType(lanes))
        with builder.if_then(builder.icmp_signed("!=", mask, mask.type(-1)), likely=False):
            _measure(code, _FACTORS[Measure.SQUARED], False, tile, (i, j))


def sweep(precision: Precision, register_bytes: int) -> ir.Module:
    """Emit the loop over a list of tiles; `machine.Sweep` describes its arguments."""
    code = _Routine("sweep", "iIiFFFiFiiFFDD", precision, register_bytes)
    filler, pairs, count, rows, columns, gamma, n_features = code.arguments[:7]
    tiles, stride, n_vectors, row_vectors, column_vectors, row_sums, column_sums = code.arguments[
        7:
    ]
    builder = code.builder
    with code.loop(0, count) as p:
        i, j, mirrored = ((pairs + p * 3 + k).read() for k in range(3))
        tile = tiles + p * stride
        with builder.if_then(filler.compare("!=", 0)):
            panel = n_features * SIDE
            given = [a.value for a in (rows + i * panel, columns + j * panel, gamma, n_features)]
            given.append(tile.value)
            kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
            builder.call(builder.inttoptr(filler.value, kind.as_pointer()), given)
        with builder.if_then(n_vectors.compare(">", 0)), code.loop(0, n_vectors) as v:
            at_i, at_j = (i * n_vectors + v) * SIDE, (j * n_vectors + v) * SIDE
            _times(code, tile, column_vectors + at_j, row_sums + at_i * 2)
            with builder.if_then(mirrored.compare("!=", 0)):
                _transposed_times(code, tile, row_vectors + at_i, column_sums + at_j * 2)
    return code.finish()


def _times(code: _Routine, tile: Index, vector: Index, sums: Index) -> None:
    """Emit sums += tile @ vector. A term meets at most 16 + 2 additions and a product."""
    xp, lanes = code.xp, code.lanes
    height = lanes if code.extended else max(lanes, 8)
    with code.loop(0, SIDE, height) as i:
        with code.sums(height, lanes, 0, SIDE, lanes) as (j, totals):
            v = xp.lift(xp.load(vector + j, lanes))
            for r in range(height):
                totals[r] = totals[r] + code.read(tile + (i + r) * SIDE + j, lanes) * v
        for r in range(0, height, lanes):
            _deposit(code, sums + i + r, _fold(totals[r : r + lanes]), lanes)


def _fold(vectors: list[Number]) -> Number:
    """Return the vector whose lane r is the sum of the lanes of vectors[r], added pairwise."""
    lanes, gap = len(vectors), 1
    while len(vectors) > 1:
        own = [k - gap + lanes if k & gap else k for k in range(lanes)]
        other = [k + gap for k in own]
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [a.shuffle(b, own) + a.shuffle(b, other) for a, b in pairs]
        gap *= 2
    return vectors[0]


def _transposed_times(code: _Routine, tile: Index, vector: Index, sums: Index) -> None:
    """Emit sums += tile.T @ vector. A term meets at most 16 + 3 additions and a product."""
    xp, lanes = code.xp, min(SIDE, code.lanes * (2 if code.extended else 8))
    run = SIDE if xp.precision is Precision.SINGLE else ROW_RUN
    with code.loop(0, SIDE, lanes) as j:
        with code.sums(1, lanes, 0, SIDE, run) as (first, totals):
            with code.sums(1, lanes, first, first + run) as (i, runs):
                v = xp.lift(xp.broadcast(vector + i, lanes))
                runs[0] = runs[0] + code.read(tile + i * SIDE + j, lanes) * v
            totals[0] = totals[0] + runs[0]
        _deposit(code, sums + j, totals[0], lanes)


def _deposit(code: _Routine, sums: Index, number: Number, lanes: int) -> None:
    """Add a tile's result to running sums, whose low parts follow their high parts."""
    xp = code.xp
    high = xp.load(sums, lanes)
    if xp.precision is Precision.SINGLE:
        xp.store(sums, high + high.holding(code.builder.fpext(number.value, high.value.type)))
        return
    total = Pair.of(high, xp.load(sums + SIDE, lanes)) + Pair.of(*xp.parts(number))
    xp.store(sums, total.high)
    xp.store(sums + SIDE, total.low)
