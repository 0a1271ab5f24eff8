"""The one interface of the solvers, and what a fit gives."""

from dataclasses import dataclass
from typing import Protocol

from trueridge._arrays import Array
from trueridge._proof.certificate import Certificate
from trueridge._proof.models import DualModel, PrimalModel
from trueridge._proof.rounding import Bounds
from trueridge._solve.settings import Keeper, ignore


class Solver(Protocol):
    """Prepared once for a matrix and its weights, it solves for any right-hand sides and alphas."""

    @property
    def exhausted(self) -> bool:
        """Whether it has used up its iterations."""

    def solve(self, B: Array, alpha: Array, goal: Array, keep: Keeper = ignore) -> Array:
        """Return X with (K + α·diag(1/w))X near B, for one alpha and one goal a column.

        With a trend, HᵀX is 0 and B counts only up to a multiple of H. The goal is the weighted
        norm of the residual that is enough. `keep` is offered X after each iteration.
        """

    def strengthen(self) -> bool:
        """Switch to a more accurate method after a stall. Return False if there is none."""


class Factorisation:
    """A solver that takes no passes over K, and has nothing more accurate to switch to."""

    exhausted = False

    def strengthen(self) -> bool:
        return False


@dataclass(frozen=True, eq=False)
class Solution:
    """A certified model, and how it was found."""

    model: DualModel | PrimalModel
    dual_coefficients: Array
    """For the rows as given, of shape (rows, targets)."""
    intercept: Array
    """The one that goes with `dual_coefficients`."""
    certificate: Certificate
    iterations: int
    method: str
    """One of "primal", "direct" and "iterative"."""
    energy: Bounds | None
    """On √(yᵀa) for the exact coefficients a. A model file before version 3 does not hold them."""
