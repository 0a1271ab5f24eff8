"""What a caller may ask of a fit, and what it hears back while the fit runs."""

from collections.abc import Callable
from dataclasses import dataclass

from trueridge._arrays import Array


@dataclass(frozen=True)
class Progress:
    """A moment in a fit."""

    stage: str
    iteration: int = 0
    excess: float | None = None
    """The bound over the tolerance, for the worst target. Between proofs, an estimate."""
    done: float | None = None
    """The estimated share of the whole work."""


Observer = Callable[[Progress], None]

Keeper = Callable[[Callable[[], Array]], None]
"""Is offered a way to get the present coefficients, and takes it if it wants them."""


def ignore(*_: object) -> None:
    """Observe nothing."""


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters that steer a fit and leave the exact model as it is."""

    tol: float = 1e-3
    solver: str = "auto"
    max_iter: int | None = None
    seed: int = 0
    observer: Observer = ignore
    start: Array | None = None
    """Coefficients for the rows as given, from which the iterative solver may begin."""
    keep: Keeper = ignore
    """Gets its offer after each iteration, again for the rows as given."""
    aim: Array | None = None
    """A bound to work towards in place of the tolerance, for each target and in the units of y.
    It is at most the tolerance, by which the fit is still judged."""
    inverse: Callable[[Array], Array] | None = None
    """If the caller has factorised the problem: gives the coefficients for any targets, again for
    the rows as given. No other solver is then used."""
