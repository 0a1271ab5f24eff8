"""Measures intervals, probabilities and deviations, and draws the plot of docs/uncertainty.md."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import linalg
from sklearn import gaussian_process
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss

from benchmarks import accuracy, workloads
from benchmarks.harness import in_fresh_process, print_table, timed
from trueridge import (
    AutoKernelRidge,
    AutoKernelRidgeClassifier,
    KernelRidge,
    KernelRidgeCV,
    kernels,
)
from trueridge._system.blas import cholesky

POINTS = 1000


def ours(work):
    model = KernelRidge(**work.parameters, amplitude=1.0, verbose=False).fit(work.X, work.y)
    return model.predict(work.X_test[:POINTS], return_std=True)[1]


def dense(work):
    """The least that an exact Gaussian process does: half of K, factorised in place."""
    kernel = kernels.RBF(work.gamma) if work.gamma else work.kernel
    n = len(work.X)
    A = np.zeros((n, n))
    for end in range(200, n + 200, 200):
        A[end - 200 : end, :end] = kernel(work.X[end - 200 : end], work.X[:end])
    A.flat[:: n + 1] += work.alpha
    cholesky(A)
    B = linalg.solve_triangular(
        A, kernel(work.X, work.X_test[:POINTS]), lower=True, check_finite=False
    )
    return np.sqrt(1 - np.sum(B**2, axis=0))


def scikit_learn(work):
    """For the Gaussian kernel. It needs about 10 GB at 20,000 rows."""
    kernel = gaussian_process.kernels.RBF((2 * work.gamma) ** -0.5)
    model = gaussian_process.GaussianProcessRegressor(kernel, alpha=work.alpha, optimizer=None)
    return model.fit(work.X, work.y).predict(work.X_test[:POINTS], return_std=True)[1]


def run(contender, folder, name):
    contender(workloads.load(folder, name, 1000))
    return timed(contender, workloads.load(folder, name))


def deviations(given):
    def row(name):
        peer = scikit_learn if given.scikit_learn else dense
        runs = [in_fresh_process(run, each, given.data, name) for each in (ours, peer)]
        (found, seconds), (exact, theirs) = (each.value for each in runs)
        assert np.all(found >= exact - 1e-9)
        alpha = workloads.SETTINGS[name][-1]
        ratios = np.sqrt((found**2 + alpha) / (exact**2 + alpha)), found / exact
        figures = (f"{np.median(each):.3f}, {each.max():.3f}" for each in ratios)
        return name, *figures, f"{seconds:.1f}", f"{theirs:.1f}", f"{runs[0].peak_gb:.2f}"

    header = ["Workload", "With noise", "Without", "Seconds", "Dense, seconds", "Our GB"]
    print_table(header, map(row, given.names or ["kin40k", "california", "protein-rough"]))


def heaton(given):
    with np.load(given.data / "heaton.npz") as file:
        X = file["X"]
        y = file["y"][~file["test"]]
        test = file["test"]
    # Deviations do not depend on the fit's tolerance.
    model = KernelRidge(
        0.003, kernel=kernels.Matern(1 / 0.09, nu=0.5), amplitude=1.0, tol=1e3, verbose=False
    )
    model.fit(X[~test], (y - y.mean()) / y.std())
    _, seconds = timed(model.predict, X[test], True)
    print(f"{test.sum():,} predictions with deviations in {seconds:.1f} s")


def categorical(X, Z):
    both = pd.concat([X, Z]).astype(dict.fromkeys(accuracy.text_columns(X), "category"))
    return both.iloc[: len(X)], both.iloc[len(X) :]


def quantile_boosting(X, y, Z):
    """Conformalised quantile regression, calibrated on a fifth of the rows."""
    X, Z = categorical(X, Z)
    cut = len(y) * 4 // 5
    low, high = (
        HistGradientBoostingRegressor(loss="quantile", quantile=q, random_state=0)
        .fit(X.iloc[:cut], y[:cut])
        .predict
        for q in (0.05, 0.95)
    )
    scores = np.sort(np.maximum(low(X.iloc[cut:]) - y[cut:], y[cut:] - high(X.iloc[cut:])))
    margin = scores[int(np.ceil(0.9 * (len(scores) + 1))) - 1]
    return low(Z) - margin, high(Z) + margin


def intervals(given):
    def row(name):
        X, y, Z, truth = accuracy.split(given.data, name, 6000, given.seed)
        peer = quantile_boosting(X, y, Z)
        model = (KernelRidgeCV if given.tuned else AutoKernelRidge)(verbose=False)
        model.fit(X, y)
        bounds = model.predict_interval(Z), peer
        covered = (f"{np.mean((low <= truth) & (truth <= high)):.1%}" for low, high in bounds)
        width, theirs = (np.mean(high - low) for low, high in bounds)
        return name, *covered, f"{width / theirs:.2f}"

    names = given.names or [name for name in accuracy.TABLES if name not in accuracy.LABELS]
    header = ["Table", "Coverage", "Boosting's", "Width ÷ boosting's"]
    print_table(header, map(row, names))


def small(given):
    """Measure the mean coverage on small samples, where choosing the model hides the most."""
    sizes = 25, 60, 250

    def coverage(name, rows, seed):
        X, y, Z, truth = accuracy.split(given.data, name, rows, seed)
        model = (KernelRidgeCV if given.tuned else AutoKernelRidge)(verbose=False)
        low, high = model.fit(X, y).predict_interval(Z)
        return np.mean((low <= truth) & (truth <= high))

    def row(name):
        means = (np.mean([coverage(name, rows, seed) for seed in range(10)]) for rows in sizes)
        return name, *(f"{mean:.1%}" for mean in means)

    names = given.names or ["bike", "kin40k", "protein", "elevators", "esol"]
    print_table(["Table", *(f"{rows} rows" for rows in sizes)], map(row, names))


def probabilities(given):
    def row(name):
        X, y, Z, truth = accuracy.split(given.data, name, 6000, given.seed)
        model = AutoKernelRidgeClassifier(verbose=False).fit(X, y)
        loss = log_loss(truth, model.predict_proba(Z))
        X, Z = categorical(X, Z)
        peer = HistGradientBoostingClassifier(random_state=0).fit(X, y)
        return name, f"{loss:.4f}", f"{log_loss(truth, peer.predict_proba(Z)):.4f}"

    header = ["Table", "Log loss", "Boosting's"]
    print_table(header, map(row, given.names or accuracy.LABELS))


def plot(given):
    """Draw the manual's plot from synthetic data, into the folder that is given."""
    rng = np.random.default_rng(0)
    grid = np.linspace(0, 10, 400)
    x = np.concatenate([rng.uniform(0, 4, 200), rng.uniform(6, 10, 200)])
    y = rng.normal(np.sin(x), 0.05 + 0.04 * x)
    model = KernelRidgeCV().fit(x[:, None], y)
    mean, std = model.predict(grid[:, None], return_std=True)
    figure = Figure((8, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.fill_between(
        grid,
        *model.predict_interval(grid[:, None]),
        color="#d5e3f0",
        label="90% interval for a new observation",
    )
    axes.fill_between(
        grid,
        mean - 2 * std,
        mean + 2 * std,
        color="#7fa8cf",
        label="Two deviations of the function",
    )
    axes.plot(grid, mean, color="#17406b", label="Prediction")
    axes.plot(x, y, ".", color="0.25", markersize=2.5)
    axes.set(xlabel="x", ylabel="y", xlim=(0, 10))
    figure.legend(frameon=False, loc="outside upper center", ncols=3)
    figure.savefig(given.data / "band.png", dpi=100)


def main() -> None:
    parts = {
        each.__name__: each for each in (deviations, heaton, intervals, small, probabilities, plot)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("names", nargs="*", help="only these workloads or tables")
    parser.add_argument("--seed", type=int, default=0, help="of the tables' splits")
    parser.add_argument("--tuned", action="store_true", help="KernelRidgeCV, on numeric tables")
    parser.add_argument("--scikit-learn", action="store_true", help="in place of the dense solve")
    given = parser.parse_args()
    warnings.filterwarnings("ignore", category=UserWarning, message=".*(outside|not seen|unseen)")
    parts[given.part](given)


if __name__ == "__main__":
    main()
