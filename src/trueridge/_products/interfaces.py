"""What the solvers and the proof ask of a device.

A device owns everything of size rows × rank or more. Only vectors, and matrices of rank × rank,
cross these interfaces, always as NumPy arrays.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal, Protocol

from trueridge._arrays import Array, Index, Rows
from trueridge._products.enclosure import Encloser
from trueridge._products.precision import Precision, Storage
from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool
from trueridge.kernels._base import Kernel
from trueridge.kernels._gram import Gram


class UnavailableError(RuntimeError):
    """A back end lacks a package, a GPU or workers. The message says how to get them."""


class Multiplier(Protocol):
    """K in one precision, for solvers. It promises no accuracy."""

    def apply(self, V: Array) -> Array:
        """Return KV as doubles, for V of shape (rows, columns)."""

    def block(self, rows: Index, columns: Index) -> Array:
        """Return part of K. The result is a new array, unless both indices are slices."""


@dataclass(frozen=True)
class FunctionProduct:
    """A `Multiplier` that is made of two functions."""

    apply: Callable[[Array], Array]
    block: Callable[[Index, Index], Array]


class Whitening(Enum):
    """How a sparse matrix G is made to follow what a low-rank factor leaves of K."""

    SCALAR = auto()
    """G is a multiple of the identity, so that one Gram matrix serves every alpha."""
    DIAGONAL = auto()
    NEIGHBOURS = auto()
    """Each row is regressed on a few others."""


class WhitenedFactor(Protocol):
    """A factor F together with a sparse G for which GᵀG is near (SKS - FFᵀ + αI)⁻¹."""

    @property
    def gram(self) -> Array:
        """(GF)ᵀ(GF), of shape (rank, rank)."""

    def project(self, V: Array) -> Array:
        """Return FᵀGᵀG V."""

    def remainder(self, V: Array, C: Array) -> Array:
        """Return GᵀG (V - FC)."""


class PivotedFactor(Protocol):
    """A partial Cholesky factor F of SKS, for a diagonal S, that grows by blocks of columns."""

    residual: Array
    """The diagonal of SKS - FFᵀ. It is negative only from rounding, or if K is indefinite."""

    @property
    def rank(self) -> int: ...

    def rows(self, rows: Array) -> Array:
        """Return some rows of F."""

    def extend(self, pivots: Array, known: Array, inverse: Array) -> None:
        """Append the columns (SKS - FFᵀ)[:, pivots] @ inverse.T, given F's rows at the pivots."""

    def screening(self, alpha: float) -> float:
        """Estimate the fraction of a row's variance in SKS - FFᵀ + αI that its neighbours leave.

        It is taken over the few rows that are screened best, since they make the smallest
        eigenvalues. It is 1 if the rows have no useful notion of neighbours.
        """

    def whiten(self, alpha: float, whitening: Whitening) -> WhitenedFactor: ...


@dataclass(frozen=True)
class DeviceMemory:
    """Memory for the factor and for a stored K apart from the host's, on GPUs or workers."""

    free: float
    """The bytes in each place."""
    places: int = 1
    threads: int = 1


@dataclass(frozen=True)
class Capabilities:
    """The facts about a device and a matrix from which the planner works."""

    engine: Literal["numpy", "fused", "factored", "torch", "triton"]
    """What computes the entries."""
    density: Mapping[Precision, float]
    """For each precision in which products are on offer, the fraction of K that is not skipped."""
    storage: Mapping[Storage, float]
    """The bytes that each way of storing K would take, if it is on offer."""
    host_bytes: float
    """What the rows, and the copies of them that products make, take on the host."""
    memory: DeviceMemory | None = None
    """None if everything counts against the host's budget."""
    speedup: float = 1.0
    """How many times faster than the host's threads the device computes."""
    over_processor: float = 1.0
    """How many times faster the device computes than the processor that drives it.

    NumPy's products and the regression on neighbours run on that processor.
    """
    double_cost: float = 2.0
    """How many times as long an operation takes on doubles as on singles."""
    far_pairs: float | None = None
    """If products go through the far field, the pairs of rows that would cost as much as one."""


class Device(Protocol):
    """A place to compute. `devices.open_device` gives one for the length of a `with` block."""

    @property
    def resources(self) -> Resources:
        """The host's threads and memory."""

    @property
    def pool(self) -> WorkerPool:
        """The host's threads, which are idle between calls."""

    def capabilities(self, gram: Gram) -> Capabilities: ...

    def each(self, job: Callable[[int], Callable[[], Any]], count: int) -> Iterator[Any]:
        """Run so many independent, serial jobs on processors, and yield their results in order.

        `job(i)` is made on the host, and is all that the place where it runs is sent.
        """

    def store(self, gram: Gram, storage: Storage) -> Gram:
        """Return the same matrix with its entries kept, read-only, for this device's later use."""

    def product(self, gram: Gram, precision: Precision) -> Multiplier: ...

    def encloser(self, gram: Gram) -> Encloser: ...

    def factor(self, gram: Gram, precision: Precision, scale: Array) -> PivotedFactor:
        """Return an empty factor of SKS, with S = diag(scale)."""

    def matrix(self, gram: Gram) -> Array:
        """Return a new array whose lower triangle is that of K."""

    def cholesky(self, A: Array) -> bool | None:
        """Do what `_system.blas.cholesky` does, or return None to leave that to the host."""

    def evaluate(
        self, kernel: Kernel, Z: Rows, centres: Rows, V: Array, allowance: Array | float = 0.0
    ) -> Array:
        """Return k(Z, centres) @ V.

        Its entries are as accurate as `kernel.block_error` says for full rows, and its sums as
        `SUM_ROUNDINGS` says. To be quicker, it may instead be off by each column's allowance. The
        bound on a prediction rests on this.
        """
