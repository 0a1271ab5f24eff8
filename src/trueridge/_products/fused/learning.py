"""Compiled parts of a block of the learnt kernel, and of its derivative. No bound rests on them."""

import ctypes
from collections.abc import Callable

import numpy as np
from llvmlite import ir

from trueridge._arrays import Array
from trueridge._products.fused.compiler import _compiled
from trueridge._products.fused.routine import Routine
from trueridge._products.fused.vectors import INDEX, Index
from trueridge._products.precision import Precision
from trueridge._system.locks import PROCESS_LOCK

_ROWS = 32
"""Rows are padded to a multiple of this, which is two of the widest registers."""

_TOGETHER = 4
"""So many running sums share each load. Features are padded to a multiple of it."""

_FARTHEST = {Precision.SINGLE: 20.0, Precision.DOUBLE: 140.0}
"""Distances are capped, which keeps slow subnormal numbers out of the products."""


def distances(U: Array) -> Array:
    """Return Σₖ|U[i, k] - U[j, k]| for each i and j, in the precision of U."""
    features = _padded(U.T, _TOGETHER, _ROWS)
    found = np.empty((features.shape[1],) * 2, U.dtype)
    _run(_distances, features, found, found)
    return found[: len(U), : len(U)]


def signed_sums(S: Array, U: Array) -> Array:
    """Return Σⱼ S[j, i]·sign(U[i, k] - U[j, k]) for each i and k."""
    features = _padded(U.T, _TOGETHER, _ROWS)
    found = np.empty_like(features)
    _run(_signed_sums, features, _padded(S.astype(U.dtype, copy=False), _ROWS, _ROWS), found)
    return found.T[: len(U), : U.shape[1]]


def two_terms(absolute: Array, squared: Array, weight: float) -> Array:
    """Return, from two square arrays of distances, a stack of three more.

    They are the kernel, its Laplacian term, and -6 times its derivative by the squared distance.
    """
    n = len(absolute)
    distances = [_padded(each.reshape(1, -1), 1, _ROWS) for each in (absolute, squared)]
    found = np.empty((3, distances[0].size), absolute.dtype)
    _run(_two_terms, found, *distances, np.array([weight, 1 - weight], absolute.dtype))
    return found[:, : n * n].reshape(3, n, n)


def _padded(A: Array, *multiples: int) -> Array:
    shape = tuple(max(-(-n // k), 1) * k for n, k in zip(A.shape, multiples, strict=True))
    if shape == A.shape:
        return np.ascontiguousarray(A)
    padded = np.zeros(shape, A.dtype)
    padded[: len(A), : A.shape[1]] = A
    return padded


def _run(emit: Callable[[Precision, int], ir.Module], features: Array, *others: Array) -> None:
    with PROCESS_LOCK:
        code = _compiled(emit, Precision.SINGLE if features.itemsize == 4 else Precision.DOUBLE)
    arrays = np.array(features.shape, np.int64), features, *others
    ctypes.CFUNCTYPE(None)(code.address)(*(ctypes.c_void_p(each.ctypes.data) for each in arrays))


def _shape(code: Routine) -> tuple[Index, Index]:
    """Return the shape of the first array."""
    sizes = Index(code.builder, code.arguments[0].value, INDEX)
    return sizes.read(), (sizes + 1).read()


def _distances(precision: Precision, register_bytes: int) -> ir.Module:
    code = Routine(4, precision, register_bytes)
    d, n = _shape(code)
    _, features, _, found = code.arguments
    lanes = 2 * code.lanes
    with code.loop(0, n, _TOGETHER) as i, code.loop(0, n, lanes) as j:
        with code.sums(_TOGETHER, lanes, 0, d) as (k, totals):
            feature = features + k * n
            theirs = code.xp.load(feature + j, lanes)
            for r in range(_TOGETHER):
                totals[r] = totals[r] + abs(code.xp.broadcast(feature + i + r, lanes) - theirs)
        for r, total in enumerate(totals):
            code.xp.store(found + (i + r) * n + j, total)
    return code.finish()


def _signed_sums(precision: Precision, register_bytes: int) -> ir.Module:
    code = Routine(4, precision, register_bytes)
    xp = code.xp
    d, n = _shape(code)
    _, features, S, found = code.arguments
    lanes = code.lanes
    with code.loop(0, n, lanes) as i, code.loop(0, d, _TOGETHER) as k:
        rows = [features + (k + r) * n for r in range(_TOGETHER)]
        own = [xp.load(row + i, lanes) for row in rows]
        with code.sums(_TOGETHER, lanes, 0, n) as (j, totals):
            s = xp.load(S + j * n + i, lanes)
            for r, row in enumerate(rows):
                other = xp.broadcast(row + j, lanes)
                signed = xp.where(own[r] > other, s, 0.0) - xp.where(own[r] < other, s, 0.0)
                totals[r] = totals[r] + signed
        for r, total in enumerate(totals):
            xp.store(found + (k + r) * n + i, total)
    return code.finish()


def _two_terms(precision: Precision, register_bytes: int) -> ir.Module:
    code = Routine(5, precision, register_bytes)
    xp = code.xp
    _, size = _shape(code)
    _, found, absolute, squared, weights = code.arguments
    lanes = 2 * code.lanes
    first, second = (xp.broadcast(weights + k, lanes) for k in range(2))
    farthest = _FARTHEST[precision]
    with code.loop(0, size, lanes) as i:
        laplacian = first * xp.decay(xp.minimum(xp.load(absolute + i, lanes), farthest))
        square = xp.minimum(abs(xp.load(squared + i, lanes)), farthest**2)
        r = xp.sqrt(square)
        decay = second * xp.decay(r)
        slope = (r + 1.0) * decay
        for k, value in enumerate([laplacian + slope + square * decay / 3, laplacian, slope]):
            xp.store(found + size * k + i, value)
    return code.finish()
