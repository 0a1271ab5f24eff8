import threading

import pytest
from threadpoolctl import threadpool_info

from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool, blas_threads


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
    before, first, second = limits(), blas_threads(1), blas_threads(2)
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
