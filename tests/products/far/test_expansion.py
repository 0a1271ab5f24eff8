"""The polynomial between two boxes against ball arithmetic, where the boxes are nearest."""

from itertools import product

import numpy as np
import pytest
from flint import arb, arb_mat
from numpy.polynomial.chebyshev import chebvander

from tests import oracle
from trueridge._products.far import chebyshev
from trueridge._products.far.expansion import BoxExpansion, profile, remainder
from trueridge.kernels import RBF, Matern

KERNELS = [RBF(1.0), *(Matern(1.0, nu) for nu in (0.5, 1.5, 2.5))]
every_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=repr)


def exact(kernel, side, differences):
    """Return the kernel at differences that are measured in sides, as a column of balls."""
    rows = oracle.balls(differences)
    return arb_mat([[oracle.entry(kernel, [side * x for x in r], [arb(0)] * len(r))] for r in rows])


def basis(points, degree):
    exponents = chebyshev.exponents(points.shape[1], degree)
    return np.prod(
        [chebvander(s, degree)[:, m] for s, m in zip(points.T, exponents.T, strict=True)], axis=0
    )


def placings(d):
    """Return pairs of points: every two corners, pairs on the facing sides, and random ones."""
    corners = np.array(list(product((-1.0, 1.0), repeat=2 * d)))
    inside = np.random.default_rng(0).integers(-1024, 1025, (40, 2 * d)) / 1024
    inside[:24, d - 1] = -1
    inside[:24, -1] = 1
    inside[:12, d:-1] = inside[:12, : d - 1]
    return np.hsplit(np.vstack([corners, inside]), 2)


@every_kernel
@pytest.mark.parametrize("side", [1e-6, 0.3, 3.0])
@pytest.mark.parametrize(
    ("offset", "highest"),
    [((2,), 40), ((0, 2), 36), ((1, 2), 20), ((3, 3), 20), ((0, 0, 2), 10), ((1, 2, 3), 10)],
    ids=str,
)
def test_every_entry_is_within_its_bound(kernel, side, offset, highest):
    expansion = BoxExpansion(kernel, side, offset)
    s, t = placings(len(offset))
    truth = exact(kernel, side, offset + (s - t) / 2)
    largest = max(map(float, truth.entries()))
    assert largest * (1 - 1e-12) <= expansion.peak <= 1.001 * largest + 1e-49
    for degree in (0, 5, highest) if len(expansion.truncation) else ():
        whole = expansion.matrix(degree)
        C = np.zeros(whole.shape)
        for rows, width in expansion.bands(degree):
            C[rows, :width] = whole[rows, :width]
        found = np.sum(basis(s, degree) @ C * basis(t, degree), axis=1)
        error = oracle.distance(truth, found).max()
        truncation = expansion.truncation[degree]
        assert error <= expansion.floor + truncation
        assert error >= (truncation - expansion.floor) / 20 ** len(offset)
        assert expansion.floor < max(1e-11 * largest, 1e-25)


@every_kernel
@pytest.mark.parametrize("side", [0.5, 3.0])
@pytest.mark.parametrize("offset", [(2,), (0, 2), (2, 2), (0, 1, 2)], ids=str)
def test_the_remainder_holds_at_orders_where_it_can_be_seen(kernel, side, offset):
    order = 6
    d = len(offset)
    fine = np.linspace(-1, 1, 41)

    def on_grid(axis):
        grid = np.stack(np.meshgrid(*[axis] * d, indexing="ij"), axis=-1)
        return kernel(side * (grid.reshape(-1, d) + offset), np.zeros((1, d))).reshape(
            grid.shape[:-1]
        )

    nodes = np.cos(np.pi * np.arange(order + 1) / order)
    found = on_grid(nodes)
    lagrange = chebvander(fine, order) @ np.linalg.inv(chebvander(nodes, order))
    for _ in range(d):
        found = np.tensordot(found, lagrange, (0, 1))
    error = np.abs(found - on_grid(fine)).max()
    assert error <= remainder(kernel, side, offset, order) <= 1e6 * error


@every_kernel
def test_the_slope_is_below_the_value_three_units_nearer(kernel):
    for r in np.linspace(0.002, 25, 120):
        low, high = (oracle.entry(kernel, [arb(r) + step], [arb(0)]) for step in (0, arb(1e-30)))
        assert (low - high) * 1e30 <= profile(kernel, max(r + 1e-3 - 3, 0.0))
