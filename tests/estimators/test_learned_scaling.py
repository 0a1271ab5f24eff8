"""`scaling="learned"` finds a gamma for each column, and the weights of a sum."""

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as gp

from trueridge import KernelRidge, KernelRidgeClassifierCV, KernelRidgeCV
from trueridge._learn.scales import ScaledFamily
from trueridge.kernels import RBF, Linear, Matern


def anisotropic(rows):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(rows + 300, 4))
    truth = np.sin(12 * X[:, 0]) + X[:, 1] ** 2
    return X[:rows], truth[:rows] + 0.05 * rng.normal(size=rows), X[rows:], truth[rows:]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_it_is_as_accurate_as_a_gaussian_process_whatever_the_units():
    X, y, Z, truth = anisotropic(150)
    peer = GaussianProcessRegressor(1.0 * gp.RBF([0.3] * 4) + gp.WhiteKernel(0.01)).fit(X, y)
    units = np.array([1e-4, 1, 1e5, 1])
    model = KernelRidgeCV(scaling="learned").fit(X * units, y)
    assert np.std(model.predict(Z * units) - truth) < 1.2 * np.std(peer.predict(Z) - truth)
    gamma = model.gamma_ * units**2
    assert gamma[0] > 10 * gamma[1] > 100 * gamma[2:].max()
    assert (model.scaling_, model.certificate_.status) == ("learned", "certified")
    plain = KernelRidge(model.alpha_, kernel=model.kernel_, fit_intercept=True).fit(X * units, y)
    np.testing.assert_allclose(plain.predict(Z * units), model.predict(Z * units), atol=1e-6)


def test_a_column_along_which_the_target_varies_quickly_is_not_taken_for_noise():
    X = np.random.default_rng(0).uniform(-1, 1, size=(250, 6))
    model = KernelRidgeCV(scaling="learned").fit(X, np.sin(14 * X[:, 4]) + X[:, 1] ** 2)
    assert model.cv_mse_ < 1e-4
    assert model.gamma_.argmax() == 4


def test_linear_kernels_on_groups_of_columns_get_their_variances_as_weights():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 90))
    sizes = [1, 0.2, 0]
    beta = rng.normal(size=90) * np.repeat(sizes, 30)
    first, second, third = (Linear().on(range(start, start + 30)) for start in (0, 30, 60))
    model = KernelRidgeCV(kernel=first + second + third, scaling="learned")
    model.fit(X, X @ beta + rng.normal(size=200))
    weights = model.kernel_(np.eye(90)[::30]).diagonal() / model.alpha_
    assert weights[:2] == pytest.approx(np.mean(beta.reshape(3, 30)[:2] ** 2, axis=1), rel=0.6)
    assert weights[2] < weights[1] / 5


def test_two_equal_terms_learn_a_long_and_a_short_scale():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(200, 1))
    y = 5 * np.sin(3 * X[:, 0]) + 0.3 * np.sin(60 * X[:, 0]) + 0.02 * rng.normal(size=200)
    assert KernelRidgeCV(kernel=RBF() + RBF(), scaling="learned").fit(X, y).cv_mse_ < 2 * 0.02**2


def test_two_short_scales_stay_apart():
    X = np.arange(300.0)[:, None] / 12
    y = np.sin(1.5 * X[:, 0]) + 0.5 * np.sin(11 * X[:, 0])
    y += 0.1 * np.random.default_rng(0).normal(size=300)
    kernel = RBF(0.7) + RBF(35.0)
    learnt = KernelRidgeCV(kernel=kernel, scaling="learned").fit(X, y).kernel_
    low, high = sorted(part.kernel.gamma[0] for part in (learnt.k1, learnt.k2))
    assert high > 2 * low


@pytest.mark.parametrize("given", [(1e12, 1e13), (1e-12, 1e-13), (1.0, 1.0), (None, None)])
def test_no_two_like_terms_start_from_one_gamma(given):
    family = ScaledFamily(RBF(given[0]) + RBF(given[1]), np.linspace(0, 1, 50)[:, None])
    start = family.kernel({name: each.start() for name, each in family.parameters.items()})
    low, high = sorted(part.kernel.gamma[0] for part in (start.k1, start.k2))
    assert high == pytest.approx(16 * low)


def test_fixed_and_bounded_parameters_stay_where_they_may():
    X, y, _, _ = anisotropic(80)
    fixed = gp.ConstantKernel(2.0, "fixed") * gp.RBF(3.0, "fixed")
    bounded = gp.ConstantKernel(0.2, (0.1, 0.3)) * gp.Matern([1.0] * 4, (0.5, 2.0))
    learnt = KernelRidgeCV(kernel=fixed + bounded + gp.RBF(), scaling="learned").fit(X, y).kernel_
    assert learnt.k1.k1 == 2.0 * RBF(1 / 18)
    assert 0.1 - 1e-12 <= learnt.k1.k2.factor <= 0.3 + 1e-12
    gamma = np.array(learnt.k1.k2.kernel.gamma)
    assert np.all((gamma > 0.25 - 1e-12) & (gamma < 4 + 1e-12))
    assert gamma.min() < 0.5
    assert np.ptp(learnt.k2.gamma) > 0


def test_the_classifier_learns_too():
    X, y, Z, truth = anisotropic(200)
    model = KernelRidgeClassifierCV(scaling="learned").fit(X, y > 0.3)
    assert model.score(Z, truth > 0.3) > 0.9
    assert model.gamma_.argmax() == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gammas": [1.0]}, "leave gammas=None"),
        ({"kernel": "linear"}, "with a gamma or a sum"),
        ({"kernel": lambda x, z: x @ z}, "definite kernel"),
    ],
)
def test_what_cannot_be_learnt_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        KernelRidgeCV(scaling="learned", **settings).fit(*anisotropic(20)[:2])


@pytest.mark.parametrize(
    ("bounds", "expected"), [((1e-5, 1e5), 3.0), ((3.03, 4.0), 3.03), ("fixed", 3.05)]
)
def test_a_period_is_refined_within_its_bounds(bounds, expected):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 50, (100, 1))
    y = np.cos(2 * np.pi * X[:, 0] / 3) + 0.1 * rng.normal(size=100)
    kernel = gp.ExpSineSquared(1.0, 3.05, periodicity_bounds=bounds)
    learnt = KernelRidgeCV(kernel=kernel, scaling="learned").fit(X, y).kernel_
    assert learnt.period == pytest.approx(expected, abs=0.003)


def test_data_without_noise_are_not_smoothed():
    X = np.random.default_rng(0).uniform(size=(40, 2))
    y = (3 * X[:, 1] - 2 * X[:, 0] ** 2) ** 2 + 0.3 * np.cos(12 * X[:, 0])
    model = KernelRidgeCV(kernel=Matern(nu=2.5), scaling="learned").fit(X, y)
    assert np.abs(model.predict(X) - y).max() < 0.01 * y.std()
