"""Fits through the far field and the sparse factor, against dense solves."""

import tracemalloc
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import trueridge
from tests import oracle
from tests.products.far import layouts
from trueridge import KernelRidge
from trueridge._products.enclosure import KernelEncloser
from trueridge._products.far import scope
from trueridge._products.far.field import Field
from trueridge._products.far.matrix import FarMatrix
from trueridge._products.fused import product
from trueridge._products.lowrank.vecchia import Vecchia
from trueridge._proof.problem import ProofError
from trueridge._solve import plan, survey
from trueridge._solve.sketch import Sketch
from trueridge.kernels import RBF, Constant, Matern

N = 1600
ROUGH = Matern(30.0, 0.5)


@pytest.fixture
def calls(monkeypatch):
    """Count the calls that show which way a fit went."""
    counts = Counter()

    def watch(owner, name, label):
        original = getattr(owner, name)

        def counted(*given, **named):
            counts[label] += 1
            return original(*given, **named)

        monkeypatch.setattr(owner, name, counted)

    watch(FarMatrix, "apply", "far product")
    watch(Field, "multiply_and_bound", "far proof")
    watch(KernelEncloser, "enclose", "direct proof")
    watch(product.FusedMatrix, "_sums", "direct product")
    watch(Vecchia, "preconditioner", "sparse factor")
    watch(Sketch, "grow", "sketch")
    return counts


@pytest.fixture
def small(monkeypatch):
    """Let the far field and the sparse factor serve problems that a dense solve can check."""
    for shapes in (scope.QUICK, scope.PROVEN):
        for d, shape in shapes.items():
            monkeypatch.setitem(shapes, d, replace(shape, leaf=40, break_even=200))
    monkeypatch.setattr(survey, "rank", lambda gram, *_: gram.size)


def targets(X):
    U = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    return np.sin(9 * U[:, 0]) * np.cos(5 * U[:, -1]) + np.random.default_rng(0).normal(
        0, 0.1, len(X)
    )


def around(X):
    """Return training rows, points between them, and points outside."""
    return np.vstack([X[:150], (X[:150] + X[-150:]) / 2, X[:100] + np.ptp(X, axis=0) * [[0.7]]])


def fitted(kernel, X, y, alpha=0.1, sample_weight=None, **parameters):
    model = KernelRidge(alpha, kernel=kernel, solver="iterative", n_jobs=1, **parameters)
    return model.fit(X, y, sample_weight)


def assert_within_bound(model, Z, exact):
    assert model.certificate_.status == "certified"
    assert np.all(np.abs(model.predict(Z) - exact) <= model.error_bound(Z))


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize(
    ("kernel", "X"),
    [
        (Matern(1e4, 0.5), layouts.uniform(N, 1) + 1.7e9),
        (RBF([200.0, 30.0]), layouts.lattice(N, 2)),
        (Matern(100.0), layouts.lines(N, 2)),
        (ROUGH.on([0, 1]), np.c_[layouts.repeats(N, 2), np.arange(N)]),
        (2.0 * ROUGH.on([0]) + RBF(100.0).on([1]) + Constant(1.0), layouts.uniform(N, 2)),
    ],
    ids=["times", "lattice", "lines", "repeats", "sum"],
)
def test_a_fit_is_within_its_bound_of_a_dense_solve(kernel, X, calls):
    y = targets(X)
    Z = around(X)
    model = fitted(kernel, X, y)
    assert set(calls) == {"far product", "far proof", "sparse factor"}
    calls.clear()
    assert_within_bound(model, Z, oracle.dense_predictions(kernel(X), kernel(Z, X), y, 0.1))
    assert calls["far proof"]


@pytest.mark.usefixtures("small")
def test_a_fit_on_the_sphere(calls, monkeypatch):
    for shapes in (scope.QUICK, scope.PROVEN):
        monkeypatch.setitem(shapes, 3, replace(shapes[3], highest_degree=9))
    X = layouts.globe(N)
    kernel = Matern(400.0, 0.5).on_sphere()
    y = targets(X)
    Z = layouts.globe(400) * 0.9
    model = fitted(kernel, X, y, 1.0, tol=0.02)
    assert set(calls) == {"far product", "far proof", "sparse factor"}
    assert_within_bound(model, Z, oracle.dense_predictions(kernel(X), kernel(Z, X), y, 1.0))


@pytest.mark.usefixtures("small")
def test_weights_an_intercept_and_several_targets(calls, tmp_path):
    X = layouts.uniform(N, 2)
    weights = np.random.default_rng(0).uniform(0.2, 5, N)
    Y = np.column_stack([targets(X) + 100, 1e-6 * targets(X[::-1]), np.zeros(N)])
    weights[:20] = 0.0
    alphas = np.array([0.1, 3.0, 1.0])
    Z = around(X)
    model = fitted(ROUGH, X, Y, alphas, weights, fit_intercept=True)
    assert set(calls) == {"far product", "far proof", "sparse factor"}
    K = ROUGH(X[20:])
    cross = ROUGH(Z, X[20:])
    exact = [
        oracle.dense_predictions(K, cross, y, alpha, weights[20:], intercept=True)
        for y, alpha in zip(Y[20:].T, alphas, strict=True)
    ]
    assert_within_bound(model, Z, np.transpose(exact))

    trueridge.save(model, tmp_path / "map.model")
    calls.clear()
    loaded = trueridge.load(tmp_path / "map.model")
    assert np.array_equal(loaded.predict(Z), model.predict(Z))
    assert np.array_equal(loaded.error_bound(Z), model.error_bound(Z))
    assert calls["far proof"] == 2


