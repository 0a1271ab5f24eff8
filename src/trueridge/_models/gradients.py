"""The derivatives of a model's outputs. They carry no bound."""

from collections.abc import Callable
from math import isqrt

import numpy as np

from trueridge._arrays import Array, Rows, dense, spans
from trueridge._products.cpu import Cpu
from trueridge.kernels._base import Kernel
from trueridge.kernels._custom import GivenKernel
from trueridge.kernels._gradients import gradient, linear_weights, through_scaling
from trueridge.kernels._measures import unit_rows
from trueridge.kernels._terms import terms_of

_TILE = 2**15
"""The most entries in a tile, so that its many temporary arrays stay in the cache."""


def zeros(Z: Rows, targets: int, cpu: Cpu) -> Array:
    """Return zeros of shape (rows, features, targets), if the budget allows."""
    count, features = Z.shape
    purpose = f"The gradient at {count:,} rows"
    cpu.resources.require(8.0 * count * features * targets, purpose, ", or pass fewer rows at once")
    return np.zeros((count, features, targets))


def constant(weights: Array, Z: Rows, cpu: Cpu) -> Array:
    """Return the gradient of Z @ weights."""
    total = zeros(Z, weights.shape[1], cpu)
    total[:] = weights
    return total


def of_sum(kernel: Kernel, centres: Rows, a: Array, Z: Rows, cpu: Cpu) -> Array:
    """Return the gradient of k(Z, centres) @ a."""
    if isinstance(kernel, GivenKernel):
        raise ValueError(
            "predict_gradient needs the kernel's formula, and a precomputed kernel or a callable "
            "gives only its values. Use a named kernel, or one from trueridge.kernels."
        )
    if not len(a):
        return zeros(Z, a.shape[1], cpu)
    if (weights := linear_weights(kernel, centres, a)) is not None:
        return constant(weights, Z, cpu)
    total = zeros(Z, a.shape[1], cpu)
    chunk = cpu.resources.chunk
    terms = terms_of(kernel)
    # Each term keeps a few arrays of a tile's size, and its own copy of the tile's rows.
    entries = max(min(chunk // (4 + len(terms)), _TILE), 1)
    most = max(chunk // (Z.shape[1] + sum(term.width(centres) for term in terms)), 1)
    height = max(min(isqrt(entries), most // a.shape[1], len(total)), 1)

    def add(rows: slice) -> None:
        queries = dense(Z[rows])
        for part in spans(len(a), min(entries // height, most)):
            total[rows] += gradient(kernel, queries, dense(centres[part]), a[part])

    cpu.pool.run(add, spans(len(total), height))
    return total


def on_unit_rows(
    by_direction: Callable[[Array], Array], coefficients: Array, Z: Rows, cpu: Cpu
) -> Array:
    """Return the gradient of a model with these coefficients, which first scales rows to length 1.

    `by_direction` gives its gradient by some such rows.
    """
    features, targets = coefficients.shape
    total = zeros(Z, targets, cpu)
    height = cpu.resources.chunk // (max(features, Z.shape[1]) * targets) + 1
    for rows in spans(len(total), height):
        queries = dense(Z[rows])
        unit = unit_rows(queries)
        total[rows] = through_scaling(queries, unit, by_direction(unit))
    return total
