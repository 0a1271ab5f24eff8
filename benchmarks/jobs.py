"""The automatic estimators on everyday jobs, beside CatBoost with its defaults.

CatBoost must be installed: pip install catboost.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks import accuracy
from benchmarks.harness import print_table, timed
from benchmarks.large import catboost, trueridge
from trueridge import AutoKernelRidge

ROWS = 3000


def tables(given: argparse.Namespace) -> None:
    """Train on up to 3,000 rows of each table that DATA/tables/tables.json lists."""
    folder = given.data / "tables"
    listed = json.loads((folder / "tables.json").read_text(encoding="utf-8"))
    ratios = {"regression": [], "classification": []}

    def losses(name, seed):
        about = listed[name]
        X = pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
        y = X.pop(about["target"]).to_numpy()
        X = X.drop(columns=about["drop"])
        order = np.random.default_rng(seed).permutation(len(X))
        train, test = np.split(order, [-min(len(X) // 4, ROWS)])
        train = train[:ROWS]
        labels = about["task"] == "classification"
        for contender in (trueridge, catboost):
            # CatBoost takes minutes on many columns of categories, unless they are indicators.
            wide = contender is catboost and len(accuracy.text_columns(X)) > 30
            more = {"one_hot_max_size": 30} if wide else {}
            model, Z = contender(X.iloc[train], y[train], X.iloc[test], labels, **more)
            if labels:
                yield log_loss(y[test], model.predict_proba(Z), labels=model.classes_)
            else:
                yield root_mean_squared_error(y[test], model.predict(Z))

    def row(name):
        ours, theirs = np.mean([list(losses(name, seed)) for seed in range(given.splits)], axis=0)
        ratios[listed[name]["task"]].append(ours / theirs)
        return name, listed[name]["task"], f"{ours / theirs:.3f}"

    print_table(["Table", "Task", "Loss ÷ CatBoost's"], map(row, given.names or listed))
    for task, found in ratios.items():
        if found:
            print(f"Geometric mean for {task}: {np.exp(np.log(found).mean()):.3f}")


def forecast(given: argparse.Namespace) -> None:
    """Predict the hourly bicycle hires of each quarter of 2012 from all the earlier rows."""
    X = pd.read_csv(given.data / "bike.csv").drop(columns=["casual", "registered"])
    y = X.pop("cnt").to_numpy(float)
    quarters = pd.to_datetime(X.dteday.astype(str), format="%Y%m%d").dt.to_period("Q")

    def row(quarter):
        past = (quarters < quarter).to_numpy()
        now = (quarters == quarter).to_numpy()
        model = AutoKernelRidge(verbose=False).fit(X[past], y[past], time="dteday")
        peer, _ = catboost(X[past], y[past], X[now], False)
        errors = (root_mean_squared_error(y[now], each.predict(X[now])) for each in (model, peer))
        lower, upper = model.predict_interval(X[now])
        held = np.mean((lower <= y[now]) & (y[now] <= upper))
        return (
            quarter,
            *(f"{x:.1f}" for x in errors),
            f"{held:.1%}",
            f"{np.median(upper - lower):.0f}",
        )

    header = ["Quarter", "RMSE", "CatBoost's", "Coverage", "Median width"]
    print_table(header, map(row, pd.period_range("2012Q1", "2012Q4", freq="Q")))


def upkeep(given: argparse.Namespace) -> None:
    """Time `explain` and `partial_fit` on 5,000 house prices."""
    X, y, Z, _ = accuracy.split(given.data, "king_county", 5050, 0)
    model, fitting = timed(AutoKernelRidge(verbose=False).fit, X[:5000], y[:5000])
    _, explaining = timed(model.explain, Z[:100])
    before = model.predict(Z)
    _, adding = timed(model.partial_fit, X[5000:], y[5000:])
    moved = np.mean(np.abs(model.predict(Z) / before - 1) > 0.05)
    print(f"fit {fitting:.1f} s; explain 100 rows {explaining:.1f} s; add 50 rows {adding:.1f} s")
    print(f"The new rows move {moved:.1%} of the prices by more than 5%.")


def main() -> None:
    parts = {each.__name__: each for each in (tables, forecast, upkeep)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("names", nargs="*", help="only these tables")
    parser.add_argument("--splits", type=int, default=1)
    given = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # of unusual columns and test rows
    parts[given.part](given)


if __name__ == "__main__":
    main()
