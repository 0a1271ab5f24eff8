"""The time that a fitted model takes to answer: one row of a table, and deviations.

The part `rows` needs CatBoost. To time another release, put its source on PYTHONPATH.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy import linalg
from threadpoolctl import threadpool_limits

from benchmarks import accuracy, large
from benchmarks.harness import print_table, timed
from trueridge import KernelRidge, kernels


def median_seconds(calls: list[Callable], arguments: list) -> np.ndarray:
    """Return each call's median time. They take turns, so that a slow spell hits them all."""
    return np.median([[timed(call, each)[1] for call in calls] for each in arguments], axis=0)


def rows(folder: Path) -> None:
    """Predict one row of a DataFrame at a time, from 6,000 training rows."""

    def row(name):
        X, y, Z, _ = accuracy.split(folder, name, 6000, 0)
        calls = [fit(X, y, Z, False)[0].predict for fit in (large.trueridge, large.catboost)]
        seconds = median_seconds(calls, [Z.iloc[i : i + 1] for i in range(300)])
        return name, *(f"{1000 * each:.2f}" for each in seconds)

    names = "kin40k", "king_county", "diamonds"
    print_table(["Table", "trueridge, ms", "CatBoost, ms"], map(row, names))


def tanimoto(X: np.ndarray, Z: np.ndarray) -> np.ndarray:
    shared = X @ Z.T
    return shared / (np.sum(X * X, axis=1)[:, None] + np.sum(Z * Z, axis=1) - shared)


def plain_deviations(X: np.ndarray, lower: np.ndarray, Z: np.ndarray) -> np.ndarray:
    B = linalg.solve_triangular(lower, tanimoto(X, 1.0 * Z), lower=True, check_finite=False)
    return np.sqrt(1 - np.sum(B**2, axis=0))


@threadpool_limits.wrap(limits=1)
def molecules(_: Path) -> None:
    """Deviations from 3,200 fingerprints on one core, once K has been factorised."""
    with np.load("examples/lipophilicity.npz") as file:
        X, Z = np.split(file["X"], [3200])
        y = file["y"][:3200]

    def row(alpha):
        model = KernelRidge(alpha, kernel=kernels.Tanimoto(), amplitude=1.0, n_jobs=1).fit(X, y)
        lower = np.linalg.cholesky(tanimoto(1.0 * X, 1.0 * X) + alpha * np.eye(len(X)))
        calls = [partial(model.predict, return_std=True), partial(plain_deviations, 1.0 * X, lower)]
        np.testing.assert_allclose(calls[0](Z)[1], calls[1](Z), atol=1e-6)
        seconds = *median_seconds(calls, [Z] * 3), *median_seconds(calls, [Z[:1]] * 9)
        return alpha, *(f"{each:.3f}" for each in seconds)

    print_table(["Alpha", "1,000 molecules, s", "NumPy", "One, s", "NumPy"], map(row, (0.1, 0.01)))


def grid(folder: Path) -> None:
    """Predict a grid of 22,500 points from 40,000 scattered temperatures, on one core."""
    with np.load(folder / "heaton.npz") as file:
        some = np.random.default_rng(0).permutation(len(file["y"]))[:40_000]
        X = file["X"][some].astype(float)
        y = file["y"][some]
    axes = np.linspace(X.min(axis=0), X.max(axis=0), 150).T
    Z = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    kernel = kernels.Matern(1 / 0.09, nu=0.5)
    model = KernelRidge(0.003, kernel=kernel, fit_intercept=True, n_jobs=1).fit(X, y)
    means, both = (timed(model.predict, Z, std)[1] for std in (False, True))
    print(f"The means take {means:.1f} s, and with deviations {both:.1f} s.")


def main() -> None:
    parts = {part.__name__: part for part in (rows, molecules, grid)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    given = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # of unusual columns and test rows
    for name in given.parts or parts:
        parts[name](given.data)


if __name__ == "__main__":
    main()
