"""The bounds on the amplitude hold against ball arithmetic, whatever the coefficients."""

import numpy as np
import pytest
from flint import arb, arb_mat
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import oracle
from trueridge import kernels
from trueridge._products.devices import open_cpu
from trueridge._proof.design import DesignMatrix, InverseRoot
from trueridge._proof.dual import DualChecker
from trueridge._proof.primal import PrimalChecker
from trueridge._proof.problem import Problem
from trueridge._proof.trend import Trend
from trueridge._solve.fit import fit
from trueridge._solve.grouping import gathered, propose_groups
from trueridge._solve.settings import Settings
from trueridge._system.resources import Resources
from trueridge._uncertainty.linear import LinearPosterior
from trueridge.kernels._gram import Gram

KERNELS = [kernels.RBF(), kernels.Laplacian(0.01), kernels.Polynomial(), kernels.Linear()]


@pytest.fixture(scope="module")
def cpu():
    with open_cpu(Resources.of(1)) as device:
        yield device


def bordered(kernel, X, problem):
    A = oracle.gram(kernel, X, X).tolist()
    for i, weight in enumerate(problem.weights):
        A[i][i] += arb(float(problem.alpha[0])) / arb(weight)
    return arb_mat([[*row, 1] for row in A] + [[1] * len(A) + [0]] if problem.trend.constant else A)


def exact_energy(kernel, X, problem):
    y = arb_mat(oracle.balls(np.append(problem.y, [0.0] * problem.trend.constant)))
    return (y.transpose() * bordered(kernel, X, problem).solve(y))[0, 0]


def assert_encloses(bounds, square):
    (low,), (high,) = bounds
    assert low == 0 or arb(low) ** 2 <= square
    assert high == np.inf or arb(high) ** 2 >= square


def example(seed, alpha, intercept, size=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(10, 3))
    X[:3] = X[3]
    y = size * (rng.normal(size=(10, 1)) + 1000 * intercept)
    return X, Problem(y, 10 ** rng.uniform(-2, 2, 10), np.array([alpha]), Trend(intercept)), rng


@settings(max_examples=150)
@given(
    st.integers(0, 999),
    st.sampled_from(KERNELS),
    st.sampled_from([1e-9, 1e-3, 10.0]),
    st.booleans(),
    st.sampled_from([1e-170, 1.0, 1e80]),
    st.sampled_from([0.0, 1e-9, 1e-3, 1.0]),
)
def test_any_coefficients_give_bounds_that_hold(cpu, seed, kernel, alpha, intercept, size, spoilt):
    X, problem, rng = example(seed, alpha, intercept, size)
    solution = fit(kernel, X, problem, Settings(), cpu)
    exact = exact_energy(kernel, X, problem)
    assert_encloses(solution.energy, exact)
    if solution.method == "primal":
        checker = PrimalChecker(X, problem, 1024)
        a = np.vstack([solution.model.coefficients, *[[0.0]] * intercept])
    else:
        gram = Gram.of(kernel, X)
        groups = propose_groups(gram, problem.weights)
        checker = DualChecker(gram, problem, groups, cpu)
        a = gathered(solution.dual_coefficients, groups)
    checker.check(a * (1 + spoilt * rng.normal(size=a.shape)), np.array([0]))
    assert_encloses(checker.energy, exact)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_solved_problem_gives_tight_bounds(cpu, kernel, intercept):
    X, problem, _ = example(0, 0.1, intercept)
    lower, upper = fit(kernel, X, problem, Settings(), cpu).energy
    assert upper <= lower * (1 + 1e-9)


@settings(max_examples=60)
@given(st.integers(0, 999), st.sampled_from([1e-6, 1.0]), st.booleans(), st.booleans())
def test_linear_deviations_hold_and_are_tight_on_unscaled_columns(seed, alpha, intercept, total):
    X, problem, rng = example(seed, alpha, intercept)
    X = X * [1e-4, 1, 1e5] + [0, 0, 1e6]
    if total:
        X[:, 0] = X[:, 1] + X[:, 2]
    Z = np.vstack([X[:1], 1e3 * rng.normal(size=(2, 3))])
    root = LinearPosterior.of(X, problem, alpha, 1024).root
    kernel = kernels.Linear()
    cross = arb_mat(oracle.gram(kernel, X, Z).tolist() + [[1] * 3] * intercept)
    exact = oracle.gram(kernel, Z, Z) - cross.transpose() * bordered(kernel, X, problem).solve(
        cross
    )
    for i in range(3):
        lower, upper = bounds = root.row_norms(Z[[i]], alpha)
        assert_encloses(bounds, exact[i, i])
        assert upper <= lower * 1.001


def test_a_wrong_inverse_root_is_not_believed():
    X, problem, _ = example(0, 1.0, False)
    design = DesignMatrix.of(X, problem.weights, False, 1024)
    assert InverseRoot.verified(design, 1.0, np.eye(3)) is None
