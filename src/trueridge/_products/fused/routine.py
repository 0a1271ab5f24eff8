"""The scaffolding of an emitted routine, and the layout that all of them share.

Points are packed in panels of `SIDE`, feature by feature, and so are vectors, column by
column. A tile is K between two panels; it fits the first-level cache.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any

from llvmlite import ir

from trueridge._products.fused.double_double import DoubleDoubles
from trueridge._products.fused.vectors import POINTER, Index, Vector, Vectors, floating, loop
from trueridge._products.precision import Precision
from trueridge.kernels._arithmetic import Number

SIDE = 64
AREA = SIDE * SIDE

FILL_ARGUMENTS = 7
"""A fill takes two panels, gamma, the tile, a workspace, the tile's flags and a factor."""

ENTRY = "routine"
"""The name of the one function in each module."""


class Output(Enum):
    """What a fill does with the entries of its term."""

    SET = auto()
    SCALE = auto()
    """It multiplies them by its factor."""
    ADD = auto()
    """It multiplies them by its factor, and adds them to what the tile holds."""


class Routine:
    """A function under construction, and the register shapes that suit the processor."""

    def __init__(self, pointers: int, precision: Precision, register_bytes: int) -> None:
        """The function takes so many pointers, to numbers of the given precision."""
        self.module = ir.Module()
        signature = ir.FunctionType(ir.VoidType(), [POINTER] * pointers)
        function = ir.Function(self.module, signature, ENTRY)
        self.builder = builder = ir.IRBuilder(function.append_basic_block())
        self.arguments = [Index(builder, pointer, floating(precision)) for pointer in function.args]
        self.extended = precision is Precision.EXTENDED
        self.xp = DoubleDoubles(builder) if self.extended else Vectors(builder, precision)
        self.lanes = register_bytes // precision.dtype.itemsize
        self.line = 64 // precision.dtype.itemsize
        """The numbers in a cache line."""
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
            memory.type = POINTER
            return Index(self.builder, memory, self.xp.element)

    def read(self, tile: Index, lanes: int) -> Number:
        xp = self.xp
        return xp.join([xp.load(tile + k * AREA, lanes) for k in range(xp.planes)])

    def write(self, tile: Index, number: Number) -> None:
        for k, part in enumerate(self.xp.parts(number)):
            self.xp.store(tile + k * AREA, part)

    def deliver(self, output: Output, place: Index, entries: Number, lanes: int) -> None:
        """Put some of a fill's finished entries into its tile."""
        if output is not Output.SET:
            entries = entries * self.xp.lift(self.xp.broadcast(self.arguments[-1], lanes))
        self.write(place, self.read(place, lanes) + entries if output is Output.ADD else entries)

    def zero(self, lanes: int) -> Number:
        return self.xp.lift(Vector(self.builder, ir.VectorType(self.xp.element, lanes)(None)))

    def block_of(self, tile: Index, i: Index, j: Index) -> list[Index]:
        """Return where each row of a block of registers starts."""
        corner = tile + i * SIDE + j
        return [corner + r * SIDE for r in range(self.block[0])]

    @contextmanager
    def sums(
        self, count: int, lanes: int, start: Index | int, stop: Index | int, step: int = 1
    ) -> Iterator[tuple[Index, list[Number]]]:
        """Loop with running sums that start at zero and stay in registers.

        The body replaces the list's items; after the loop they hold the totals.
        """
        before = self.builder.block
        zero = self.xp.parts(self.zero(lanes))[0]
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
