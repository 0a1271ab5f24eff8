"""What is assumed of a kernel known only by its values, and the search for evidence against it."""

import numpy as np
from scipy.linalg import lapack

from trueridge._arrays import Array

_DOUBLE = 128 * float(np.finfo(np.float64).eps)
_SINGLE = float(np.finfo(np.float32).eps)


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
    for i in range(0, len(block), 64):
        if np.abs(block[i : i + 64] - block[:, i : i + 64].T).max() > 2 * allowed:
            raise NotDefiniteError("the kernel matrix is not symmetric")
    block.flat[:: len(block) + 1] += allowed
    if lapack.dpotrf(block.T, overwrite_a=True, clean=False)[1]:
        raise NotDefiniteError("the kernel matrix has a negative eigenvalue")
