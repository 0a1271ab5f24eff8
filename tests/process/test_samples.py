"""Samples have the posterior's mean and covariance, with or without its matrix."""

from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.process import dense
from trueridge import GaussianProcessRegressor
from trueridge._models.process import prior
from trueridge.kernels import (
    RBF,
    Laplacian,
    Linear,
    Matern,
    Periodic,
    Polynomial,
    RationalQuadratic,
    White,
)

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(60, 2))
Z = np.vstack([X[:3], RNG.uniform(size=(100, 2))])
y = np.sin(4 * X[:, 0])


def assert_distributed(samples, mean, covariance):
    """Test points, their sum, and the differences between neighbours."""
    squares = np.sum((Z[:, None] - Z) ** 2, axis=2) + np.eye(len(Z))
    C = np.vstack(
        [np.eye(len(Z)), np.ones(len(Z)), np.eye(len(Z)) - np.eye(len(Z))[squares.argmin(1)]]
    )
    scores = C @ (samples - mean[:, None]) / np.sqrt(np.diag(C @ covariance @ C.T))[:, None]
    assert np.abs(scores.mean(axis=1)).max() < 4 / np.sqrt(samples.shape[1])
    assert np.abs(scores.std(axis=1) - 1).max() < 0.2
    assert scores.std() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(
    ("kernel", "approximate"),
    [
        (Matern(9.0) + White(0.01), False),
        (Matern(9.0, 0.5) + White(0.01), True),
        (Laplacian(3.0), True),
        (3.0 * RBF(9.0), True),
        (RationalQuadratic(9.0, 0.7) + Matern(4.0, 2.5), True),
        (Periodic(0.5).on([0]) * RBF(2.0) + Polynomial(1.0, 2) + 2 * Linear(), True),
    ],
    ids=repr,
)
def test_samples_follow_the_prior_and_then_the_posterior(kernel, approximate, monkeypatch):
    monkeypatch.setattr(prior, "DENSE_POINTS", 0 if approximate else 1000)
    model = GaussianProcessRegressor(kernel, alpha=1e-6, optimizer=None, n_jobs=1)
    with pytest.warns(prior.ApproximationWarning) if approximate else nullcontext():
        before = model.sample_y(Z, 500)
        after = model.set_params(trend="linear").fit(X, y).sample_y(Z, 500)
    assert_distributed(before, np.zeros(len(Z)), kernel(Z))
    assert_distributed(after, *dense.posterior(kernel, X, y, Z, 1e-6, [0, 1]))


def test_the_iterative_solver_conditions_samples_too():
    sites = np.random.default_rng(1).uniform(size=(1000, 2))
    kernel = Matern(9.0, 0.5)
    model = GaussianProcessRegressor(
        kernel, alpha=0.01, optimizer=None, trend="constant", max_memory="8MB", n_jobs=1
    )
    model.fit(sites, np.sin(4 * sites[:, 0]))
    with pytest.warns(prior.ApproximationWarning):
        samples = model.sample_y(Z, 30)
    mean, covariance = dense.posterior(kernel, sites, model.y_train_, Z, 0.01, [])
    white = np.linalg.solve(np.linalg.cholesky(covariance), samples - mean[:, None])
    assert white.std() == pytest.approx(1, abs=0.04)


def test_each_target_has_its_own_level_and_scale_and_a_seed_repeats():
    Y = np.column_stack([y, 1000 + 50 * y])
    model = GaussianProcessRegressor(Matern(9.0), optimizer=None, normalize_y=True, n_jobs=1).fit(
        X, Y
    )
    many = np.vstack([Z] * 5)  # so many points take Cholesky's method, on a singular matrix
    samples = model.sample_y(many, 1000, random_state=np.random.default_rng(0))
    mean, covariance = model.predict(Z, return_cov=True)
    for j in range(2):
        assert_distributed(samples[-len(Z) :, j], mean[:, j], covariance[:, :, j])
    assert_array_equal(model.sample_y(Z, random_state=5), model.sample_y(Z, random_state=5))
