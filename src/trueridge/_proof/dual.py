"""The checker for a model that is a sum over the training rows: equations (2) to (9)."""

from dataclasses import replace
from math import inf, isqrt, sqrt

import numpy as np

from trueridge._arrays import UNDERFLOW, UNIT, Array
from trueridge._products.cpu import Cpu
from trueridge._products.enclosure import Enclosure
from trueridge._products.far.scope import PROVEN, QUICK, worthwhile
from trueridge._products.interfaces import Device
from trueridge._products.precision import Storage
from trueridge._proof.amplitude import dual_energy
from trueridge._proof.basis import TrendBasis
from trueridge._proof.checker import Checker, Verdict
from trueridge._proof.definiteness import Assumption, eigenvalue_allowance
from trueridge._proof.models import Bound, DualModel, confirmed, prediction_rounding
from trueridge._proof.problem import Problem
from trueridge._proof.rounding import MARGIN, over, times
from trueridge._system.blas_limits import blas_threads
from trueridge.kernels._base import Definiteness, Kernel
from trueridge.kernels._distance import RadialKernel
from trueridge.kernels._gram import Gram
from trueridge.kernels._terms import terms_of

FACTORISED_ROWS = 2048
"""A kernel that is only assumed to be definite is always factorised on up to so many rows."""


