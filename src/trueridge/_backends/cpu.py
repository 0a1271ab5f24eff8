"""The default back end: this machine's cores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from trueridge._arrays import Array, Rows, dense
from trueridge._backends.operator import DivisibleOperator
from trueridge._backends.precision import Precision
from trueridge._backends.resources import Resources
from trueridge._backends.threads import Workers
from trueridge._backends.tiled import TiledOperator, Tiling, row_width, workers_for
from trueridge.kernels._base import Kernel, ProfileKernel
from trueridge.kernels._custom import Precomputed

WORTH_COMPILING = 500_000
"""Entries times (features + 8). Smaller jobs take NumPy a millisecond, and skip LLVM."""


def fuses(kernel: ProfileKernel, left: Rows, right: Rows) -> bool:
    if sparse.issparse(left) or sparse.issparse(right):
        return False
    return kernel.fuses(left) and (left is right or kernel.fuses(right))


def _worth_compiling(left: int, right: int, features: int) -> bool:
    return left * right * (features + 8) >= WORTH_COMPILING


@dataclass(frozen=True)
class Cpu:
    """Fused products where the kernel and the rows allow them, and NumPy tiles elsewhere."""

    resources: Resources
    workers: Workers

    def operator(self, kernel: Kernel, X: Rows, rows: Array) -> DivisibleOperator:
        large = _worth_compiling(len(rows), len(rows), X.shape[1])
        if large and isinstance(kernel, ProfileKernel) and fuses(kernel, X, X):
            from trueridge._backends.fused.operator import FusedOperator

            return FusedOperator(kernel, X[rows], self.workers, self.resources)
        return TiledOperator(kernel, X, rows, self.workers, self.resources)

    def evaluate(self, kernel: Kernel, Z: Rows, centres: Rows, V: Array) -> Array:
        large = _worth_compiling(Z.shape[0], len(V), Z.shape[1])
        if large and isinstance(kernel, ProfileKernel) and fuses(kernel, Z, centres):
            from trueridge._backends.fused.evaluate import evaluate

            return evaluate(kernel, Z, centres, V, self.workers, self.resources)
        return np.asarray(self.tiling(kernel, Z, centres).sums(V)[0])

    def against(self, kernel: Kernel, Z: Rows, centres: Rows) -> Callable[[Array], Array]:
        """Return a serial function from row numbers to a new array of k(Z[rows], centres)."""
        large = _worth_compiling(Z.shape[0], centres.shape[0], Z.shape[1])
        if not (large and isinstance(kernel, ProfileKernel) and fuses(kernel, Z, centres)):
            block = self.tiling(kernel, Z, centres).block
            return lambda rows: block(rows, np.s_[:])
        from trueridge._backends.fused.panels import Points, pack, sweep_for

        double = Precision.DOUBLE
        sweep = sweep_for(kernel, Z, double)

        def points(X: Array) -> Points:
            return Points(pack(kernel.embed(X), double), len(X), sweep)

        columns = points(centres)
        return lambda rows: points(Z[rows]).against(columns)

    def tiling(self, kernel: Kernel, Z: Rows, centres: Rows) -> Tiling:
        """Return k(Z, centres), to be walked in tiles."""
        indexed = isinstance(kernel, Precomputed)
        # Dense centres promise the rounding of dense rows, so sparse queries are filled in.
        fill = not indexed and not sparse.issparse(centres)

        def block(rows: Array | slice, columns: Array | slice) -> Array:
            return kernel.block(dense(Z[rows]) if fill else Z[rows], centres[columns])

        width = 1 if indexed else max(row_width(Z), row_width(centres))
        shape = (Z.shape[0], centres.shape[0])
        return Tiling(block, shape, workers_for(kernel, self.workers), self.resources.piece, width)
