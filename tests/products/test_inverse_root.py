"""The compiled factorisation and inversion, against NumPy's in double precision."""

import numpy as np
import pytest

from trueridge._factors.dense import COMPILED_ROWS, DenseFactor
from trueridge._products.fused import compiler
from trueridge._products.fused import inverse_root as compiled
from trueridge.kernels import Matern


def covariance(rows, noise, dtype=np.float64):
    X = np.random.default_rng(rows).normal(size=(rows, 3))
    return (Matern(0.1, 2.5)(X) + noise * np.eye(rows)).astype(dtype)


@pytest.mark.parametrize("register_bytes", [32, 64])
@pytest.mark.parametrize(("dtype", "noise"), [(np.float32, 2e-4), (np.float64, 1e-11)])
def test_it_is_as_accurate_as_the_condition_allows(dtype, noise, register_bytes, monkeypatch):
    monkeypatch.setattr(compiler.Processor, "register_bytes", register_bytes)
    monkeypatch.setattr(compiled, "_compiled", compiler._compiled.__wrapped__)
    for rows in (1, 31, 64, 201):
        A = covariance(rows, noise, dtype)
        W = compiled.inverse_root(np.where(np.tri(rows, dtype=bool), A, np.nan))
        assert W.dtype == dtype
        assert not np.triu(W, 1).any()
        L = np.linalg.inv(W.astype(float))
        np.testing.assert_allclose(L @ L.T, A, rtol=0, atol=(2 * rows + 8) * np.finfo(dtype).eps)


@pytest.mark.parametrize("last", [-1.0, 0.0, np.nan, np.inf])
def test_a_matrix_that_is_not_definite_is_refused(last):
    assert compiled.inverse_root(np.diag([*np.ones(40), last])) is None


def test_its_factor_answers_as_any_other():
    A = covariance(COMPILED_ROWS.start + 5, 0.01)
    inverse = np.linalg.inv(A)
    factor = DenseFactor.to_invert(A.copy())
    assert factor.logdet() == pytest.approx(np.linalg.slogdet(A)[1])
    np.testing.assert_allclose(factor.solve(A[:, :2]), np.eye(len(A), 2), atol=1e-10)
    np.testing.assert_allclose(factor.inverse_diagonal(), inverse.diagonal())
    for rows in (np.arange(len(A)), np.array([9, 4])):
        np.testing.assert_allclose(factor.inverse_block(rows), inverse[rows][:, rows], atol=1e-9)
