"""Factorises a small matrix and inverts the factor, in one call. No bound rests on it.

Let A = UᵀU and L = Uᵀ. Then LU = A and LW = I, so one forward substitution gives both U and the
inverse W of L. Each is held in panels of two registers' width, and is solved panel by panel.
"""

import ctypes

import numpy as np
from llvmlite import ir

from trueridge._arrays import Array
from trueridge._products.fused.compiler import Processor, _compiled, aligned
from trueridge._products.fused.routine import Routine
from trueridge._products.fused.vectors import INDEX, Index
from trueridge._products.precision import Precision
from trueridge._system.locks import PROCESS_LOCK


def inverse_root(A: Array) -> Array | None:
    """Return the lower triangular W with WᵀW = A⁻¹, or None if A is not positive definite.

    Only the lower triangle of A matters. W has the precision of A.
    """
    with PROCESS_LOCK:
        code = _compiled(_routine, Precision.SINGLE if A.itemsize == 4 else Precision.DOUBLE)
    n = len(A)
    width = 2 * Processor.host().register_bytes // A.itemsize
    size = -(-n // width) * width
    U = _identity(size, width, A.dtype)
    W = _identity(size, width, A.dtype)
    whole, rest = divmod(n, width)
    U[:whole, 1 : n + 1] = A[: n - rest].reshape(whole, width, n).swapaxes(1, 2)
    U[whole:, 1 : n + 1, :rest] = A[n - rest :].T
    scales = np.empty(size, A.dtype)
    sizes = np.array([size], np.int64)
    pointers = [ctypes.c_void_p(each.ctypes.data) for each in (sizes, U, W, scales)]
    ctypes.CFUNCTYPE(None)(code.address)(*pointers)
    del U
    if not np.all((scales > 0) & (scales < np.inf)):
        return None
    return W[:, 1 : n + 1].swapaxes(0, 1).reshape(n, size)[:, :n]


def _identity(size: int, width: int, dtype: np.dtype) -> Array:
    """Return it in panels. Each begins with an extra row of zeros, so that no sum is empty."""
    panels = aligned((size // width, 1 + size, width), dtype)
    panels.fill(0.0)
    rows = np.arange(size)
    panels[rows // width, 1 + rows, rows % width] = 1.0
    return panels


def _routine(precision: Precision, register_bytes: int) -> ir.Module:
    code = Routine(4, precision, register_bytes)
    xp = code.xp
    sizes, U, W, scales = code.arguments
    size = Index(code.builder, sizes.value, INDEX).read()
    width = 2 * code.lanes
    height = register_bytes // 8  # The sums of so many rows take half of the registers.

    def panel_of(matrix: Index, column: Index) -> Index:
        return matrix + column.rounded_down(width) * (size + 1) + width

    def substitute(matrix: Index, i: Index, j: Index, first: Index | int) -> None:
        """Solve the rows from i, in the panel from column j, which is 0 above its `first` row."""
        panel = panel_of(matrix, j)
        L = panel_of(U, i) + i.masked(width - 1)  # L[i + r, k] lies at k·width + r
        with code.sums(height, width, first + -1, i) as (k, sums):
            solved = xp.load(panel + k * width, width)
            for r in range(height):
                sums[r] = sums[r] + xp.broadcast(L + k * width + r, width) * solved
        for r in range(height):
            place = panel + (i + r) * width
            of_row = L + (i + r) * width
            row = xp.load(place, width) - sums[r]
            if matrix is U:
                with code.builder.if_then(i.compare(">=", j)):  # The panel holds this row's pivot.
                    xp.store(place, row)
                    xp.store(scales + i + r, 1.0 / xp.sqrt(xp.load(of_row + r, 1)))
            row = row * xp.broadcast(scales + i + r, width)
            xp.store(place, row)
            for later in range(r + 1, height):
                sums[later] = sums[later] + xp.broadcast(of_row + later, width) * row

    with code.loop(0, size, width) as j, code.loop(0, j + width, height) as i:
        substitute(U, i, j, 0)
    with code.loop(0, size, width) as j, code.loop(j, size, height) as i:
        substitute(W, i, j, j)
    return code.finish()
