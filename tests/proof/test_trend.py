"""With covariates beside the intercept, every bound holds against ball arithmetic."""

import numpy as np
import pytest
from flint import arb, arb_mat
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import oracle
from tests.proof.test_amplitude import assert_encloses
from tests.proof.test_variance import FAULTS
from trueridge import kernels
from trueridge._factors.dense import DenseFactor
from trueridge._factors.detrended import Detrended
from trueridge._products.devices import open_cpu
from trueridge._proof.average import AverageChecker
from trueridge._proof.dual import DualChecker
from trueridge._proof.problem import Problem
from trueridge._proof.trend import Trend
from trueridge._proof.variance import Process, VarianceChecker
from trueridge._solve.fit import fit
from trueridge._solve.grouping import gathered, propose_groups
from trueridge._solve.settings import Settings
from trueridge._system.resources import Resources
from trueridge.kernels._gram import Gram

TRENDS = [Trend(True), Trend(True, (2,)), Trend(True, (0, 1, 2))]
KERNELS = [kernels.RBF(0.5).on([0, 1]), kernels.Laplacian(0.1), kernels.Linear().on([0])]


@pytest.fixture(scope="module")
def cpu():
    with open_cpu(Resources.of(1)) as device:
        yield device


def basis(trend, X):
    return np.column_stack([X[:, list(trend.columns)], np.ones((len(X), int(trend.constant)))])


def bordered(kernel, X, problem):
    A = oracle.gram(kernel, X, X).tolist()
    H = [list(map(arb, row)) for row in basis(problem.trend, X)]
    for i, weight in enumerate(problem.weights):
        A[i][i] += arb(float(problem.alpha[0])) / arb(weight)
    corner = [0] * problem.trend.terms
    below = [[*column, *corner] for column in zip(*H, strict=True)]
    return arb_mat([[*row, *h] for row, h in zip(A, H, strict=True)] + below)


def example(seed, trend, alpha, offset=0.0, rows=12):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3)) + np.array([0, 0, offset])
    X[:2] = X[2]
    y = (np.sin(X[:, 0]) + 5 * X[:, 2] + rng.normal(size=rows))[:, None]
    Z = np.vstack([X[:2], X[3] + rng.normal(size=(3, 3)) * [[0.1], [3], [1e4]]])
    return X, Z, Problem(y, 10 ** rng.uniform(-2, 2, rows), np.array([alpha]), trend), rng


@settings(max_examples=120)
@given(
    st.integers(0, 999),
    st.sampled_from(KERNELS),
    st.sampled_from(TRENDS),
    st.sampled_from([1e-7, 1e-2, 10.0]),
    st.sampled_from([0.0, 1e6]),
    st.sampled_from([0.0, 1e-9, 1e-3, 1.0]),
)
def test_any_coefficients_give_bounds_that_hold(cpu, seed, kernel, trend, alpha, offset, spoilt):
    X, Z, problem, rng = example(seed, trend, alpha, offset)
    y = arb_mat(oracle.balls(np.append(problem.y, np.zeros(trend.terms))))
    exact = bordered(kernel, X, problem).solve(y)
    cross = oracle.gram(kernel, X, Z).tolist() + oracle.balls(basis(trend, Z).T)
    truth = arb_mat(cross).transpose() * exact

    gram = Gram.of(kernel, X)
    groups = propose_groups(gram, problem.weights)
    a = gathered(fit(kernel, X, problem, Settings(), cpu).dual_coefficients, groups)
    checker = DualChecker(gram, problem, groups, cpu)
    checker.check(a * (1 + spoilt * rng.normal(size=a.shape)), np.array([0]))
    model, _ = checker.certify(1e-3)
    found = zip(model.predict(Z, cpu)[:, 0], model.error_bound(Z, cpu)[:, 0], strict=True)
    for i, (value, bound) in enumerate(found):
        assert abs(arb(value) - truth[i, 0]) <= arb(bound)
    assert_encloses(checker.energy, (y.transpose() * exact)[0, 0])


@settings(max_examples=30)
@given(
    st.integers(0, 999),
    st.sampled_from(KERNELS),
    st.sampled_from([Trend(False), *TRENDS]),
    st.sampled_from([1e-10, 1e-2, 10.0]),
    st.sampled_from([0.0, 1e6]),
)
def test_any_vectors_bound_the_variance_at_points_and_of_sums(
    cpu, seed, kernel, trend, alpha, offset
):
    X, Z, problem, rng = example(seed, trend, alpha, offset)
    cross = arb_mat(
        oracle.gram(kernel, X, Z).tolist() + [list(map(arb, row)) for row in basis(trend, Z).T]
    )
    solved = bordered(kernel, X, problem).solve(cross)
    covariance = oracle.gram(kernel, Z, Z) - cross.transpose() * solved
    best = np.array(solved.tolist()[: len(X)], dtype=float)
    shares = rng.normal(size=len(Z)) * [1, 1, 1, 1, 1e-4]
    c = arb_mat(oracle.balls(shares))

    process = Process(Gram.of(kernel, X), problem.weights, alpha, trend, 0.0)
    at_points = VarianceChecker(process, Z)
    of_sum = AverageChecker(process, Z, shares, cpu)
    points = np.arange(len(Z))
    for fault in FAULTS.values():
        at_points.check(points, fault(best, rng), 0.0, cpu)
        at_points.check_above(points, fault(best, rng), cpu)
        of_sum.check(points[:1], fault(best @ shares[:, None], rng), 0.0, cpu)
    exact = [*(covariance[j, j] for j in range(len(Z))), (c.transpose() * covariance * c)[0, 0]]
    bounds = np.hstack([at_points.variances(), of_sum.variances()]).T.tolist()
    for (lower, upper), variance in zip(bounds, exact, strict=True):
        assert lower <= variance <= upper
        assert offset or alpha < 1e-3 or upper - lower < 1e-8 * upper


@pytest.mark.parametrize("solver", ["direct", "iterative"])
@pytest.mark.parametrize("trend", TRENDS)
def test_each_solver_certifies_the_dense_solution(cpu, solver, trend):
    X, Z, problem, _ = example(0, trend, 0.1, offset=100.0, rows=700)
    kernel = KERNELS[0]
    solution = fit(kernel, X, problem, Settings(solver=solver), cpu)
    factor = DenseFactor.of(kernel(X) + np.diag(0.1 / problem.weights))
    kriging = Detrended(factor, basis(trend, X)).krige(kernel(X, Z), basis(trend, Z).T)
    errors = np.abs(solution.model.predict(Z, cpu) - kriging.vectors.T @ problem.y)
    assert (solution.method, solution.certificate.status) == (solver, "certified")
    assert np.all(errors[:-1] <= solution.model.error_bound(Z, cpu)[:-1] + 1e-7)
    assert solution.model.error_bound(X, cpu).max() <= solution.certificate.bound


def test_columns_that_depend_on_each_other_are_refused(cpu):
    X, _, problem, _ = example(0, TRENDS[2], 0.1)
    X[:, 2] = X[:, 0] - X[:, 1]
    with pytest.raises(ValueError, match="depend on each other"):
        fit(KERNELS[0], X, problem, Settings(), cpu)
