"""The Dask back end, on real worker processes."""

import gc
import logging
import os
import pickle
import time
import tracemalloc

import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

from tests.products.conformance import Conformance
from trueridge import KernelRidge, KernelRidgeClassifier, KernelRidgeCV, kernels
from trueridge._products.dask import crew
from trueridge._products.dask.operator import ClusterOperator
from trueridge._products.devices import open_device
from trueridge._products.interfaces import Detail, UnavailableError
from trueridge._products.precision import Precision
from trueridge._proof.problem import Problem
from trueridge._solve.fit import fit
from trueridge._solve.settings import Settings
from trueridge._system.resources import Resources

rng = np.random.default_rng(0)
X = rng.normal(size=(1600, 4))
y = np.sin(X[:, 0]) + 0.1 * rng.normal(size=1600)
RESOURCES = Resources(1, 10**8)


@pytest.fixture(scope="module")
def running():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(running):
    with running.as_current():
        yield running
    until(lambda: not running.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
    until(lambda: not any(running.run(leftovers).values()))


def leftovers(dask_worker):
    names = ("Site", "_Shard", "FusedOperator", "TiledOperator")
    kept = [x for x in gc.get_objects() if type(x).__name__ in names]
    return len(kept) + len(dask_worker.data) + len(dask_worker.state.actors)


def until(condition):
    """Wait for the cluster. The limit only turns a hang into a failure."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def ridge(**changes):
    return KernelRidge(**{"alpha": 0.01, "kernel": "rbf", "solver": "iterative"} | changes)


def assert_exact(predictions, bound, **changes):
    exact = ridge(**changes | {"solver": "direct"}).fit(X, y)
    assert np.all(np.abs(predictions - exact.predict(X)) <= bound + exact.error_bound(X))


class TestCluster(Conformance):
    @pytest.fixture
    def backend(self, running):
        with running.as_current(), open_device("dask", RESOURCES) as opened:
            yield opened


@pytest.mark.parametrize("window", [0, crew.WINDOW])
def test_a_fit_is_exact_and_repeatable(client, monkeypatch, window):
    monkeypatch.setattr(crew, "WINDOW", window)
    first, second = (ridge(backend="dask").fit(X, y) for _ in range(2))
    assert first.certificate_.status == "certified"
    assert_exact(first.predict(X), first.error_bound(X))
    np.testing.assert_array_equal(first.dual_coef_, second.dual_coef_)


@pytest.mark.parametrize("count", [2, 3, 7])
def test_shares_are_even_and_visit_each_pair_once(count):
    rows, seen, loads = rng.normal(size=(64 * 200, 3)), np.zeros((200, 200), int), []
    with open_device("cpu", RESOURCES) as cpu:
        operator = cpu.operator(kernels.RBF(), rows, np.arange(len(rows)))
        for i in range(count):
            operator.divide(np.s_[i::count])
            for patch in operator._patches.own:
                seen[patch] += 1
            loads.append(np.triu(seen).sum() - sum(loads))
    np.testing.assert_array_equal(np.triu(seen), np.triu(np.ones_like(seen)))
    assert max(loads) < 1.1 * np.mean(loads)


def test_rows_travel_once_and_then_only_vectors(client, monkeypatch):
    sent, post = [], crew.Member._post

    def counting(member, message, **options):
        sent.append(len(message))
        post(member, message, **options)

    monkeypatch.setattr(crew.Member, "_post", counting)
    wide = rng.normal(size=(1600, 100))
    with open_device("dask", RESOURCES) as backend:
        for kernel in kernels.Laplacian(), kernels.RBF():
            operator = backend.operator(kernel, wide, np.arange(1600))
        assert 2 * wide.nbytes < sum(sent) < 2.1 * wide.nbytes
        sent.clear()
        operator.product(y[:, None], Precision.SINGLE)
        assert sum(sent) < 2.1 * y.nbytes


def test_the_client_never_holds_the_sketch(client):
    rows, most = rng.normal(size=(20_000, 12)), 0
    with open_device("dask", RESOURCES) as backend:
        operator = backend.operator(kernels.RBF(), rows, np.arange(len(rows)))
        factor = operator.factor(np.ones(len(rows)), Precision.DOUBLE)
        factor.schur(np.arange(2))
        tracemalloc.start()
        try:
            for pivots in np.arange(0, len(rows), 100).reshape(4, -1):
                factor.extend(pivots, np.linalg.inv(np.linalg.cholesky(factor.schur(pivots))))
            factor.whiten(0.1, Detail.SCALAR).project(rows[:, :1])
            most = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert most < 0.25 * 8 * len(rows) * factor.rank


def test_dask_arrays_tuning_and_classes(client):
    lazy = da.from_array(X[:300], chunks=100)
    options = {"gammas": [0.05, 0.2, 3.0], "alphas": [1e-5, 0.1, 100], "cv": 3, "scaling": "none"}
    there = KernelRidgeCV(backend="dask", **options).fit(lazy, da.from_array(y[:300]))
    here = KernelRidgeCV(**options).fit(X[:300], y[:300])
    assert (there.alpha_, there.gamma_) == (here.alpha_, here.gamma_)
    np.testing.assert_allclose(there.predict(lazy), here.predict(X[:300]), atol=1e-8)
    unsized = lazy[lazy[:, 1] > 0]
    classifier = KernelRidgeClassifier(kernel="rbf", backend="dask")
    assert classifier.fit(unsized, unsized[:, 0] > 0).score(X, X[:, 0] > 0) > 0.9


def test_tuning_iterates_on_the_workers(client, monkeypatch):
    made, factor = [], ClusterOperator.factor
    monkeypatch.setattr(ClusterOperator, "factor", lambda *a: made.append(a[0].size) or factor(*a))
    options = {"gammas": [0.1], "alphas": [0.1], "scaling": "none", "solver": "iterative"}
    options["cv"] = [(np.arange(300), np.arange(300, 400))]
    there, here = (
        KernelRidgeCV(backend=name, **options).fit(X[:400], y[:400]) for name in ("dask", "cpu")
    )
    assert 300 in made
    assert there.cv_mse_ == pytest.approx(here.cv_mse_, rel=0.05)


def test_an_error_on_a_worker_is_raised_and_leaves_nothing(client):
    home = os.getpid()

    def kernel(x, z):
        if os.getpid() != home:
            raise OSError("only on a worker")
        return float(x @ z)

    with pytest.raises(OSError, match="only on a worker"):
        KernelRidge(kernel=kernel, backend="dask").fit(X[:20], y[:20])


def test_an_interrupted_fit_leaves_nothing(client):
    def interrupt(progress):
        if progress.iteration == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        observed_fit(interrupt)


def observed_fit(observer, kernel=kernels.RBF()):  # noqa: B008
    problem = Problem(y[:, None], np.ones(len(y)), np.array([0.01]), intercept=False)
    with open_device("dask", RESOURCES) as backend:
        solution = fit(kernel, X, problem, Settings(solver="iterative", observer=observer), backend)
        return solution, solution.model.predict(X, backend)[:, 0]


def test_workers_that_cannot_hold_the_sketch_are_waited_for_and_then_refused(client, monkeypatch):
    monkeypatch.setattr(crew, "PATIENCE", 0.0)
    with open_device("dask", Resources(1, 2 * 10**6)) as backend:
        operator = backend.operator(kernels.RBF(3.0), X, np.arange(len(X)))
        factor = operator.factor(np.ones(len(X)), Precision.DOUBLE)
        pivots = np.arange(0, len(X), 10)
        factor.extend(pivots, np.linalg.inv(np.linalg.cholesky(factor.schur(pivots))))
        monkeypatch.setattr(client, "nthreads", {min(client.nthreads()): 1}.copy)
        with pytest.raises(RuntimeError, match="cannot hold the sketch"):
            factor.screening(0.1)


def test_a_fit_survives_a_killed_worker_and_uses_a_new_one(client):
    original, joined, kernel = set(client.nthreads()), [], kernels.Matern(nu=0.5)

    def meddle(progress):
        if progress.stage == "solving" and progress.iteration == 2:
            # It dies unannounced, inside its next call. Its nanny starts another.
            client.run(doom, workers=[min(original)])
        if progress.stage == "solving" and progress.iteration == 4:
            client.cluster.scale(3)
            client.wait_for_workers(3)
        if progress.stage == "solving" and progress.iteration == 6:
            joined.extend(worker for worker, keys in client.has_what().items() if keys)

    solution, predictions = observed_fit(meddle, kernel)
    assert len(joined) == 3
    assert min(original) not in joined
    assert solution.certificate.status == "certified"
    assert_exact(predictions, solution.certificate.bound, kernel=kernel)


def doom(dask_worker):
    for site in dask_worker.state.actors.values():
        site.run = lambda *_, **__: psutil.Process().kill()


def test_a_model_predicts_where_there_is_no_cluster(running):
    with running.as_current():
        model = ridge(backend="dask").fit(X, y)
    pickled = pickle.dumps(model)
    assert b"distributed" not in pickled
    with pytest.warns(UserWarning, match="Predicting on the CPU"):
        predictions = pickle.loads(pickled).predict(X)
    assert_exact(predictions, model.error_bound(X))


def test_without_a_client_the_error_shows_how_to_start_one():
    with pytest.raises(UnavailableError, match=r"client = Client\(\)"):
        ridge(backend="dask").fit(X, y)
