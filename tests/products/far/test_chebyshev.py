"""The tables are what they claim to be, in ball arithmetic."""

import numpy as np
import pytest
from flint import arb, arb_mat

from tests import oracle
from trueridge._arrays import UNIT
from trueridge._products.far import chebyshev
from trueridge._products.far.chebyshev import ORDER


def polynomials(s):
    return arb_mat([[s.chebyshev_t(m)] for m in range(ORDER + 1)])


def test_the_difference_table_is_exact():
    s = arb(0.3)
    t = arb(-0.77)
    for k, table in enumerate(chebyshev.difference_table()):
        value = polynomials(s).transpose() * arb_mat(table.tolist()) * polynomials(t)
        assert abs(value[0, 0] - ((s - t) / 2).chebyshev_t(k)) < 1e-200


def test_the_halving_table_is_exact():
    s = arb(0.3)
    gap = arb_mat(chebyshev.halving_table().tolist()) * polynomials(s) - polynomials((s + 1) / 2)
    assert all(abs(ball) < 1e-200 for ball in gap.entries())


@pytest.mark.parametrize("order", [ORDER // 2, ORDER])
def test_values_at_the_nodes_are_rounded_once(order):
    cosines = np.array([float((arb(j) / order).cos_pi()) for j in range(2 * order)])
    angles = np.outer(np.arange(order + 1), np.arange(order + 1)) % (2 * order)
    np.testing.assert_allclose(chebyshev.at_nodes(order), cosines[angles], rtol=0, atol=1e-55)
    for shift in range(6):
        roots = [shift + (arb(j) / order).cos_pi() for j in range(order + 1)]
        squares = [float(r * r) for r in roots]
        found = chebyshev.squared_nodes(order, shift)
        np.testing.assert_allclose(found, squares, rtol=0, atol=1e-55)


def test_the_recurrence_rounds_within_its_allowance():
    s = np.r_[1 - 10.0 ** -np.linspace(1, 15, 60), np.random.default_rng(0).uniform(-1, 1, 20)]
    exact = arb_mat([polynomials(arb(x)).entries() for x in s])
    error = oracle.distance(exact, chebyshev.values(s, ORDER).T)
    assert 0.05 < np.max(error[:, 1:] / (1.5 * np.arange(1, ORDER + 1) ** 2 * UNIT)) <= 1


@pytest.mark.parametrize("order", [ORDER // 2, ORDER])
def test_the_lebesgue_constant_is_bounded_closely(order):
    points = chebyshev.values(np.linspace(-1, 1, 4001), order)
    largest = np.abs(np.linalg.solve(chebyshev.at_nodes(order).T, points)).sum(axis=0).max()
    assert 0.95 < largest / chebyshev.lebesgue(order) <= 1
