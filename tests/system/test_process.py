"""Large calls into BLAS, forks, and limits on the address space."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from trueridge import KernelRidge
from trueridge._system import blas, blas_limits, lapack
from trueridge._system.locks import PROCESS_LOCK

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's fork and limits")


@pytest.fixture
def small_panels(monkeypatch):
    monkeypatch.setattr(blas, "PANEL", 7)
    monkeypatch.setattr(blas, "LARGEST_CALL", 20)
    return np.random.default_rng(0).normal(size=(300, 100))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [0, 1, 96, 97, 431])
def test_a_triangle_is_inverted_by_halves_and_the_other_is_left(rows, dtype):
    A = (np.random.default_rng(0).normal(size=(rows, rows)) + 20 * np.eye(rows)).astype(dtype)
    found = lapack.inverse_of_lower(A)
    exact = np.linalg.inv(np.tril(A).astype(float))
    np.testing.assert_allclose(np.tril(found), exact, atol=np.finfo(dtype).eps)
    np.testing.assert_array_equal(np.triu(found, 1), np.triu(A, 1))


def test_a_large_cholesky_factorisation_goes_by_panels(small_panels, monkeypatch):
    A = small_panels.T @ small_panels
    sizes = []
    dpotrf = blas.lapack.dpotrf
    monkeypatch.setattr(blas.lapack, "dpotrf", lambda a: sizes.append(len(a)) or dpotrf(a))
    factor = np.tril(A)
    assert blas.cholesky(factor)
    np.testing.assert_allclose(np.tril(factor), np.linalg.cholesky(A), atol=1e-12)
    assert not blas.cholesky(A - 100 * np.eye(100))
    assert max(sizes) == 7


def test_a_large_cross_product_goes_by_panels(small_panels):
    expected = np.einsum("ki,kj->ij", small_panels, small_panels)
    np.testing.assert_allclose(blas.cross_product(small_panels), expected, atol=1e-11)


def test_a_large_pivoted_factorisation_takes_one_thread(small_panels, monkeypatch):
    A = small_panels[:30].T @ small_panels[:30]
    seen = []
    dpstrf = blas.lapack.dpstrf

    def watched(*arguments, **options):
        seen.extend(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return dpstrf(*arguments, **options)

    monkeypatch.setattr(blas.lapack, "dpstrf", watched)
    lower, order = blas.pivoted_cholesky(A.copy(), 2.0**-53)
    assert (set(seen), lower.shape) == ({1}, (100, 30))
    np.testing.assert_allclose(lower @ lower.T, A[np.ix_(order, order)], atol=1e-10)


@on_linux
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_another_thread_holds_the_lock_can_predict():
    X = np.random.default_rng(0).normal(size=(400, 4))
    model, held, done = (
        KernelRidge(kernel="rbf").fit(X, X[:, 0]),
        *[threading.Event() for _ in "12"],
    )
    expected = model.predict(X)

    def hold():
        with blas.blas_threads(1):
            with PROCESS_LOCK:
                held.set()
                done.wait(0.2)
            done.wait()

    (thread := threading.Thread(target=hold)).start()
    held.wait()
    if not (child := os.fork()):
        signal.alarm(60)
        right = (
            np.array_equal(model.predict(X), expected) and not blas_limits._process_limit.requests
        )
        os._exit(int(not right))
    done.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


UNDER_A_LIMIT = """
import resource, sys, numpy as np, psutil
from trueridge import KernelRidge
limit = psutil.Process().memory_info().vms + int(sys.argv[1]) * 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
X = np.random.default_rng(0).normal(size=(6000, 4))
for solver in ("auto", "direct"):
    try:
        print(KernelRidge(kernel="rbf", solver=solver).fit(X, X[:, 0]).certificate_.status)
    except MemoryError as error:
        print("refused" if "ulimit" in str(error) else error)
"""


@on_linux
@pytest.mark.parametrize(("megabytes", "first"), [(40, "refused"), (300, "certified")])
def test_a_limit_on_the_address_space_shrinks_the_plan_or_is_named(megabytes, first):
    command = [sys.executable, "-c", UNDER_A_LIMIT, str(megabytes)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert done.stdout.split() == [first, "refused"]
