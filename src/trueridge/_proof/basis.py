"""A trend's basis on the training rows, and the sizes that its bounds need: equations (23) to (25).

With G = HᵀWH and W = Σw, a vector s of the basis's coordinates has the size √(W·sᵀG⁻¹s). For an
intercept alone, that is |s|.
"""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import UNDERFLOW, UNIT, Array, Rows, read_only
from trueridge._proof.design import DesignMatrix, InverseRoot
from trueridge._proof.rounding import MARGIN, norm, over, times, total, total_bound
from trueridge._proof.trend import Trend
from trueridge._proof.whitening import whitening

_CHUNK = 2**16


@dataclass(frozen=True, eq=False)
class Covariates:
    """The part of a fitted trend beside its intercept."""

    trend: Trend
    coefficients: Array
    """For the centred columns, of shape (columns, targets)."""
    root: InverseRoot
    largest: float
    """The largest √(h(x)ᵀG⁻¹h(x)) on the training rows, which is what the certificate is for."""

    def predict(self, Z: Rows) -> Array:
        return np.asarray((self.trend.covariates(Z) - self.root.centre) @ self.coefficients)

    def excess_leverage(self, Z: Rows) -> Array:
        """Return the factor, at least 1, by which the offset of the bound grows at each point."""
        sizes = self.root.row_norms(self.trend.covariates(Z), 1.0).upper
        return np.maximum(np.fmin(sizes / self.largest, np.inf), 1.0)


class TrendBasis:
    """Holds H. Without covariates it needs no inverse root, and its sums are almost exact."""

    def __init__(self, trend: Trend, X: Rows, weights: Array) -> None:
        self.trend = trend
        self._weights = weights
        self._total = float(weights.sum())
        self._root: InverseRoot | None = None
        self.centre = np.empty(0)
        self.leverage = float(trend.constant)
        """At least the size of h(x), on every training row."""
        if trend.columns:
            self._root = _inverse_root(trend.covariates(X), weights)
            self.centre = self._root.centre
            # Another batch may round a training row's size otherwise.
            sizes = self._root.row_norms(trend.covariates(X), 1.0).upper
            self._largest = float(sizes.max()) * (1 + 4 * self._root.drift)
            self.leverage = self._largest * np.sqrt(self._total) * MARGIN
        self.H = read_only(trend.basis(X, self.centre))

    def regress(self, values: Array) -> Array:
        """Return a β for which Hβ is near each column. No bound needs it to be the best."""
        fractions = (self._weights / self._total)[:, None]
        if self._root is None:
            return total(values * fractions)[None][: self.trend.terms]
        T = self._root.T * np.sqrt(self._total)
        beta = T @ (T.T @ (self.H.T @ (fractions * values)))
        return np.asarray(beta + T @ (T.T @ (self.H.T @ (fractions * (values - self.H @ beta)))))

    def rounding(self, beta: Array) -> Array | float:
        """Bound the error of each entry of Hβ, beyond that of subtracting it from a residual."""
        if self._root is None:
            return 0.0
        return times(np.abs(self.H) @ np.abs(beta) + len(beta) * UNDERFLOW, (len(beta) + 6) * UNIT)

    def prediction_rounding(self, beta: Array) -> Array | float:
        """Bound the rounding of the covariates' part of a prediction, at the largest leverage."""
        if self._root is None:
            return 0.0
        p = len(beta)
        size = norm(beta[:-1], self._root.diagonal[:-1])
        return times((p + 3) * UNIT * np.sqrt(p), size, self._largest) + p * UNDERFLOW

    def imbalance(
        self,
        a: Array,
        Z: Rows | None = None,
        rows: Array | None = None,
        shares: Array | None = None,
    ) -> Array:
        """Bound the size of Hᵀa for each column of a, or of Hᵀa - h(z) for each one's point.

        The coefficients are for `rows`, or else for all the rows. With a column of `shares`, there
        is one point, which is that weighted sum of all the rows of Z.
        """
        if not self.trend.constant:
            return np.zeros(a.shape[1])
        H = self.H if rows is None else self.H[rows]
        wanted = np.zeros((H.shape[1], a.shape[1]))
        if Z is not None:
            wanted = self.trend.basis(Z, self.centre).T
        sums = np.empty((H.shape[1], a.shape[1]))
        for j, (column, own) in enumerate(zip(H.T, wanted, strict=True)):
            terms = np.vstack(
                [column[:, None] * a, -own if shares is None else -own[:, None] * shares]
            )
            sums[j] = total_bound(terms)
            if j < len(self.centre):  # its centring and its products are rounded
                sums[j] += times(3 * UNIT, np.abs(terms).sum(axis=0)) + len(terms) * UNDERFLOW
        return self._size(np.zeros(sums.shape), sums)

    def trend_part(self, residual: Array, error: Array, weight_error: float) -> Array:
        """Bound the size of HᵀWr/W, for a residual r that is known to within `error`.

        For an intercept alone, that is the weighted mean of r.
        """
        if not self.trend.constant:
            return np.zeros(residual.shape[1])
        n = len(residual)
        sizes = np.abs(residual)
        error = error + (2 * weight_error + (n + 6) * UNIT) * sizes
        fractions = over(self._weights, self._total)[:, None]
        means = self.H.T @ (self._weights[:, None] / self._total * residual)
        # A row's fraction of W may underflow.
        spread = times(fractions, error) + UNDERFLOW * (sizes + 1)
        return self._size(means, np.abs(self.H).T @ spread + 2 * n * UNDERFLOW)

    def fitted(self, beta: Array) -> Covariates | None:
        """Return what a model keeps of the coefficients beside the last, which is the intercept."""
        if self._root is None:
            return None
        return Covariates(self.trend, beta[:-1], self._root, self._largest)

    def _size(self, s: Array, error: Array) -> Array:
        if self._root is None:
            return np.asarray(np.abs(s[0]) + error[0])
        return times(self._root.norm(s, error), np.sqrt(self._total))


def _inverse_root(covariates: Array, weights: Array) -> InverseRoot:
    design = DesignMatrix.of(covariates, weights, True, _CHUNK)
    T = whitening(design, design.hessian(0.0), 0.0, closeness=1e-6)
    if T is None or (root := InverseRoot.verified(design, 0.0, T)) is None:
        raise ValueError(
            "The trend's columns are constant or depend on each other, so its coefficients are not "
            "determined. Leave one of them out."
        )
    return root
