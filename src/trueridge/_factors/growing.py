"""A Cholesky factor that grows by blocks of rows."""

import numpy as np
from scipy.linalg import lapack

from trueridge._arrays import UNIT, Array
from trueridge._system.blas import cross_product
from trueridge._system.lapack import inverse_of_lower


class GrowingCholesky:
    """Factorises A = K + diag(noise) as rows arrive.

    Its diagonal blocks are kept inverted, so that a solve is all matrix products. Unlike SciPy's
    triangular solves, those release the GIL. It takes half the memory of a `DenseFactor`.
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
        self._blocks.append((new, left, inverse_of_lower(lower)))
        self.size = new.stop

    def solve(self, B: Array) -> Array:
        return self._backward(self._forward(B))

    def logdet(self) -> float:
        return -2 * sum(float(np.log(inverse.diagonal()).sum()) for _, _, inverse in self._blocks)

    def inverse_diagonal(self) -> Array:
        return np.asarray(np.sum(self._forward(np.eye(self.size)) ** 2, axis=0))

    def inverse_block(self, rows: Array) -> Array:
        return cross_product(self._forward(np.equal.outer(np.arange(self.size), rows) * 1.0))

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
