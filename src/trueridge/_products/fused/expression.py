"""Emits the routine that fills a tile of a composed kernel, by calling its terms' own routines.

So each term keeps its quickest formula. A term's routine also applies its factor and adds itself
to the tile, so a weighted sum needs no pass of its own. Each sum or product of the expression is
still one operation, as `combined_error` assumes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from llvmlite import ir

from trueridge._products.fused.routine import AREA, FILL_ARGUMENTS, Output, Routine
from trueridge._products.fused.vectors import INDEX, Index
from trueridge._products.precision import Precision
from trueridge.kernels._arithmetic import Number

SKIPPABLE = 62
"""Each of the first so many terms has a bit in a tile's flags, to say that it is negligible."""

_FLUSH = 2.0**-40
"""Adding and removing this rounds away subnormal singles, which would slow the products."""


@dataclass(frozen=True)
class Leaf:
    """A term, by its place among the terms, times a number, by its place among the numbers."""

    term: int
    factor: int = 0
    """The first of the numbers is always 1."""
    output: Output = Output.SET
    needs_draft: bool = True
    """Whether adding the term to a tile takes a second one, which crowds the cache."""


@dataclass(frozen=True)
class Node:
    """The shape of an expression. Its numbers and its terms' routines are data."""

    kind: Literal["number", "term", "+", "*"]
    operands: tuple["Node", ...] = ()
    """The one with more terms comes first, so that n terms need about log₂ n tiles at once."""
    number: int = 0
    leaf: Leaf | None = None

    def leaves(self) -> Iterator[Leaf]:
        if self.leaf:
            yield self.leaf
        for operand in self.operands:
            yield from operand.leaves()

    def __add__(self, other: "Node") -> "Node":
        first, second = self._ordered(other)
        if second.leaf:
            second = replace(second, leaf=replace(second.leaf, output=Output.ADD))
        return Node("+", (first, second))

    def __mul__(self, other: "Node") -> "Node":
        first, second = self._ordered(other)
        if first.leaf and not first.leaf.factor and second.kind == "number":
            return replace(
                first, leaf=replace(first.leaf, factor=second.number, output=Output.SCALE)
            )
        return Node("*", (first, second))

    def _ordered(self, other: "Node") -> list["Node"]:
        def rank(node: Node) -> tuple[int, bool]:
            return len(list(node.leaves())), bool(node.leaf and node.leaf.needs_draft)

        return sorted((self, other), key=rank, reverse=True)


def expression(subject: tuple[Node, Precision], register_bytes: int) -> ir.Module:
    """Emit a fill whose `gamma` is a table of 64-bit words.

    The first is the address of the numbers. Each term then has three: the address of its routine,
    that of its gamma, and where its part of a panel starts.
    """
    root, precision = subject
    code = Routine(FILL_ARGUMENTS, precision, register_bytes)
    xp = code.xp
    builder = code.builder
    lanes = 2 * code.lanes
    rows, columns, table, result, workspace, flags, _ = code.arguments
    table = replace(table, element=INDEX)
    flags = replace(flags, element=INDEX)
    numbers = table.read(xp.element)

    @cache
    def tile(level: int) -> Index:
        return code.scratch(xp.planes * AREA) if level else result

    def call(leaf: Leaf, place: Index) -> None:
        words = table + (1 + 3 * leaf.term)
        bit = 2 << leaf.term if leaf.term < SKIPPABLE else 0
        with builder.if_else(flags.read().masked(bit).compare("==", 0)) as (needed, negligible):
            with needed:
                gamma = (words + 1).read(xp.element)
                start = (words + 2).read()
                panels = (rows + start, columns + start)
                factor = numbers + leaf.factor
                words.read().call(*panels, gamma, place, workspace, flags, factor)
            with negligible:
                if leaf.output is not Output.ADD:
                    with code.loop(0, AREA, lanes) as at:
                        code.write(place + at, code.zero(lanes))

    def constant(node: Node) -> Number:
        if node.kind == "number":
            return xp.lift(xp.broadcast(numbers + node.number, lanes))
        return apply(node, *map(constant, node.operands))

    def apply(node: Node, first: Number, second: Number) -> Number:
        if node.kind == "+":
            return first + second
        return first * second + _FLUSH - _FLUSH if precision is Precision.SINGLE else first * second

    def compute(node: Node, level: int) -> None:
        """Leave the node's value in the tile of this level. It may overwrite the higher ones."""
        place = tile(level)
        if node.leaf:
            call(node.leaf, place)
            return
        first, second = node.operands
        compute(first, level)
        if second.leaf and second.leaf.output is Output.ADD:
            call(second.leaf, place)
            return
        if varies := any(second.leaves()):
            compute(second, level + 1)
        with code.loop(0, AREA, lanes) as at:
            other = code.read(tile(level + 1) + at, lanes) if varies else constant(second)
            code.write(place + at, apply(node, code.read(place + at, lanes), other))

    compute(root, 0)
    return code.finish()
