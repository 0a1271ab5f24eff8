"""Ties the parameters of a kernel to theta, the vector on which an optimiser works."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Link:
    """A parameter is in proportion to exp(power·theta), for its own entries of theta.

    The entries of a matrix may be negative, so theta holds them as they are.
    """

    positions: tuple[int, ...]
    """One for each of the parameter's values. -1 marks a value that is fixed."""
    power: int = 1

    def free(self) -> list[tuple[int, int]]:
        """Return the index of each value that is not fixed, and its position in theta."""
        return [(index, position) for index, position in enumerate(self.positions) if position >= 0]


Links: TypeAlias = Mapping[str, Link]
"""By the names that `get_params` gives. A parameter without a link is fixed."""


def within(outer: str, links: Links) -> dict[str, Link]:
    """Name the links as a kernel does that holds theirs in the field `outer`."""
    return {f"{outer}__{name}": link for name, link in links.items()}


def inside(outer: str, links: Links) -> dict[str, Link]:
    """Return the links of the kernel in the field `outer`, by its own names."""
    prefix = f"{outer}__"
    return {
        name.removeprefix(prefix): link for name, link in links.items() if name.startswith(prefix)
    }
