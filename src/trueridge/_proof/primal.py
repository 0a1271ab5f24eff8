"""The checker for a linear model that is kept as its weights: equations (10) to (12).

The model is (x - centre)·θ + b. The dual bound is useless for it on unscaled data, where the
entries of K are huge. Here the error δ of (θ, b) solves Hδ = g, for the gradient g and the
Hessian H of the objective, and all follows from a bound on the energy √(δᵀHδ).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trueridge._arrays import UNDERFLOW, UNIT, Array, Rows, read_only, spans
from trueridge._products.precision import SUM_ROUNDINGS, accumulate
from trueridge._products.sums import LONGEST, RUN, short_sums
from trueridge._proof.checker import Checker, Verdict
from trueridge._proof.models import Bound, PrimalModel, design_rows
from trueridge._proof.problem import Problem
from trueridge._proof.rounding import MARGIN, norm, over, times
from trueridge._system.blas import cross_product
from trueridge.kernels import Linear
from trueridge.kernels._gram import Gram


@dataclass(frozen=True)
class DesignMatrix:
    """The matrix A of the centred rows, with a last column of ones if there is an intercept."""

    X: Rows
    rows: Array
    weights: Array
    centre: Array
    penalised: Array
    """1 for each feature, and 0 for the intercept."""
    chunk: int

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        for part in spans(len(self.rows), min(max(self.chunk // len(self.centre), RUN), LONGEST)):
            yield part, design_rows(self.X[self.rows[part]], self.centre, len(self.penalised))

    def hessian(self, alpha: float, T: Array | None = None) -> Array:
        """Return H, or else TᵀHT, which is formed from the rows so that it keeps its digits."""
        roots = np.sqrt(alpha * self.penalised)
        H = np.diag(roots**2) if T is None else cross_product(roots[:, None] * T)
        for part, A in self.blocks():
            H += cross_product((A if T is None else A @ T) * np.sqrt(self.weights[part, None]))
        return H


class PrimalChecker(Checker):
    """Takes coefficients (θ, b), or θ alone without an intercept.

    Without a `whitening`, it knows of H only that the ridge is in it. A whitening is any square T
    that is meant to make TᵀHT the identity, for the least positive alpha. One that does not come
    close to that is not used.
    """

    @np.errstate(over="ignore", invalid="ignore")
    def __init__(
        self, X: Rows, original: Problem, chunk: int, whitening: Array | None = None
    ) -> None:
        gram, d, kept = Gram.of(Linear(), X), X.shape[1], original.weights > 0
        groups = np.where(kept, np.cumsum(kept) - 1, -1)
        super().__init__(gram, original, groups, d + original.intercept)
        rows, weights, alpha = self.reduction.rows, self.problem.weights, self.problem.alpha
        centre = X.T @ (original.weights / weights.sum()) * original.intercept
        penalised = np.arange(d + original.intercept) < d
        centre, penalised = read_only(centre), read_only(penalised)
        self.design = DesignMatrix(gram.centres, rows, weights, centre, penalised, chunk)
        self.least_alpha = float(alpha[alpha > 0].min(initial=1e100))
        self.largest_norm = self._longest_row = float(gram.magnitude()[rows].max())

        self._columns = np.zeros(len(penalised))
        """The weighted norm of each column of A."""
        for part, A in self.design.blocks():
            self._columns = np.hypot(self._columns, norm(A, np.sqrt(weights[part])))
        self._whitening: Array | None = None
        if whitening is not None:
            self._verify_whitening(np.array(whitening, dtype=np.float64))

    def _verify_whitening(self, T: Array) -> None:
        """Equation (12): find a σ for which TᵀHT ⪰ σ²I, less what rounding in T's uses may cost."""
        design, p = self.design, len(T)
        G = design.hessian(self.least_alpha, T)
        distance = np.linalg.norm(G - np.eye(p)) + (len(design.rows) + 2 * p) * UNIT * G.trace()
        self._diagonal = np.hypot(self._columns, np.sqrt(self.least_alpha * design.penalised))
        drift = (p + 4) * UNIT * np.sqrt(p) * np.linalg.norm(self._diagonal[:, None] * T)
        self._sigma = np.sqrt(1 - MARGIN * distance) - 2 * MARGIN * drift
        if self._sigma > 0.5:
            self._whitening = T
            self.largest_norm = max(float(norm((A @ T).T).max()) for _, A in design.blocks())
            self.largest_norm *= 1 + 4 * drift  # another batch may round otherwise

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def judge(
        self, a: Array, targets: Array, alpha: Array, allowance: Array | float | None = 0.0
    ) -> Verdict:
        gradient, gradient_error, y_error = self._gradient(a, targets, alpha)
        d, p = len(self.design.centre), len(a)
        intercept = self.reduction.level[targets] + a[d:].sum(axis=0)
        of_intercept = 2 * UNIT * np.abs(intercept) + p * UNDERFLOW
        if self._whitening is None:
            slope = times((d + 3) * UNIT, norm(a[:d]))
            offset = times(norm(self.design.centre[:, None]), slope)
        else:
            weighted_size = norm(a[:d], self._diagonal[:d])
            slope = times((d + 3) * UNIT * np.sqrt(p) / self._sigma, weighted_size)
            offset = times(slope, p * p * UNDERFLOW)
        rounding = Bound.of(slope, offset + of_intercept)

        def bound(g: Array) -> Bound:
            slope, offset = self._distance(g, gradient_error, y_error, alpha)
            return Bound.of(slope + rounding.slope, offset + rounding.offset)

        return Verdict(intercept, gradient, bound(gradient), bound(0 * gradient), rounding)

    def _gradient(self, a: Array, targets: Array, alpha: Array) -> tuple[Array, Array, Array]:
        """Equation (10): return g, a bound on its error, and a bound on the residual's error."""
        problem, design, (p, n) = self.problem, self.design, (len(a), len(self.problem.y))
        y, sums = problem.y[:, targets], np.zeros((2, *a.shape))
        residual, error = np.empty((2, *y.shape))
        for part, A in design.blocks():
            residual[part] = y[part] - A @ a
            error[part] = (p + 3) * UNIT * (np.abs(A) @ np.abs(a))
            weighted = residual[part] * problem.weights[part, None]
            for some in spans(len(targets), RUN):
                accumulate(sums[:, :, some], short_sums(A.T, weighted[:, some]))
        error += 2 * UNIT * np.abs(y) + problem.weight_error * np.abs(residual) + 2 * p * UNDERFLOW
        ridge = np.outer(design.penalised, alpha) * a
        in_sums = times(self._columns[:, None], problem.norm(residual), (SUM_ROUNDINGS + 4) * UNIT)
        underflow = n * (2 + 2 * self._longest_row) * UNDERFLOW
        return sums[0] - ridge, in_sums + 2 * UNIT * np.abs(ridge) + underflow, problem.norm(error)

    def _distance(
        self, g: Array, g_error: Array, y_error: Array, alpha: Array
    ) -> tuple[Array, Array | float]:
        """Return the slope and the offset that the energy of the error gives."""
        d, p = len(self.design.centre), len(g)
        if (T := self._whitening) is not None:  # equation (12)
            error = np.abs(T.T) @ (g_error + times((p + 1) * UNIT, np.abs(g))) + 2 * p * UNDERFLOW
            energy = over(norm(T.T @ g) + norm(error), self._sigma) + y_error
            slope = np.where(alpha > 0, over(energy, self._sigma), np.inf)
            return slope, times(slope, p * p * UNDERFLOW)
        g, root_alpha = np.abs(g) + g_error, np.sqrt(alpha)  # equation (11)
        energy = over(norm(g[:d]), root_alpha) + y_error
        if not self.problem.intercept:
            return over(energy, root_alpha), 0.0
        root_weight = np.sqrt(self.problem.weights.sum())
        off_centre = over(norm(self._columns[:d, None]), root_weight)
        energy += over(times(g[d], off_centre), root_alpha) + over(g[d], root_weight)
        slope = over(energy, root_alpha)
        return slope, times(self._longest_row, slope) + over(energy, root_weight)

    @np.errstate(over="ignore", invalid="ignore")
    def _model(
        self, coefficients: Array, intercept: Array, bound: Bound, tolerance: Array
    ) -> tuple[PrimalModel, Array, str]:
        centre, T = self.design.centre, self._whitening
        parts = centre, coefficients[: len(centre)], intercept
        if T is not None:
            # ‖(z - centre, 1)T‖ is at most ‖T‖‖z‖ plus a constant, which gives the wider scope.
            size, last = (
                norm(np.append(rows, 0.0)[:, None]) for rows in np.split(T, [len(centre)])
            )
            constant = times(size, norm(centre[:, None])) + last
            wider = Bound.of(times(bound.slope, size), bound.offset + times(bound.slope, constant))
            if np.any((wider.at(self._longest_row) > tolerance) & ~self._hopeless):
                scope = "wherever a point's leverage is no larger than in the training set"
                return PrimalModel(*parts, bound, T), bound.at(self.largest_norm), scope
            bound = wider
        return PrimalModel(*parts, bound), bound.at(self._longest_row), Linear.scope
