"""Deals rows into the parts that are held out: at random, by groups, or by time."""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array, Rows
from trueridge._held_out.copies import copies_of, joined, keeps_together


@dataclass(frozen=True, eq=False)
class Splitter:
    """A unit is a set of rows that are held out together: a group, or a row and its copies."""

    rows: Array
    """Those of positive weight. The others are in no part."""
    units: Array
    """For every row, a number that its unit shares. By time, the later units have the larger."""

    @staticmethod
    def of(
        X: Rows,
        y: Array,
        weights: Array,
        groups: Array | None = None,
        folds: int = 2,
        *,
        precomputed: bool = False,
    ) -> "Splitter":
        """Keep groups and equal rows together, as far as that leaves so many folds."""
        rows = np.flatnonzero(weights)
        first = copies_of(X, weights, precomputed=precomputed)
        if groups is not None:
            return Splitter(rows, joined(groups, first, folds))
        together = keeps_together(first, y, weights, folds)
        return Splitter(rows, first if together else np.arange(len(first)))

    @staticmethod
    def of_single_rows(weights: Array) -> "Splitter":
        return Splitter(np.flatnonzero(weights), np.arange(len(weights)))

    @property
    def count(self) -> int:
        """The number of units."""
        return len(np.unique(self.units[self.rows]))

    def ranks(self, seed: int | None) -> Array:
        """Return the place of each row's unit in a random order, or with no seed in its own."""
        names, codes = np.unique(self.units[self.rows], return_inverse=True)
        if seed is None:
            return np.asarray(codes)
        return np.asarray(np.argsort(np.random.default_rng(seed).permutation(len(names)))[codes])

    def fold_numbers(self, count: int, seed: int | None) -> Array:
        """Return a fold for each of `rows`. The folds have as equal numbers of units as can be."""
        ranks = self.ranks(seed)
        sizes = [len(part) for part in np.array_split(np.arange(ranks.max() + 1), count)]
        return np.asarray(np.repeat(np.arange(count), sizes)[ranks])

    def folds(self, count: int, seed: int | None) -> list[Array]:
        """Return the rows of each fold, in increasing order."""
        numbers = self.fold_numbers(count, seed)
        return [self.rows[numbers == fold] for fold in range(count)]
