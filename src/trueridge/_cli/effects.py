"""Find which columns a model depends on and in what way, and whether one gives the target away."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from trueridge._arrays import Array
from trueridge._cli.scores import scores
from trueridge._cli.splits import Dataset, Split
from trueridge._encoding.encoders import Category, Date
from trueridge._encoding.preprocessing import Preprocessing
from trueridge._estimators.frames import source_columns
from trueridge._io.table_model import Effect, Score, TableModel, predict_targets
from trueridge._learn.importance import importances
from trueridge._tables.options import quote

_MAX_COLUMNS = 500
"""With more columns, finding their importances can take longer than `fit` itself."""
_MAIN_COLUMNS, _LEAST_IMPORTANCE = 4, 0.02
_ROWS, _VALUES = 100, 9
_FEWEST_HELD_OUT = 10


def find_effects(
    estimator: Any, table: Preprocessing, sample: Dataset, seed: int
) -> tuple[Effect, ...]:
    """Return each column's importance, with the partial dependence on the main ones."""
    columns = source_columns(table)
    used = np.unique(columns)
    if hasattr(estimator, "feature_importances_"):
        shares = estimator.feature_importances_[used]
    elif len(used) <= _MAX_COLUMNS:
        predict = estimator.decision_function if is_classifier(estimator) else estimator.predict
        shares = importances(predict, sample.X, sample.weights, columns, seed)
    else:
        return ()
    chances = sample.weights / sample.weights.sum()
    rows = sample.X[np.random.default_rng(seed).choice(len(chances), _ROWS, p=chances)]
    effects = []
    for rank, i in enumerate(np.argsort(-shares, kind="stable")):
        encoder, own = table.encoders[used[i]], columns == used[i]
        if rank >= _MAIN_COLUMNS or shares[i] < _LEAST_IMPORTANCE:
            effects.append(Effect(encoder.name, float(shares[i])))
            continue
        values, positions, features = _grid(encoder, sample.X[:, own])
        varied = np.tile(rows, (len(values), 1))
        varied[:, np.flatnonzero(own)[: features.shape[1]]] = features.repeat(_ROWS, axis=0)
        predicted = predict_targets(estimator, varied, table.labels).reshape(len(values), _ROWS, -1)
        means = (predicted == np.array(table.labels) if table.labels else predicted).mean(axis=1)
        # Show the label or the target that changes most. Of two labels, that is the second.
        spread = 1.0 if table.labels else np.atleast_1d(sample.y.std(axis=0)) + np.finfo(float).tiny
        shown = -1 - int((np.ptp(means, axis=0) / spread).round(6)[::-1].argmax())
        of = table.labels[shown] if table.labels else table.targets[shown].name
        curve = tuple(means[:, shown].tolist())
        effects.append(Effect(encoder.name, float(shares[i]), of, values, positions, curve))
    return tuple(effects)


def _grid(encoder: Any, X: Array) -> tuple[tuple[str, ...], tuple[float, ...], Array]:
    """Return typical values of a column as text, as positions, and as its leading features.

    The cycles of a date are not among those, so its effect is that of its trend.
    """
    if isinstance(encoder, Category):
        counts = X[:, : len(encoder.levels)].sum(axis=0)
        common = np.sort(np.argsort(-counts, kind="stable")[:_VALUES])
        return tuple(encoder.levels[i] for i in common), (), np.eye(encoder.width)[common]
    scale = encoder.scale
    known = X[X[:, 1] == 0, 0] if scale.n_missing else X[:, 0]
    grid = np.unique(np.quantile(known, np.linspace(0.02, 0.98, _VALUES), method="nearest"))
    if len(grid) == 1:
        grid = np.array([known.min(), known.max()])
    values = grid * scale.spread + scale.mean
    values[np.abs(values) < 1e-12 * scale.spread] = 0  # Undo the rounding of the scaling.
    texts = encoder.format(values) if isinstance(encoder, Date) else map("{:.6g}".format, values)
    return tuple(texts), tuple(values.tolist()), np.outer(grid, np.eye(scale.width)[0])


def leak_warnings(model: TableModel, sample: Dataset, split: Split) -> tuple[str, ...]:
    """Warn of main columns that give a target away, alone or as the terms of a sum."""
    main = [effect.column for effect in model.effects if effect.values]
    if not main or len(model.effects) < 2 or len(split.held_out) < _FEWEST_HELD_OUT:
        return ()
    table = model._preprocessing
    names = np.array([encoder.name for encoder in table.encoders])[source_columns(table)]
    trial, held_out = sample.take(split.trial), sample.take(split.held_out)

    def warnings(columns: list[str], simple: Any, enough: float) -> list[str]:
        own = np.isin(names, columns)
        predicted = simple.fit(trial.X[:, own], trial.y, trial.weights).predict(held_out.X[:, own])
        return [
            f"{_explained(score):.1%} of {quote(score.target)} is explained by "
            f"{' and '.join(map(quote, columns))} alone. Use --drop for any column that is not "
            "known in advance."
            for score in scores(model.targets, held_out, predicted, None, known=trial)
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
