"""What a caller may ask of a fit, and what it hears back while the fit runs."""

from collections.abc import Callable
from dataclasses import dataclass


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


def ignore(progress: Progress) -> None:
    """Observe nothing."""


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters that steer a fit and leave the exact model as it is."""

    tol: float = 1e-3
    solver: str = "auto"
    max_iter: int | None = None
    seed: int = 0
    observer: Observer = ignore
