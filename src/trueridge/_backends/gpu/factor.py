"""A partial Cholesky factor in a card's memory."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from trueridge._arrays import Array, spans
from trueridge._backends.gpu.card import Card, to_host
from trueridge._backends.operator import Detail, Whitened
from trueridge._backends.precision import Precision

Entries = Callable[[Array | slice, Array | slice, Precision], Tensor]
"""Gives a block of K on the card."""


class CardFactor:
    """Holds F as the blocks of columns that it grew by. It makes no use of neighbours."""

    def __init__(
        self,
        card: Card,
        entries: Entries,
        diagonal: Array,
        scale: Array,
        precision: Precision,
        own: slice,
    ) -> None:
        self.rank = 0
        self.residual = (diagonal * scale**2)[own]
        self._card, self._entries, self._precision = card, entries, precision
        self._scale, self._first = card.put(scale, precision), own.start
        self._blocks: list[Tensor] = []
        self._gram: Array | None = None

    def _strips(self, width: int, most: int = 2**31) -> list[slice]:
        return list(spans(len(self.residual), min(self._card.piece // max(width, 1) + 1, most)))

    def _rows(self, rows: Array | slice) -> Tensor:
        index = self._card.index(rows)
        none = self._card.zeros(len(self.residual[rows]), 0, precision=self._precision)
        return torch.cat([none, *(block[index] for block in self._blocks)], dim=1)

    def _kernel(self, rows: Array | slice, columns: Array) -> Tensor:
        left, right = (self._scale[self._card.index(index)] for index in (rows, columns))
        return (self._entries(rows, columns, self._precision) * left[:, None]).mul_(right)

    def _by_block(self, C: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Pair each block of F with its rows of C."""
        widths = [block.shape[1] for block in self._blocks]
        return list(zip(self._blocks, C.split(widths) if widths else (), strict=True))

    def rows(self, rows: Array) -> Array:
        return to_host(self._rows(rows))

    def schur(self, rows: Array) -> Array:
        with self._card.working():
            known = self._rows(rows).double()
            return to_host(self._kernel(rows, rows).double() - known @ known.T)

    def extend(self, pivots: Array, inverse: Array) -> None:
        self.append(pivots, self.rows(pivots), inverse)

    def append(self, pivots: Array, known: Array, inverse: Array) -> None:
        card, precision = self._card, self._precision
        with card.working():
            earlier = self._by_block(card.put(known, precision).T)
            upper = card.put(inverse, precision).T
            columns = card.zeros(len(self.residual), len(pivots), precision=precision)
            explained = card.zeros(len(self.residual))
            for rows in self._strips(len(pivots)):
                part = self._kernel(
                    slice(self._first + rows.start, self._first + rows.stop), pivots
                )
                for block, share in earlier:
                    part.addmm_(block[rows], share, alpha=-1)
                columns[rows] = part @ upper
                explained[rows] = columns[rows].square().sum(dim=1)
        self.residual -= to_host(explained)
        self._blocks.append(columns)
        self.rank += len(pivots)
        self._gram = None

    def project(self, V: Array) -> Array:
        """Return FᵀV."""
        with self._card.working():
            vectors = self._card.put(V, self._precision)
            parts = [vectors[:0], *(block.T @ vectors for block in self._blocks)]
            return to_host(torch.cat(parts).double())

    def expand(self, C: Array) -> Array:
        """Return FC."""
        with self._card.working():
            total = self._card.zeros(len(self.residual), C.shape[1])
            for block, share in self._by_block(self._card.put(C, self._precision)):
                total += block @ share
            return to_host(total)

    def screening(self, alpha: float) -> float:
        return 1.0

    def whiten(self, alpha: float, detail: Detail) -> Whitened:
        if self._gram is None:
            with self._card.working():
                gram = self._card.zeros(self.rank, self.rank)
                # Woodbury's identity magnifies its error, so single precision takes short sums.
                for rows in self._strips(self.rank, most=8192):
                    part = self._rows(rows)
                    gram += part.T @ part
                self._gram = to_host(gram)
        weight = 1 / (alpha + max(float(np.mean(self.residual)), 0.0))
        return _Whitened(self, weight, weight * self._gram)


@dataclass(frozen=True)
class _Whitened:
    factor: CardFactor
    weight: float
    """GᵀG."""
    gram: Array

    def project(self, V: Array) -> Array:
        return self.factor.project(self.weight * V)

    def remainder(self, V: Array, C: Array) -> Array:
        return np.asarray(self.weight * (V - self.factor.expand(C)))
