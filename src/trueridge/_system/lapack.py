"""LAPACK's routines on a triangle, called without the GIL, which SciPy's own wrappers hold."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import cython_lapack

from trueridge._arrays import Array

_PREFIXES = {np.dtype(np.float32): "s", np.dtype(np.float64): "d"}

_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def _routine(name: str) -> tuple[Callable[..., None], type]:
    """Return the routine, and the type of its integers."""
    found = LowLevelCallable.from_cython(cython_lapack, name)
    integer = ctypes.c_int if ", int *" in found.signature else ctypes.c_int64
    return ctypes.CFUNCTYPE(None)(_address_of(found.function, found.signature.encode())), integer


def overwrite_lower(name: Literal["potrf", "trtri", "lauum"], A: Array) -> bool:
    """Overwrite the lower triangle L of a square A, and tell whether that succeeded.

    "potrf" gives the Cholesky factor, "trtri" gives L⁻¹, and "lauum" gives LᵀL.
    """
    if not (A.flags.c_contiguous and A.flags.writeable and A.shape == (len(A), len(A))):
        raise ValueError("LAPACK needs a square matrix that is writeable and in C order.")
    routine, integer = _routine(_PREFIXES[A.dtype] + name)
    flags = [b"U", b"N"] if name == "trtri" else [b"U"]  # Fortran sees the transpose
    size, stride, failure = (integer(x) for x in (len(A), max(len(A), 1), 0))
    matrix = ctypes.c_void_p(A.ctypes.data)
    routine(*flags, ctypes.byref(size), matrix, ctypes.byref(stride), ctypes.byref(failure))
    return not failure.value
