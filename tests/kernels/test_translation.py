"""scikit-learn's Gaussian-process kernels become ours where they are the same function."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process import kernels as gp

from tests.oracle import dense_predictions
from trueridge import KernelRidge, load, save

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 2))
Z = RNG.normal(size=(7, 2))
y = np.sin(X[:, 0])


class Doubled(gp.RBF):
    def __call__(self, X, Y=None):
        return 2 * super().__call__(X, Y)


def fitted(kernel, columns=2):
    rows = X[:, :columns]
    queries = Z[:, :columns]
    model = KernelRidge(0.1, kernel=kernel).fit(rows, y)
    expected = dense_predictions(kernel(rows, rows), kernel(queries, rows), y, 0.1)
    assert_allclose(model.predict(queries), expected, atol=1e-9)
    return model


@pytest.mark.parametrize(
    ("kernel", "columns"),
    [
        (gp.RBF([0.5, 2.0], (1e-3, np.inf)), 2),
        *((3.0 * gp.Matern(0.7, nu=nu), 2) for nu in (0.5, 1.5, 2.5, np.inf)),
        (gp.DotProduct(0) + 2.0, 2),
        (gp.DotProduct(0), 2),
        (gp.RationalQuadratic(0.7, alpha=2.5), 2),
        (gp.DotProduct(2) ** 2 * gp.RBF([3.0], "fixed") ** 2 + gp.DotProduct(0.3), 2),
        (gp.ExpSineSquared(0.8, 3.0), 1),
    ],
    ids=repr,
)
def test_a_translated_kernel_needs_no_assumption_and_is_saved(kernel, columns, tmp_path):
    model = fitted(kernel, columns)
    assert model.certificate_.assumptions == ()
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.kernel == kernel
    assert_array_equal(loaded.predict(Z[:, :columns]), model.predict(Z[:, :columns]))


@pytest.mark.parametrize(
    "kernel",
    [gp.Matern(nu=1.0), gp.RBF() ** 1.5, gp.ExpSineSquared(1, 1e9), Doubled()],
    ids=repr,
)
def test_any_other_stays_a_callable(kernel, tmp_path):
    model = fitted(kernel)
    assert model.certificate_.assumptions
    with pytest.raises(ValueError, match="cannot be saved"):
        save(model, tmp_path / "model")


def test_parameters_keep_scikit_learns_names():
    model = KernelRidge(0.1, kernel=gp.RBF(1.0)).set_params(kernel__length_scale=0.3).fit(X, y)
    assert_array_equal(model.predict(Z), fitted(gp.RBF(0.3)).predict(Z))
