"""Many levels, free text, repeated rows, and values that the fit had nothing like."""

import numpy as np
import pandas as pd
import pytest

import trueridge as tr
from tests.automatic.common import inside, reloaded
from trueridge._tables.notes import TableWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*(outside|did not see):UserWarning")


@pytest.mark.parametrize("levels", [25, 35, 101, 400])
def test_a_category_of_any_number_of_levels_is_learnt(levels, tmp_path):
    rng = np.random.default_rng(0)
    codes = np.arange(2400) % levels
    X = pd.DataFrame({"shop": [f"shop-{i}-x" for i in codes], "x": rng.normal(size=2400)})
    X["shop"] = X.shop.astype("category")
    y = rng.normal(size=levels)[codes] + X.x + 0.1 * rng.normal(size=2400)
    rows = max(250, 4 * levels)
    model = reloaded(tr.AutoKernelRidge().fit(X[:rows], y[:rows]), tmp_path)
    assert model.score(X[rows:], y[rows:]) > 0.95
    assert inside(model.predict_interval(X[rows:]), y[rows:]).mean() > 0.86
    assert model.transform(X[:1]).shape[1] <= 2 * 40


def test_levels_that_mean_nothing_do_not_leak_the_target():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"code": pd.Categorical(rng.integers(100, size=2250))})
    y = rng.normal(size=2250)
    model = tr.AutoKernelRidge().fit(X[:250], y[:250])
    assert model.score(X[250:], y[250:]) > -0.08
    assert inside(model.predict_interval(X[250:]), y[250:]).mean() > 0.87


def test_a_rare_word_in_free_text_is_found(tmp_path):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghij"), 6)) for _ in range(60)]
    damp = rng.random(500) < 0.15
    notes = [" ".join([*rng.choice(words, 6), *["Dampness"] * int(each)]) for each in damp]
    X = pd.DataFrame({"note": notes})
    y = -4.0 * damp + 0.1 * rng.normal(size=500)
    model = reloaded(tr.AutoKernelRidge().fit(X[:250], y[:250]), tmp_path)
    assert model.score(X[250:], y[250:]) > 0.9
    assert np.isfinite(model.predict(pd.DataFrame({"note": [None, "新しい"]}))).all()


def test_names_of_rows_are_still_left_out():
    X = pd.DataFrame({"name": [f"Patient q{i}z" for i in range(60)], "x": np.sin(np.arange(60))})
    with pytest.warns(TableWarning, match="name"):
        assert tr.AutoKernelRidge().fit(X, X.x).feature_importances_[0] == 0


def repeated(rng):
    X = rng.normal(size=(150, 2))
    return X, X[:, 0] + rng.normal(size=150), rng.integers(1, 4, 150)


def test_copies_and_whole_weights_both_teach_that_rows_repeat(tmp_path):
    X, y, counts = repeated(np.random.default_rng(0))
    weighted = reloaded(tr.AutoKernelRidge().fit(X, y, counts), tmp_path)
    copied = tr.AutoKernelRidge().fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weighted.predict(X), y, atol=0.35)
    np.testing.assert_allclose(weighted.predict(X), copied.predict(X), atol=0.02)
    assert np.std(weighted.predict(X + 1e-9) - X[:, 0]) < 0.35


def test_repeats_with_fresh_noise_are_not_memorised():
    rng = np.random.default_rng(0)
    X, _, counts = repeated(rng)
    X = X.repeat(counts, axis=0)
    model = tr.AutoKernelRidge().fit(X, X[:, 0] + rng.normal(size=len(X)))
    np.testing.assert_allclose(model.predict(X), model.predict(X + 1e-9), atol=1e-6)


@pytest.fixture(scope="module")
def flats():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"area": rng.uniform(30, 150, 900), "town": rng.choice(list("PQR"), 900)})
    y = 3 * X.area + X.town.map({"P": 0, "Q": 100, "R": -100}) + 5 * rng.normal(size=900)
    return tr.AutoKernelRidge(target_scale="linear").fit(X[:200], y[:200]), X[200:], y[200:]


@pytest.mark.parametrize("change", [{"area": np.nan}, {"town": None}, {"town": "S"}])
def test_a_new_gap_or_level_widens_the_interval_until_it_holds(flats, change):
    model, X, y = flats
    assert inside(model.predict_interval(X.assign(**change)), y).mean() > 0.88
    assert np.diff(model.predict_interval(X), axis=0).max() < 50


def test_beyond_the_range_an_interval_holds_the_continuation(flats):
    model, X, y = flats
    assert inside(model.predict_interval(X.assign(area=X.area + 200)), y + 600).mean() > 0.95
