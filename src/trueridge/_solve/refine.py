"""The loop of every fit: solve for the residual, have the result checked, and go on if it helps."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from trueridge._arrays import Array
from trueridge._proof.checker import Checker, Verdict
from trueridge._solve.settings import Keeper, ignore
from trueridge._solve.solver import Solver


class Action(IntEnum):
    """What to do next for a target."""

    STOP = 0
    CONTINUE = 1
    STRENGTHEN = 2
    """The bound has stalled, so go on only with a more accurate solver."""


def next_action(bound: Array, floor: Array, best: Array, aim: Array) -> Array:
    """Return an `Action` for each target, given its best bound before this one."""
    at_floor = (floor >= aim) & (bound <= 2 * floor)
    done = (bound <= aim) | at_floor | np.isinf(bound)
    return np.select([done, bound < 0.6 * best], [Action.STOP, Action.CONTINUE], Action.STRENGTHEN)


def needs_finer_product(verdict: Verdict, feature_norm: float, aim: Array) -> bool:
    """Tell whether, for some target, it is the product's rounding that stands in the way."""
    bound, floor, rounding = (
        part.at(feature_norm) for part in (verdict.bound, verdict.floor, verdict.rounding)
    )
    return bool(np.any((bound > aim) & (floor > 0.8 * aim) & (rounding < aim)))


@dataclass(frozen=True)
class Start:
    """Coefficients for some targets, and their residual."""

    targets: Array
    coefficients: Array
    residual: Array

    def select(self, some: Array | slice) -> "Start":
        return Start(self.targets[some], self.coefficients[:, some], self.residual[:, some])


@dataclass
class Refinement:
    """Improves coefficients until each target's bound meets its aim or stops falling."""

    checker: Checker
    aim: Array
    """For each target, in the units of y."""
    allowance: float | None = 0.0
    """The fraction of the aim that `Checker.check` may spend on being quick."""
    keep: Keeper = ignore

    def run(self, solver: Solver, start: Start) -> Array:
        """Return the targets that were still improving when the solver's iterations ran out."""
        checker = self.checker
        state = start
        best = np.full(len(start.targets), np.inf)
        floor = np.zeros(len(start.targets))
        while len(state.targets) and not solver.exhausted:
            aim = self.aim[state.targets]
            alpha = checker.problem.alpha[state.targets]
            with np.errstate(divide="ignore", invalid="ignore"):
                goal = np.where(floor < aim, aim - floor, floor / 4) / checker.sensitivity(alpha)
            a = state.coefficients + solver.solve(state.residual, alpha, goal, self._keeper(state))

            verdict = self._check(a, state.targets)
            bound, floor = (
                part.at(checker.largest_norm) for part in (verdict.bound, verdict.floor)
            )
            action = next_action(bound, floor, best, aim)
            if Action.STRENGTHEN in action and not (solver.exhausted or solver.strengthen()):
                action[action == Action.STRENGTHEN] = Action.STOP
            going = action != Action.STOP
            state = Start(state.targets, a, verdict.residual).select(going)
            best = np.minimum(best, bound)[going]
            floor = floor[going]
        return state.targets

    def _check(self, a: Array, targets: Array) -> Verdict:
        aim = self.aim[targets]
        if self.allowance is not None:
            verdict = self.checker.check(a, targets, self.allowance * aim)
            if not needs_finer_product(verdict, self.checker.largest_norm, aim):
                return verdict
            self.allowance = None
        return self.checker.check(a, targets, None)

    def _keeper(self, state: Start) -> Keeper:
        """Turn an offer of one solve's progress into an offer of all the coefficients."""

        def whole(correction: Callable[[], Array]) -> Array:
            coefficients = self.checker.coefficients
            coefficients[:, state.targets] = state.coefficients + correction()
            return coefficients

        return lambda correction: self.keep(lambda: whole(correction))
