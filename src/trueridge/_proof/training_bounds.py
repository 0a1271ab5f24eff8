"""How far replacing K by an approximation K̃ can move a fit, on the training rows alone."""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import UNIT, Array
from trueridge._proof.certificate import round_up


@dataclass(frozen=True)
class TrainingBounds:
    """Bounds on ‖Ka - K̃ã‖, the distance between two models' fitted values on the training rows.

    **They say nothing about new points**, where the models can be much further apart; `audit`
    bounds that. They hold in exact arithmetic for positive semidefinite K and K̃. Each is a
    Euclidean norm over the rows, with one value for each target.
    """

    delta: float
    """δ, a bound on ‖K - K̃‖₂."""
    alpha: float | Array
    simple: float | Array
    """δ‖y‖/α"""
    sharp: float | Array
    """δ‖y‖/(α + δ), the least bound that δ, α and ‖y‖ allow."""
    after_solving: float | Array
    """δ‖ã‖"""

    @classmethod
    def of(
        cls, delta: float, alpha: float | Array, targets: float | Array, coefficients: float | Array
    ) -> "TrainingBounds":
        """Apply the formulas to the norms ‖y‖ and ‖ã‖, for alpha > 0.

        With weights they hold for SKS and SK̃S, S = diag(√w): give ‖Sy‖ and ‖S⁻¹ã‖, and read the
        results as bounds on ‖S(Ka - K̃ã)‖ and ‖S⁻¹(a - ã)‖. With an intercept, y may be centred.
        """
        moved = delta * targets
        return cls(delta, alpha, moved / alpha, moved / (alpha + delta), delta * coefficients)

    @property
    def fitted_values(self) -> float | Array:
        """The best of the three."""
        return np.minimum(self.sharp, self.after_solving)

    @property
    def coefficients(self) -> float | Array:
        """The best bound on ‖a - ã‖, which is ‖Ka - K̃ã‖/α."""
        return self.fitted_values / self.alpha

    def __str__(self) -> str:
        fitted, coefficients = (
            ", ".join(map(round_up, np.ravel(bound)))
            for bound in (self.fitted_values, self.coefficients)
        )
        return (
            f"On the training rows only, with ‖K - K̃‖₂ <= {round_up(self.delta)}:\n"
            f"  the fitted values are within {fitted} of the exact model's, in Euclidean norm;\n"
            f"  the coefficients are within {coefficients}.\n"
            "This says nothing about predictions at new points. Use audit for those."
        )


def trace_gap(trace: float, explained: float, rank: int, unit: float) -> float:
    """Bound ‖K - K̃‖₂ by the difference of the traces, with room for their rounding.

    That holds because K - K̃ is positive semidefinite.
    """
    return max(trace - explained, 0.0) + 64 * (rank + 1) * unit * abs(trace)


def mixing_error(diagonal: Array, mixing: Array) -> float:
    """Estimate the error in MᵀGM that comes from rounding a Gram matrix G with this diagonal."""
    return float(UNIT * diagonal @ np.einsum("ij,ij->i", mixing, mixing))


def mixed_trace_allowance(error: float, width: int) -> float:
    """Return what `trace_gap` must add for a `mixing_error`."""
    return 16 * width * error
