"""Products with K that come with a proven bound on their error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from trueridge._arrays import UNDERFLOW, Array


@dataclass(frozen=True)
class Enclosure:
    """Values known to lie within `error` of `high + low`, entry by entry."""

    high: Array
    low: Array
    error: Array
    processor: str = "cpu"
    """What computed them. On a cluster, each kind of processor cuts K into parts its own way."""


class Encloser(Protocol):
    """What the proof asks of a device."""

    def enclose(self, V: Array, allowance: Array | float) -> Enclosure:
        """Return KV, by the cheapest method whose error in each column is within the allowance.

        If no method is that accurate, the most accurate one is used. Either way, the enclosure
        states the error of the method that was used. The far field's error varies from row to row,
        and it is its root mean square that is held against the allowance.
        """


@dataclass(frozen=True)
class Method:
    """One way to multiply by K."""

    relative_error: float
    """The ε of equation (6) in docs/derivations/bound.md. It covers entries and their sums."""
    multiply: Callable[[Array], Array]
    """Returns the high parts and the low parts of KV, stacked."""
    processor: str = "cpu"


@dataclass(frozen=True)
class KernelEncloser:
    """Equation (6), for every device. The methods go from the cheapest to the most accurate."""

    magnitude: Array
    methods: Sequence[Method]

    def enclose(self, V: Array, allowance: Array | float) -> Enclosure:
        underflow = len(V) * UNDERFLOW
        sizes = self.magnitude @ np.abs(V) + underflow
        largest = self.magnitude.max() * sizes
        enough = (m for m in self.methods if np.all(m.relative_error * largest <= allowance))
        method = next(enough, self.methods[-1])
        high, low = method.multiply(V)
        error = np.outer(method.relative_error * self.magnitude, sizes) + underflow
        return Enclosure(high, low, error, method.processor)
