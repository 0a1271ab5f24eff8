"""Finds the vectors v from which the checker bounds a Gaussian process's deviation."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from trueridge._arrays import Array, Rows, spans
from trueridge._factors.dense import DenseFactor
from trueridge._factors.detrended import Detrended
from trueridge._factors.growing import GrowingCholesky
from trueridge._factors.interface import Factor
from trueridge._products.cpu import Cpu
from trueridge._products.precision import Precision, Storage
from trueridge._proof.factorised import FactorisedProcess
from trueridge._proof.problem import Problem
from trueridge._proof.rounding import Bounds
from trueridge._proof.trend import Trend
from trueridge._proof.variance import Process, VarianceChecker
from trueridge._solve.iterative import IterativeSolver
from trueridge._solve.plan import GROUP, Planner, vector_bytes
from trueridge._solve.settings import Settings
from trueridge._uncertainty.greedy import GreedySearch
from trueridge._uncertainty.joint import Predictors
from trueridge._uncertainty.low_rank import SHARED_PASS, LowRank
from trueridge.kernels._base import Definiteness

FACTORISED_ROWS = 5000
"""Up to so many rows, one factorisation gives every variance exactly."""

ROUNDING = 1e-8
"""What rounding may then add to a deviation, relative to √k(z, z), before it is worth avoiding."""

PILOTS = 8
"""So many points are searched first, to learn how many rows the others will need."""

GREEDY_COST = 3000
"""A greedy search that ends with m rows takes as long as about this many times m² operations."""

FAINT = 0.5
"""Below this fraction of the noise, a variance that a search has bounded may be far too large."""

TIGHTENING = 2e12
"""So many operations at most go to lowering such bounds, through a low-rank factor."""

ROUNDS = 8
"""The most times that an iterative solve is checked and taken further."""

NOISE_SHARE = 0.03
"""An unproven fit leaves residuals of this fraction of the deviation of the noise."""

JOINT_TOL = 0.01
"""The `tol` to which an iterative solve finds the predictor of each point."""


@dataclass(frozen=True)
class Deviations:
    """Bounds on the deviation at some points, for an amplitude of 1."""

    bounds: Bounds
    close: Array
    """For each point, whether the bounds are as close as was asked."""


@dataclass(frozen=True)
class Unproven:
    """A fit that no checker has seen."""

    coefficients: Array
    trend: Array
    """The coefficients of the process's basis."""
    close: bool
    """Whether the solver reached its goal."""


class Posterior(Protocol):
    """A process, and the work on it that serves all points. It holds only arrays."""

    def deviations(self, Z: Rows, tol: float | None, settings: Settings, cpu: Cpu) -> Deviations:
        """Bring the two bounds within `tol` of each other. With None, only the upper matters."""

    def variance_gradients(self, Z: Rows, settings: Settings, cpu: Cpu) -> tuple[Array, Array]:
        """Return the variance at each point, and its derivative by each column."""


