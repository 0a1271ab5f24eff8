"""The checker for a linear model that is kept as its weights: equations (10) to (12).

The model is (x - centre)·θ + b. The dual bound is useless for it on unscaled data, where the
entries of K are huge. Here the error δ of (θ, b) solves Hδ = g, for the gradient g and the
Hessian H of the objective, and all follows from a bound on the distance √(δᵀHδ).
"""

import numpy as np

from trueridge._arrays import UNDERFLOW, UNIT, Array, Rows, spans
from trueridge._products.precision import SUM_ROUNDINGS, accumulate
from trueridge._products.sums import RUN, short_sums
from trueridge._proof.amplitude import primal_energy
from trueridge._proof.checker import Checker, Verdict
from trueridge._proof.design import DesignMatrix, InverseRoot
from trueridge._proof.models import Bound, PrimalModel
from trueridge._proof.problem import Problem, ProofError
from trueridge._proof.rounding import norm, norm_bounds, over, times
from trueridge.kernels import Linear
from trueridge.kernels._gram import Gram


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
        if original.trend.columns:
            raise ProofError("the weights of a linear model were asked for beside covariates")
        gram = Gram.of(Linear(), X)
        kept = original.weights > 0
        groups = np.where(kept, np.cumsum(kept) - 1, -1)
        super().__init__(gram, original, groups, X.shape[1] + original.trend.constant)
        self.design = DesignMatrix.of(
            gram.centres, original.weights, original.trend.constant, chunk
        )
        alpha = self.problem.alpha
        self.least_alpha = float(alpha[alpha > 0].min(initial=1e100))
        self._longest_row = float(gram.magnitude()[self.design.rows].max())
        self._columns = self.design.column_norms
        self._root = None
        if whitening is not None:
            self._root = InverseRoot.verified(self.design, self.least_alpha, whitening)
        self.largest_norm = self._longest_row
        if root := self._root:
            largest = max(float(norm((A @ root.T).T).max()) for _, A in self.design.blocks())
            self.largest_norm = largest * (1 + 4 * root.drift)  # another batch may round otherwise

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def judge(
        self, a: Array, targets: Array, alpha: Array, allowance: Array | float | None = 0.0
    ) -> Verdict:
        gradient, gradient_error, residual, y_error = self._gradient(a, targets, alpha)
        d = len(self.design.centre)
        p = len(a)
        intercept = self.reduction.level[targets] + a[d:].sum(axis=0)
        of_intercept = 2 * UNIT * np.abs(intercept) + p * UNDERFLOW
        if self._root is None:
            slope = times((d + 3) * UNIT, norm(a[:d]))
            offset = times(norm(self.design.centre[:, None]), slope)
        else:
            weighted_size = norm(a[:d], self._root.diagonal[:d])
            slope = times((d + 3) * UNIT * np.sqrt(p) / self._root.least, weighted_size)
            offset = times(slope, p * p * UNDERFLOW)
        rounding = Bound.of(slope, offset + of_intercept)

        def bound(distance: Array) -> Bound:
            slope, offset = self._slope_and_offset(distance, alpha, p)
            return Bound.of(slope + rounding.slope, offset + rounding.offset)

        distance = self._distance(gradient, gradient_error, alpha) + y_error
        floor = self._distance(0 * gradient, gradient_error, alpha) + y_error
        misfit = norm_bounds(residual, np.sqrt(self.problem.weights), y_error)
        energy = primal_energy(norm_bounds(a[:d], None, 0.0), misfit, distance, alpha)
        return Verdict(intercept[None], gradient, bound(distance), bound(floor), rounding, energy)

    def _gradient(self, a: Array, targets: Array, alpha: Array) -> tuple[Array, ...]:
        """Equation (10): return g and a bound on its error, then the residual and one on its."""
        problem = self.problem
        design = self.design
        p, n = (len(a), len(self.problem.y))
        y = problem.y[:, targets]
        sums = np.zeros((2, *a.shape))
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
        gradient_error = in_sums + 2 * UNIT * np.abs(ridge) + underflow
        return sums[0] - ridge, gradient_error, residual, problem.norm(error)

    def _distance(self, g: Array, g_error: Array, alpha: Array) -> Array:
        """Bound √(δᵀHδ) for the δ that solves Hδ = g."""
        d = len(self.design.centre)
        if self._root:  # equation (12)
            return self._root.norm(g, g_error)
        g = np.abs(g) + g_error  # equation (11)
        distance = over(norm(g[:d]), np.sqrt(alpha))
        if self.problem.trend.constant:
            root_weight = np.sqrt(self.problem.weights.sum())
            off_centre = over(norm(self._columns[:d, None]), root_weight)
            distance += over(times(g[d], off_centre), np.sqrt(alpha)) + over(g[d], root_weight)
        return distance

    def _slope_and_offset(
        self, distance: Array, alpha: Array, p: int
    ) -> tuple[Array, Array | float]:
        """Turn a bound on √(δᵀHδ) into one on predictions."""
        if root := self._root:
            slope = np.where(alpha > 0, over(distance, root.least), np.inf)
            return slope, times(slope, p * p * UNDERFLOW)
        slope = over(distance, np.sqrt(alpha))
        if not self.problem.trend.constant:
            return slope, 0.0
        root_weight = np.sqrt(self.problem.weights.sum())
        return slope, times(self._longest_row, slope) + over(distance, root_weight)

    @np.errstate(over="ignore", invalid="ignore")
    def _model(
        self, coefficients: Array, trend: Array, bound: Bound, tolerance: Array
    ) -> tuple[PrimalModel, Array, str]:
        centre = self.design.centre
        parts = centre, coefficients[: len(centre)], trend[-1]
        if self._root:
            T = self._root.T
            # ‖(z - centre, 1)T‖ is at most ‖T‖‖z‖ plus a constant, which gives the wider scope.
            size, last = (
                norm(np.append(rows, 0.0)[:, None]) for rows in np.split(T, [len(centre)])
            )
            constant = times(size, norm(centre[:, None])) + last
            wider = Bound.of(times(bound.slope, size), bound.offset + times(bound.slope, constant))
            if np.any((wider.at(self._longest_row) > tolerance) & ~self._unprovable):
                scope = "wherever a point's leverage is no larger than in the training set"
                return PrimalModel(*parts, bound, T), bound.at(self.largest_norm), scope
            bound = wider
        return PrimalModel(*parts, bound), bound.at(self._longest_row), Linear.scope
