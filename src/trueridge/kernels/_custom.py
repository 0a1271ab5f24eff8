"""Kernels that the user supplies. Their values, as given, define the exact model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.gaussian_process.kernels import Kernel as ProcessKernel

from trueridge._arrays import Array, Rows, check_magnitude, dense
from trueridge._warnings import warn
from trueridge.kernels._base import Definiteness, Kernel
from trueridge.kernels._callables import alike, check_unchanged
from trueridge.kernels._measures import Measure, squared_norms
from trueridge.kernels._translation import white_variance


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

    scope = "at the training rows"

    def block(self, X: Rows, Z: Rows) -> Array:
        """Return the values of the rows X with the training rows whose indices are Z."""
        return dense(X[:, Z]).astype(np.float64, copy=False)

    def diagonal(self, X: Rows) -> Array:
        return np.asarray(X.diagonal(), dtype=np.float64)


@dataclass(frozen=True)
class Function(GivenKernel):
    """A callable on a pair of rows, or one of scikit-learn's Gaussian-process kernels.

    Its rows may hold booleans or integers. It is always handed copies, which it may change.
    """

    function: Callable[..., Any]
    parameters: Mapping[str, Any] = field(default_factory=dict)
    sample_rows: Rows = field(default=None, compare=False, repr=False)
    """A few training rows, of the type that the callable was fitted on."""
    remembered: Array | None = field(default=None, compare=False, repr=False)
    """The kernel matrix of those rows at the fit, by which `check` notices a change."""
    thread_safe = False
    assumptions = (
        *GivenKernel.assumptions,
        "It gives the same value each time for a pair of rows.",
    )

    @property
    def repeatable(self) -> bool:
        return self.sample_rows is None or self.remembered is not None

    def fitted(self, X: Rows) -> Self:
        """Return the kernel with its memory of a few of these training rows."""
        if self.sample_rows is not None:
            return self
        rows = _probe_rows(X)
        values = self.block(rows, rows)
        if not alike(values, self.block(rows, rows)):
            return replace(self, sample_rows=rows)
        # White noise shows only when the callable knows that both sides are one.
        if isinstance(self.function, ProcessKernel):
            own = np.diagonal(self.function(rows.copy(), **self.parameters))
        else:
            own = np.array([self._value(x, x) for x in _each(rows.copy())])
        if not alike(own, values.diagonal() + white_variance(self.function, rows)):
            raise ValueError(
                f"The kernel adds {np.max(own - values.diagonal()):.6g} to the diagonal of the "
                "training matrix alone. That is noise: take it out of the kernel, and add it to "
                "alpha."
            )
        return replace(self, sample_rows=rows, remembered=values)

    def typed(self, X: Rows) -> Rows:
        """Return the rows as floats, unless a few pairs show that the callable needs their type.

        A narrow integer may overflow on any pair, so it is kept only if floats do not work.
        """
        known = self.sample_rows
        if X.dtype.kind == "f" or (known is not None and known.dtype.kind == "f"):
            return X.astype(np.float64, copy=False)
        rows = _probe_rows(X)
        others = rows if known is None else known
        if (floats := self._attempt(rows.astype(np.float64), others.astype(np.float64))) is None:
            return X
        if (given := self._attempt(rows, others)) is not None:
            if np.allclose(given, floats, rtol=1e-12, atol=0):
                narrow = X.dtype.kind in "iu" and X.dtype.itemsize < 8
                return X.astype(np.float64) if narrow else X
            warn(
                f"The kernel callable gives other values on rows of {X.dtype} than on the same "
                "rows as floats, perhaps by overflow or boolean arithmetic. It is given floats. "
                "Convert X to floats to stop this warning, or convert the rows in the callable."
            )
        return X.astype(np.float64)

    def check(self, X: Rows, name: str = "X") -> None:
        super().check(X, name)
        if self.remembered is not None:
            now = self.block(self.sample_rows, self.sample_rows)
            check_unchanged(self.remembered, now, "kernel callable")

    def _attempt(self, X: Rows, Z: Rows) -> Array | None:
        try:
            with np.errstate(all="ignore"):
                return self.block(X, Z)
        except Exception:
            return None

    def block(self, X: Rows, Z: Rows) -> Array:
        if isinstance(self.function, ProcessKernel):
            values = np.array(self.function(X.copy(), Z.copy(), **self.parameters), np.float64)
        else:
            others = _each(Z)
            values = np.array(
                [[self._value(x.copy(), z.copy()) for z in others] for x in _each(X)], np.float64
            )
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


def _probe_rows(X: Rows) -> Rows:
    """Return the shortest row, the longest and one between, and a close neighbour of each.

    Long rows show an overflow, and neighbours show the values of a narrow kernel.
    """
    floats = X.astype(np.float64, copy=False)
    check_magnitude(floats, "X")
    norms = squared_norms(floats)
    picks = np.argsort(norms)[[0, len(norms) // 2, -1]]
    distances = Measure.SQUARED.between(floats[picks], floats, 1.0)
    return X[np.union1d(picks, np.where(distances > 0, distances, np.inf).argmin(axis=1))]


def _each(X: Rows) -> list[Rows]:
    return list(sparse.csr_matrix(X) if sparse.issparse(X) else X)
