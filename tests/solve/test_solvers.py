"""The solvers, their budget and their manners."""

import gc
import signal
import threading
import time
import tracemalloc
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from tests import oracle
from trueridge import KernelRidge, kernels
from trueridge._approximate.pivots import Pivoting
from trueridge._estimators import progress
from trueridge._factors.projection import Projection
from trueridge._products.devices import open_cpu
from trueridge._products.fused.compiler import Sweep
from trueridge._products.precision import Precision
from trueridge._solve import plan
from trueridge._solve.costs import CostModel
from trueridge._solve.krylov import Krylov
from trueridge._solve.settings import Progress
from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool
from trueridge.kernels._gram import Gram


def sample(rows, features=4, targets=1):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features))
    return X, np.sin(X @ rng.normal(size=(features, targets))) + 0.1 * rng.normal(size=(rows, 1))


@contextmanager
def traced():
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("solver", ["direct", "iterative"])
@pytest.mark.parametrize("alphas", [1, 3, 40])
def test_many_targets_and_alphas(solver, alphas):
    X, Y = sample(300, targets=40)
    kernel = kernels.Matern()
    alpha = np.resize(np.logspace(-3, 1, alphas), 40)
    weights = 1 + np.arange(300) % 3
    model = KernelRidge(alpha, kernel=kernel, solver=solver, fit_intercept=True).fit(X, Y, weights)
    K = kernel(X)
    exact = [oracle.dense_predictions(K, K, Y[:, j], alpha[j], weights, True) for j in range(40)]
    assert np.all(np.abs(model.predict(X) - np.transpose(exact)) <= model.error_bound(X) + 1e-12)


@pytest.mark.parametrize("capacity", [6, 200])
def test_krylov_solves_several_shifts_on_a_hyperplane(capacity):
    rng = np.random.default_rng(0)
    A = np.cov(rng.normal(size=(80, 60)))
    right = rng.normal(size=(80, 2))
    normal = np.full(80, 80**-0.5)
    alpha = np.array([0.1, 2.0])
    project = Projection(normal[:, None])
    krylov = Krylov(
        lambda V: A @ V, lambda alpha: lambda V: V, project, (capacity, 80), WorkerPool(1)
    )
    krylov.start(right, alpha)
    sizes = []
    while len(sizes) < 150 and krylov.step(np.arange(2)):
        sizes.append(np.linalg.norm(krylov.residual))
    assert np.all(np.diff(sizes) <= 1e-12)
    residual = right - A @ krylov.solution - alpha * krylov.solution
    np.testing.assert_allclose(residual - residual.mean(axis=0), 0, atol=1e-7)
    np.testing.assert_allclose(normal @ krylov.solution, 0, atol=1e-12)


def test_an_extrapolation_gains_nearly_what_a_step_would_with_no_product():
    rng = np.random.default_rng(0)
    values = rng.uniform(0, 2, (2000, 1))
    right = rng.normal(size=(2000, 1))
    multiply = mock.Mock(side_effect=lambda V: values * V)
    krylov = Krylov(
        multiply,
        lambda alpha: lambda V: V,
        Projection(np.empty((2000, 0))),
        (20, 2000),
        WorkerPool(1),
    )
    krylov.start(right, np.ones(1))
    assert krylov.expected_reduction == np.inf
    for _ in range(6):
        krylov.step(np.arange(1))
    before = np.linalg.norm(krylov.residual)
    promised = krylov.expected_reduction
    krylov.extrapolate()
    assert multiply.call_count == 6
    assert np.linalg.norm(right - (values + 1) * krylov.solution) / before < promised < 0.4


def test_neighbours_cut_the_iterations_of_a_rough_kernel():
    X, y = sample(3000, 2)

    def iterations(neighbours_cost):
        with mock.patch.object(CostModel, "neighbours", return_value=neighbours_cost):
            model = KernelRidge(0.001, kernel=kernels.Matern(1.0, 0.5), solver="iterative")
            return model.fit(X, y).n_iter_

    assert iterations(0) < 0.6 * iterations(np.inf)


def test_single_precision_gives_way_to_double_when_it_stalls(monkeypatch):
    X, y = sample(600, 2)
    plans = []
    iterative = plan.Planner.iterative

    def recorded(*arguments, **options):
        plans.append(iterative(*arguments, **options))
        return plans[-1]

    monkeypatch.setattr(plan, "SINGLE_CONDITION", np.inf)
    monkeypatch.setattr(plan.Planner, "iterative", recorded)
    model = KernelRidge(1e-7, kernel="rbf", solver="iterative", tol=0.01).fit(X, y)
    assert [each.factor for each in plans] == [Precision.SINGLE, Precision.DOUBLE]
    assert model.certificate_.status == "certified"


def test_the_same_seed_gives_the_same_model():
    X, y = sample(2500)
    models = [KernelRidge(0.1, kernel="rbf", solver="iterative", n_jobs=3) for _ in range(2)]
    np.testing.assert_array_equal(*(model.fit(X, y).dual_coef_ for model in models))


