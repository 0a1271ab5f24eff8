"""Warn of columns that give the target away."""

from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from trueridge._cli.training.scores import Predictions, scores
from trueridge._cli.training.splits import Dataset, TrialSplit
from trueridge._encoding.preprocessing import Preprocessing
from trueridge._models.table import TableModel
from trueridge._models.validation import Score
from trueridge._tables.options import quote

_FEWEST_HELD_OUT = 10


def leak_warnings(
    model: TableModel, table: Preprocessing, sample: Dataset, split: TrialSplit
) -> tuple[str, ...]:
    """Warn of main columns that give a target away, alone or as the terms of a sum.

    `table` is the encoding of the sample's rows.
    """
    main = [effect.column for effect in model.effects if effect.values]
    if not sample.labels:
        complete = np.isnan(sample.y.reshape(len(sample.y), -1)).sum(axis=1) == 0
        split = TrialSplit(*(rows[complete[rows]] for rows in (split.trial, split.held_out)))
    rows = min(len(split.trial), len(split.held_out))
    if not main or len(model.effects) < 2 or rows < _FEWEST_HELD_OUT:
        return ()
    names = np.array([encoder.name for encoder in table.encoders])[table.source_columns]
    trial = sample.take(split.trial)
    held_out = sample.take(split.held_out)

    def warnings(columns: list[str], simple: Any, enough: float) -> list[str]:
        own = np.isin(names, columns)
        predicted = simple.fit(trial.X[:, own], trial.y, trial.weights).predict(held_out.X[:, own])
        return [
            f"{_explained(score):.1%} of {quote(score.target)} is explained by "
            f"{' and '.join(map(quote, columns))} alone. Use --drop for any column that is not "
            "known in advance."
            for score in scores(model.targets, held_out, Predictions(predicted), known=trial)
            if _explained(score) > enough
        ]

    kind = DecisionTreeClassifier if sample.labels else DecisionTreeRegressor
    tree = kind(max_leaf_nodes=64, min_samples_leaf=3, random_state=0)
    found = [warning for column in main for warning in warnings([column], tree, 0.98)]
    return tuple(found if found or sample.labels else warnings(main, LinearRegression(), 0.9999))


def _explained(score: Score) -> float:
    """Return R², or for labels the share of the baseline's mistakes that are avoided."""
    if score.measure == "rmse":
        return score.r2 or 0.0
    return 1 - score.error / score.baseline if score.baseline else 0.0
