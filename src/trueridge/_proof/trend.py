"""Unpenalised terms beside the kernel's, such as an intercept."""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array, Rows, dense


@dataclass(frozen=True)
class Trend:
    """A basis H that is a function of the rows: some of their columns, and then a column of ones.

    An intercept is the basis of ones alone. Columns come only beside it.
    """

    constant: bool
    columns: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if self.columns and not self.constant:
            raise ValueError("A trend with covariates needs a constant too.")

    @property
    def terms(self) -> int:
        return len(self.columns) + self.constant

    def covariates(self, X: Rows) -> Array:
        if not self.columns:  # the rows of a precomputed kernel are only numbers
            return np.empty((X.shape[0], 0))
        return dense(X[:, list(self.columns)]).astype(np.float64, copy=False)

    def centre(self, X: Rows, weights: Array) -> Array:
        """Return the weighted mean of each covariate."""
        return np.asarray(weights / weights.sum() @ self.covariates(X))

    def basis(self, X: Rows, centre: Array) -> Array:
        """Return H for some rows. Any centre gives the same model, and the mean rounds least."""
        return design_rows(self.covariates(X), centre, self.terms)


def design_rows(X: Rows, centre: Array, width: int) -> Array:
    """Return the rows less the centre, followed by a 1 if the width leaves room for it."""
    A = np.ones((X.shape[0], width))
    np.subtract(dense(X), centre, out=A[:, : len(centre)])
    return A
