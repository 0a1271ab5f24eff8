"""Both likelihoods and their gradients, against SciPy's normal density and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as gp

from tests.process import dense
from trueridge import kernels as k
from trueridge._learn.likelihood.dense import DenseLikelihood
from trueridge._learn.likelihood.family import LinkedFamily, family_of
from trueridge._learn.likelihood.observations import Observations
from trueridge._learn.likelihood.sparse import SparseLikelihood
from trueridge._products.devices import open_cpu
from trueridge._products.lowrank.sets import Conditional, conditionals
from trueridge._system.resources import Resources

M = [[1.0, 0.3], [-0.5, 0.8], [0.0, 0.0]]
KERNELS = [
    2.0 * k.RBF([0.5, 0.0, 2.0]) + k.White(0.1),
    k.Matern(0.7, 0.5) * k.Matern([1, 2, 3], 2.5) + k.Constant(0.3),
    k.RationalQuadratic(0.4, 1.7) + k.Laplacian([1, 2]).on([2, 0]),
    k.Periodic(1.3, 0.8) * k.Periodic([2.0, 0.7], [0.3, 0.6]).on([0, 1]),
    (k.Laplacian(30.0) + k.RBF(900.0)).on_sphere().on([0, 1]),
    k.Polynomial([0.1, 0.2, 0.3], 2, 0.5) + k.Linear() * k.White(0.2) + k.Chi2(0.5),
    0.5 * k.Tanimoto() + k.Cosine() * k.RBF(0.3),
    (k.Matern([1, 3]) + k.Periodic(2.0, 1.0).on([1]) + k.Linear()).transformed(M),
    k.Laplacian(0.5).transformed([[1, 2], [0.5, -1]]).transformed(M),
    (gp.RBF([1, 2, 3]) + gp.WhiteKernel(0.1)) ** 2 * 3.0 + gp.DotProduct(0.5) ** 2,
    gp.RationalQuadratic(0.8, 2.0, alpha_bounds="fixed") * gp.RationalQuadratic(2.0, 0.5),
    gp.Matern(nu=1.0, length_scale_bounds="fixed") * 2.0 + gp.WhiteKernel(0.1),
]


@pytest.fixture(scope="module")
def cpu():
    with open_cpu(Resources.of(1)) as device:
        yield device


def observations(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.uniform(0.1, 2, (rows, 3))
    y = np.sin(3 * X[:, :2]) + rng.normal(size=(rows, 2))
    return Observations(X, y, dense.basis(X, columns), rng.uniform(0.2, 1, rows), np.ones(rows))


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize(("rows", "columns"), [(20, None), (200, [1])])
def test_the_exact_likelihood_and_its_gradient(cpu, kernel, rows, columns):
    """200 rows take several tiles."""
    data = observations(rows, columns)
    family = family_of(kernel, 3)
    rng = np.random.default_rng(1)
    theta = family.space.start + 0.1 * rng.normal(size=len(family.space.start))
    at = kernel.clone_with_theta(theta) if isinstance(kernel, gp.Kernel) else family.kernel(theta)
    likelihood = DenseLikelihood(family, data, cpu)
    found = likelihood.at(theta)
    expected = dense.log_likelihood(at(data.X) + np.diag(data.alpha), data.y, data.H)
    assert found.value == pytest.approx(expected, rel=1e-9)
    for step in 1e-7 * rng.normal(size=(2, len(theta))):
        up, down = (likelihood.at(theta + s, np.inf).value for s in (step, -step))
        assert found.gradient @ step == pytest.approx((up - down) / 2, rel=2e-4, abs=1e-11)


@pytest.mark.parametrize("kernel", KERNELS[:-1], ids=repr)
@pytest.mark.parametrize("columns", [None, [0, 2]])
def test_blocks_given_all_the_earlier_rows_have_the_exact_likelihood(cpu, kernel, columns):
    data = observations(30, columns)
    family = family_of(kernel, 3)
    blocks = [Conditional(np.arange(start + 10), start) for start in (0, 10, 20)]
    found = SparseLikelihood(family, data, blocks, cpu).at(family.space.start)
    exact = DenseLikelihood(family, data, cpu).at(family.space.start)
    assert found.value == pytest.approx(exact.value, rel=1e-10)
    assert_allclose(found.gradient, exact.gradient, atol=1e-8)


def test_the_sparse_information_is_fishers(cpu):
    data = observations(30, None)
    family = LinkedFamily.of(2.0 * k.RBF(0.5) + k.White(0.1))
    theta = family.space.start
    blocks = [Conditional(np.arange(start + 10), start) for start in (0, 10, 20)]
    A, *moved = (family.kernel(theta + s)(data.X) for s in [0, *1e-7 * np.eye(3)])
    slopes = np.linalg.solve(A + np.diag(data.alpha), (np.array(moved) - A) / 1e-7)
    found = SparseLikelihood(family, data, blocks, cpu).at(theta).information
    assert_allclose(found, np.einsum("aij,bji->ab", slopes, slopes), rtol=1e-5)


def test_neighbours_give_nearly_the_exact_likelihood_on_a_map(cpu):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(700, 2))
    kernel = k.Matern(50.0, 0.5) + k.White(0.05)
    y = np.linalg.cholesky(kernel(X)) @ rng.normal(size=(700, 1))
    data = Observations(X, y, np.ones((700, 1)), np.zeros(700), np.ones(700))
    blocks = conditionals(kernel, X, cpu.pool, cpu.resources.chunk)
    done = set()
    for block in blocks:
        assert done.issuperset(block.rows[: block.given])
        assert done.isdisjoint(block.rows[block.given :])
        done.update(block.rows[block.given :])
    assert len(done) == 700
    family = LinkedFamily.of(kernel)
    found = SparseLikelihood(family, data, blocks, cpu).at(family.space.start)
    assert found.value == pytest.approx(dense.log_likelihood(kernel(X), y, data.H), abs=1)
