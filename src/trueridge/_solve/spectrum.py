"""Ridge regression at any number of alphas, from one eigendecomposition of a dense K.

With S = diag(√w), the coefficients are a = By for B = S·V·diag(1/(λ + α))·Vᵀ·S, where λ and V are
the eigenpairs of SKS. An intercept restricts them to the directions orthogonal to √w. Then

    train = α²·Σ(aᵢ²/wᵢ)/W      loo = Σwᵢ(aᵢ/Bᵢᵢ)²/W
    gcv = (Σ(aᵢ²/wᵢ)/W)/mean(Bᵢᵢ/wᵢ)²      dof = Σ(1 - α·Bᵢᵢ/wᵢ)

At α = 0 each is its limit from above, which is the least-squares fit of least norm.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from trueridge._arrays import UNIT, Array, spans
from trueridge._factors.projection import Projection
from trueridge._factors.spectral import SpectralFactor
from trueridge._proof.trend import Trend

_TILE = 512
_NO_SHARE = 1e-10
"""A row with less of its squared length in the null space is taken to have none."""


@dataclass(frozen=True)
class Scores:
    """Weighted mean squared errors, of shape (n_alphas, n_targets); infinite where undefined."""

    train: Array
    loo: Array
    """Leave-one-out. A whole row is left out, whatever its weight."""
    gcv: Array
    dof: Array
    """The trace of the hat matrix, of shape (n_alphas,). An intercept counts for one."""
    doubt: Array
    """For each alpha, an estimate of the relative change that rounding may have made."""


@dataclass(frozen=True)
class Spectrum:
    """A kernel matrix with its weights, decomposed. Targets have shape (n, n_targets)."""

    values: Array
    vectors: Array
    kept: Array
    """Which rows have a positive weight. The others drop out."""
    roots: Array
    """The square roots of those weights."""
    means: Array | None
    """The weighted mean of the kept rows of K, if there is an intercept."""
    noise: float
    """The size under which an eigenvalue cannot be told from 0."""

    @classmethod
    def of(cls, K: Array, weights: Array | None = None, *, intercept: bool = False) -> "Spectrum":
        """Decompose a symmetric K, which is left as it is. The peak is three more such matrices."""
        weights = np.ones(len(K)) if weights is None else np.asarray(weights, dtype=np.float64)
        kept = weights > 0
        roots = np.sqrt(weights[kept])
        matrix = np.ascontiguousarray(K[np.ix_(kept, kept)], np.float64)
        means = weights[kept] @ matrix / weights.sum() if intercept else None
        matrix *= roots
        matrix *= roots[:, None]
        size = linalg.norm(matrix.ravel(), check_finite=False)
        noise = 2 * UNIT * max(len(matrix), 16) * size
        # The constant gets an eigenvalue below all the others, by which it is found and dropped.
        trend = Trend(intercept)
        Projection.of(trend, matrix, weights[kept]).on_both_sides(matrix, -2 * size or -1.0)
        factor = SpectralFactor.of(matrix)
        values = factor.values[trend.terms :]
        values[(-noise <= values) & (values < 0)] = 0
        return cls(values, factor.vectors[:, trend.terms :], kept, roots, means, float(noise))

    def coefficients(self, y: Array, alpha: ArrayLike) -> Array:
        """Return the dual coefficients, shaped like y, for one alpha or one for each target."""
        gains = self._gains(np.atleast_1d(np.asarray(alpha, dtype=np.float64)))
        coefficients = np.zeros(y.shape)
        coefficients[self.kept] = self.roots[:, None] * (self.vectors @ (gains * self._project(y)))
        return coefficients

    def intercepts(self, y: Array, coefficients: Array) -> Array:
        """Return each target's intercept, given its coefficients; zeros if none is fitted."""
        if self.means is None:
            return np.zeros(y.shape[1])
        return np.asarray(self._mean(y) - self.means @ coefficients[self.kept])

    def scores(self, y: Array, alphas: ArrayLike) -> Scores:
        """Score each target at each alpha."""
        alphas = np.asarray(alphas, dtype=np.float64)
        projected = self._project(y)
        total = self.roots @ self.roots
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            gains = self._gains(alphas)
            # α/(λ + α) is the share of each direction that stays in the residual.
            shares = np.where(alphas == 0, self._null[:, None], alphas * gains)
            train = (shares**2).T @ projected**2 / total
            dof = len(self.roots) - shares.sum(axis=0)

            # Both cross-validations are ratios, so any multiple of the shares will do.
            ratios = np.where(shares.any(axis=0), shares, gains)
            ratios /= np.abs(ratios).max(axis=0, initial=0)
            gcv = (ratios**2).T @ projected**2 / total
            gcv /= (ratios.sum(axis=0)[:, None] / len(self.roots)) ** 2
            loo = self._leave_one_out(projected, ratios, gains, alphas == 0) / total
        train, loo, gcv = (np.where(np.isnan(score), np.inf, score) for score in (train, loo, gcv))
        return Scores(train, loo, gcv, dof, self._doubt(alphas))

    def _doubt(self, alphas: Array) -> Array:
        """Compare the rounding of the eigenvalues with the smallest |λ + α|."""
        # `noise` is a worst case. In practice the error does not grow with the rows.
        error = 8 * self.noise / max(len(self.roots), 16)
        null = self._null
        with np.errstate(divide="ignore", over="ignore"):
            doubt = error * np.abs(self._gains(alphas)).max(axis=0, initial=0)
        if null.any() and (ridgeless := alphas == 0).any():
            # The null space must stand well apart, and each row be clearly in it or out of it.
            tilt = doubt[ridgeless][0]
            shares = np.einsum("ij,ij,j->i", self.vectors, self.vectors, null)
            if tilt > 1e-6 or np.any((shares > tilt**2) & (shares < _NO_SHARE)):
                doubt[ridgeless] = np.inf
        return np.asarray(doubt)

    @property
    def _null(self) -> Array:
        return np.abs(self.values) <= self.noise

    def _gains(self, alphas: Array) -> Array:
        """Return 1/(λ + α), one alpha a column, with the pseudoinverse at α = 0."""
        shifted = np.add.outer(self.values, alphas)
        shifted[np.ix_(self._null, alphas == 0)] = np.inf
        return 1 / shifted

    def _mean(self, y: Array) -> Array:
        return np.asarray(self.roots**2 @ y[self.kept] / (self.roots @ self.roots))

    def _project(self, y: Array) -> Array:
        centred = y[self.kept] - (0.0 if self.means is None else self._mean(y))
        return np.asarray(self.vectors.T @ (self.roots[:, None] * centred))

    def _leave_one_out(
        self, projected: Array, ratios: Array, gains: Array, ridgeless: Array
    ) -> Array:
        """Return Σwᵢ(aᵢ/Bᵢᵢ)² for each alpha and target."""
        diagonals = np.empty((len(self.roots), ratios.shape[1]))
        for rows in spans(len(self.roots), _TILE):
            diagonals[rows] = self.vectors[rows] ** 2 @ ratios
        sums = np.empty((ratios.shape[1], projected.shape[1]))
        # Pairs of an alpha and a target are taken a tile at a time, in one matrix product.
        for pairs in spans(sums.size, _TILE):
            alpha, target = np.divmod(np.arange(pairs.start, pairs.stop), sums.shape[1])
            errors = self.vectors @ (ratios[:, alpha] * projected[:, target]) / diagonals[:, alpha]
            if self._null.any() and (limit := ridgeless[alpha]).any():
                # A row that has no share in the null space is interpolated, as if K were regular.
                first = alpha[limit][0]
                regular = diagonals[:, first] < _NO_SHARE
                rows_of = self.vectors[regular]
                gain = gains[:, [first]]
                interpolated = rows_of @ (gain * projected[:, target[limit]]) / (rows_of**2 @ gain)
                errors[np.ix_(regular, limit)] = interpolated
            sums[alpha, target] = np.einsum("ij,ij->j", errors, errors)
        return sums
