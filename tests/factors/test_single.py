"""Work in single precision agrees with a dense solve in double precision."""

import numpy as np
import pytest

from trueridge import AutoKernelRidge, KernelRidgeCV, kernels
from trueridge._factors import single
from trueridge._held_out import predictions
from trueridge._products.devices import open_cpu
from trueridge._proof.problem import Problem
from trueridge._proof.trend import Trend
from trueridge._solve import direct
from trueridge._solve.settings import Settings
from trueridge._system.resources import Resources


@pytest.fixture
def matrices(monkeypatch):
    """Let small problems use single precision, and list the matrices that they make."""
    made = []

    def spy(gram, device):
        made.append(gram.size)
        return single.single_matrix(gram, device)

    monkeypatch.setattr(single, "ROWS", range(100, 1000))
    monkeypatch.setattr(predictions, "single_matrix", spy)
    monkeypatch.setattr(direct, "single_matrix", spy)
    return made


def data(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    return X, np.sin(X[:, 0]) + 0.3 * rng.normal(size=rows), rng.uniform(0.5, 2, rows)


@pytest.mark.parametrize(("alpha", "tried"), [(0.1, True), (2e-4, True), (1e-7, False)])
def test_left_out_errors_and_coefficients(matrices, alpha, tried):
    X, y, w = data(400)
    kernel = kernels.RBF(0.2)
    P = np.linalg.inv(kernel(X) + np.diag(alpha / w))
    P -= np.outer(P.sum(0), P.sum(0)) / P.sum()
    problem = Problem(y[:, None], w, np.array([alpha]), Trend(constant=True))
    with open_cpu(Resources.of(1)) as cpu:
        unseen = predictions.predict_unseen(kernel, X, problem, None, 400, Settings(), cpu)
    assert bool(matrices) == tried
    errors = (P @ y / P.diagonal())[unseen.rows]
    np.testing.assert_allclose(y[unseen.rows] - unseen.predictions[:, 0], errors, 0.02, 1e-4)
    assert np.linalg.norm(unseen.coefficients[:, 0] - P @ y) < 1e-4 * np.linalg.norm(P @ y)


def test_an_automatic_fit_factorises_once(monkeypatch):
    monkeypatch.delattr(direct.SymmetricSystem, "solve")
    X, y, _ = data(1700)
    model = AutoKernelRidge().fit(X, y)
    assert (model.certificate_.status, model.model_.n_iter_) == ("certified", 1)


def test_a_search_scores_as_in_double_precision(matrices, monkeypatch):
    monkeypatch.setattr("trueridge._solve.plan.Planner.shifted_cost", lambda *_: 1.0)
    X, y, _ = data(2100)
    monkeypatch.setattr(single, "ROWS", range(100, 3000))
    search = KernelRidgeCV([0.1, 1.0, 10.0], kernel="laplacian", gammas=[0.5], cv=3)
    found = search.fit(X, y).alpha_, search.cv_mse_
    assert matrices
    monkeypatch.setattr(single, "ROWS", range(0))
    assert (search.fit(X, y).alpha_, search.cv_mse_) == pytest.approx(found, rel=1e-3)
