"""The Dask device, on real workers."""

import gc
import logging
import os
import pickle
import sys
import time
import tracemalloc
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, Status
from scipy import sparse

from tests.oracle import dense_predictions
from tests.products.conformance import Conformance
from trueridge import (
    AutoKernelRidge,
    KernelRidge,
    KernelRidgeClassifier,
    KernelRidgeClassifierCV,
    KernelRidgeCV,
    kernels,
)
from trueridge._local import growth
from trueridge._products.dask import tasks, worker
from trueridge._products.dask.device import Cluster
from trueridge._products.dask.parts import Part, add_parts
from trueridge._products.devices import open_cpu, open_device
from trueridge._products.enclosure import Enclosure
from trueridge._products.interfaces import UnavailableError, Whitening
from trueridge._products.precision import Precision, Storage
from trueridge._proof.problem import Problem
from trueridge._proof.trend import Trend
from trueridge._solve.fit import fit
from trueridge._solve.settings import Settings
from trueridge._system.resources import Resources
from trueridge.kernels._custom import Precomputed
from trueridge.kernels._gram import Gram

rng = np.random.default_rng(0)
X = rng.normal(size=(1000, 4))
y = np.sin(X[:, 0]) + 0.1 * rng.normal(size=len(X))
RBF = kernels.RBF()
ROUGH = kernels.Matern(nu=0.5)
RESOURCES = Resources(1, 10**8)


@contextmanager
def local_cluster(workers, idle_timeout=None, **options):
    # Even without a dashboard a scheduler serves HTTP, so each needs a port of its own.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options["scheduler_kwargs"] = scheduler | {"idle_timeout": idle_timeout}
    options |= {"host": "127.0.0.1", "silence_logs": logging.CRITICAL}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def threaded_cluster(workers, **options):
    """Start a cluster for one test. Workers in this process are quick to start."""
    options |= {"processes": False, "protocol": "tcp"}
    with local_cluster(workers, **options) as client, client.as_current():
        yield client


@pytest.fixture(scope="module")
def running():
    with local_cluster(2, memory_limit="2GB") as client:
        yield client


@pytest.fixture
def client(running):
    """Give the client, and afterwards check that nothing is left on its cluster."""
    with running.as_current():
        yield running
    until(lambda: not running.cluster.scheduler.tasks)
    until(lambda: not any(running.run(leftovers).values()))


def leftovers(dask_worker):
    names = {"Pinned", "PartialCholesky", "FusedMatrix", "Gram", "PrecomputedGram", "Cpu"}
    return len(dask_worker.data) + sum(type(x).__name__ in names for x in gc.get_objects())


def until(condition):
    """Wait for the cluster. The limit only turns a hang into a failure."""
    deadline = time.monotonic() + 15
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def ridge(**changes):
    options = {"alpha": 0.01, "kernel": RBF, "solver": "iterative", "backend": "dask"}
    return KernelRidge(**options | changes)


def assert_exact(predictions, bound, kernel=RBF):
    K = kernel(X)
    assert np.all(np.abs(predictions - dense_predictions(K, K, y, 0.01)) <= bound + 1e-10)


def fit_and_check(observer, kernel=RBF):
    problem = Problem(y[:, None], np.ones(len(y)), np.array([0.01]), Trend(constant=False))
    with open_device("dask", RESOURCES) as device:
        solution = fit(kernel, X, problem, Settings(solver="iterative", observer=observer), device)
        assert solution.certificate.status == "certified"
        assert_exact(solution.model.predict(X, device)[:, 0], solution.certificate.bound, kernel)


def at_iterations(actions):
    """Return an observer that takes each action once, and removes it from the dictionary."""
    return lambda now: now.stage == "solving" and actions.pop(now.iteration, lambda: None)()


def extend(factor, gram, pivots):
    known = factor.rows(pivots)
    lower = np.linalg.cholesky(gram.block(pivots, pivots) - known @ known.T)
    factor.extend(pivots, known, np.linalg.inv(lower))


