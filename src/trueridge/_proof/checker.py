"""What every checker does: it judges any coefficients, keeps the best, and certifies those.

A checker takes nothing from a solver but numbers, which it copies. What it lends out is read-only.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from trueridge._arrays import Array
from trueridge._proof.amplitude import with_residual
from trueridge._proof.certificate import STATUSES, Certificate, Status
from trueridge._proof.models import Bound, DualModel, PrimalModel
from trueridge._proof.problem import Problem, ProofError, Reduction
from trueridge._proof.rounding import Bounds
from trueridge.kernels._gram import Gram


@dataclass(frozen=True)
class Verdict:
    """What a checker found of some coefficients, for each of their columns."""

    trend: Array
    """The β that goes with them, whose last row is the intercept. The bound is for the two."""
    residual: Array
    """What a solver should remove next. In the primal, it is the gradient."""
    bound: Bound
    floor: Bound
    """What would remain of the bound if the residual were zero."""
    rounding: Bound
    """The part of the floor that `predict` itself causes."""
    energy: Bounds
    """On √(yᵀa), for the exact coefficients a of the reduced problem."""


class Checker(ABC):
    """Holds the problem, and for each target the coefficients with the lowest bound so far."""

    largest_norm: float
    """The M of equation (5): the largest feature norm within the certificate's scope."""

    def __init__(self, gram: Gram, original: Problem, groups: Array, unknowns: int | None) -> None:
        """A column of coefficients has `unknowns` entries, or else one for each group."""
        self.reduction = Reduction.of(gram, original, groups)
        self.problem = self.reduction.problem
        self._spread = original.spread()
        targets = len(original.alpha)
        self._drops_rows = not original.weights.all()
        self._zero: Array = np.logical_not(original.y[original.weights > 0].any(axis=0))
        self._coefficients = np.zeros((unknowns or len(self.problem.y), targets))
        self._trend = np.zeros((max(original.trend.terms, 1), targets))
        self._checked = np.zeros(targets, dtype=bool)
        self._bound = Bound(np.full(targets, np.inf), np.zeros(targets))
        self._energy = Bounds(np.zeros(targets), np.full(targets, np.inf))
        self._reason = ""
        self._unprovable = np.zeros(targets, dtype=bool)
        self._rule_out("alpha is 0", self.problem.alpha == 0)

    def _rule_out(self, reason: str, targets: Array | bool = True) -> None:
        """Note that nothing can be proven of these targets. An empty reason is none."""
        if reason and np.any(targets):
            self._reason = self._reason or reason
            self._unprovable |= targets
            self._bound.slope[self._unprovable] = np.inf

    @property
    def provable(self) -> bool:
        """Whether every target can have a finite bound."""
        return not self._reason

    @property
    def coefficients(self) -> Array:
        """A copy of the best coefficients so far."""
        return self._coefficients.copy()

    @property
    def energy(self) -> Bounds:
        """The best bounds so far on √(yᵀa), for the exact coefficients of the rows as given."""
        lower, upper = with_residual(self._energy, self.reduction.scatter, self.problem.alpha)
        return Bounds(
            np.where(self._unprovable, 0.0, lower), np.where(self._unprovable, np.inf, upper)
        )

    def tolerance(self, tol: float) -> Array:
        """Return what `tol` asks for, in the units of y."""
        return tol * self._spread

    def sensitivity(self, alpha: Array) -> Array:
        """Estimate how much of the bound in scope one unit of the residual's norm makes."""
        return np.ones(len(alpha))

    @abstractmethod
    def judge(
        self, a: Array, targets: Array, alpha: Array, allowance: Array | float | None = 0.0
    ) -> Verdict:
        """Bound the error of each column of `a`, for its target and its alpha.

        To save time, the floor may be up to `allowance`, in the units of y, where ordinary double
        precision would give less. None asks for the lowest floor at any cost.
        """

    def check(
        self, coefficients: Array, targets: Array, allowance: Array | float | None = 0.0
    ) -> Verdict:
        """Judge coefficients for some targets, and keep those that are the best so far."""
        a = np.array(coefficients, dtype=np.float64)
        if a.shape != (len(self._coefficients), len(targets)):
            raise ProofError(f"a solver gave coefficients of shape {a.shape}")
        verdict = self.judge(a, targets, self.problem.alpha[targets], allowance)
        slope = np.where(self._unprovable[targets], np.inf, verdict.bound.slope)
        exact = self._zero[targets] & ~a.any(axis=0) & ~self._unprovable[targets]
        bound = Bound(np.where(exact, 0.0, slope), np.where(exact, 0.0, verdict.bound.offset))

        lower = bound.at(self.largest_norm) <= self._bound.at(self.largest_norm)[targets]
        finite = np.isfinite(a).all(axis=0) & np.isfinite(verdict.trend).all(axis=0)
        (better,) = np.nonzero(lower & finite)
        kept = targets[better]
        self._coefficients[:, kept] = a[:, better]
        self._trend[:, kept] = verdict.trend[:, better]
        self._bound.slope[kept] = bound.slope[better]
        self._bound.offset[kept] = bound.offset[better]
        self._checked[kept] = True
        self._energy.lower[targets] = np.fmax(self._energy.lower[targets], verdict.energy.lower)
        self._energy.upper[targets] = np.fmin(self._energy.upper[targets], verdict.energy.upper)
        return replace(verdict, bound=bound)

    def certify(
        self, tol: float, interrupted: Array | bool = False
    ) -> tuple[DualModel | PrimalModel, Certificate]:
        """Return the best model with its certificate.

        `interrupted` marks targets whose iterations ran out. It only chooses the advice.
        """
        if len(unchecked := np.flatnonzero(~self._checked)):
            self.check(self._coefficients[:, unchecked], unchecked)
        tolerance = self.tolerance(tol)
        best = Bound(*map(np.copy, vars(self._bound).values()))
        model, bound, scope = self._model(self.coefficients, self._trend.copy(), best, tolerance)
        grade = np.where(bound <= tolerance, 0, np.where(interrupted, 1, 2)).max()
        status: Status = "uncertifiable" if self._reason else STATUSES[grade]
        assumptions = model.kernel.assumptions
        if self._drops_rows and scope != "everywhere":
            scope += " (leaving out rows of weight 0)"
        return model, Certificate(status, bound, tolerance, scope, assumptions, self._reason)

    @abstractmethod
    def _model(
        self, coefficients: Array, trend: Array, bound: Bound, tolerance: Array
    ) -> tuple[DualModel | PrimalModel, Array, str]:
        """Return the model, the largest of its bounds within some scope, and that scope."""
