"""The automatic estimators on large tables, beside CatBoost and LightGBM with their defaults.

The peers must be installed: pip install catboost lightgbm.
"""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import log_loss, root_mean_squared_error

import trueridge as tr
from benchmarks.accuracy import text_columns
from benchmarks.harness import in_fresh_process, print_table, timed

TEST_ROWS = 20_000
LABELS = ("heart2020",)


def generated(rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 8))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + np.abs(X[:, 2]) + (X[:, 3] > 0) * X[:, 4] + X[:, 5] / 2
    return pd.DataFrame(X, copy=False).add_prefix("x"), y + rng.normal(0, 0.3, rows)


def load(folder: Path, name: str, rows: int) -> tuple:
    """Return up to so many training rows, and other rows for the test."""
    if name == "generated":
        return *generated(rows, 0), *generated(TEST_ROWS, 1)
    if name == "flights":
        with np.load(folder / "nycflights13.npz") as arrays:
            X = pd.DataFrame(arrays["X"].astype(float)).add_prefix("x")
            y = arrays["y"].ravel().astype(float)
    elif name == "raw-flights":
        X = pd.read_csv(folder / "nycflights13.csv.gz").dropna(subset="arr_delay")
        y = X.pop("arr_delay").to_numpy()
        del X["arr_time"]  # it gives the delay away
    else:
        X = pd.read_csv(folder / "tables" / "heart2020.csv.gz")
        y = (X.pop("HeartDisease") == "Yes").to_numpy(int)
    test, train = np.split(np.random.default_rng(0).permutation(len(X)), [TEST_ROWS])
    return X.iloc[train[:rows]], y[train[:rows]], X.iloc[test], y[test]


def trueridge(X, y, Z, labels):
    model = (tr.AutoKernelRidgeClassifier if labels else tr.AutoKernelRidge)(verbose=False)
    assert model.fit(X, y).certificate_.status == "certified"
    return model, Z


def catboost(X, y, Z, labels, **more):
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = text_columns(X)
    X, Z = (frame.fillna(dict.fromkeys(text, "")) for frame in (X, Z))
    model = CatBoostClassifier if labels else CatBoostRegressor
    return model(cat_features=text, verbose=0, allow_writing_files=False, **more).fit(X, y), Z


def lightgbm(X, y, Z, labels):
    from lightgbm import LGBMClassifier, LGBMRegressor

    both = pd.concat([X, Z]).astype(dict.fromkeys(text_columns(X), "category"))
    model = (LGBMClassifier if labels else LGBMRegressor)(verbose=-1)
    return model.fit(both.iloc[: len(X)], y), both.iloc[len(X) :]


CONTENDERS = trueridge, catboost, lightgbm


def measure(contender, folder: Path, name: str, rows: int) -> tuple[float, float, str]:
    """Return the test loss, the seconds of the fit, and a remark on our model."""
    warnings.simplefilter("ignore", UserWarning)  # of unusual columns and test rows
    X, y, Z, truth = load(folder, name, rows)
    (model, Z), seconds = timed(contender, X, y, Z, name in LABELS)
    remark = ""
    if contender is trueridge:
        remark = str(getattr(model.model_, "n_trees_", "exact"))
    if name in LABELS:
        return log_loss(truth, model.predict_proba(Z)), seconds, remark
    if contender is trueridge:
        lower, upper = model.predict_interval(Z)
        remark += f"; {np.mean((lower <= truth) & (truth <= upper)):.1%}"
    return root_mean_squared_error(truth, model.predict(Z)), seconds, remark


def tables(given: argparse.Namespace) -> None:
    def row(name):
        runs = [in_fresh_process(measure, x, given.data, name, 300_000) for x in CONTENDERS]
        losses, seconds, remarks = zip(*(run.value for run in runs), strict=True)
        figures = ", ".join(f"{x:.4g}" for x in losses), ", ".join(f"{x:.1f}" for x in seconds)
        return name, *figures, f"{runs[0].peak_gb:.2f}", remarks[0]

    header = ["Table", "Loss of each", "Seconds of each", "Our GB", "Trees by stage; coverage"]
    print_table(header, map(row, given.names or ["flights", "raw-flights", "heart2020"]))


def one_size(rows: int) -> list[str]:
    X, y = generated(rows, 0)
    (model, _), seconds = timed(trueridge, X, y, None, False)
    Z, truth = generated(10**6, 1)
    with warnings.catch_warnings(action="ignore"), TemporaryDirectory() as folder:
        found, predicting = timed(model.predict, Z)
        tr.save(model, path := Path(folder) / "model")
        size = path.stat().st_size / X.to_numpy().nbytes
    error = root_mean_squared_error(truth, found)
    return [f"{seconds:.0f}", f"{error:.4f}", f"{predicting:.1f}", f"{size:.2f}"]


def millions(_: argparse.Namespace) -> None:
    def row(rows):
        run = in_fresh_process(one_size, rows)
        return f"{rows:,}", *run.value, f"{run.peak_gb:.2f}"

    header = ["Rows", "Fit, s", "RMSE", "A million predictions, s", "File ÷ table", "GB"]
    print_table(header, map(row, (300_000, 3_000_000)))


def plot(given: argparse.Namespace) -> None:
    """Draw time and error against the rows of flights."""
    sizes = 3000, 10_000, 30_000, 100_000, 300_000
    figure = Figure((8, 3.2), layout="constrained")
    time, error = figure.subplots(1, 2)
    for contender, label in zip(CONTENDERS, ["trueridge", "CatBoost", "LightGBM"], strict=True):
        runs = (in_fresh_process(measure, contender, given.data, "flights", n) for n in sizes)
        losses, seconds, _ = zip(*(run.value for run in runs), strict=True)
        time.loglog(sizes, seconds, "o-", label=label)
        error.semilogx(sizes, losses, "o-")
    time.set(xlabel="Training rows", ylabel="Seconds to fit")
    error.set(xlabel="Training rows", ylabel="Test RMSE, minutes")
    figure.legend(frameon=False, loc="outside upper center", ncols=3)
    figure.savefig(given.output, dpi=100)


def main() -> None:
    parts = {each.__name__: each for each in (tables, millions, plot)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("names", nargs="*", help="only these tables")
    parser.add_argument("--output", default="docs/figures/large-tables.png", help="of the plot")
    given = parser.parse_args()
    parts[given.part](given)


if __name__ == "__main__":
    main()
