"""What every device must do. A subclass supplies the fixture `device`."""

import numpy as np
import pytest
from flint import arb_mat
from scipy import sparse

from tests import oracle
from tests.kernels.compositions import random_kernel, random_rows
from trueridge import kernels
from trueridge._arrays import UNIT
from trueridge._products.interfaces import Whitening
from trueridge._products.precision import SUM_ROUNDINGS, Precision, Storage
from trueridge._proof.problem import Problem
from trueridge._proof.trend import Trend
from trueridge._solve.fit import fit
from trueridge._solve.settings import Settings
from trueridge.kernels._custom import Precomputed
from trueridge.kernels._gram import Gram

KERNELS = [
    kernels.RBF(0.3),
    kernels.RBF(),
    kernels.RBF((0.1, 2.0, 0.0)),
    kernels.Laplacian((0.5, 0.2, 1.0)),
    kernels.Matern(0.4, nu=0.5),
    kernels.Matern(0.4, nu=1.5),
    kernels.Matern(0.4, nu=2.5),
    kernels.Polynomial(0.3, degree=5),
    kernels.Linear(),
    kernels.Cosine(),
    kernels.Tanimoto(),
    0.6 * kernels.Laplacian().on([2, 0]) + 0.4 * kernels.Matern(0.4, nu=1.5),
    (kernels.Constant(2.0) + kernels.Linear()) * kernels.Periodic(0.7, 0.3).on([1])
    + 3.0 * kernels.RBF(0.2).on_sphere().on([0, 1]),
    kernels.Chi2(0.5),
]


def sample(rows, columns=2, seed=0):
    rng = np.random.default_rng(seed)
    return rng.gamma(2.0, 0.5, (rows, 3)), rng.normal(size=(rows, columns))


