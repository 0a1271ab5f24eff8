"""What `diagnose` finds, and its wording."""

from dataclasses import dataclass
from textwrap import fill

from trueridge._approximate.truncation import THRESHOLD, Orthogonality

COSINE_LIMIT = 0.5**0.5
"""The paper's limit on the cosine between two rows."""


@dataclass(frozen=True)
class NewPoints:
    """The worst of some new points z, against the training rows X."""

    largest_cosine: float
    delta: float
    """‖(Xz)^∘(ℓ+1)‖₂"""
    scaled_delta: float
    """√n times that, which the paper asks to tend to 0."""
    joint_delta: float
    """Δ_ℓ of the training rows and z together, which governs the gap in test error."""
    conditions_hold: bool
    """Whether the cosine and `delta` are within the same limits as for the training rows."""


@dataclass(frozen=True)
class Diagnosis(Orthogonality):
    """How orthogonal some rows are, and what follows for a network fitted to them.

    `largest_cosine`, `deltas` and `degree` describe the rows. The rest is about the kernel
    matrix K and its truncation K_ℓ, at ℓ = `truncated_at`.
    """

    n_rows: int
    n_zero_rows: int
    """Zero rows have no direction. They are left out of everything else, `n_rows` included."""
    truncated_at: int
    implicit_ridge: float
    """σ²_{>ℓ}, the sum of ζₖ² over k > ℓ."""
    delta_limit: float
    """σ²_{>ℓ}/(4‖σ‖₄²), the paper's limit on Δ_ℓ."""
    paper_bound: float
    """√2·‖σ‖₄²·Δ_ℓ. The paper proves that it bounds ‖K - K_ℓ‖₂ if `conditions_hold`."""
    frobenius_error: float
    """‖K - K_ℓ‖_F itself."""
    centred: Orthogonality
    """The same rows, with their mean taken off before they are scaled to length 1."""
    new_points: NewPoints | None

    @property
    def delta(self) -> float:
        """Δ_ℓ"""
        return self.deltas[self.truncated_at]

    @property
    def conditions_hold(self) -> bool:
        """Whether the training rows meet the conditions of the paper's Proposition 2.4."""
        close = self.largest_cosine <= COSINE_LIMIT and self.delta <= self.delta_limit
        return close and self.implicit_ridge > 0

    @property
    def bound(self) -> float:
        """σ²_{>ℓ}·Δ_ℓ, which bounds ‖K - K_ℓ‖_F on any rows."""
        return self.implicit_ridge * self.delta

    @property
    def eigenvalue_floor(self) -> float:
        """A lower bound on the smallest eigenvalue of K, at least σ²_{>ℓ}·(1 - Δ_ℓ)."""
        return max(0.0, self.implicit_ridge - self.frobenius_error)

    def __str__(self) -> str:
        paragraphs = [self._rows(), self._truncation(), self._conditions(), self._width()]
        return "\n".join(fill(paragraph, 88, subsequent_indent="  ") for paragraph in paragraphs)

    def _rows(self) -> str:
        zeros = f" (without {self.n_zero_rows:,} that are zero)" if self.n_zero_rows else ""
        deltas = ", ".join(f"{delta:.3g}" for delta in self.deltas[:6])
        return (
            f"Rows: the {self.n_rows:,} rows{zeros} are {_verdict(self)}. Δ for degrees 0 to 5 is "
            f"{deltas}. Centred, they would be {_verdict(self.centred)}."
        )

    def _truncation(self) -> str:
        return (
            f"Truncation: at degree {self.truncated_at} the implicit ridge is "
            f"{self.implicit_ridge:.3g}. The kernel matrix moves by {self.frobenius_error:.3g} in "
            f"Frobenius norm, against a general bound of {self.bound:.3g} and the paper's of "
            f"{self.paper_bound:.3g}."
        )

    def _conditions(self) -> str:
        text = (
            f"The paper's conditions: a positive implicit ridge, cosines up to {COSINE_LIMIT:.3g} "
            f"and Δ up to {self.delta_limit:.3g}. They {_hold(self.conditions_hold)} for these "
            f"rows (Δ = {self.delta:.3g})."
        )
        if (new := self.new_points) is None:
            return text
        return (
            f"{text} They {_hold(new.conditions_hold)} for the new points (largest cosine "
            f"{new.largest_cosine:.3g}, Δ = {new.delta:.3g}, √n·Δ = {new.scaled_delta:.3g}, "
            f"Δ with the training rows = {new.joint_delta:.3g})."
        )

    def _width(self) -> str:
        advice = "Width: random features approach the kernel once they far outnumber the rows"
        if not self.eigenvalue_floor:
            return f"{advice}. The kernel may be singular, so keep alpha above 0."
        return (
            f"{advice}, like √(rows/width). No eigenvalue of the kernel is under "
            f"{self.eigenvalue_floor:.3g}, so alpha = 0 is well posed."
        )


def _verdict(rows: Orthogonality) -> str:
    cosine = f"largest cosine {rows.largest_cosine:.3g}"
    if rows.degree is None:
        return (
            f"not nearly orthogonal ({cosine}; no degree up to {len(rows.deltas) - 1} has Δ at "
            f"most {THRESHOLD})"
        )
    return (
        f"nearly orthogonal at degree {rows.degree} ({cosine}; the first Δ at most {THRESHOLD} is "
        f"{rows.deltas[rows.degree]:.3g})"
    )


def _hold(holds: bool) -> str:
    return "hold" if holds else "do not hold"
