"""Turns the emitted routines into machine code for this processor, once a process."""

import ctypes
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from trueridge._arrays import Array
from trueridge._backends.fused.fill import Formula, fill
from trueridge._backends.fused.routine import AREA, SIDE
from trueridge._backends.fused.sweep import sweep
from trueridge._backends.precision import Precision

_COMPILING = threading.Lock()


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


def _compile(module: ir.Module, name: str) -> _Code:
    # The routines are already vectorised and in registers: no optimising pass is needed.
    with _COMPILING:
        target = Processor.host().target()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), target)
        engine.finalize_object()
        return _Code(engine.get_function_address(name), engine)


@lru_cache(256)
def _fill(formula: Formula) -> _Code:
    return _compile(fill(formula, Processor.host().register_bytes), "fill")


@lru_cache(len(Precision))
def _sweep(precision: Precision) -> _Code:
    return _compile(sweep(precision, Processor.host().register_bytes), "sweep")


def aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Return an empty array that starts on a cache line."""
    size = int(np.prod(shape)) * dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


class Sweep:
    """Fills a list of tiles and multiplies by them, serially and without the GIL."""

    def __init__(self, formula: Formula, gamma: float | Array = 1.0) -> None:
        """In single precision, gamma and the formula's stretch are left to the points."""
        self.formula, self.gamma, self._dtype = formula, gamma, formula.precision.dtype
        self._stretched = np.array(gamma * formula.stretch, self._dtype, ndmin=1)
        self._fill, self._code = _fill(formula), _sweep(formula.precision)
        self._run = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 14)(self._code.address)

    def fill(self, pairs: Array, rows: Array, columns: Array) -> Array:
        """Return the tiles that `pairs` lists: (row panel, column panel, mirrored) for each."""
        filled = aligned((len(pairs), SIDE, SIDE), self._dtype)
        head = (pairs, len(pairs), rows, columns, self._stretched, rows.shape[1] * SIDE)
        self._call(self._fill.address, *head, filled, AREA, 0, 0, 0, 0, 0)
        return filled

    def multiply(
        self,
        pairs: Array,
        points: tuple[Array, Array],
        vectors: tuple[Array, Array],
    ) -> list[Array]:
        """Return the rows' sums, and from the mirrored tiles the columns' sums.

        `points` and `vectors` hold the rows' panels, then the columns'. Each result has
        shape (panels, vectors, 2, SIDE): high parts, then low. Each tile is computed, used
        and forgotten.
        """
        count, tile = vectors[1].shape[1], aligned((2, AREA), self._dtype)
        sums = [np.zeros((len(panels), count, 2, SIDE)) for panels in points]
        head = (pairs, len(pairs), *points, self._stretched, points[0].shape[1] * SIDE)
        self._call(self._fill.address, *head, tile, 0, count, *vectors, *sums)
        return sums

    def multiply_filled(
        self, parts: Iterable[tuple[Array, Array]], vectors: tuple[Array, Array]
    ) -> list[Array]:
        """Likewise, given lists of pairs with their tiles."""
        count = vectors[1].shape[1]
        sums = [np.zeros((len(panels), count, 2, SIDE)) for panels in vectors]
        for pairs, tiles in parts:
            self._call(0, pairs, len(pairs), 0, 0, 0, 0, tiles, AREA, count, *vectors, *sums)
        return sums

    def _call(self, filler: int, pairs: Array, count: int, *rest: Array | int) -> None:
        if count:
            words = [a.ctypes.data if isinstance(a, np.ndarray) else a for a in rest]
            self._run(filler, pairs.ctypes.data, count, *words)
