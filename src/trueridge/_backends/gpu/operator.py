"""The kernel matrix on a card."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from math import inf, isqrt

import numpy as np
import torch
from torch import Tensor

from trueridge._arrays import UNIT, Array, spans
from trueridge._backends.gpu.card import Card, to_host
from trueridge._backends.gpu.factor import CardFactor
from trueridge._backends.gpu.tiles import READ, Tiles
from trueridge._backends.operator import DivisibleOperator, Room, Shard
from trueridge._backends.precision import SUM_ROUNDINGS, Enclosure, Precision
from trueridge._backends.space import coordinates
from trueridge._backends.tiled import Tiling
from trueridge.kernels._base import ProfileKernel, Rounding

LARGEST_EXTENDED = 2**17
"""Only the host has extended precision. On more rows than this, a pass would take it too long."""

Index = Array | slice


class CardOperator(DivisibleOperator):
    """Keeps K, the sketch and the dense algebra on the card. `host` is the same matrix on the
    processor, for the diagonal, for small blocks and for extended precision.
    """

    def __init__(self, card: Card, host: DivisibleOperator, threads: int, held: int = 0) -> None:
        """`held` is the bytes that the rows take on the card."""
        self.size, self.nbytes, self.lead = host.size, host.nbytes, card.cores / threads
        card.require(held, f"Holding {self.size:,} rows")
        self.room: Room = Room(card.memory - card.scratch - held)
        self._card, self._host = card, host
        self._own = slice(0, self.size)
        """The rows of this operator's share."""
        self._stored: dict[Precision, Tensor] = {}

    def divide(self, share: slice) -> None:
        super().divide(share)
        self._host.divide(share)
        self._own = slice(*(self.size * i // share.step for i in (share.start, share.start + 1)))

    def supports(self, precision: Precision) -> bool:
        too_large = precision is Precision.EXTENDED and self.size > LARGEST_EXTENDED
        return self._host.supports(precision) and not (too_large or precision is Precision.COARSE)

    def cost(self, precision: Precision, columns: int, *, stored: bool = False) -> float:
        if stored:
            return self.size**2 * (READ * precision.dtype.itemsize + 2.0 * columns)
        return self.lead * self._host.cost(precision, columns)

    def storage(self, precision: Precision) -> float:
        if precision in (Precision.COARSE, Precision.EXTENDED):
            return inf
        return float(self.size**2 * precision.dtype.itemsize)

    def store(self, precision: Precision | None) -> None:
        if precision not in self._stored:
            self._stored = {}
        if precision is None or self._stored:
            return
        first = self._own.start
        K = self._card.zeros(self._own.stop - first, self.size, precision=precision)
        with self._card.working():
            for rows, columns in self._tiles(self._own):
                K[rows.start - first : rows.stop - first, columns] = self._compute(
                    rows, columns, precision
                )
        self._stored = {precision: K}

    def _tiles(self, rows: slice) -> list[tuple[slice, slice]]:
        side = isqrt(self._card.piece)
        strips = (slice(i, min(i + side, rows.stop)) for i in range(rows.start, rows.stop, side))
        return [(strip, columns) for strip in strips for columns in spans(self.size, side)]

    @abstractmethod
    def _compute(self, rows: Index, columns: Index, precision: Precision) -> Tensor:
        """Return part of K on the card."""

    @abstractmethod
    def _afresh(self, V: Array, precision: Precision) -> Array:
        """Return the product, where K is not stored."""

    def diagonal(self) -> Array:
        return self._host.diagonal()

    def block(self, rows: Index, columns: Index, precision: Precision) -> Array:
        return self._host.block(rows, columns, precision)

    def matrix(self) -> Array:
        K = np.zeros((self.size, self.size))
        with self._card.working():
            for rows, columns in self._tiles(slice(0, self.size)):
                if columns.start < rows.stop:
                    K[rows, columns] = to_host(self._compute(rows, columns, Precision.DOUBLE))
        return K

    def product(self, V: Array, precision: Precision) -> Array:
        if (K := self._stored.get(precision)) is None:
            return self._afresh(V, precision)
        return self._applied(K.matmul, V, precision)

    def _applied(self, matrix: Callable[[Tensor], Tensor], V: Array, precision: Precision) -> Array:
        # Scaled by powers of two, which is exact, any V fits the range of single precision.
        scale, total = np.ldexp(1.0, np.frexp(np.abs(V).max(axis=0))[1]), np.zeros(V.shape)
        with self._card.working():
            total[self._own] = to_host(matrix(self._card.put(V / scale, precision))) * scale
        return total

    def enclose(self, V: Array, precision: Precision) -> Enclosure:
        return self._host.enclose(V, precision)

    def shard(self, scale: Array, precision: Precision, own: slice) -> Shard:
        return CardFactor(self._card, self._compute, self.diagonal(), scale, precision, own)

    def _holds(self, nbytes: int) -> bool:
        return nbytes + sum(K.nbytes for K in self._stored.values()) <= self.room.size

    def cholesky_cost(self) -> float:
        if not self._holds(24 * self.size**2):
            return super().cholesky_cost()
        # The host still passes over the matrix several times, and it crosses the bus thrice.
        return self.size**3 / 2.2 + 200.0 * self.lead * self.size**2

    def cholesky(self, A: Array) -> bool | None:
        if not self._holds(3 * A.nbytes):  # itself, its factor, and PyTorch's passing copy
            return None
        with self._card.working():
            own = torch.from_numpy(A)
            lower, failed = torch.linalg.cholesky_ex(own.to(self._card.device))
            own.copy_(lower)
            return not failed

    def inverse(self, A: Array) -> Callable[[Array], Array]:
        if not len(A):
            return super().inverse(A)
        with self._card.working():
            factors, pivots, _ = torch.linalg.lu_factor_ex(self._card.put(A))
        return lambda V: to_host(torch.linalg.lu_solve(factors, pivots, self._card.put(V)))


class HostedOperator(CardOperator):
    """For kernels and rows that only NumPy can evaluate. `tiling` says how the host may walk."""

    def __init__(self, card: Card, host: DivisibleOperator, threads: int, tiling: Tiling) -> None:
        super().__init__(card, host, threads)
        self._tiling = tiling

    def _compute(self, rows: Index, columns: Index, precision: Precision) -> Tensor:
        left, right = (np.arange(self.size)[index] for index in (rows, columns))
        block = self._card.zeros(len(left), len(right), precision=precision)
        tiling = replace(
            self._tiling,
            block=lambda i, j: self._host.block(left[i], right[j], precision),
            shape=(len(left), len(right)),
        )
        tiling.walk(lambda i, j, tile: block.__setitem__((i, j), self._card.put(tile, precision)))
        return block

    def _afresh(self, V: Array, precision: Precision) -> Array:
        return self._host.product(V, precision)


class ProfileOperator(CardOperator):
    """Holds the rows on the card, and computes K's entries there."""

    def __init__(
        self,
        card: Card,
        host: DivisibleOperator,
        threads: int,
        X: Array,
        tiles: Callable[[Precision], Tiles],
    ) -> None:
        # The rows in two precisions, and two passing copies.
        super().__init__(card, host, threads, held=28 * X.size)
        self._X, self.nbytes = X, self.nbytes + X.nbytes
        self._by_precision = {p: tiles(p) for p in (Precision.SINGLE, Precision.DOUBLE)}
        self._kernel: ProfileKernel = self._by_precision[Precision.DOUBLE].kernel
        self._held: dict[Precision, Tensor] = {}

    def _points(self, precision: Precision) -> Tensor:
        if precision not in self._held:
            single = precision is Precision.SINGLE
            X = coordinates(self._kernel, self._X) if single else self._kernel.embed(self._X)
            self._held[precision] = self._card.put(X.T, precision)
        return self._held[precision]

    def cost(self, precision: Precision, columns: int, *, stored: bool = False) -> float:
        if stored or precision is Precision.EXTENDED:
            return super().cost(precision, columns, stored=stored)
        return self.size**2 * self._by_precision[precision].cost(
            self._X.shape[1], columns, precision
        )

    def _compute(self, rows: Index, columns: Index, precision: Precision) -> Tensor:
        points = self._points(precision)
        left, right = (points[:, self._card.index(index)] for index in (rows, columns))
        return self._by_precision[precision].block(left, right)

    def _sums(self, V: Tensor, precision: Precision) -> Tensor:
        points = self._points(precision)
        return self._by_precision[precision].sums(points[:, self._own], points, V)

    def _afresh(self, V: Array, precision: Precision) -> Array:
        return self._applied(lambda vectors: self._sums(vectors, precision)[0], V, precision)

    def enclose(self, V: Array, precision: Precision) -> Enclosure:
        if precision is Precision.EXTENDED:
            return super().enclose(V, precision)
        total = np.zeros((2, *V.shape))
        with self._card.working():
            total[:, self._own] = to_host(self._sums(self._card.put(V), precision))
        magnitude = self._kernel.magnitude(self._X)
        n_features = self._X.shape[1]
        measure = self._kernel.measure.roundings(n_features) * UNIT
        share = self._kernel.entry_error(Rounding(UNIT, measure, n_features)) + SUM_ROUNDINGS * UNIT
        return Enclosure(total[0], total[1], share * np.outer(magnitude, magnitude @ np.abs(V)))