@pytest.mark.usefixtures("small")
def test_the_bound_pays_for_what_predict_may_spend(monkeypatch, tmp_path):
    X = layouts.uniform(N, 1)
    model = fitted(ROUGH, X, targets(X))
    Z = np.vstack([around(X), [[1e30], [-50.0]]])
    dual = model._fitted.predictor
    error = np.abs(model.predict(Z) - ROUGH(Z, X) @ model.dual_coef_).max()
    assert 1e-4 * dual.allowance < error <= dual.allowance <= dual.bound.offset

    # Where the far field cannot prove that it is within the allowance, it is not used.
    enclose = FarMatrix.enclose

    def spoilt(*given):
        found = enclose(*given)
        found.high[:9] += 1.0
        found.error[:9] += 1.0
        return found

    monkeypatch.setattr(FarMatrix, "enclose", spoilt)
    assert np.abs(model.predict(Z) - ROUGH(Z, X) @ model.dual_coef_).max() <= dual.allowance

    too_much = replace(dual, allowance=2 * dual.bound.offset)
    model._adopt(replace(model._fitted, solution=replace(model._fitted.solution, model=too_much)))
    with pytest.raises(ValueError, match="allowance must be at most the offset"):
        trueridge.save(model, tmp_path / "map.model")


@pytest.mark.usefixtures("small")
def test_a_remote_query_stays_out_of_the_tree(monkeypatch):
    X = layouts.uniform(N, 1)
    model = fitted(ROUGH, X, targets(X))
    sizes = []
    enclose = FarMatrix.enclose
    monkeypatch.setattr(FarMatrix, "enclose", lambda m, *a: sizes.append(m.size) or enclose(m, *a))
    assert abs(model.predict(np.vstack([X, [[1e30]]]))[-1]) < 1e-40
    assert sizes == [2 * N]


@pytest.mark.usefixtures("small")
def test_a_wrong_far_field_is_caught(monkeypatch):
    multiply = Field._multiply
    X = layouts.uniform(N, 1)
    monkeypatch.setattr(Field, "_multiply", lambda *given: multiply(*given) * 1.001)
    with pytest.raises(ProofError):
        fitted(ROUGH, X, targets(X))


@pytest.mark.usefixtures("small")
def test_deviations_enclose_the_exact_ones(calls):
    X = layouts.uniform(N, 2)
    model = fitted(ROUGH, X, targets(X), amplitude=1.0)
    Z = around(X)[::40]
    cross = ROUGH(X, Z)
    exact = np.sqrt(1 - np.sum(cross * np.linalg.solve(ROUGH(X) + 0.1 * np.eye(N), cross), axis=0))
    _, deviation = model.predict(Z, return_std=True)
    assert np.all((exact <= deviation) & (deviation <= 1.1 * exact))
    calls.clear()
    lower, upper = model.std_bounds(Z)
    assert np.all((lower <= exact) & (exact <= upper) & (upper - lower < 0.02))
    assert calls["far proof"]


@pytest.mark.usefixtures("small")
def test_sparse_factors_give_way_to_a_sketch(calls, monkeypatch):
    monkeypatch.setattr(
        plan, "SparsePlan", lambda *given, make=plan.SparsePlan: make(*given[:3], 2)
    )
    X = layouts.uniform(N, 2)
    kernel = RBF(30.0)
    y = targets(X)
    Z = around(X)
    model = fitted(kernel, X, y, sample_weight=np.full(N, 2.0))
    assert calls["sparse factor"] == calls["sketch"] == 1
    assert_within_bound(model, Z, oracle.dense_predictions(kernel(X), kernel(Z, X), y, 0.05))


def test_a_kernel_of_low_rank_gets_a_sketch(calls):
    X = layouts.uniform(16_000, 1)
    assert fitted(RBF(10.0), X, targets(X)).certificate_.status == "certified"
    assert set(calls) == {"far product", "far proof", "sketch"}


def test_the_planner_takes_clusters_in_few_passes_and_within_the_budget(calls):
    X = layouts.clusters(16_500, 2)
    budget = 100e6
    model = KernelRidge(0.01, kernel=Matern(100.0, 0.5), n_jobs=2, max_memory=budget)
    tracemalloc.start()
    try:
        model.fit(X, targets(X)).predict(X + 1e-3)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert set(calls) == {"far product", "far proof", "sparse factor"}
    assert model.certificate_.status == "certified"
    assert model.n_iter_ < 30
    assert peak < budget


@pytest.mark.usefixtures("small")
def test_many_columns_of_which_few_count():
    X = layouts.uniform(N, 40)
    kernel = RBF([30.0, 30.0] + [0.0] * 38)
    y = targets(X)
    Z = around(X)
    exact = oracle.dense_predictions(kernel(X), kernel(Z, X), y, 0.1)
    assert_within_bound(fitted(kernel, X, y), Z, exact)
