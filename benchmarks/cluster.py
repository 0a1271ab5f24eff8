"""Two single-threaded Dask workers against two local threads, and a projection from that.

python -m benchmarks.cluster DATA_FOLDER [--workload protein] [--rows N] [--repeats 3]
                             [--baseline SRC_FOLDER]

With `--baseline`, the Dask back end of the trueridge in that folder takes turns with this one.
"""

import argparse
import statistics
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import numpy as np
from dask.sizeof import sizeof
from distributed import Client, LocalCluster

from benchmarks import workloads
from benchmarks.harness import in_fresh_process, peak_gb, print_table, timed
from trueridge import KernelRidge

WORKERS = 2
WARM_UP_ROWS = 3000


@dataclass
class Meter:
    """What one fit on the cluster did."""

    total: int = 0
    """The bytes of the tasks' arguments and results."""
    steps: list[int] = field(default_factory=list)
    """The same, for each iteration."""
    product_seconds: list[float] = field(default_factory=list)
    rank: int = 0
    round_trips: int = 0


@contextmanager
def metered() -> Iterator[Meter]:
    # A baseline need not have these modules.
    from trueridge._products.dask.factor import ShardedFactor
    from trueridge._products.dask.tasks import Call, Tasks
    from trueridge._solve.krylov import Krylov

    meter = Meter()
    argument = Tasks._argument
    gather = Tasks._gather
    on_all = Tasks.on_all
    step = Krylov.step
    whiten = ShardedFactor.whiten

    def size(value) -> int:
        if hasattr(value, "enclosure"):
            return sizeof(vars(value.enclosure))
        return getattr(value, "nbytes", 0)

    def sending(tasks, address, value):
        meter.total += size(value)
        return argument(tasks, address, value)

    def gathering(*arguments):
        results = gather(*arguments)
        meter.total += sum(map(size, results))
        meter.round_trips += 1
        return results

    def stepping(*arguments):
        before = meter.total
        moved = step(*arguments)
        meter.steps.append(meter.total - before)
        return moved

    def timing(tasks, call: Call, combine):
        result, seconds = timed(on_all, tasks, call, combine)
        if call.function == "apply":
            meter.product_seconds.append(seconds)
        return result

    def whitening(factor, *arguments):
        meter.rank = factor.rank
        return whiten(factor, *arguments)

    with (
        patch.multiple(Tasks, _argument=sending, _gather=gathering, on_all=timing),
        patch.object(Krylov, "step", stepping),
        patch.object(ShardedFactor, "whiten", whitening),
    ):
        yield meter


@dataclass(frozen=True)
class Run:
    seconds: float
    passes: int
    predictions: np.ndarray
    bounds: np.ndarray
    shape: tuple[int, int]
    meter: Meter
    idle_gb: list[float]
    """The peak of each process after the warm-up: the client's, then the workers'."""
    peak_gb: list[float]


def _fit(folder: str, name: str, rows: int | None, contender: str) -> Run:
    backend = "cpu" if contender == "cpu" else "dask"
    work = workloads.load(folder, name, rows)
    model = KernelRidge(**work.parameters, solver="iterative", backend=backend, n_jobs=WORKERS)
    with ExitStack() as stack:
        client = None
        if backend == "dask":
            options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
            cluster = stack.enter_context(LocalCluster(n_workers=WORKERS, **options))
            client = stack.enter_context(Client(cluster))

        def peaks() -> list[float]:
            return [peak_gb(), *(client.run(peak_gb).values() if client else ())]

        model.fit(work.X[:WARM_UP_ROWS], work.y[:WARM_UP_ROWS])
        idle = peaks()
        with metered() if contender == "dask" else nullcontext(Meter()) as meter:
            _, seconds = timed(model.fit, work.X, work.y)
        assert model.certificate_.status == "certified"
        found = model.predict(work.X_test), model.error_bound(work.X_test)
        return Run(seconds, model.n_iter_, *found, work.X.shape, meter, idle, peaks())


def projection(run: Run, rows: int, workers: int, threads: int, rank: int, link: float) -> list:
    """Scale the measured rates up. `link` is the bytes a second that reach the client."""
    n, d = run.shape
    meter = run.meter
    pairs_a_second = n**2 / 2 / statistics.median(meter.product_seconds) / WORKERS
    # An iteration sends V to every worker and gets a part back; the shards take three vectors.
    traffic = statistics.median(meter.steps) / (n * (2 * WORKERS + 3)) * rows * (2 * workers + 3)
    return [
        ("pairs a second on one thread (measured)", f"{pairs_a_second:.2g}"),
        (
            "product, seconds an iteration",
            f"{rows**2 / 2 / pairs_a_second / workers / threads:.0f}",
        ),
        ("traffic, GB an iteration", f"{traffic / 1e9:.0f}"),
        ("traffic, seconds an iteration", f"{traffic / link:.0f}"),
        ("a worker's copies of X, GB", f"{36 * rows * d / 1e9:.1f}"),
        ("a worker's shard of the sketch, GB", f"{4 * rows * rank / workers / 1e9:.1f}"),
    ]


@contextmanager
def importing_from(folder: str | None) -> Iterator[None]:
    """Have new processes, and the workers that they start, look for trueridge in a folder first."""
    with patch.object(
        sys, "path", [str(Path(folder).resolve()), *sys.path] if folder else sys.path
    ):
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--workload", default="protein", choices=workloads.SETTINGS)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--baseline", help="the src folder of another version of trueridge")
    options = parser.parse_args()
    sources = {"cpu": None, "dask": None}
    if options.baseline:
        if not (Path(options.baseline) / "trueridge").is_dir():
            parser.error(f"{options.baseline} has no folder named trueridge")
        sources["dask, baseline"] = options.baseline
    runs: dict[str, list[Run]] = {contender: [] for contender in sources}
    for _ in range(options.repeats):
        for contender, source in sources.items():
            arguments = options.folder, options.workload, options.rows, contender
            with importing_from(source):
                runs[contender].append(in_fresh_process(_fit, *arguments).value)
    best = {name: min(found, key=lambda run: run.seconds) for name, found in runs.items()}
    local = best["cpu"]
    spread = best["dask"]
    for run in best.values():
        assert np.all(np.abs(local.predictions - run.predictions) <= local.bounds + run.bounds)

    def row(backend: str, run: Run) -> tuple:
        seconds = ", ".join(f"{other.seconds:.2f}" for other in runs[backend])
        memory = (", ".join(f"{gb:.2f}" for gb in sizes) for sizes in (run.idle_gb, run.peak_gb))
        return backend, seconds, f"{run.seconds / local.seconds:.2f}", run.passes, *memory

    header = "Back end", "Seconds", "Ratio", "Passes", "GB after warm-up", "Peak GB"
    print_table(header, [row(*each) for each in best.items()])
    meter = spread.meter
    traffic = f"{statistics.median(meter.steps) / 1e6:.2f}", f"{meter.total / 1e6:.0f}"
    print_table(
        ("Rank", "Round trips", "MB an iteration", "MB in all"),
        [(meter.rank, meter.round_trips, *traffic)],
    )
    print_table(
        ("Projection: 10 million rows, 100 workers of 16 threads, rank 10,000, 10 Gbit/s", ""),
        projection(spread, 10**7, 100, 16, 10**4, 1.25e9),
    )


if __name__ == "__main__":
    main()