@pytest.mark.parametrize(
    ("kernel", "features", "megabytes"),
    [
        ("rbf", 4, 50),
        ("matern", 4, 10),
        (kernels.Matern(30.0, 0.5), 2, 12),
        ("rbf", 100, 50),
        ("linear", 100, 3),
        ("precomputed", 4, 20),
    ],
)
def test_fit_and_predict_keep_to_the_budget(kernel, features, megabytes):
    X, y = sample(2500 if kernel == "precomputed" else 5000, features)
    X = kernels.RBF()(X) if kernel == "precomputed" else X
    alpha = 1.0 if isinstance(kernel, str) else 0.01  # which takes the sparse factor
    model = KernelRidge(alpha, kernel=kernel, max_memory=f"{megabytes}MB", n_jobs=2)
    KernelRidge(kernel="rbf").fit(X[:300, :4], y[:300])  # so that imports do not count
    with traced():
        model.fit(X, y).predict(X)
        model.error_bound(X)
        assert tracemalloc.get_traced_memory()[1] <= megabytes * 10**6
    assert model.certificate_.status == "certified"


def test_the_budget_that_a_refusal_names_is_enough():
    X, y = sample(3000, 2)
    model = KernelRidge(0.1, kernel="rbf", max_memory="100kB", n_jobs=1)
    with pytest.raises(MemoryError) as refusal:
        model.fit(X, y)
    needed = int(str(refusal.value).split("needs ")[1].split()[0].replace(",", ""))
    assert model.set_params(max_memory=needed).fit(X, y).certificate_.status == "certified"
    assert model.n_iter_ < 40  # so there was room for a sketch


def test_refits_leave_nothing_for_the_garbage_collector():
    X, y = sample(1600)
    model = KernelRidge(kernel="rbf", solver="iterative")
    held = []
    gc.disable()
    try:
        with traced():
            for _ in range(10):
                model.fit(X, y)
                held.append(tracemalloc.get_traced_memory()[0])
    finally:
        gc.enable()
    assert held[-1] - held[1] < 200_000


def test_a_dense_solve_that_cannot_fit_is_refused_with_its_bytes():
    X, y = sample(5000)
    for parameters in ({"solver": "direct", "kernel": "rbf"}, {"kernel": "sigmoid"}):
        with pytest.raises(MemoryError, match=r"needs 2\d\d,\d{3},\d{3} bytes"):
            KernelRidge(max_memory="50MB", **parameters).fit(X, y)
    with pytest.raises(MemoryError, match="32-bit"):
        KernelRidge(kernel="rbf", solver="direct", max_memory="1TB").fit(*sample(46_341))


def test_more_rows_than_32_bit_offsets_allow():
    X = np.linspace(0, 5000, 47_000)[:, None]
    y = np.sin(X[:, 0])
    kernel = kernels.RBF(5.0)
    model = KernelRidge(kernel=kernel).fit(X, y)
    assert model.certificate_.status == "certified"
    # The last rows feel nothing of those more than a few hundred away.
    near = X[-1000:]
    exact = oracle.dense_predictions(kernel(near), kernel(X[-50:], near), y[-1000:], 1.0)
    assert np.all(np.abs(model.predict(X[-50:]) - exact) <= model.error_bound(X[-50:]))


def test_the_sketch_stops_at_the_rank_of_the_matrix():
    X = sample(5)[0].repeat(60, axis=0)
    with open_cpu(Resources(1, 10**8)) as cpu:
        gram = Gram.of(kernels.RBF(), X)
        scale = np.ones(300)
        for precision in (Precision.SINGLE, Precision.DOUBLE):
            factor = cpu.factor(gram, precision, scale)
            block = cpu.product(gram, precision).block
            pivoting = Pivoting(factor, block, scale, precision, np.random.default_rng(0))
            while pivoting.grow(20, 20):
                pass
            assert sorted(pivoting.pivots // 60) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("call", [2, 9, 20])
def test_an_interrupt_leaves_no_thread_and_no_limit_behind(call):
    calls = []
    original = Sweep._run

    def interrupting(*arguments):
        if threading.current_thread() is threading.main_thread():
            calls.append(None)
            if len(calls) == call:
                signal.raise_signal(signal.SIGINT)
        original(*arguments)

    model = KernelRidge(0.01, kernel="laplacian", solver="iterative", n_jobs=3, verbose=True)
    before = set(threading.enumerate()), threadpool_info()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with mock.patch.object(Sweep, "_run", interrupting), pytest.raises(KeyboardInterrupt):
        model.fit(*sample(4000))
    signal.signal(signal.SIGINT, handler)
    assert set(threading.enumerate()) <= before[0]
    assert threadpool_info() == before[1]
    assert not hasattr(model, "certificate_")


def test_an_interrupt_during_the_start_of_a_thread_leaves_none_behind():
    before = set(threading.enumerate())
    begin = threading.Thread._bootstrap_inner

    def late(thread):
        time.sleep(0.02)
        begin(thread)

    with (
        mock.patch.object(threading.Thread, "_bootstrap_inner", late),
        mock.patch.object(threading.Event, "wait", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
        WorkerPool(2) as workers,
    ):
        workers.run(abs, [1, 2])
    assert set(threading.enumerate()) <= before


def test_progress_shows_times_and_the_bound_only_when_wanted(capsys):
    X, y = sample(300)
    KernelRidge(kernel="rbf", solver="iterative").fit(X, y)
    assert capsys.readouterr() == ("", "")
    KernelRidge(kernel="rbf", solver="iterative", verbose=True).fit(X, y)
    out, shown = capsys.readouterr()
    assert out == ""
    assert all(word in shown for word in ("elapsed", "left", "tolerance"))


def test_the_time_left_follows_the_share_done():
    with mock.patch("time.monotonic", side_effect=[0, 30, 40]):
        display = progress._Display()
        display.observe(Progress("solving", 3, 120.0, 0.25))
        line = display.line()
    assert "iteration 3 · 0:00:40 elapsed · about 0:01:20 left · bound 120 × tolerance" in line
