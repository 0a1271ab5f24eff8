"""How well a kernel explains some blocks of rows, and the derivative of that by its entries.

With A = K + diag(noise), let P be A⁻¹, less the part that an intercept absorbs, and a = Py. Then
dP = -P·dA·P, from which both derivatives follow. The objective mixes two logarithms of a variance:

- log(yᵀa) + log det(A)/n is the marginal likelihood, with the amplitude maximised out. It has
  little noise, but it believes that the data come from a Gaussian process.
- log Σwr², where r = a/diag(P) are the leave-one-out residuals, is the error that users measure.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array
from trueridge._factors.dense import DenseFactor
from trueridge._factors.detrended import Detrended, KnownInverse, left_out
from trueridge._proof.trend import Trend


@dataclass(frozen=True)
class Targets:
    """What a kernel should explain."""

    y: Array
    """Of shape (rows, targets)."""
    weights: Array
    groups: Array | None
    """If rows come in groups, a whole group is left out at a time."""
    trend: Trend
    """A constant at most."""

    def take(self, rows: Array) -> "Targets":
        groups = None if self.groups is None else self.groups[rows]
        return Targets(self.y[rows], self.weights[rows], groups, self.trend)


@dataclass(frozen=True)
class Totals:
    """Sums over all the blocks of one step, which share one amplitude."""

    rows: int
    energy: float
    loss: float

    @staticmethod
    def of(fits: Sequence["BlockFit"]) -> "Totals":
        rows = sum(fit.degrees_of_freedom for fit in fits)
        return Totals(rows, sum(fit.energy for fit in fits), sum(fit.loss for fit in fits))


class BlockFit:
    """The exact fit to one block. It overwrites A, and raises LinAlgError unless A is definite."""

    def __init__(self, A: Array, targets: Targets) -> None:
        if (factor := DenseFactor.to_invert(A)) is None:
            raise np.linalg.LinAlgError("The block is not positive definite.")
        weights = targets.weights[:, None]
        y = targets.y - targets.y[0] * targets.trend.constant  # so that equal targets give 0
        H = np.ones((len(y), targets.trend.terms))
        self._P = Detrended(factor, H).inverse_block(np.arange(len(y)))
        self._a = self._P @ y.astype(self._P.dtype)
        self._together = None if targets.groups is None else np.equal.outer(*[targets.groups] * 2)
        inverse = KnownInverse(self._P)
        self._r = left_out(inverse, self._a, targets.groups)
        self._s = left_out(inverse, weights * self._r, targets.groups)
        self.degrees_of_freedom = len(y) - targets.trend.terms
        self.energy = float(np.vdot(y, self._a))
        self.loss = float(np.vdot(weights * self._r, self._r))

    def derivative(self, totals: Totals, likelihood: float) -> Array:
        """Return the objective's derivative by A, if the likelihood has this weight in it."""
        P = self._P
        a = self._a
        r = self._r
        s = self._s * (2 * (1 - likelihood) / totals.loss)
        if self._together is None:
            half = P * np.sqrt(np.einsum("ij,ij->i", s, r)).astype(P.dtype)
            W = half @ half.T
        else:
            W = P @ ((s @ r.T + r @ s.T) * self._together / 2).astype(P.dtype) @ P
        other = (P @ s.astype(P.dtype) + likelihood / totals.energy * a) / 2
        W -= np.hstack([other, a]) @ np.hstack([a, other]).T
        W += likelihood / totals.rows * P
        return np.asarray(W)
