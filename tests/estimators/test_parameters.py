"""Whatever an estimator is given is used or warned of."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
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
def test_a_mask_in_fit_is_warned_of_once_at_the_callers_line(kind, name):
    data = {"X": X, "y": np.sign(y), "sample_weight": np.ones(40)}
    kind().fit(**data | {name: np.ma.array(data[name], mask=False)})
    with pytest.warns(UserWarning, match=f"^{name} has masked values, the first in row 3") as said:
        kind().fit(**data | {name: masked(data[name])})
    assert [warning.filename for warning in said] == [__file__]


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.predict(masked(X)),
        lambda model: model.error_bound(list(masked(X))),
        lambda model: trueridge.audit(masked(y), model, X),
        lambda model: trueridge.compress(model, 0.1, masked(X)),
        lambda model: trueridge.ridge_path(model, X, y, masked([1, 2, 3, 4])),
        lambda _: KernelRidgeCV().fit(X, y, groups=masked(np.arange(40) % 5)),
        lambda _: trueridge.diagnose(masked(X)),
        lambda _: kernels.RBF()(X, masked(X)),
    ],
)
def test_a_mask_is_warned_of_everywhere_else(call):
    with pytest.warns(UserWarning, match="has masked values"):
        call(KernelRidge(kernel="rbf").fit(X, y))


@pytest.mark.parametrize(
    ("kernel", "name", "value"),
    [
        ("cosine", "gamma", 5),
        (np.dot, "gamma", 5),
        ("rbf", "degree", 2),
        ("laplacian", "coef0", 0),
        (kernels.Polynomial(), "degree", 2),
        ("rbf", "kernel_params", {"gamma": 5.0}),
        (kernels.Matern(), "kernel_params", {"nu": 0.5}),
    ],
)
@pytest.mark.parametrize("kind", [KernelRidge, NystromRidge])
def test_an_unused_parameter_is_warned_of(kind, kernel, name, value):
    with pytest.warns(UserWarning, match=f"^{name}=.* is ignored"):
        model = kind(kernel=kernel, **{name: value}).fit(X, y)
    assert_allclose(model.predict(X), kind(kernel=kernel).fit(X, y).predict(X))


def test_unused_sizes_and_groups_are_warned_of():
    with pytest.warns(UserWarning, match="n_components=5 is ignored"):
        NystromRidge(n_components=5, sketch=[0, 1]).fit(X, y)
    with pytest.warns(UserWarning, match="groups is ignored"):
        KernelRidgeCV(cv=[(range(30), range(30, 40))]).fit(X, y, groups=np.arange(40))
