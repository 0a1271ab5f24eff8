"""Predictions through the far field. The queries join the centres, with coefficients of 0."""

import numpy as np

from trueridge._arrays import Array
from trueridge._products.far.matrix import FarMatrix
from trueridge._products.far.scope import PROVEN, Summands
from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool

REMOTE = 2.0**16
"""A query so many times farther from 0 than any centre would make the smallest cubes too large."""


def evaluate(
    parts: Summands,
    Z: Array,
    centres: Array,
    V: Array,
    allowance: Array,
    pool: WorkerPool,
    resources: Resources,
) -> tuple[Array, Array]:
    """Return k(Z, centres) @ V, and whether each row is proven within every column's allowance."""
    sums = np.zeros((len(Z), V.shape[1]))
    proven = np.zeros(len(Z), bool)
    (rows,) = np.nonzero(_within_reach(parts, Z, centres))
    (columns,) = np.nonzero(V.any(axis=0))
    if not len(rows):
        return sums, proven
    points = np.vstack([Z[rows], centres])
    matrix = FarMatrix(parts, points, PROVEN, pool, resources, len(rows))
    padded = np.vstack([sums[rows], V])[:, columns]
    allowance = allowance[columns]
    if found := matrix.enclose(padded, allowance, allowance):
        sums[np.ix_(rows, columns)] = found.high
        proven[rows] = np.all(found.error <= allowance, axis=1)
    return sums, proven


def _within_reach(parts: Summands, Z: Array, centres: Array) -> Array:
    within = np.ones(len(Z), bool)
    for summand in parts.summands:
        queries, known = (np.abs(summand.points(X)) * np.sqrt(summand.gamma) for X in (Z, centres))
        within &= np.all(queries <= REMOTE * known.max(), axis=1)
    return within
