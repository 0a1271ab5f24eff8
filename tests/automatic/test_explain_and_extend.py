"""Shapley values against brute force, and `partial_fit` against a dense solve."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import trueridge as tr
from tests import oracle
from tests.automatic.common import inside, reloaded
from trueridge._local import growth
from trueridge._models.explanation import shapley_values

pytestmark = pytest.mark.filterwarnings("ignore:.*(outside|did not see):UserWarning")


RNG = np.random.default_rng(0)
X = RNG.uniform(-2, 2, (900, 3))
Y = np.sin(X[:, 0]) * X[:, 1] + 0.1 * RNG.normal(size=900)


def test_sampled_values_are_within_their_stated_error_of_all_orders():
    def predict(rows):
        return (rows[:, 0] * rows[:, 1] * rows[:, 2] * rows[:, 3] + np.exp(rows[:, 4]))[:, None]

    rng = np.random.default_rng(1)
    background, queries = rng.normal(1, size=(2, 32, 5))
    columns = np.array([0, 1, 1, 2, 5])
    exact = np.zeros((32, 4))
    for order in permutations(range(4)):
        rows = np.tile(background, (32, 1, 1))
        for i in order:
            before = predict(rows.reshape(-1, 5))
            rows = np.where(columns == [0, 1, 2, 5][i], queries[:, None], rows)
            exact[:, i] += (predict(rows.reshape(-1, 5)) - before).reshape(32, 32).mean(axis=1) / 24
    values, errors = (x[..., 0] for x in shapley_values(predict, queries, background, columns, 999))
    assert np.all(np.abs(values - exact) <= 3 * errors)
    np.testing.assert_allclose(values[:, 3], exact[:, 3])


@pytest.mark.parametrize("labels", [False, True])
def test_contributions_add_up_and_follow_the_original_columns(labels, tmp_path):
    frame = pd.DataFrame({"same": 1, "x": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b")})
    y = np.exp(X[:, 0]) * (1 + (X[:, 1] > 0))
    kind = tr.AutoKernelRidgeClassifier if labels else tr.AutoKernelRidge
    model = kind().fit(frame[:90], np.digitize(y[:90], [1, 4]) if labels else y[:90])
    found = reloaded(model, tmp_path).explain(frame[90:99])
    expected = (model.predict_proba if labels else model.predict)(frame[90:99])
    np.testing.assert_allclose(
        found.baseline + found.contributions.sum(axis=1), expected, atol=1e-9
    )
    assert found.contributions.shape == found.standard_errors.shape == (9, 3, *[3] * labels)
    assert not found.contributions[:, 0].any()
    np.testing.assert_allclose(
        model.explain(frame[92:93]).contributions[0], found.contributions[2], atol=1e-9
    )


def test_more_rows_give_the_exact_model_of_them_all_with_the_same_kernel():
    model = tr.AutoKernelRidge().partial_fit(X[:100], Y[:100])
    before = model.transform(X), model.score(X[500:], Y[500:])
    weights = np.r_[np.ones(100), np.full(300, 0.7)]
    model.partial_fit(X[100:400], Y[100:400], weights[100:])
    rows = model.transform(X)
    K = model.model_.kernel(rows, rows[:400])
    exact = oracle.dense_predictions(K[:400], K, Y[:400], model.model_.alpha, weights, True)
    np.testing.assert_allclose(rows[:100], before[0][:100], atol=1e-12)
    assert np.all(np.abs(model.predict(X) - exact) <= model.error_bound(X) + 1e-10)
    assert model.score(X[500:], Y[500:]) > before[1]
    assert inside(model.predict_interval(X[500:]), Y[500:]).mean() > 0.88


@pytest.mark.parametrize("added", [5, 500], ids=["into cells", "new trees"])
def test_a_local_model_takes_more_rows(added, monkeypatch, tmp_path):
    monkeypatch.setattr(growth, "SMALLEST_CELL", 50)
    monkeypatch.setattr(growth, "DOUBLING_GAIN", np.inf)
    monkeypatch.setattr(growth, "MOST_STAGES", 1)
    model = tr.AutoKernelRidge(method="local").fit(X[:200], Y[:200])
    new = slice(200, 200 + added)
    model = reloaded(model.partial_fit(X[new], Y[new]), tmp_path)
    (stage,) = model.model_._fitted.stages
    z = model.transform(X[200:201])
    exact = []
    for fitted in stage.trees:
        rows = fitted.tree.members(fitted.tree.locate(z)[0])
        assert 200 in rows
        assert len(rows) <= 100
        K = stage.learnt.kernel(stage.centres[rows]), stage.learnt.kernel(z, stage.centres[rows])
        exact.append(
            oracle.dense_predictions(*K, Y[rows], stage.learnt.alpha, np.ones(len(rows)), True)
        )
    np.testing.assert_allclose(model.predict(X[200:201]), np.mean(exact, axis=0), atol=1e-8)


def test_a_class_may_be_announced_before_it_comes():
    labels = np.array(["a", "b", "c"])[np.digitize(X[:, 0], [-0.5, 1])]
    early = np.flatnonzero(labels != "c")[:120]
    model = tr.AutoKernelRidgeClassifier().partial_fit(X[early], labels[early], ["a", "b", "c"])
    model.partial_fit(X[300:600], labels[300:600])
    assert set(model.predict(X[600:])) >= {"a", "b"}
    assert model.classes_.tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match=r"'d' was not announced.*Use fit"):
        model.partial_fit(X[:1], ["d"])


def test_a_target_that_the_scale_cannot_take_advises_fit():
    model = tr.AutoKernelRidge(target_scale="log").fit(X[:40], np.exp(Y[:40]))
    with pytest.raises(ValueError, match=r"cannot take the target 0\. Use fit"):
        model.partial_fit(X[:1], [0.0])
