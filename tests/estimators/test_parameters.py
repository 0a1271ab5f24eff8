"""Whatever an estimator is given is honoured or refused, unless it means nothing to the model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import kernels as process
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit
from sklearn.pipeline import make_pipeline

import trueridge
from tests.oracle import dense_predictions
from trueridge import KernelRidge, KernelRidgeClassifier, KernelRidgeCV, NystromRidge, kernels

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 2))
y = np.sin(X[:, 0]) + 0.1 * RNG.normal(size=40)
KINDS = [KernelRidge, KernelRidgeCV, KernelRidgeClassifier, NystromRidge]


def masked(values):
    values = np.ma.array(values)
    values[3] = np.ma.masked
    return values


def test_a_search_reaches_into_kernel_objects(tmp_path):
    given = [kernels.RBF(7.0), kernels.Laplacian(7.0)]
    grid = {"kernelridge__kernel": given, "kernelridge__kernel__gamma": [1e-4, 0.3, 100]}
    model = GridSearchCV(make_pipeline(KernelRidge(0.1)), grid).fit(X, y).best_estimator_[0]
    assert model.get_params()["kernel__gamma"] == 0.3
    assert given == [kernels.RBF(7.0), kernels.Laplacian(7.0)]
    trueridge.save(model, tmp_path / "model")
    K = np.exp(-0.3 * cdist(X, X, "sqeuclidean"))
    assert_allclose(trueridge.load(tmp_path / "model").predict(X), dense_predictions(K, K, y, 0.1))


@pytest.mark.parametrize("kind", KINDS)
def test_parameters_nest_to_any_depth(kind):
    @dataclass(frozen=True)
    class Wrapper(kernels.Linear):
        inner: object = None

    model = kind(kernel=Wrapper(Wrapper()))
    model.set_params(kernel__inner__inner=kernels.NTK(), kernel__inner__inner__depth=3)
    assert model.kernel == Wrapper(Wrapper(kernels.NTK(depth=3)))
    assert model.get_params()["kernel__inner__inner__depth"] == 3
    with pytest.raises(ValueError, match="Invalid parameter 'gamma'"):
        model.set_params(kernel__gamma=1)


@pytest.mark.parametrize("kind", [*KINDS, trueridge.HermiteRidge, trueridge.RandomFeatureRidge])
@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
def test_a_mask_in_fit_is_refused(kind, name):
    data = {"X": X, "y": np.sign(y), "sample_weight": np.ones(40)}
    kind().fit(**data | {name: np.ma.array(data[name], mask=False)})
    with pytest.raises(ValueError, match=f"^{name} has masked values, the first in row 3"):
        kind().fit(**data | {name: masked(data[name])})


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.predict(masked(X)),
        lambda model: model.score(X, masked(y)),
        lambda model: model.score(X, y, masked(y**2)),
        lambda _: KernelRidgeClassifier().fit(X, y > 0).score(X, masked(y > 0)),
        lambda _: trueridge.AutoKernelRidge().fit(X, masked(y)),
        lambda model: model.error_bound(list(masked(X))),
        lambda model: trueridge.audit(masked(y), model, X),
        lambda model: trueridge.compress(model, 0.1, masked(X)),
        lambda model: trueridge.ridge_path(model, X, y, masked([1, 2, 3, 4])),
        lambda _: KernelRidgeCV().fit(X, y, groups=masked(np.arange(40) % 5)),
        lambda _: trueridge.diagnose(masked(X)),
        lambda _: kernels.RBF()(X, masked(X)),
    ],
)
def test_a_mask_is_refused_everywhere_else(call):
    with pytest.raises(ValueError, match="has masked values"):
        call(KernelRidge(kernel="rbf").fit(X, y))


@pytest.mark.parametrize(
    ("kernel", "name", "value"),
    [
        ("cosine", "gamma", 5),
        (np.dot, "gamma", 5),
        ("rbf", "degree", 2),
        ("laplacian", "coef0", 0),
        (kernels.RBF(), "degree", 2),
    ],
)
@pytest.mark.parametrize("kind", [KernelRidge, NystromRidge])
def test_an_unused_parameter_is_warned_of(kind, kernel, name, value):
    with pytest.warns(UserWarning, match=f"^{name}=.* is ignored"):
        model = kind(kernel=kernel, **{name: value}).fit(X, y)
    assert_allclose(model.predict(X), kind(kernel=kernel).fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("kernel", "name", "value"),
    [
        (kernels.Polynomial(), "degree", 2),
        (kernels.RBF() + kernels.Polynomial(), "coef0", 0),
        ("rbf", "kernel_params", {"gamma": 5.0}),
        (kernels.Matern(), "kernel_params", {"nu": 0.5}),
        ("rbf", "n_components", 5),
    ],
)
def test_a_parameter_that_would_change_the_model_is_refused(kernel, name, value):
    with pytest.raises(ValueError, match=f"^{name}"):
        NystromRidge(kernel=kernel, sketch=[0, 1], **{name: value}).fit(X, y)


@pytest.mark.parametrize(
    "cv", [[(range(30), range(30, 40))], KFold(4), PredefinedSplit(np.arange(40) // 10)]
)
def test_splits_may_not_part_a_group(cv):
    KernelRidgeCV(cv=cv).fit(X, y, groups=np.arange(40) // 5)
    with pytest.raises(ValueError, match="rows of one group on both of its sides"):
        KernelRidgeCV(cv=cv).fit(X, y, groups=np.arange(40) % 5)


LATE = pd.Series(pd.to_timedelta(np.arange(40), "min")).mask(np.arange(40) == 3)


@pytest.mark.parametrize(
    "times",
    [
        LATE,
        LATE.to_numpy(),
        list(LATE.to_numpy()),
        np.array(list(LATE.to_numpy()), dtype=object),
        LATE.to_frame(),
        pd.Timestamp("2020-01-01", tz="UTC") + LATE,
    ],
)
@pytest.mark.parametrize("kind", [KernelRidge, trueridge.AutoKernelRidge, KernelRidgeClassifier])
def test_a_missing_time_is_no_target(kind, times):
    with pytest.raises(ValueError, match="y contains NaT"):
        kind().fit(X, times)


def test_a_missing_time_is_not_scored():
    with pytest.raises(ValueError, match="y contains NaT"):
        KernelRidge().fit(X, y).score(X, LATE)


@pytest.mark.parametrize(
    "kernel",
    [
        process.RBF(1.0) + process.WhiteKernel(0.1),
        2.0 * (process.Matern() + process.WhiteKernel(0.05)),
        (process.RBF(2.0) + process.WhiteKernel(0.1)) ** 2,
        process.RationalQuadratic() ** 1.5 + process.WhiteKernel(0.1),  # this one stays a callable
    ],
)
def test_white_noise_is_added_to_alpha(kernel):
    wanted = dense_predictions(kernel(X), kernel(X + 0.1, X), y, 1e-3)
    for model in KernelRidge(1e-3), NystromRidge(1e-3), KernelRidgeCV([1e-3], fit_intercept=False):
        assert_allclose(
            model.set_params(kernel=kernel).fit(X, y).predict(X + 0.1), wanted, atol=1e-5
        )
    same = KernelRidge(model.alpha_, kernel=model.kernel_).fit(X, y)
    assert_allclose(same.predict(X + 0.1), wanted, atol=1e-9)
    path = trueridge.ridge_path(KernelRidge(kernel=kernel), X, y, [1e-3])
    assert path.train == pytest.approx(np.mean((same.predict(X) - y) ** 2))
    assert KernelRidgeCV(kernel=kernel).fit(X, X[:, 0]).alpha_ >= 0.1


def test_white_noise_that_alpha_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="differs from row to row"):
        KernelRidge(kernel=process.RBF() + process.DotProduct() * process.WhiteKernel()).fit(X, y)


@pytest.mark.parametrize("bounds", [(0.01, np.inf), [(0.01, np.inf)] * 2, [[0.01, np.inf]] * 2])
def test_any_bounds_of_a_kernel_are_saved(bounds, tmp_path):
    trueridge.save(KernelRidge(kernel=process.RBF([1, 2], bounds)).fit(X, y), tmp_path / "model")
    assert trueridge.load(tmp_path / "model").kernel.length_scale_bounds == bounds
