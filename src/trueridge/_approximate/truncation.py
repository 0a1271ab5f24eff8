"""The polynomial truncation of a conjugate kernel, and the choice of its degree.

For unit rows with cosines G, the kernel matrix is Σ ζₖ²·G^∘k. Once the powers of G are close to
the identity, the terms past some degree ℓ act as a ridge. Δ_ℓ = ‖G^∘(ℓ+1) - I‖_F says how close.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array, Rows, dense, spans, whole_number
from trueridge.kernels import Conjugate
from trueridge.kernels._activations import ActivationLike, resolve
from trueridge.kernels._measures import unit_rows

THRESHOLD = 0.5
"""Up to this Δ_ℓ, the smallest eigenvalue of K is at least half the implicit ridge."""

DEGREES = 11
"""Degrees are chosen from `range(DEGREES)`."""

_TILE = 256
_SAMPLE = 2048


@dataclass(frozen=True)
class Truncation:
    """K_ℓ is `kernel`, plus `implicit_ridge` on the diagonal of the training matrix.

    The ridge belongs to a training row by its index. It is not added between repeated rows,
    nor for a new point that equals a training row.
    """

    kernel: Conjugate
    implicit_ridge: float

    @classmethod
    def of(cls, activation: ActivationLike, degree: int) -> "Truncation":
        """Cut the activation's Hermite series after the given degree."""
        resolved = resolve(activation)
        degree = whole_number(degree, "degree", 0, 200)
        return cls(Conjugate(resolved.coefficients(degree)), resolved.tail(degree))

    def matrix(self, X: Rows) -> Array:
        """Return K_ℓ for the training rows."""
        K = self.kernel.block(X, X)
        K[np.diag_indices_from(K)] += self.implicit_ridge
        return K


@dataclass(frozen=True)
class Orthogonality:
    """How close to orthogonal some rows are."""

    largest_cosine: float
    """The largest absolute cosine between two of the rows."""
    deltas: tuple[float, ...]
    """Δ₀, Δ₁, ..., where Δ_ℓ = ‖G^∘(ℓ+1) - I‖_F for the matrix G of cosines."""

    @classmethod
    def of(cls, left: Rows, right: Rows, degrees: int = DEGREES) -> "Orthogonality":
        """Measure the cosines `left @ right.T`. For unit rows, give them as both."""
        largest = 0.0
        sums = np.zeros(degrees)
        for cosines in pairs(left, right):
            squares = power = cosines * cosines
            largest = max(largest, squares.max(initial=0.0))
            for degree in range(degrees):
                sums[degree] += power.sum()
                power = power * squares
        return cls(float(np.sqrt(largest)), tuple(np.sqrt(2 * sums).tolist()))

    @property
    def degree(self) -> int | None:
        """The smallest ℓ with Δ_ℓ at most 0.5, or None."""
        return next((k for k, delta in enumerate(self.deltas) if delta <= THRESHOLD), None)


def pairs(left: Rows, right: Rows) -> Iterator[Array]:
    """Yield the cosines above the diagonal of `left @ right.T`, a flat tile at a time."""
    for rows in spans(left.shape[0], _TILE):
        strip = left[rows]
        for columns in spans(rows.stop, _TILE):
            tile = np.clip(dense(strip @ right[columns].T), -1, 1)
            yield tile[np.triu_indices_from(tile, 1)] if rows == columns else tile.ravel()


def estimate_orthogonality(X: Rows) -> Orthogonality:
    """Measure up to 2,048 rows exactly, and more than that from a fixed sample of as many.

    A sample can miss rare close pairs, and so choose too low a degree. It suits a default, and
    never a bound. Zero rows count as orthogonal to all others.
    """
    n = X.shape[0]
    if n > _SAMPLE:
        # One row from each of as many equal stretches: sorted or periodic rows do not bias it.
        edges = np.arange(_SAMPLE + 1) * n // _SAMPLE
        draws = (np.random.PCG64(0).random_raw(_SAMPLE) >> 1).astype(np.int64)
        X = X[edges[:-1] + draws % np.diff(edges)]
    unit = unit_rows(X)
    sample = Orthogonality.of(unit, unit)
    scale = (n * (n - 1) / (_SAMPLE * (_SAMPLE - 1))) ** 0.5 if n > _SAMPLE else 1.0
    return Orthogonality(sample.largest_cosine, tuple(scale * delta for delta in sample.deltas))
