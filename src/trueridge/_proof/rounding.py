"""Arithmetic for upper bounds.

Two rules keep a computed bound above its formula. Relative errors are second order, and one
final factor of `MARGIN` covers them all. Underflow is not relative, and a later factor could
magnify it, so every product or quotient that may be scaled again goes through `times` or `over`.
"""

from typing import Any, NamedTuple

import numpy as np

from trueridge._arrays import UNDERFLOW, UNIT, Array
from trueridge._products.precision import coarse_part

MARGIN = 1 + 2.0**-16
"""Covers second-order terms, and the rounding of sums of up to 2**31 positive numbers."""


class Bounds(NamedTuple):
    """Two arrays of one shape, between which some values lie."""

    lower: Array
    upper: Array


def times(first: Any, *factors: Any) -> Array:
    """Multiply numbers that are not negative, without losing anything to underflow."""
    for factor in factors:
        first = first * factor + UNDERFLOW
    return np.asarray(first)


def over(numerator: Any, denominator: Any) -> Array:
    """Divide numbers that are not negative, without losing anything to underflow."""
    return np.asarray(numerator / denominator + UNDERFLOW)


def norm(values: Array, scale: Array | None = None) -> Array:
    """Bound the norm of each column of diag(scale) @ values. A column of zeros gives 0."""
    sizes = np.abs(values)
    if scale is not None:
        sizes = sizes * scale[:, None] + UNDERFLOW * (sizes > 0)
    largest = sizes.max(axis=0)
    sizes /= np.where(largest > 0, largest, 1.0)
    return np.asarray(times(largest, np.sqrt(np.einsum("ij,ij->j", sizes, sizes))) * (largest != 0))


def norm_bounds(values: Array, scale: Array | None, error: Array | float) -> Bounds:
    """Bound on both sides the norm of a column that is within `error`, in norm, of each one here.

    The error must cover the rounding of `scale`. Unlike `MARGIN`, this keeps nearly all the digits.
    """
    size = norm(values, scale)
    slack = times(size, (len(values) + 8) * UNIT) + times(error, MARGIN) + len(values) * UNDERFLOW
    return Bounds(np.fmax(size - slack, 0.0), size + slack)


def total(values: Array) -> Array:
    """Sum each column almost exactly, however much its values cancel."""
    coarse = coarse_part(values)
    return np.asarray(coarse.sum(axis=0) + (values - coarse).sum(axis=0))


def total_bound(values: Array) -> Array:
    """Bound the size of each column's sum. Each remainder in `total` is under 4u·Σ|values|."""
    return np.abs(total(values)) + times(4 * (len(values) * UNIT) ** 2, np.abs(values).sum(axis=0))