class Conformance:
    @pytest.mark.parametrize("kernel", KERNELS, ids=repr)
    def test_products_and_blocks_match_the_kernel(self, device, kernel):
        X, V = sample(333)
        rows = np.random.default_rng(1).permutation(333)[:301]
        gram = Gram.of(kernel, X).take(rows)
        K = kernel(X[rows])
        V = V[:301]
        some = np.array([7, 300, 7, 64])
        size = np.abs(K).max()
        offer = device.capabilities(gram)
        np.testing.assert_allclose(np.tril(device.matrix(gram)), np.tril(K), atol=1e-13 * size)
        for precision in offer.density:
            slack = 100 * precision.value * size
            product = device.product(gram, precision)
            np.testing.assert_allclose(
                product.block(some, np.s_[10:200]), K[some, 10:200], 0, slack
            )
            np.testing.assert_allclose(product.apply(V), K @ V, 0, 20 * slack)
        for storage in offer.storage:
            precision = Precision.DOUBLE if storage is Storage.DOUBLE else Precision.SINGLE
            product = device.product(device.store(gram, storage), precision)
            np.testing.assert_allclose(product.apply(V), K @ V, 0, 2000 * precision.value * size)

    @pytest.mark.parametrize("kernel", KERNELS, ids=repr)
    def test_each_enclosure_holds_the_true_product_within_its_allowance(self, device, kernel):
        X, V = sample(230)
        V[:, 1] = np.abs(V[:, 1]) * 1e30  # no cancellation, so the sums round the most
        gram = Gram.of(kernel, X)
        some = np.arange(0, 230, 19)
        exact = oracle.gram(kernel, X[some], X) * arb_mat(oracle.balls(V))
        size = kernel.magnitude(X).max() * (kernel.magnitude(X) @ np.abs(V))
        stored = [device.store(gram, storage) for storage in device.capabilities(gram).storage]
        # The allowances call for the quickest method, for plain doubles, and for the finest.
        cases = [(gram, 2.0**-40), (gram, 200 * UNIT), (gram, 0), *((g, 2.0**-40) for g in stored)]
        for matrix, allowance in cases:
            found = device.encloser(matrix).enclose(V, allowance * size)
            assert np.all(
                oracle.distance(exact, found.high[some], found.low[some]) <= found.error[some]
            )
            assert np.all(found.error <= max(allowance, 200 * UNIT) * size)

    @pytest.mark.parametrize("seed", range(4))
    def test_entries_of_random_compositions_are_enclosed(self, device, seed):
        rng = np.random.default_rng(seed)
        kernel = random_kernel(rng)
        X = random_rows(rng, 70)
        V = np.eye(70)[:, ::23]
        exact = oracle.gram(kernel, X, X[::23])
        encloser = device.encloser(Gram.of(kernel, X))
        for allowance in (np.inf, 0.0):
            found = encloser.enclose(V, allowance)
            assert np.all(oracle.distance(exact, found.high, found.low) <= found.error)

    def test_a_large_factor_does_not_magnify_underflow(self, device):
        X, V = sample(20)
        kernel = 1e100 * kernels.Linear()
        X = X * 1e-60
        V = V * 1e-210
        found = device.encloser(Gram.of(kernel, X)).enclose(V, np.inf)
        exact = oracle.gram(kernel, X, X) * arb_mat(oracle.balls(V))
        assert np.all(oracle.distance(exact, found.high, found.low) <= found.error)

    def test_sparse_fingerprints_are_enclosed(self, device):
        rng = np.random.default_rng(0)
        kernel = kernels.Tanimoto()
        X = rng.poisson(0.1, (70, 30)) * rng.normal(size=30)
        V = np.eye(70)[:, ::23]
        X[0] = 0
        rows = sparse.csr_array(X)
        exact = oracle.gram(kernel, X, X[::23])
        found = device.encloser(Gram.of(kernel, rows)).enclose(V, 0.0)
        assert np.all(oracle.distance(exact, found.high, found.low) <= found.error)
        assert oracle.distance(exact, device.evaluate(kernel, X, rows, V)).max() < 20 * UNIT

    @pytest.mark.parametrize("allowance", [np.inf, 0.0])
    def test_given_values_are_enclosed(self, device, allowance):
        X, V = sample(150)
        rows = np.arange(149, 0, -1)
        K = kernels.RBF(0.3)(X)
        found = device.encloser(Gram.of(Precomputed(), K).take(rows)).enclose(V[rows], allowance)
        exact = arb_mat(oracle.balls(K[np.ix_(rows, rows)])) * arb_mat(oracle.balls(V[rows]))
        assert np.all(oracle.distance(exact, found.high, found.low) <= found.error)
        assert found.error.max() < (1e-12 if allowance else 1e-16)

    @pytest.mark.parametrize("kernel", KERNELS, ids=repr)
    def test_evaluation_keeps_its_promise(self, device, kernel):
        X, V = sample(200, 3)
        Z, _ = sample(270, seed=1)
        some = np.arange(0, 270, 29)
        exact = oracle.gram(kernel, Z[some], X) * arb_mat(oracle.balls(V))
        relative = kernel.block_error(X, 3) + (SUM_ROUNDINGS + 1) * UNIT
        allowed = relative * np.outer(kernel.magnitude(Z[some]), kernel.magnitude(X) @ np.abs(V))
        assert np.all(oracle.distance(exact, device.evaluate(kernel, Z, X, V)[some]) <= allowed)

    @pytest.mark.parametrize("whitening", Whitening)
    def test_factor_is_a_partial_cholesky_factor(self, device, whitening):
        X, V = sample(300)
        kernel = kernels.Matern(1.0, nu=0.5)
        scale = np.random.default_rng(2).uniform(0.5, 2.0, 300)
        A = kernel(X) * np.outer(scale, scale)
        factor = device.factor(Gram.of(kernel, X), Precision.DOUBLE, scale)
        pivots = np.arange(0, 300, 12)
        for block in np.array_split(pivots, 2):
            known = factor.rows(block)
            lower = np.linalg.cholesky(A[np.ix_(block, block)] - known @ known.T)
            factor.extend(block, known, np.linalg.inv(lower))
        F = A[:, pivots] @ np.linalg.inv(np.linalg.cholesky(A[np.ix_(pivots, pivots)])).T
        assert factor.rank == 25
        np.testing.assert_allclose(factor.rows(np.array([299, 5, 5])), F[[299, 5, 5]], atol=1e-10)
        np.testing.assert_allclose(factor.residual, np.diag(A - F @ F.T), atol=1e-10)

        whitened = factor.whiten(0.1, whitening)
        GG = whitened.remainder(np.eye(300), np.zeros((25, 300)))
        np.testing.assert_allclose(GG, GG.T, atol=1e-10)
        assert np.linalg.eigvalsh(GG)[0] > 0
        np.testing.assert_allclose(whitened.gram, F.T @ GG @ F, atol=1e-8)
        np.testing.assert_allclose(whitened.project(V), F.T @ GG @ V, atol=1e-8)
        np.testing.assert_allclose(whitened.remainder(V, V[:25]), GG @ (V - F @ V[:25]), atol=1e-8)

    @pytest.mark.parametrize("solver", ["direct", "iterative"])
    @pytest.mark.parametrize("kernel", [KERNELS[0], KERNELS[4], KERNELS[-1]], ids=repr)
    def test_fit_is_certified_and_within_its_bound(self, device, kernel, solver):
        X, noise = sample(400)
        Z, _ = sample(70, seed=1)
        y = np.sin(X[:, :2]) + 0.1 * noise
        weights = 1.0 + np.arange(400) % 3
        problem = Problem(y, weights, np.array([0.05, 0.05]), Trend(constant=True))
        solution = fit(kernel, X, problem, Settings(solver=solver), device)
        exact = oracle.dense_predictions(kernel(X), kernel(Z, X), y, 0.05, weights, intercept=True)
        assert (solution.certificate.status, solution.method) == ("certified", solver)
        error = np.abs(solution.model.predict(Z, device) - exact)
        assert np.all(error <= solution.certificate.bound + 1e-12)
