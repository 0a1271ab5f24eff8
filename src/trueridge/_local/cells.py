"""The certified fit to one cell, and its predictions for rows that it leaves out."""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array
from trueridge._factors.dense import DenseFactor
from trueridge._factors.detrended import Detrended, members
from trueridge._held_out.predictions import detrended_factor
from trueridge._local.rows import Shares
from trueridge._products.cpu import Cpu
from trueridge._proof.cells import cell_bound
from trueridge._proof.dual import DualChecker
from trueridge._proof.models import DualModel
from trueridge._proof.problem import Problem
from trueridge._solve.refine import Refinement, Start
from trueridge._solve.settings import Keeper, ignore
from trueridge._solve.solver import Factorisation
from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool
from trueridge.kernels._base import Kernel
from trueridge.kernels._gram import Gram


def serial() -> Cpu:
    """Return what a cell is computed on, so that it rounds alike on any threads or workers."""
    return Cpu(Resources(1, 2**28), WorkerPool(1))


@dataclass(frozen=True, eq=False)
class CellFit:
    """Arrays have a last axis of targets."""

    coefficients: Array
    intercept: Array
    bound: Array
    energy: Array
    """At least √(yᵀa), for the exact coefficients a."""
    residuals: Array
    """For each share, in the fit without its unit. NaN if that unit is the whole cell."""


@dataclass(frozen=True, eq=False)
class Cell:
    """A job that holds all that it needs. Its shares number the rows from 0."""

    kernel: Kernel
    points: Array
    problem: Problem
    shares: Shares
    aim: Array

    def __call__(self) -> CellFit:
        problem = self.problem
        cpu = serial()
        gram = Gram.of(self.kernel, self.points)
        alpha = float(problem.alpha[0])
        P = detrended_factor(cpu.matrix(gram), gram, problem, alpha, DenseFactor.to_invert)
        if P is None:
            raise ValueError(
                "Some weights are so much larger than the rest that a cell cannot be solved. Cap "
                'them, or use method="exact".'
            )
        checker = DualChecker(gram, problem, np.arange(gram.size), cpu)
        y = checker.problem.y
        start = Start(np.arange(y.shape[1]), np.zeros(y.shape), y)
        Refinement(checker, self.aim).run(_CellSolver(P), start)
        model, certificate = checker.certify(1.0)
        assert isinstance(model, DualModel)
        bound = cell_bound(checker, model, certificate)
        residuals = self._left_out(P, model.coefficients)
        return CellFit(model.coefficients, model.intercept, bound, checker.energy.upper, residuals)

    def _left_out(self, P: Detrended, a: Array) -> Array:
        """Solve (I - S)r = e within each unit, for the smoother S and the fit's residuals e.

        On the distinct rows, I - S is NP, where N holds the noise α/w. A share has the fraction f
        of its row's weight, so among shares it is I - F + NPF.
        """
        shares = self.shares
        row = shares.row
        noise = (self.problem.alpha[0] / self.problem.weights)[row]
        f = shares.weights / self.problem.weights[row]
        e = shares.y - self.problem.y[row] + noise[:, None] * a[row]
        if np.all(shares.unit == shares.unit[0]):
            return np.full(e.shape, np.nan)
        residuals = e / (1 - f + noise * P.inverse_diagonal()[row] * f)[:, None]
        _, units, counts = np.unique(shares.unit, return_inverse=True, return_counts=True)
        (several,) = np.nonzero(counts[units] > 1)
        for some in members(units[several]) if len(several) else ():
            own = several[some]
            block = noise[own, None] * P.inverse_block(row[own]) * f[own] + np.diag(1 - f[own])
            residuals[own] = np.linalg.solve(block, e[own])
        return np.asarray(residuals)


@dataclass(frozen=True)
class _CellSolver(Factorisation):
    P: Detrended

    def solve(self, B: Array, alpha: Array, goal: Array, keep: Keeper = ignore) -> Array:
        return self.P.solve(B)


def cell_bytes(rows: int, features: int, targets: int) -> int:
    """Estimate the memory that one cell takes while it is fitted."""
    return 8 * rows * (4 * rows + 8 * features + 40 * targets)
