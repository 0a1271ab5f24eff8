"""Emits the loop that multiplies by a list of tiles, and by their transposes.

Short sums keep rounding low: the counts here are what `SUM_ROUNDINGS` promises.
"""

from dataclasses import dataclass
from operator import add

from llvmlite import ir

from trueridge._backends.fused.pairs import Pair
from trueridge._backends.fused.routine import AREA, SIDE, Routine
from trueridge._backends.fused.vectors import Index
from trueridge._backends.precision import Precision
from trueridge.kernels._arithmetic import Number

ROW_RUN = 16
"""The rows of a tile are summed in runs of this many, and then the runs."""


GROUP = 4
"""The vectors whose sums fit the registers together."""


@dataclass(frozen=True)
class _Side:
    """One panel of the vectors, and the panel of running sums that a tile takes it to."""

    vectors: Index
    sums: Index

    def after(self, count: Index | int) -> "_Side":
        return _Side(self.vectors + count * SIDE, self.sums + count * (2 * SIDE))


def sweep(precision: Precision, register_bytes: int) -> ir.Module:
    """Emit the loop over a list of tiles; `machine.Sweep` describes its arguments."""
    code = Routine("sweep", "iIiFFFiFiiFFDD", precision, register_bytes)
    filler, pairs, count, rows, columns, gamma, panel, tiles, stride = code.arguments[:9]
    n_vectors, row_vectors, column_vectors, row_sums, column_sums = code.arguments[9:]
    builder, flipped = code.builder, code.scratch(AREA)
    with code.loop(0, count) as p:
        i, j, mirrored = ((pairs + p * 3 + k).read() for k in range(3))
        tile = tiles + p * stride
        with builder.if_then(filler.compare("!=", 0)):
            given = [a.value for a in (rows + i * panel, columns + j * panel, gamma, tile)]
            kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
            builder.call(builder.inttoptr(filler.value, kind.as_pointer()), given)
        down = _Side(column_vectors + j * n_vectors * SIDE, row_sums + i * n_vectors * (2 * SIDE))
        across = _Side(row_vectors + i * n_vectors * SIDE, column_sums + j * n_vectors * (2 * SIDE))

        # Vectors go in groups, which share their reads of the tile, and the rest one by one.
        grouped = n_vectors.rounded_down(GROUP) * int(not code.extended)
        with builder.if_then(grouped.compare(">", 0)):
            _transpose(code, tile, flipped)
            with code.loop(0, grouped, GROUP) as v:
                # Meanwhile a stored K's next tile comes from memory, half for each group.
                ahead = tile + stride + v.capped(GROUP) * (AREA // (2 * GROUP))
                _transposed_times(code, flipped, down.after(v), GROUP, ahead)
                with builder.if_then(mirrored.compare("!=", 0)):
                    _transposed_times(code, tile, across.after(v), GROUP, ahead + AREA // 4)
        with builder.if_then(grouped.compare("<", n_vectors)), code.loop(grouped, n_vectors) as v:
            _times(code, tile, down.after(v))
            with builder.if_then(mirrored.compare("!=", 0)):
                _transposed_times(code, tile, across.after(v), 1)
    return code.finish()


def _times(code: Routine, tile: Index, side: _Side) -> None:
    """Emit sums += tile @ vector. A term meets at most 16 + 2 additions and a product."""
    xp, lanes = code.xp, code.lanes
    height = lanes if code.extended else max(lanes, 8)
    with code.loop(0, SIDE, height) as i:
        with code.sums(height, lanes, 0, SIDE, lanes) as (j, totals):
            v = xp.lift(xp.load(side.vectors + j, lanes))
            for r in range(height):
                totals[r] = totals[r] + code.read(tile + (i + r) * SIDE + j, lanes) * v
        for r in range(0, height, lanes):
            _deposit(code, side.sums + i + r, _fold(totals[r : r + lanes]), lanes)


def _exchanged(a: Number, b: Number, lanes: int, gap: int) -> tuple[Number, Number]:
    """Swap a's lanes whose number has the bit `gap` with b's lanes whose number lacks it."""
    own = [k - gap + lanes if k & gap else k for k in range(lanes)]
    return a.shuffle(b, own), a.shuffle(b, [k + gap for k in own])


def _fold(vectors: list[Number]) -> Number:
    """Return the vector whose lane r is the sum of the lanes of vectors[r], added pairwise."""
    lanes, gap = len(vectors), 1
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [add(*_exchanged(a, b, lanes, gap)) for a, b in pairs]
        gap *= 2
    return vectors[0]


def _transpose(code: Routine, tile: Index, flipped: Index) -> None:
    lanes = code.lanes
    with code.loop(0, SIDE, lanes) as i, code.loop(0, SIDE, lanes) as j:
        rows = [code.xp.load(tile + (i + r) * SIDE + j, lanes) for r in range(lanes)]
        for gap in (2**bit for bit in range(lanes.bit_length() - 1)):
            for r in (r for r in range(lanes) if not r & gap):
                rows[r], rows[r + gap] = _exchanged(rows[r], rows[r + gap], lanes, gap)
        for r, row in enumerate(rows):
            code.xp.store(flipped + (j + r) * SIDE + i, row)


def _transposed_times(
    code: Routine, tile: Index, side: _Side, count: int, ahead: Index | None = None
) -> None:
    """Emit sums += tile.T @ vector, for so many vectors. Fetch a quarter tile from `ahead`.

    A term meets at most 16 + 3 additions and a product.
    """
    xp, lanes = code.xp, min(SIDE, code.lanes * (2 if code.extended else 8 // count))
    run = SIDE if xp.precision is Precision.SINGLE else ROW_RUN
    with code.loop(0, SIDE, lanes) as j:
        with code.sums(count, lanes, 0, SIDE, run) as (first, totals):
            with code.sums(count, lanes, first, first + run, 2) as (i, runs):
                if ahead:
                    (ahead + j * (SIDE // 4) + i * (lanes // 4)).prefetch()
                for row in (i, i + 1):
                    entries = code.read(tile + row * SIDE + j, lanes)
                    for k in range(count):
                        v = xp.lift(xp.broadcast(side.after(k).vectors + row, lanes))
                        runs[k] = runs[k] + entries * v
            totals[:] = map(add, totals, runs)
        for k, total in enumerate(totals):
            _deposit(code, side.after(k).sums + j, total, lanes)


def _deposit(code: Routine, sums: Index, number: Number, lanes: int) -> None:
    """Add a tile's result to running sums, whose low parts follow their high parts."""
    xp = code.xp
    high = xp.load(sums, lanes)
    if xp.precision is Precision.SINGLE:
        xp.store(sums, high + high.holding(code.builder.fpext(number.value, high.value.type)))
        return
    total = Pair.of(high, xp.load(sums + SIDE, lanes)) + Pair.of(*xp.parts(number))
    xp.store(sums, total.high)
    xp.store(sums + SIDE, total.low)