class TestCluster(Conformance):
    @pytest.fixture
    def device(self, running):
        with running.as_current(), open_device("dask", RESOURCES) as opened:
            yield opened


def test_a_fit_is_exact_and_repeatable(client, monkeypatch):
    first = ridge().fit(X, y)
    monkeypatch.setattr(tasks, "GATHERED", 1)
    np.testing.assert_array_equal(first.dual_coef_, ridge().fit(X, y).dual_coef_)
    assert first.certificate_.status == "certified"
    assert_exact(first.predict(X), first.error_bound(X))


def part(i, count, resources=RESOURCES, processor="cpu"):
    high, low, error = np.reshape([2.0 ** (-60 * i), 0.0, 3.0 - i], (3, 1, 1))
    return Part(np.s_[i::count], resources, Enclosure(high, low, error, processor))


def test_parts_add_without_rounding_and_keep_the_largest_error():
    found = add_parts([part(0, 2), part(1, 2)], (1, 1))
    assert (found.high, found.low, found.error) == (1.0, 2.0**-60, 3.0)


@pytest.mark.parametrize(
    "parts",
    [
        [],
        [part(0, 2)],
        [part(0, 2), part(0, 2)],
        [part(0, 2), part(1, 2), part(1, 2)],
        [part(0, 2), part(1, 3)],
        [part(0, 2), part(1, 2, Resources(2, 10**8))],
        [part(0, 2), part(1, 2, processor="gpu")],
        [replace(part(0, 1), partition=None)] * 2,
    ],
)
def test_parts_that_do_not_make_one_product_are_refused(parts):
    with pytest.raises(RuntimeError, match="do not make up one product"):
        add_parts(parts, (1, 1))


@pytest.mark.parametrize("count", [3, 7])
def test_any_number_of_parts_make_the_whole(count):
    gram = Gram.of(RBF, X)
    V = y[:, None]
    with open_cpu(RESOURCES) as cpu:
        devices = [replace(cpu, partition=np.s_[i::count]) for i in range(count)]
        found = add_parts([worker.enclose(d, d.encloser(gram), V, 0.0) for d in devices], V.shape)
    np.testing.assert_allclose(found.high, RBF(X) @ V, atol=1e-11)


@pytest.fixture
def traffic(client):
    """Give a function that returns the bytes that the workers have been sent since it last did."""
    sizes = []
    scatter = client.scatter
    submit = client.submit

    def counted(function):
        def send(*arguments, **options):
            sizes.append(len(pickle.dumps(arguments)))
            return function(*arguments, **options)

        return send

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "scatter", counted(scatter))
        patch.setattr(client, "submit", counted(submit))
        yield lambda: sum(sizes.pop() for _ in range(len(sizes)))


def test_rows_travel_once_and_then_only_vectors(traffic):
    wide = rng.normal(size=(1000, 300))
    V = rng.normal(size=(1000, 4))
    with open_device("dask", RESOURCES) as device:
        gram = Gram.of(RBF, wide)
        stored = device.store(gram, Storage.DOUBLE)
        product = device.product(stored, Precision.DOUBLE)
        encloser = device.encloser(gram)
        product.apply(V), encloser.enclose(V, np.inf)
        extend(device.factor(stored, Precision.DOUBLE, np.ones(1000)), gram, np.arange(3))
        assert 2 * wide.nbytes < traffic() < 2.2 * wide.nbytes
        product.apply(V)
        assert traffic() < 2.2 * V.nbytes


def test_a_precomputed_matrix_travels_once_for_all_folds(traffic):
    K = RBF(X)
    with open_device("dask", RESOURCES) as device:
        for matrix, rows in (K, np.arange(700)), (K, np.arange(999, 200, -1)):
            gram = Gram.of(Precomputed(), matrix).take(rows)
            found = device.product(gram, Precision.DOUBLE).apply(X[rows])
            np.testing.assert_allclose(found, K[np.ix_(rows, rows)] @ X[rows], atol=1e-11)
        assert 2 * K.nbytes < traffic() < 2.1 * K.nbytes
        other = device.product(Gram.of(Precomputed(), 2 * K), Precision.DOUBLE)
        np.testing.assert_allclose(other.apply(X), 2 * K @ X, atol=1e-11)


