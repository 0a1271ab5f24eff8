"""Changing the import changes no result, but for a likelihood that may be higher."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor as Theirs
from sklearn.gaussian_process import kernels as gp

from trueridge import GaussianProcessRegressor

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 4, (30, 2))
Z = np.vstack([X[:1], RNG.uniform(0, 5, (5, 2))])
Y = 3 + np.sin(X) * [1, 20] + 0.1 * RNG.normal(size=X.shape)


class SharedLetters(gp.GenericKernelMixin, gp.Kernel):
    """The inner product of two words' counts of letters."""

    def __init__(self):
        pass

    def __call__(self, X, Y=None, eval_gradient=False):
        others = X if Y is None else Y
        K = np.array([[sum(map(y.count, x)) for y in others] for x in X], dtype=float)
        return (K, np.empty((*K.shape, 0))) if eval_gradient else K

    def diag(self, X):
        return self(X).diagonal()

    def is_stationary(self):
        return False


def assert_same_answers(ours, theirs, Z):
    for spread in ("return_std", "return_cov"):
        for found, expected in zip(
            *(m.predict(Z, **{spread: True}) for m in (ours, theirs)), strict=True
        ):
            assert_allclose(found, expected, rtol=1e-6, atol=1e-8, strict=True)
    assert ours.sample_y(Z, 3).shape == theirs.sample_y(Z, 3).shape


def test_the_parameters_have_the_same_defaults():
    assert GaussianProcessRegressor().get_params().items() >= Theirs().get_params().items()


@pytest.mark.parametrize(
    "kernel",
    [
        2.0 * gp.Matern([1, 2]) + gp.WhiteKernel(0.1),
        gp.RationalQuadratic() + gp.DotProduct() * gp.WhiteKernel(0.01),
        gp.Matern(nu=1.0) + gp.WhiteKernel(0.1),
        gp.WhiteKernel(),
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    ("y", "settings"),
    [
        (Y[:, 0], {}),
        (Y[:, :1], {"alpha": np.linspace(0, 1, 30)}),
        (Y, {"normalize_y": True, "n_targets": 2}),
    ],
)
def test_a_given_kernel_gives_the_same_answers(kernel, y, settings):
    ours, theirs = (
        kind(kernel, optimizer=None, **settings) for kind in (GaussianProcessRegressor, Theirs)
    )
    assert_same_answers(ours, theirs, Z)
    assert_same_answers(ours.fit(X, y), theirs.fit(X, y), Z)
    for name in ("X_train_", "y_train_", "alpha_", "L_", "log_marginal_likelihood_value_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9, strict=True)
    pairs = zip(
        *(m.log_marginal_likelihood(kernel.theta + 0.3, True) for m in (ours, theirs)), strict=True
    )
    for found, expected in pairs:
        assert_allclose(found, expected, rtol=1e-7)
    assert ours.kernel_ == kernel
    assert ours.kernel_ is not kernel


@pytest.mark.parametrize(
    "kernel",
    [
        1.0 * gp.RBF([1, 1], (0.1, 1e3)) + gp.WhiteKernel(),
        gp.ConstantKernel(2.0, "fixed") * gp.Matern(2.0) + gp.WhiteKernel(),
        1.0 * gp.RBF() ** 1.5 + gp.WhiteKernel(),
    ],
    ids=repr,
)
def test_learning_finds_the_same_parameters(kernel):
    ours, theirs = (
        kind(kernel).fit(X, np.sin(X).sum(axis=1) + Y[:, 0] - 3)
        for kind in (GaussianProcessRegressor, Theirs)
    )
    assert_allclose(ours.kernel_.theta, theirs.kernel_.theta, atol=0.01)
    at_ours = theirs.log_marginal_likelihood(ours.kernel_.theta)
    assert ours.log_marginal_likelihood_value_ == pytest.approx(at_ours)
    assert at_ours > theirs.log_marginal_likelihood_value_ - 1e-5


def test_a_parameter_that_ends_on_its_bound_is_named():
    kernel = gp.RBF(0.1, (0.01, 0.3)) + gp.WhiteKernel(0.1, "fixed")
    with pytest.warns(ConvergenceWarning, match="k1__length_scale.*upper bound"):
        model = GaussianProcessRegressor(kernel).fit(X, Y[:, 0])
    assert model.kernel_.k1.length_scale == pytest.approx(0.3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_restarts_leave_a_plateau():
    kernel = 1.0 * gp.RBF(1e-3, (1e-3, 10)) + gp.WhiteKernel(1, (1e-3, 10))
    stuck, freed = (
        GaussianProcessRegressor(kernel, n_restarts_optimizer=count, random_state=0).fit(X, Y[:, 0])
        for count in (0, 4)
    )
    assert freed.log_marginal_likelihood_value_ > stuck.log_marginal_likelihood_value_ + 10


def test_a_users_optimizer_is_given_the_same_loss():
    seen = []

    def optimizer(loss, theta, bounds):
        value, gradient = loss(theta + 0.5)
        seen.append([value, *gradient, loss(theta, eval_gradient=False), *bounds.ravel()])
        return theta + 0.5, value

    for kind in (GaussianProcessRegressor, Theirs):
        model = kind(2.0 * gp.RBF(), alpha=0.1, optimizer=optimizer).fit(X, Y)
        assert model.kernel_.k2.length_scale == pytest.approx(np.exp(0.5))
    assert_allclose(*seen)


def test_a_kernel_may_take_strings():
    words = ["ridge", "kernel", "proof", "krige", "error"]
    y = np.arange(5.0)
    kernel = 1.0 * SharedLetters() + gp.WhiteKernel(0.5, "fixed")
    ours = GaussianProcessRegressor(kernel).fit(words[:4], y[:4]).partial_fit(words[4:], y[4:])
    theirs = Theirs(ours.kernel_, optimizer=None).fit(words, y)
    assert_same_answers(ours, theirs, ["bridge", "roof"])
    assert ours.X_train_.tolist() == words


def test_data_without_noise_are_interpolated_without_a_warning():
    y = np.sin(X[:, 0]) * X[:, 1]
    model = GaussianProcessRegressor(1.0 * gp.RBF([1, 1]), normalize_y=True).fit(X, y)
    mean, std = model.predict(X, return_std=True)
    assert np.abs(mean - y).max() < 1e-4
    assert std.max() < 1e-4
