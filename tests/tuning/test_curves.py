import numpy as np
import pytest

from trueridge._tuning.curves import Curve, Preference


def choice(scores, eligible=True, per_target=False):
    mse = np.array(scores, dtype=float).reshape(len(scores), -1)
    allowed = np.broadcast_to(np.reshape(eligible, (-1, 1)), mse.shape)
    curve = Curve(np.arange(len(mse)), mse, mse, mse, np.zeros(mse.shape, int), allowed)
    return Preference(np.ones(mse.shape[1]), per_target).choose(curve).tolist()


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([3, 1, 2], 1),
        ([np.nan, 2, 1, np.nan], 2),
        ([1, 1.0005, 1.01], 1),
        ([1e-20, 1e-9, 1e-6], 1),
    ],
)
def test_takes_the_largest_alpha_among_the_best(scores, expected):
    assert choice(scores) == [expected]


def test_passes_over_the_ineligible_unless_nothing_else_has_a_score():
    assert choice([1, 2, 3], [False, True, True]) == [1]
    assert choice([1, 2, np.nan], [False, False, True]) == [0]


def test_targets_choose_together_or_apart():
    scores = [[1, 9], [2, 2], [9, 1]]
    assert choice(scores) == [1]
    assert choice(scores, per_target=True) == [0, 2]
