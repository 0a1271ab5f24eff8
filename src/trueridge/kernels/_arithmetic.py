"""The operations in which a kernel's profile is written.

A profile is written once and run by every back end, each with its own kind of number:
NumPy arrays, vector registers, pairs of doubles, tensors. Those numbers support
`+ - * /` and `<` with each other and with Python floats, and the functions below.
Each operation is off by at most one unit roundoff, relatively, except that division
by a constant may cost two, and `decay` and `log1p` what they say.
"""

from typing import Any, Protocol, TypeAlias

import numpy as np

Number: TypeAlias = Any

DECAY_ERROR = 6.0
"""The relative error of `decay`, in unit roundoffs."""

LOG_ERROR = 16.0
"""The relative error of `log1p`, in unit roundoffs."""


class Arithmetic(Protocol):
    """Elementwise functions on one back end's numbers."""

    def decay(self, t: Number) -> Number:
        """Return exp(-t) for t >= 0.

        The result is `exp(-t(1 + a))(1 + b) + c`, with |a| at most 2 unit roundoffs,
        |b| at most `DECAY_ERROR` of them, and |c| at most 2**-200 in double precision.
        """

    def log1p(self, x: Number) -> Number:
        """Return log(1 + x) for finite x >= 0, to within `LOG_ERROR` and underflow."""

    def sqrt(self, x: Number) -> Number:
        """Return the square root."""

    def minimum(self, x: Number, limit: float) -> Number:
        """Return x, or the limit where that is smaller. Exact."""

    def maximum(self, x: Number, limit: float) -> Number:
        """Return x, or the limit where that is larger. Exact."""

    def where(self, condition: Number, yes: Number, no: Number) -> Number:
        """Choose between two numbers. Exact."""


class _NumPy:
    def decay(self, t: Number) -> Number:
        return np.exp(-t)

    def log1p(self, x: Number) -> Number:
        return np.log1p(x)

    def sqrt(self, x: Number) -> Number:
        return np.sqrt(x)

    def minimum(self, x: Number, limit: float) -> Number:
        return np.minimum(x, limit)

    def maximum(self, x: Number, limit: float) -> Number:
        return np.maximum(x, limit)

    def where(self, condition: Number, yes: Number, no: Number) -> Number:
        return np.where(condition, yes, no)


NUMPY: Arithmetic = _NumPy()
