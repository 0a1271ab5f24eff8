"""How much a model's predictions depend on each column."""

from collections.abc import Callable

import numpy as np

from trueridge._arrays import Array, spans
from trueridge._system.resources import Resources


def importances(
    predict: Callable[[Array], Array],
    X: Array,
    weights: Array,
    columns: Array,
    seed: int,
    resources: Resources,
) -> Array:
    """Return the mean squared change when a column takes another row's value, as a fraction of all.

    Feature j belongs to column `columns[j]`. If the columns are independent, this is in proportion
    to Sobol's total effect. The result has a value for each distinct column, in increasing order.
    """
    distinct = np.unique(columns)
    n, d = X.shape
    count = int(np.clip(6000 // len(distinct), 8, 500))
    own, other = X[np.random.default_rng(seed).choice(n, (2, count), p=weights / weights.sum())]
    before = predict(own).reshape(count, -1)
    changes = np.zeros(len(distinct))
    size = np.ptp(before) or 1.0
    for some in spans(len(distinct), min(2**20, resources.memory // 256) // (count * d) + 1):
        mixed = np.where(columns == distinct[some, None, None], other, own)
        after = predict(mixed.reshape(-1, d)).reshape(len(mixed), count, -1)
        changes[some] = np.sum(((after - before) / size) ** 2, axis=(1, 2))
    return np.asarray(changes / (changes.sum() or 1.0))
