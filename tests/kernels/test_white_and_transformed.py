"""`White` is noise on the training rows alone, and `transformed` is the kernel on X @ matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.gaussian_process import kernels as gp

from tests.oracle import dense_predictions
from trueridge import KernelRidge, KernelRidgeCV, load, save
from trueridge.kernels import RBF, Linear, Matern, Periodic, RationalQuadratic, White

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
Z = RNG.normal(size=(9, 3))
M = RNG.normal(size=(3, 2))
y = np.sin(X @ M[:, 0])


def test_white_noise_is_what_it_is_in_scikit_learn():
    ours = (RBF(0.5) + White(0.2)) * (Linear() + 3 * White(0.1))
    theirs = (gp.RBF() + gp.WhiteKernel(0.2)) * (gp.DotProduct(0) + 3 * gp.WhiteKernel(0.1))
    assert_allclose(ours(Z), theirs(Z))
    assert_allclose(ours(Z, Z), theirs(Z, Z))


def test_a_ridge_estimator_adds_white_noise_to_alpha():
    model = KernelRidge(0.1, kernel=2 * (RBF() + White(0.2))).fit(X, y)
    assert_array_equal(model.predict(Z), KernelRidge(0.5, kernel=2 * RBF()).fit(X, y).predict(Z))
    tuned = KernelRidgeCV(kernel=White(0.2) + RBF()).fit(X[:50], y[:50])
    assert tuned.alpha_ >= 0.2
    assert type(tuned.kernel_) is RBF


@pytest.mark.parametrize(
    "kernel", [Matern(0.3), RBF([1, 0.1]) + Linear().on([1]), Periodic(3.0)], ids=repr
)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_transformed_kernel_is_the_kernel_on_the_product(kernel, layout):
    model = KernelRidge(0.1, kernel=kernel.transformed(M)).fit(layout(X), y)
    expected = dense_predictions(kernel(X @ M), kernel(Z @ M, X @ M), y, 0.1)
    assert_allclose(model.predict(layout(Z)), expected, atol=1e-9)
    assert model.certificate_.status == "certified"


def test_views_apply_from_the_outside_in():
    kernel = RBF().on([1, 2]).transformed(M.T).on([1, 0]).transformed(M)
    assert_allclose(kernel(Z), RBF()(((Z @ M)[:, [1, 0]] @ M.T)[:, [1, 2]]))


def test_a_row_is_rounded_alike_in_any_batch():
    far = X + 1e9
    kernel = RBF().transformed(M)
    assert_array_equal(kernel(far[7:8], far), kernel(far, far)[7:8])


def test_a_linear_model_has_weights_for_the_columns_as_given():
    model = KernelRidge(kernel=Linear().transformed(M)).fit(X, y)
    assert_allclose(Z @ model.coef_, model.predict(Z))


def test_they_are_saved(tmp_path):
    model = KernelRidge(kernel=RationalQuadratic(0.3, 2.5).transformed(M) + White(0.1)).fit(X, y)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.kernel == model.kernel
    assert_array_equal(loaded.predict(Z), model.predict(Z))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: White(0), "noise must be a positive number"),
        (lambda: KernelRidge(kernel=RBF() + White() * Linear()).fit(X, y), "from row to row"),
        (lambda: RationalQuadratic(shape=0), "shape must be a number"),
        (lambda: RationalQuadratic(1e100, 1e-9)(X * 1e99), "overflows"),
        (lambda: RBF().transformed([1, 2]), "matrix must have a row"),
        (lambda: RBF().transformed([[1, 2], [3]]), "matrix must have a row"),
        (lambda: RBF().transformed([[np.nan]]), "matrix must have a row"),
        (lambda: RBF().transformed(M.T)(X), "2 rows, but X has 3 columns"),
        (lambda: RBF([1, 1, 1]).transformed(M)(X), r"\(X @ matrix\) has 2 features"),
        (lambda: RBF().on([2]).transformed(M), "already on column 2"),
        (lambda: RBF().transformed(np.eye(2)).on_sphere(), "on the sphere"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
