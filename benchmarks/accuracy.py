"""AutoKernelRidge beside boosting and xRFM, each with its defaults, on raw tables.

CatBoost and xRFM take part if they are installed: pip install catboost xrfm.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.harness import in_fresh_process, print_table, timed
from trueridge import AutoKernelRidge, AutoKernelRidgeClassifier

TABLES = {
    # name: file, target
    "california": ("california_housing.csv", "median_house_value"),
    "bike": ("bike.npz", None),
    "diamonds": ("diamonds.csv", "price"),
    "kin40k": ("kin40k.npz", None),
    "pol": ("pol.npz", None),
    "protein": ("protein.npz", None),
    "elevators": ("elevators.npz", None),
    "esol": ("esol.npz", None),
    "king_county": ("king_county.csv.gz", "price"),
    "deliveries": ("deliveries.csv.gz", "time_to_delivery"),
    "adult": ("adult.csv.gz", "income"),
    "credit": ("credit.csv.gz", "Status"),
}
LABELS = ("adult", "credit")


def split(folder: Path, name: str, rows: int, seed: int) -> tuple:
    """Hold out a quarter of the table, up to 4,000 rows, and train on some of the rest."""
    file, target = TABLES[name]
    if target is None:
        with np.load(folder / file) as arrays:
            X = pd.DataFrame(arrays["X"].astype(float)).add_prefix("x")
            y = arrays["y"].ravel()
    else:
        X = pd.read_csv(folder / file)
        y = X.pop(target).to_numpy()
    y = np.unique(y, return_inverse=True)[1] if name in LABELS else y.astype(float)
    order = np.random.default_rng(seed).permutation(len(X))
    test, train = np.split(order, [min(len(X) // 4, 4000)])
    return X.iloc[train[:rows]], y[train[:rows]], X.iloc[test], y[test]


def text_columns(X: pd.DataFrame) -> list[str]:
    return list(X.select_dtypes(exclude="number").columns)


def trueridge(X, y, Z, labels):
    model = (AutoKernelRidgeClassifier if labels else AutoKernelRidge)(verbose=False).fit(X, y)
    assert model.certificate_.status == "certified"
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of unusual test rows
        return model.predict(Z)


def boosting(X, y, Z, labels):
    both = pd.concat([X, Z]).astype(dict.fromkeys(text_columns(X), "category"))
    model = HistGradientBoostingClassifier if labels else HistGradientBoostingRegressor
    return model(random_state=0).fit(both.iloc[: len(X)], y).predict(both.iloc[len(X) :])


def catboost(X, y, Z, labels):
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = text_columns(X)
    X, Z = (frame.fillna(dict.fromkeys(text, "")) for frame in (X, Z))
    model = CatBoostClassifier if labels else CatBoostRegressor
    return model(cat_features=text, verbose=0, allow_writing_files=False).fit(X, y).predict(Z)


def xrfm(X, y, Z, labels):
    """It takes standardised numbers, and needs some of the training rows for validation."""
    import torch
    from xrfm import xRFM

    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    X, Z = (torch.tensor(a).float() for a in (encoder.fit_transform(X), encoder.transform(Z)))
    mean = y.mean()
    spread = y.std()
    cut = len(y) - len(y) // 10
    y = torch.tensor(y) if labels else torch.tensor((y - mean) / spread).float()[:, None]
    metric = "accuracy" if labels else "mse"
    model = xRFM(device="cpu", tuning_metric=metric, verbose=False, random_state=0)
    model.fit(X[:cut], y[:cut], X[cut:], y[cut:])
    found = np.ravel(model.predict(Z))
    return found if labels else mean + spread * found


def score(contender: Callable, folder: Path, name: str, rows: int, splits: int) -> np.ndarray:
    """Return the mean test error and the mean seconds, of fitting and predicting together."""
    results = []
    for seed in range(splits):
        X, y, Z, truth = split(folder, name, rows, seed)
        found, seconds = timed(contender, X, y, Z, name in LABELS)
        error = np.mean(found != truth) if name in LABELS else np.mean((found - truth) ** 2) ** 0.5
        results.append((error, seconds))
    return np.mean(results, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--rows", type=int, default=6000, help="the most rows to train on")
    parser.add_argument("--splits", type=int, default=3)
    given = parser.parse_args()
    contenders = [trueridge, *(peer for peer in (catboost, xrfm) if find_spec(peer.__name__))]

    def rows() -> Iterator[list[str]]:
        ratios = []
        for name in given.tables:
            task = given.data, name, given.rows, given.splits
            baseline, _ = score(boosting, *task)
            runs = [in_fresh_process(score, each, *task) for each in contenders]
            errors, seconds = np.transpose([run.value for run in runs])
            if name in LABELS:
                figures = [f"{error:.1%}" for error in (baseline, *errors)]
            else:
                ratios.append(errors / baseline)
                figures = [f"{baseline:.4g}", *(f"{ratio:.3f}" for ratio in ratios[-1])]
            times = ", ".join(f"{each:.1f}" for each in seconds)
            yield [name, *figures, times, f"{runs[0].peak_gb:.2f}"]
        if ratios:
            means = np.exp(np.log(ratios).mean(axis=0))
            yield ["Geometric mean", "", *(f"{mean:.3f}" for mean in means), "", ""]

    names = (f"{each.__name__} ÷ boosting" for each in contenders)
    print_table(["Table", "Boosting's error", *names, "Seconds", "trueridge's peak GB"], rows())


if __name__ == "__main__":
    main()
