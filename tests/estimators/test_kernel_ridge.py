"""KernelRidge as scikit-learn's users meet it."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import kernel_ridge
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.gaussian_process import kernels as process
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from trueridge import KernelRidge, kernels

rng = np.random.default_rng(0)
X, Z = (rng.random((n, 4)) * (rng.random((n, 4)) < 0.8) for n in (60, 9))
Y = np.sin(3 * X[:, :3]) + 0.1 * rng.normal(size=(60, 3))
y = Y[:, 0]
WEIGHTS = rng.integers(0, 4, 60).astype(float)


def bump(x, z, width=1.0):
    return np.exp(-np.sum((x - z) ** 2) / width)


@parametrize_with_checks(
    [
        KernelRidge(),
        KernelRidge(kernel="rbf", fit_intercept=True),
        KernelRidge(kernel="precomputed"),
    ]
)
@pytest.mark.filterwarnings("ignore:Uncertifiable")  # one check shifts a precomputed matrix
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"kernel": "rbf"},
        {"kernel": "laplacian", "gamma": 0.7},
        {"kernel": "poly", "degree": 2, "coef0": 0.5},
        {"kernel": "polynomial", "gamma": 2},
        {"kernel": "cosine"},
    ],
    ids=str,
)
def test_a_change_of_import_gives_the_same_model(parameters, form):
    alpha = [0.1, 1.0, 0.1]
    ours = KernelRidge(alpha, **parameters).fit(form(X), Y, WEIGHTS)
    theirs = kernel_ridge.KernelRidge(alpha, **parameters).fit(form(X), Y, WEIGHTS)
    assert ours.certificate_.status == "certified"
    assert ours.X_fit_.shape == X.shape
    np.testing.assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-8)
    for queries in (Z, sparse.csr_array(Z)):
        np.testing.assert_allclose(ours.predict(queries), theirs.predict(form(Z)), atol=1e-8)
        assert ours.error_bound(queries).shape == (9, 3)


@pytest.mark.parametrize(
    "parameters",
    [
        {"kernel": "chi2", "gamma": 0.5},
        {"kernel": bump, "kernel_params": {"width": 2.0}},
        {"kernel": process.RationalQuadratic() ** 1.5},
    ],
    ids=["chi2", "callable", "process"],
)
def test_other_definite_kernels_are_certified(parameters):
    ours = KernelRidge(0.1, **parameters).fit(X, y)
    theirs = kernel_ridge.KernelRidge(0.1, **parameters).fit(X, y)
    np.testing.assert_allclose(ours.predict(Z), theirs.predict(Z), atol=1e-9)
    assert ours.certificate_.status == "certified"
    assert ("Assumed" in str(ours.certificate_)) == callable(parameters["kernel"])


@pytest.mark.parametrize(
    "parameters",
    [
        {"kernel": "sigmoid"},
        {"kernel": "additive_chi2"},
        {"kernel": "poly", "degree": 2.5},
        {"kernel": "poly", "coef0": -1},
        {"kernel": "laplacian", "alpha": 0},
        {"kernel": "linear", "alpha": 0},
        {"kernel": lambda x, z: -np.abs(x - z).sum(), "alpha": 500},
    ],
    ids=["sigmoid", "additive", "fraction", "negative", "zero", "zero-primal", "callable"],
)
def test_uncertifiable_fits_are_solved_and_say_so(parameters):
    with pytest.warns(ConvergenceWarning, match="Uncertifiable"):
        model = KernelRidge(**parameters).fit(X, y)
    peer = kernel_ridge.KernelRidge(**parameters)
    a = np.linalg.pinv(peer._get_kernel(X) + peer.alpha * np.eye(60), 1e-12) @ y
    np.testing.assert_allclose(model.predict(Z), peer._get_kernel(Z, X) @ a, atol=1e-7)
    np.testing.assert_allclose(model.dual_coef_, a, atol=1e-6)
    assert np.isinf(model.error_bound(Z)).all()
    assert np.isinf(model.certificate_.bound).all()


def test_a_zero_alpha_spoils_only_its_own_target():
    with pytest.warns(ConvergenceWarning, match="alpha is 0"):
        model = KernelRidge([0, 1], kernel="laplacian").fit(X, Y[:, :2])
    assert np.isinf(model.certificate_.bound[0])
    assert model.certificate_.bound[1] < 1e-9


@pytest.mark.parametrize("solver", ["direct", "iterative"])
def test_evidence_against_a_precomputed_kernel_makes_it_uncertifiable(solver):
    K = kernels.RBF(1.0)(X)
    for wrong, reason in ((K - 0.01 * np.eye(60), "negative eigen"), (np.triu(K), "not symmetric")):
        with pytest.warns(ConvergenceWarning, match=reason):
            model = KernelRidge(kernel="precomputed", solver=solver).fit(wrong, y)
        assert model.certificate_.status == "uncertifiable"


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
def test_matern_is_scikit_learns_with_one_length_scale_a_feature(nu):
    gamma = np.array([0.5, 2.0, 1.0, 9.0])
    ours = KernelRidge(kernel="matern", gamma=gamma, kernel_params={"nu": nu}).fit(X, y)
    theirs = kernel_ridge.KernelRidge(kernel=process.Matern(gamma**-0.5, nu=nu)).fit(X, y)
    np.testing.assert_allclose(ours.predict(Z), theirs.predict(Z), atol=1e-12)


def test_very_sparse_rows_are_never_filled_in():
    rows = sparse.random_array((80, 50_000), density=2e-4, rng=0, format="csr")
    ours = KernelRidge(kernel="rbf", gamma=0.1, max_memory="10MB").fit(rows[:60], y)
    theirs = kernel_ridge.KernelRidge(kernel="rbf", gamma=0.1).fit(rows[:60], y)
    np.testing.assert_allclose(ours.predict(rows), theirs.predict(rows), atol=1e-12)


def test_pipelines_searches_frames_and_pickles():
    frame = pd.DataFrame(X, columns=list("abcd"))
    grid = {"kernelridge__alpha": [0.01, 1], "kernelridge__gamma": [0.1, 3]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=3, n_jobs=jobs).fit(frame, y)
        for model, jobs in (
            (KernelRidge(kernel="rbf"), 2),
            (kernel_ridge.KernelRidge(kernel="rbf"), 1),
        )
    )
    assert ours.best_params_ == theirs.best_params_
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(ours)).predict(frame), ours.predict(frame)
    )
    np.testing.assert_allclose(
        cross_val_score(KernelRidge(kernel="precomputed"), X @ X.T, y),
        cross_val_score(KernelRidge(), X, y),
    )


def test_the_model_does_not_follow_later_changes_to_its_inputs():
    rows = X.copy()
    targets = y.copy()
    model = KernelRidge(kernel="rbf").fit(rows, targets)
    before = model.predict(Z)
    rows[:] = 0
    targets[:] = 0
    np.testing.assert_array_equal(model.set_params(gamma=50, alpha=9).predict(Z), before)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"alpha": -1}, "alpha must be"),
        ({"alpha": np.nan}, "alpha must be"),
        ({"alpha": "big"}, "alpha must be"),
        ({"alpha": [1, 2]}, "alpha has 2 values, but y has 3 targets"),
        ({"kernel": "gauss"}, "kernel must be one of"),
        ({"kernel": kernels.RBF}, "must be an instance"),
        ({"kernel": kernels.RBF(), "gamma": 1}, "beside a kernel object"),
        ({"kernel": "rbf", "gamma": -1}, "gamma must be"),
        ({"kernel": "rbf", "gamma": [1, 2]}, "gamma has 2 values, but X has 4"),
        ({"gamma": [1, 2, 3, 4]}, "has no gamma"),
        ({"kernel": "matern", "kernel_params": {"nu": 1}}, "nu must be"),
        ({"kernel": "matern", "kernel_params": {"mu": 1}}, 'only "nu"'),
        ({"kernel": "poly", "degree": -1}, "degree must be"),
        ({"kernel": "poly", "degree": 900, "gamma": 9}, "overflows"),
        ({"kernel": "poly", "degree": 0.5, "coef0": -9}, "not real"),
        ({"kernel": "precomputed"}, "must be square"),
        ({"kernel": lambda x, z: np.nan}, "returned NaN"),
        ({"kernel": lambda x, z: x * z}, "returns one number"),
        ({"tol": 0}, "tol must be"),
        ({"solver": "cg"}, "solver must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"max_memory": "much"}, "max_memory must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"backend": "tpu"}, "backend must be"),
        ({"fit_intercept": "yes"}, "fit_intercept must be"),
        ({"verbose": "loud"}, "verbose must be"),
        ({"random_state": -1}, "random_state must be"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    model = KernelRidge(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(Z)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X * np.nan, y), "X contains NaN"),
        ((X + np.inf, y), "X contains infinity"),
        ((X * 1e200, y), "Rescale X"),
        ((X, y * np.nan), "y contains NaN"),
        ((X, np.full(60, "a")), "y must hold numbers"),
        ((X, y[1:]), "inconsistent numbers"),
        ((X[:, 0], y), "2D array"),
        ((X, y, -np.ones(60)), "negative"),
        ((X, y, np.full(60, np.nan)), "sample_weight contains NaN"),
        ((X, y, np.inf), "sample_weight contains infinity"),
        ((X, y, np.zeros(60)), "zero for every row"),
        ((X, y, np.ones(3)), "sample_weight has shape"),
    ],
)
def test_bad_data_are_named_and_the_last_model_is_kept(arguments, message):
    model = KernelRidge(kernel="rbf").fit(Z[:, :2], y[:9])
    before = model.predict(Z[:, :2])
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)
    np.testing.assert_array_equal(model.predict(Z[:, :2]), before)


def test_a_small_fit_loads_nothing_heavy():
    script = (
        "import sys, trueridge; trueridge.KernelRidge(kernel='rbf').fit([[0], [1]], [0, 1]);"
        "print(*{'llvmlite', 'torch', 'dask', 'matplotlib', 'typer'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
