"""A tall matrix that is never held whole, and its Gram matrix."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import isqrt

import numpy as np

from trueridge._arrays import Array, spans
from trueridge._products.cpu import Cpu


@dataclass(frozen=True)
class Design:
    """A matrix of `height` × `width`, made a few rows at a time, from any thread."""

    height: int
    width: int
    rows: Callable[[slice], Array]
    depth: int = 0
    """The values that go into one row, where those are more than its width."""
    nbytes: int = 0
    """What is held in order to make the rows."""

    def blocks(self, cpu: Cpu) -> Iterator[tuple[slice, Array]]:
        """Yield consecutive blocks, each made in parallel. They share one buffer."""
        step = int(np.clip(cpu.resources.chunk // max(self.width, self.depth, 1), 1, 2048))
        buffer = np.empty((min(4 * cpu.resources.threads * step, self.height), self.width))
        for span in spans(self.height, len(buffer)):
            block = buffer[: span.stop - span.start]

            def fill(part: slice, start: int = span.start) -> None:
                buffer[part] = self.rows(slice(start + part.start, start + part.stop))

            cpu.pool.run(fill, spans(len(block), step))
            yield span, block

    def times(self, right: Array) -> "Design":
        """Return the product with a matrix."""

        def rows(part: slice) -> Array:
            return np.asarray(self.rows(part) @ right)

        depth = max(self.width, self.depth)
        return Design(self.height, right.shape[1], rows, depth, self.nbytes + right.nbytes)

    def whole(self, cpu: Cpu) -> Array:
        matrix = np.empty((self.height, self.width))
        for span, block in self.blocks(cpu):
            matrix[span] = block
        return matrix


class CrossProduct:
    """The sum of AᵀA over blocks A. Threads take tiles of it, so none needs a copy."""

    def __init__(self, width: int, cpu: Cpu) -> None:
        self._sum = np.zeros((width, width))
        self._workers = cpu.pool
        side = min(isqrt(cpu.resources.chunk), max(-(-width // (2 * cpu.resources.threads)), 64))
        self._tiles = list(combinations_with_replacement(spans(width, side), 2))

    def add(self, block: Array) -> None:
        def multiply(tile: tuple[slice, ...]) -> None:
            self._sum[tile] += block[:, tile[0]].T @ block[:, tile[1]]

        self._workers.run(multiply, self._tiles)

    def total(self, less: Array | None = None) -> Array:
        """Finish the sum, less the outer product of a vector with itself."""
        for i, j in self._tiles:
            if less is not None:
                self._sum[i, j] -= np.outer(less[i], less[j])
            self._sum[j, i] = self._sum[i, j].T
        if not np.isfinite(self._sum.diagonal()).all():
            raise ValueError("The features are so large that their products overflow. Rescale.")
        return self._sum
