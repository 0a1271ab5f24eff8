"""Products with K, its low-rank factor and dense factorisations, on one GPU."""

import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from math import isqrt
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trueridge._arrays import UNIT, Array, Index, Rows, dense, spans
from trueridge._products.cpu import Cpu
from trueridge._products.cuda.expression import ComposedTiles
from trueridge._products.cuda.gpu import Gpu
from trueridge._products.cuda.tiles import Tiles
from trueridge._products.enclosure import Encloser, KernelEncloser, Method
from trueridge._products.fusable import fuses
from trueridge._products.interfaces import Capabilities, DeviceMemory, FunctionProduct, Multiplier
from trueridge._products.lowrank.factor import PartialCholesky
from trueridge._products.lowrank.tall import TallMatrix
from trueridge._products.plain import EVERYTHING, Tiling
from trueridge._products.precision import (
    SUM_ROUNDINGS,
    Precision,
    Storage,
    accumulate,
    column_scales,
)
from trueridge._products.space import coordinates
from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool
from trueridge.kernels import RBF
from trueridge.kernels._base import Kernel, ProfileKernel
from trueridge.kernels._gram import Gram
from trueridge.kernels._measures import Measure
from trueridge.kernels._terms import Term, combined_error, terms_of

LARGEST_EXTENDED = 2**17
"""Only the host has extended precision. On more rows than this, a pass would take it too long."""


def triton_works(gpu: Gpu) -> bool:
    """Tell whether Triton's programs run here. If they should but do not, warn of it."""
    if sys.platform != "linux":  # Triton is made for no other system
        return False
    if failure := _triton_failure(gpu.device):
        warnings.warn(
            "Using PyTorch's tiles, which are slower, because Triton cannot run here. It needs "
            f"a C compiler and Python's headers. The error was: {failure}",
            UserWarning,
            stacklevel=2,
        )
    return not failure


@cache
def _triton_failure(device: torch.device) -> str:
    """Launch one tiny program, since Triton builds its launcher with a C compiler at run time."""
    gpu = Gpu(device, 2**20, 1)
    try:
        from trueridge._products.cuda.launch import TritonTiles

        with gpu.working():
            TritonTiles(RBF(), None, gpu.chunk).block(*[gpu.put(np.zeros((1, 1)))] * 2)
    except Exception as error:  # a missing compiler, header or library each raise their own kind
        return f"{type(error).__name__}: {error}"
    return ""


