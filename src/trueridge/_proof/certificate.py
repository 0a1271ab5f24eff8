"""The certificate, as users read it."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from trueridge._arrays import Array

Status = Literal["certified", "iteration_limit", "precision_floor", "uncertifiable"]
STATUSES: tuple[Status, ...] = get_args(Status)
"""From best to worst."""

_HEADLINE: dict[Status, str] = {
    "certified": "Certified",
    "iteration_limit": "Not certified: the iteration limit came first",
    "precision_floor": "Not certified: rounding is larger than the tolerance",
    "uncertifiable": "Uncertifiable",
}
_ADVICE: dict[Status, str] = {
    "certified": "",
    "iteration_limit": "Raise max_iter, max_memory, tol or alpha.",
    "precision_floor": "Raise tol or alpha, or standardise X.",
    "uncertifiable": "A proof needs a positive semidefinite kernel and an alpha above rounding.",
}
_LOCAL = (
    "That is this same sum of many small fits, each solved exactly. It is not the one exact fit "
    "to all the rows."
)


@dataclass(frozen=True, repr=False, eq=False)
class Certificate:
    """How far a fitted model is proven to be from the exact ridge solution.

    It bounds the error of the computation. It says nothing of the distance to the truth.

    Attributes
    ----------
    status : {"certified", "iteration_limit", "precision_floor", "uncertifiable"}
        The worst over the targets.
    bound : ndarray of shape (n_targets,)
        In the units of y: no prediction within `scope` is farther than this from exact.
    tolerance : ndarray of shape (n_targets,)
        In the units of y: what `tol` asked for.
    scope : str
        Where `bound` holds. `error_bound` gives a bound at any point.
    assumptions : tuple of str
        What the proof takes on trust of the kernel.
    reason : str
        Why the fit is uncertifiable, if it is.
    local : bool
        If true, the exact model is a sum of many small fits, and not the one fit to all the rows.
    """

    status: Status
    bound: Array
    tolerance: Array
    scope: str
    assumptions: tuple[str, ...] = ()
    reason: str = ""
    local: bool = False

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def lines(
        self, subject: str = "Predictions", units: str = "y", advice: str | None = None
    ) -> list[str]:
        """Say it in words. `advice` replaces that for a Python user."""
        lines = [_HEADLINE[self.status] + (f": {self.reason}." if self.reason else ".")]
        if np.isfinite(self.bound).any():
            bound = _figures(self.bound)
            model = "local model" if self.local else "model"
            lines += [
                f"{subject} are within {bound} of the exact {model}'s, {self.scope}.",
                *[_LOCAL] * self.local,
                f"The tolerance is {_figures(self.tolerance)}, in the units of {units}.",
                "This bounds the error of the computation, not the distance to the truth.",
                *(f"Assumed: {assumption}" for assumption in self.assumptions),
            ]
        else:
            lines.append("Nothing is proven about the distance to the exact model.")
        advice = advice or _ADVICE[self.status]
        return [*lines, advice] if advice else lines


def _figures(values: Array) -> str:
    if len(values) > 4:
        return f"{round_up(values.min())} to {round_up(values.max())} by target"
    return ", ".join(map(round_up, values))


def round_up(value: float) -> str:
    """Write three digits of a bound, never less than it is."""
    text = f"{value:.3g}"
    if float(text) < value * (1 - 1e-12):
        text = f"{float(text) + 10 ** (np.floor(np.log10(value)) - 2):.3g}"
    return text
