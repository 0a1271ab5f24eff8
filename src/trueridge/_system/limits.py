"""The room that `ulimit -v` and `ulimit -d` leave.

BLAS retries for ever, and LLVM aborts, when they cannot map memory. So under such a limit, what
they and each thread will need is set aside before any array is planned.
"""

import sys
from functools import cache
from math import inf

import numpy as np
import psutil
from scipy.linalg import blas

_MEGABYTE = 2**20
_BLAS = 80 * _MEGABYTE
"""The calling thread's buffers, in NumPy's BLAS and in SciPy's."""
_LLVM = 180 * _MEGABYTE
_THREAD = 160 * _MEGABYTE
"""A further thread's stack, its arena of the allocator, and its buffers in BLAS."""
_SMALL_FIT = 4 * _MEGABYTE


def within_limits(threads: int) -> tuple[int, float]:
    """Return how many of the threads there is room for, and the bytes then left for arrays."""
    if _unmapped() == inf:
        return threads, inf
    _map_blas_buffers()
    left = _unmapped() - _LLVM * ("llvmlite.binding" not in sys.modules)
    threads = int(np.clip(1 + left / 2 // _THREAD, 1, threads))
    return threads, max(0.6 * (left - (threads - 1) * _THREAD), _SMALL_FIT)


def require_room_for_llvm() -> None:
    if "llvmlite.binding" not in sys.modules:
        _require(_LLVM, "Loading LLVM")


def _unmapped() -> float:
    if sys.platform != "linux":  # other systems do not enforce these limits
        return inf
    import resource

    left = inf
    for limit, used in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
        if (most := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
            left = min(left, most - getattr(psutil.Process().memory_info(), used))
    return left


def _require(needed: int, purpose: str) -> None:
    if (left := _unmapped()) < needed:
        raise MemoryError(
            f"{purpose} needs {needed / 1e6:.0f} MB, but the process's memory limit (ulimit) "
            f"leaves {max(left, 0) / 1e6:.0f} MB. Raise that limit."
        )


@cache
def _map_blas_buffers() -> None:
    _require(_BLAS, "BLAS")
    A = np.ones((256, 256))
    blas.dgemm(1.0, A @ A, A)
