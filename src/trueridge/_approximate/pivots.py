"""Randomly pivoted Cholesky, in blocks with rejection (Epperly, Tropp and Webber, 2024)."""

from collections.abc import Callable

import numpy as np

from trueridge._arrays import Array
from trueridge._products.interfaces import PivotedFactor
from trueridge._products.precision import Precision
from trueridge._system.lapack import inverse_of_lower


class Pivoting:
    """Grows a factor by rows drawn in proportion to the variance that it leaves."""

    def __init__(
        self,
        factor: PivotedFactor,
        block: Callable[[Array, Array], Array],
        scale: Array,
        precision: Precision,
        rng: np.random.Generator,
    ) -> None:
        """The factor is of SKS, with S = diag(scale), and `block` gives parts of K."""
        self.factor = factor
        self._block = block
        self._scale = scale
        self._rng = rng
        self.pivots = np.empty(0, dtype=np.intp)
        # Below this, what is left of a row is rounding, and dividing by it would spread noise.
        self._noise = 64 * precision.value * np.abs(factor.residual)
        self._spent = np.zeros(len(self._noise), dtype=bool)

    def left(self) -> Array:
        """Return each row's unexplained variance, or zero where only rounding remains."""
        residual = self.factor.residual
        return np.where((residual > self._noise) & ~self._spent, residual, 0.0)

    def grow(self, proposals: int, most: int) -> bool:
        """Add up to `most` columns. Return False if no row has anything left to add."""
        left = self.left()
        if not left.any():
            return False
        rows = self._rng.choice(len(left), proposals, p=left / left.sum())
        known = self.factor.rows(rows)
        scale = self._scale[rows]
        schur = self._block(rows, rows) * np.outer(scale, scale)
        schur -= (doubles := known.astype(np.float64)) @ doubles.T
        self._spent[rows[schur.diagonal() <= self._noise[rows]]] = True
        # Rows were drawn by their variance before this block; accepting each by the fraction
        # that it still has makes the draw the same as one row at a time.
        chance = self._rng.random(proposals) * np.minimum(left[rows], schur.diagonal())
        accepted, lower = _eliminate(schur, np.maximum(chance, self._noise[rows]), most)
        if accepted:
            self.factor.extend(rows[accepted], known[accepted], inverse_of_lower(lower))
            self.pivots = np.append(self.pivots, rows[accepted])
            self._spent[rows[accepted]] = True
        return True


def _eliminate(schur: Array, thresholds: Array, most: int) -> tuple[list[int], Array]:
    """Take the rows whose pivot passes its threshold; return them and their Cholesky factor."""
    accepted: list[int] = []
    columns = np.zeros_like(schur)
    pivots = schur.diagonal().copy()
    for i in range(len(schur)):
        if pivots[i] > thresholds[i] and (k := len(accepted)) < most:
            columns[k, i:] = (schur[i, i:] - columns[:k, i] @ columns[:k, i:]) / np.sqrt(pivots[i])
            pivots -= columns[k] ** 2
            accepted.append(i)
    return accepted, columns[: len(accepted), accepted].T
