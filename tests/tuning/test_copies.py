"""Equal rows stay on one side of every split that the search chooses."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import LeaveOneOut

from tests.oracle import dense_predictions
from trueridge import KernelRidgeClassifierCV, KernelRidgeCV
from trueridge._held_out.copies import copies_of

RNG = np.random.default_rng(0)
ORIGIN = np.r_[:30, :20, :5]
X = RNG.normal(size=(30, 3))[ORIGIN]
y = np.sin(X[:, 0]) + 0.3 * RNG.normal(size=55)
WEIGHTS = RNG.uniform(0.5, 2, 55)
K = np.exp(-cdist(X, X, "sqeuclidean") / 2)
FIXED = {"alphas": [0.1], "gammas": [0.5], "scaling": "none"}


def refitted(folds, targets=y):
    errors = np.empty(55)
    for fold in np.unique(folds):
        a = folds != fold
        b = folds == fold
        fit = dense_predictions(K[a][:, a], K[b][:, a], targets[a], 0.1, WEIGHTS[a], True)
        errors[b] = targets[b] - fit
    return np.average(errors**2, weights=WEIGHTS)


@pytest.mark.parametrize(("cv", "folds"), [("auto", ORIGIN), ("loo", ORIGIN), (3, ORIGIN // 10)])
@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
def test_the_score_is_that_of_holding_copies_out_together(cv, folds, form):
    model = KernelRidgeCV(**FIXED, cv=cv)
    rows = X if form == "dense" else sparse.csr_array(X)
    if form == "precomputed":
        model = KernelRidgeCV([0.1], kernel=form, cv=cv)
        rows = rbf_kernel(X, gamma=0.5)
    results = model.fit(rows, y, WEIGHTS).cv_results_
    assert model.cv_mse_ == pytest.approx(refitted(folds))
    assert results["mse_lower"] <= refitted(folds) <= results["mse_upper"]
    assert model.predict(rows) == pytest.approx(dense_predictions(K, K, y, 0.1, WEIGHTS, True))


def test_the_classifier_holds_copies_out_together():
    model = KernelRidgeClassifierCV(**FIXED).fit(X, y > 0, WEIGHTS)
    assert model.cv_mse_ == pytest.approx(refitted(ORIGIN, np.sign(y)))


@pytest.mark.parametrize("options", [{"cv": "gcv"}, {"cv": 4}, {"solver": "iterative"}])
@pytest.mark.parametrize("kind", [KernelRidgeCV, KernelRidgeClassifierCV])
def test_copies_do_not_make_noise_look_predictable(kind, options):
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(80, 3))
    noise = rng.choice([-1, 1], 80)
    model = kind([0.01, 1], gammas=[10], **options)
    with pytest.warns(UserWarning, match="edge of the grid"):
        model.fit(np.tile(rows, (3, 1)), np.tile(noise, 3))
    assert model.cv_mse_ > 0.5


def test_a_splitter_is_used_as_it_is():
    model = KernelRidgeCV(**FIXED, cv=LeaveOneOut()).fit(X, y, WEIGHTS)
    assert model.cv_mse_ == pytest.approx(refitted(np.arange(55)))


def test_groups_that_share_a_row_are_joined():
    groups = ORIGIN % 5 + 5 * (np.arange(55) >= 30)
    model = KernelRidgeCV(**FIXED).fit(X, y, WEIGHTS, groups)
    assert model.cv_mse_ == pytest.approx(refitted(ORIGIN % 5))
    with pytest.warns(UserWarning, match="groups share rows"):
        model.fit(X, y, groups=np.arange(55) // 30)


def test_repeated_measurements_of_levels_are_learnt():
    rng = np.random.default_rng(2)
    levels = np.arange(300) % 25
    effects = rng.normal(size=25)
    model = KernelRidgeCV().fit(np.eye(25)[levels], effects[levels] + rng.normal(0, 0.3, 300))
    assert np.abs(model.predict(np.eye(25)) - effects).max() < 0.4
    with pytest.warns(UserWarning, match="only 10 distinct rows"):
        KernelRidgeCV().fit(np.eye(10)[levels % 10], effects[levels % 10])


def test_equality_is_of_values_and_not_of_storage():
    rows = np.array([[0.0, 1], [-0.0, 1], [1e18, 1], [1e18, 2], [0, 1]])
    stored = sparse.csr_array(np.ones((5, 2)))
    stored.data[:] = rows.ravel()
    for form in (rows, stored):
        assert copies_of(form, np.array([1, 1, 1, 1, 0])).tolist() == [0, 0, 2, 3, 4]
