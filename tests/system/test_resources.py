import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from trueridge._system import blas_limits, cgroups
from trueridge._system.blas_limits import blas_threads
from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool


def limits():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [("2GB", 2e9), ("1.5 gib", 1.5 * 2**30), ("50mb", 5e7), ("123", 123), (4e6, 4e6)],
)
def test_sizes_are_read(given, expected):
    assert Resources.of(1, given).memory == expected


@pytest.mark.parametrize("given", ["lots", "", "-1GB", 0, float("nan"), True, "2 GBs"])
def test_bad_sizes_are_refused(given):
    with pytest.raises(ValueError, match="max_memory"):
        Resources.of(1, given)


def test_the_bytes_that_a_refusal_names_are_enough():
    for needed in (10**5, 10**8, 10**11):
        with pytest.raises(MemoryError) as refusal:
            Resources(2, 1000).require(needed, "This")
        asked = int(str(refusal.value).split()[2].replace(",", ""))
        assert Resources(2, asked).fits(needed)


def test_overlapping_limits_are_restored_in_any_order():
    before = limits()
    first = blas_threads(1)
    second = blas_threads(2)
    first.__enter__()
    second.__enter__()
    assert set(limits()) == {1}
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert limits() == before


def test_results_keep_their_order_and_an_error_ends_the_threads():
    before = set(threading.enumerate())
    with WorkerPool(4) as workers:
        assert list(workers.map(lambda i: i * i, range(200))) == [i * i for i in range(200)]
    with pytest.raises(ZeroDivisionError), WorkerPool(4) as workers:
        workers.run(lambda i: 1 / (i - 50), range(200))
    assert set(threading.enumerate()) <= before


def test_a_limit_holds_and_ends_whichever_threads_overlap():
    before = limits()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        early = blas_threads(1)
        late = blas_threads(1)
        first.submit(early.__enter__).result()
        second.submit(late.__enter__).result()
        first.submit(early.__exit__, None, None, None).result()
        assert set(limits()) == {1}
        second.submit(late.__exit__, None, None, None).result()
    assert limits() == before


def test_a_limit_holds_while_other_code_in_another_thread_has_set_one():
    before = limits()
    with ThreadPoolExecutor(1) as other:
        theirs = other.submit(lambda: threadpool_limits(2, "blas").__enter__()).result()
        with blas_threads(1):
            assert set(limits()) == {1}
        assert set(limits()) == {2}
        other.submit(theirs.__exit__, None, None, None).result()
    assert limits() == before


class PerThread(threading.local):
    """Stands in for a BLAS whose limit holds only for the calling thread."""

    internal_api = "mkl"
    threads = 8

    def get_num_threads(self):
        return self.threads

    def set_num_threads(self, threads):
        self.threads = threads


def test_a_limit_for_each_thread_reaches_the_pool(monkeypatch):
    library = PerThread()
    monkeypatch.setattr(blas_limits, "_libraries", lambda: [library])
    seen = []
    both = threading.Barrier(2, timeout=60)
    with WorkerPool(2) as pool:
        pool.run(lambda _: seen.append((both.wait(), library.threads)), range(2))
    assert sorted(seen) == [(0, 1), (1, 1)]
    assert library.threads == 8


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/\n", {"memory.max": "400"}),
        ("0::/job/step\n", {"job/memory.max": "400", "job/step/memory.max": "max"}),
        ("0::/user/run\n", {"memory.max": "900", "user/run/memory.high": "400\n"}),
        ("5:cpu:/a\n4:memory:/slurm/job\n", {"memory/slurm/job/memory.limit_in_bytes": "400"}),
        ("4:memory:/docker/unmounted\n", {"memory/memory.limit_in_bytes": "400"}),
    ],
)
def test_the_lowest_limit_above_this_process_is_found(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"cgroup": membership, "other/memory.max": "1"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "cgroup")
    assert cgroups.memory_limit() == 400
