"""Finds the few values of y, such as a code for "missing", that would set the tolerance alone."""

from dataclasses import replace

import numpy as np

from trueridge._arrays import Array
from trueridge._proof.problem import Problem
from trueridge._warnings import warn

GAP = 100
"""An outlier is this many times farther from the median than any other row. A heavy tail
thins out by degrees, and seldom leaves such a gap."""

INFLATION = 10
"""Outliers matter once they multiply the standard deviation by this much."""

WILD = 3
TAIL = 25
"""At most so many values are wild, and so many after them show how heavy the tail is."""


def ordinary_spread(problem: Problem) -> Array | None:
    """Warn of outliers, and return each target's spread without them, or None if none is found."""
    (rows,) = np.nonzero(problem.weights)
    few = min(max(10, len(rows) // 100), len(rows) // 4)
    ordered = np.sort(problem.y[rows], axis=0)
    # A gap needs a range that is far wider than the range without the few at each end.
    suspects = ordered[-1] - ordered[0] > GAP / 2 * (ordered[-1 - few] - ordered[few])
    middle = ordered[len(rows) // 2]
    outliers = [
        (target, rows[far])
        for target in np.flatnonzero(suspects)
        if len(far := _beyond_a_gap(problem.y[rows, target] - middle[target], few))
    ]
    if not outliers:
        return None
    spread = problem.spread()
    found = []
    for target, far in outliers:
        y, weights = (np.delete(a, far, axis=0) for a in (problem.y[:, [target]], problem.weights))
        (rest,) = replace(problem, y=y, weights=weights).spread()
        if spread[target] > INFLATION * rest:
            column = f" of column {target}" * (len(spread) > 1)
            values = ", ".join(f"{problem.y[row, target]:g} in row {row}" for row in far[:5])
            found.append(
                f"{values}{f' and {len(far) - 5} more' * (len(far) > 5)}{column}, which raises "
                f"its standard deviation from {rest:.3g} to {spread[target]:.3g}"
            )
            spread[target] = rest
    if not found:
        return None
    warn(
        f"y holds {'; and '.join(found[:3])}. tol is relative to that, so the tolerance is loose "
        "for the other rows. If such a value stands for a missing one, drop its row."
    )
    return spread


def wild_values(y: Array) -> Array:
    """Return the positions of up to three values that no tail like the others' would give.

    Hill's estimate of the tail's index is the mean gap between the logarithms of its largest
    values. A gap of nine times that has a chance of under one in a thousand.
    """

    def beyond(values: Array, least_gap: float) -> Array:
        deviations = values - np.median(values)
        tail = np.sort(np.abs(deviations[deviations != 0]))[::-1][WILD : WILD + TAIL]
        index = np.log(tail[:-1] / tail[-1]).mean() if len(tail) > 1 else 0.0
        return _beyond_a_gap(deviations, WILD, max(least_gap, float(np.exp(min(9 * index, 99)))))

    # A value that is far too small does its harm on a log scale.
    small = beyond(y.max() / y, GAP) if y.min() > 1e-100 * y.max() > 0 else np.arange(0)
    return np.union1d(beyond(y, INFLATION), small)


def _beyond_a_gap(deviations: Array, few: int, gap: float = GAP) -> Array:
    """Return the positions of at most `few` deviations that dwarf all the others."""
    varying = int(np.count_nonzero(deviations))
    # Many of the others must vary too: a rare class or a mostly zero target has no outliers.
    if (most := min(few, varying // 4, varying - 8)) < 1:
        return np.arange(0)
    order = np.argsort(-np.abs(deviations), kind="stable")[: most + 1]
    sizes = np.abs(deviations[order])
    return order[: np.flatnonzero(sizes[:-1] > gap * sizes[1:]).max(initial=-1) + 1]
