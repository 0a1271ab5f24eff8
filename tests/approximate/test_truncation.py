import numpy as np
from numpy.testing import assert_allclose

from trueridge._approximate.truncation import Orthogonality, Truncation, estimate_orthogonality
from trueridge.kernels import Cosine
from trueridge.kernels._measures import unit_rows


def test_the_papers_truncation_puts_its_ridge_on_rows_by_index():
    X = np.array([[1.0, 2, 0], [1, 2, 0], [0, 1, -1]])
    truncation = Truncation.of((1, 6**-0.5, 1 / 3, 1 / 6, 2 / 3, 1 / 2), 2)
    G = Cosine()(X)
    assert_allclose(truncation.kernel(X), 1 + G / 6 + G**2 / 9)
    assert_allclose(truncation.matrix(X), 1 + G / 6 + G**2 / 9 + 26 / 36 * np.eye(3))


def test_an_odd_activation_cut_at_degree_zero_is_all_ridge():
    assert_allclose(Truncation.of("tanh", 0).matrix(np.eye(2) + 1), 0.394294490 * np.eye(2))


def test_few_rows_are_measured_exactly_and_many_from_a_sample():
    X = np.random.default_rng(0).normal(size=(4096, 60))
    X[::2] += 0.3  # every other row would be a biased sample
    few = unit_rows(X[:100])
    many = unit_rows(X)
    assert estimate_orthogonality(X[:100]) == Orthogonality.of(few, few)
    exact = Orthogonality.of(many, many, 4)
    assert_allclose(estimate_orthogonality(X).deltas[:4], exact.deltas, rtol=0.03)
