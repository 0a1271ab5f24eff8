"""Intervals hold what they promise, in a seeded simulation over many designs."""

import numpy as np
import pytest

from tests.uncertainty import designs
from trueridge import AutoKernelRidge, AutoKernelRidgeClassifier, KernelRidgeCV, kernels

NEW_ROWS = 2000

pytestmark = pytest.mark.filterwarnings("ignore::trueridge._tables.notes.TableWarning")


def coverage(model, design, rows, seed):
    rng = np.random.default_rng([seed, rows])
    model.set_params(n_jobs=1).fit(**design(rng, rows))
    new = design(rng, NEW_ROWS)
    lower, upper = model.predict_interval(new["X"], coverage=0.9)
    assert np.isfinite([lower, upper]).all()
    return np.mean((lower <= new["y"]) & (new["y"] <= upper))


@pytest.mark.parametrize("design", designs.DESIGNS)
def test_tuned_intervals_hold_in_every_design(design):
    small = [
        coverage(KernelRidgeCV(), design, rows, seed) for rows in (20, 60) for seed in range(4)
    ]
    large = [coverage(KernelRidgeCV(), design, 250, seed) for seed in range(2)]
    assert np.mean(small + large) >= 0.88
    assert min(large) >= 0.82
    assert np.mean(large) < (1 if design is designs.large_groups else 0.97)


@pytest.mark.parametrize("design", designs.DESIGNS)
def test_learnt_intervals_hold_in_every_design(design):
    fits = enumerate([20, 20, 20, 60, 60, 250])
    found = [coverage(AutoKernelRidge(), design, rows, seed) for seed, rows in fits]
    assert np.mean(found) >= 0.88
    assert found[-1] >= 0.82


@pytest.mark.parametrize("rows", [1500, 6000], ids=["one inverse", "refits"])
@pytest.mark.parametrize("design", [designs.two_levels, designs.no_signal, designs.large_groups])
def test_a_flat_fit_to_many_rows_has_the_promised_coverage(design, rows):
    model = KernelRidgeCV([rows / 10], kernel=kernels.RBF(1.0), cv=2)
    assert coverage(model, design, rows, 0) == pytest.approx(0.91, abs=0.04)


@pytest.mark.parametrize("rows", [20, 300])
@pytest.mark.parametrize("design", [designs.two_levels, designs.no_signal])
def test_a_linear_kernel_has_no_leak_either(design, rows):
    found = [coverage(KernelRidgeCV(kernel="linear"), design, rows, seed) for seed in range(8)]
    assert np.mean(found) >= 0.88


def test_a_weight_may_say_how_often_a_row_occurs():
    rng = np.random.default_rng(0)
    noisy = rng.random(400) < 0.2
    y = rng.normal(size=400) * np.where(noisy, 5, 1)
    model = KernelRidgeCV().fit(rng.uniform(size=(400, 1)), y, np.where(noisy, 16, 1))
    new = rng.normal(size=5000) * np.where(rng.random(5000) < 0.8, 5, 1)
    lower, upper = model.predict_interval(rng.uniform(size=(5000, 1)))
    assert np.mean((lower <= new) & (new <= upper)) > 0.85


@pytest.mark.parametrize("chances", [[0.3, 0.3], [0.2, 0.7]], ids=["no signal", "two levels"])
def test_probabilities_do_not_learn_from_a_rows_own_label(chances):
    rng = np.random.default_rng(0)
    level = rng.integers(2, size=600)
    y = rng.random(600) < np.take(chances, level)
    found = AutoKernelRidgeClassifier().fit(level[:, None], y).predict_proba([[0], [1]])
    assert found[:, 1] == pytest.approx(chances, abs=0.06)
