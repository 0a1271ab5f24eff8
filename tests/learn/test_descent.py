"""The steps of the descent, and the blocks that they look at."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from trueridge._learn.blocks import Blocks
from trueridge._learn.descent import Parameter, _Adam
from trueridge._learn.objective import Targets
from trueridge._learn.warped import WarpedFamily, learn_embedding
from trueridge._local.cells import serial
from trueridge._proof.trend import Trend
from trueridge._solve.settings import Settings
from trueridge._system.threads import WorkerPool


def test_a_few_huge_gradients_do_not_stop_the_descent():
    """The loss is (x - 3)²/2, but every tenth gradient is huge and points the wrong way."""
    adam = _Adam({"x": Parameter(())}, rows=100)
    for step in range(1, 200):
        gradient = adam.values["x"] - 3 if step % 10 else np.array(100.0)
        adam.step([{"x": gradient}], 0.05)
    assert abs(adam.values["x"] - 3) < 0.3


def test_each_second_block_holds_the_nearest_rows_to_one_of_its_own():
    points = np.random.default_rng(0).normal(size=(300, 3))
    nearest = {frozenset(rows) for rows in cdist(points, points).argsort(axis=1)[:, :20]}
    blocks = Blocks(Targets(points, np.ones(300), None, Trend(constant=True)), 20, seed=0)
    with WorkerPool(2) as pool:
        blocks.place(points, 12, pool)
    drawn = {frozenset(blocks.draw()[1]) for _ in range(12)}
    assert len(drawn) > 9
    assert drawn <= nearest


def finds_the_days(seed, rows=1200):
    """Each day has an effect, but no run of days has any."""
    rng = np.random.default_rng(seed)
    others = rng.normal(size=(rows, 3))
    days = rng.integers(100, size=rows)
    X = np.column_stack([others, days])
    y = 0.6 * np.diff(rng.normal(size=101))[days] + rng.normal(size=rows)
    targets = Targets(y[:, None], np.ones(rows), None, Trend(constant=True))
    learnt = learn_embedding(X, np.arange(4), targets, Settings(1e-3), serial(), residuals=True)
    inverse = np.linalg.inv(learnt.kernel(learnt.embedding(X)) + learnt.alpha * np.eye(rows))
    return np.mean((inverse @ y / inverse.diagonal()) ** 2) < 0.9 * y.var()


def test_fine_detail_is_mostly_found_in_residuals():
    """From a kernel of the usual width, it is found about one time in ten."""
    assert sum(map(finds_the_days, range(10))) >= 5


@pytest.mark.parametrize("stretch", [12.0, 25.0])
def test_rows_that_are_far_from_all_others_add_no_gradient(stretch):
    """Stretching the column further changes no kernel value, so the true derivative is 0."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(4, size=200), rng.normal(size=200)])
    family = WarpedFamily(X, np.arange(2))
    values = {name: each.start() for name, each in family.parameters.items()}
    values["column"][:, 0] = stretch
    _, chain = family.block(values, np.arange(200), single=True)
    W = rng.normal(size=(200, 200))
    by_column = chain((W + W.T).astype(np.float32))["column"]
    assert np.abs(by_column[:, 0]).max() < 1e-3 * np.abs(by_column[:, 1]).min()