def test_sparse_rows_are_scattered_and_fitted(client, monkeypatch):
    monkeypatch.setattr(tasks, "LARGEST_INLINE", 1000)
    rows = sparse.random_array((300, 2000), density=0.002, rng=0).tocsr()
    kernel = kernels.RBF(0.3)
    model = ridge(kernel=kernel).fit(rows, y[:300])
    K = kernel(rows.toarray())
    error = np.abs(model.predict(rows) - dense_predictions(K, K, y[:300], 0.01))
    assert np.all(error <= model.error_bound(rows) + 1e-10)


def test_large_arguments_bring_no_warning(client):
    V = rng.normal(size=(100, 14_000))  # Dask warns of a task above 10 MB
    with open_device("dask", RESOURCES) as device:
        found = device.product(Gram.of(RBF, X[:100]), Precision.DOUBLE).apply(V)
    np.testing.assert_allclose(found, RBF(X[:100]) @ V, atol=1e-11)


def test_the_client_never_holds_the_sketch(client):
    gram = Gram.of(RBF, rng.normal(size=(20_000, 12)))
    with open_device("dask", RESOURCES) as device:
        factor = device.factor(gram, Precision.DOUBLE, np.ones(gram.size))
        tracemalloc.start()
        try:
            for pivots in np.arange(0, gram.size, 100).reshape(2, -1):
                extend(factor, gram, pivots)
            factor.whiten(0.1, Whitening.SCALAR).project(gram.centres[:, :1])
            most = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert most < 0.25 * 8 * gram.size * factor.rank


def test_budgets_are_half_of_a_workers_limit_or_else_the_users(client):
    gram = Gram.of(RBF, X)
    for resources, budget in (Resources(1, 10**7, explicit=False), 10**9), (RESOURCES, 10**8):
        with open_device("dask", resources) as device:
            found = device.capabilities(gram)
        assert 0.7 * budget < found.memory.free < budget
        assert (found.memory.places, found.speedup) == (2, 2.0)
    with open_device("dask", Resources(1, 10**5)) as device:  # noqa: SIM117
        with pytest.raises(MemoryError, match="A Dask worker's copy of 1,000 rows"):
            device.capabilities(gram)


def test_dask_arrays_and_classes(client):
    lazy = da.from_array(X[:300], chunks=100)
    unsized = lazy[lazy[:, 1] > 0]
    classifier = KernelRidgeClassifier(kernel="rbf", backend="dask")
    assert classifier.fit(unsized, unsized[:, 0] > 0).score(X, X[:, 0] > 0) > 0.9


def test_tuning_iterates_on_the_workers(client, monkeypatch):
    made = []
    factor = Cluster.factor
    monkeypatch.setattr(Cluster, "factor", lambda *a: made.append(a[1].size) or factor(*a))
    options = {"gammas": [0.1], "alphas": [0.1], "scaling": "none", "solver": "iterative"}
    options["cv"] = [(np.arange(300), np.arange(300, 400))]
    there, here = (
        KernelRidgeCV(backend=name, **options).fit(X[:400], y[:400]) for name in ("dask", "cpu")
    )
    assert 300 in made
    assert there.cv_mse_ == pytest.approx(here.cv_mse_, rel=0.05)


def test_an_error_on_a_worker_is_raised_as_it_is(client):
    home = os.getpid()

    def kernel(x, z):
        if os.getpid() != home:
            raise OSError("only on a worker")
        return float(x @ z)

    with pytest.raises(OSError, match="only on a worker"):
        KernelRidge(kernel=kernel, backend="dask").fit(X[:20], y[:20])


