"""`audit` and `compress` against the exact model in ball arithmetic."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.kernel_ridge import KernelRidge as PeerKernelRidge
from sklearn.svm import SVR

from tests import oracle
from trueridge import (
    AutoKernelRidge,
    AutoKernelRidgeClassifier,
    HermiteRidge,
    KernelRidge,
    KernelRidgeClassifier,
    KernelRidgeCV,
    NystromRidge,
    RandomFeatureRidge,
    audit,
    compress,
    kernels,
    load,
    save,
)
from trueridge._proof.audit import Audit

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2))
Z = RNG.normal(size=(30, 2))
Y = np.column_stack([np.sin(2 * X[:, 0]), 100 * X[:, 1] ** 2]) + RNG.normal(0, 0.1, (400, 2))
y = Y[:, 0]
WEIGHTS = RNG.uniform(0.5, 2, 400)
KERNEL = kernels.RBF(0.5)


def rms(values):
    return np.sqrt(np.mean(values**2, axis=0))


@pytest.fixture(scope="module")
def truth():
    return oracle.predictions(KERNEL, X[:50], y[:50], Z, 0.1)


@pytest.mark.parametrize("settings", [{}, {"solver": "iterative", "tol": 0.3}])
@pytest.mark.parametrize(
    "model",
    [
        NystromRidge(0.1, gamma=0.5, n_components=8),
        RandomFeatureRidge(0.1),
        HermiteRidge(0.1),
        SVR(),
        PeerKernelRidge(0.1, kernel="rbf", gamma=0.5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_true_distance_lies_between_the_bounds(truth, model, settings):
    exact = KernelRidge(0.1, kernel=KERNEL, **settings).fit(X[:50], y[:50])
    found = audit(model.fit(X[:50], y[:50]), exact, Z)
    distance = oracle.distance(truth, model.predict(Z))
    assert np.all((found.lower <= distance) & (distance <= found.upper))
    assert found.rms_lower <= rms(distance) <= found.rms_upper
    assert np.all(found.upper - found.lower <= 2 * exact.error_bound(Z) + 1e-14)


@given(st.floats(-1e308, 1e308), st.floats(-1e200, 1e200), st.floats(0, 1e200))
def test_the_bounds_are_rounded_outwards(prediction, certified, bound):
    found = Audit.of(*(np.array([value]) for value in (prediction, certified, bound)))
    gap = abs(Fraction(prediction) - Fraction(certified))
    assert found.rms_upper >= found.upper.item() >= gap + Fraction(bound)
    assert found.rms_lower <= found.lower.item() <= max(gap - Fraction(bound), 0)


def test_predictions_may_stand_for_the_model():
    exact = KernelRidge(kernel=KERNEL).fit(X, Y)
    found = audit((exact.predict(Z) + np.array([0.5, -2])).tolist(), exact, Z)
    np.testing.assert_allclose(found.lower, np.tile([0.5, 2], (len(Z), 1)), rtol=1e-6)
    assert "largest: 0.499 to 0.501, 1.99 to 2.01" in str(found)
    assert audit(np.zeros((len(Z), 1)), exact.fit(X, y), Z).upper.shape == (len(Z),)


def test_an_uncertifiable_model_proves_nothing():
    with pytest.warns(ConvergenceWarning):
        exact = KernelRidge(kernel="sigmoid").fit(X, y)
    found = audit(np.zeros(len(Z)), exact, Z)
    assert (found.lower.max(), found.upper.min(), found.rms_upper) == (0, np.inf, np.inf)
    assert "Nothing is proven" in str(found)
    with pytest.raises(ValueError, match="uncertifiable"):
        compress(exact, 0.1)


@pytest.mark.filterwarnings("ignore::trueridge._tables.notes.TableWarning")
@pytest.mark.parametrize(
    "kind", [AutoKernelRidge, AutoKernelRidgeClassifier, KernelRidgeClassifier]
)
def test_automatic_models_and_classifiers_are_compressed_and_audited(kind, tmp_path):
    labels = kind is not AutoKernelRidge
    exact = kind().fit(X, y > np.median(y) if labels else y)
    scores = exact.decision_function if labels else exact.predict
    save(compress(exact, 0.1, Z), tmp_path / "small")
    small = load(tmp_path / "small")
    gaps = getattr(small, "decision_function", small.predict)(Z) - scores(Z)
    found = audit(small, exact, Z)
    assert np.all((found.lower <= np.abs(gaps)) & (np.abs(gaps) <= found.upper))
    assert np.sqrt(np.mean(gaps**2)) <= small.distance_bound_ <= 0.1 * (1 if labels else y.std())
    assert len(getattr(small, "model_", small).components_) < len(X) / 2


def test_misuse_gets_a_clear_error():
    exact = KernelRidge(kernel=KERNEL).fit(X, Y)
    with pytest.raises(ValueError, match=r"shape \(2, 30\).*shape \(30, 2\)"):
        audit(np.zeros((2, 30)), exact, Z)
    with pytest.raises(ValueError, match="NaN"):
        audit(np.full((30, 2), np.nan), exact, Z)
    with pytest.raises(NotFittedError):
        audit(exact, KernelRidge(), Z)
    for other in (NystromRidge().fit(X, y), compress(AutoKernelRidge().fit(X, y), 0.1)):
        with pytest.raises(TypeError, match="exact must be a fitted"):
            compress(other, 0.1)
    with pytest.raises(ValueError, match="tol must be a positive number"):
        compress(exact, 0)
    with pytest.raises(ValueError, match="leaves no room"):
        compress(exact, 1e-17)


@pytest.mark.parametrize("points", [None, 1.5 * Z], ids=["training rows", "new points"])
@pytest.mark.parametrize("tol", [0.1, 1e-4])
def test_a_compressed_model_is_small_and_within_the_tolerance(points, tol):
    alphas = [0.1, 1]
    at = X if points is None else points
    exact = KernelRidge(alphas, kernel=KERNEL, fit_intercept=True).fit(X, Y, WEIGHTS)
    small = compress(exact, tol, points)
    truth = [
        oracle.dense_predictions(KERNEL(X), KERNEL(at, X), target, alpha, WEIGHTS, intercept=True)
        for target, alpha in zip(Y.T, alphas, strict=True)
    ]
    allowed = tol * np.sqrt(np.cov(Y.T, aweights=WEIGHTS, bias=True).diagonal())
    assert np.all(rms(small.predict(at) - np.transpose(truth)) <= small.distance_bound_)
    assert np.all(small.distance_bound_ <= allowed)
    assert np.any(small.distance_bound_ > allowed / 4)
    assert len(small.components_) < len(X) / 2


def test_the_exact_models_own_error_is_part_of_the_proof():
    rough = KernelRidge(1e-3, kernel=KERNEL, solver="iterative", tol=0.05).fit(X, y)
    small = compress(rough, 0.06)
    assert rms(rough.error_bound(X)) < small.distance_bound_ <= 0.06 * y.std()


def test_chosen_centres_beat_random_pivots_and_can_be_refitted():
    exact = KernelRidge(0.1, kernel=KERNEL).fit(X, y)
    small = compress(exact, 0.02)
    plain = clone(small).set_params(sketch="pivoted").fit(X, y)
    assert audit(plain, exact, X).rms_lower > small.distance_bound_
    before = small.predict(Z)
    np.testing.assert_array_equal(small.fit(X, y).predict(Z), before)
    assert not hasattr(small, "distance_bound_")


@pytest.mark.parametrize(
    ("exact", "rows", "targets"),
    [
        (KernelRidge(), X * [1, 1000] + 50, y),
        (KernelRidge(kernel="precomputed"), KERNEL(X), y),
        (KernelRidge(kernel=lambda x, z: (1 + x @ z) ** 2), X[:30], y[:30]),
        (KernelRidge(kernel=kernels.NTK()), sparse.csr_array(X), y),
        (KernelRidge(kernel="rbf"), X, np.column_stack([y, 0 * y])),
        (KernelRidge(fit_intercept=True), 0 * X, y),
        (KernelRidgeCV(), pd.DataFrame(X[:100] * [1, 1000], columns=["a", "b"]), y[:100]),
    ],
    ids=["primal", "precomputed", "callable", "sparse", "zero target", "zero kernel", "tuned"],
)
def test_any_exact_regressor_compresses(exact, rows, targets):
    small = compress(exact.fit(rows, targets), 0.01)
    assert np.all(audit(small, exact, rows).rms_upper <= small.distance_bound_)
    assert np.all(small.distance_bound_ <= 0.01 * targets.std(axis=0))
