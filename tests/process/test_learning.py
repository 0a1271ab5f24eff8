"""Learning recovers the parameters of simulated fields."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from trueridge import GaussianProcessRegressor
from trueridge._models.process.prior import ApproximationWarning
from trueridge.kernels import RBF, Matern, Periodic, White


def simulated(kernel, X, fields=1):
    draws = np.random.default_rng(1).normal(size=(len(X), fields))
    return np.linalg.cholesky(kernel(X)) @ draws


def test_a_range_stays_isotropic_and_needs_no_start_in_any_units():
    X = np.random.default_rng(0).uniform(0, 5000, (120, 2)) + 3e5
    Y = 50 + 0.01 * X[:, :1] + simulated(4.0 * Matern(1 / 800**2) + White(0.3), X, 30)
    learnt = GaussianProcessRegressor(1.0 * Matern() + White(), trend="linear").fit(X, Y).kernel_
    found = learnt.k1.factor, learnt.k1.kernel.gamma**-0.5, learnt.k2.noise
    assert found == pytest.approx((4, 800, 0.3), rel=0.12)


def test_a_rotation_is_learnt():
    X = np.random.default_rng(0).uniform(size=(120, 2))
    M = np.array([[0.8, -0.6], [0.6, 0.8]]) * [2, 10]
    Y = simulated(Matern(1.0).transformed(M) + White(0.01), X, 20)
    start = Matern().transformed(np.eye(2)) + White()
    learnt = GaussianProcessRegressor(start).fit(X, Y).kernel_.k1
    found = np.array(learnt.matrix) * np.sqrt(learnt.kernel.gamma)
    assert found @ found.T == pytest.approx(M @ M.T, rel=0.15)


def test_a_period_is_learnt():
    X = np.random.default_rng(0).uniform(0, 150, (100, 1))
    y = simulated(Periodic(7.0, 2.0) + White(0.01), X)
    learnt = GaussianProcessRegressor(1.0 * Periodic(7.1) + White(0.1)).fit(X, y).kernel_
    assert learnt.k1.kernel.period == pytest.approx(7, abs=0.005)


def test_two_like_terms_part():
    X = np.linspace(0, 1, 120)[:, None]
    Y = simulated(RBF(10.0) + 0.1 * RBF(1000.0) + White(0.001), X, 10)
    learnt = GaussianProcessRegressor(1.0 * RBF() + 1.0 * RBF() + White()).fit(X, Y).kernel_.k1
    gammas = sorted([learnt.k1.kernel.gamma, learnt.k2.kernel.gamma])
    assert gammas == pytest.approx([10, 1000], rel=0.3)


def test_the_sparse_likelihood_learns_what_the_exact_one_does_and_says_so():
    X = np.random.default_rng(0).uniform(size=(800, 2))
    y = simulated(2.0 * Matern(30.0) + White(0.1), X)
    exact, sparse = (
        GaussianProcessRegressor(
            1.0 * Matern() + White(), trend="constant", n_jobs=1, max_memory=budget
        ).fit(X, y)
        for budget in (None, "8MB")
    )
    assert (exact.likelihood_method_, sparse.likelihood_method_) == ("exact", "sparse")
    assert sparse.certificate_.status == "certified"
    learnt = sparse.kernel_
    theta = np.log([learnt.k1.factor, learnt.k1.kernel.gamma, learnt.k2.noise])
    assert exact.log_marginal_likelihood(theta) > exact.log_marginal_likelihood_value_ - 0.5
    with pytest.warns(ApproximationWarning, match="sparse factor"):
        assert sparse.log_marginal_likelihood() == pytest.approx(
            exact.log_marginal_likelihood(), abs=3
        )


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_units_of_y_do_not_matter(unit):
    X = np.linspace(0, 1, 60)[:, None]
    y = simulated(RBF(30.0) + White(0.01), X)
    plain, scaled = (
        GaussianProcessRegressor(1.0 * RBF() + White(), alpha=0).fit(X, y * each)
        for each in (1, unit)
    )
    assert scaled.kernel_.k2.noise == pytest.approx(
        plain.kernel_.k2.noise * unit**2, rel=0.01, abs=0
    )


def test_a_likelihood_without_a_maximum_warns():
    with pytest.warns(ConvergenceWarning, match="y may be constant"):
        GaussianProcessRegressor(White(), alpha=0).fit(np.eye(3), np.zeros(3))


def test_a_start_that_is_far_too_wide_for_exact_data_is_left_behind():
    X = np.random.default_rng(0).uniform(0, 0.5, (50, 1))
    model = GaussianProcessRegressor(1.0 * RBF(0.5)).fit(X, 40 * np.sin(35 * X[:, 0]))
    assert model.predict([[0.25]]) == pytest.approx(40 * np.sin(35 / 4), abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_nearly_linear_data_do_not_lure_the_kernel_into_rounding(seed):
    X = np.random.default_rng(seed).uniform(0, 3, (20, 3))
    model = GaussianProcessRegressor(1.0 * Matern() + White(), trend="constant")
    together = model.fit(X, np.floor(X[:, 0])).predict(X)
    assert together == pytest.approx([model.predict([x])[0] for x in X], abs=1e-7)
