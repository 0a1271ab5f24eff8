"""A trend on top of any factor, and what follows from it: kriging and leaving rows out.

With a basis H, the coefficients are a = Py, where P = A⁻¹ - A⁻¹H(HᵀA⁻¹H)⁻¹HᵀA⁻¹.
"""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array
from trueridge._factors.interface import Factor


@dataclass(frozen=True)
class Kriging:
    """For each of some points, the best linear predictor from the observed rows."""

    vectors: Array
    """Its weights v, of shape (rows, points)."""
    explained: Array
    """How much it takes off the prior variance."""
    multipliers: Array
    """The μ for which Av = k + Hμ, of shape (terms, points). It makes Hᵀv equal to h(z)."""


class Detrended:
    """Answers for P what a `Factor` answers for A⁻¹. A basis of no columns leaves A⁻¹ as it is."""

    def __init__(self, factor: Factor, H: Array) -> None:
        self._factor = factor
        self._H = H
        self._solved = factor.solve(H)
        self._gram = H.T @ self._solved
        self._covariance = _inverse(self._gram)
        self._gains = self._solved @ self._covariance

    def solve(self, B: Array) -> Array:
        """Return PB."""
        if not self._H.size:
            return self._factor.solve(B)
        # Taking the trend off first keeps a large level from cancelling.
        X = self._factor.solve(B - self._H @ (self._gains.T @ B))
        return np.asarray(X - self._gains @ (self._H.T @ X))

    def logdet(self) -> float:
        """Return log det A + log det(HᵀA⁻¹H), as the restricted likelihood has it."""
        of_trend = float(np.linalg.slogdet(self._gram)[1]) if self._gram.size else 0.0
        return self._factor.logdet() + of_trend

    def absorbed(self) -> tuple[Array, Array]:
        """Return U and V for which P = A⁻¹ - UVᵀ."""
        return self._gains, self._solved

    def inverse_diagonal(self) -> Array:
        absorbed = np.einsum("ij,ij->i", self._gains, self._solved)
        return np.asarray(self._factor.inverse_diagonal() - absorbed)

    def inverse_block(self, rows: Array) -> Array:
        block = self._factor.inverse_block(rows)
        block -= np.dot(self._gains[rows].astype(block.dtype), self._solved[rows].T)
        return block

    def krige(self, k: Array, h: Array) -> Kriging:
        """Solve for some points, whose kernel values are the columns of k and basis those of h."""
        V = self._factor.solve(k)
        missing = h - self._H.T @ V
        V += self._gains @ missing
        multipliers = self._covariance @ missing
        explained = np.einsum("ij,ij->j", k, V) - np.einsum("ij,ij->j", h, multipliers)
        return Kriging(V, explained, multipliers)


def _inverse(gram: Array) -> Array:
    """Invert at a unit diagonal, so that the units of the trend's columns do not matter."""
    if gram.size <= 1:
        return np.divide(1, gram, out=np.zeros_like(gram), where=gram != 0)
    roots = np.sqrt(np.abs(gram.diagonal()))
    scale = np.outer(*[np.where(roots > 0, roots, 1.0)] * 2)
    return np.asarray(np.linalg.pinv(gram / scale, rcond=0.0, hermitian=True) / scale)


@dataclass(frozen=True)
class KnownInverse:
    """A P that has been written out in full."""

    P: Array

    def inverse_diagonal(self) -> Array:
        return np.asarray(self.P.diagonal())

    def inverse_block(self, rows: Array) -> Array:
        return np.asarray(self.P[np.ix_(rows, rows)])


def left_out(P: Detrended | KnownInverse, a: Array, groups: Array | None) -> Array:
    """Return each group's residuals in the fit without it, given the coefficients a of the whole.

    They solve P[group, group]·r = a[group]. For a group of one row, that is the familiar a/Pᵢᵢ.
    """
    residuals = a / P.inverse_diagonal()[:, None]
    for rows in () if groups is None else members(groups):
        if len(rows) > 1:
            residuals[rows] = np.linalg.solve(P.inverse_block(rows), a[rows])
    return np.asarray(residuals)


def members(groups: Array) -> list[Array]:
    """Return the positions of each group's rows."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
