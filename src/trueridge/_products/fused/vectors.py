"""Vector registers as Python numbers: arithmetic on them emits LLVM instructions.

No fast-math flag is set, so the machine computes what is written, in the order written.
The one liberty is that a product may fuse with the sum that takes it, which only
removes a rounding.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from llvmlite import ir

from trueridge._products.precision import Precision

INDEX = ir.IntType(64)
LANE = ir.IntType(32)
POINTER = ir.PointerType()

EXP2 = {
    5: (
        1.0,
        0.693146978,
        0.240222421,
        0.055507337,
        0.009671513,
        0.001326473,
    ),
    9: (
        1.0000000000000135,
        0.6931471805599462,
        0.2402265069564034,
        0.05550410866465167,
        0.009618129193934313,
        0.0013333558200794592,
        0.0001540343375125101,
        1.5252672924850737e-05,
        1.325964524488711e-06,
        1.0205905413765595e-07,
    ),
    11: (
        1.0,
        0.6931471805599453,
        0.24022650695910097,
        0.0555041086648216,
        0.009618129107606888,
        0.0013333558146416936,
        0.0001540353044173605,
        1.525273382983612e-05,
        1.321544258792169e-06,
        1.0178062445845774e-07,
        7.072585949269223e-09,
        4.4549605981865186e-10,
    ),
}
"""Near-minimax polynomials for 2**f on [-1/2, 1/2], by degree, with the constant term first."""

FULL_DEGREE = {Precision.SINGLE: 5, Precision.DOUBLE: 11}
"""The degrees that are accurate to within the rounding of their arithmetic."""

CUTOFF = {Precision.SINGLE: 32.0, Precision.DOUBLE: 140.0}
"""`decay` is constant past this argument, which keeps slow subnormals out of the sums."""

LOG2_E = 1.4426950408889634

LN_2 = 0.6931471805599453

LOG_TERMS = {Precision.SINGLE: 5, Precision.DOUBLE: 11}
"""So many terms of the series of atanh(s) are accurate to within rounding, for |s| < 0.172."""


def near_exp2(f: Any, degree: int) -> Any:
    """Evaluate `EXP2`. At the highest degree the high terms go in pairs, for a shorter chain."""
    c = EXP2[degree]
    singly = 2 if degree == max(EXP2) else len(c) - 2
    value = f * c[-1] + c[-2]
    square = f * f
    for k in reversed(range(singly, len(c) - 2, 2)):
        value = value * square + (f * c[k + 1] + c[k])
    for coefficient in reversed(c[:singly]):
        value = value * f + coefficient
    return value


def floating(precision: Precision) -> ir.Type:
    return ir.FloatType() if precision is Precision.SINGLE else ir.DoubleType()


def call(builder: ir.IRBuilder, name: str, *arguments: ir.Value) -> ir.Value:
    """Call an elementwise LLVM intrinsic."""
    kind = arguments[0].type
    name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    function = builder.module.globals.get(name) or ir.Function(
        builder.module, ir.FunctionType(kind, [kind] * len(arguments)), name
    )
    return builder.call(function, arguments)


@dataclass(frozen=True)
class Index:
    """An integer known at run time, or a pointer, to which integers add."""

    builder: ir.IRBuilder
    value: ir.Value
    element: ir.Type | None = None
    """What it points to, if it is a pointer."""

    def _operand(self, other: "Index | int") -> ir.Value:
        return other.value if isinstance(other, Index) else INDEX(other)

    def __add__(self, other: "Index | int") -> "Index":
        if self.element is not None:
            moved = self.builder.gep(self.value, [self._operand(other)], source_etype=self.element)
            return Index(self.builder, moved, self.element)
        return Index(self.builder, self.builder.add(self.value, self._operand(other)))

    def __mul__(self, other: "Index | int") -> "Index":
        return Index(self.builder, self.builder.mul(self.value, self._operand(other)))

    def compare(self, relation: str, other: "Index | int") -> ir.Value:
        return self.builder.icmp_signed(relation, self.value, self._operand(other))

    def capped(self, limit: int) -> "Index":
        below = self.compare("<", limit)
        return Index(self.builder, self.builder.select(below, self.value, INDEX(limit)))

    def masked(self, bits: int) -> "Index":
        return Index(self.builder, self.builder.and_(self.value, INDEX(bits)))

    def rounded_down(self, power_of_two: int) -> "Index":
        return self.masked(-power_of_two)

    def prefetch(self) -> None:
        """Ask for the line at this address, which need not be valid, in the second-level cache."""
        kind = ir.FunctionType(ir.VoidType(), [self.value.type, LANE, LANE, LANE])
        function = self.builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        self.builder.call(function, [self.value, LANE(0), LANE(2), LANE(1)])

    def read(self, element: ir.Type | None = None) -> "Index":
        """Load an integer, or a pointer to the given type."""
        kind = INDEX if element is None else POINTER
        return Index(self.builder, self.builder.load(self.value, typ=kind), element)

    def call(self, *pointers: "Index") -> None:
        """Call the routine at this address."""
        # llvmlite asks the callee for its signature, which an opaque pointer does not carry.
        signature = ir.FunctionType(ir.VoidType(), [POINTER] * len(pointers))
        address = self.builder.inttoptr(self.value, POINTER)
        callee = SimpleNamespace(function_type=signature, get_reference=address.get_reference)
        self.builder.call(callee, [pointer.value for pointer in pointers])


@contextmanager
def loop(
    builder: ir.IRBuilder, start: Index | int, stop: Index | int, step: int = 1
) -> Iterator[Index]:
    """Emit `for i in range(start, stop, step)` around the code emitted inside. Not empty."""
    before = builder.block
    body = builder.append_basic_block("loop")
    builder.branch(body)
    builder.position_at_end(body)
    counter = Index(builder, builder.phi(INDEX))
    counter.value.add_incoming(start.value if isinstance(start, Index) else INDEX(start), before)
    yield counter
    following = counter + step
    counter.value.add_incoming(following.value, builder.block)
    after = builder.append_basic_block("after")
    builder.cbranch(following.compare("<", stop), body, after)
    builder.position_at_end(after)


@dataclass(frozen=True)
class Vector:
    """Floating-point lanes; LLVM spreads them over as many registers as they need."""

    builder: ir.IRBuilder
    value: ir.Value
    flags: tuple[str, ...] = ("contract",)

    def like(self, other: "Vector | float") -> "Vector":
        if isinstance(other, Vector):
            return other
        return self.holding(self.value.type([float(other)] * self.value.type.count))

    def holding(self, value: ir.Value) -> "Vector":
        return Vector(self.builder, value, self.flags)

    def _apply(self, emit: Callable[..., ir.Value], other: "Vector | float") -> "Vector":
        return self.holding(emit(self.value, self.like(other).value, flags=self.flags))

    def __add__(self, other: "Vector | float") -> "Vector":
        return self._apply(self.builder.fadd, other)

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self._apply(self.builder.fsub, other)

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._apply(self.builder.fmul, other)

    def __truediv__(self, other: "Vector | float") -> "Vector":
        if isinstance(other, Vector):
            return self._apply(self.builder.fdiv, other)
        return self * (1 / other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> "Vector":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Vector":
        return self.like(other) / self

    def __neg__(self) -> "Vector":
        return self.holding(self.builder.fneg(self.value))

    def __abs__(self) -> "Vector":
        return self.holding(call(self.builder, "fabs", self.value))

    def __lt__(self, other: "Vector | float") -> ir.Value:
        return self.builder.fcmp_ordered("<", self.value, self.like(other).value)

    def __gt__(self, other: "Vector | float") -> ir.Value:
        return self.builder.fcmp_ordered(">", self.value, self.like(other).value)

    def shuffle(self, other: "Vector", lanes: Sequence[int]) -> "Vector":
        """Pick lanes from this vector followed by the other."""
        mask = ir.VectorType(LANE, len(lanes))(list(lanes))
        return self.holding(self.builder.shuffle_vector(self.value, other.value, mask))


class Vectors:
    """Loads, stores and the `Arithmetic` of kernel profiles, in single or double precision."""

    planes = 1
    """How many floats make a number."""

    def __init__(self, builder: ir.IRBuilder, precision: Precision) -> None:
        self.builder = builder
        self.precision = precision
        self.element = floating(precision)

    def lift(self, x: Vector) -> Any:
        """Take plain floats, such as inputs, as numbers of this arithmetic."""
        return x

    def parts(self, x: Any) -> tuple[Vector, ...]:
        """Return the floats whose sum is the number."""
        return (x,)

    def join(self, parts: Sequence[Vector]) -> Any:
        return parts[0]

    def load(self, pointer: Index, lanes: int) -> Vector:
        kind = ir.VectorType(pointer.element, lanes)
        return Vector(self.builder, self.builder.load(pointer.value, align=4, typ=kind))

    def store(self, pointer: Index, x: Vector) -> None:
        self.builder.store(x.value, pointer.value, align=4)

    def broadcast(self, pointer: Index, lanes: int) -> Vector:
        one = self.load(pointer, 1)
        return one.shuffle(one, [0] * lanes)

    def sqrt(self, x: Vector) -> Vector:
        return x.holding(call(self.builder, "sqrt", x.value))

    def where(self, condition: ir.Value, yes: Vector | float, no: Vector | float) -> Vector:
        model = Vector(self.builder, ir.VectorType(self.element, condition.type.count)(None))
        chosen = self.builder.select(condition, model.like(yes).value, model.like(no).value)
        return (yes if isinstance(yes, Vector) else model).holding(chosen)

    def minimum(self, x: Vector, limit: Vector | float) -> Vector:
        return self.where(x < limit, x, limit)

    def maximum(self, x: Vector, limit: float) -> Vector:
        return self.where(x > limit, x, limit)

    def decay(self, t: Vector) -> Vector:
        return self.negative_exp2(t * LOG2_E)

    def negative_exp2(self, t: Vector) -> Vector:
        """Return 2**-t, for t >= 0."""
        t = self.minimum(t, CUTOFF[self.precision] * LOG2_E)
        shifted = self.rounder - t
        fraction = (self.rounder - shifted) - t
        return self.scaled(near_exp2(fraction, FULL_DEGREE[self.precision]), shifted)

    def exp2(self, x: Vector, degree: int) -> Vector:
        """Return 2**x as 2**n · 2**f, with n whole and |f| <= 1/2. It must be a normal number."""
        shifted = x + self.rounder
        return self.scaled(near_exp2(x - (shifted - self.rounder), degree), shifted)

    def log1p(self, x: Vector) -> Vector:
        """Write 1 + x as 2**n·(1 + f), with 1 + f from √½ to √2, and sum 2·atanh(f/(2 + f)).

        Where n is 0, f is x itself. Elsewhere the result is over 0.34, so that rounding 1 + x costs
        it 3 unit roundoffs. The series costs 5, the multiple of log 2 another 4, and the sum 1.
        """
        builder = self.builder
        whole = x + 1.0
        bits = self._bits(whole)
        shift = bits.type([self._fraction_bits] * bits.type.count)
        power = builder.ashr(builder.sub(bits, self._bits(x.like(0.5**0.5))), shift)
        reduced = builder.bitcast(builder.sub(bits, builder.shl(power, shift)), x.value.type)
        shifted = builder.add(power, self._bits(x.like(self.rounder)))
        n = x.holding(builder.bitcast(shifted, x.value.type)) - self.rounder
        f = self.where(n > 0.0, x.holding(reduced) - 1.0, x)
        s = f / (f + 2.0)
        square = s * s
        series = x.like(0.0)
        for k in reversed(range(LOG_TERMS[self.precision])):
            series = series * square + 2 / (2 * k + 1)
        return n * LN_2 + s * series

    def _bits(self, x: Vector) -> ir.Value:
        whole = ir.IntType(8 * self.precision.dtype.itemsize)
        return self.builder.bitcast(x.value, ir.VectorType(whole, x.value.type.count))

    @property
    def _fraction_bits(self) -> int:
        return 23 if self.precision is Precision.SINGLE else 52

    @property
    def rounder(self) -> float:
        """Adding this rounds to a whole number, which is left in the sum's lowest bits."""
        return 1.5 * 2.0**self._fraction_bits

    def scaled(self, x: Vector, shifted: Vector) -> Vector:
        """Return x · 2**n, where `shifted` is n + `rounder`, by adding n to x's exponent."""
        builder = self.builder
        bits = self._bits(shifted)
        n = builder.shl(bits, bits.type([self._fraction_bits] * bits.type.count))
        return x.holding(builder.bitcast(builder.add(self._bits(x), n), x.value.type))
