"""Entries and products of a whole kernel on a GPU, from those of its terms.

A sum, or a multiple, of products is taken from the terms' own products, so it costs what they do
and keeps Triton's programs. That rounds once, as the same step on the entries would have.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from torch import Tensor

from trueridge._products.cuda.tiles import Tiles, tiled_sums
from trueridge._products.precision import accumulate
from trueridge.kernels._base import Kernel
from trueridge.kernels._terms import combined


@dataclass(frozen=True)
class ComposedTiles:
    """Does what `Tiles` does, for points that hold the features of each term in turn."""

    kernel: Kernel
    terms: Sequence[tuple[Tiles, int]]
    """Each term, and the number of its features."""
    chunk: int

    @property
    def width(self) -> int:
        return sum(width for _, width in self.terms)

    def block(self, left: Tensor, right: Tensor) -> Tensor:
        return self._matrix().block(left, right)

    def sums(self, left: Tensor, right: Tensor, V: Tensor) -> Tensor:
        return self._matrix().sums(left, right, V)

    def _matrix(self) -> "_Matrix":
        def terms() -> Iterator[_Matrix]:
            start = 0
            for tiles, width in self.terms:
                yield _Matrix.of(tiles, slice(start, start := start + width))

        matrix: _Matrix = combined(self.kernel, terms(), lambda c: _Matrix.constant(c, self.chunk))
        return matrix


@dataclass(frozen=True)
class _Matrix:
    """Part of an expression, as functions of the left points and the right points."""

    block: Callable[[Tensor, Tensor], Tensor]
    chunk: int
    own_sums: Callable[[Tensor, Tensor, Tensor], Tensor] | None = None
    number: float | None = None
    """The value of every entry, if the matrix is constant."""

    @staticmethod
    def of(tiles: Tiles, own: slice) -> "_Matrix":
        return _Matrix(
            lambda x, z: tiles.block(x[own], z[own]),
            tiles.chunk,
            lambda x, z, V: tiles.sums(x[own], z[own], V),
        )

    @staticmethod
    def constant(value: float, chunk: int) -> "_Matrix":
        def block(x: Tensor, z: Tensor) -> Tensor:
            return x.new_full((x.shape[1], z.shape[1]), value)

        def sums(x: Tensor, z: Tensor, V: Tensor) -> Tensor:
            return _Matrix(block, chunk).sums(x[:, :1], z, V).repeat(1, x.shape[1], 1)

        return _Matrix(block, chunk, sums, value)

    def sums(self, x: Tensor, z: Tensor, V: Tensor) -> Tensor:
        if self.own_sums:
            return self.own_sums(x, z, V)
        return tiled_sums(
            lambda i, j: self.block(x[:, i], z[:, j]), x.shape[1], V, self.chunk, len(x)
        )

    def __add__(self, other: "_Matrix") -> "_Matrix":
        def sums(x: Tensor, z: Tensor, V: Tensor) -> Tensor:
            accumulate(total := self.sums(x, z, V), *other.sums(x, z, V))
            return total

        return _Matrix(lambda x, z: self.block(x, z) + other.block(x, z), self.chunk, sums)

    def __mul__(self, other: "_Matrix") -> "_Matrix":
        factor, rest = (other.number, self) if self.number is None else (self.number, other)
        if factor is None:
            return _Matrix(lambda x, z: self.block(x, z) * other.block(x, z), self.chunk)
        return _Matrix(
            lambda x, z: rest.block(x, z) * factor,
            self.chunk,
            lambda x, z, V: rest.sums(x, z, V) * factor,
        )
