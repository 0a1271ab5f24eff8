"""Lets a fit begin at given coefficients, and hands its own out between proofs."""

from collections.abc import Callable

import numpy as np

from trueridge._arrays import Array
from trueridge._certify.problem import Certifier, Problem
from trueridge._solve.refine import Outcome
from trueridge._solve.settings import Keeper


def adopt(start: Array, problem: Problem, certifier: Certifier, outcome: Outcome) -> None:
    """Record in an empty outcome those columns of `start` that are closer to exact than 0 is."""
    with np.errstate(over="ignore", invalid="ignore"):
        if problem.intercept:  # corrections keep Σa as it is, so it must begin at 0
            start = start - np.outer(problem.weights / problem.weights.sum(), start.sum(axis=0))
        start = np.where(np.abs(start).max(axis=0) < 1e150, start, 0.0)
        verdict = certifier.judge(problem, start)
        # The objective ½aᵀ(K + α/w)a - aᵀy is 0 at a = 0, and -½aᵀ(y + r) elsewhere.
        closer = np.einsum("ij,ij->j", start, problem.y + verdict.residual) > 0
    outcome.record(np.arange(len(closer)), start, verdict, closer)


class Journal:
    """Puts together an outcome and the correction that is under way."""

    def __init__(self, outcome: Outcome, keep: Keeper) -> None:
        self._outcome, self._keep = outcome, keep

    def begin(self, targets: Array, coefficients: Array) -> None:
        """Note which targets the next correction is for, and what it will be added to."""
        self._targets, self._base = targets, coefficients

    def advance(self, correction: Callable[[], Array]) -> None:
        def present() -> Array:
            coefficients = self._outcome.coefficients.copy()
            coefficients[:, self._targets] = self._base + correction()
            return coefficients

        self._keep(present)
