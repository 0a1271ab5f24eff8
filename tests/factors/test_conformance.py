"""Every factor answers as the dense inverse does, alone and under a trend."""

import numpy as np
import pytest

from trueridge import kernels
from trueridge._factors.dense import DenseFactor
from trueridge._factors.detrended import Detrended, left_out
from trueridge._factors.growing import GrowingCholesky
from trueridge._factors.spectral import SpectralFactor

N = 90
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 2))
K = kernels.Laplacian(0.3)(X)
NOISE = RNG.uniform(0.01, 0.1, N)
A = K + np.diag(NOISE)
Y = RNG.normal(size=(N, 3))


def grown():
    factor = GrowingCholesky()
    for start, stop in [(0, 1), (1, 50), (50, N)]:
        factor.extend(K[start:stop, :stop], NOISE[start:stop])
    return factor


FACTORS = {
    "dense": lambda: DenseFactor.of(A.copy()),
    "spectral": lambda: SpectralFactor.of(A.copy()),
    "growing": grown,
}


@pytest.fixture(params=FACTORS)
def factor(request):
    return FACTORS[request.param]()


@pytest.fixture(params=[0, 1, 3])
def H(request):
    return np.column_stack([np.ones(N), X])[:, : request.param]


def bordered(rows, H):
    return np.block([[A[np.ix_(rows, rows)], H[rows]], [H[rows].T, np.zeros((H.shape[1],) * 2)]])


def test_answers_do_not_depend_on_the_order_of_the_questions(factor):
    inverse = np.linalg.inv(A)
    rows = np.array([70, 3, 41])
    for _ in range(2):
        np.testing.assert_allclose(factor.solve(Y), inverse @ Y, atol=1e-10)
        np.testing.assert_allclose(factor.solve(Y[:, :1]), inverse @ Y[:, :1], atol=1e-10)
        assert factor.logdet() == pytest.approx(np.linalg.slogdet(A)[1])
        np.testing.assert_allclose(factor.inverse_diagonal(), inverse.diagonal())
        block = factor.inverse_block(rows)
        np.testing.assert_allclose(block, inverse[np.ix_(rows, rows)], atol=1e-10)


def test_a_trend_gives_the_inverse_of_the_bordered_matrix(factor, H):
    whole = bordered(np.arange(N), H)
    P = np.linalg.inv(whole)[:N, :N]
    detrended = Detrended(factor, H)
    np.testing.assert_allclose(detrended.solve(Y), P @ Y, atol=1e-10)
    np.testing.assert_allclose(detrended.inverse_diagonal(), P.diagonal())
    np.testing.assert_allclose(detrended.inverse_block(np.arange(N)), P, atol=1e-10)
    assert detrended.logdet() == pytest.approx(np.linalg.slogdet(whole)[1])


@pytest.mark.parametrize("groups", [None, np.arange(N) ** 2 % 13])
def test_leaving_out_equals_fitting_again(factor, H, groups):
    detrended = Detrended(factor, H)
    found = left_out(detrended, detrended.solve(Y), groups)
    labels = np.arange(N) if groups is None else groups
    for label in np.unique(labels)[:7]:
        out = labels == label
        kept = np.flatnonzero(~out)
        solved = np.linalg.solve(bordered(kept, H), np.pad(Y[kept], [(0, H.shape[1]), (0, 0)]))
        predicted = np.hstack([K[out][:, kept], H[out]]) @ solved
        np.testing.assert_allclose(found[out], Y[out] - predicted, atol=1e-9)


def test_an_indefinite_matrix_has_no_cholesky_factor():
    assert DenseFactor.of(A - np.eye(N)) is None
