"""The automatic estimators stay ahead of boosting, on small seeded problems of each kind."""

import numpy as np
import pytest
from sklearn.datasets import make_friedman1, make_moons
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error

from trueridge import AutoKernelRidge, AutoKernelRidgeClassifier
from trueridge._estimators.automatic import members
from trueridge._learn.warped import FULL_METRIC


def smooth(rows):
    return make_friedman1(rows, noise=1.0, random_state=0)


def steps(rows):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(rows, 5))
    return X, 2.0 * (X[:, 0] > 0.5) + (X[:, 1] > 0.3) * (X[:, 2] > 0.6) + rng.normal(0, 0.3, rows)


def skewed(rows):
    rng = np.random.default_rng(0)
    X = np.exp(2 * rng.normal(size=(rows, 4)))
    return X, np.log(X[:, 0]) - np.log(X[:, 1]) + rng.normal(0, 0.3, rows)


def too_wide_for_a_full_metric(rows):
    return make_friedman1(rows, FULL_METRIC + 1, noise=1.0, random_state=0)


@pytest.mark.parametrize(
    ("problem", "most"),
    [(smooth, 0.7), (steps, 1.05), (skewed, 0.85), (too_wide_for_a_full_metric, 0.9)],
)
def test_the_regressor(problem, most):
    X, y = problem(1500)
    Z = X[500:].clip(X[:500].min(axis=0), X[:500].max(axis=0))
    ours, theirs = (
        root_mean_squared_error(y[500:], model.fit(X[:500], y[:500]).predict(Z))
        for model in (AutoKernelRidge(), HistGradientBoostingRegressor(random_state=0))
    )
    assert ours < most * theirs


def test_the_classifier():
    X, y = make_moons(1500, noise=0.3, random_state=0)
    ours, theirs = (
        log_loss(y[500:], model.fit(X[:500], y[:500]).predict_proba(X[500:]))
        for model in (AutoKernelRidgeClassifier(), HistGradientBoostingClassifier(random_state=0))
    )
    assert ours < 0.75 * theirs


def test_past_the_largest_inverse_intervals_come_from_refits_and_hold(monkeypatch):
    monkeypatch.setattr(members, "INVERTED_ROWS", 599)
    X, y = smooth(2600)
    lower, upper = AutoKernelRidge().fit(X[:600], y[:600]).predict_interval(X[600:])
    assert 0.88 < np.mean((lower <= y[600:]) & (y[600:] <= upper)) < 0.97


def test_groups_that_are_larger_than_a_block_are_not_memorised():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(6), 300)
    X = np.column_stack([rng.uniform(-3, 3, 1800), np.array([0, 1, 2, 3, 5, 4])[group]])
    y = np.sin(X[:, 0]) + 0.3 * rng.normal(size=6)[group] + 0.1 * rng.normal(size=1800)
    model = AutoKernelRidge().fit(X[:1500], y[:1500], groups=group[:1500])
    assert np.std(model.predict(X[1500:]) - np.sin(X[1500:, 0])) < 0.05
