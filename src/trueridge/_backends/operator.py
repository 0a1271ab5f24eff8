"""What solvers and the certifier ask of a back end.

A back end owns everything of size rows × rank or more. Only vectors, and matrices of
rank × rank, cross this interface, always as NumPy arrays.

Costs are in the time of one single-precision multiply-add inside a matrix product.
They are formulas of sizes, never timings, so that a plan can be reproduced.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Protocol

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from trueridge._arrays import Array, Rows
from trueridge._backends.precision import Enclosure, Precision
from trueridge._backends.resources import Resources
from trueridge._backends.threads import Workers
from trueridge.kernels._base import Kernel


class UnavailableError(RuntimeError):
    """A back end lacks a package, a device or a cluster. The message says how to get it."""


@dataclass(frozen=True)
class Room:
    """Memory for the sketch and for a stored K, apart from the caller's: cards, or workers."""

    size: float
    """The free bytes in each place."""
    places: int = 1
    threads: int = 1


class Detail(Enum):
    """How closely G follows what a factor leaves. A back end may give less than is asked."""

    SCALAR = auto()
    """One Gram matrix then serves every alpha."""
    DIAGONAL = auto()
    NEIGHBOURS = auto()
    """Each row is regressed on a few others."""


class Whitened(Protocol):
    """A factor F seen through a sparse G for which GᵀG is near (SKS - FFᵀ + αI)⁻¹."""

    @property
    def gram(self) -> Array:
        """(GF)ᵀ(GF), of shape (rank, rank)."""

    def project(self, V: Array) -> Array:
        """Return FᵀGᵀG V."""

    def remainder(self, V: Array, C: Array) -> Array:
        """Return GᵀG (V - FC)."""


class Factor(Protocol):
    """A partial Cholesky factor F of SKS, for a diagonal S, that grows by blocks of columns."""

    residual: Array
    """The diagonal of SKS - FFᵀ. It is negative only from rounding, or if K is indefinite."""

    @property
    def rank(self) -> int: ...

    def schur(self, rows: Array) -> Array:
        """Return SKS - FFᵀ between the given rows."""

    def extend(self, pivots: Array, inverse: Array) -> None:
        """Append the columns (SKS - FFᵀ)[:, pivots] @ inverse.T."""

    def screening(self, alpha: float) -> float:
        """Estimate the share of a row's variance in SKS - FFᵀ + αI that its neighbours leave.

        It is taken over the few rows that are screened best, which make the smallest
        eigenvalues. It is 1 if the rows have no useful notion of neighbours.
        """

    def whiten(self, alpha: float, detail: Detail) -> Whitened: ...


class Shard(Factor, Protocol):
    """Consecutive rows of a factor, counted from the first. Pivots are counted among all rows."""

    def rows(self, rows: Array) -> Array:
        """Return these rows of F."""

    def append(self, pivots: Array, known: Array, inverse: Array) -> None:
        """Extend by pivots that may lie elsewhere, given F's rows there."""


class Operator(ABC):
    """The kernel matrix K of some rows."""

    size: int
    nbytes: int = 0
    """What it holds now, or will hold once it has made each kind of product."""
    room: Room | None = None
    """None if all that it holds counts against the caller's budget."""
    lead: float = 1.0
    """How many times faster than the caller's threads it multiplies."""
    workers = Workers(1)
    """The caller's threads, which are idle between calls."""

    def cholesky_cost(self) -> float:
        """Return the cost of factorising `matrix()`."""
        return self.lead * self.size**3 / 2.2

    def cholesky(self, A: Array) -> bool | None:
        """Overwrite A's lower triangle with its Cholesky factor, and tell whether it has one.

        None leaves the work to the caller.
        """
        return None

    def inverse(self, A: Array) -> Callable[[Array], Array]:
        """Return what solves with a small symmetric A. It may overwrite A."""
        with suppress(linalg.LinAlgError):  # rounding may leave A short of positive definite
            return partial(
                _cholesky_solve, linalg.cho_factor(A.T, lower=True, check_finite=False)[0]
            )
        factors = linalg.lu_factor(A.T, overwrite_a=True, check_finite=False)
        return partial(linalg.lu_solve, factors, check_finite=False)

    @abstractmethod
    def supports(self, precision: Precision) -> bool:
        """Tell whether products in this precision are on offer. Double always is."""

    @abstractmethod
    def cost(self, precision: Precision, columns: int, *, stored: bool = False) -> float:
        """Return the cost of one product with so many columns."""

    @abstractmethod
    def storage(self, precision: Precision) -> float:
        """Return the bytes that `store` would take; infinity if it is not on offer."""

    @abstractmethod
    def store(self, precision: Precision | None) -> None:
        """Keep K in this precision, for later products in it. None lets it go.

        `COARSE` keeps two singles for each entry, which serve both single and double products.
        """

    @abstractmethod
    def diagonal(self) -> Array: ...

    @abstractmethod
    def block(self, rows: Array | slice, columns: Array | slice, precision: Precision) -> Array:
        """Return part of K, as a new array unless both indices are slices."""

    @abstractmethod
    def matrix(self) -> Array:
        """Return a new array whose lower triangle is that of K."""

    @abstractmethod
    def product(self, V: Array, precision: Precision) -> Array:
        """Return KV as doubles, for V of shape (size, columns), with no promise of accuracy."""

    @abstractmethod
    def enclose(self, V: Array, precision: Precision) -> Enclosure:
        """Return KV in any supported precision but single, with a proven bound on its error."""

    @abstractmethod
    def factor(self, scale: Array, precision: Precision) -> Factor:
        """Return an empty factor of SKS, with S = diag(scale)."""


def _cholesky_solve(lower: Array, V: Array) -> Array:
    if len(V) and V.shape[1] == 1:  # three times as quick as the routine for many columns
        half = blas.dtrsv(lower, V[:, 0], lower=True)
        return np.asarray(blas.dtrsv(lower, half, lower=True, trans=1)[:, None])
    return np.asarray(linalg.cho_solve((lower, True), V, check_finite=False))


class DivisibleOperator(Operator):
    """An operator within one process. It can do a worker's part of a cluster's work."""

    share: slice | None = None

    def divide(self, share: slice) -> None:
        """From now on, let `product`, `enclose` and `store` cover only the share `i::count`.

        Operators with equal resources cut K alike, so their shares add up to the product,
        and the largest of their enclosures' errors bounds the error of that sum.
        """
        if share != self.share:
            self.store(None)
            self.share = share

    @abstractmethod
    def shard(self, scale: Array, precision: Precision, own: slice) -> Shard:
        """Return some rows of what `factor` returns."""

    def factor(self, scale: Array, precision: Precision) -> Factor:
        return self.shard(scale, precision, slice(0, self.size))


class Backend(Protocol):
    """A place to compute. `registry.open_backend` gives one for the length of a `with` block."""

    @property
    def resources(self) -> Resources: ...

    def operator(self, kernel: Kernel, X: Rows, rows: Array) -> Operator:
        """Return the kernel matrix of X[rows]; for a precomputed X, X[rows][:, rows]."""

    def evaluate(self, kernel: Kernel, Z: Rows, centres: Rows, V: Array) -> Array:
        """Return k(Z, centres) @ V.

        Its entries are as accurate as `kernel.block_error` says for full rows, and its
        sums as `SUM_ROUNDINGS` says. Predictions rest on this.
        """
