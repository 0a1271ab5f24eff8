"""A trend as a projection, for solvers that work on the vectors orthogonal to it.

This needs K to be definite only on those vectors, and a large constant in K costs no digits.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from trueridge._arrays import Array, Rows
from trueridge._proof.trend import Trend


@dataclass(frozen=True)
class Projection:
    """Works in the variables a/√w, in which the weighted problem is symmetric."""

    normals: Array
    """An orthonormal basis Q for the columns of √w·H. It may have no columns."""

    @staticmethod
    def of(trend: Trend, X: Rows, weights: Array) -> "Projection":
        basis = np.sqrt(weights)[:, None] * trend.basis(X, trend.centre(X, weights))
        return Projection(np.ascontiguousarray(np.linalg.qr(basis)[0]) if trend.terms else basis)

    def __call__(self, V: Array) -> Array:
        """Return the part of each column that is orthogonal to the trend."""
        return V - self.normals @ (self.normals.T @ V) if self.normals.size else V

    def on_both_sides(self, A: Array, eigenvalue: float) -> None:
        """Project the lower triangle of a C-ordered A, and give the normals this eigenvalue."""
        symv, syr2 = blas.get_blas_funcs(["symv", "syr2"], [A])
        for normal in np.ascontiguousarray(self.normals.T):
            image = symv(1.0, A.T, normal)
            update = (normal @ image + eigenvalue) / 2 * normal - image
            syr2(1.0, normal, update, a=A.T, overwrite_a=True)
