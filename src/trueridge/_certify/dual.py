"""The bound for a model that is a sum over the training rows.

docs/certificate.md derives each line. With r the residual of the coefficients a, the
distance to the exact model in the kernel's function space is at most ‖r‖/(2√α).
"""

from abc import ABC, abstractmethod

import numpy as np

from trueridge._arrays import UNIT, Array
from trueridge._backends.operator import Operator
from trueridge._backends.precision import SUM_ROUNDINGS, Enclosure, Precision
from trueridge._certify.problem import UNDERFLOW, Bound, Problem, Verdict, norm, total, total_error

PREDICT_ROUNDINGS = SUM_ROUNDINGS + 3
"""The sum, its rounding to one double, and the addition of the intercept."""


class DualCertifier(ABC):
    """Recomputes the residual, with a bound on its rounding, and turns it into a `Bound`."""

    reach: float

    def __init__(self, operator: Operator) -> None:
        self._operator, self._precision = operator, Precision.DOUBLE

    def sharpen(self) -> bool:
        possible = self._precision is Precision.DOUBLE and self._operator.supports(
            Precision.EXTENDED
        )
        if possible:
            self._precision = Precision.EXTENDED
        return possible

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def judge(self, problem: Problem, coefficients: Array, leeway: Array | float = 0.0) -> Verdict:
        a, (n, targets) = coefficients, coefficients.shape
        # This only chooses a precision. The enclosure says what it has really cost.
        cost = Precision.COARSE.value * np.abs(a).sum(axis=0) * np.sqrt(problem.weights.sum())
        coarse = np.all(cost * self.gain(problem) < leeway) and self._operator.supports(
            Precision.COARSE
        )
        precision = Precision.COARSE if coarse else self._precision
        fitted = self._operator.enclose(a, precision) if a.any() else Enclosure(a, a, a)
        ridge = problem.alpha * (a / problem.weights[:, None])
        residual = (problem.y - fitted.high) - ridge - fitted.low
        b = problem.mean(residual) if problem.intercept else np.zeros(targets)
        residual -= b

        # How far each entry may be from the true residual.
        sizes = np.abs(problem.y) + np.abs(fitted.high) + np.abs(b) + 2 * np.abs(ridge)
        doubt = fitted.error + 4 * UNIT * sizes + problem.weight_error * np.abs(ridge)
        doubt += (n + problem.alpha + 4) * UNDERFLOW
        if problem.y_error is not None:
            doubt += problem.y_error

        # With an intercept Σa should be 0, and so should the mean residual.
        excess = shift = np.zeros(targets)
        if problem.intercept:
            excess = np.abs(found := total(a)) + total_error(a, found)
            unsure = doubt + (problem.weight_error + (n + 4) * UNIT) * np.abs(residual)
            shift = np.abs(problem.mean(residual)) + problem.mean(unsure)
            shift += problem.alpha * excess / problem.weights.sum()

        rounding = self._predict_error(problem, a), 2 * UNIT * np.abs(b) + n * UNDERFLOW
        exact = problem.is_zero(a)

        def bound(size: Array) -> Bound:
            slope = self._slope(problem, size, excess)
            offset = self.reach * slope + shift if problem.intercept else 0.0
            return Bound.of(slope + rounding[0], offset + rounding[1], exact=exact)

        floor = problem.norm(doubt)
        return Verdict(
            intercept=b,
            residual=residual,
            bound=bound(problem.norm(residual) + floor),
            floor=bound(floor),
            rounding=Bound.of(*rounding, exact=exact),
        )

    def gain(self, problem: Problem) -> Array:
        """Return how much of the bound one unit of the residual's norm makes."""
        slope = self._slope(problem, np.ones(len(problem.alpha)), np.zeros(len(problem.alpha)))
        return slope * self.reach * (2 if problem.intercept else 1)

    @abstractmethod
    def _slope(self, problem: Problem, size: Array, excess: Array) -> Array:
        """Bound the error per unit of reach, given bounds on ‖r‖ and on |Σa|."""

    @abstractmethod
    def _predict_error(self, problem: Problem, a: Array) -> Array:
        """Bound the rounding of a prediction, per unit of reach."""


class KernelCertifier(DualCertifier):
    """For a kernel that is proven positive semidefinite. The reach of z is its magnitude."""

    def __init__(
        self, operator: Operator, magnitude: Array, entry_error: float, reach: float
    ) -> None:
        super().__init__(operator)
        self._magnitude, self._entry_error, self.reach = magnitude, entry_error, reach

    def _slope(self, problem: Problem, size: Array, excess: Array) -> Array:
        return np.asarray(size / (2 * np.sqrt(problem.alpha)) + excess * self.reach)

    def _predict_error(self, problem: Problem, a: Array) -> Array:
        share = self._entry_error + PREDICT_ROUNDINGS * UNIT
        return np.asarray(share * (self._magnitude @ np.abs(a) + len(a) * UNDERFLOW))


class MatrixCertifier(DualCertifier):
    """For a kernel known by its values, assuming that √w K √w has no eigenvalue below -slack.

    The reach of z is the weighted norm of k(X, z).
    """

    def __init__(self, operator: Operator, slack: float, reach: float) -> None:
        super().__init__(operator)
        self._slack, self.reach = slack, reach

    def _slope(self, problem: Problem, size: Array, excess: Array) -> Array:
        smallest = np.maximum(problem.alpha - self._slack, 0.0)
        error = (size + excess * self.reach) / smallest
        return np.asarray(error + excess / np.sqrt(problem.weights.sum()))

    def _predict_error(self, problem: Problem, a: Array) -> Array:
        return PREDICT_ROUNDINGS * UNIT * norm(a, 1 / np.sqrt(problem.weights))