def test_a_kernel_that_the_workers_cannot_import_is_named(client, monkeypatch):
    monkeypatch.setitem(sys.modules, "client_only", module := ModuleType("client_only"))
    exec("def kernel(x, z): return float(x @ z)", vars(module))
    with pytest.raises(ModuleNotFoundError, match="client_only"):
        KernelRidge(kernel=module.kernel, backend="dask").fit(X[:20], y[:20])


def test_an_interrupted_fit_leaves_nothing(client):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_and_check(at_iterations({1: interrupt}))


def test_workers_with_another_version_are_refused(client, monkeypatch):
    home = os.getpid()
    monkeypatch.setattr(tasks, "version", lambda name: "2.0" if os.getpid() == home else "1.0")
    with pytest.raises(UnavailableError, match=r"has trueridge 1\.0, but the client has 2\.0"):
        ridge().fit(X, y)


def test_spilling_loses_nothing(client):
    def spill(dask_worker):
        while dask_worker.data.fast:
            assert dask_worker.data.evict() >= 0  # it is -1 if a result cannot be pickled
        return len(dask_worker.data.slow)

    def observe(progress):
        if progress.stage == "solving":
            assert all(client.run(spill).values())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tasks, "ATTEMPTS", 1)
        fit_and_check(observe)


def test_fits_inside_tasks_that_fill_every_thread(client):
    with joblib.parallel_config(backend="dask", client=client):
        fits = (joblib.delayed(ridge().fit)(X, y) for _ in range(3))
        models = joblib.Parallel(n_jobs=2, batch_size=1, timeout=60)(fits)
    for model in models:
        assert_exact(model.predict(X), model.error_bound(X))


def test_a_fit_survives_a_killed_worker_and_uses_a_new_one(client):
    victim = min(client.nthreads())

    def doom():
        # The worker dies unannounced, inside its next task. Its nanny starts another.
        worker.blas_threads = lambda threads: psutil.Process().kill()

    def all_take_part():
        held = client.has_what()
        assert victim not in held
        assert [any("product" in key for key in keys) for keys in held.values()] == [True, True]

    actions = {
        1: lambda: client.run(doom, workers=[victim]),
        3: lambda: client.wait_for_workers(2),
        5: all_take_part,
    }
    fit_and_check(at_iterations(actions), ROUGH)
    assert not actions


def test_workers_may_retire_until_none_can_take_the_work(monkeypatch):
    monkeypatch.setattr(tasks, "PATIENCE", 0.0)
    gram = Gram.of(kernels.RBF(3.0), X)
    V = y[:, None]
    with threaded_cluster(2) as client, open_device("dask", Resources(1, 2 * 10**6)) as device:
        factor = device.factor(gram, Precision.DOUBLE, np.ones(len(X)))
        extend(factor, gram, np.arange(0, len(X), 4))
        product = device.product(device.store(gram, Storage.DOUBLE), Precision.DOUBLE)
        before = product.apply(V)
        assert client.retire_workers([min(client.nthreads())])
        np.testing.assert_allclose(product.apply(V), before, atol=1e-12)
        with pytest.raises(UnavailableError, match="cannot hold the sketch"):
            factor.screening(0.1)
        for each in client.cluster.workers.values():
            client.cluster.sync(each.close)
        until(lambda: not client.nthreads())
        with pytest.raises(UnavailableError, match=r"\AThe Dask cluster has no workers[^\n]*\Z"):
            product.apply(V)


def test_the_scheduler_is_not_idle_while_the_client_computes():
    with threaded_cluster(1, idle_timeout="3s"):
        actions = {1: lambda: time.sleep(4.5)}
        fit_and_check(at_iterations(actions))
        assert not actions


def test_an_adaptive_cluster_is_asked_for_a_worker(monkeypatch):
    monkeypatch.setattr(tasks, "PATIENCE", 30.0)
    with threaded_cluster(0) as client:
        client.cluster.adapt(minimum=0, maximum=2, interval="100ms")
        fit_and_check(lambda progress: None)


