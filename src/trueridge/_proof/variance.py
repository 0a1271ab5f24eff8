"""Bounds on a Gaussian process's variance, from any v: see docs/derivations/deviations.md."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from trueridge._arrays import UNDERFLOW, UNIT, Array, Rows, dense, read_only, spans
from trueridge._products.cpu import Cpu
from trueridge._proof.amplitude import imbalance_cost
from trueridge._proof.basis import TrendBasis
from trueridge._proof.definiteness import eigenvalue_allowance
from trueridge._proof.models import SAMPLED_ROWS, DualModel, confirmed
from trueridge._proof.problem import Problem, ProofError
from trueridge._proof.rounding import MARGIN, Bounds, norm, over, times, total
from trueridge._proof.trend import Trend
from trueridge.kernels._base import Definiteness, compressed
from trueridge.kernels._gram import Gram


@dataclass(frozen=True, eq=False)
class Process:
    """A Gaussian process that was observed at the rows of a definite K, with noise α/w."""

    gram: Gram
    weights: Array
    alpha: float
    trend: Trend
    weight_error: float
    """How far the weights may be from the true ones, relatively."""

    @staticmethod
    def of(model: DualModel, problem: Problem, alpha: float) -> "Process":
        """Observe the process at the centres of a model that solves the problem."""
        # A merged weight is a sum, of at most one more term than there are rows that it replaced.
        replaced = np.count_nonzero(problem.weights) - len(model.weights)
        error = float(problem.weight_error + replaced * UNIT)
        gram = Gram.of(model.kernel, model.centres)
        return Process(gram, read_only(model.weights), alpha, problem.trend, error)

    @cached_property
    def basis(self) -> TrendBasis:
        return TrendBasis(self.trend, self.gram.centres, self.weights)

    @cached_property
    def imbalance_cost(self) -> Array:
        return imbalance_cost(self.gram.magnitude(), self.alpha, self.weights)

    def take(self, rows: Array) -> "Process":
        """Return the process with only some of its observations, whose variance is no smaller."""
        if np.any(rows < 0) or len(np.unique(rows)) < len(rows):
            raise ProofError("a row was observed twice")
        return replace(self, gram=self.gram.take(rows), weights=read_only(self.weights[rows]))


class VarianceChecker:
    """Holds some points, and for each the best bounds so far on the process's variance there."""

    quick = True
    """Whether `check_above` may be used."""
    noise_share = 1.0
    """How much of the variance of one observation's noise an observation of a point would have."""

    def __init__(self, process: Process, Z: Rows) -> None:
        kernel = process.gram.kernel
        X = process.gram.centres
        self.process = process
        self._random = np.random.default_rng(0)
        self.points = Z = read_only(compressed(Z) if sparse.issparse(X) else dense(Z))
        blocks = (kernel.block(Z[some], Z[some]) for some in spans(Z.shape[0], 64))
        self.prior = read_only(np.concatenate([block.diagonal() for block in blocks]))
        """k(z, z), from `block`, since only that states its error."""
        self.entry_error = kernel.block_error(X, X.shape[1])
        self._lower = np.zeros(Z.shape[0])
        self._upper = np.full(Z.shape[0], np.inf)

    def basis_columns(self, points: Array) -> Array:
        """Return h(z) as a column for each point."""
        return self.process.trend.basis(self.points[points], self.process.basis.centre).T

    def variances(self) -> Bounds:
        """Return bounds on σ²(z)."""
        return Bounds(self._lower.copy(), self._upper.copy())

    def deviations(self) -> Bounds:
        """Return bounds on σ(z), but for the rounding of a root, which `in_units_of_y` covers."""
        return Bounds(np.sqrt(self._lower), np.sqrt(self._upper))

    @np.errstate(over="ignore", invalid="ignore")
    def check_above(self, points: Array, V: Array, cpu: Cpu, rows: Array | None = None) -> Array:
        """Keep the upper bound that each column of V gives at its point, if that is better.

        V is for `rows`, or else for all the rows. Return how much of each bound is rounding.
        """
        process = self.process if rows is None else self.process.take(rows)
        gram = process.gram
        Z = self.points[points]
        v = _copied(V, process, points)
        n = gram.size
        magnitude = gram.magnitude()
        sums: dict[int, Array] = {}

        def add(rows: slice, columns: slice, tile: Array) -> None:
            own = v[rows]
            sum_ = sums.setdefault(rows.start, np.zeros((3, len(points))))
            # An entry left of this strip's own square also stands for its mirror image.
            twice = np.arange(columns.start, columns.stop) < rows.start
            image = (tile * (1.0 + twice)) @ v[columns]
            if columns.start == 0:
                image -= 2 * gram.kernel.block(Z, gram.centres[rows]).T
                size = np.abs(own)
                sum_[1] = times(over(size, process.weights[rows, None]), size).sum(axis=0)
                sum_[2] = magnitude[rows] @ size + (size.sum(axis=0) + n) * UNDERFLOW
            sum_[0] += np.einsum("ij,ij->j", own, image)

        cpu.tiling(gram).walk(add, lower=True)
        form, squares, size = np.sum([sums[start] for start in sorted(sums)], axis=0)
        ridge = times(squares, process.alpha)
        size = size + gram.kernel.magnitude(Z)
        roundings = (2 * n + 8) * UNIT  # equation (16)
        error = times(roundings + self.entry_error, size, size)
        error += times(roundings + process.weight_error, ridge)
        error += times(np.abs(v).sum(axis=0) + 1, 4 * n * UNDERFLOW)
        upper = self.prior[points] + form + ridge + MARGIN * error
        self.keep_upper(points, self._imbalance(v, points, rows), upper)
        return error

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def check(self, points: Array, V: Array, allowance: Array | float, cpu: Cpu) -> Array:
        """Keep both the bounds that each column of V gives, if they are better, and return r.

        To save time, rounding may take about `allowance` of a variance. That only chooses a method.
        """
        process = self.process
        gram = self.process.gram
        weights = self.process.weights[:, None]
        v = _copied(V, process, points)
        size = np.abs(v)
        prior = self.prior[points]
        k, magnitude = self.kernel_columns(points, cpu)
        k_error = times(self.entry_error, gram.magnitude()[:, None], magnitude)
        product = cpu.encloser(gram).enclose(v.copy(), allowance / (size.sum(axis=0) + 1))
        product = confirmed(gram, v, product, self._random, cpu)
        ridge = process.alpha * (v / weights)
        r = (k - product.high) - ridge - product.low
        r_error = k_error + product.error + process.weight_error * np.abs(ridge)  # equation (17)
        parts = np.abs(k) + np.abs(product.high) + np.abs(product.low) + 2 * np.abs(ridge)
        r_error += 5 * UNIT * parts
        r_error += (process.alpha + 4) * UNDERFLOW

        value = prior - total(v * (k + r))  # equation (13)
        roundings = (5 + 4 * len(v) ** 2 * UNIT) * UNIT  # equation (18)
        in_terms = k_error + r_error + times(roundings, np.abs(k) + np.abs(r))
        error = times(size, in_terms).sum(axis=0) + 4 * UNIT * np.abs(prior)
        error += times(self.entry_error, magnitude, magnitude) + len(v) * UNDERFLOW
        imbalance = self._imbalance(v, points)
        self.keep_upper(points, imbalance, value + MARGIN * error)

        if process.trend.constant:  # equation (15)
            multiplier = process.basis.regress(r)
            fitted = process.basis.H @ multiplier
            of_fitted = process.basis.rounding(multiplier)
            size = norm(np.abs(fitted) + of_fitted, np.sqrt(over(process.weights, weights.sum())))
            error += times(2 * size, imbalance)
            r -= fitted
            r_error += UNIT * np.abs(r) + of_fitted
        length = norm(np.abs(r) + r_error, np.sqrt(process.weights))
        lower = value - MARGIN * (error + times(over(length, _least_eigenvalue(process)), length))
        self._lower[points] = np.fmax(self._lower[points], np.where(lower < np.inf, lower, 0.0))
        return np.asarray(r)

    def kernel_columns(self, points: Array, cpu: Cpu) -> tuple[Array, Array]:
        """Return k(X, z) as a column for each point, and the magnitudes that its error is for."""
        gram = self.process.gram
        Z = self.points[points]
        k = cpu.cross_matrix(gram.kernel, Z, gram.centres)
        magnitude = gram.kernel.magnitude(Z)
        if gram.definiteness is Definiteness.PROVEN:  # the matrix may come from compiled code
            some = self._random.integers(gram.size, size=SAMPLED_ROWS)
            rows = gram.centres[some]
            error = times(2 * self.entry_error, magnitude[:, None], gram.kernel.magnitude(rows))
            if np.any(np.abs(gram.kernel.block(Z, rows) - k[:, some]) > MARGIN * error):
                raise ProofError("a fast kernel matrix disagrees with plain NumPy's")
        return k.T, magnitude

    def _imbalance(self, v: Array, points: Array, rows: Array | None = None) -> Array:
        """Bound the size of Hᵀv - h(z) for each column."""
        basis = self.process.basis
        parts = spans(v.shape[1], 32)
        sizes = [basis.imbalance(v[:, some], self.points[points[some]], rows) for some in parts]
        return np.concatenate(sizes)

    def keep_upper(self, points: Array, imbalance: Array, upper: Array) -> None:
        """Take bounds on U(v). Only overflow, or an indefinite callable, makes one negative."""
        process = self.process
        upper = np.where(upper >= 0, upper, np.inf)
        if process.trend.constant:  # equation (14)
            step = times(imbalance, process.imbalance_cost)
            upper = (upper + times(step, 2 * np.sqrt(upper) + step, MARGIN)) * (1 + 4 * UNIT)
        self._upper[points] = np.fmin(self._upper[points], upper)


def _copied(V: Array, process: Process, points: Array) -> Array:
    """Return a copy that no solver can change. A column that is not finite becomes 0."""
    v = np.array(V, dtype=np.float64, order="C")
    if v.shape != (process.gram.size, len(points)):
        raise ProofError(f"a solver gave vectors of shape {v.shape}")
    v[:, ~np.isfinite(v).all(axis=0)] = 0.0
    return v


def _least_eigenvalue(process: Process) -> float:
    """Bound the eigenvalues of √w K √w + αI from below."""
    if process.gram.definiteness is Definiteness.PROVEN:
        return process.alpha
    magnitude = process.gram.magnitude()
    trace = float(times(process.weights, magnitude, magnitude).sum())
    return max(process.alpha - eigenvalue_allowance(trace, process.alpha, single=False), 0.0)
