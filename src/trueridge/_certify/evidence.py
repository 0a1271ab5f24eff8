"""What is assumed of a kernel known only by its values, and the search for evidence against it."""

import numpy as np
from scipy.linalg import lapack

from trueridge._arrays import Array, Rows, dense, spans

_DOUBLE = 128 * float(np.finfo(np.float64).eps)
_SINGLE = float(np.finfo(np.float32).eps)

NEGATIVE = "the kernel matrix has a negative eigenvalue"


class NotDefiniteError(Exception):
    """The kernel matrix is not positive semidefinite. The argument says how that shows."""


def slack(trace: float, alpha: float, *, single: bool) -> float:
    """Return the η for which √w K √w ⪰ -ηI is assumed, given that matrix's trace.

    If each entry is within ε√(k(x, x)k(z, z)) of a true kernel's, η = ε·trace will do.
    Doubles may hold values that were computed in single precision, so they get that
    allowance too, as far as it costs the bound next to nothing.
    """
    if single:
        return _SINGLE * trace
    return max(_DOUBLE * trace, min(_SINGLE * trace, alpha / 8), 1e-300)


def examine(block: Array, allowed: float) -> None:
    """Raise `NotDefiniteError` if a principal block of √w K √w refutes the assumption.

    The block is overwritten.
    """
    for rows in spans(len(block), 64):
        across, down = block[rows, rows.start :], block[rows.start :, rows].T
        if np.abs(across - down).max() > 2 * allowed:
            raise NotDefiniteError("the kernel matrix is not symmetric")
        across[:] = (across + down) / 2  # small asymmetries can add up, so both halves count
    block.flat[:: len(block) + 1] += allowed
    if lapack.dpotrf(block.T, lower=True, overwrite_a=True, clean=False)[1]:
        raise NotDefiniteError(NEGATIVE)


@np.errstate(over="ignore", invalid="ignore")
def survey(K: Rows, weights: Array, allowed: float, piece: int) -> tuple[float, bool]:
    """Read all of a precomputed matrix once.

    Return the largest weighted norm of a row or a column, and whether some entry of √w K √w
    is too large beside its two diagonal entries for the assumption to hold.
    """
    scale = np.sqrt(weights)
    roots = np.sqrt(np.maximum(weights * K.diagonal(), 0.0) + 3 * allowed)
    largest, columns, refuted = 0.0, np.zeros(len(scale)), False
    unit = max(abs(float(K.diagonal().max())), 1e-150)  # keeps the squares from underflow
    for rows in spans(len(scale), piece // len(scale) + 1):
        sizes = np.abs(dense(K[rows]), dtype=np.float64)
        refuted |= bool(np.any((sizes * (scale / roots)).max(axis=1) * scale[rows] > roots[rows]))
        squares = (sizes / unit) ** 2
        largest = max(largest, float((squares @ weights).max()))
        columns += weights[rows] @ squares
    return unit * float(np.sqrt(np.nan_to_num(max(columns.max(), largest), nan=np.inf))), refuted