class DualChecker(Checker):
    """Takes a coefficient for each group of rows, and recomputes their residual."""

    def __init__(
        self, gram: Gram, original: Problem, groups: Array, device: Device, *, store: bool = False
    ) -> None:
        """With `store`, the host computes K once for all later use, as suits a slow callable."""
        super().__init__(gram, original, groups, None)
        self._device = device
        self._cpu = Cpu(device.resources, device.pool)
        self._random = np.random.default_rng(0)
        self._factorised = 0
        gram = gram.take(self.reduction.rows)
        self.gram = self._cpu.store(gram, Storage.DOUBLE) if store else gram
        self._encloser = device.encloser(self.gram)
        self._magnitude = self.gram.magnitude()
        self.largest_norm = float(self._magnitude.max())
        self.basis = TrendBasis(original.trend, gram.centres, self.problem.weights)
        only_intercept = original.trend.constant and not original.trend.columns
        self.overlap = sqrt(0.5) if only_intercept and _is_radial(gram.kernel) else 1.0
        """Equation (5′) shrinks slope and offset by this factor, for single points only."""
        self.assumption: Assumption | None = None
        self.indefinite = False
        if gram.definiteness is Definiteness.INDEFINITE:
            self._refute("the kernel is indefinite")
        elif gram.definiteness is Definiteness.ASSUMED:
            if not gram.kernel.repeatable:
                self._refute("the kernel gives different values for the same rows")
            self._assume_definite()

    def _refute(self, evidence: str) -> None:
        self._rule_out(evidence)
        self.indefinite |= bool(evidence)

    def _assume_definite(self) -> None:
        weights = self.problem.weights
        alpha = self.problem.alpha
        trace = float(times(weights, self._magnitude, self._magnitude).sum())
        least = alpha[alpha > 0].min(initial=inf)
        single = self.gram.value_type == np.float32
        eta = eigenvalue_allowance(trace, least, single=single)
        self.assumption = Assumption(self.gram, np.sqrt(weights), eta)
        self._rule_out("alpha is lost in the rounding of the kernel matrix", alpha <= eta)
        # By the Cauchy-Schwarz inequality, no point in scope has a larger feature norm.
        self.largest_norm = float(times(self.largest_norm, np.sqrt(trace + eta)))
        if self.gram.in_memory:
            reason, measured = self.assumption.test_entries(self._cpu)
            self.largest_norm = max(self.largest_norm, measured)
            self._refute(reason)
        self.test_block(min(FACTORISED_ROWS, isqrt(self._cpu.resources.memory // 16) + 1))

    def test_block(self, rows: int) -> None:
        """Look for evidence against an assumed kernel by factorising up to so many rows."""
        rows = min(rows, self.gram.size)
        if self.assumption and rows > self._factorised and not self.indefinite:
            self._refute(self.assumption.test_block(rows, self._cpu.resources.chunk))
            self._factorised = rows

    def test_directions(self, directions: Array) -> None:
        """Look for evidence against an assumed kernel along directions that a solver suspects."""
        if self.assumption and directions.size:
            self._refute(self.assumption.test_directions(directions, self._encloser))

    def store(self, storage: Storage | None) -> Gram:
        """Have the device keep K, or let it go, and return the read-only matrix for solvers."""
        self._encloser = self._device.encloser(gram := self.gram)
        if storage is not None:
            self._encloser = self._device.encloser(gram := self._device.store(gram, storage))
        return gram

    def sensitivity(self, alpha: Array) -> Array:
        with np.errstate(over="ignore", divide="ignore"):
            slope = self._slope(alpha, 1.0, 0.0) * self.overlap
            return np.asarray(slope * self.largest_norm * (1 + self.basis.leverage))

    @blas_threads(1)  # its idle threads would spin through the product
    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def judge(
        self, a: Array, targets: Array, alpha: Array, allowance: Array | float | None = 0.0
    ) -> Verdict:
        problem = replace(self.problem, y=self.problem.y[:, targets], alpha=alpha)
        product = self._product(a, alpha, allowance)
        ridge = alpha * (a / problem.weights[:, None])
        residual = (problem.y - product.high) - ridge - product.low
        basis = self.basis
        beta = basis.regress(residual)
        fitted = basis.H @ beta
        residual -= fitted
        error = _residual_error(problem, product, ridge, fitted) + basis.rounding(beta)
        error += self.reduction.y_error[:, targets]

        imbalance = basis.imbalance(a)
        # The ρ of equation (5), for a leverage of 1.
        of_trend = basis.trend_part(residual, error, problem.weight_error)
        of_trend += over(times(alpha, imbalance), problem.weights.sum())
        trend = beta.copy() if len(beta) else np.zeros((1, len(alpha)))
        trend[-1] += self.reduction.level[targets]
        rounding = prediction_rounding(self.gram, problem.weights, a, trend[-1])
        rounding = Bound(rounding.slope, rounding.offset + basis.prediction_rounding(beta))

        def bound(residual_norm: Array) -> Bound:
            """Equation (5)."""
            slope = np.where(self.indefinite, inf, self._slope(alpha, residual_norm, imbalance))
            slope = times(slope, self.overlap)
            offset = times(basis.leverage, times(self.largest_norm, slope) + of_trend)
            return Bound.of(slope + rounding.slope, (offset if len(beta) else 0) + rounding.offset)

        floor = problem.norm(error)
        whole = bound(problem.norm(residual) + floor)
        detrended = replace(problem, y=problem.y - fitted)
        least = self._least_eigenvalue(alpha)
        energy = dual_energy(detrended, a, residual, error, imbalance, least, self._magnitude)
        return Verdict(trend, residual, whole, bound(floor), rounding, energy)

    def _least_eigenvalue(self, alpha: Array) -> Array:
        """Bound the eigenvalues of √w K √w + αI from below."""
        return np.maximum(alpha - self.assumption.eta, 0.0) if self.assumption else alpha

    def _slope(self, alpha: Array, residual_norm: Array | float, a_sum: Array | float) -> Array:
        """Equation (3) for a kernel that is proven definite, and (4) for one that is assumed so."""
        imbalance = times(a_sum, self.largest_norm) * self.problem.trend.constant
        if self.assumption is None:
            return over(residual_norm, 2 * np.sqrt(alpha)) + imbalance
        slope = over(residual_norm + imbalance, self._least_eigenvalue(alpha))
        return slope + over(a_sum, np.sqrt(self.problem.weights.sum()))

    def _product(self, a: Array, alpha: Array, allowance: Array | float | None) -> Enclosure:
        """Return Ka from the device, once some of its rows have been confirmed."""
        gram = self.gram
        weights = self.problem.weights
        zero = np.zeros(len(alpha))
        plain = prediction_rounding(gram, weights, a, zero)
        # The allowance only chooses a method. The enclosure says what that method's error is.
        per_entry: Array | float = 0.0
        if allowance is not None:
            per_entry = allowance / (self.sensitivity(alpha) * np.sqrt(weights.sum()))
            per_entry = np.fmax(
                per_entry, inf if self.assumption else 2 * plain.at(self.largest_norm)
            )
        product = self._encloser.enclose(a.copy(), per_entry)
        return confirmed(gram, a, product, self._random, self._cpu)

    def _model(
        self, coefficients: Array, trend: Array, bound: Bound, tolerance: Array
    ) -> tuple[DualModel, Array, str]:
        kernel = self.gram.kernel
        weights = self.problem.weights
        model = DualModel(kernel, self.gram.centres, weights, coefficients, trend[-1], bound)
        model = replace(model, covariates=self.basis.fitted(trend))
        far = worthwhile(kernel, self.gram.centres, QUICK, self._cpu.resources)
        if far and self.gram.size > PROVEN[far.dimensions].break_even:
            allowance = _prediction_allowance(bound.at(self.largest_norm), tolerance)
            bound = Bound(bound.slope, bound.offset + MARGIN * allowance)
            model = replace(model, bound=bound, allowance=allowance)
        scope = kernel.scope
        if model.covariates:
            scope += ", as long as the trend's leverage is no larger than in the training set"
        return model, bound.at(self.largest_norm), scope


def _is_radial(kernel: Kernel) -> bool:
    """Tell whether the kernel is never negative, and has one magnitude at all points."""
    terms = terms_of(kernel)
    radial = all(isinstance(term.kernel, RadialKernel) for term in terms)
    return bool(terms) and radial and kernel.definiteness is Definiteness.PROVEN


def _prediction_allowance(bound: Array, tolerance: Array) -> Array:
    """Return what to add to a bound so that `predict` may use the far field. No status changes."""
    room = np.where(bound <= tolerance, (tolerance - bound) / 2, inf)
    return np.where(bound < inf, np.minimum(bound / 4, room), 0.0)


def _residual_error(problem: Problem, product: Enclosure, ridge: Array, b: Array) -> Array:
    """Equation (7): bound the distance from each computed entry of the residual to the true one."""
    sizes = np.abs(problem.y) + np.abs(product.high) + np.abs(b) + 2 * np.abs(ridge)
    error = product.error + 5 * UNIT * sizes + problem.weight_error * np.abs(ridge)
    return np.asarray(error + (problem.alpha + 4) * UNDERFLOW)
