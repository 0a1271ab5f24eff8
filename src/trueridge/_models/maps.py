"""The parts of an automatic model that are not ridge fits. Its bounds take them as given."""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array
from trueridge._equal_rows import hashes
from trueridge._uncertainty.intervals import conformal_quantile

LARGEST_EXPONENT = 700.0


@dataclass(frozen=True, eq=False)
class LogScale:
    """The ridge fits log(y + offset). Arrays have a value for each target."""

    offset: Array
    factor: Array
    """Turns the exponential, which is like a median, into a mean."""
    typical: Array
    """The certificate is for predictions up to this size."""
    tolerance: Array
    """In the units of y."""
    ceiling: Array
    """No mean is larger. An exponential would turn a modest error at an odd row into a wild one."""

    def of(self, y: Array) -> Array:
        return np.asarray(np.log(y + self.offset))

    def value(self, f: Array) -> Array:
        """Undo `of`."""
        return np.asarray(np.exp(np.minimum(f, LARGEST_EXPONENT)) - self.offset)

    def slope(self, f: Array) -> Array:
        """Return the derivative of `mean`, where that is below the ceiling."""
        return np.asarray(self.factor * np.exp(np.minimum(f, LARGEST_EXPONENT)))

    def mean(self, f: Array) -> Array:
        return np.minimum(self.slope(f) - self.offset, self.ceiling)


@dataclass(frozen=True, eq=False)
class TimeTrend:
    """A straight line in time beside the ridge fit, and the errors of predicting later rows.

    Times are in the units of the encoded feature.
    """

    feature: int
    slopes: Array
    """For each target, up to `end`."""
    later_slopes: Array
    end: float
    latest: float
    """The time from which horizons count. It passes `end` when rows are added."""
    reach: float
    """At this horizon, errors begin to grow in proportion to it."""
    scores: Array
    """For each target, the sorted errors on later rows, over their local scale and `growth`."""

    def line(self, X: Array) -> Array:
        t = X[:, [self.feature]] - self.end
        return np.asarray(t * self.slope(X))

    def slope(self, X: Array) -> Array:
        return np.where(X[:, [self.feature]] > self.end, self.later_slopes, self.slopes)

    def growth(self, horizons: Array) -> Array:
        return np.asarray(np.hypot(1.0, horizons / self.reach))

    def half_widths(self, X: Array, local_scales: Array, coverage: float) -> Array:
        """Return them for rows that are later than the training rows, and 0 for the others."""
        horizons = X[:, [self.feature]] - self.latest
        if not (self.scores.size and np.any(horizons > 0)):
            return np.zeros(local_scales.shape)
        widths = conformal_quantile(self.scores, coverage) * local_scales * self.growth(horizons)
        return np.where(horizons > 0, widths, 0.0)


@dataclass(frozen=True, eq=False)
class KnownRows:
    """Draws a prediction towards the mean target of the training rows that equal the query."""

    keys: Array
    """The rows' hashes, in increasing order."""
    counts: Array
    means: Array
    prior: float
    """The ridge fit counts for so many equal rows."""
    reach: float
    """Multiplies the means. A class's score must pass 1 to be near certain."""

    @staticmethod
    def of(keys: Array, counts: Array, y: Array, prior: float, reach: float) -> "KnownRows":
        """Merge the rows that have equal keys."""
        keys, codes = np.unique(keys, return_inverse=True)
        totals = np.bincount(codes, counts)
        means = np.transpose([np.bincount(codes, counts * each) / totals for each in y.T])
        return KnownRows(keys, totals, means, prior, reach)

    def with_rows(self, X: Array, counts: Array, y: Array) -> "KnownRows":
        keys = np.concatenate([self.keys, keys_of(X)])
        counts = np.concatenate([self.counts, counts])
        return KnownRows.of(keys, counts, np.vstack([self.means, y]), self.prior, self.reach)

    def mixed(self, X: Array, outputs: Array) -> Array:
        keys = keys_of(X)
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        counts = np.where(self.keys[places] == keys, self.counts[places], 0.0)[:, None]
        shares = counts / (counts + self.prior)
        return np.asarray((1 - shares) * outputs + shares * self.reach * self.means[places])


def keys_of(X: Array) -> Array:
    return hashes(X).view(np.int64)
