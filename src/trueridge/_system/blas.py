"""The calls into BLAS that are not safe on large matrices.

OpenBLAS's threaded `syrk` overruns a buffer when its result has more than about 15,500 rows.
NumPy calls it for `A.T @ A`, and LAPACK inside every Cholesky factorisation. So wherever such a
result may be large, it is computed by a function of this module.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from scipy.linalg import blas, lapack

from trueridge._arrays import Array, spans
from trueridge._system.blas_limits import blas_threads
from trueridge._system.lapack import overwrite_lower

PANEL = 512
"""The number of columns in one step of a large factorisation or product."""

LARGEST_CALL = 12 * PANEL
"""The most rows of a symmetric result that one threaded call is trusted with."""


def _safe_for(rows: int) -> AbstractContextManager[None]:
    return blas_threads(1) if rows > LARGEST_CALL else nullcontext()


def cross_product(A: Array) -> Array:
    """Return A.T @ A."""
    if A.shape[1] <= LARGEST_CALL:
        return np.asarray(A.T @ A)
    result = np.empty((A.shape[1],) * 2, A.dtype)
    for panel in spans(A.shape[1], PANEL):
        result[panel, : panel.stop] = A[:, panel].T @ A[:, : panel.stop]
        result[: panel.start, panel] = result[panel, : panel.start].T
    return result


def cholesky(A: Array, report: Callable[[float], None] = lambda done: None) -> bool:
    """Overwrite the lower triangle of a C-ordered A with its Cholesky factor, if it has one.

    A large matrix goes by panels, which also gives Ctrl-C a turn. Before each panel, `report` is
    told the fraction of the work that is done.
    """
    n = len(A)
    if n <= LARGEST_CALL:
        return overwrite_lower("potrf", A)
    for panel in spans(n, PANEL):
        done = panel.start
        width = panel.stop - panel.start
        report((done / n) ** 2 * (3 - 2 * done / n))
        columns = A[done:, panel] - A[done:, :done] @ A[panel, :done].T
        upper, failed = lapack.dpotrf(columns[:width].T)
        if failed:
            return False
        A[panel, panel] = upper.T
        A[panel.stop :, panel] = blas.dtrsm(1, upper, columns[width:].T, trans_a=1, overwrite_b=1).T
    return True


def pivoted_cholesky(A: Array, unit_roundoff: float) -> tuple[Array, Array]:
    """Overwrite A, and return L and p with A[p][:, p] = LLᵀ. L has as many columns as A's rank.

    The rank is judged at a unit diagonal, so that it does not depend on the scales of the rows.
    """
    scale = np.sqrt(np.maximum(A.diagonal(), 0))
    inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    A *= inverse
    A *= inverse[:, None]
    noise = 64 * unit_roundoff * max(len(A), 16) ** 0.5
    with _safe_for(len(A)):
        upper, order, rank, _ = lapack.dpstrf(A.T, tol=noise, overwrite_a=True)
    lower = upper.T[:, :rank]
    for i in range(rank):
        lower[i, i + 1 :] = 0
    lower *= scale[order - 1, None]
    return lower, order - 1
