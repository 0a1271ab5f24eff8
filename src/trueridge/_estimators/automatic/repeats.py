"""Learns how far to trust the training rows that equal a query."""

from collections.abc import Callable
from itertools import product

import numpy as np

from trueridge._arrays import Array
from trueridge._estimators.automatic.examples import Examples
from trueridge._models.maps import KnownRows, keys_of

PRIORS = 10.0, 3.0, 1.0, 0.3, 0.1
FEWEST_COPIES = 20

GAIN = 0.02
EVIDENCE = 2.5
"""It must remove this fraction of the copies' loss, by so many standard errors."""


def known_rows(
    examples: Examples,
    rows: Array,
    predictions: Array,
    loss: Callable[[Array, Array], Array],
    reaches: tuple[float, ...] = (1.0,),
) -> KnownRows | None:
    """Leave out one copy at a time, given the ridge fit's predictions for some unseen rows.

    `loss` takes targets and predictions, and gives a value for each row.
    """
    if examples.targets.groups is not None:  # new rows will not repeat these
        return None
    y = examples.targets.y
    counts = examples.counts
    keys = keys_of(examples.as_queries)
    known = KnownRows.of(keys[counts > 0], counts[counts > 0], y[counts > 0], 1.0, 1.0)
    places = np.searchsorted(known.keys, keys[rows])
    repeated = known.counts[places] > 1
    rows, places, predictions = (each[repeated] for each in (rows, places, predictions))
    if counts[rows].sum() < FEWEST_COPIES:
        return None
    others = known.counts[places, None] - 1
    means = known.means[places] + (known.means[places] - y[rows]) / others
    before = counts[rows] * loss(y[rows], predictions)

    def gains(prior: float, reach: float) -> Array:
        mixed = (prior * predictions + others * reach * means) / (prior + others)
        return np.bincount(places, before - counts[rows] * loss(y[rows], mixed))

    prior, reach = max(product(PRIORS, reaches), key=lambda choice: gains(*choice).sum())
    best = gains(prior, reach)
    if best.sum() <= max(GAIN * before.sum(), EVIDENCE * float(np.linalg.norm(best))):
        return None
    return KnownRows(known.keys, known.counts, known.means, prior, reach)
