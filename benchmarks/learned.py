"""Measures KernelRidgeCV(scaling="learned") beside other ways to learn a kernel.

python -m benchmarks.learned DATA_FOLDER [anisotropic] [groups] [heaton]

The part `groups` needs himalaya.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as process_kernels

from benchmarks.harness import print_table, timed
from benchmarks.workloads import Split
from trueridge import KernelRidgeCV, kernels


def compare(models: dict, split: Split) -> None:
    def row(name):
        with warnings.catch_warnings(action="ignore"):  # peers warn of their parameters' limits
            _, seconds = timed(models[name].fit, split.X, split.y)
        error = np.ravel(models[name].predict(split.X_test)) - split.y_test.ravel()
        return name, f"{seconds:.1f}", f"{np.sqrt(np.mean(error**2)):.4f}"

    print_table(("Model", "Seconds", "Test RMSE"), map(row, models))


def anisotropic(folder: Path) -> None:
    """2,000 rows of 8 columns, of which one matters much, two a little, and five not at all."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(4000, 8))
    y = np.sin(8 * X[:, 0]) + np.cos(2 * X[:, 1]) * X[:, 2]
    theirs = 1.0 * process_kernels.RBF(np.ones(8)) + process_kernels.WhiteKernel(0.1)
    models = {
        "learned": KernelRidgeCV(scaling="learned"),
        "one gamma": KernelRidgeCV(),
        "GaussianProcessRegressor": GaussianProcessRegressor(theirs, normalize_y=True),
    }
    noisy = y[:2000] + 0.1 * rng.normal(size=2000)
    compare(models, Split(X[:2000], noisy, X[2000:], y[2000:]))


def groups(folder: Path) -> None:
    """1,000 rows of three groups of 300 columns: a strong one, a weak one and a useless one."""
    from himalaya.kernel_ridge import ColumnKernelizer, Kernelizer, MultipleKernelRidgeCV
    from sklearn.pipeline import make_pipeline

    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 900))
    y = X @ (rng.normal(size=900) * np.repeat([1.0, 0.2, 0.0], 300) / np.sqrt(300))
    parts = [slice(start, start + 300) for start in (0, 300, 600)]
    ours = sum(kernels.Linear().on(range(part.start, part.stop)) for part in parts)
    models = {
        "learned": KernelRidgeCV(kernel=ours, scaling="learned"),
        "one kernel": KernelRidgeCV(kernel="linear"),
        "himalaya": make_pipeline(
            ColumnKernelizer([(str(part.start), Kernelizer(), part) for part in parts]),
            MultipleKernelRidgeCV(
                "precomputed",
                solver_params={"alphas": np.logspace(-2, 5, 15), "progress_bar": False},
                random_state=0,
            ),
        ),
    }
    noisy = y[:1000] + 0.7 * rng.normal(size=1000)
    compare(models, Split(X[:1000], noisy, X[1000:], y[1000:]))


def heaton(folder: Path) -> None:
    """105,569 temperatures on a map, tested under the clouds."""
    with np.load(folder / "heaton.npz") as file:
        X = file["X"]
        y = file["y"]
        test = file["test"]
    model = KernelRidgeCV(kernel=kernels.Matern(nu=0.5), scaling="learned")
    compare({"learned": model}, Split(X[~test], y[~test], X[test], y[test]))
    print(model.kernel_, model.alpha_, model.certificate_.status)


def main() -> None:
    parts = {part.__name__: part for part in (anisotropic, groups, heaton)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    given = parser.parse_args()
    for name in given.parts or parts:
        print(f"\n{parts[name].__doc__}")
        parts[name](given.folder)


if __name__ == "__main__":
    main()
