"""Increasing, piecewise linear maps of each feature, which are constant beyond the data."""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array


@dataclass(frozen=True)
class Knots:
    """Where the pieces of each feature's warp meet. Arrays have a row for each feature.

    A feature with few values repeats its last knot. Pieces of no width have no rise.
    """

    positions: Array
    by_rank: Array
    """The rise of each piece under the warp that replaces values by their ranks."""
    to_linear: Array
    """The logarithm of the factor that turns it into the rise of a straight line."""

    @staticmethod
    def of(X: Array, pieces: int) -> "Knots":
        """Both of the warps give a feature a spread of about 1."""
        positions = np.empty((X.shape[1], pieces + 1))
        by_rank, to_linear = np.zeros((2, X.shape[1], pieces))
        quantiles = np.linspace(0, 1, pieces - 1)
        for j, column in enumerate(X.T):
            values, counts = np.unique(column, return_counts=True)
            chosen = np.arange(len(values))
            bulk = _bulk(values, counts)
            if len(values) > pieces + 1:
                # The root keeps one common value, such as 0, from taking all the knots.
                mass = np.cumsum(np.sqrt(counts))
                chosen = np.union1d(np.searchsorted(mass, quantiles * mass[-1]), bulk)
            knots = values[chosen]
            used = len(chosen) - 1
            positions[j] = np.pad(knots, (0, pieces - used), mode="edge")
            if used < 2:  # indicators are left as they are, however rare
                by_rank[j, :used] = 1.0
                continue
            ranks = (np.cumsum(counts) - counts / 2) / len(column)
            by_rank[j, :used] = np.sqrt(12) * np.diff(ranks[chosen])
            ends = values[bulk]
            spread = np.clip(column, *ends).std() if ends[0] < ends[1] else np.ptp(knots)
            to_linear[j, :used] = np.log(np.diff(knots) / by_rank[j, :used]) - np.log(spread)
        return Knots(positions, by_rank, np.clip(to_linear, -5.0, 5.0))

    def locate(self, X: Array) -> "Located":
        pieces = self.by_rank.shape[1]
        piece = np.empty(X.shape, np.int32)
        fraction = np.empty(X.shape)
        for j, knots in enumerate(self.positions):
            knots = np.unique(knots)
            place = np.interp(X[:, j], knots, np.arange(len(knots)))
            whole = np.minimum(place.astype(np.int32), pieces - 1)
            piece[:, j] = j * pieces + whole
            fraction[:, j] = place - whole
        return Located(piece, fraction)


def _bulk(values: Array, counts: Array) -> Array:
    """Return where the sorted values start and end, less their tails and any far outliers.

    Knots there keep outliers from stretching the pieces that hold most rows.
    """
    mass = np.cumsum(np.sqrt(counts))
    first, last = np.searchsorted(mass, np.array([0.01, 0.99]) * mass[-1])
    low, high = np.quantile(values, [0.25, 0.75])
    (near,) = np.nonzero(np.abs(values - np.clip(values, low, high)) <= 10 * (high - low))
    return np.clip([first, last], near[0], near[-1])


def heights(rises: Array) -> Array:
    """Return the warps' values at their knots."""
    return np.pad(np.cumsum(rises, axis=-1), [(0, 0)] * (rises.ndim - 1) + [(1, 0)])


@dataclass(frozen=True)
class Located:
    """For each value of some rows, its piece among those of all features, and how far along."""

    piece: Array
    fraction: Array

    def take(self, rows: Array) -> "Located":
        return Located(self.piece[rows], self.fraction[rows])

    def warped(self, rises: Array) -> Array:
        starts = np.cumsum(rises, axis=1) - rises
        return np.asarray(starts.take(self.piece) + self.fraction * rises.take(self.piece))

    def by_rises(self, by_warped: Array, shape: tuple[int, ...]) -> Array:
        """Turn a derivative by the warped values into one by the rises."""
        within, along = (
            np.bincount(self.piece.ravel(), each.ravel(), np.prod(shape)).reshape(shape)
            for each in (by_warped, by_warped * self.fraction)
        )
        return np.asarray(within.sum(axis=1, keepdims=True) - within.cumsum(axis=1) + along)
