"""With a time column, trends continue and intervals hold on later rows."""

import numpy as np
import pandas as pd
import pytest

import trueridge as tr
from tests.automatic.common import inside, reloaded

pytestmark = pytest.mark.filterwarnings("ignore:.*(outside|did not see):UserWarning")


DAYS = np.arange(400)
X = pd.DataFrame({"date": pd.date_range("2023-01-01", periods=400)})
WEEKLY = 10 * (DAYS % 7 > 4)


@pytest.mark.parametrize("method", ["exact", "local"])
def test_a_trend_continues_and_the_intervals_grow(method, tmp_path):
    y = 100 + 0.5 * DAYS + WEEKLY + np.random.default_rng(0).normal(0, 3, 400)
    model = tr.AutoKernelRidge(method=method).fit(X[:250], y[:250], time="date")
    model = reloaded(model, tmp_path)
    lower, upper = bounds = model.predict_interval(X[250:])
    assert np.sqrt(np.mean((model.predict(X[250:]) - y[250:]) ** 2)) < 4
    assert inside(bounds, y[250:]).mean() > 0.88
    assert 1.3 * (upper - lower)[:7].mean() < (upper - lower)[-7:].mean() < 50
    assert model.error_bound(X).max() <= model.certificate_.tolerance


def test_intervals_hold_for_random_walks():
    held = []
    for seed in range(6):
        y = np.random.default_rng(seed).normal(size=200).cumsum()
        model = tr.AutoKernelRidge().fit(DAYS[:150, None], y[:150], time=0)
        held.append(inside(model.predict_interval(DAYS[150:200, None]), y[150:]).mean())
    assert np.mean(held) > 0.8


def test_a_classifier_takes_a_time_too():
    model = tr.AutoKernelRidgeClassifier().fit(X[:90], WEEKLY[:90] > 0, time="date")
    assert model.score(X[90:], WEEKLY[90:] > 0) == 1


@pytest.mark.parametrize(("time", "message"), [("day", "name or the position"), ("town", "dates")])
def test_a_bad_time_is_refused(time, message):
    with pytest.raises(ValueError, match=message):
        tr.AutoKernelRidge().fit(X[:9].assign(town=list("abc") * 3), DAYS[:9], time=time)
