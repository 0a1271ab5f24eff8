"""Every way of scoring, against refits by a dense solve."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, LeaveOneOut

from tests.oracle import dense_predictions
from trueridge import KernelRidgeCV, kernels
from trueridge._solve.iterative import IterativeSolver
from trueridge._solve.iterative_plan import IterativePlan
from trueridge._tuning import search, stages

pytestmark = pytest.mark.filterwarnings("ignore:The best .* edge of the grid")

ALPHAS = np.logspace(-4, 2, 13)
RBF = kernels.RBF(0.5)


def sample(rows, targets=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    noise = rng.normal(size=(rows, targets)) * np.geomspace(0.05, 1, targets)
    return X, 2 + np.sin(X[:, :1]) + X[:, 1:2] / 2 + noise, rng.uniform(0.2, 3, rows)


def refits(K, y, w, splits, intercept=True, alphas=ALPHAS):
    """Return the pooled held-out error for each alpha and target."""
    total = np.zeros((len(alphas), y.shape[1]))
    for train, test in splits:
        blocks = K[np.ix_(train, train)], K[np.ix_(test, train)]
        for i, alpha in enumerate(alphas):
            found = dense_predictions(*blocks, y[train], alpha, w[train], intercept)
            total[i] += w[test] @ (y[test] - found) ** 2
    return total / sum(w[test].sum() for _, test in splits)


def assert_encloses(model, exact):
    """The dense solve has a rounding of its own."""
    table = model.cv_results_
    mean = exact.mean(axis=1)
    last = np.s_[-len(exact) :]
    assert np.all(table["mse_lower"][last] <= mean * (1 + 1e-9))
    assert np.all(table["mse_upper"][last] >= mean * (1 - 1e-9))


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("kernel", [RBF, kernels.Linear()], ids=["dual", "primal"])
@pytest.mark.parametrize("cv", ["loo", 3])
def test_decomposition_is_exact(cv, kernel, intercept):
    X, y, w = sample(30)
    model = KernelRidgeCV(ALPHAS, kernel=kernel, cv=cv, fit_intercept=intercept).fit(X, y, w)
    splits = list((LeaveOneOut() if cv == "loo" else KFold(cv)).split(X))
    exact = refits(kernel(X), y, w, splits, intercept)
    np.testing.assert_allclose(model.cv_results_["mse"], exact.mean(axis=1), rtol=1e-8)
    assert set(model.cv_results_["kind"]) == {"exact"}
    assert_encloses(model, exact)


@pytest.mark.parametrize("kernel", [RBF, kernels.Linear()], ids=["dual", "primal"])
def test_gcv_is_the_training_error_inflated_by_the_degrees_of_freedom(kernel):
    X, y, w = sample(30)
    model = KernelRidgeCV(ALPHAS, kernel=kernel, cv="gcv").fit(X, y, w)
    K = kernel(X)
    hats = [dense_predictions(K, K, np.eye(30), alpha, w, True) for alpha in ALPHAS]
    gcv = [(w @ (y - H @ y) ** 2).mean() / w.sum() / (1 - H.trace() / 30) ** 2 for H in hats]
    np.testing.assert_allclose(model.cv_results_["mse"], gcv, rtol=1e-7)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("per_target", [False, True])
@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
def test_race_encloses_every_score_and_finds_the_best(form, per_target, intercept):
    X, y, w = sample(240)
    splits = list(KFold(2).split(X))
    exact = refits(RBF(X), y, w, splits, intercept)
    rows = {"dense": X, "sparse": sparse.csr_array(X), "precomputed": RBF(X)}[form]
    model = KernelRidgeCV(
        ALPHAS,
        kernel="precomputed" if form == "precomputed" else RBF,
        cv=splits,
        alpha_per_target=per_target,
        fit_intercept=intercept,
        solver="iterative",
    ).fit(rows, y, w)
    assert_encloses(model, exact)
    contests = exact if per_target else exact.mean(axis=1, keepdims=True)
    chosen = contests[np.searchsorted(ALPHAS, model.alpha_), np.arange(contests.shape[1])]
    assert np.all(chosen <= 1.003 * contests.min(axis=0))
    assert set(model.cv_results_["kind"][model.cv_results_["chosen"]]) == {"bounded"}


def test_a_beaten_candidate_is_left_with_a_wide_interval():
    X, y, _ = sample(2400, targets=1)
    table = KernelRidgeCV(ALPHAS, kernel=RBF).fit(X, y).cv_results_
    whole = table["n_samples"] == table["n_samples"].max()
    width = (table["mse_upper"] - table["mse_lower"]) / table["mse"]
    beaten = whole & (table["mse_lower"] > table["mse_upper"][table["chosen"]])
    assert width[table["chosen"]] < 0.003
    assert width[beaten].max() > 0.1
    assert set(table["kind"][beaten]) == {"bounded"}
    assert set(table["kind"][~whole]) == {"estimated"}


def test_intervals_hold_when_the_iterations_run_out():
    X, y, w = sample(600)
    kernel = kernels.Laplacian(0.3)
    splits = [(np.arange(500), np.arange(500, 600))]
    model = KernelRidgeCV(
        ALPHAS, kernel=kernel, cv=splits, solver="iterative", max_iter=1, max_memory="3MB"
    )
    with pytest.warns(ConvergenceWarning):
        model.fit(X, y, w)
    assert_encloses(model, refits(kernel(X), y, w, splits))
    assert "estimated" in model.cv_results_["kind"]


@pytest.mark.parametrize("solver", ["direct", "iterative"])
def test_a_row_listed_twice_counts_twice(solver):
    X, y, w = sample(60)
    splits = [(np.r_[:40, :10], np.r_[40:60, 55:60])]
    model = KernelRidgeCV(ALPHAS, kernel=RBF, cv=splits, solver=solver).fit(X, y, w)
    assert_encloses(model, refits(RBF(X), y, w, splits))


def test_race_never_chooses_an_alpha_that_it_cannot_score():
    X, y, _ = sample(100)
    model = KernelRidgeCV([0, 0.1, 1], kernel=RBF, solver="iterative").fit(X, y)
    assert np.isnan(model.cv_results_["mse"][0])
    assert model.alpha_ > 0


def test_an_indefinite_matrix_is_decomposed_and_not_raced():
    X, y, w = sample(60)
    K = RBF(X) - 0.3 * np.eye(60)
    alphas = [1.0, 3.0]
    model = KernelRidgeCV(alphas, kernel="precomputed", cv=3, solver="iterative")
    with pytest.warns(ConvergenceWarning, match="negative eigenvalue"):
        model.fit(K, y, w)
    assert set(model.cv_results_["kind"]) == {"exact"}
    assert_encloses(model, refits(K, y, w, list(KFold(3).split(X)), alphas=alphas))


def test_leave_one_out_beyond_the_budget_is_estimated_and_says_so():
    X, y, _ = sample(1000)
    with pytest.warns(UserWarning, match="estimated on held-out rows"):
        model = KernelRidgeCV(kernel=RBF, cv="loo", max_memory="20MB").fit(X, y)
    assert model.cv_ == "held-out"
    assert set(model.cv_results_["kind"]) == {"estimated"}


def test_the_change_of_method_is_no_cliff(monkeypatch):
    monkeypatch.setattr(stages, "QUICK", 236)
    monkeypatch.setattr(stages, "ALWAYS_DIRECT", 0)
    X, y, _ = sample(2000, targets=1)
    under, over = (KernelRidgeCV().fit(X[:rows], y[:rows]) for rows in (300, 301))
    assert (under.cv_, over.cv_) == ("loo", "held-out")
    errors = [np.std(model.predict(X[301:]) - y[301:]) for model in (under, over)]
    assert errors[1] < 1.1 * errors[0]


@pytest.mark.parametrize(("folds", "budget"), [(2, 16e6), (3, 8e6)], ids=["together", "in turn"])
def test_keeps_to_the_budget(folds, budget):
    X, y, _ = sample(1200, targets=1)
    model = KernelRidgeCV([0.03, 0.3], kernel=RBF, cv=folds, max_memory=budget, solver="iterative")
    model.fit(X, y)  # compiles
    tracemalloc.start()
    try:
        model.fit(X, y)
        assert tracemalloc.get_traced_memory()[1] < budget
    finally:
        tracemalloc.stop()
    assert model.cv_results_["kind"][model.cv_results_["chosen"]] == "bounded"


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("when", ["sketching", "iterating"])
def test_folds_that_turn_to_a_factorisation_enclose_every_score(when, intercept, monkeypatch):
    def too_slow(solver, B, *_):
        solver.too_slow = True
        return np.zeros(B.shape)

    monkeypatch.setattr(search, "decomposes", lambda *_: False)
    monkeypatch.setattr(IterativePlan, "loses_to", lambda *_, growing: when == "sketching")
    monkeypatch.setattr(IterativeSolver, "solve", too_slow)
    X, y, w = sample(240)
    splits = list(KFold(3).split(X))
    exact = refits(RBF(X), y, w, splits, intercept)
    model = KernelRidgeCV(ALPHAS, kernel=RBF, cv=splits, fit_intercept=intercept).fit(X, y, w)
    assert_encloses(model, exact)
    assert model.alpha_ == ALPHAS[exact.mean(axis=1).argmin()]
    assert set(model.cv_results_["kind"][-len(ALPHAS) :]) == {"bounded"}