def test_a_cluster_that_closes_gives_one_line():
    with threaded_cluster(1) as client:  # noqa: SIM117
        with pytest.raises(UnavailableError, match=r"\AThe Dask scheduler cannot be[^\n]*\Z"):
            fit_and_check(at_iterations({1: client.close}))


def test_a_model_predicts_where_there_is_no_cluster(running):
    with running.as_current():
        model = ridge().fit(X, y)
    pickled = pickle.dumps(model)
    assert b"distributed" not in pickled
    with pytest.warns(UserWarning, match="Predicting on the CPU"):
        predictions = pickle.loads(pickled).predict(X)
    assert_exact(predictions, model.error_bound(X))


def test_without_a_client_the_error_shows_how_to_start_one():
    with pytest.raises(UnavailableError, match=r"client = Client\(\)"):
        ridge().fit(X, y)


def test_a_paused_worker_is_left_out():
    with threaded_cluster(2, memory_limit=0) as client:
        paused = client.cluster.workers[0]
        paused.loop.add_callback(setattr, paused, "status", Status.paused)
        model = KernelRidge(0.1, kernel="rbf", solver="iterative", backend="dask").fit(X, y)
        assert paused.status is Status.paused
    assert model.certificate_.status == "certified"


@pytest.mark.parametrize("kind", [KernelRidgeCV, KernelRidgeClassifierCV, AutoKernelRidge])
def test_all_that_describes_the_rows_is_computed_together(kind):
    computed = []

    def shuffled():
        computed.append(np.random.default_rng(len(computed)).permutation(X[:60]))
        return computed[-1]

    table = da.from_delayed(dask.delayed(shuffled)(), (60, 4), float)
    target = da.sign(table[:, 0])
    weights = 1 + table[:, 1] ** 2
    with dask.config.set(scheduler="synchronous"):
        model = kind().fit(table[:, :1], target, weights, groups=da.floor(4 * table[:, 2]))
        assert model.score(table[:, :1], target, weights) > 0.7
    assert len(computed) == 2


def test_a_merge_stays_paired_or_is_refused():
    keys = np.arange(400)
    left = dd.from_pandas(pd.DataFrame({"key": keys, "x": keys / 400}), 4)
    right = dd.from_pandas(pd.DataFrame({"key": keys[::-1], "y": keys[::-1] / 200}), 3)
    table = left.merge(right, on="key", shuffle_method="disk", broadcast=False)
    with dask.config.set(scheduler="threads"):
        assert KernelRidge(1e-9).fit(table[["x"]], table.y).coef_ == pytest.approx([2])
        with pytest.raises(ValueError, match="would not stay paired"):
            KernelRidge().fit(table[["x"]].to_dask_array(), table.y.to_dask_array())


def test_cells_are_tasks_that_survive_a_lost_worker_and_give_the_same_model(client, monkeypatch):
    monkeypatch.setattr(growth, "SMALLEST_CELL", 100)
    monkeypatch.setattr(growth, "MOST_TREES", 2)
    monkeypatch.setattr(growth, "MOST_STAGES", 1)
    monkeypatch.setattr(growth, "DOUBLING_GAIN", np.inf)
    sent = []
    each = Cluster.each

    def doom():
        worker.blas_threads = lambda threads: psutil.Process().kill()

    def watched(cluster, job, count):
        if not sent:
            client.run(doom, workers=[min(client.nthreads())])
        sent.extend(len(job(i).points) for i in range(count))
        return each(cluster, job, count)

    monkeypatch.setattr(Cluster, "each", watched)
    client.wait_for_workers(2)
    before = set(client.nthreads())
    models = [AutoKernelRidge(method="local", backend=x).fit(X, y) for x in ("dask", "cpu")]
    np.testing.assert_array_equal(*(model.predict(X) for model in models))
    assert set(sent) == {100, 200}
    client.wait_for_workers(2)
    assert set(client.nthreads()) != before
