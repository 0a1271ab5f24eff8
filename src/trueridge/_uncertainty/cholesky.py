"""The best vectors v on a set of rows, from a Cholesky factor that grows by blocks of rows."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from trueridge._arrays import UNIT, Array


@dataclass(frozen=True)
class Kriging:
    """For each of some points, the best linear predictor from the observed rows."""

    vectors: Array
    """Its weights v, of shape (rows, points)."""
    explained: Array
    """How much it takes off the prior variance."""
    multiplier: Array
    """The μ for which Av = k + μ. It makes v sum to 1 with an intercept, and is 0 without."""


class GrowingCholesky:
    """Factorises A = K + diag(noise) as rows arrive.

    Its diagonal blocks are kept inverted, so that a solve is all matrix products. Unlike SciPy's
    triangular solves, those release the GIL.
    """

    def __init__(self) -> None:
        self.size = 0
        self._blocks: list[tuple[slice, Array, Array]] = []
        """Some rows, their part of the factor left of the diagonal, and the inverse of the rest."""

    def extend(self, entries: Array, noise: Array) -> None:
        """Add rows, given their entries of K with all the earlier rows and then with each other."""
        new = slice(self.size, self.size + len(noise))
        left = self._forward(entries[:, : self.size].T).T
        schur = entries[:, new] - left @ left.T
        # Noise that is lost in rounding is raised. That changes v, and not the process.
        least = UNIT * np.sqrt(new.stop) * entries[:, new].diagonal()
        while True:
            lower, failed = lapack.dpotrf(schur + np.diag(np.maximum(noise, least)), lower=True)
            if not failed or np.isinf(least).any():
                break
            least = 16 * np.maximum(noise, least)
        self._blocks.append((new, left, lapack.dtrtri(lower, lower=True)[0]))
        self.size = new.stop

    def krige(self, k: Array, *, intercept: bool) -> Kriging:
        """Solve for the columns of k, which hold the kernel between the rows and some points."""
        B = np.column_stack([k, np.ones(self.size)]) if intercept else k
        V = self._backward(self._forward(B))
        if not intercept:
            return Kriging(V, np.einsum("ij,ij->j", k, V), np.zeros(k.shape[1]))
        multiplier = (1 - V[:, :-1].sum(axis=0)) / V[:, -1].sum()
        V = V[:, :-1] + V[:, -1:] * multiplier
        return Kriging(V, np.einsum("ij,ij->j", k, V) - multiplier, multiplier)

    def _forward(self, B: Array) -> Array:
        X = np.empty(B.shape)
        for rows, left, inverse in self._blocks:
            X[rows] = inverse @ (B[rows] - left @ X[: rows.start])
        return X

    def _backward(self, X: Array) -> Array:
        for rows, left, inverse in reversed(self._blocks):
            X[rows] = inverse.T @ X[rows]
            X[: rows.start] -= left.T @ X[rows]
        return X
