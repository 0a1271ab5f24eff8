"""Intervals cover and probabilities are calibrated, on data whose truth is known."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, softmax

import trueridge as tr
from tests import oracle
from tests.io.model_file.models import MODELS, queries
from trueridge import kernels
from trueridge._held_out.predictions import predict_unseen
from trueridge._products.devices import open_cpu
from trueridge._proof.problem import Problem
from trueridge._proof.trend import Trend
from trueridge._solve.settings import Settings
from trueridge._system.resources import Resources
from trueridge._uncertainty.probabilities import calibrate_slopes, probabilities

FIXTURES = Path(__file__).parents[1] / "fixtures"
pytestmark = pytest.mark.filterwarnings("ignore:.*edge of:UserWarning")


def tuned(alpha=0.1, gamma=10.0, **settings):
    return tr.KernelRidgeCV([alpha], kernel=kernels.RBF(gamma), scaling="none", **settings)


def curve(rows, seed):
    """A sine whose noise grows tenfold from left to right."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=rows)
    return x[:, None], rng.normal(np.sin(6 * x), 0.03 + 0.3 * x)


def covered(bounds, y):
    return np.mean((bounds.lower <= y) & (y <= bounds.upper), axis=0)


@pytest.mark.parametrize("most_inverted", [0, 100])
@pytest.mark.parametrize("intercept", [False, True])
def test_unseen_predictions_are_those_of_a_fit_without_the_group(most_inverted, intercept):
    rng = np.random.default_rng(0)
    kernel = kernels.Matern()
    X = rng.normal(size=(30, 2))
    y = rng.normal(size=(30, 2))
    w = rng.uniform(0.5, 2, 30)
    groups = np.minimum(np.arange(30) // 3, 8)
    alpha = np.array([0.01, 1.0])
    X[0] = X[3]
    w[-1] = 0.0  # a copy joins the first two groups
    with open_cpu(Resources.of(1)) as cpu:
        problem = Problem(y, w, alpha, Trend(intercept))
        unseen = predict_unseen(kernel, X, problem, groups, most_inverted, Settings(), cpu)
    assert sorted(unseen.rows) == list(range(29))
    for row, found in zip(unseen.rows, unseen.predictions, strict=True):
        rest = (np.maximum(groups, 1) != max(groups[row], 1)) & (w > 0)
        K = kernel(X[rest])
        cross = kernel(X[[row]], X[rest])
        for t in range(2):
            wanted = oracle.dense_predictions(K, cross, y[rest, t], alpha[t], w[rest], intercept)
            assert found[t] == pytest.approx(wanted[0], abs=1e-9)


@pytest.mark.parametrize("rows", [1200, 5000])
def test_intervals_cover_and_follow_the_noise(rows):
    X, y = curve(rows, 0)
    Z, truth = curve(4000, 1)
    model = tuned(cv=2).fit(X, np.column_stack([y, -1e-150 * y]))
    for coverage in (0.5, 0.9):
        found = covered(model.predict_interval(Z, coverage), np.outer(truth, [1, -1e-150]))
        assert found == pytest.approx([coverage] * 2, abs=0.04)
    lower, upper = model.predict_interval([[0.1], [0.9]])
    assert (upper - lower)[:, 0] == pytest.approx(2 * 1.645 * np.array([0.06, 0.3]), rel=0.3)


def test_intervals_are_wider_where_rows_are_sparse():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(0, 1, 100), rng.uniform(2, 3, 100)])
    model = tuned(0.01).fit(x[:, None], rng.normal(np.sin(6 * x), 0.1))
    dense, gap, beyond = np.diff(model.predict_interval([[0.5], [1.5], [9]]), axis=0)[0]
    assert min(gap, beyond) > 1.5 * dense


