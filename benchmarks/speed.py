"""KernelRidge beside its peers. Prints Markdown tables, and draws into docs/figures."""

import argparse
import os
import statistics
import sys
from collections.abc import Iterator
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks import maps, products, workloads
from benchmarks.contenders import CONTENDERS
from benchmarks.harness import in_fresh_process, print_table, timed

WARM_UP_ROWS = 3000
LONG = 25
"""The seconds over which the noise of a shared machine averages out."""
FIGURES = Path(__file__).parent.parent / "docs" / "figures"

PEERS = {
    "kin40k": "scikit-learn",
    "california": "scikit-learn",
    "protein-rough": "scikit-learn",
    "protein-laplacian": "scikit-learn",
    "qm7": "scikit-learn",
    "mnist": "scikit-learn",
    "protein": "Nystroem(3000)",
    "flights": "Nystroem(2000)",
}
FURTHER_PEERS = ("SciPy Cholesky", "GPyTorch", "himalaya")


@dataclass(frozen=True)
class Run:
    seconds: float
    predictions: np.ndarray
    """On the test rows, in standard deviations of y."""
    bounds: np.ndarray | None
    note: str
    peak_gb: float = 0.0


def _fit(folder: str, name: str, rows: int | None, contender: str, settings: tuple) -> Run:
    work = workloads.load(folder, name, rows)
    few = replace(work, X=work.X[:WARM_UP_ROWS], y=work.y[:WARM_UP_ROWS])
    CONTENDERS[contender](few)
    if contender == "trueridge" and work.alpha > 1e-4:  # so few rows may be solved directly
        CONTENDERS[contender](few, solver="iterative")
    predict, seconds = timed(lambda: CONTENDERS[contender](work, **dict(settings)))
    unit = work.y.std(axis=0)
    bounds = None
    note = ""
    if contender == "trueridge":
        model = predict.__self__
        bounds = model.error_bound(work.X_test) / unit
        note = f"{model.certificate_.status}, {model.n_iter_} passes"
    return Run(seconds, predict(work.X_test) / unit, bounds, note)


@cache
def run(folder: str, name: str, contender: str, rows: int | None = None, **settings: object) -> Run:
    """Return the middle one of three runs, or the only one if it is long."""
    task = _fit, folder, name, rows, contender, tuple(settings.items())

    def once() -> Run:
        try:
            measured = in_fresh_process(*task)
        except BrokenProcessPool:
            if contender == "trueridge":
                raise
            print(f"{contender} crashed on {name}, and gets OpenBLAS's AVX2 code.", file=sys.stderr)
            with patch.dict(os.environ, OPENBLAS_CORETYPE="Haswell"):
                measured = in_fresh_process(*task)
        return replace(measured.value, peak_gb=measured.peak_gb)

    runs = [once()]
    runs += [once() for _ in range(2 * (runs[0].seconds < LONG))]
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def _cells(run: Run) -> tuple[str, str]:
    return f"{run.seconds:.3g}", f"{run.peak_gb:.2f}"


def headline(folder: str, names: list[str]) -> None:
    def rows() -> Iterator[tuple]:
        for name in names:
            mine = run(folder, name, "trueridge")
            peer = run(folder, name, PEERS[name])
            gap = np.abs(mine.predictions - peer.predictions)
            if PEERS[name] == "scikit-learn" and np.any(gap > mine.bounds):
                raise SystemExit(f"{name}: the dense solve lies outside the bound")
            ratio = f"{peer.seconds / mine.seconds:.3g}"
            proof = f"{mine.note}, {mine.bounds.max():.1e}", f"{gap.max():.1e}"
            yield name, *_cells(mine), PEERS[name], *_cells(peer), ratio, *proof

    header = ["Workload", "Seconds", "GB", "Peer", "Seconds", "GB", "Times faster", "Bound", "Gap"]
    print_table(header, rows())


def peers(folder: str) -> None:
    """The other dense solvers, where scikit-learn's answer is there to judge them by."""

    def cell(name: str, contender: str) -> str:
        found = run(folder, name, contender)
        exact = run(folder, name, "scikit-learn")
        return f"{found.seconds:.3g} s, {np.abs(found.predictions - exact.predictions).max():.0e}"

    names = [name for name, peer in PEERS.items() if peer == "scikit-learn"]
    contenders = ["trueridge", *FURTHER_PEERS]
    print_table(["Workload", *contenders], ((n, *(cell(n, c) for c in contenders)) for n in names))


def reach(folder: str) -> None:
    names = ["diamonds", "skin", "kin40k-laplacian", "california-1e-3", "california-1e-6"]
    runs = ((name, run(folder, name, "trueridge")) for name in names)
    rows = ((name, *_cells(r), f"{r.note}, {r.bounds.max():.1e}") for name, r in runs)
    print_table(["Workload", "Seconds", "GB", "Bound"], rows)


def _fit_small(folder: str, rows: int, contender: str) -> float:
    work = workloads.load(folder, "kin40k", rows)
    times = [timed(CONTENDERS[contender], work)[1] for _ in range(4 if rows > 1000 else 50)]
    return statistics.median(times[1:])


