"""The estimators that learn from a raw table."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from trueridge import AutoKernelRidge, AutoKernelRidgeClassifier, KernelRidge, load, save


def rmse(found, wanted):
    return np.sqrt(np.mean((found - wanted) ** 2))


def flats(rows, seed):
    """Return a raw table, and its prices without noise."""
    rng = np.random.default_rng(seed)
    days = rng.integers(0, 1500, rows)
    lift = rng.choice([0, 1, np.nan], rows)
    table = pd.DataFrame(
        {
            "area": np.exp(rng.uniform(3, 6, rows)),
            "town": rng.choice(["Ely", "Hull", "York"], rows),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "lift": lift,
            "noise": rng.normal(size=rows),
            "country": "UK",
        }
    )
    return table, np.log(table.area) * np.where(table.town == "York", 2, 1) + days / 500 + (
        lift == 1
    )


@pytest.fixture(scope="module")
def fitted():
    table, price = flats(200, 0)
    return AutoKernelRidge().fit(table, price + 0.05 * np.random.default_rng(1).normal(size=200))


@pytest.mark.filterwarnings("ignore:.*outside:UserWarning")
@parametrize_with_checks([AutoKernelRidge(), AutoKernelRidgeClassifier()])
def test_scikit_learn_conventions(estimator, check, monkeypatch):
    """They concern the interface, and fit hundreds of times, so the descent is kept short."""
    monkeypatch.setattr("trueridge._learn.warped.STEPS_BY_ROWS", ([0], [25]))
    check(estimator)


def test_text_dates_and_gaps_are_learnt_from(fitted):
    table, price = flats(300, 2)
    assert rmse(fitted.predict(table), price) < 0.06


def test_importances_follow_the_columns(fitted):
    found = dict(zip(fitted.feature_names_in_, fitted.feature_importances_, strict=True))
    assert sum(found.values()) == pytest.approx(1)
    assert found["town"] > found["area"] > found["sold"] > found["lift"] > 100 * found["noise"]
    assert found["country"] == 0


def test_the_final_fit_is_within_its_bound_of_a_dense_solve():
    table, price = flats(120, 0)
    new, _ = flats(30, 1)
    weights = np.random.default_rng(0).uniform(0.5, 2, 120)
    auto = AutoKernelRidge().fit(table, price, weights)
    model = auto.model_
    X = auto.transform(table)
    Z = auto.transform(new)
    assert isinstance(model, KernelRidge)
    assert auto.certificate_.status == "certified"
    A = np.pad(model.kernel(X) + np.diag(model.alpha / weights), (0, 1), constant_values=1)
    A[-1, -1] = 0
    *a, b = np.linalg.solve(A, np.append(price, 0))
    assert np.all(np.abs(auto.predict(new) - model.kernel(Z, X) @ a - b) <= auto.error_bound(new))


def test_columns_are_found_by_name_and_survive_pickle(fitted):
    table, _ = flats(5, 3)
    again = pickle.loads(pickle.dumps(fitted))
    shuffled = table.iloc[:, ::-1].assign(extra=1)
    np.testing.assert_array_equal(again.predict(shuffled), fitted.predict(table))


def test_a_far_row_gets_a_moderate_prediction_and_a_warning(fitted):
    row = flats(1, 4)[0]
    with pytest.warns(UserWarning, match="area"):
        far = fitted.predict(row.assign(area=1e12))
    assert far == pytest.approx(fitted.predict(row.assign(area=np.exp(6))), abs=0.1)
    with pytest.warns(UserWarning, match="town.*did not see"):
        assert 3 < fitted.predict(row.assign(town="Bath")) < 16


@pytest.mark.parametrize(
    ("change", "column"),
    [
        (lambda table: table.drop(columns="sold"), "sold"),
        (lambda table: table.assign(area="large"), "area"),
        (lambda table: table.assign(noise=np.inf), "noise"),
        (lambda table: table.assign(sold="soon"), "sold"),
    ],
)
def test_a_bad_column_is_named(fitted, change, column):
    with pytest.raises(ValueError, match=column) as raised:
        fitted.predict(change(flats(4, 5)[0]))
    assert "--" not in str(raised.value)


def test_a_failed_fit_leaves_the_model_as_it_was(fitted):
    model = pickle.loads(pickle.dumps(fitted))
    table, price = flats(20, 6)
    with pytest.raises(ValueError, match="area"):
        model.fit(table.drop(columns="town").assign(area=np.inf), price)
    np.testing.assert_array_equal(model.predict(table), fitted.predict(table))


@pytest.mark.parametrize(("rows", "columns", "most"), [(30, 4, 0.3), (60, 200, 1.0)])
def test_few_rows_do_better_than_the_mean(rows, columns, most):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows + 200, columns))
    truth = 2 * X[:, 0] + X[:, 1]
    model = AutoKernelRidge().fit(X[:rows], truth[:rows] + 0.1 * rng.normal(size=rows))
    assert rmse(model.predict(X[rows:]), truth[rows:]) < most * truth.std()


@pytest.mark.parametrize("wild", [[1e12], [-9999, 1e6, 2e6, 3e6]])
def test_wild_values_in_training_do_not_flatten_their_column(wild):
    x = np.random.default_rng(0).uniform(-2, 2, 60)
    model = AutoKernelRidge().fit(np.r_[x, wild][:, None], np.r_[np.sin(x), np.zeros(len(wild))])
    z = np.linspace(-1.8, 1.8, 50)
    assert rmse(model.predict(z[:, None]), np.sin(z)) < 0.03


def test_pure_noise_is_not_fitted():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(400, 5))
    assert AutoKernelRidge().fit(X[:200], rng.normal(size=200)).predict(X[200:]).std() < 0.35


def test_copies_of_rows_count_as_weights():
    table, price = flats(60, 0)
    price += np.random.default_rng(0).normal(size=60)
    copied = AutoKernelRidge().fit(pd.concat([table] * 3), np.tile(price, 3))
    weighted = AutoKernelRidge().fit(table, price, sample_weight=3)
    once = AutoKernelRidge().fit(table, price)
    np.testing.assert_allclose(copied.predict(table), weighted.predict(table), atol=0.02)
    new = table.assign(noise=table.noise + 1e-9)
    np.testing.assert_allclose(copied.predict(new), once.predict(new), atol=0.02)


def test_groups_keep_the_kernel_from_memorising_them():
    """The second column only tells the groups apart, and each has an offset of its own."""
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 6)
    X = np.column_stack([rng.uniform(size=180), rng.uniform(size=30)[groups]])
    y = 3 * X[:, 0] + rng.normal(size=30)[groups]
    new = rng.uniform(0.05, 0.95, size=(300, 2))
    grouped, plain = (AutoKernelRidge().fit(X, y, groups=each) for each in (groups, None))
    assert rmse(grouped.predict(new), 3 * new[:, 0]) < 0.6 * rmse(plain.predict(new), 3 * new[:, 0])


def test_the_model_does_not_depend_on_threads_or_units():
    table, price = flats(300, 0)
    one = AutoKernelRidge(n_jobs=1).fit(table, price)
    two = AutoKernelRidge(n_jobs=2).fit(table.assign(area=table.area * 1024), price / 4)
    np.testing.assert_allclose(
        4 * two.predict(table.assign(area=table.area * 1024)), one.predict(table), atol=0.02
    )


def test_the_classifier_learns_three_labels_from_a_raw_table():
    table, price = flats(200, 0)
    new, truth = flats(200, 1)
    names = np.array(["cheap", "fair", "high"])
    model = AutoKernelRidgeClassifier().fit(table, names[np.digitize(price, [6, 9])])
    assert model.score(new, names[np.digitize(truth, [6, 9])]) > 0.85
    assert model.certain(new).mean() > 0.95
    assert model.classes_.tolist() == names.tolist()


def test_progress_is_shown_when_asked_for(capsys):
    AutoKernelRidge(verbose=True).fit(*flats(20, 0))
    assert "learning the kernel" in capsys.readouterr().err.lower()


@pytest.mark.parametrize("kind", [float, int, object])
def test_a_masked_cell_is_a_gap(kind):
    X = np.random.default_rng(0).integers(50, size=(40, 2))
    hidden = X % 7 == 0
    gaps = np.where(hidden, np.nan, X)
    masked = np.ma.array(np.where(hidden, -9999, X).astype(kind), mask=hidden)
    wanted = AutoKernelRidge().fit(gaps, X[:, 0]).predict(gaps)
    model = AutoKernelRidge().fit(masked, X[:, 0])
    np.testing.assert_array_equal(model.predict(masked), wanted)
    np.testing.assert_array_equal(model.predict(list(masked)), wanted)


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def levels(rows, columns):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({f"c{i}": rng.integers(0, 60, rows) for i in range(columns)})
    return table.astype("category"), rng.normal(size=rows)


@pytest.mark.parametrize("method", ["predict", "predict_interval", "error_bound"])
def test_predictions_keep_to_max_memory(method):
    table, y = levels(100, 4)
    model = AutoKernelRidge(n_jobs=1, max_memory="10MB").fit(table, y)
    many = pd.concat([table] * 60)
    assert peak_bytes(lambda: getattr(model, method)(many)) < 10e6
    found = np.asarray(getattr(model, method)(many))
    np.testing.assert_allclose(found[..., -100:], getattr(model, method)(table), rtol=1e-9)


def test_learning_from_many_features_keeps_to_max_memory():
    table, y = levels(100, 20)
    assert peak_bytes(lambda: AutoKernelRidge(max_memory="30MB").fit(table, y)) < 30e6
    with pytest.raises(MemoryError, match=r"Learning from 100 rows.*max_memory"):
        AutoKernelRidge(max_memory="2MB").fit(table, y)


def test_too_many_classes_are_refused_at_once():
    with pytest.raises(ValueError, match="1,001 classes; the limit is 1,000"):
        AutoKernelRidgeClassifier().fit(np.zeros((4004, 1)), np.arange(4004) % 1001)


def test_a_pipeline_can_ask_for_frames():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    plain = make_pipeline(StandardScaler(), AutoKernelRidge()).fit(X, X.a)
    framed = make_pipeline(StandardScaler(), AutoKernelRidge()).set_output(transform="pandas")
    np.testing.assert_array_equal(framed.fit(X, X.a).predict(X), plain.predict(X))
    assert list(framed.transform(X)) == list(framed.get_feature_names_out())
    np.testing.assert_array_equal(framed.transform(X), plain.transform(X))


def test_notes_are_values_and_warnings_and_are_saved(tmp_path):
    table, price = flats(60, 0)
    table = table.assign(code=[f"flat {i}" for i in range(60)])
    table.loc[:7, "noise"] = -9999
    with pytest.warns(UserWarning, match="^Column") as said:
        model = AutoKernelRidge().fit(table, price)
    assert [(x.kind, x.column) for x in model.notes_] == [
        ("gap code", "noise"),
        ("identifier", "code"),
    ]
    assert tuple(warning.message.note for warning in said) == model.notes_
    assert {warning.filename for warning in said} == {__file__}
    assert not any("--" in str(warning.message) for warning in said)
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").notes_ == model.notes_
