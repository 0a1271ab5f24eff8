"""Measures GaussianProcessRegressor beside scikit-learn's, PyKrige, GPBoost and GPyTorch.

python -m benchmarks.process DATA_FOLDER [likelihoods] [speed] [meuse] [heaton] [heaton_peers]

The folder holds co2.csv, meuse.txt and heaton.npz. A peer that is not installed is left out.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import qmc
from sklearn.gaussian_process import GaussianProcessRegressor as ScikitLearn
from sklearn.gaussian_process import kernels as gp

from benchmarks.harness import in_fresh_process, print_table, timed
from benchmarks.workloads import Split
from trueridge import GaussianProcessRegressor, kernels


@dataclass(frozen=True)
class Task:
    name: str
    X: np.ndarray
    y: np.ndarray
    kernel: gp.Kernel
    normalize_y: bool = True


def co2(folder: Path) -> Task:
    """Monthly means, with the kernel of Rasmussen and Williams (2006), section 5.4.3."""
    weekly = pd.read_csv(folder / "co2.csv", dtype={"date": str}).dropna()
    dates = pd.to_datetime(weekly["date"])
    monthly = weekly["co2"].groupby(dates.dt.year + dates.dt.month / 12).mean()
    seasons = gp.ExpSineSquared(1.0, 1.0, periodicity_bounds="fixed")
    kernel = 50.0**2 * gp.RBF(50.0) + 2.0**2 * gp.RBF(100.0) * seasons
    kernel += 0.5**2 * gp.RationalQuadratic() + 0.1**2 * gp.RBF(0.1) + gp.WhiteKernel(0.1**2)
    y = monthly.to_numpy()
    return Task("CO₂", monthly.index.to_numpy()[:, None], y - y.mean(), kernel, normalize_y=False)


def branin(rows: int) -> Task:
    X = qmc.LatinHypercube(2, seed=0).random(rows)
    a, b = qmc.scale(X, [-5, 0], [10, 15]).T
    y = (b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6) ** 2
    y += 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10
    return Task("Branin", X, y, 1.0 * gp.Matern([1.0, 1.0], (1e-2, 1e2), nu=2.5))


def borehole(rows: int) -> Task:
    X = qmc.LatinHypercube(8, seed=0).random(rows)
    lowest = [0.05, 100, 63_070, 990, 63.1, 700, 1120, 9855]
    highest = [0.15, 50_000, 115_600, 1110, 116, 820, 1680, 12_045]
    rw, r, Tu, Hu, Tl, Hl, L, Kw = qmc.scale(X, lowest, highest).T
    ratio = np.log(r / rw)
    y = 2 * np.pi * Tu * (Hu - Hl) / (ratio * (1 + 2 * L * Tu / (ratio * rw**2 * Kw) + Tu / Tl))
    return Task("Borehole", X, y, 1.0 * gp.Matern(np.ones(8), nu=2.5))


def noisy(rows: int, columns: int, kernel: gp.Kernel) -> Task:
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(rows, columns))
    y = np.sin(6 * X[:, 0]) + X[:, -1] ** 2 + 0.1 * rng.normal(size=rows)
    scales = "a scale for each" if kernel.anisotropic else "one scale"
    name = f"{type(kernel).__name__} on {columns} columns, {scales}"
    return Task(name, X, y, 1.0 * kernel + gp.WhiteKernel())


def learn_each(tasks: list[Task]) -> None:
    def row(task):
        likelihoods = []
        seconds = []
        for kind in (GaussianProcessRegressor, ScikitLearn):
            model = kind(task.kernel, normalize_y=task.normalize_y)
            repeats = 15 if len(task.y) <= 100 else 1
            with warnings.catch_warnings(action="ignore"):  # both warn of parameters' bounds
                seconds.append(min(timed(model.fit, task.X, task.y)[1] for _ in range(repeats)))
            likelihoods.append(f"{model.log_marginal_likelihood_value_:.2f}")
        times = (f"{each:.3g}" for each in seconds)
        return task.name, len(task.y), *likelihoods, *times, f"{seconds[1] / seconds[0]:.1f}"

    header = (
        "Data",
        "Rows",
        "Log likelihood",
        "scikit-learn's",
        "Seconds",
        "scikit-learn's",
        "Ratio",
    )
    print_table(header, map(row, tasks))


def likelihoods(folder: Path) -> None:
    """Both libraries start from the same kernel."""
    learn_each([co2(folder), branin(50), borehole(50), borehole(200)])


def speed(folder: Path) -> None:
    """sin 6x₁ plus the last column squared, with noise of 0.1."""
    shapes = [(2, gp.RBF()), (2, gp.Matern()), (5, gp.RBF(np.ones(5)))]
    learn_each([noisy(rows, *shape) for rows in (50, 2000) for shape in shapes])


def meuse(folder: Path) -> None:
    """Universal kriging of log zinc, from 125 sites to the other 30."""
    if not find_spec("pykrige"):
        return
    from pykrige.uk import UniversalKriging

    table = pd.read_csv(folder / "meuse.txt").sample(frac=1, random_state=0)
    rows = np.column_stack([table["x"], table["y"], np.sqrt(table["dist"])])
    X, Z = np.split(rows, [125])
    y = np.log(table["zinc"].to_numpy()[:125])

    def row(name):
        by_covariate = name == "√distance to the river"
        seen = np.s_[:, : 2 + by_covariate]
        kernel = 0.15 * kernels.Matern(1 / 300**2, nu=0.5) + kernels.White(0.05)
        trend = [2] if by_covariate else "linear"
        model = GaussianProcessRegressor(kernel, alpha=0, optimizer=None, trend=trend)
        mean, std = model.fit(X[seen], y).predict(Z[seen], return_std=True)
        variogram = {"psill": 0.15, "range": 3 * 300, "nugget": 0.05}
        drift = {"drift_terms": ["regional_linear"]}
        at_new = {}
        if by_covariate:
            drift = {"drift_terms": ["specified"], "specified_drift": [X[:, 2]]}
            at_new = {"specified_drift_arrays": [Z[:, 2]]}
        peer = UniversalKriging(X[:, 0], X[:, 1], y, "exponential", variogram, **drift)
        theirs = peer.execute("points", Z[:, 0], Z[:, 1], **at_new)
        gaps = np.abs(np.array([mean, std**2]) - np.array(theirs)).max(axis=1)
        return name, *(f"{gap:.1e}" for gap in gaps)

    header = "Trend", "Largest gap to PyKrige's mean", "To its variance"
    print_table(header, map(row, ["Linear in the coordinates", "√distance to the river"]))


@dataclass(frozen=True)
class Map:
    """What a contender found at the test points, and the seconds of each of its three stages."""

    mean: np.ndarray
    std: np.ndarray
    seconds: list[float]
    note: str


def with_trueridge(split: Split) -> Map:
    kernel = 1.0 * kernels.Matern(nu=0.5) + kernels.White()
    model = GaussianProcessRegressor(kernel, trend="linear", max_memory="1.5GB")
    _, fitting = timed(model.fit, split.X, split.y)
    (mean, std), predicting = timed(model.predict, split.X_test, True)
    samples, sampling = timed(model.sample_y, split.X_test, 10)
    spread = np.std((samples - mean[:, None]) / std[:, None])
    note = f"{model.kernel_}, {model.certificate_.status}; samples' spread over std: {spread:.3f}"
    return Map(mean, std, [fitting, predicting, sampling], note)


def with_gpboost(split: Split) -> Map:
    """The same model, by its default Vecchia approximation."""
    import gpboost

    def basis(X):
        return np.column_stack([np.ones(len(X)), X - split.X.mean(axis=0)])

    def fit():
        model = gpboost.GPModel(gp_coords=split.X, cov_function="exponential", gp_approx="vecchia")
        return model.fit(y=split.y, X=basis(split.X))

    model, fitting = timed(fit)
    at = {"gp_coords_pred": split.X_test, "X_pred": basis(split.X_test)}
    found, predicting = timed(lambda: model.predict(**at, predict_var=True))
    _, sampling = timed(lambda: model.predict(**at, sample_posterior=True, num_post_samples=10))
    note = f"nugget, sill and range: {np.ravel(model.get_cov_pars()).round(5)}"
    return Map(found["mu"], np.sqrt(found["var"]), [fitting, predicting, sampling], note)


def with_gpytorch(split: Split) -> Map:
    """KISS-GP on a grid of 200 × 200, with LOVE's variances and samples.

    Adam gets 50 steps or three minutes. The preconditioner is off, since with it 30 steps did not
    end in ten minutes, and took 10 GB.
    """
    import gpytorch
    import torch

    X, Z = (torch.tensor(each - split.X.mean(axis=0)).float() for each in (split.X, split.X_test))
    level = split.y.mean()
    scale = split.y.std()
    y = torch.tensor((split.y - level) / scale).float()

    class Model(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(X, y, gpytorch.likelihoods.GaussianLikelihood())
            self.mean = gpytorch.means.LinearMean(2)
            ends = [(float(column.min()), float(column.max())) for column in torch.cat([X, Z]).T]
            matern = gpytorch.kernels.MaternKernel(nu=0.5)
            grid = gpytorch.kernels.GridInterpolationKernel(matern, 200, 2, ends)
            self.kernel = gpytorch.kernels.ScaleKernel(grid)

        def forward(self, rows):
            return gpytorch.distributions.MultivariateNormal(self.mean(rows), self.kernel(rows))

    torch.manual_seed(0)
    model = Model()
    likelihood = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    adam = torch.optim.Adam(model.parameters(), lr=0.15)

    def fit():
        end = time.perf_counter() + 180
        steps = 0
        while steps < 50 and time.perf_counter() < end:
            adam.zero_grad()
            (-likelihood(model(X), y)).backward()
            adam.step()
            steps += 1
        return steps

    def predict():
        found = model.likelihood(model(Z))
        return level + scale * found.mean.numpy(), scale * found.stddev.numpy()

    with gpytorch.settings.max_preconditioner_size(0):
        steps, fitting = timed(fit)
        model.eval()
        with torch.no_grad(), gpytorch.settings.fast_pred_var():
            (mean, std), predicting = timed(predict)
            with gpytorch.settings.fast_pred_samples():
                _, sampling = timed(lambda: model(Z).sample(torch.Size([10])))
    return Map(mean, std, [fitting, predicting, sampling], f"{steps} steps")


def on_heaton(contender: Callable[[Split], Map], folder: Path) -> list[str]:
    with np.load(folder / "heaton.npz") as file:
        X = file["X"].astype(float)
        y = file["y"].astype(float)
        test = file["test"]
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):  # the samples are said to be approximate
        found = contender(Split(X[~test], y[~test], X[test], y[test]))
    seconds = [*found.seconds, sum(found.seconds), time.process_time() - start]
    errors = np.abs(found.mean - y[test])
    scores = f"{np.sqrt(np.mean(errors**2)):.3f}", f"{np.mean(errors < 1.96 * found.std):.1%}"
    return [*(f"{each:.1f}" for each in seconds), *scores, found.note]


def compare_on_heaton(contenders: dict[str, Callable[[Split], Map]], folder: Path) -> None:
    def row(name):
        measured = in_fresh_process(on_heaton, contenders[name], folder)
        return name, f"{measured.peak_gb:.2f}", *measured.value

    stages = "Learn and fit (s)", "Errors (s)", "Ten samples (s)", "All (s)", "CPU (s)"
    header = "Library", "GB", *stages, "RMSE", "Inside 95%", "Notes"
    print_table(header, (row(name) for name in contenders if find_spec(name.lower())))


def heaton(folder: Path) -> None:
    """105,569 temperatures, with errors and simulations at the 42,740 points under the clouds."""
    compare_on_heaton({"trueridge": with_trueridge}, folder)


def heaton_peers(folder: Path) -> None:
    """The same job in other libraries."""
    compare_on_heaton({"GPBoost": with_gpboost, "GPyTorch": with_gpytorch}, folder)


def main() -> None:
    parts = {part.__name__: part for part in (likelihoods, speed, meuse, heaton, heaton_peers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    given = parser.parse_args()
    for name in given.parts or parts:
        print(f"\n{parts[name].__doc__}")
        parts[name](given.folder)


if __name__ == "__main__":
    main()
