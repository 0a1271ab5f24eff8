"""The default device: this machine's cores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from trueridge._arrays import UNIT, Array, Index, Rows, dense, read_only, row_width, spans
from trueridge._products.enclosure import Encloser, KernelEncloser, Method
from trueridge._products.far.scope import PROVEN, QUICK, Shape, worthwhile
from trueridge._products.fusable import fuses
from trueridge._products.interfaces import Capabilities, Multiplier
from trueridge._products.lowrank.factor import PartialCholesky
from trueridge._products.lowrank.tall import Arrays, TallMatrix
from trueridge._products.plain import EVERYTHING, Tiling, ValueEncloser
from trueridge._products.precision import SUM_ROUNDINGS, Precision, Storage
from trueridge._system.blas_limits import blas_threads
from trueridge._system.limits import require_room_for_llvm
from trueridge._system.locks import PROCESS_LOCK
from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool
from trueridge.kernels._base import Definiteness, Kernel
from trueridge.kernels._gram import Gram
from trueridge.kernels._terms import terms_of

WORTH_COMPILING = 500_000
"""Entries times (features + 8). Smaller jobs take NumPy a millisecond, and skip LLVM."""

FEW_QUERIES = 2
"""NumPy is done with so many in the time that compiled code needs to pack the centres."""


def _fused(kernel: Kernel, left: Rows, right: Rows, *, at_any_size: bool = False) -> Any:
    """Return the package of compiled products if it suits this job. Only then is LLVM loaded."""
    work = left.shape[0] * right.shape[0] * (left.shape[-1] + 8)
    if (work < WORTH_COMPILING and not at_any_size) or not fuses(kernel, left, right):
        return None
    return with_llvm("fused")


def _fused_for_queries(kernel: Kernel, Z: Rows, centres: Rows) -> Any:
    return _fused(kernel, Z, centres) if Z.shape[0] > FEW_QUERIES else None


def with_llvm(module: str) -> Any:
    with PROCESS_LOCK:
        require_room_for_llvm()
        return import_module(f"trueridge._products.{module}")


@dataclass(frozen=True)
class Cpu:
    """Uses compiled products where the kernel and the rows allow them, and NumPy elsewhere."""

    resources: Resources
    pool: WorkerPool
    partition: slice | None = None
    """On a worker of a cluster, the part `i::count` of K that products and storage cover.

    Devices with equal resources cut K alike, so their parts add up to the whole product, and the
    largest of their enclosures' errors bounds the error of that sum.
    """

    def _compiled(self, gram: Gram, *, at_any_size: bool = False) -> Any:
        fused = _fused(gram.kernel, gram.centres, gram.centres, at_any_size=at_any_size)
        return fused and fused.FusedMatrix(gram, self.pool, self.resources, self.partition)

    def _far(self, gram: Gram, shapes: dict[int, Shape]) -> Any:
        """Return K with a far field if that is quicker than taking every entry, or else None."""
        X = gram.centres
        whole = self.partition is None and gram.stored is None
        if not (whole and (parts := worthwhile(gram.kernel, X, shapes, self.resources))):
            return None
        return with_llvm("far.matrix").FarMatrix(parts, X, shapes, self.pool, self.resources)

    def tiling(self, gram: Gram) -> Tiling:
        """Return K, to be walked in plain tiles."""
        shape = (gram.size, gram.size)
        pool = self.pool if gram.in_memory else self.pool_for(gram.kernel)
        return Tiling(gram.block, shape, pool, self.resources.chunk, gram.width, self.partition)

    def pool_for(self, kernel: Kernel) -> WorkerPool:
        """Return the threads from which a kernel may be called."""
        return self.pool if kernel.thread_safe else WorkerPool(1)

    def capabilities(self, gram: Gram) -> Capabilities:
        if compiled := self._compiled(gram):
            found: Capabilities = compiled.capabilities()
            if far := self._far(gram, QUICK):
                memory = found.host_bytes + far.parts.bytes(gram.size, self.resources)
                pairs = gram.size * QUICK[far.parts.dimensions].break_even
                return replace(found, storage={}, host_bytes=memory, far_pairs=pairs)
            return found
        storable = not (gram.in_memory or self.partition)
        storage = {Storage.DOUBLE: 8.0 * gram.size**2} if storable else {}
        return Capabilities("numpy", {Precision.DOUBLE: 1.0}, storage, gram.nbytes)

    def each(self, job: Callable[[int], Callable[[], Any]], count: int) -> Iterator[Any]:
        with blas_threads(1):
            yield from self.pool.map(lambda i: job(i)(), range(count))

    def store(self, gram: Gram, storage: Storage) -> Gram:
        if compiled := self._compiled(gram):
            return replace(gram, stored=compiled.stored(storage))
        return replace(gram, entries=read_only(self.tiling(gram).filled()))

    def product(self, gram: Gram, precision: Precision) -> Multiplier:
        compiled = self._compiled(gram)
        direct: Multiplier = compiled.product(precision) if compiled else self.tiling(gram)
        if not (far := self._far(gram, QUICK)):
            return direct
        # Near the break-even, skipping negligible tiles may be quicker still. Finding them has a
        # cost of its own, so it is not expected to save more than three quarters.
        density = max(compiled.capabilities().density.get(precision, 1.0), 0.25)
        skips = density * gram.size / 2 < QUICK[far.parts.dimensions].break_even
        return direct if skips else far.product(precision, direct.block)

    def encloser(self, gram: Gram) -> Encloser:
        if gram.definiteness is Definiteness.ASSUMED:
            return ValueEncloser(self.tiling(gram), gram.magnitude())
        direct = KernelEncloser(gram.magnitude(), self.methods(gram))
        far = self._far(gram, PROVEN)
        return far.encloser(direct) if far else direct

    def methods(self, gram: Gram) -> list[Method]:
        """Return the ways to multiply by K with a known error, from the cheapest on."""
        # Only compiled code has the extended precision that angles need, however few the rows.
        on_angles = any(term.chart for term in terms_of(gram.kernel))
        if compiled := self._compiled(gram, at_any_size=on_angles):
            return compiled.methods()
        error = gram.kernel.block_error(gram.centres, gram.width) + SUM_ROUNDINGS * UNIT
        return [Method(error, self.tiling(gram).sums)]

    def factor(
        self, gram: Gram, precision: Precision, scale: Array, rows: slice = EVERYTHING
    ) -> PartialCholesky:
        """Return an empty factor, or only some consecutive rows of it."""
        block = self.product(gram, precision).block
        height = len(scale[rows])
        block(np.s_[:1], np.s_[:1])  # the rows are packed here, and not by each thread
        pool = self.pool_for(gram.kernel)
        resources = self.resources
        F = TallMatrix(height, precision, pool, resources.memory, resources.chunk, Arrays())
        return PartialCholesky(gram, block, F, scale, rows, pool, resources)

    def vecchia(self, gram: Gram, scale: Array, size: int, block: int) -> Any:
        """Return the pattern of a sparse factor of SKS + αI, for a kernel of the far field."""
        pool = self.pool
        chunk = self.resources.chunk
        return with_llvm("lowrank.vecchia").Vecchia(gram, scale, size, block, pool, chunk)

    def matrix(self, gram: Gram, precision: Precision = Precision.DOUBLE) -> Array:
        """The entries are computed in double precision, and then rounded."""
        if compiled := self._compiled(gram):
            return np.asarray(compiled.lower_triangle(precision))
        return self.tiling(gram).filled(lower=True).astype(precision.dtype, copy=False)

    def cholesky(self, A: Array) -> None:
        return None

    def evaluate(
        self, kernel: Kernel, Z: Rows, centres: Rows, V: Array, allowance: Array | float = 0.0
    ) -> Array:
        far = np.any(allowance) and not sparse.issparse(Z)
        if far and (parts := worthwhile(kernel, centres, PROVEN, self.resources, len(Z))):
            given = parts, Z, centres, V, np.broadcast_to(allowance, V.shape[1])
            sums, proven = with_llvm("far.queries").evaluate(*given, self.pool, self.resources)
            if not proven.all():
                sums[~proven] = self.evaluate(kernel, Z[~proven], centres, V)
            return np.asarray(sums)
        if fused := _fused_for_queries(kernel, Z, centres):
            return np.asarray(fused.evaluate(kernel, Z, centres, V, self.pool, self.resources))
        return np.asarray(self.cross_tiling(kernel, Z, centres).sums(V)[0])

    def evaluate_in_cells(
        self, kernel: Kernel, Z: Array, cells: Array, centres: Array, V: Array, members: Any
    ) -> Array:
        """Do what `evaluate` does, but sum for each query over only its own cell's rows.

        `members(cell)` gives their numbers among the centres and in V. The kernel must fuse.
        """
        given = kernel, Z, cells, centres, V, members, self.pool, self.resources
        return np.asarray(with_llvm("fused.cells").evaluate(*given))

    def cross_rows(self, kernel: Kernel, Z: Rows, centres: Rows) -> Callable[[Array], Array]:
        """Return a serial function from row numbers to a new array of k(Z[rows], centres)."""
        if fused := _fused(kernel, Z, centres):
            return fused.cross_rows(kernel, Z, centres)
        block = self.cross_tiling(kernel, Z, centres).block
        return lambda rows: block(rows, np.s_[:])

    def cross_matrix(self, kernel: Kernel, Z: Rows, centres: Rows) -> Array:
        """Return k(Z, centres), with entries that are within the kernel's `block_error`."""
        if not _fused_for_queries(kernel, Z, centres):
            return self.cross_tiling(kernel, Z, centres).filled()
        block = self.cross_rows(kernel, Z, centres)
        K = np.empty((Z.shape[0], centres.shape[0]))

        def fill(rows: slice) -> None:
            K[rows] = block(np.arange(rows.start, rows.stop))

        self.pool.run(fill, spans(len(K), 64))
        return K

    def cross_tiling(self, kernel: Kernel, Z: Rows, centres: Rows) -> Tiling:
        """Return k(Z, centres), to be walked in plain tiles."""
        numbered = centres.ndim == 1  # a precomputed kernel knows its centres by number
        # Dense centres promise the rounding of dense rows, so sparse queries are filled in.
        fill = not numbered and not sparse.issparse(centres)

        def block(rows: Index, columns: Index) -> Array:
            return kernel.block(dense(Z[rows]) if fill else Z[rows], centres[columns])

        width = 1 if numbered else max(row_width(Z), row_width(centres))
        shape = (Z.shape[0], centres.shape[0])
        return Tiling(block, shape, self.pool_for(kernel), self.resources.chunk, width)
