"""Keeps equal rows on one side of a split. A copy on the other side rewards memorising."""

from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from trueridge._arrays import Array, Rows
from trueridge._equal_rows import first_copies
from trueridge._warnings import warn

FEWEST_LEVELS = 5
"""With fewer distinct rows, X is a set of levels, and to remember each is the right model."""

FEW_LEVELS = 20
MANY_REPEATS = 5
"""With fewer than the first, each repeated as often as the second, X may be such a set."""

_SPLIT = "so equal rows are scored on both sides of a split, which may favour memorising."


def copies_of(X: Rows, weights: Array, *, precomputed: bool = False) -> Array:
    """Return the number of the first row that equals each row. One of weight 0 stands alone."""
    rows = np.flatnonzero(weights)
    if not precomputed or sparse.issparse(X):
        return first_copies(X, rows)
    # Rounding may part the kernel values of equal rows, but their sums stay adjacent.
    first = np.arange(len(X))
    sums = np.einsum("ij,j->i", X, np.sin(first + 1.0))
    order = rows[np.argsort(sums[rows], kind="stable")]
    slack = 1e-12 * np.abs(X.diagonal())
    for i, j in pairwise(order):
        if sums[j] - sums[i] <= len(X) * slack[i] and np.abs(X[i] - X[j]).max() <= slack[i]:
            first[j] = first[i]
    least = np.arange(len(X))
    np.minimum.at(least, first, np.arange(len(X)))
    return np.asarray(least[first])


def merge_copies(first: Array, y: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Give each first copy the mean target and the total weight of its equals, and them no weight.

    Every fit stays the same, and any split then keeps equal rows together. The third result is the
    variance of each group's targets about their mean.
    """
    totals = np.bincount(first, weights, len(first))
    fractions = (weights / np.where(totals > 0, totals, 1.0)[first])[:, None]
    means = y.copy()
    scatter = np.zeros(y.shape)
    np.add.at(means, first, fractions * (y - y[first]))
    np.add.at(scatter, first, fractions * (y - means[first]) ** 2)
    return means, totals, scatter


def are_measurements(first: Array, y: Array, weights: Array) -> bool:
    """Tell whether equal rows are separate measurements at settings that new rows will repeat."""
    counts = np.bincount(first[weights > 0])
    if np.count_nonzero(counts) < FEWEST_LEVELS:
        return True
    _, totals, scatter = merge_copies(first, y, weights)
    variance = weights @ (y - weights @ y / weights.sum()) ** 2
    repeated = np.median(counts[counts > 0]) >= MANY_REPEATS
    return bool(repeated and np.all(totals @ scatter > 0.01 * variance))


def keeps_together(first: Array, y: Array, weights: Array, folds: int) -> bool:
    """Tell whether there are copies, and they are not a few levels that new rows will repeat."""
    counts = np.bincount(first[weights > 0])
    levels = np.count_nonzero(counts)
    if levels == counts.sum() or are_measurements(first, y, weights):
        return False
    repeated = np.median(counts[counts > 0]) >= MANY_REPEATS
    if levels < folds or (repeated and levels < FEW_LEVELS):
        warn(f"X has only {levels} distinct rows, too few to hold any out, {_SPLIT}")
        return False
    return True


def joined(groups: Array, first: Array, folds: int) -> Array:
    """Join the groups that share a row, unless that leaves too little to hold out."""
    names, codes = np.unique(groups, return_inverse=True)
    links = sparse.coo_array((np.ones(len(first)), (codes, codes[first])), (len(names),) * 2)
    count, components = connected_components(links, directed=False)
    if count == len(names):
        return groups
    largest = max(len(first) / 2, np.bincount(codes).max())
    if count >= folds and np.bincount(components[codes]).max() <= largest:
        return np.asarray(components[codes])
    warn(f"Too many of the groups share rows of X for those groups to be joined, {_SPLIT}")
    return groups