@dataclass(frozen=True)
class CudaDevice:
    """Uses Triton, if it works, for the distance kernels, and PyTorch for the other profiles.

    Kernels and rows that only NumPy can evaluate are computed and verified on the host.
    """

    cpu: Cpu
    gpu: Gpu
    triton: bool

    @property
    def resources(self) -> Resources:
        return self.cpu.resources

    @property
    def pool(self) -> WorkerPool:
        return self.cpu.pool

    def _own_rows(self, size: int) -> slice:
        """Return the rows of K that this device's products cover."""
        part = self.cpu.partition or EVERYTHING
        return slice(size * part.start // part.step, size * (part.start + 1) // part.step)

    def _uses_triton(self, kernel: ProfileKernel) -> bool:
        return self.triton and kernel.measure in (Measure.SQUARED, Measure.ABSOLUTE)

    def _tiles(
        self, kernel: Kernel, X: Rows, precision: Precision, *, symmetric: bool = False
    ) -> ComposedTiles:
        """With `symmetric`, sums are only between all the points, and prove nothing."""
        terms = [
            (self._term_tiles(term.kernel, term.width(X), precision, symmetric), term.width(X))
            for term in terms_of(kernel)
        ]
        return ComposedTiles(kernel, terms, self.gpu.chunk)

    def _term_tiles(
        self, kernel: ProfileKernel, n_features: int, precision: Precision, symmetric: bool
    ) -> Tiles:
        """In single precision, gamma is left to the points: see `space.coordinates`."""
        weights = np.broadcast_to(kernel.weights(n_features), n_features)
        gamma = None if precision is Precision.SINGLE else self.gpu.put(weights)
        if self._uses_triton(kernel):
            from trueridge._products.cuda.launch import SymmetricTiles, TritonTiles

            return (SymmetricTiles if symmetric else TritonTiles)(kernel, gamma, self.gpu.chunk)
        return Tiles(kernel, gamma, self.gpu.chunk)

    def _put(self, kernel: Kernel, X: Rows, precision: Precision) -> Tensor:
        """Return the points of each term in turn, with one feature a row."""

        def points(term: Term) -> Tensor:
            rows = term.rows(X)
            own = term.kernel
            if own.measure is Measure.OVERLAP:  # the host has no room to fill them all in at once
                parts = spans(rows.shape[0], self.resources.chunk // rows.shape[1] + 1)
                return torch.hstack(
                    [self.gpu.put(dense(rows[i]).T, precision.dtype) for i in parts]
                )
            rows = coordinates(own, rows) if precision is Precision.SINGLE else own.embed(rows)
            return self.gpu.put(rows.T, precision.dtype)

        with self.gpu.working():
            each = [points(term) for term in terms_of(kernel)]
            return torch.vstack(each) if each[1:] else each[0]

    def _entries(self, gram: Gram, precision: Precision) -> Callable[[Index, Index], Tensor]:
        """Return a function that gives blocks of K on the GPU."""
        gpu = self.gpu
        numbers = np.arange(gram.size)
        if _on_gpu(gram):
            tiles = self._tiles(gram.kernel, gram.centres, precision)
            points = self._put(gram.kernel, gram.centres, precision)
            return gpu.working()(
                lambda i, j: tiles.block(gpu.columns(points, i), gpu.columns(points, j))
            )

        def upload(rows: Index, columns: Index) -> Tensor:
            left = numbers[rows]
            right = numbers[columns]
            block = gpu.empty((len(left), len(right)), precision.dtype)
            tiling = replace(
                self.cpu.tiling(gram),
                block=lambda i, j: gram.block(left[i], right[j]),
                shape=(len(left), len(right)),
                partition=None,
            )
            tiling.walk(lambda i, j, tile: block[i, j].copy_(gpu.put(tile)))
            return block

        return upload

    def capabilities(self, gram: Gram) -> Capabilities:
        # A device that is given a part of K, even the whole of it, plans for no far field.
        host = replace(self.cpu, partition=EVERYTHING).capabilities(gram)
        gpu = self.gpu
        terms = terms_of(gram.kernel)
        width = sum(term.width(gram.centres) for term in terms) * _on_gpu(gram)
        held = 3.5 * 8 * gram.size * width  # the rows in two precisions, and two copies
        gpu.require(held, f"Holding {gram.size:,} rows")
        if _on_gpu(gram):
            triton = all(self._uses_triton(term.kernel) for term in terms)
            host = replace(host, engine="triton" if triton else "torch")
        return replace(
            host,
            density=dict.fromkeys(host.density, 1.0),
            storage={Storage[p.name]: gram.size**2 * p.dtype.itemsize for p in host.density},
            memory=DeviceMemory(gpu.memory - gpu.scratch - held),
            speedup=gpu.cores / self.resources.threads,
            over_processor=gpu.cores / self.resources.threads,
            double_cost=gpu.double_cost,
        )

    def store(self, gram: Gram, storage: Storage) -> Gram:
        own = self._own_rows(gram.size)
        entries = self._entries(gram, storage.precision)
        K = self.gpu.empty((own.stop - own.start, gram.size), storage.precision.dtype)
        side = isqrt(self.gpu.chunk)
        for rows in spans(len(K), side):
            for columns in spans(gram.size, side):
                K[rows, columns] = entries(
                    slice(own.start + rows.start, own.start + rows.stop), columns
                )
        return replace(gram, stored=K)

    def product(self, gram: Gram, precision: Precision) -> Multiplier:
        host = self.cpu.product(gram, precision)
        multiply: Callable[[Tensor], Tensor]
        if (K := gram.stored) is not None and K.element_size() == precision.dtype.itemsize:
            multiply = partial(self.gpu.matmul, K)
        elif _on_gpu(gram):
            multiply = self._multiplier(gram, precision, proven=False)
        else:
            return host

        def apply(V: Array) -> Array:
            scale = column_scales(V)
            total = np.zeros(V.shape)
            found = self.gpu.get(multiply(self.gpu.put(V / scale, precision.dtype)))
            total[self._own_rows(len(V))] = (found if found.ndim == 2 else found[0]) * scale
            return total

        return FunctionProduct(apply, host.block)

    def _multiplier(
        self, gram: Gram, precision: Precision, *, proven: bool
    ) -> Callable[[Tensor], Tensor]:
        """Return a function that gives this device's rows of KV, as high parts and low parts."""
        own = self._own_rows(gram.size)
        symmetric = not proven and own == slice(0, gram.size)
        tiles = self._tiles(gram.kernel, gram.centres, precision, symmetric=symmetric)
        points = self._put(gram.kernel, gram.centres, precision)
        return self.gpu.working()(lambda V: tiles.sums(points[:, own], points, V))

    def encloser(self, gram: Gram) -> Encloser:
        if not _on_gpu(gram):
            return self.cpu.encloser(gram)
        multiplier = cache(partial(self._multiplier, gram, Precision.DOUBLE, proven=True))

        def multiply(V: Array) -> Array:
            scale = column_scales(V)
            total = np.zeros((2, *V.shape))
            found = self.gpu.get(multiplier()(self.gpu.put(V / scale)))
            total[:, self._own_rows(len(V))] = found * scale
            return total

        errors = (_error(term, term.width(gram.centres)) for term in terms_of(gram.kernel))
        error = combined_error(gram.kernel, errors) + SUM_ROUNDINGS * UNIT
        methods = [Method(error, multiply, "gpu")]
        finest = self.cpu.methods(gram)[-1]
        if gram.size <= LARGEST_EXTENDED and finest.relative_error < UNIT:
            methods.append(finest)
        return KernelEncloser(gram.magnitude(), methods)

    def factor(
        self, gram: Gram, precision: Precision, scale: Array, rows: slice = EVERYTHING
    ) -> PartialCholesky:
        gpu = self.gpu
        F = TallMatrix(len(scale[rows]), precision, WorkerPool(1), gpu.memory, gpu.chunk, gpu)
        entries = self._entries(gram, precision)
        return PartialCholesky(gram, entries, F, scale, rows, self.pool, self.resources)

    def matrix(self, gram: Gram) -> Array:
        if not _on_gpu(gram):
            return self.cpu.matrix(gram)
        entries = self._entries(gram, Precision.DOUBLE)
        shape = (gram.size, gram.size)
        chunk = min(self.gpu.chunk, self.resources.chunk)
        tiling = Tiling(lambda i, j: self.gpu.get(entries(i, j)), shape, WorkerPool(1), chunk)
        return tiling.filled(lower=True)

    def each(self, job: Callable[[int], Callable[[], Any]], count: int) -> Iterator[Any]:
        return self.cpu.each(job, count)

    def cholesky(self, A: Array) -> bool | None:
        # The GPU needs room for the matrix, its factor, and a temporary copy of PyTorch's.
        if not 0 < 3 * A.nbytes <= self.gpu.free:
            return None
        with self.gpu.working():
            own = torch.from_numpy(A)
            lower, failed = torch.linalg.cholesky_ex(own.to(self.gpu.device))
            own.copy_(lower)
            return not failed

    def evaluate(
        self, kernel: Kernel, Z: Rows, centres: Rows, V: Array, allowance: Array | float = 0.0
    ) -> Array:
        if not fuses(kernel, Z, centres):
            return self.cpu.evaluate(kernel, Z, centres, V)  # each entry is needed only once
        gpu = self.gpu
        result = np.empty((Z.shape[0], V.shape[1]))
        tiles = self._tiles(kernel, Z, Precision.DOUBLE)
        scale = column_scales(V)
        most = min(gpu.memory, self.resources.memory) // (128 * (tiles.width + 2 * V.shape[1])) + 1
        with gpu.working():
            for rows in spans(len(result), most):
                queries = self._put(kernel, Z[rows], Precision.DOUBLE)
                total = gpu.empty((2, queries.shape[1], V.shape[1])).zero_()
                for part in spans(len(V), most):
                    points = self._put(kernel, centres[part], Precision.DOUBLE)
                    accumulate(total, *tiles.sums(queries, points, gpu.put(V[part] / scale)))
                result[rows] = gpu.get(total[0]) * scale
        return result


def _error(term: Term, width: int) -> float:
    roundings = term.kernel.measure.roundings(width)
    return term.kernel.computed_error(roundings, width) + term.chart_error(width)


def _on_gpu(gram: Gram) -> bool:
    return fuses(gram.kernel, gram.centres, gram.centres)
