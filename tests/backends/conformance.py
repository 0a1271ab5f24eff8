"""What every back end must do. A subclass supplies the fixture `backend`."""

import numpy as np
import pytest
from flint import arb_mat

from tests import oracle
from trueridge import kernels
from trueridge._arrays import UNIT
from trueridge._backends.operator import Detail
from trueridge._backends.precision import SUM_ROUNDINGS, Precision
from trueridge._certify.problem import Problem
from trueridge._solve.fit import fit
from trueridge._solve.settings import Settings

KERNELS = [
    kernels.RBF(0.3),
    kernels.RBF((0.1, 2.0, 0.0)),
    kernels.Laplacian((0.5, 0.2, 1.0)),
    kernels.Matern(0.4, nu=0.5),
    kernels.Matern(0.4, nu=1.5),
    kernels.Matern(0.4, nu=2.5),
    kernels.Polynomial(0.3, degree=5),
    kernels.Linear(),
    kernels.Cosine(),
    kernels.Chi2(0.5),
]


def sample(rows, columns=2, seed=0):
    rng = np.random.default_rng(seed)
    return rng.gamma(2.0, 0.5, (rows, 3)), rng.normal(size=(rows, columns))


class Conformance:
    @pytest.mark.parametrize("kernel", KERNELS, ids=repr)
    def test_products_and_blocks_match_the_kernel(self, backend, kernel):
        X, V = sample(333)
        rows = np.random.default_rng(1).permutation(333)[:301]
        operator, K, V = backend.operator(kernel, X, rows), kernel(X[rows]), V[:301]
        some, size = np.array([7, 300, 7, 64]), np.abs(K).max()
        assert operator.size == 301
        np.testing.assert_allclose(operator.diagonal(), K.diagonal(), rtol=1e-12)
        np.testing.assert_allclose(np.tril(operator.matrix()), np.tril(K), atol=1e-13 * size)
        for precision in filter(operator.supports, (Precision.SINGLE, Precision.DOUBLE)):
            slack = 100 * precision.value * size
            block = operator.block(some, np.s_[10:200], precision)
            np.testing.assert_allclose(block, K[some, 10:200], rtol=0, atol=slack)
            for stored in (False, True)[: 1 + (operator.storage(precision) < np.inf)]:
                operator.store(precision if stored else None)
                product = operator.product(V, precision)
                np.testing.assert_allclose(product, K @ V, rtol=0, atol=20 * slack)
            operator.store(None)

    @pytest.mark.parametrize("kernel", KERNELS, ids=repr)
    def test_enclosure_holds_the_true_product_closely(self, backend, kernel):
        X, V = sample(230)
        V[:, 1] = np.abs(V[:, 1]) * 1e30  # no cancellation, so the sums round the most
        operator, some = backend.operator(kernel, X, np.arange(230)), np.arange(0, 230, 19)
        exact = oracle.gram(kernel, X[some], X) * arb_mat(oracle.balls(V))
        size = np.outer(kernel.magnitude(X[some]), kernel.magnitude(X) @ np.abs(V))
        for precision in filter(operator.supports, (Precision.DOUBLE, Precision.EXTENDED)):
            found = operator.enclose(V, precision)
            error = oracle.distance(exact, found.high[some], found.low[some])
            assert np.all(error <= found.error[some])
            assert np.all(found.error[some] <= 200 * precision.value * size)

    @pytest.mark.parametrize("kernel", KERNELS, ids=repr)
    def test_evaluation_keeps_its_promise(self, backend, kernel):
        (X, V), (Z, _) = sample(200, 3), sample(270, seed=1)
        some = np.arange(0, 270, 29)
        exact = oracle.gram(kernel, Z[some], X) * arb_mat(oracle.balls(V))
        share = kernel.block_error(X, 3) + (SUM_ROUNDINGS + 1) * UNIT
        allowed = share * np.outer(kernel.magnitude(Z[some]), kernel.magnitude(X) @ np.abs(V))
        assert np.all(oracle.distance(exact, backend.evaluate(kernel, Z, X, V)[some]) <= allowed)

    @pytest.mark.parametrize("detail", Detail)
    def test_factor_is_a_partial_cholesky_factor(self, backend, detail):
        (X, V), kernel = sample(300), kernels.Matern(1.0, nu=0.5)
        scale = np.random.default_rng(2).uniform(0.5, 2.0, 300)
        A = kernel(X) * np.outer(scale, scale)
        operator = backend.operator(kernel, X, np.arange(300))
        factor = operator.factor(scale, Precision.DOUBLE)
        pivots = np.arange(0, 300, 12)
        for block in np.array_split(pivots, 2):
            factor.extend(block, np.linalg.inv(np.linalg.cholesky(factor.schur(block))))
        F = A[:, pivots] @ np.linalg.inv(np.linalg.cholesky(A[np.ix_(pivots, pivots)])).T
        assert factor.rank == 25
        np.testing.assert_allclose(factor.residual, np.diag(A - F @ F.T), atol=1e-10)

        whitened = factor.whiten(0.1, detail)
        GG = whitened.remainder(np.eye(300), np.zeros((25, 300)))
        np.testing.assert_allclose(GG, GG.T, atol=1e-10)
        assert np.linalg.eigvalsh(GG)[0] > 0
        np.testing.assert_allclose(whitened.gram, F.T @ GG @ F, atol=1e-8)
        np.testing.assert_allclose(whitened.project(V), F.T @ GG @ V, atol=1e-8)
        np.testing.assert_allclose(whitened.remainder(V, V[:25]), GG @ (V - F @ V[:25]), atol=1e-8)

    @pytest.mark.parametrize("solver", ["direct", "iterative"])
    @pytest.mark.parametrize("kernel", [KERNELS[0], KERNELS[3], KERNELS[-1]], ids=repr)
    def test_fit_is_certified_and_within_its_bound(self, backend, kernel, solver):
        (X, noise), (Z, _) = sample(400), sample(50, seed=1)
        y, weights = np.sin(X[:, :2]) + 0.1 * noise, 1.0 + np.arange(400) % 3
        problem = Problem(y, weights, np.array([0.05, 0.05]), intercept=True)
        solution = fit(kernel, X, problem, Settings(solver=solver), backend)
        exact = oracle.dense_predictions(kernel(X), kernel(Z, X), y, 0.05, weights, intercept=True)
        assert (solution.certificate.status, solution.method) == ("certified", solver)
        error = np.abs(solution.model.predict(Z, backend) - exact)
        assert np.all(error <= solution.certificate.bound + 1e-12)
