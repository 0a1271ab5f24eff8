"""A local model does all that an exact one does."""

import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import log_loss

import trueridge as tr
from tests.uncertainty import designs
from tests.uncertainty.test_coverage import coverage
from trueridge._estimators.automatic import members
from trueridge._local import growth

pytestmark = pytest.mark.filterwarnings("ignore::trueridge._tables.notes.TableWarning")


def two_scales(rows, seed=0):
    """A strong, smooth effect of two columns, and a weak one of each of many days."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(rows, 3)), rng.integers(40, size=rows)])
    of_day = np.random.default_rng(99).normal(size=40)[X[:, 3].astype(int)]
    return X, 30 * X[:, 0] + 10 * np.sin(X[:, 1]) + of_day + 0.3 * rng.normal(size=rows)


@pytest.fixture(scope="module")
def fitted():
    return tr.AutoKernelRidge(method="local").fit(*two_scales(2400))


Z, TRUTH = two_scales(1100, seed=1)


def test_it_is_accurate_and_its_intervals_hold(fitted):
    assert (fitted.method_, fitted.certificate_.status) == ("local", "certified")
    assert np.std(fitted.predict(Z) - TRUTH) < 1.0
    lower, upper = fitted.predict_interval(Z)
    assert 0.87 < np.mean((lower <= TRUTH) & (upper >= TRUTH)) < 0.95
    assert fitted.feature_importances_.argsort().tolist() == [2, 3, 1, 0]
    assert "not the one exact fit" in str(fitted.certificate_)
    np.testing.assert_array_equal(fitted.model_.predict(fitted.transform(Z)), fitted.predict(Z))


def test_gradients_are_finite_differences(fitted):
    step = np.array([0, 1e-6, 0, 0])
    slopes = (fitted.predict(Z[:20] + step) - fitted.predict(Z[:20] - step)) / 2e-6
    np.testing.assert_allclose(fitted.predict_gradient(Z[:20])[:, 1], slopes, atol=1e-3)


def test_a_deviation_is_never_under_that_of_all_the_rows(fitted):
    model = fitted.model_._fitted
    stage, own = next(model.parts(fitted.transform(Z[:30])))
    whole = tr.KernelRidge(
        stage.learnt.alpha, kernel=stage.learnt.kernel, fit_intercept=True, amplitude=1.0
    ).fit(stage.centres, stage.y[:, 0], stage.weights)
    ratios = fitted.predict(Z[:30], return_std=True)[1] / whole.predict(own, return_std=True)[1]
    assert ratios.min() >= model.amplitude * (1 - 1e-6)
    assert np.median(ratios) < 1.5 * model.amplitude
    np.testing.assert_allclose(*fitted.std_bounds(Z[:5]), rtol=1e-3)


def test_files_and_pickles_give_the_same_answers(fitted, tmp_path):
    tr.save(fitted, tmp_path / "m")
    for other in tr.load(tmp_path / "m"), pickle.loads(pickle.dumps(fitted)):
        assert (other.method_, str(other.certificate_)) == ("local", str(fitted.certificate_))
        for method in "predict", "error_bound", "predict_interval", "predict_gradient":
            np.testing.assert_array_equal(*(getattr(x, method)(Z[:9]) for x in (other, fitted)))
        np.testing.assert_array_equal(other.std_bounds(Z[:2]), fitted.std_bounds(Z[:2]))


def test_it_can_be_audited_but_not_compressed(fitted):
    assert tr.audit(fitted.predict(Z) + 0.5, fitted, Z).rms_lower == pytest.approx(0.5, abs=1e-3)
    with pytest.raises(ValueError, match="no one kernel"):
        tr.compress(fitted, 0.1)


@pytest.fixture
def small_cells(monkeypatch):
    monkeypatch.setattr(growth, "SMALLEST_CELL", 100)
    monkeypatch.setattr(growth, "MOST_TREES", 3)
    monkeypatch.setattr(growth, "MOST_STAGES", 2)


@pytest.mark.usefixtures("small_cells")
class TestOnSmallCells:
    def test_intervals_hold_on_average_with_few_groups(self):
        """With 70 groups, the coverage of one fit has a standard deviation of 0.035."""
        model = tr.AutoKernelRidge(method="local")
        assert np.mean([coverage(model, designs.large_groups, 700, s) for s in range(4)]) >= 0.87

    @pytest.mark.parametrize("name", ["no_signal", "copies", "weights", "groups"])
    def test_intervals_hold(self, name):
        assert coverage(tr.AutoKernelRidge(method="local"), getattr(designs, name), 700, 0) >= 0.86

    def test_the_model_does_not_depend_on_the_threads(self):
        models = (
            tr.AutoKernelRidge(method="local", n_jobs=n).fit(*two_scales(400)) for n in (1, 3)
        )
        np.testing.assert_array_equal(*(model.predict(Z) for model in models))

    def test_several_targets_with_a_constant_one_and_rows_of_no_weight(self):
        X, y = two_scales(500)
        Y = np.column_stack([y, -1e-6 * y, np.full(500, 7.0), np.zeros(500)])
        Y[:50, :2] = 1e6
        model = tr.AutoKernelRidge(method="local").fit(X, Y, np.arange(500) >= 50)
        found = model.predict(Z)
        assert model.certificate_.status == "certified"
        np.testing.assert_allclose(
            found[:, 1:], found[:, :1] * [-1e-6, 0, 0] + [0, 7, 0], atol=1e-9
        )
        assert model.score(Z, np.column_stack([TRUTH, found[:, 1:]])) > 0.98
        with pytest.raises(ValueError, match="all equal"):
            model.predict(Z, return_std=True)

    def test_masses_of_equal_rows(self):
        rng = np.random.default_rng(0)
        X = np.vstack([np.zeros((20_000, 2)), rng.normal(size=(400, 2))])
        y = X[:, 0] + rng.normal(size=len(X)).round()
        model = tr.AutoKernelRidge(method="local").fit(X, y)
        assert model.model_.cell_size_ <= 400
        assert model.predict([[0, 0]]) == pytest.approx(y[:20_000].mean(), abs=0.01)

    def test_cells_may_hold_one_class(self, tmp_path, monkeypatch):
        monkeypatch.setattr("trueridge._learn.warped.WHOLE_ROWS", 0)  # It only costs time here.
        rng = np.random.default_rng(0)
        X = rng.normal(size=(1600, 2))
        y = np.array(["left", "middle", "right"])[np.digitize(X[:, 0], [-0.5, 1.5])]
        tr.save(tr.AutoKernelRidgeClassifier(method="local").fit(X[:800], y[:800]), tmp_path / "m")
        model = tr.load(tmp_path / "m")
        assert model.score(X[800:], y[800:]) > 0.97
        assert log_loss(y[800:], model.predict_proba(X[800:])) < 0.1
        assert model.certain(X).all()

    def test_a_second_stage_is_kept_only_if_it_helps(self):
        X, _ = two_scales(900)
        y = X[:, 0] + np.random.default_rng(5).normal(size=900)
        assert len(tr.AutoKernelRidge(method="local").fit(X, y).model_.n_trees_) == 1

    def test_on_many_rows_an_early_stage_gets_the_trees_that_help(self, monkeypatch):
        monkeypatch.setattr(growth, "MANY_ROWS", 300)
        monkeypatch.setattr(growth, "STAGE_GAIN", -1.0)  # so that there is a second stage
        first, _ = tr.AutoKernelRidge(method="local").fit(*two_scales(900)).model_.n_trees_
        assert first > 1

    def test_an_interrupt_leaves_no_model(self, monkeypatch):
        def interrupt(*_):
            raise KeyboardInterrupt

        monkeypatch.setattr("trueridge._local.cells.cell_bound", interrupt)
        model = tr.AutoKernelRidge(method="local")
        with pytest.raises(KeyboardInterrupt):
            model.fit(*two_scales(250))
        assert not hasattr(model, "model_")


@pytest.mark.parametrize(
    ("always", "sometimes", "noise", "method"),
    [
        (2000, 3000, 1, "exact"),
        (100, 3000, 1, "local"),
        (100, 3000, 0, "exact"),
        (100, 200, 0, "local"),
    ],
)
def test_auto_chooses_by_the_size_and_by_what_small_cells_lose(
    always, sometimes, noise, method, monkeypatch
):
    monkeypatch.setattr(members, "ALWAYS_EXACT", always)
    monkeypatch.setattr(members, "SOMETIMES_EXACT", sometimes)
    monkeypatch.setattr(growth, "MOST_STAGES", 1)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1280, 4))
    y = np.sin(X).prod(axis=1) + noise * rng.normal(size=len(X))
    assert tr.AutoKernelRidge().fit(X, y).method_ == method


def test_memory_is_kept_to_or_the_need_is_named():
    X, y = two_scales(2000)
    with pytest.raises(MemoryError, match=r"Learning from 2,000 rows .* needs [\d,]+ bytes"):
        tr.AutoKernelRidge(method="local", max_memory="8MB").fit(X, y)
    tracemalloc.start()
    try:
        tr.AutoKernelRidge(method="local", max_memory="40MB", n_jobs=2).fit(X, y).predict(X)
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


def test_an_unknown_method_is_refused():
    with pytest.raises(ValueError, match="method must be"):
        tr.AutoKernelRidge(method="quick").fit(Z, TRUTH)
