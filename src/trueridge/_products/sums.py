"""Matrix products whose rounding is bounded whatever order BLAS sums in."""

import numpy as np

from trueridge._arrays import UNIT, Array
from trueridge._products.enclosure import Enclosure
from trueridge._products.precision import two_sum

RUN = 16
LONGEST = 2048
"""The most terms in one call: 2**7 runs, so that a term meets 16 + 7 roundings."""


def short_sums(A: Array, B: Array) -> Array:
    """Return A @ B within 23 unit roundoffs of |A||B|, for at most `LONGEST` terms.

    BLAS sums runs of 16 terms, and the runs are added pairwise. They take as much
    memory as A does for every 16 columns of B.
    """
    runs, rest = divmod(len(B), RUN)
    whole = runs * RUN
    parts = np.empty((runs + (rest > 0), len(A), B.shape[1]))
    np.matmul(
        A[:, :whole].reshape(len(A), runs, RUN).swapaxes(0, 1),
        B[:whole].reshape(runs, RUN, B.shape[1]),
        out=parts[:runs],
    )
    if rest:
        parts[runs] = A[:, whole:] @ B[whole:]
    while len(parts) > 1:
        half = len(parts) // 2
        parts[:half] += parts[len(parts) - half :]
        parts = parts[: len(parts) - half]
    return np.asarray(parts[0])


def split_sums(A: Array, B: Array) -> Enclosure:
    """Return A @ B to about 2**-63 of its largest term, for at most `LONGEST` terms.

    The leading 21 bits of A's rows and of B's columns multiply and sum without any
    rounding (21 + 21 + 11 = 53), which leaves only small terms to be rounded (Ozaki,
    Ogita, Oishi and Rump, 2012).
    """
    A1 = _leading(A, axis=1)
    B1 = _leading(B, axis=0)
    A2 = A - A1
    B2 = B - B1
    high, low = two_sum(A1 @ B1, A1 @ B2 + A2 @ B)
    error = (len(B) + 1) * UNIT * (np.abs(A1) @ np.abs(B2) + np.abs(A2) @ np.abs(B))
    return Enclosure(high, low, error)


def _leading(A: Array, axis: int) -> Array:
    _, exponent = np.frexp(np.abs(A).max(axis=axis, keepdims=True))
    rounder = np.ldexp(1.5, exponent + 52 - 21)
    return np.asarray((A + rounder) - rounder)
