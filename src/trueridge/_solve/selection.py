"""Forward selection among Nyström centres, from their moments alone."""

import numpy as np

from trueridge._approximate.nystrom import Basis
from trueridge._arrays import UNIT, Array
from trueridge._solve.streamed import Moments


def by_usefulness(basis: Basis, moments: Moments, alpha: float, scales: Array) -> Array:
    """Order the centres so that each lowers the ridge objective most, given those before it.

    The basis is triangular. Each target counts in units of its scale. This is a Cholesky
    factorisation of the normal equations, pivoted by the right-hand side. Where rounding hides
    what is left, the remaining centres keep their order.
    """
    L = basis.lower  # each row holds a centre's function in the orthonormal basis
    assert L is not None
    normal = L @ (moments.gram @ L.T + alpha * L.T)
    right = L @ moments.cross / np.where(scales > 0, scales, 1.0)
    left = normal.diagonal().copy()
    noise = 1024 * UNIT * left
    columns = np.empty(normal.shape)
    chosen: list[int] = []
    while (candidates := np.flatnonzero(left > noise)).size:
        gains = np.square(right[candidates]).sum(axis=1) / left[candidates]
        best = candidates[gains.argmax()]
        k = len(chosen)
        root = np.sqrt(left[best])
        columns[k] = (normal[best] - columns[:k, best] @ columns[:k]) / root
        right -= np.outer(columns[k], right[best] / root)
        left -= columns[k] ** 2
        left[best] = 0.0
        chosen.append(best)
    return np.append(basis.centres[chosen], np.delete(basis.centres, chosen))
