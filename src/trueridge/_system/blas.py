"""Limits on BLAS's threads, and the calls that are not safe on large matrices.

OpenBLAS's threaded `syrk` overruns a buffer when its result has more than about 15,500 rows.
NumPy calls it for `A.T @ A`, and LAPACK inside every Cholesky factorisation. So wherever such a
result may be large, it is computed by a function of this module.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from threading import get_ident
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack
from threadpoolctl import ThreadpoolController

from trueridge._arrays import Array, spans
from trueridge._system.locks import PROCESS_LOCK

PANEL = 512
"""The number of columns in one step of a large factorisation or product."""

LARGEST_CALL = 12 * PANEL
"""The most rows of a symmetric result that one threaded call is trusted with."""


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _ThreadLimits:
    """The limit applies to the whole process, so overlapping requests get the smallest."""

    def __init__(self) -> None:
        self._requests: list[tuple[int, int]] = []
        """Each is a limit, and the thread that asked for it."""
        self._original = ExitStack()
        self._applied: int | None = None

    @contextmanager
    def __call__(self, threads: int) -> Iterator[None]:
        request = threads, get_ident()
        try:
            with PROCESS_LOCK:
                self._requests.append(request)
                self._apply()
            yield
        finally:
            with PROCESS_LOCK:
                self._requests.remove(request)
                self._apply()

    def forget_other_threads(self) -> None:
        """Drop the requests of threads that a fork has left behind."""
        self._requests = [request for request in self._requests if request[1] == get_ident()]

    def _apply(self) -> None:
        limit = min((threads for threads, _ in self._requests), default=None)
        if limit != self._applied:
            self._original.close()
            # Never use more threads than the user, or a parent process, has allowed.
            allowed = [each.num_threads for each in _libraries().lib_controllers] if limit else []
            if limit and max(allowed, default=0) > limit:
                self._original.enter_context(_libraries().limit(limits=min([limit, *allowed])))
            self._applied = limit


blas_threads = _ThreadLimits()
"""Gives a context in which BLAS uses at most so many threads."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=blas_threads.forget_other_threads)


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
        return bool(lapack.dpotrf(A.T, overwrite_a=True, clean=False)[1] == 0)
    for panel in spans(n, PANEL):
        done, width = panel.start, panel.stop - panel.start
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


def inverse(A: Array) -> Array:
    """Overwrite a small, C-ordered, definite A, and return its inverse. Else raise LinAlgError."""
    upper, failed = lapack.dpotrf(A.T, overwrite_a=True)
    if failed or not np.isfinite(upper[-1, -1]):
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    half = lapack.dpotri(upper, overwrite_c=True)[0]
    half.flat[:: len(A) + 1] /= 2
    return np.asarray(half.T + half)
