"""How much too small the held-out errors are, because the model was chosen to make them small.

The two rules are fitted to simulations and to small samples of real tables, and are not proven.
`python -m benchmarks.uncertainty DATA small` measures the coverage that they give.
"""

from math import exp, hypot, sqrt

import numpy as np

from trueridge._arrays import Array

MOST_COLUMNS = 30
"""Beyond so many columns, the priors keep a learnt kernel from fitting the noise any further."""


def optimism(rows: float, learnt_columns: int) -> float:
    """Return the factor by which new errors exceed held-out ones, for so many independent rows."""
    of_tuning = 12 / (rows + 6)
    of_learning = 1.3 * sqrt(min(learnt_columns, MOST_COLUMNS)) / rows**0.6
    return exp(hypot(of_tuning, of_learning))


def independent_rows(residuals: Array, groups: Array) -> float:
    """Return how many independent rows the residuals are worth. `groups` numbers them from 0.

    The design effect is the factor by which the groups raise the variance of the mean. A model that
    was chosen on these groups hides part of it, so the count is drawn towards that of the groups.
    """
    unit = residuals / (np.abs(residuals).max() or 1.0)
    sums = np.bincount(groups, unit)
    design_effect = max(float(sums @ sums / (unit @ unit or 1.0)), 1.0)
    return float(max(sqrt(len(residuals) * len(sums)) / design_effect, len(sums)))
