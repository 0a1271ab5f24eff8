"""Fits and predictions in two and three dimensions and on the sphere.

python -m benchmarks.maps FOLDER [WORKLOAD[:ROWS] ...]

The folder holds heaton.npz and etopo.npz. To time another release, put its source on PYTHONPATH.
"""

import argparse
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from benchmarks.harness import in_fresh_process, print_table, timed
from benchmarks.workloads import Workload
from trueridge import KernelRidge
from trueridge.kernels import Matern

WARM_UP_ROWS = 3000
DEFAULTS = ["heaton", "etopo", "plane:100000", "plane", "cube"]


def _standardised(y: np.ndarray) -> np.ndarray:
    return (y - y.mean()) / y.std()


def heaton(folder: Path, rows: int | None) -> Workload:
    """Land temperatures, with the competition's own split."""
    with np.load(folder / "heaton.npz") as file:
        X = file["X"].astype(float)
        y = file["y"].astype(float)
        test = file["test"].astype(bool)
    train = np.random.default_rng(0).permutation(np.flatnonzero(~test))[:rows]
    y = (y - y[train].mean()) / y[train].std()
    return Workload(X[train], y[train], X[test], y[test], Matern(1 / 0.09, nu=0.5), None, 0.003)


def etopo(folder: Path, rows: int | None) -> Workload:
    """The relief of the globe. The predictions are at the training rows."""
    with np.load(folder / "etopo.npz") as file:
        train = np.random.default_rng(0).permutation(len(file["y"]))[:rows]
        X = file["X"][train].astype(float)
        y = _standardised(file["y"][train].astype(float))
    return Workload(X, y, X, y, Matern(10, nu=0.5).on_sphere(), None, 0.01)


def _waves(rows: int, dimensions: int, gamma: float) -> Workload:
    """Uniform points with noise of 0.1, and as many again to predict."""
    random = np.random.default_rng(0)
    X = random.random((2 * rows, dimensions))
    y = np.sin(20 * X[:, 0]) * np.cos(13 * X[:, 1]) * np.sin(7 * X[:, 2:]).prod(axis=1)
    y = _standardised(y + 0.1 * random.standard_normal(len(y)))
    return Workload(X[:rows], y[:rows], X[rows:], y[rows:], Matern(gamma, nu=1.5), None, 0.01)


def plane(folder: Path, rows: int | None) -> Workload:
    return _waves(rows or 1_000_000, 2, 2500)


def cube(folder: Path, rows: int | None) -> Workload:
    return _waves(rows or 300_000, 3, 100)


WORKLOADS = {each.__name__: each for each in (heaton, etopo, plane, cube)}


def load(folder: Path, request: str) -> Workload:
    name, _, rows = request.partition(":")
    return WORKLOADS[name](folder, int(rows) if rows else None)


@dataclass(frozen=True)
class Outcome:
    rows: int
    fitting: float
    """In seconds, as `predicting` is."""
    status: str
    passes: int
    queries: int
    predicting: float
    rmse: float


def measure(folder: Path, request: str, queries: int | None) -> Outcome:
    work = load(folder, request)
    model = KernelRidge(**work.parameters, solver="iterative")
    model.fit(work.X[:WARM_UP_ROWS], work.y[:WARM_UP_ROWS])
    model, fitting = timed(KernelRidge(**work.parameters).fit, work.X, work.y)
    predictions, predicting = timed(model.predict, work.X_test[:queries])
    error = np.sqrt(np.mean((predictions - work.y_test[:queries]) ** 2))
    fit = len(work.X), fitting, model.certificate_.status, model.n_iter_
    return Outcome(*fit, len(predictions), predicting, error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("workloads", nargs="*", default=DEFAULTS)
    parser.add_argument("--queries", type=int, help="predict no more than so many points")
    given = parser.parse_args()

    def row(request: str) -> tuple:
        measured = in_fresh_process(measure, given.folder, request, given.queries)
        cells = map(format, astuple(measured.value), (",", ".3g", "", "", ",", ".3g", ".4f"))
        return request.partition(":")[0], *cells, f"{measured.peak_gb:.2f}"

    fit = ["Workload", "Rows", "Fit, s", "Status", "Passes"]
    print_table([*fit, "Queries", "Predict, s", "RMSE", "Peak, GB"], map(row, given.workloads))


if __name__ == "__main__":
    main()
