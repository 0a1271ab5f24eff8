"""The loop of every fit: propose a correction, have it judged, and go on while that helps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from trueridge._arrays import Array
from trueridge._certify.problem import Bound, Certifier, Problem, Verdict
from trueridge._solve.settings import ignore


class Corrector(Protocol):
    """Turns residuals into changes of the coefficients, by any means."""

    @property
    def exhausted(self) -> bool:
        """Whether it has used up its iterations."""

    def correct(self, problem: Problem, residual: Array, room: Array) -> Array:
        """Return a change that leaves the residual's part of the bound within `room`."""

    def strengthen(self) -> bool:
        """Switch to a more exact method after a stall. Return False if there is none."""


@dataclass(frozen=True)
class Outcome:
    """The best coefficients so far for each target, with their proof. Filled in place."""

    coefficients: Array
    intercept: Array
    bound: Bound
    cut_short: Array
    """Whether the target was still improving when the iterations ran out."""

    @staticmethod
    def empty(rows: int, targets: int) -> "Outcome":
        bound = Bound(np.full(targets, np.inf), np.zeros(targets))
        return Outcome(np.zeros((rows, targets)), np.zeros(targets), bound, np.zeros(targets, bool))

    def record(self, targets: Array, coefficients: Array, verdict: Verdict, some: Array) -> None:
        """Take the columns `some` of a verdict on the given targets."""
        self.coefficients[:, targets[some]] = coefficients[:, some]
        self.intercept[targets[some]] = verdict.intercept[some]
        self.bound.slope[targets[some]] = verdict.bound.slope[some]
        self.bound.offset[targets[some]] = verdict.bound.offset[some]


def refine(
    problem: Problem,
    tolerance: Array,
    certifier: Certifier,
    corrector: Corrector,
    outcome: Outcome,
    targets: Array,
    announce: Callable[[Array, Array], None] = ignore,
    leeway: float = 0.0,
) -> None:
    """Improve the outcome's given targets until each is certified or stops improving.

    Before each correction, `announce` hears its targets and their coefficients. `leeway` is
    the share of the tolerance that the certifier may spend on being quick.
    """
    reach, part = certifier.reach, problem.select(targets)
    a = outcome.coefficients[:, targets]
    verdict = certifier.judge(part, a)
    best = verdict.bound.at(reach)
    outcome.record(targets, a, verdict, np.ones(len(targets), dtype=bool))
    unmet = best > 0  # even within the tolerance, one solve is what a user expects
    first = True
    while unmet.any() and not corrector.exhausted:
        targets, best, part = targets[unmet], best[unmet], problem.select(targets[unmet])
        wanted, floor = tolerance[targets], verdict.floor.at(reach)[unmet]
        room = np.where(floor < wanted, wanted - floor, floor / 4)
        announce(targets, a[:, unmet])
        a = a[:, unmet] + corrector.correct(part, verdict.residual[:, unmet], room)

        verdict = certifier.judge(part, a, leeway * wanted)
        bound, floor = verdict.bound.at(reach), verdict.floor.at(reach)
        blocked = (bound > wanted) & (floor > 0.8 * wanted)
        curable = blocked.any() and (verdict.rounding.at(reach) < wanted)[blocked].any()
        if curable and (certifier.sharpen() or leeway):
            verdict, leeway = certifier.judge(part, a), 0.0
            bound, floor = verdict.bound.at(reach), verdict.floor.at(reach)

        # Zero coefficients may have the lower bound, but the first solve is the better model.
        outcome.record(targets, a, verdict, (bound < best) | (first & np.isfinite(a).all(axis=0)))
        unmet = (bound > wanted) & ((floor < wanted) | (bound > 2 * floor))
        outcome.cut_short[targets] = unmet & corrector.exhausted
        stalled = unmet & ~(bound < 0.6 * best) & (not first)
        if stalled.any() and not corrector.strengthen():
            unmet &= ~stalled
        best, first = bound if first else np.minimum(best, bound), False


def alpha_groups(alpha: Array, *, together: bool) -> list[Array]:
    """Return the targets that share each alpha, or all of them as one group."""
    if together:
        return [np.arange(len(alpha))]
    return [np.flatnonzero(alpha == value) for value in np.unique(alpha)]
