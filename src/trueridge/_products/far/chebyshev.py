"""Chebyshev polynomials in up to three variables, and tables of them that are known exactly."""

from decimal import Context, Decimal, localcontext
from functools import cache
from math import comb, log, pi

import numpy as np

from trueridge._arrays import Array, read_only

ORDER = 48
"""The highest degree along an axis. The nodes of an order that divides it are among its own."""


def lebesgue(order: int) -> float:
    """Bound the factor by which a polynomial on [-1, 1] can exceed its values at the nodes."""
    return 2 / pi * log(order + 1) + 1


@cache
def _cosines() -> list[Decimal]:
    """Return cos(πj/48) for j from 0 to 95, to 50 digits. The first 49 are the nodes."""
    with localcontext(Context(prec=60)):
        step = Decimal("0.5")  # the cosine of π/3, whose angle is then halved four times
        for _ in range(4):
            step = ((1 + step) / 2).sqrt()
        cosines = [Decimal(1), step]
        while len(cosines) < 2 * ORDER:
            cosines.append(2 * step * cosines[-1] - cosines[-2])
    return cosines


@cache
def at_nodes(order: int) -> Array:
    """Return Tₖ(node j) at [j, k], rounded once."""
    angles = np.outer(np.arange(0, ORDER + 1, ORDER // order), np.arange(order + 1))
    return read_only(np.array(_cosines(), float)[angles % (2 * ORDER)])


@cache
def squared_nodes(order: int, shift: int) -> Array:
    """Return (shift + node)² for each node, rounded once."""
    nodes = _cosines()[: ORDER + 1 : ORDER // order]
    with localcontext(Context(prec=60)):
        return read_only(np.array([(shift + node) ** 2 for node in nodes], float))


@cache
def difference_table() -> Array:
    """Return B with Tₖ((s - t)/2) = Σ B[k, m, n]·Tₘ(s)·Tₙ(t), exactly.

    The recurrence runs on 2ᵏB[k], whose entries are whole numbers of at most 2**50.
    """
    size = ORDER + 1
    doubling = np.eye(size, k=1, dtype=np.int64) + np.eye(size, k=-1, dtype=np.int64)
    doubling[1, 0] = 2  # 2s·Tₘ is Tₘ₊₁ + Tₘ₋₁, but 2s·T₀ is 2T₁
    table = np.zeros((size, size, size), np.int64)
    table[0, 0, 0] = 1
    table[1, 1, 0] = 1
    table[1, 0, 1] = -1
    for k in range(1, ORDER):
        table[k + 1] = doubling @ table[k] - table[k] @ doubling.T - 4 * table[k - 1]
    return read_only(table / 2.0 ** np.arange(size)[:, None, None])


@cache
def halving_table() -> Array:
    """Return S with Tₖ((s + 1)/2) = Σ S[k, m]·Tₘ(s), exactly. It is B at t = -1."""
    scale = 2 ** np.arange(ORDER + 1)[:, None]
    whole = (difference_table() * scale[:, None]).astype(np.int64)
    return read_only(whole @ (-1) ** np.arange(ORDER + 1) / scale)


def count(dimensions: int, degree: int) -> int:
    """Return the number of products of Chebyshev polynomials up to a total degree."""
    return comb(degree + dimensions, dimensions)


@cache
def exponents(dimensions: int, degree: int) -> Array:
    """List those products by their degree along each axis. A lower degree's list is a prefix."""
    grid = np.array(list(np.ndindex((degree + 1,) * dimensions)), dtype=np.intp)
    order = np.argsort(grid.sum(axis=1), kind="stable")
    return read_only(grid[order[: count(dimensions, degree)]])


def places(wanted: Array) -> Array:
    """Return where each row of exponents stands in the list of `exponents`."""
    dimensions = wanted.shape[1]
    degree = int(wanted.sum(axis=1).max())
    strides = (degree + 1) ** np.arange(dimensions)
    table = np.zeros((degree + 1) ** dimensions, np.intp)
    table[exponents(dimensions, degree) @ strides] = np.arange(count(dimensions, degree))
    return np.asarray(table[wanted @ strides])


def values(s: Array, degree: int) -> Array:
    """Return Tₘ(s) along a new first axis. For |s| <= 1, each is within 1.5m² unit roundoffs."""
    table = np.empty((degree + 1, *s.shape))
    twice = 2 * s
    table[0] = 1.0
    table[1:2] = s
    for m in range(2, degree + 1):
        np.multiply(twice, table[m - 1], out=table[m])
        table[m] -= table[m - 2]
    return table
