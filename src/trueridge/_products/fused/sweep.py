"""Emits the loop that multiplies by a list of tiles, and by their transposes.

Short sums keep rounding low: the counts here are what `SUM_ROUNDINGS` promises.
"""

from dataclasses import dataclass, fields, replace
from operator import add
from typing import Any

from llvmlite import ir

from trueridge._products.fused.double_double import Pair
from trueridge._products.fused.routine import AREA, SIDE, Routine
from trueridge._products.fused.vectors import INDEX, Index
from trueridge._products.precision import Precision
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


@dataclass(frozen=True)
class Arguments:
    """The one argument of the emitted loop: a structure of 64-bit integers and addresses."""

    tile_list: Any
    """For each tile: its row panel, its column panel and its flags.

    The lowest flag says to multiply by the transpose too. The others are for `fill`.
    """
    tile_count: Any
    tiles: Any
    tile_stride: Any
    """`AREA` if each tile has its own place, and 0 if they all take turns in one."""
    fill: Any = 0
    """The routine that fills a tile, or 0 if the tiles are filled already."""
    rows: Any = 0
    columns: Any = 0
    panel_stride: Any = 0
    gamma: Any = 0
    workspace: Any = 0
    vector_count: Any = 0
    row_vectors: Any = 0
    column_vectors: Any = 0
    row_sums: Any = 0
    column_sums: Any = 0


def _read_arguments(code: Routine) -> Arguments:
    floats = ("tiles", "rows", "columns", "gamma", "workspace", "row_vectors", "column_vectors")
    elements = dict.fromkeys(floats, code.xp.element)
    elements |= {"tile_list": INDEX, "row_sums": ir.DoubleType(), "column_sums": ir.DoubleType()}
    words = replace(code.arguments[0], element=INDEX)
    names = [field.name for field in fields(Arguments)]
    return Arguments(*((words + i).read(elements.get(name)) for i, name in enumerate(names)))


def sweep(precision: Precision, register_bytes: int) -> ir.Module:
    """Emit the loop over a list of tiles."""
    code = Routine(1, precision, register_bytes)
    given = _read_arguments(code)
    builder = code.builder
    flipped = code.scratch(AREA)
    n_vectors = given.vector_count
    stride = given.tile_stride
    with code.loop(0, given.tile_count) as p:
        i, j, flags = (given.tile_list + p * 3 + k for k in range(3))
        i = i.read()
        j = j.read()
        mirrored = flags.read().masked(1)
        tile = given.tiles + p * stride
        with builder.if_then(given.fill.compare("!=", 0)):
            panels = given.rows + i * given.panel_stride, given.columns + j * given.panel_stride
            # A whole kernel's fill never reads the factor, so any address will do for that.
            given.fill.call(*panels, given.gamma, tile, given.workspace, flags, given.gamma)
        top = i * n_vectors * SIDE
        left = j * n_vectors * SIDE
        down = _Side(given.column_vectors + left, given.row_sums + top * 2)
        across = _Side(given.row_vectors + top, given.column_sums + left * 2)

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
    xp = code.xp
    lanes = code.lanes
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
    lanes = len(vectors)
    gap = 1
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
    xp = code.xp
    lanes = min(SIDE, code.lanes * (2 if code.extended else 8 // count))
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
