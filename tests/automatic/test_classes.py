"""Rare classes, class weights, and the proof for the mean of two fits."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import trueridge as tr
from tests import oracle
from tests.automatic.common import reloaded

pytestmark = pytest.mark.filterwarnings("ignore:.*(outside|did not see):UserWarning")


RNG = np.random.default_rng(0)
X = RNG.normal(size=(4600, 4))
CHANCES = expit(-4.3 + 1.5 * X[:, 0] + X[:, 1])
Y = RNG.random(4600) < CHANCES


@pytest.fixture(scope="module")
def fitted():
    return tr.AutoKernelRidgeClassifier().fit(X[:600], Y[:600])


def test_a_rare_class_is_ranked_nearly_as_well_as_by_its_true_chance(fitted):
    found = fitted.predict_proba(X[600:])[:, 1]
    assert roc_auc_score(Y[600:], found) > roc_auc_score(Y[600:], CHANCES[600:]) - 0.04
    assert found.mean() == pytest.approx(Y[:600].mean(), rel=0.25)


def test_the_bound_covers_both_fits(fitted, tmp_path):
    model = reloaded(fitted, tmp_path)
    exact = []
    for member in model._fitted.members:
        inner = member.inner
        K = (
            inner.kernel(inner.rows.X),
            inner.kernel(
                member.embedding(model._table.transform(model._frame(X[:50]))), inner.rows.X
            ),
        )
        problem = inner.problem
        exact.append(
            oracle.dense_predictions(*K, problem.y[:, 0], problem.alpha[0], problem.weights, True)
        )
    errors = np.abs(model.decision_function(X[:50]) - np.mean(exact, axis=0))
    assert len(exact) == 2
    assert np.all(errors <= model.error_bound(X[:50]) + 1e-12)
    assert (
        model.error_bound(X[:50]).max() <= model.certificate_.bound <= model.certificate_.tolerance
    )


def test_balanced_weights_find_more_of_the_rare_class(fitted):
    model = tr.AutoKernelRidgeClassifier(class_weight="balanced").fit(X[:600], Y[:600])
    rare = X[600:][Y[600:]]
    assert model.predict(rare).mean() > 0.3 + fitted.predict(rare).mean()
