"""The bound for a linear model kept as its weights θ: (x - centre)·θ + b.

The dual bound is useless on unscaled data, where K's entries are huge. Here the error δ
of (θ, b) solves Hδ = g, for the gradient g and the Hessian H, so √(δᵀHδ) is at most
‖g/D‖/√λ for any scaling D and any λ below the spectrum of H/DDᵀ. Scaling H to a unit
diagonal makes the bound blind to the columns' units. See docs/certificate.md.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from trueridge._arrays import UNIT, Array, Rows, dense, spans
from trueridge._backends.precision import SUM_ROUNDINGS, accumulate
from trueridge._backends.sums import LONGEST, RUN, short_sums
from trueridge._certify.problem import MARGIN, UNDERFLOW, Bound, Problem, Verdict, norm
from trueridge.kernels import Linear


class PrimalCertifier:
    """Takes coefficients (θ, b), or θ alone without an intercept."""

    def __init__(self, X: Rows, problem: Problem, piece: int) -> None:
        self._X, self._intercept, self._alpha = X, problem.intercept, problem.alpha
        self._height = min(max(piece // X.shape[1], RUN), LONGEST)
        self._smallest = 0.0
        self._sharpened = False
        parts = spans(X.shape[0], self._height)
        self.reach = max(float(Linear().magnitude(X[rows]).max()) for rows in parts)
        self.centre = np.zeros(X.shape[1])
        if problem.intercept:
            self.centre = np.asarray(X.T @ (problem.weights / problem.weights.sum()))
        self.penalised = np.append(np.ones(X.shape[1]), np.zeros(int(problem.intercept)))
        self.gram = np.zeros((len(self.penalised),) * 2)
        """H without its ridge."""
        for rows, A in self.design():
            A *= np.sqrt(problem.weights[rows, None])
            self.gram += A.T @ A

    def design(self) -> Iterator[tuple[slice, Array]]:
        """Yield blocks of the centred rows, followed by a 1 if there is an intercept."""
        for rows in spans(self._X.shape[0], self._height):
            A = np.ones((rows.stop - rows.start, len(self.penalised)))
            np.subtract(dense(self._X[rows]), self.centre, out=A[:, : len(self.centre)])
            yield rows, A

    @property
    def _least_alpha(self) -> float:
        return float(self._alpha[self._alpha > 0].min(initial=1e100))

    @property
    def _scale(self) -> Array:
        """D, for the least alpha. A larger one only raises H."""
        return np.asarray(np.sqrt(self.gram.diagonal() + self._least_alpha * self.penalised))

    def sharpen(self) -> bool:
        """Find a λ: if Cholesky's method gets through H/DDᵀ - cI, then λ is nearly c."""
        scale, count = self._scale, len(self.gram)
        if self._sharpened or scale.min() < 1e-140 or not np.isfinite(scale).all():
            return False
        self._sharpened = True
        H = self.gram / scale / scale[:, None]
        np.fill_diagonal(H, 1.0)
        trial = linalg.eigvalsh(H, subset_by_index=(0, 0))[0] / 2
        np.fill_diagonal(H, 1.0 - trial)
        if linalg.lapack.dpotrf(H.T, overwrite_a=True)[1] == 0:
            # Each entry's rounding, in the sums over rows and in the factorisation.
            roundings = self._height + self._X.shape[0] / self._height + count + 16
            self._smallest = max(trial - MARGIN * count * roundings * UNIT, 0.0)
        return self._smallest > 0

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def judge(self, problem: Problem, coefficients: Array, leeway: Array | float = 0.0) -> Verdict:
        n, d = self._X.shape
        sums = np.zeros((2, *coefficients.shape))
        residual, doubt = np.empty((2, *problem.y.shape))
        for rows, A in self.design():
            residual[rows] = problem.y[rows] - A @ coefficients
            doubt[rows] = (d + 3) * UNIT * (np.abs(A) @ np.abs(coefficients))
            weighted = residual[rows] * problem.weights[rows, None]
            for some in spans(weighted.shape[1], RUN):
                accumulate(sums[:, :, some], short_sums(A.T, weighted[:, some]))
        doubt += UNIT * np.abs(problem.y) + (d + 3) * UNDERFLOW
        ridge = np.outer(self.penalised, problem.alpha) * coefficients
        gradient = sums[0] - ridge

        # An error in the residual is one in y, which moves the fit by no more than itself.
        moved = problem.norm(doubt)
        sizes = np.outer(np.sqrt(self.gram.diagonal() + n * UNDERFLOW), problem.norm(residual))
        unsure = (SUM_ROUNDINGS + 4) * UNIT * sizes + 2 * UNIT * np.abs(ridge)
        unsure += n * (1 + 2 * self.reach) * UNDERFLOW

        theta = coefficients[:d]
        b = coefficients[d] if problem.intercept else np.zeros(theta.shape[1])
        per_reach = (d + 3) * UNIT * norm(theta)
        centre = float(norm(self.centre[:, None])[0])
        rounding = per_reach, centre * per_reach + 2 * UNIT * np.abs(b) + d * UNDERFLOW
        exact = problem.is_zero(coefficients)
        root_weight = np.sqrt(problem.weights.sum())
        curvature = np.maximum(problem.alpha, self._smallest * self._scale[:d].min() ** 2)

        def bound(g: Array) -> Bound:
            energy = norm(g[:d]) / np.sqrt(curvature)
            if problem.intercept:
                energy += g[d] * ((self.reach + centre) / np.sqrt(curvature) + 1 / root_weight)
            if self._smallest:
                energy = np.fmin(energy, norm(g, 1 / self._scale) / np.sqrt(self._smallest))
            energy += moved
            slope = np.where(problem.alpha > 0, energy / np.sqrt(curvature), np.inf)
            offset = self.reach * slope + energy / root_weight if problem.intercept else 0.0
            return Bound.of(slope + rounding[0], offset + rounding[1], exact=exact)

        return Verdict(
            intercept=b,
            residual=gradient,
            bound=bound(np.abs(gradient) + unsure),
            floor=bound(unsure),
            rounding=Bound.of(*rounding, exact=exact),
        )
