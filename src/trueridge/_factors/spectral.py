"""An eigendecomposition, which serves a matrix plus any multiple of the identity."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from trueridge._arrays import UNIT, Array
from trueridge._system.blas import cross_product


@dataclass(frozen=True)
class SpectralFactor:
    """A = V·diag(values)·Vᵀ. If A is singular, its inverse is the pseudoinverse."""

    values: Array
    vectors: Array
    noise: float
    """The size under which an eigenvalue is taken to be 0."""

    @staticmethod
    def of(A: Array) -> "SpectralFactor":
        """Overwrite a symmetric, C-ordered A, of which the lower triangle is read."""
        values, vectors = linalg.eigh(
            A.T, lower=False, overwrite_a=True, check_finite=False, driver="evd"
        )
        return SpectralFactor(values, vectors, 16 * UNIT * float(np.abs(values).max(initial=0.0)))

    def solve(self, B: Array, shifts: Array | float = 0.0) -> Array:
        """Solve with A + shift·I, for one shift or one for each column."""
        return np.asarray(self.vectors @ (self._gains(shifts) * (self.vectors.T @ B)))

    def logdet(self) -> float:
        return float(np.log(self.values).sum())

    def inverse_diagonal(self) -> Array:
        return np.asarray(
            np.einsum("ij,ij,j->i", self.vectors, self.vectors, self._gains(0.0)[:, 0])
        )

    def inverse_block(self, rows: Array) -> Array:
        return cross_product(self.vectors[rows].T * np.sqrt(self._gains(0.0)))

    def null_space(self) -> Array:
        return np.asarray(self.vectors[:, np.abs(self.values) <= self.noise])

    def _gains(self, shifts: Array | float) -> Array:
        shifted = self.values[:, None] + shifts
        usable = np.abs(shifted) > self.noise
        return np.asarray(np.divide(1.0, shifted, out=np.zeros_like(shifted), where=usable))
