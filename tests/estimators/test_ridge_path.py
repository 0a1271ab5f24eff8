"""The awkward inputs of `ridge_path`. Its agreement with refitting is in test_approximations."""

import numpy as np
import pytest
from flint import arb_mat
from sklearn.linear_model import Ridge, RidgeCV

from tests.oracle import balls, gram
from trueridge import KernelRidge, RandomFeatureRidge, kernels, ridge_path

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 10))
y = RNG.normal(size=40)


@pytest.mark.parametrize("model", [KernelRidge(kernel="rbf"), KernelRidge(), RandomFeatureRidge()])
def test_a_repeated_row_and_alpha_zero_give_no_nan(model):
    path = ridge_path(model, X[np.arange(30) % 29], y[:30], [0, 1e-9, 1e-3, 1])
    for scores in (path.train, path.loo, path.gcv, path.dof):
        assert scores.shape == (4,)
        assert np.isfinite(scores).all()
        assert scores[0] == pytest.approx(scores[1], rel=1e-4)


@pytest.mark.parametrize("intercept", [False, True])
def test_a_precomputed_kernel_of_low_rank_scores_as_its_rows_do(intercept):
    # The last row alone has the last feature, so that at alpha 0 it is interpolated.
    rows = np.column_stack([X, X[:, 0], np.arange(40) == 39])
    alphas = [0, 1, 10]
    primal = ridge_path(KernelRidge(fit_intercept=intercept), rows, y, alphas)
    model = KernelRidge(kernel="precomputed", fit_intercept=intercept)
    dual = ridge_path(model, rows @ rows.T, y, alphas)
    for name in ("train", "loo", "gcv", "dof"):
        np.testing.assert_allclose(getattr(primal, name), getattr(dual, name), rtol=1e-9)


def test_single_precision_rows_and_a_wide_grid_match_primal_ridge():
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(360, 170)).astype(np.float32)
    targets = rng.normal(size=360)
    alphas = np.logspace(-10, 10, 21)
    peer = RidgeCV(alphas, fit_intercept=False, store_cv_results=True, gcv_mode="svd")
    expected = peer.fit(rows.astype(float), targets).cv_results_.mean(axis=0)
    np.testing.assert_allclose(ridge_path(KernelRidge(), rows, targets, alphas).loo, expected, 1e-4)


@pytest.mark.parametrize("intercept", [False, True])
def test_columns_of_very_different_sizes_keep_their_digits(intercept):
    rows = X * np.logspace(-2, 8, 10) + 1.7e9 * (np.arange(10) == 5)
    path = ridge_path(KernelRidge(fit_intercept=intercept), rows, y, [1e-3])
    design = np.column_stack([rows - rows.mean(0), np.ones(40)]) if intercept else rows
    Q = np.linalg.qr(np.vstack([design, 1e-3**0.5 * np.eye(10, design.shape[1])]))[0][:40]
    residual = y - Q @ (Q.T @ y)
    assert path.loo == pytest.approx(np.mean((residual / (1 - (Q * Q).sum(1))) ** 2), rel=1e-4)


def test_misuse_gets_a_clear_error():
    with pytest.raises(TypeError, match="ridge_path takes"):
        ridge_path(Ridge(), X, y, [1])
    with pytest.raises(ValueError, match="alphas must be"):
        ridge_path(KernelRidge(), X, y, [1, -1])
    with pytest.raises(MemoryError, match=r"A ridge path on 40 rows needs [\d,]+ bytes"):
        ridge_path(KernelRidge(kernel="rbf", max_memory="40kB"), X, y, [1])


@pytest.mark.parametrize(
    ("kernel", "rows"),
    [
        (kernels.Polynomial(0.5, 2), X[:, :2] * [1e4, 1] + [5e4, 0]),
        (kernels.RBF(1e-5), X[:, :2]),
        (kernels.Linear(), np.column_stack([X, 1e6 * np.eye(40)[0]])),
        (kernels.Linear(), np.column_stack([X, X[:, 0] + 1e-9 * X[::-1, 1]])),
        (kernels.Linear(), X[:, :3] + 1e9),
    ],
)
def test_each_score_is_right_or_warned_of(kernel, rows):
    alphas = [0, 1e-18, 1e-14, 1e-10, 1e-5, 1, 1e12]
    with pytest.warns(UserWarning, match="Rounding may have spoilt"):
        path = ridge_path(KernelRidge(kernel=kernel), rows, y, alphas)
    assert not path.doubtful[-1]
    K = gram(kernel, rows, rows)
    identity = arb_mat(balls(np.eye(40)))
    for alpha, loo in zip(path.alphas[~path.doubtful], path.loo[~path.doubtful], strict=True):
        B = (K + identity * float(alpha or 1e-60)).inv()
        a = B * arb_mat(balls(y))
        errors = np.array([float((a[i, 0] / B[i, i]).mid()) for i in range(40)])
        assert loo == pytest.approx(np.mean(errors**2), rel=0.01)
