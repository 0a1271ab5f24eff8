"""The kernel between two separated boxes as a polynomial, with a proven bound on its error.

Equations are those of docs/derivations/far-field.md. Lengths are in units of 1/√gamma.
"""

from collections.abc import Callable
from functools import cache, partial, reduce
from math import sqrt

import numpy as np
from numpy.typing import DTypeLike

from trueridge._arrays import UNIT, Array
from trueridge._products.far import chebyshev
from trueridge._products.far.chebyshev import ORDER, lebesgue
from trueridge.kernels._arithmetic import NUMPY
from trueridge.kernels._distance import RBF, Matern

TINY = 1e-50
"""Is added to every entry's error. It covers underflow, and the cap in the Matérn profiles."""

NEGLIGIBLE = 1e-25
"""A kernel that is nowhere larger between two boxes is always taken as 0."""

NOISE = {1: UNIT, 2: UNIT / 2, 3: UNIT / 4}
"""By dimension, the fraction of the largest value below which a coefficient is only rounding."""

BAND = 3
"""A band of a matrix has the rows of so many degrees."""

_ELLIPSES = 2.0 ** np.arange(0.25, 4, 1 / 64)


class BoxExpansion:
    """k(x, z) for x and z in cubes of one side, whose centres are `offset` sides apart.

    Attributes
    ----------
    gap : float
        The least distance between the cubes.
    peak : float
        The kernel's largest value, which is the error of taking it as 0.
    floor : float
        The part of the error of `matrix` that no degree removes.
    truncation : ndarray
        The rest of that error, by degree. It is empty if the kernel is negligible.
    """

    def __init__(self, kernel: RBF | Matern, side: float, offset: tuple[int, ...]) -> None:
        self._dimensions = len(offset)
        gaps = np.maximum(np.array(offset) - 1, 0)
        self.gap = side * sqrt(gaps @ gaps)
        self.peak = profile(kernel, self.gap)
        self.floor = np.inf
        self.truncation: Array = np.empty(0)
        if self.peak <= NEGLIGIBLE:
            return
        enough = remainder(kernel, side, offset, ORDER // 2) < 1e-13 * self.peak
        order = ORDER // 2 if enough else ORDER
        values, errors = _samples(kernel, side, offset, order)
        c = _along_axes(lambda A: _transform(order) @ A, values)
        c[np.abs(c) < NOISE[c.ndim] * self.peak] = 0.0
        self._coefficients = c = c[tuple(slice(i.max(initial=0) + 1) for i in np.nonzero(c))]

        # Equation (4). Nothing is assumed of how the coefficients were found.
        errors += np.abs(_along_axes(lambda A: _at_nodes(order, A), c) - values)
        mismatch = errors.max() + UNIT * np.sum((_total_degrees(c.shape) + 3 * c.ndim) * np.abs(c))
        error = remainder(kernel, side, offset, order) + lebesgue(order) ** c.ndim * mismatch

        # Equation (6).
        sizes = _along_axes(lambda A: _table_sizes()[: len(A), : len(A)].T @ A, np.abs(c))
        by_degree = np.bincount(_total_degrees(c.shape).ravel(), sizes.ravel(), ORDER + 2)
        tails = np.cumsum(by_degree[::-1])[::-1]
        self.floor = float(error + sum(c.shape) * UNIT * tails[0] + TINY)
        self.truncation = 2 * tails[1 : ORDER + 2]
        sizes = _along_axes(lambda A: _joint_sizes()[: len(A), : len(A)].T @ A, np.abs(c))
        by_sum = np.bincount(_total_degrees(c.shape).ravel(), sizes.ravel(), 3 * ORDER + 2)
        beyond = np.cumsum(by_sum[::-1])[::-1][1:]
        allowed = np.maximum(self.truncation, self.floor / 4) / 2
        self._sums = np.count_nonzero(beyond > allowed[:, None], axis=1)
        self.truncation += beyond[self._sums]

    def bands(self, degree: int) -> list[tuple[slice, int]]:
        """Cut the rows of `matrix` into bands, and say how many columns each must keep.

        The others have so high a sum of the two degrees that `truncation` allows for them.
        """
        limit = int(self._sums[degree])
        starts = [0, *range(max(limit - degree, 0) + BAND, min(degree, limit) + 1, BAND)]
        ends = [start - 1 for start in starts[1:]] + [min(degree, limit)]
        count = partial(chebyshev.count, self._dimensions)
        return [
            (slice(count(start - 1) if start else 0, count(end)), count(min(degree, limit - start)))
            for start, end in zip(starts, ends, strict=True)
        ]

    def matrix(self, degree: int, dtype: DTypeLike = np.float64) -> Array:
        """Equation (5): return C with k ≈ Σ C[m, n]·Tₘ(s)·Tₙ(t), ordered as the `exponents`."""
        B = chebyshev.difference_table()
        C = self._coefficients[..., None, None]
        for done in range(self._dimensions):  # axes are taken from the last to the first
            *rest, length, _, width = C.shape
            # With the exponent m on this axis go the first counts[m] of those on the later axes.
            counts = [chebyshev.count(done, degree - m) for m in range(degree + 1)]
            starts = np.cumsum([0, *counts])
            blocks = np.empty((*rest, starts[-1], starts[-1]))
            for m, height in enumerate(counts):
                part = C[..., :height, :].reshape(*rest, length, -1)
                product = (B[:length, m, : degree + 1].T @ part).reshape(*rest, -1, height, width)
                pieces = [product[..., n, :, :count] for n, count in enumerate(counts)]
                np.concatenate(pieces, axis=-1, out=blocks[..., starts[m] : starts[m + 1], :])
            exponents = chebyshev.exponents(done + 1, degree)
            order = starts[exponents[:, 0]] + chebyshev.places(exponents[:, 1:])
            C = blocks.take(order, axis=-2).take(order, axis=-1)
        return C.astype(dtype, copy=False)


def profile(kernel: RBF | Matern, distance: float) -> float:
    """Bound the kernel from above, at this distance and at all larger ones."""
    return float(kernel.profile(np.float64(min(distance, 1e3) ** 2), NUMPY)) + TINY


@np.errstate(over="ignore")
def remainder(kernel: RBF | Matern, side: float, offset: tuple[int, ...], order: int) -> float:
    """Equation (2): bound the distance from the kernel to its exact interpolant."""
    rho = _ELLIPSES
    total = 0.0
    major = (rho + 1 / rho) / 2
    minor = (rho - 1 / rho) / 2
    for axis, shift in enumerate(offset):
        others = np.delete(offset, axis)
        along = np.maximum(shift - major, 0.0) ** 2
        across = np.sum(np.maximum(others - 1, 0) ** 2) - minor**2
        if isinstance(kernel, RBF):
            largest = np.exp(-(side**2) * (along + across))
        else:
            scale = side * sqrt(2 * kernel.nu)
            real = along + np.maximum(across, 0.0)
            r = scale * np.sqrt((shift + major) ** 2 + np.sum((others + 1) ** 2))
            largest = (1 + r) ** (kernel.nu - 0.5) * np.exp(-scale * np.sqrt(real))
            largest[real < 1e-4] = np.inf  # such an ellipse may reach the root's branch cut
        total += np.min(4 * largest * rho**-order / (rho - 1))
    return float(lebesgue(order) ** (len(offset) - 1) * total)


def _samples(
    kernel: RBF | Matern, side: float, offset: tuple[int, ...], order: int
) -> tuple[Array, Array]:
    """Equation (3): return the kernel at the nodes, and a bound on each value's error."""
    t = side**2 * reduce(np.add.outer, (chebyshev.squared_nodes(order, shift) for shift in offset))
    values = kernel.profile(t, NUMPY)
    of_exponent = 12 * t if isinstance(kernel, RBF) else 9 * np.sqrt(2 * kernel.nu * t)
    return values, (12 + of_exponent) * UNIT * values


def _along_axes(apply: Callable[[Array], Array], tensor: Array) -> Array:
    """Apply a map of columns along each axis in turn."""
    for _ in range(tensor.ndim):
        tensor = apply(tensor.reshape(len(tensor), -1)).T.reshape(*tensor.shape[1:], -1)
    return tensor


def _at_nodes(order: int, coefficients: Array) -> Array:
    """Sum series from their last term to their first, so that term k meets k + 3 roundings."""
    total = np.zeros((order + 1, coefficients.shape[1]))
    for k in reversed(range(len(coefficients))):
        total += np.outer(chebyshev.at_nodes(order)[:, k], coefficients[k])
    return total


def _total_degrees(shape: tuple[int, ...]) -> Array:
    return np.asarray(reduce(np.add.outer, map(np.arange, shape)))


@cache
def _transform(order: int) -> Array:
    """Return the matrix that takes values at the nodes to coefficients."""
    halved = np.r_[0.5, np.ones(order - 1), 0.5]
    return np.asarray(chebyshev.at_nodes(order) * np.outer(halved, halved) * (2 / order))


@cache
def _table_sizes() -> Array:
    return np.asarray(np.abs(chebyshev.difference_table()).sum(axis=2))


@cache
def _joint_sizes() -> Array:
    """Return the sum of |B[k, m, n]| over m + n = j, at [k, j]. It is 0 where j > k."""
    sums = _total_degrees((ORDER + 1, ORDER + 1)).ravel()
    sizes = np.abs(chebyshev.difference_table())
    return np.array([np.bincount(sums, each.ravel())[: ORDER + 1] for each in sizes])