def _predict(folder: str, contender: str) -> float:
    # Any alpha costs the same to predict with, and so do any coefficients.
    work = workloads.load(folder, "kin40k", 30_000)
    X = work.X[:20_000]
    y = work.y[:20_000]
    Z = work.X[20_000:]
    if contender == "trueridge":
        predict = CONTENDERS[contender](replace(work, X=X, y=y, alpha=10.0))
    else:
        predict = CONTENDERS[contender](replace(work, X=X[:100], y=y[:100]))
        predict.__self__.X_fit_ = X
        predict.__self__.dual_coef_ = y
    return statistics.median(timed(predict, Z)[1] for _ in range(3))


def small(folder: str) -> None:
    cases = {f"fit, {n:,} rows": (_fit_small, folder, n) for n in (100, 1000, 5000)}
    cases["predict, 10,000 rows against 20,000"] = (_predict, folder)

    def rows() -> Iterator[tuple]:
        for name, call in cases.items():
            mine, peer = (in_fresh_process(*call, c).value for c in ("trueridge", "scikit-learn"))
            yield name, f"{mine * 1e3:.1f}", f"{peer * 1e3:.1f}", f"{peer / mine:.2g}"

    print_table(["kin40k", "trueridge, ms", "scikit-learn, ms", "Times faster"], rows())


def _axes(count: int) -> tuple:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3 + 3.5 * count, 4), layout="constrained")
    return figure, figure.subplots(1, count, subplot_kw={"xscale": "log", "yscale": "log"})


def accuracy(folder: str) -> None:
    """Time against true error on kin40k, for several tolerances and for every peer."""
    exact = run(folder, "kin40k", "scikit-learn")
    runs = {"trueridge": [run(folder, "kin40k", "trueridge", tol=t) for t in (1, 0.03, 1e-6)]}
    runs["trueridge"].insert(2, run(folder, "kin40k", "trueridge"))
    runs["Nystroem"] = [run(folder, "kin40k", f"Nystroem({m})") for m in (500, 1000, 3000)]
    runs |= {c: [run(folder, "kin40k", c)] for c in FURTHER_PEERS}
    figure, axes = _axes(1)
    rows = []
    for name, series in runs.items():
        errors = [np.abs(r.predictions - exact.predictions).max() for r in series]
        axes.plot([r.seconds for r in series], errors, "o-", label=name)
        rows += [(name, *_cells(r), f"{e:.1e}") for r, e in zip(series, errors, strict=True)]
    axes.axvline(exact.seconds, color="grey", linestyle=":", label="scikit-learn (exact)")
    axes.set(xlabel="seconds to fit kin40k", ylabel="largest distance from exact / std(y)")
    axes.legend()
    figure.savefig(FIGURES / "time-error.png", dpi=100)
    print_table(["kin40k", "Seconds", "GB", "True error"], rows)


def scaling(folder: str) -> None:
    """Time and memory against rows, with eight features and with two."""

    def flights(n: int) -> tuple[float, float]:
        usual = n == workloads.SETTINGS["flights"][1]  # then the headline's run is reused
        found = run(folder, "flights", "trueridge", *([] if usual else [n]))
        return found.seconds, found.peak_gb

    def plane(n: int) -> tuple[float, float]:
        found = in_fresh_process(maps.measure, Path(folder), f"plane:{n}", 1)
        return found.value.fitting, found.peak_gb

    sizes = [10_000, 30_000, 100_000, 300_000, 1_000_000]
    series = {
        "flights, 8 features": {n: flights(n) for n in sizes[:-1]},
        "plane, 2 features": {n: plane(n) for n in sizes},
    }
    figure, panels = _axes(2)
    for i, (axes, label) in enumerate(zip(panels, ("seconds to fit", "peak GB"), strict=True)):
        for name, runs in series.items():
            axes.plot(list(runs), [figures[i] for figures in runs.values()], "o-", label=name)
        axes.set(xlabel="rows", ylabel=label)
    panels[1].plot(sizes, [8e-9 * n**2 for n in sizes], ":", color="grey", label="a dense K alone")
    panels[1].legend()
    figure.savefig(FIGURES / "scaling.png", dpi=100)
    rows = (
        (name, f"{n:,}", f"{seconds:.3g}", f"{peak:.2f}")
        for name, runs in series.items()
        for n, (seconds, peak) in runs.items()
    )
    print_table(["Workload", "Rows", "Seconds", "GB"], rows)


PARTS = {part.__name__: part for part in (small, scaling, reach, accuracy, peers)}
PARTS["products"] = lambda folder: products.main()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds the data sets as .npz files")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join([*PEERS, *PARTS])}; default: all")
    arguments = parser.parse_args()
    parts = arguments.parts or [*PEERS, *PARTS]
    if unknown := set(parts) - {*PEERS, *PARTS}:
        parser.error(f"unknown parts: {', '.join(unknown)}")
    print(f"{os.cpu_count()} cores")
    if names := [part for part in parts if part in PEERS]:
        headline(arguments.folder, names)
    for part in parts:
        if part in PARTS:
            PARTS[part](arguments.folder)


if __name__ == "__main__":
    main()
