"""What is asked of a factorisation."""

from typing import Protocol

from trueridge._arrays import Array


class Factor(Protocol):
    """A factorisation of a symmetric, positive definite A."""

    def solve(self, B: Array) -> Array:
        """Return A⁻¹B, for B of shape (rows, columns)."""

    def logdet(self) -> float:
        """Return log det A."""

    def inverse_diagonal(self) -> Array:
        """Return the diagonal of A⁻¹."""

    def inverse_block(self, rows: Array) -> Array:
        """Return a new array with A⁻¹ between some rows."""
