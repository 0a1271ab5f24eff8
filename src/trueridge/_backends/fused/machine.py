"""Turns the emitted routines into machine code for this processor, once a process."""

import ctypes
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from trueridge._arrays import Array
from trueridge._backends.fused import tiles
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


@lru_cache(64)
def _fill(formula: tiles.Formula, precision: Precision) -> _Code:
    return _compile(tiles.fill(formula, precision, Processor.host().register_bytes), "fill")


@lru_cache(len(Precision))
def _sweep(precision: Precision) -> _Code:
    return _compile(tiles.sweep(precision, Processor.host().register_bytes), "sweep")


def aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Return an empty array that starts on a cache line."""
    size = int(np.prod(shape)) * dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


class Sweep:
    """Fills a list of tiles and multiplies by them, serially and without the GIL."""

    def __init__(self, formula: tiles.Formula, precision: Precision, gamma: Array) -> None:
        self.formula, self._precision, self._gamma = formula, precision, gamma
        self._fill = _fill(formula, precision)
        self._code = _sweep(precision)
        self._run = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 14)(self._code.address)

    def fill(self, pairs: Array, rows: Array, columns: Array) -> Array:
        """Return the tiles that `pairs` lists: (row panel, column panel, mirrored) for each."""
        filled = aligned((len(pairs), tiles.SIDE, tiles.SIDE), self._precision.dtype)
        head = (pairs, len(pairs), rows, columns, self._gamma, rows.shape[1])
        self._call(self._fill.address, *head, filled, tiles.AREA, 0, 0, 0, 0, 0)
        return filled

    def multiply(
        self,
        pairs: Array,
        points: tuple[Array, Array],
        vectors: tuple[Array, Array],
        filled: Array | None = None,
    ) -> list[Array]:
        """Return the rows' sums, and from the mirrored tiles the columns' sums.

        `points` and `vectors` hold the rows' panels, then the columns'. Each result has
        shape (panels, vectors, 2, SIDE): high parts, then low. Tiles that are not given
        as `filled` are computed, used and forgotten.
        """
        count = vectors[1].shape[1]
        sums = [np.zeros((len(panels), count, 2, tiles.SIDE)) for panels in points]
        if filled is None:
            fill, store, stride = self._fill.address, aligned((2, tiles.AREA), points[0].dtype), 0
        else:
            fill, store, stride = 0, filled, tiles.AREA
        head = (pairs, len(pairs), *points, self._gamma, points[0].shape[1])
        self._call(fill, *head, store, stride, count, *vectors, *sums)
        return sums

    def _call(self, fill: int, pairs: Array, count: int, *rest: Array | int) -> None:
        if count:
            words = [a.ctypes.data if isinstance(a, np.ndarray) else a for a in rest]
            self._run(fill, pairs.ctypes.data, count, *words)
