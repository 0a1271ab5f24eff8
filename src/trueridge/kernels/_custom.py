"""Kernels that the user supplies. Their values, as given, define the exact model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.gaussian_process.kernels import Kernel as ProcessKernel

from trueridge._arrays import Array, Rows, check_magnitude, dense
from trueridge.kernels._base import Definiteness, Kernel


class GivenKernel(Kernel):
    """A kernel of which nothing is known but its values."""

    definiteness = Definiteness.ASSUMED
    assumptions: tuple[str, ...] = ("The kernel is positive semidefinite, up to rounding.",)

    def magnitude(self, X: Rows) -> Array:
        return np.sqrt(np.abs(self.diagonal(X)))

    def block_error(self, X: Rows, terms: int) -> float:
        return 0.0


@dataclass(frozen=True)
class Precomputed(GivenKernel):
    """A row holds its kernel values with the training rows, which are known by index."""

    def block(self, X: Rows, Z: Rows) -> Array:
        """Return the values of the rows X with the training rows whose indices are Z."""
        return dense(X[:, Z]).astype(np.float64, copy=False)

    def diagonal(self, X: Rows) -> Array:
        return np.asarray(X.diagonal(), dtype=np.float64)


@dataclass(frozen=True)
class Function(GivenKernel):
    """A callable on a pair of rows, or one of scikit-learn's Gaussian-process kernels."""

    function: Callable[..., Any]
    parameters: Mapping[str, Any] = field(default_factory=dict)
    assumptions = (
        *GivenKernel.assumptions,
        "It gives the same value each time for a pair of rows.",
    )

    def block(self, X: Rows, Z: Rows) -> Array:
        if isinstance(self.function, ProcessKernel):
            values = np.array(self.function(X, Z, **self.parameters), dtype=np.float64)
        else:
            others = _each(Z)
            values = np.array([[self._value(x, z) for z in others] for x in _each(X)])
        if not np.isfinite(values).all():
            raise ValueError("The kernel callable returned NaN or infinity.")
        check_magnitude(values, "the kernel callable's result")
        return values

    def diagonal(self, X: Rows) -> Array:
        return np.array([self.block(X[[i]], X[[i]]).item() for i in range(X.shape[0])])

    def _value(self, x: Rows, z: Rows) -> float:
        value = self.function(x, z, **self.parameters)
        if isinstance(value, float):
            return value
        if (array := dense(value)).size != 1:
            raise ValueError(
                "A kernel callable takes two rows and returns one number; "
                f"this one returned shape {array.shape}."
            )
        return float(array.item())


def _each(X: Rows) -> list[Rows]:
    return list(sparse.csr_matrix(X) if sparse.issparse(X) else X)
