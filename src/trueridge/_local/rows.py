"""The distinct rows of a table, which cells fit, and the parts of them that are held out."""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array
from trueridge._held_out.copies import copies_of
from trueridge._held_out.splitter import Splitter
from trueridge._learn.objective import Targets


@dataclass(frozen=True, eq=False)
class Shares:
    """A share is those copies of one distinct row that belong to one unit, and so leave together.

    Most distinct rows have one share. Shares are in the order of their distinct rows.
    """

    row: Array
    unit: Array
    weights: Array
    y: Array
    """The weighted mean of its copies' targets."""

    def take(self, shares: Array) -> "Shares":
        return Shares(*(values[shares] for values in vars(self).values()))


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """No tree could part equal rows, and a fit needs only their total weight and mean target."""

    X: Array
    weights: Array
    shares: Shares
    starts: Array
    """Where each distinct row's shares begin, and where the last one's end."""
    given: Array
    """The numbers of the table's rows that have a positive weight."""
    share_of_given: Array

    @staticmethod
    def of(X: Array, targets: Targets) -> "DistinctRows":
        splitter = Splitter.of(X, targets.y, targets.weights, targets.groups)
        given = splitter.rows
        first, row = np.unique(copies_of(X, targets.weights)[given], return_inverse=True)
        unit = splitter.ranks(None)
        _, one, share = np.unique(row * len(X) + unit, return_index=True, return_inverse=True)
        weights, y = _merged(share, targets.weights[given], targets.y[given])
        shares = Shares(row[one], unit[one], weights, y)
        starts = np.searchsorted(shares.row, np.arange(len(first) + 1))
        distinct = X if len(first) == len(X) else X[first]
        return DistinctRows(
            distinct, np.bincount(shares.row, weights), shares, starts, given, share
        )

    @staticmethod
    def as_they_are(X: Array, weights: Array, y: Array) -> "DistinctRows":
        """Take each row for a distinct one, with one share that is a unit of its own."""
        rows = np.arange(len(X))
        shares = Shares(rows, rows, weights, y)
        return DistinctRows(X, weights, shares, np.arange(len(X) + 1), rows, rows)

    def means(self, y: Array) -> Array:
        """Return each distinct row's mean of its shares' values."""
        return _merged(self.shares.row, self.shares.weights, y)[1]

    def shares_of(self, rows: Array) -> Array:
        counts = self.starts[rows + 1] - self.starts[rows]
        skipped = self.starts[rows] - (np.cumsum(counts) - counts)
        return np.asarray(np.arange(counts.sum()) + np.repeat(skipped, counts))


def _merged(labels: Array, weights: Array, y: Array) -> tuple[Array, Array]:
    """Return the total weight and the mean of each label. Equal values keep their last digit."""
    totals = np.bincount(labels, weights)
    means = np.empty((len(totals), y.shape[1]))
    means[labels] = y
    fractions = weights / totals[labels]
    for mean, values in zip(means.T, y.T, strict=True):
        mean += np.bincount(labels, fractions * (values - mean[labels]))
    return totals, means
