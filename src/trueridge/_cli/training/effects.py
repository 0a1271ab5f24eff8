"""Find which columns a model depends on and in what way."""

from typing import Any

import numpy as np

from trueridge._arrays import Array
from trueridge._cli.training.splits import Dataset
from trueridge._encoding.encoders import Category, Date, Text
from trueridge._learn.importance import importances
from trueridge._models.table import TableModel
from trueridge._models.validation import Effect

_MAX_COLUMNS = 500
"""With more columns, finding their importances can take longer than `fit` itself."""
_MAIN_COLUMNS = 4
_LEAST_IMPORTANCE = 0.02
_ROWS = 100
_VALUES = 9


def find_effects(model: TableModel, sample: Dataset, seed: int) -> tuple[Effect, ...]:
    """Return each column's importance, with the partial dependence on the main ones."""
    estimator = model.estimator
    table = model.preprocessing
    columns = table.source_columns
    used = np.unique(columns)
    if hasattr(estimator, "feature_importances_"):
        shares = estimator.feature_importances_[used]
    elif len(used) <= _MAX_COLUMNS:
        predict = getattr(estimator, "decision_function", estimator.predict)
        resources = model.machine.resources
        shares = importances(predict, sample.X, sample.weights, columns, seed, resources)
    else:
        return ()
    chances = sample.weights / sample.weights.sum()
    rows = sample.X[np.random.default_rng(seed).choice(len(chances), _ROWS, p=chances)]
    effects = []
    for rank, i in enumerate(np.argsort(-shares, kind="stable")):
        encoder = table.encoders[used[i]]
        own = columns == used[i]
        if rank >= _MAIN_COLUMNS or shares[i] < _LEAST_IMPORTANCE or isinstance(encoder, Text):
            effects.append(Effect(encoder.name, float(shares[i])))
            continue
        values, positions, features = _grid(encoder, sample.X[:, own])
        varied = np.tile(rows, (len(values), 1))
        varied[:, np.flatnonzero(own)[: features.shape[1]]] = features.repeat(_ROWS, axis=0)
        predicted = model.predict_encoded(varied).reshape(len(values), _ROWS, -1)
        means = (predicted == np.array(table.labels) if table.labels else predicted).mean(axis=1)
        # Show the label or the target that changes most. Of two labels, that is the second.
        spread = 1.0 if table.labels else np.nanstd(sample.y, axis=0) + np.finfo(float).tiny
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
        shown = list(np.sort(np.argsort(-counts, kind="stable")[:_VALUES]))
        # The other levels come after these, the commonest first.
        shown += range(len(counts), len(counts) + min(_VALUES - len(shown), len(encoder.rare)))
        names = encoder.levels + encoder.rare
        features = np.zeros((len(shown), encoder.width))
        encoder.write(np.array(shown), features)
        return tuple(names[i] for i in shown), (), features
    scale = encoder.scale
    known = X[X[:, 1] == 0, 0] if scale.n_missing else X[:, 0]
    grid = np.unique(np.quantile(known, np.linspace(0.02, 0.98, _VALUES), method="nearest"))
    if len(grid) == 1:
        grid = np.array([known.min(), known.max()])
    values = grid * scale.spread + scale.mean
    values[np.abs(values) < 1e-12 * scale.spread] = 0  # Undo the rounding of the scaling.
    texts = encoder.format(values) if isinstance(encoder, Date) else map("{:.6g}".format, values)
    return tuple(texts), tuple(values.tolist()), np.outer(grid, np.eye(scale.width)[0])
