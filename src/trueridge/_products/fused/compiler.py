"""Turns the emitted routines into machine code for this processor, once a process."""

import ctypes
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from trueridge._arrays import Array
from trueridge._products.fused.expression import Node, expression
from trueridge._products.fused.fill import Formula, fill
from trueridge._products.fused.routine import AREA, ENTRY, SIDE
from trueridge._products.fused.sweep import Arguments, sweep
from trueridge._products.precision import Precision
from trueridge._system.locks import PROCESS_LOCK


@dataclass(frozen=True)
class Processor:
    """What LLVM needs to know of the machine that will run the code."""

    triple: str
    name: str
    features: str

    @staticmethod
    @lru_cache(1)
    def host() -> "Processor":
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        try:
            features = llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot list them on every system; the name implies them
            features = ""
        return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)

    @property
    def register_bytes(self) -> int:
        """The vector width to emit. Narrower machines take two registers for a vector."""
        return 64 if "+avx512f" in self.features else 32

    def target(self) -> llvm.TargetMachine:
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.name, self.features, opt=2, jit=True)


@dataclass(frozen=True)
class _Code:
    address: int
    engine: Any
    """Owns the memory at `address`."""


@lru_cache(256)
def _compiled(emit: Callable[[Any, int], ir.Module], subject: Hashable) -> _Code:
    """Compile a routine. The cache goes by the formula's value, which includes its kernel's."""
    # The routines are already vectorised and in registers, so no optimising pass is needed.
    host = Processor.host()
    module = llvm.parse_assembly(str(emit(subject, host.register_bytes)))
    engine = llvm.create_mcjit_compiler(module, host.target())
    engine.finalize_object()
    return _Code(engine.get_function_address(ENTRY), engine)


def aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Return an empty array that starts on a cache line."""
    size = int(np.prod(shape)) * dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


class Sweep:
    """Goes through a list of tiles, serially and without the GIL.

    A list has a row (row panel, column panel, flags) for each tile. Products return the rows'
    sums, and from the mirrored tiles the columns' sums. Each has shape (panels, vectors, 2, SIDE),
    with high parts and then low parts. Pairs of arrays hold the rows' panels, then the columns'.
    """

    def __init__(self, precision: Precision) -> None:
        with PROCESS_LOCK:
            self._code = _compiled(sweep, precision)
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._code.address)

    def multiply_filled(
        self, parts: Iterable[tuple[Array, Array]], vectors: tuple[Array, Array]
    ) -> list[Array]:
        """Multiply by tiles that are in memory, given as lists with their entries."""
        sums, product = self._product(vectors, vectors)
        for listed, tiles in parts:
            self._run(Arguments(listed, len(listed), tiles, AREA, **product))
        return sums

    @staticmethod
    def _product(
        sides: tuple[Array, Array], vectors: tuple[Array, Array]
    ) -> tuple[list[Array], dict[str, Any]]:
        count = vectors[1].shape[1]
        sums = [np.zeros((len(panels), count, 2, SIDE)) for panels in sides]
        names = "row_vectors", "column_vectors", "row_sums", "column_sums"
        return sums, dict(zip(names, (*vectors, *sums), strict=True), vector_count=count)

    def _run(self, arguments: Arguments) -> None:
        if arguments.tile_count:
            words = [x if isinstance(x, int) else x.ctypes.data for x in vars(arguments).values()]
            self._function((ctypes.c_int64 * len(words))(*words))


@dataclass(frozen=True)
class Fill:
    """A routine that fills a tile, and the array that it is given as `gamma`."""

    code: _Code
    gamma: Array
    owned: tuple[object, ...] = ()
    """Whatever that array points to, which must live as long as it does."""

    @staticmethod
    def of(formula: Formula, gamma: float | Array) -> "Fill":
        scaled = np.array(gamma * formula.gamma_factor, formula.precision.dtype, ndmin=1)
        with PROCESS_LOCK:
            return Fill(_compiled(fill, formula), scaled)

    @staticmethod
    def composed(
        root: Node,
        precision: Precision,
        numbers: Sequence[float],
        terms: Sequence["Fill"],
        starts: Sequence[int],
    ) -> "Fill":
        """Return the fill of an expression, with the table that `expression` describes."""
        values = np.array(numbers, precision.dtype)
        table = [values.ctypes.data]
        for term, start in zip(terms, starts, strict=True):
            table += [term.code.address, term.gamma.ctypes.data, start]
        with PROCESS_LOCK:
            code = _compiled(expression, (root, precision))
        return Fill(code, np.array(table, np.uint64), (values, *terms))


class KernelSweep(Sweep):
    """A sweep that computes its tiles. Each call gives the fill a workspace of so many zeros."""

    def __init__(self, precision: Precision, fill: Fill, workspace: int) -> None:
        super().__init__(precision)
        self.precision = precision
        self._dtype = precision.dtype
        self._fill = fill
        self._workspace = workspace

    def fill(self, listed: Array, points: tuple[Array, Array]) -> Array:
        """Return the entries of the listed tiles."""
        tiles = aligned((len(listed), SIDE, SIDE), self._dtype)
        self._run(Arguments(listed, len(listed), tiles, AREA, **self._filling(*points)))
        return tiles

    def multiply(
        self, listed: Array, points: tuple[Array, Array], vectors: tuple[Array, Array]
    ) -> list[Array]:
        """Compute each tile, multiply by it, and forget it."""
        sums, product = self._product(points, vectors)
        tile = aligned((2, AREA), self._dtype)
        self._run(Arguments(listed, len(listed), tile, 0, **self._filling(*points), **product))
        return sums

    def _filling(self, rows: Array, columns: Array) -> dict[str, Any]:
        panels = {"rows": rows, "columns": columns, "panel_stride": rows.shape[1] * SIDE}
        filling = {"fill": self._fill.code.address, "gamma": self._fill.gamma, **panels}
        if self._workspace:
            filling["workspace"] = zeros = aligned((self._workspace,), self._dtype)
            zeros[:] = 0.0
        return filling
