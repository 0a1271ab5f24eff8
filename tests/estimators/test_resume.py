"""Warm starts and checkpoints save iterations, and never change what is certified."""

import multiprocessing
import os
import signal

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from tests import oracle
from trueridge import KernelRidge
from trueridge._estimators.exact import resume
from trueridge._proof.trend import Trend
from trueridge.kernels._custom import Precomputed

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 6))
X[500:520] = X[:20]
Y = np.column_stack([np.sin(X[:, 0]), X[:, 1] + 3]) + 0.1 * rng.normal(size=(600, 2))
y = Y[:, 0]


def ridge(**changes):
    settings = {"alpha": 0.01, "kernel": "rbf", "solver": "iterative", "max_memory": "1.5MB"}
    return KernelRidge(**settings | {"n_jobs": 1} | changes)


def assert_exact(model, X, y):
    K = model._fitted.predictor.kernel(X)
    y = y.reshape(len(y), -1)
    exact = [
        oracle.dense_predictions(K, K, column, alpha, intercept=model.fit_intercept)
        for column, alpha in zip(y.T, np.broadcast_to(model.alpha, y.shape[1]), strict=True)
    ]
    assert model.certificate_.status == "certified"
    gap = np.abs(model.predict(X).reshape(y.shape) - np.transpose(exact))
    assert np.all(gap <= model.error_bound(X).reshape(y.shape))


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_warm_start_from_the_answer_only_verifies(fit_intercept):
    model = ridge(warm_start=True, fit_intercept=fit_intercept).fit(X, Y)
    assert model.n_iter_ > 10
    assert model.fit(X, Y).n_iter_ == 1
    assert_exact(model, X, Y)


def test_a_warm_start_saves_iterations_towards_a_tighter_tolerance():
    model = ridge(warm_start=True).fit(X, y).set_params(tol=1e-5).fit(X, y)
    assert model.n_iter_ < 0.6 * ridge(tol=1e-5).fit(X, y).n_iter_
    assert_exact(model, X, y)


@pytest.mark.parametrize(
    ("changes", "rows"), [({}, 600), ({}, 400), ({"fit_intercept": True}, 550), ({"alpha": 3}, 550)]
)
def test_a_warm_start_serves_another_problem(changes, rows):
    model = ridge(warm_start=True).fit(X[:550], Y[:550])
    assert_exact(model.set_params(**changes).fit(X[:rows], Y[:rows]), X[:rows], Y[:rows])


@pytest.mark.parametrize("junk", [1e12, 1e300, np.nan])
def test_a_start_that_is_worse_than_none_is_dropped(junk):
    model = ridge(warm_start=True, fit_intercept=True).fit(X, y)
    cold = model.dual_coef_
    model.dual_coef_ = junk * np.cos(np.arange(600))
    np.testing.assert_array_equal(model.fit(X, y).dual_coef_, cold)


def test_evidence_against_a_kernel_is_not_lost_by_resuming(tmp_path):
    # Only rows 1 and 3 show the defect, and the first look is at the even rows.
    K = np.eye(1200)
    K[1, 3] = K[3, 1] = 5
    model = ridge(kernel="precomputed", max_memory=None, warm_start=True, checkpoint=tmp_path / "f")
    for _ in range(2):
        with pytest.warns(ConvergenceWarning, match="negative eigenvalue"):
            model.fit(K, np.cos(np.arange(1200)))


def test_a_warm_start_refuses_another_number_of_targets():
    with pytest.raises(ValueError, match="as many targets"):
        ridge(warm_start=True).fit(X, y).fit(X, Y)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
