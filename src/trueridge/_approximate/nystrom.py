"""Nyström sketches, each as an orthonormal basis of some of the kernel's functions.

For a sketch S, take any M with MMᵀ = S(SᵀKS)⁺Sᵀ. The features k(x, X)·M have the kernel
K̃ = KS(SᵀKS)⁺SᵀK, at new points too. Only the rows where S is not zero are kept, as centres.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from trueridge._approximate.design import Design
from trueridge._approximate.pivots import Pivoting
from trueridge._arrays import Array, Rows, row_width, spans
from trueridge._products.cpu import Cpu
from trueridge._products.precision import Precision
from trueridge._proof.training_bounds import trace_gap
from trueridge._system.blas import pivoted_cholesky
from trueridge._system.blas_limits import blas_threads
from trueridge._system.lapack import inverse_of_lower
from trueridge.kernels._gram import Gram
from trueridge.kernels._measures import unit_rows

POOL_WORK = 2**36
"""Pivots are drawn from a sample of the rows, if all would take more multiply-adds than this."""

POOL_ROWS = 8
"""The sample still has so many rows for each pivot, if they fit in `POOL_BYTES`."""

POOL_BYTES = 2**30

LARGE_WORK = 2**32
"""Under so many multiply-adds, shortcuts that cost digits save too little."""

_SINGLE_FLOOR = 3e-5
"""The fraction of the trace under which single precision picks poorly."""

_PANEL = 256
_ADVICE = ", or lower n_components"


@dataclass(frozen=True, eq=False)
class Basis:
    """The functions k(·, X[centres]) @ mixing."""

    centres: Array
    mixing: Array
    design: Design
    """Their values at the training rows of positive weight."""
    lower: Array | None = None
    """If the sketch only picks rows: the Cholesky factor of K among them, `mixing`⁻ᵀ."""
    unmixed: Design | None = None
    """Likewise: K between those training rows and the centres."""


@dataclass(frozen=True, eq=False)
class Sketcher:
    """Makes bases for one training set. Rows of weight 0 serve only where they are asked for."""

    gram: Gram
    weights: Array
    cpu: Cpu

    def points(self, centres: Array) -> Rows:
        """Return these rows as `Device.evaluate` takes them."""
        return self.gram.centres[centres]

    def pivoted(self, count: int, rng: np.random.Generator) -> Basis:
        """Draw each centre in proportion to the weighted variance that the earlier ones leave."""
        kept = self._kept
        resources = self.cpu.resources
        count = min(count, len(kept))
        per_row = 8.0 * count + 40 * self.gram.width + 64
        squares = 8.0 * count**2
        room = min(POOL_BYTES, 0.8 * (resources.memory - resources.scratch - squares))
        wanted = max(POOL_WORK // count**2, POOL_ROWS * count)
        size = min(max(int(room / per_row), 2 * count), wanted, len(kept))
        resources.require(size * per_row + squares, f"Choosing {count:,} centres", _ADVICE)
        pool = kept if size == len(kept) else self._sample(size, count, rng)
        return self.chosen(pool[self._pivots(pool, count, rng)])

    def _sample(self, size: int, count: int, rng: np.random.Generator) -> Array:
        """Draw rows by the variance that a few centres leave, so as not to miss isolated ones."""
        kept = self._kept
        pilot = self.uniform(min(count, _PANEL), rng)
        left = self._diagonal(kept)
        for rows, block in pilot.design.blocks(self.cpu):
            left[rows] -= np.einsum("ij,ij->i", block, block)
        # The winners of a race between exponential clocks are a draw without replacement.
        speeds = self.weights[kept] * np.maximum(left, 0) / rng.exponential(size=len(kept))
        return kept[np.sort(np.argpartition(speeds, -size)[-size:])]

    def _pivots(self, pool: Array, count: int, rng: np.random.Generator) -> Array:
        """Single precision picks as well as double, until little variance is left."""
        scale = np.sqrt(self.weights[pool])
        gram = self.gram.take(pool)
        cpu = self.cpu
        scale /= scale.max()

        def draw(precision: Precision, floor: float) -> Array:
            factor = cpu.factor(gram, precision, scale)
            block = cpu.product(gram, precision).block
            coarser = precision if precision is Precision.SINGLE else self._precision
            pivoting = Pivoting(factor, block, scale, coarser, rng)
            least = floor * pivoting.left().sum()
            while factor.rank < count and pivoting.left().sum() > least:
                pivoting.grow(int(np.clip(factor.rank // 3, 32, 384)), count - factor.rank)
            return pivoting.pivots

        with blas_threads(1):  # between blocks too: idle BLAS threads would spin through the next
            large = len(pool) * count**2 > LARGE_WORK
            quick = large and Precision.SINGLE in cpu.capabilities(gram).density
            if quick and len(pivots := draw(Precision.SINGLE, _SINGLE_FLOOR)) == count:
                return pivots
            return draw(Precision.DOUBLE, 0.0)

    def uniform(self, count: int, rng: np.random.Generator) -> Basis:
        return self.chosen(rng.permutation(self._kept)[:count])

    def chosen(self, centres: Array) -> Basis:
        """Take the given rows, less those that the others make redundant."""
        if not len(centres):
            return self._triangular(centres, np.empty((0, 0)))
        self.cpu.resources.require(24.0 * len(centres) ** 2, f"{len(centres):,} centres", _ADVICE)
        K = self._block(centres, centres).whole(self.cpu)
        lower, order = pivoted_cholesky(K, self._precision.value)
        return self._triangular(centres[order[: lower.shape[1]]], lower[: lower.shape[1]])

    def gaussian(self, count: int, rng: np.random.Generator) -> Basis:
        count = min(count, len(kept := self._kept))
        self._reserve(len(kept), count)
        S = rng.standard_normal((len(kept), count)) * np.sqrt(self.weights[kept, None])
        return self._combined(kept, S)

    def given(self, S: Array) -> Basis:
        support = np.flatnonzero(S.any(axis=1))
        if not len(support):
            return self.chosen(support)
        self._reserve(len(support), S.shape[1])
        return self._combined(support, S[support])

    def _reserve(self, support: int, count: int) -> None:
        needed = 8.0 * count * (4 * max(support, len(self._kept)) + 4 * count)
        self.cpu.resources.require(needed, f"A dense sketch of {count:,} columns", _ADVICE)

    def _combined(self, support: Array, S: Array) -> Basis:
        # An orthonormal basis keeps the conditioning of S out of the pseudoinverse.
        Q = linalg.orth(unit_rows(S.T).T)
        image = self._block(support, support).times(Q).whole(self.cpu)
        values, vectors = linalg.eigh(Q.T @ image)
        noise = 64 * self._precision.value * np.abs(self._diagonal(support)).sum()
        usable = values > max(noise, -2 * values.min(initial=0))
        whitening = vectors[:, usable] / np.sqrt(values[usable])
        mixing = Q @ whitening
        if np.array_equal(support, self._kept):
            design = Design(
                len(image), mixing.shape[1], lambda part: image[part] @ whitening, 0, 2 * Q.nbytes
            )
        else:
            design = self._block(self._kept, support).times(mixing)
        return Basis(support, mixing, design)

    def _triangular(self, centres: Array, lower: Array) -> Basis:
        """Take the Cholesky factor of K between the centres."""
        mixing = inverse_of_lower(lower).T
        K = self._block(self._kept, centres)

        def rows(part: slice) -> Array:
            block = K.rows(part)
            for panel in reversed(list(spans(len(centres), _PANEL))):
                block[:, panel] = block[:, : panel.stop] @ mixing[: panel.stop, panel]
            return block

        K = replace(K, nbytes=K.nbytes + 2 * mixing.nbytes)
        return Basis(centres, mixing, replace(K, rows=rows), lower, K)

    def _block(self, rows: Array, centres: Array) -> Design:
        if not len(centres):
            return Design(len(rows), 0, lambda part: np.empty((len(rows[part]), 0)))
        X = self.gram.queries()
        against = self.cpu.cross_rows(self.gram.kernel, X, self.points(centres))
        depth = row_width(X)
        nbytes = 16 * len(centres) * self.gram.width
        return Design(len(rows), len(centres), lambda part: against(rows[part]), depth, nbytes)

    def unexplained(self, explained: float, rank: int) -> float:
        """Return Σwᵢk(xᵢ, xᵢ) - Σwᵢk̃(xᵢ, xᵢ), given the second, with room for their rounding."""
        trace = float(self.weights[self._kept] @ self._diagonal(self._kept))
        return trace_gap(trace, explained, rank, self._precision.value)

    def _diagonal(self, rows: Array) -> Array:
        return np.asarray(self.gram.diagonal()[rows])

    @property
    def _kept(self) -> Array:
        return np.flatnonzero(self.weights)

    @property
    def _precision(self) -> Precision:
        """That of K's entries. Only a precomputed matrix can be in single precision."""
        return Precision.SINGLE if self.gram.value_type == np.float32 else Precision.DOUBLE
