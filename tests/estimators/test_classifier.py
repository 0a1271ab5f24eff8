import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.oracle import dense_predictions
from trueridge import KernelRidgeClassifier, KernelRidgeClassifierCV, KernelRidgeCV, kernels


def blobs(classes, rows=90):
    return make_blobs(rows, centers=classes, cluster_std=2.0, random_state=0)


def signs(labels):
    targets = np.where(labels[:, None] == np.unique(labels), 1.0, -1.0)
    return targets[:, 1] if targets.shape[1] == 2 else targets


@parametrize_with_checks([KernelRidgeClassifier(), KernelRidgeClassifierCV()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5.0}])
def test_defaults_are_those_of_ridge_classifier(classes, class_weight):
    X, y = blobs(classes, 91)
    ours = KernelRidgeClassifier(class_weight=class_weight).fit(X, y)
    theirs = RidgeClassifier(class_weight=class_weight).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-10)


@pytest.mark.parametrize(
    "names", [["b", "a", "c"], [True, False], [-7, 40, 2], [1.0, 3.0], pd.Categorical(["y", "n"])]
)
def test_labels_come_back_as_they_were_given(names):
    X, y = blobs(len(names))
    labels = pd.Series(names)[y]
    expected = np.asarray(names)[KernelRidgeClassifier().fit(X, y).predict(X)]
    assert KernelRidgeClassifier().fit(X, labels).predict(X).tolist() == expected.tolist()


def test_balanced_classes_count_their_sample_weights():
    X, y = blobs(3)
    counts = 1 + 2 * (y == 0)
    model = KernelRidgeClassifier(kernel="rbf", class_weight="balanced")
    weighted = model.fit(X, y, counts).decision_function(X)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).decision_function(X)
    np.testing.assert_allclose(weighted, repeated, atol=1e-10)


@pytest.mark.parametrize("classes", [2, 4])
def test_certain_labels_are_the_exact_models(classes):
    X, y = blobs(classes, 500)
    Z = np.random.default_rng(0).uniform(-4, 8, (4000, 2))
    kernel = kernels.Laplacian(0.3)
    scores = dense_predictions(kernel(X), kernel(Z, X), signs(y), 1.0, intercept=True)
    exact = scores > 0 if classes == 2 else scores.argmax(axis=1)
    model = KernelRidgeClassifier(kernel=kernel, solver="iterative", tol=0.5).fit(X, y)
    same = model.predict(Z) == exact
    certain = model.certain(Z)
    assert same[certain].all()
    assert not same.all()
    assert certain.mean() > 0.2
    assert model.set_params(tol=1e-6).fit(X, y).certain(Z).all()


def test_a_tie_is_never_certain():
    model = KernelRidgeClassifier(kernel="rbf").fit([[-1.0], [1.0], [50.0]], [0, 1, 2])
    assert model.certain([[0.0], [1.0]]).tolist() == [False, True]


@pytest.mark.parametrize("classes", [2, 3])
def test_nothing_is_certain_without_a_proof(classes):
    X, y = blobs(classes)
    with pytest.warns(ConvergenceWarning):
        model = KernelRidgeClassifier(kernel="sigmoid").fit(X, y)
    assert not model.certain(X).any()


def test_search_is_the_regressors_on_stratified_folds():
    X, y = blobs(3)
    order = np.argsort(y)
    X = X[order]
    y = y[order]
    model = KernelRidgeClassifierCV(cv=3, class_weight={0: 2.0}).fit(X, y)
    regressor = KernelRidgeCV(cv=list(StratifiedKFold(3).split(X, y)))
    regressor.fit(X, signs(y), sample_weight=1.0 + (y == 0))
    np.testing.assert_array_equal(model.decision_function(X), regressor.predict(X))


@pytest.mark.parametrize("class_weight", ["even", {0: -1.0}, {0: np.nan}, {0: 0, 1: 0}])
def test_refuses_bad_class_weights(class_weight):
    with pytest.raises(ValueError, match="class_weight must be"):
        KernelRidgeClassifier(class_weight=class_weight).fit(*blobs(2))


def test_refuses_a_single_class():
    with pytest.raises(ValueError, match="at least 2 classes"):
        KernelRidgeClassifier().fit([[0.0], [1.0]], ["a", "a"])