def test_a_killed_fit_resumes_from_between_two_proofs(tmp_path):
    path = tmp_path / "fit.npz"
    settings = {"alpha": [0.02, 0.01], "fit_intercept": True}
    whole = ridge(**settings).fit(X, Y).n_iter_

    def doomed():
        writes = iter(range(3 * whole // 4))

        def offer(self, coefficients):
            if next(writes, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)
            self.write(coefficients())

        resume.Checkpoint.offer = offer
        ridge(checkpoint=path, **settings).fit(X, Y)

    child = multiprocessing.get_context("fork").Process(target=doomed)
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    model = ridge(checkpoint=path, **settings).fit(X, Y)
    assert 1 < model.n_iter_ < 0.6 * whole
    assert_exact(model, X, Y)
    assert ridge(checkpoint=path, **settings).fit(X, Y).n_iter_ == 1


def test_writes_are_spaced_by_what_they_cost(tmp_path, monkeypatch):
    ticks = iter([0, 1, 19, 20, 21])
    monkeypatch.setattr(resume, "time", type("Clock", (), {"monotonic": lambda: next(ticks)}))
    problem = resume.Problem(Y, np.ones(600), np.ones(2), Trend(constant=False))
    checkpoint = resume.Checkpoint(tmp_path / "fit.npz", Precomputed(), X @ X.T, problem)
    seen = []
    for value in (1.0, 2.0, 3.0):
        checkpoint.offer(lambda value=value: np.full(Y.shape, value))
        seen.append(checkpoint.read()[0, 0])
    assert seen == [1, 1, 3]


def test_a_fit_that_ran_out_of_iterations_goes_on_with_other_solver_settings(tmp_path):
    path = tmp_path / "fit.npz"
    path.touch()
    whole = ridge().fit(X, y).n_iter_
    with pytest.warns(ConvergenceWarning):
        ridge(checkpoint=path, max_iter=3 * whole // 4, tol=1e-4).fit(X, y)
    assert ridge(checkpoint=str(path), random_state=1).fit(X, y).n_iter_ < 0.6 * whole


@pytest.mark.parametrize(
    ("name", "changes", "data"),
    [
        ("X", {}, (np.nextafter(X, 9), y)),
        ("X", {}, (sparse.csr_array(X * (X > 0)), y)),
        ("y", {}, (X, y[::-1])),
        ("sample_weight", {}, (X, y, 2.0)),
        ("kernel", {"gamma": 0.5}, (X, y)),
        ("kernel", {"kernel": "laplacian"}, (X, y)),
        ("alpha", {"alpha": 0.02}, (X, y)),
        ("fit_intercept", {"fit_intercept": True}, (X, y)),
    ],
)
def test_the_checkpoint_of_another_fit_is_refused_and_kept(tmp_path, name, changes, data):
    path = tmp_path / "fit.npz"
    KernelRidge(0.01, kernel="rbf", checkpoint=path).fit(X, y)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"differs in {name}\\."):
        ridge(checkpoint=path, **changes).fit(*data)
    assert path.read_bytes() == before


def test_callables_of_one_name_are_told_apart_by_their_values(tmp_path):
    def fit(shift):
        model = KernelRidge(kernel=lambda x, z: x @ z + shift, checkpoint=tmp_path / "fit.npz")
        return model.fit(X[:20], y[:20])

    assert fit(1).n_iter_ == fit(1).n_iter_
    with pytest.raises(ValueError, match="differs in kernel"):
        fit(2)


@pytest.mark.parametrize("damage", ["text", "cut", "flipped", "pickled"])
def test_a_file_that_is_no_checkpoint_is_refused_and_kept(tmp_path, damage):
    path = tmp_path / "fit.npz"
    model = KernelRidge(kernel="rbf", checkpoint=path).fit(X, y)
    good = path.read_bytes()
    if damage == "pickled":
        np.savez(path, format=resume.FORMAT, coefficients=np.array([print], dtype=object))
    else:
        flipped = good[:2000] + bytes([good[2000] ^ 1]) + good[2001:]
        path.write_bytes({"text": b"x,y\n1,2\n", "cut": good[:-99], "flipped": flipped}[damage])
    before = path.read_bytes()
    with pytest.raises(ValueError, match="is not a checkpoint"):
        model.fit(X, y)
    assert path.read_bytes() == before


def test_a_path_that_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(ValueError, match="its folder does not exist"):
        ridge(checkpoint=tmp_path / "missing" / "fit.npz").fit(X, y)
    with pytest.raises(ValueError, match="checkpoint must be a path"):
        ridge(checkpoint=True).fit(X, y)
