"""What is saved comes back whole, in this release and from the first."""

import json
import zipfile
from dataclasses import asdict, is_dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import trueridge as tr
from tests.io.model_file.models import MODELS, X, answer, answers, labels, thin, y
from tests.uncertainty import designs
from trueridge import kernels
from trueridge._io.model_file.values import KERNELS
from trueridge._solve.settings import Settings

FIXTURES = Path(__file__).parents[2] / "fixtures"
EXPECTED = {
    f"{file.parent.name}/{name}": wanted
    for file in sorted(FIXTURES.glob("*/expected.json"))
    for name, wanted in json.loads(file.read_text(encoding="utf-8")).items()
}
UNCERTAINTY = json.loads((FIXTURES / "uncertainty.json").read_text(encoding="utf-8"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.model"


@pytest.fixture
def reloaded(path):
    def reloaded(model):
        tr.save(model, path)
        return tr.load(path)

    return reloaded


def assert_same(found, wanted):
    assert type(found) is type(wanted)
    if is_dataclass(wanted):
        assert_same(asdict(found), asdict(wanted))
    elif isinstance(wanted, tuple):
        for one, other in zip(found, wanted, strict=True):
            assert_same(one, other)
    elif isinstance(wanted, dict):
        assert found.keys() == wanted.keys()
        for key in wanted:
            assert_same(found[key], wanted[key])
    elif isinstance(wanted, BaseEstimator):
        assert_same(public(found), public(wanted))
    elif sparse.issparse(wanted):
        assert_same(found.toarray(), wanted.toarray())
    elif isinstance(wanted, np.ndarray):
        assert found.dtype.kind == wanted.dtype.kind
        np.testing.assert_array_equal(found, wanted.astype(found.dtype), strict=True)
    else:
        assert found == wanted


def public(model):
    return {name: value for name, value in vars(model).items() if not name.startswith("_")}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_comes_back_whole(name, reloaded, path):
    model = MODELS[name]()
    loaded = reloaded(model)
    assert type(loaded) is type(model)
    assert vars(loaded).keys() == vars(model).keys()
    assert_same(public(loaded), public(model))
    assert_same(answers(loaded), answers(model))
    first = path.read_bytes()
    tr.save(loaded, path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("name", EXPECTED)
def test_files_of_every_version_give_the_answers_they_gave_when_written(name):
    model = tr.load(FIXTURES / f"{name}.model")
    assert "predict" in EXPECTED[name]
    for method, wanted in (EXPECTED[name] | UNCERTAINTY.get(name, {})).items():
        if (found := answer(model, method)).dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, rtol=1e-9)
        else:
            assert found.tolist() == wanted


@pytest.mark.parametrize("name", ["kernel-ridge-cv", "learned", "auto"])
def test_the_intervals_of_version_2_are_calibrated_again(name, reloaded):
    model = tr.load(FIXTURES / "version-2" / f"{name}.model")
    inner = getattr(model, "model_", model)
    fitted = inner._fitted
    old = fitted.intervals
    calibration = fitted.calibration(None, old.most_inverted, Settings())
    inner._adopt(fitted.with_intervals(calibration, old.learnt_columns, inner._machine))
    Z = np.vstack([inner.X_fit_, inner.X_fit_ / 2])
    wanted = inner._fitted.interval(Z, 0.8, inner._machine)
    inner._adopt(fitted)
    assert_same(tuple(reloaded(inner)._fitted.interval(Z, 0.8, inner._machine)), tuple(wanted))


@pytest.mark.parametrize(
    ("name", "design"), [("two-levels", designs.two_levels), ("groups", designs.groups)]
)
def test_mended_intervals_hold(name, design):
    """The first file's own intervals held 26%. The second had groups, which it does not hold."""
    model = tr.load(FIXTURES / "version-2" / f"{name}.model")
    new = design(np.random.default_rng(1), 4000)
    lower, upper = model.predict_interval(new["X"])
    assert 0.85 < np.mean((lower <= new["y"]) & (new["y"] <= upper)) < 0.95


def test_every_estimator_has_a_fixture():
    kinds = {type(tr.load(file)).__name__ for file in FIXTURES.glob("*/*.model")}
    assert kinds == {name for name in tr.__all__ if "Ridge" in name} | {"TableModel"}


@pytest.mark.filterwarnings("ignore", category=ConvergenceWarning)
@pytest.mark.parametrize("name", kernels.__all__)
def test_every_kernel_is_saved_with_all_its_fields(name, reloaded):
    kernel = getattr(kernels, name)()
    assert (type(kernel), tuple(asdict(kernel))) in KERNELS.values()
    model = tr.KernelRidge(kernel=kernel).fit(X, y)
    loaded = reloaded(model)
    assert loaded.kernel == kernel
    assert_same(answers(loaded), answers(model))
    assert str(loaded.certificate_) == str(model.certificate_)


@pytest.mark.parametrize(
    "classes", [labels.astype(object), pd.Series(labels), (3 * X[:, 0]).astype(np.int8), y // 1]
)
def test_labels_keep_their_type(classes, reloaded):
    model = tr.KernelRidgeClassifier().fit(X, classes)
    assert_same(reloaded(model).classes_, model.classes_)


@pytest.mark.parametrize(
    "model",
    [
        tr.KernelRidge(kernel="cosine"),
        tr.KernelRidgeCV(kernel="linear", alpha_per_target=True),
        tr.NystromRidge(sketch=sparse.csr_array(np.eye(len(X), 4))),
        tr.HermiteRidge(degree=6),
    ],
)
def test_sparse_rows_and_a_column_of_targets(model, reloaded):
    model.fit(thin, y[:, None])
    loaded = reloaded(model)
    assert_same(public(loaded), public(model))
    assert_same(answers(loaded), answers(model))


def test_changing_x_after_the_fit_does_not_change_the_saved_model(reloaded):
    rows = X.copy()
    model = tr.KernelRidge(kernel="rbf").fit(rows, y)
    rows += 1
    assert_same(answers(reloaded(model)), answers(model))


def test_a_loaded_model_can_be_compressed_and_fitted_again(reloaded):
    model = tr.KernelRidge(0.1, kernel="rbf", warm_start=True).fit(X, y)
    loaded = reloaded(model)
    assert_same(answers(tr.compress(loaded, 0.05)), answers(tr.compress(model, 0.05)))
    assert_same(answers(loaded.fit(X, -y)), answers(model.fit(X, -y)))


def test_a_loaded_model_asks_nothing_of_the_machine_that_fitted_it(reloaded, tmp_path):
    model = tr.KernelRidge(kernel="rbf").fit(X, y)
    wanted = answers(model)
    model.set_params(backend="cuda:7", checkpoint=tmp_path / "c", n_jobs=96, max_memory="2TB")
    loaded = reloaded(model)
    assert loaded.get_params() == tr.KernelRidge(kernel="rbf").get_params()
    assert_same(answers(loaded), wanted)


def test_a_splitter_is_not_saved_and_another_fit_says_so(reloaded):
    model = tr.KernelRidgeCV([1], gammas=[1], cv=KFold(2), random_state=np.random.RandomState(0))
    loaded = reloaded(model.fit(X, y))
    assert_same(answers(loaded), answers(model))
    with pytest.raises(ValueError, match=r"KFold \(not saved\)"):
        loaded.fit(X, y)


@pytest.mark.parametrize(
    "model",
    [
        tr.KernelRidge(kernel=np.dot),
        tr.KernelRidge(kernel=kernels.Conjugate(np.tanh)),
        tr.NystromRidge(kernel=np.dot),
        tr.RandomFeatureRidge(activation=np.tanh, n_components=4),
        tr.HermiteRidge(activation=np.tanh),
    ],
)
def test_a_callable_is_refused_with_the_reason(model, path):
    with pytest.raises(ValueError, match=r"custom callable \((dot|tanh)\).* holds no code"):
        tr.save(model.fit(X, y), path)
    assert not any(path.parent.iterdir())


def test_only_our_fitted_estimators_are_saved(path):
    with pytest.raises(NotFittedError):
        tr.save(tr.KernelRidge(), path)
    with pytest.raises(TypeError, match="own estimators; got Ridge"):
        tr.save(Ridge().fit(X, y), path)


def test_a_full_disk_leaves_the_old_file_whole(path, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(OSError, match="No space"):
        tr.save(MODELS["primal"](), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_the_documented_format_is_enough_to_predict(path):
    model = tr.KernelRidge(kernel="rbf", gamma=2, fit_intercept=True).fit(X, y)
    tr.save(model, path)
    content = path.read_bytes()
    assert sha256(content[:-64]).hexdigest().encode() == content[-64:]
    with zipfile.ZipFile(path) as archive, np.load(path) as arrays:
        fitted = json.loads(archive.read("model.json"))["estimator"]["fitted"]
        predictor = fitted["predictor"]
        rows, a, b, slope, offset = (
            arrays[predictor[name]["array"]]
            for name in ("centre_rows", "coefficients", "intercept", "slope", "offset")
        )
        centres = arrays[fitted["training"]["X"]["array"]][rows]
    values = np.exp(-predictor["kernel"]["gamma"] * ((X[:, None] - centres) ** 2).sum(axis=2))
    np.testing.assert_allclose((values @ a + b)[:, 0], model.predict(X))
    np.testing.assert_allclose(model.error_bound(X), (slope + offset)[0])
