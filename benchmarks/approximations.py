"""The approximations' time, memory and distance from exact. Prints Markdown tables."""

import argparse
import pickle
import statistics
from collections.abc import Iterator

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from benchmarks import workloads
from benchmarks.harness import in_fresh_process, print_table, timed
from trueridge import KernelRidge, NystromRidge, RandomFeatureRidge, audit, compress, kernels

WARM_UP_ROWS = 500
COMPONENTS = 3000
PEER = "scikit-learn's Nystroem + Ridge"


def _fit_nystrom(folder: str, sketch: str) -> tuple[float, np.ndarray]:
    work = workloads.load(folder, "kin40k")

    def model(count: int) -> object:
        if sketch != PEER:
            return NystromRidge(**work.parameters, n_components=count, sketch=sketch)
        features = Nystroem(work.kernel, gamma=work.gamma, n_components=count, random_state=0)
        ridge = Ridge(work.alpha, fit_intercept=False, copy_X=False, solver="cholesky")
        return make_pipeline(features, ridge)

    model(WARM_UP_ROWS // 2).fit(work.X[:WARM_UP_ROWS], work.y[:WARM_UP_ROWS])
    fitted, seconds = timed(model(COMPONENTS).fit, work.X, work.y)
    return seconds, fitted.predict(work.X_test)


def nystrom(folder: str) -> None:
    """3,000 components on kin40k, audited on the test rows."""
    runs = {name: in_fresh_process(_fit_nystrom, folder, name) for name in ("pivoted", PEER)}
    work = workloads.load(folder, "kin40k")
    exact = KernelRidge(**work.parameters, tol=1e-4).fit(work.X, work.y)

    def rows() -> Iterator[tuple]:
        for name, run in runs.items():
            seconds, predictions = run.value
            found = audit(predictions, exact, work.X_test)
            rms = f"{found.rms_lower:.4f} to {found.rms_upper:.4f}"
            largest = f"{found.lower.max():.4f} to {found.upper.max():.4f}"
            ratio = runs[PEER].value[0] / seconds
            yield name, f"{seconds:.3g}", f"{ratio:.2f}", f"{run.peak_gb:.2f}", rms, largest

    print_table(["kin40k", "Seconds", "Times faster", "GB", "RMS distance", "Largest"], rows())


def _compress(folder: str, name: str) -> tuple:
    work = workloads.load(folder, name)
    exact = KernelRidge(**work.parameters).fit(work.X, work.y)
    small, seconds = timed(compress, exact, 0.01)
    queries = np.tile(work.X_test, (5, 1))
    slow, fast = (
        statistics.median(timed(model.predict, queries)[1] for _ in range(5))
        for model in (exact, small)
    )
    sizes = [len(pickle.dumps(model)) / 1e3 for model in (exact, small)]
    return (
        name,
        f"{len(work.X):,} → {len(small.components_):,}",
        f"{sizes[0]:,.0f} → {sizes[1]:,.0f}",
        f"{slow * 1e3:.0f} → {fast * 1e3:.1f} ({slow / fast:.0f}×)",
        f"{small.distance_bound_:.5f}",
        f"{audit(small, exact, work.X_test).rms_upper:.5f}",
        f"{seconds:.3g}",
    )


def _compression(folder: str, name: str) -> None:
    header = ["Data", "Centres", "kB", "ms for 10,000 rows", "Proven", "On test rows", "Seconds"]
    print_table(header, [in_fresh_process(_compress, folder, name).value])


def california(folder: str) -> None:
    _compression(folder, "california")


def diamonds(folder: str) -> None:
    _compression(folder, "diamonds")


def _fit_random(name: str, rows: int, features: int, count: int) -> float:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, features))
    y = np.sin(X[:, 0]) + X[:, 1]
    kind = {"RandomFeatureRidge": RandomFeatureRidge, "NystromRidge": NystromRidge}[name]
    kind(n_components=WARM_UP_ROWS // 2).fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS])
    return timed(kind(n_components=count).fit, X, y)[1]


def _memory(*case: object) -> None:
    run = in_fresh_process(_fit_random, *case)
    cells = case[0], *(f"{size:,}" for size in case[1:]), f"{run.value:.3g}", f"{run.peak_gb:.2f}"
    print_table(["Model", "Rows", "Features", "Components", "Seconds", "GB"], [cells])


def wide(folder: str) -> None:
    _memory("RandomFeatureRidge", 1000, 500, 1_000_000)


def tall(folder: str) -> None:
    _memory("RandomFeatureRidge", 300_000, 8, 2000)


def table(folder: str) -> None:
    _memory("NystromRidge", 336_776, 138, 1000)


def _fit_images(folder: str) -> tuple:
    data = workloads.digits(folder, 60_000, 10_000)
    # This budget holds K's upper triangle in double precision, so that it is computed once.
    model = KernelRidge(0.01, kernel=kernels.Conjugate("relu"), max_memory="21GB")
    model.fit(data.X[: 4 * WARM_UP_ROWS], data.y[: 4 * WARM_UP_ROWS])
    _, seconds = timed(model.fit, data.X, data.y)
    scores = model.predict(data.X_test)
    bounds = model.error_bound(data.X_test)
    accuracy = np.mean(scores.argmax(axis=1) == data.y_test.argmax(axis=1))
    second, first = np.sort(scores, axis=1)[:, -2:].T
    proven = np.count_nonzero(first - second > 2 * bounds.max(axis=1))
    status = f"{model.certificate_.status}, {model.n_iter_} passes"
    return f"{accuracy:.2%}", f"{bounds.max():.1e}", f"{proven:,}", status, f"{seconds:.0f}"


def mnist(folder: str) -> None:
    """The infinitely wide ReLU network on all 60,000 training images."""
    run = in_fresh_process(_fit_images, folder)
    header = ["Test accuracy", "Bound", "Labels proven, of 10,000", "Certificate", "Seconds", "GB"]
    print_table(header, [(*run.value, f"{run.peak_gb:.1f}")])


PARTS = {part.__name__: part for part in (nystrom, california, diamonds, wide, tall, table, mnist)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds the data sets as .npz files")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    for part in arguments.parts or PARTS:
        PARTS[part](arguments.folder)


if __name__ == "__main__":
    main()
