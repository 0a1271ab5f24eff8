"""The interval must hold the exact model's held-out error, whatever the coefficients are."""

import numpy as np
import pytest
from flint import arb
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import oracle
from trueridge import kernels
from trueridge._products.devices import open_cpu
from trueridge._proof.dual import DualChecker
from trueridge._proof.held_out import HeldOut
from trueridge._proof.problem import Problem
from trueridge._proof.trend import Trend
from trueridge._solve.fit import fit
from trueridge._solve.grouping import propose_groups
from trueridge._solve.settings import Settings
from trueridge._system.resources import Resources
from trueridge.kernels._custom import Precomputed
from trueridge.kernels._gram import Gram

KERNELS = [kernels.RBF(0.3), kernels.Matern(2.0, 0.5), kernels.Polynomial(0.5, 2), "precomputed"]


def enclose(kernel, X, y, weights, n, alpha, intercept, disturb):
    """Train on the first n rows, and judge the solution after `disturb` has spoiled it."""
    problem = Problem(
        y[:, None], weights * (np.arange(len(y)) < n), np.array([alpha]), Trend(intercept)
    )
    with open_cpu(Resources.of(1)) as cpu:
        gram = Gram.of(kernel, X)
        test = np.arange(n, len(y))
        checker = DualChecker(gram, problem, propose_groups(gram, problem.weights), cpu)
        a = disturb(fit(kernel, X, problem, Settings(), cpu).model.coefficients)
        verdict = checker.judge(a, np.arange(1), problem.alpha)
        held_out = HeldOut(checker, gram, test, weights[test], cpu)
        return held_out.errors(y[test, None], a, verdict), verdict.bound.at(1.0)[0]


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32),
    kernel=st.sampled_from(KERNELS),
    alpha=st.sampled_from([1e-9, 1e-4, 0.1, 100.0]),
    noise=st.sampled_from([0.0, 1e-12, 1e-6, 1e-3, 1.0]),
    test_rows=st.sampled_from([1, 6]),
    level=st.sampled_from([0.0, 1e12]),
    intercept=st.booleans(),
)
def test_holds_the_exact_error(seed, kernel, alpha, noise, test_rows, level, intercept):
    rng = np.random.default_rng(seed)
    n = 8
    X = rng.normal(size=(n + test_rows, 2))
    X[1] = X[0]
    y = level + rng.normal(size=len(X))
    weights = 10 ** rng.uniform(-2, 2, len(X))
    if kernel == "precomputed":
        X = kernels.RBF(0.3)(X)
        ours = Precomputed()
        train = X[:n, :n]
        test = X[n:, :n]
    else:
        train = X[:n]
        test = X[n:]
        ours = kernel

    def disturb(a):
        return a + noise * rng.normal(size=a.shape)

    interval, _ = enclose(ours, X, y, weights, n, alpha, intercept, disturb)
    exact = oracle.predictions(kernel, train, y[:n], test, alpha, weights[:n], intercept)
    errors = [arb(value) - ball for value, ball in zip(y[n:], exact.entries(), strict=True)]
    total = sum(arb(w) * e * e for w, e in zip(weights[n:], errors, strict=True))
    assert interval.lower[0] == 0 or arb(interval.lower[0]) < total
    assert total < arb(interval.upper[0])


@pytest.mark.parametrize("sign", [-1, 1])
def test_is_attained_by_the_worst_coefficients(sign):
    """With one point and α = k(x, x), the certificate is an equality."""
    X = np.zeros((2, 1))
    y = np.array([1.0, 3.0])
    interval, _ = enclose(KERNELS[0], X, y, np.ones(2), 1, 1.0, False, lambda a: a + sign * 0.1)
    assert interval.lower[0] <= 2.5**2 <= interval.upper[0]
    assert (interval.upper if sign > 0 else interval.lower)[0] == pytest.approx(2.5**2, rel=1e-3)


@pytest.mark.parametrize("factor", [0.98, 1.02])
def test_holds_errors_that_cancel_beside_an_intercept(factor):
    """Two far points have the coefficients ±1/2, so each has the error 1/2."""
    X = np.array([[0.0], [100.0], [0.0], [100.0]])
    y = np.array([1.0, -1.0, 1.0, -1.0])
    interval, _ = enclose(KERNELS[0], X, y, np.ones(4), 2, 1.0, True, lambda a: factor * a)
    assert interval.lower[0] <= 0.5 <= interval.upper[0]


def test_lower_end_is_far_sharper_than_the_bounds_at_the_points():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 2))
    y = np.sin(X[:, 0]) + rng.normal(size=700)
    interval, bound = enclose(KERNELS[0], X, y, np.ones(700), 300, 1.0, False, lambda a: 0.99 * a)
    assert np.sqrt(interval.value) - np.sqrt(interval.lower) < bound * np.sqrt(400) / 8