@pytest.mark.parametrize("jitter", [0.0, 1e-3])
def test_copies_and_groups_do_not_vouch_for_each_other(jitter):
    """The model memorises each row's own noise, so its siblings would make intervals tiny."""
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(200), 3)
    X = rng.uniform(size=(2200, 6))
    y = rng.normal(size=2200)
    rows = X[groups] + jitter * rng.normal(size=(600, 6))
    model = tuned(1e-3).fit(rows, y[groups], groups=groups if jitter else None)
    assert covered(model.predict_interval(X[200:]), y[200:]) == pytest.approx(0.9, abs=0.05)


def test_too_few_rows_give_infinite_intervals():
    model = tuned().fit(*curve(9, 0))
    assert np.isfinite(model.predict_interval([[0.5]], 0.9)).all()
    with pytest.warns(UserWarning, match="at most 9/10"):
        assert model.predict_interval([[0.5]], 0.91) == (-np.inf, np.inf)
    for coverage in (0, 1, 90, np.nan, "0.9", None):
        with pytest.raises(ValueError, match="coverage must lie between 0 and 1"):
            model.predict_interval([[0.5]], coverage)


@pytest.mark.parametrize("kind", ["linear", "precomputed", "sparse"])
def test_every_kind_of_row_has_intervals_that_can_be_saved(kind, tmp_path):
    X, y = curve(400, 0)
    Z, truth = curve(1000, 1)
    model = tuned()
    if kind == "sparse":
        X = sparse.csr_array(X)
        Z = sparse.csr_array(Z)
    else:
        model.set_params(kernel=kind)
    if kind == "precomputed":
        X, Z = kernels.RBF(10.0)(X), kernels.RBF(10.0)(Z, X)
    tr.save(model.fit(X, y), tmp_path / "model")
    found = tr.load(tmp_path / "model").predict_interval(Z)
    np.testing.assert_array_equal(found, model.predict_interval(Z))
    assert covered(found, truth) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_recover_a_known_link(classes):
    rng = np.random.default_rng(0)
    scores = rng.uniform(-1.5, 1.5, (4000, 1 if classes == 2 else classes))
    logits = scores + scores**3
    truth = expit(logits * [-1, 1]) if classes == 2 else softmax(logits, axis=1)
    targets = 2.0 * rng.multinomial(1, truth) - 1
    slopes = calibrate_slopes(scores, targets[:, -scores.shape[1] :], np.ones(4000))
    assert np.abs(probabilities(slopes, scores) - truth).mean() < 0.015


def test_the_likeliest_class_is_the_predicted_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2300, 2))
    y = np.where(rng.random(2300) < expit(2 * X[:, 0] - 1), "yes", "no")
    model = tr.AutoKernelRidgeClassifier().fit(X[:300], y[:300])
    Z = X[300:].clip(-2, 2)
    found = model.predict_proba(Z)
    np.testing.assert_array_equal(model.classes_[found.argmax(axis=1)], model.predict(Z))
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert np.abs(found[:, 1] - expit(2 * Z[:, 0] - 1)).mean() < 0.08
    near_ties = probabilities(model._fitted.slopes, np.array([[1e-20], [0.0], [-1e-20]]))
    assert near_ties.argmax(axis=1).tolist() == [1, 0, 0]


@pytest.mark.parametrize("name", ["auto", "auto-classifier"])
def test_automatic_models_keep_their_calibration(name, tmp_path):
    def answers(model):
        Z = queries(model)
        if name == "auto":
            return *model.predict_interval(Z, 0.8), *model.predict(Z, True), *model.std_bounds(Z)
        return model.predict_proba(Z)

    tr.save(model := MODELS[name](), tmp_path / "model")
    for copy in (tr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(answers(copy), answers(model))


def test_an_older_file_gives_deviations_and_says_to_refit_for_intervals():
    model = tr.load(FIXTURES / "version-1" / "kernel-ridge-cv.model")
    Z = queries(model)
    fresh = MODELS["kernel-ridge-cv"]()
    np.testing.assert_allclose(model.predict(Z, True), fresh.predict(Z, True), rtol=1e-6)
    with pytest.raises(ValueError, match="no calibration for predict_interval"):
        model.predict_interval(Z)