class KernelPosterior:
    """The posterior of any kernel, from its training rows."""

    def __init__(self, process: Process, noise: float, most_factorised: int) -> None:
        """`noise` is the variance of a typical observation."""
        self.process = process
        self._noise = noise
        self._most_factorised = most_factorised
        self._factor: Factor | None = None
        self._proven: FactorisedProcess | None = None
        self._kept_low_rank: LowRank | None = None
        self._tried_low_rank = False

    def deviations(self, Z: Rows, tol: float | None, settings: Settings, cpu: Cpu) -> Deviations:
        checker = VarianceChecker(self.process, Z)
        if tol is None:
            close = self.bound_above(checker, cpu)
        else:
            close = self.bound(checker, tol, settings, cpu)
        return Deviations(checker.deviations(), close)

    def variance_gradients(self, Z: Rows, settings: Settings, cpu: Cpu) -> tuple[Array, Array]:
        variances = np.empty(Z.shape[0])
        gradients = np.empty(Z.shape)
        for some in spans(Z.shape[0], min(_affordable(self.process.gram.size, cpu), 512)):
            checker = VarianceChecker(self.process, Z[some])
            gradients[some] = self.predictors(checker, settings, cpu).variance_gradients(cpu)
            variances[some] = checker.variances().upper
        return variances, gradients

    def predictors(self, checker: VarianceChecker, settings: Settings, cpu: Cpu) -> Predictors:
        """Find a vector over all the rows for each point of a new checker, and have it checked."""
        V = np.empty((self.process.gram.size, len(checker.prior)))
        if factor := self._factorised(cpu):
            self._solve_directly(factor, checker, cpu, both=False, kept=V)
            return Predictors(checker, V, np.ones(V.shape[1], dtype=bool))
        self._iterate(checker, JOINT_TOL, settings, cpu, kept=V)
        return Predictors(checker, V, self._within(checker, JOINT_TOL))

    def bound_above(self, checker: VarianceChecker, cpu: Cpu) -> Array:
        """Give every point an upper bound. Tell for each whether that is thought to be close."""
        if factor := self._factorised(cpu):
            self._solve_directly(factor, checker, cpu, both=False)
            return np.ones(len(checker.prior), dtype=bool)
        search = GreedySearch(checker, self._noise, cpu)
        points = np.arange(len(checker.prior))
        pilots, rest = np.split(np.random.default_rng(0).permutation(points), [PILOTS])
        search.run(pilots)
        pairs = self.process.gram.size**2
        saving = len(rest) * (GREEDY_COST * np.mean(search.rows_used[pilots] ** 2) - pairs)
        shared = LowRank.of(self.process, saving / 2, cpu) if saving > 0 else None
        if shared and shared.matches(checker, self._noise, pilots, cpu):
            rest = shared.bound(checker, self._noise, rest, cpu)
        if len(rest):
            search.run(rest)
        searched = np.append(pilots, rest)
        loose = searched[checker.variances().upper[searched] < FAINT * self._noise]
        if 0 < len(loose) * pairs <= TIGHTENING and (shared := shared or self._low_rank(cpu)):
            shared.bound(checker, np.inf, loose, cpu)
        return ~search.unsettled

    def _low_rank(self, cpu: Cpu) -> LowRank | None:
        if not self._tried_low_rank:
            self._kept_low_rank = LowRank.of(self.process, TIGHTENING / 10, cpu)
            self._tried_low_rank = True
        return self._kept_low_rank

    def bound(self, checker: VarianceChecker, tol: float, settings: Settings, cpu: Cpu) -> Array:
        """Give every point both bounds. Tell for each whether they are within `tol`."""
        if factor := self._factorised(cpu):
            self._solve_directly(factor, checker, cpu, both=True)
        else:
            self.bound_above(checker, cpu)
            self._iterate(checker, tol, settings, cpu)
        return self._within(checker, tol)

    def _within(self, checker: VarianceChecker, tol: float) -> Array:
        lower, upper = checker.deviations()
        noise = self._noise * checker.noise_share
        return np.asarray(upper - lower <= tol * np.sqrt(lower**2 + noise))

    def _factorised(self, cpu: Cpu) -> Factor | None:
        gram = self.process.gram
        # A callable is slow, so its values are kept too.
        n = gram.size
        stores = gram.definiteness is Definiteness.ASSUMED
        needed = (4 + 8 * stores) * n * (n + 128) + cpu.resources.memory / 4 + 4 * gram.nbytes
        if n > self._most_factorised or not cpu.resources.fits(needed):
            return None
        if self._factor is None and cpu.resources.fits(needed + 4 * n**2):
            self._proven = FactorisedProcess.of(self.process, cpu)
            self._factor = DenseFactor(self._proven.lower) if self._proven else None
        if self._factor is None:  # this one is half as large, and copes with a tiny alpha
            if stores:
                self.process = replace(self.process, gram=(gram := cpu.store(gram, Storage.DOUBLE)))
            factor = GrowingCholesky()
            noise = self.process.alpha / self.process.weights
            block = cpu.product(gram, Storage.DOUBLE.precision).block
            for rows in spans(n, 128):
                factor.extend(block(rows, slice(0, rows.stop)), noise[rows])
            self._factor = factor
        return self._factor

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def _solve_directly(
        self,
        factor: Factor,
        checker: VarianceChecker,
        cpu: Cpu,
        *,
        both: bool,
        kept: Array | None = None,
    ) -> None:
        """The quicker checks serve for an upper bound alone, if their rounding is small.

        The vectors are written to `kept`, if that is given.
        """
        gram = self.process.gram
        points = np.arange(len(checker.prior))
        width = min(_affordable(gram.size, cpu), 512)
        quick = checker.quick and not both
        if self._proven and quick and kept is None:
            errors = np.empty(len(points))
            for some in spans(len(points), width):
                errors[some] = self._proven.check_above(checker, points[some], ROUNDING, cpu)
            points = points[~(errors <= 2 * _allowance(checker.prior, checker.variances().upper))]
        if not len(points):
            return
        detrended = Detrended(factor, self.process.basis.H)
        for some in spans(len(points), width):
            own = points[some]
            prior = checker.prior[own]
            best = detrended.krige(checker.kernel_columns(own, cpu)[0], checker.basis_columns(own))
            if kept is not None:
                kept[:, own] = best.vectors
            allowance = _allowance(prior, prior - best.explained)
            rough = np.ones(len(own), dtype=bool)
            if quick and len(own) >= SHARED_PASS:
                rough = ~(checker.check_above(own, best.vectors, cpu) <= allowance)
            if rough.any():
                checker.check(own[rough], best.vectors[:, rough], allowance[rough], cpu)

    def _solver(
        self, columns: int, trend: Trend, settings: Settings, cpu: Cpu
    ) -> tuple[IterativeSolver, Problem]:
        """Return a solver for so many columns, and a problem with the shape of one group."""
        gram = self.process.gram
        width = min(columns, GROUP, _affordable(gram.size, cpu))
        alpha = np.full(width, self.process.alpha)
        problem = Problem(np.empty((gram.size, width)), self.process.weights, alpha, trend)
        planner = Planner(gram, cpu.capabilities(gram), cpu.resources)
        solver = IterativeSolver(
            lambda way: cpu.store(gram, way) if way else gram, problem, planner, cpu, settings
        )
        return solver, problem

    def fit(self, Y: Array, settings: Settings, cpu: Cpu, *, trend: bool = True) -> Unproven:
        """Solve for other targets, with or without the trend, to well within their noise."""
        process = self.process
        gram = process.gram
        basis = process.basis if trend else replace(process, trend=Trend(False)).basis
        product = cpu.product(gram, Precision.DOUBLE)

        def residual(a: Array, Y: Array) -> tuple[Array, Array]:
            rest = Y - product.apply(a) - process.alpha * a / process.weights[:, None]
            beta = basis.regress(rest)
            return rest - basis.H @ beta, beta

        if factor := self._factorised(cpu):
            a = Detrended(factor, basis.H).solve(Y)
            return Unproven(a, residual(a, Y)[1], close=True)
        solver, problem = self._solver(Y.shape[1], basis.trend, settings, cpu)
        a = np.zeros(Y.shape)
        beta = np.zeros((basis.trend.terms, Y.shape[1]))
        close = True
        for some in spans(Y.shape[1], solver.plan.group):
            r = Y[:, some]
            goal = np.full(r.shape[1], NOISE_SHARE * np.sqrt(process.alpha * gram.size))
            for _ in range(ROUNDS):
                before = problem.norm(r)
                a[:, some] += solver.solve(r, problem.alpha[: len(goal)], goal)
                r, beta[:, some] = residual(a[:, some], Y[:, some])
                left = problem.norm(r) > goal
                stalled = np.all((problem.norm(r) > before / 2)[left])
                if not left.any() or solver.exhausted or (stalled and not solver.strengthen()):
                    break
            close &= not left.any()
            solver.reset()
        return Unproven(a, beta, close)

    def _iterate(
        self,
        checker: VarianceChecker,
        tol: float,
        settings: Settings,
        cpu: Cpu,
        kept: Array | None = None,
    ) -> None:
        """Solve Av = k by conjugate gradients, for a group of points at a time."""
        (unmet,) = np.nonzero(~self._within(checker, tol))
        if not len(unmet):
            return
        weights = self.process.weights
        solver, problem = self._solver(len(unmet), self.process.trend, settings, cpu)
        alpha = problem.alpha
        # The solver keeps Hᵀv as it is, so v begins as the least vector for which that is h(z).
        basis = self.process.basis
        weighted = weights[:, None] * basis.H
        start = np.linalg.solve(basis.H.T @ weighted, weighted.T).T
        for some in spans(len(unmet), solver.plan.group):
            points = unmet[some]
            V = start @ checker.basis_columns(points)
            residual = checker.check(points, V, np.inf, cpu)
            gap = self._allowed_gap(checker, tol)[points]
            for _ in range(ROUNDS):
                goal = np.sqrt(gap * self.process.alpha)  # by equation (13)
                V += solver.solve(residual, alpha[: len(points)], goal)
                before = problem.norm(residual)
                allowance = np.fmin(gap, goal * np.abs(V).sum(axis=0) / np.sqrt(weights.sum())) / 16
                residual = checker.check(points, V, allowance, cpu)
                if kept is not None:
                    kept[:, points] = V
                left = ~self._within(checker, tol)[points]
                stalled = np.all((problem.norm(residual) > before / 2)[left])
                if not left.any() or solver.exhausted or (stalled and not solver.strengthen()):
                    break
                points = points[left]
                V = V[:, left]
                residual = residual[:, left]
                gap = np.fmin(gap[left], self._allowed_gap(checker, tol)[points]) / 4
            solver.reset()

    def _allowed_gap(self, checker: VarianceChecker, tol: float) -> Array:
        """Return how far below its upper bound a variance's lower bound may be."""
        _, upper = checker.deviations()
        distance = tol / (1 + tol) * np.sqrt(upper**2 + self._noise * checker.noise_share)
        return np.asarray(distance * np.maximum(2 * upper - distance, distance))


def _allowance(prior: Array, variance: Array) -> Array:
    """Return the error in a variance that raises its root by half of `ROUNDING`·√prior."""
    return np.asarray(ROUNDING * np.sqrt(np.abs(prior)) * np.sqrt(np.abs(variance)))


def _affordable(rows: int, cpu: Cpu) -> int:
    """Return how many points can be solved and checked together in a quarter of the budget."""
    return max(int(cpu.resources.memory / (4 * vector_bytes(rows, 1))), 1)
