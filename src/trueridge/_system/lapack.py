"""LAPACK's routines on a triangle, called without the GIL, which SciPy's own wrappers hold."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import cython_blas, cython_lapack

from trueridge._arrays import Array

SMALLEST_SPLIT = 96
"""A triangle of more rows is inverted by halves."""

_PREFIXES = {np.dtype(np.float32): "s", np.dtype(np.float64): "d"}

_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def _routine(name: str, dtype: np.dtype) -> tuple[Callable[..., None], type]:
    """Return the routine, and the type of its integers."""
    library = cython_blas if name == "trmm" else cython_lapack
    found = LowLevelCallable.from_cython(library, _PREFIXES[dtype] + name)
    integer = ctypes.c_int if ", int *" in found.signature else ctypes.c_int64
    return ctypes.CFUNCTYPE(None)(_address_of(found.function, found.signature.encode())), integer


def _call(name: str, dtype: np.dtype, *arguments: bytes | int | Array) -> None:
    """Pass flags, whole numbers and the first entries of arrays, all by reference."""
    routine, integer = _routine(name, dtype)
    routine(*(_reference(each, integer) for each in arguments))


def overwrite_lower(name: Literal["potrf", "lauum"], A: Array) -> bool:
    """Overwrite the lower triangle L of a square A, and tell whether that succeeded.

    "potrf" gives the Cholesky factor, and "lauum" gives LᵀL.
    """
    _require_square(A)
    failure = np.zeros(1, np.int64)
    _call(name, A.dtype, b"U", len(A), A, max(len(A), 1), failure)  # Fortran sees the transpose
    return not failure[0]


def invert_lower(A: Array) -> None:
    """Overwrite the lower triangle of a square A with its inverse. The diagonal must have no 0.

    It goes by halves, which is about twice as quick as OpenBLAS's own "trtri".
    """
    _require_square(A)
    _invert(A, max(len(A), 1))


def _invert(L: Array, stride: int) -> None:
    if len(L) <= SMALLEST_SPLIT:
        _call("trtri", L.dtype, b"U", b"N", len(L), L, stride, np.zeros(1, np.int64))
        return
    half = len(L) // 32 * 16
    corner = L[half:, :half]
    for side, sign, part in (b"L", -1, L[:half, :half]), (b"R", 1, L[half:, half:]):
        _invert(part, stride)
        flags = side, b"U", b"N", b"N"
        factor = np.array([sign], L.dtype)
        _call("trmm", L.dtype, *flags, *corner.T.shape, factor, part, stride, corner, stride)


def inverse_of_lower(L: Array) -> Array:
    """Return the inverse of a lower triangular matrix, as a new array."""
    invert_lower(inverse := np.array(L, order="C"))
    return inverse


def _require_square(A: Array) -> None:
    if not (A.flags.c_contiguous and A.flags.writeable and A.shape == (len(A), len(A))):
        raise ValueError("LAPACK needs a square matrix that is writeable and in C order.")


def _reference(value: bytes | int | Array, integer: type) -> object:
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    return value if isinstance(value, bytes) else ctypes.byref(integer(value))
