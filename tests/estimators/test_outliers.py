"""A few values of y must not set the tolerance in silence."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tests.oracle import dense_predictions
from trueridge import KernelRidge

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 6))
X[[7, 9]] += [[20], [-20]]
y = np.sin(X[:, 0]) + 0.1 * RNG.normal(size=600)


def test_sentinels_are_named_and_the_other_rows_keep_their_accuracy():
    Y = np.column_stack([y, y])
    Y[[7, 9], 1] = 999999, -9999
    model = KernelRidge(0.1, kernel="rbf", solver="iterative")
    with pytest.warns(UserWarning, match="999999 in row 7, -9999 in row 9 of column 1"):
        model.fit(X, Y)
    K = np.exp(-cdist(X, X, "sqeuclidean") / 6)
    assert np.abs(model.predict(X) - dense_predictions(K, K, Y, 0.1)).max() < 1e-3 * y.std()
    assert model.certificate_.bound.max() < 1.01e-3 * y.std()
    assert model.certificate_.tolerance == pytest.approx(1e-3 * Y.std(axis=0))


def test_an_aim_that_is_out_of_reach_leaves_the_status_alone():
    with pytest.warns(UserWarning, match="in row 7"):
        model = KernelRidge(kernel="rbf", solver="iterative").fit(X, y + 1e36 * (X[:, 0] > 10))
    assert model.certificate_.status == "certified"


def test_rows_of_no_weight_neither_count_nor_shift_the_numbering():
    targets = np.where(np.arange(600) == 7, 1e6, y)
    weights = np.ones(600)
    KernelRidge().fit(X, targets, weights * (targets < 1e6))
    with pytest.warns(UserWarning, match="in row 7,"):
        KernelRidge().fit(X, targets, weights * (np.arange(600) > 2))


@pytest.mark.parametrize(
    "targets",
    [
        RNG.lognormal(12, 2, 600),
        RNG.pareto(1.16, 600),
        RNG.negative_binomial(0.1, 0.001, 600),
        np.arange(600) == 5,
        np.r_[0.01, 2, 5000, np.zeros(597)],
        RNG.lognormal(0, 2, 600) * (RNG.random(600) < 0.05),
    ],
)
def test_heavy_tails_are_ordinary(targets):
    KernelRidge().fit(X, targets)
