"""The posterior of a linear model, which needs only a matrix of features × features."""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array, Rows
from trueridge._products.cpu import Cpu
from trueridge._proof.design import DesignMatrix, InverseRoot
from trueridge._proof.problem import Problem
from trueridge._proof.rounding import Bounds
from trueridge._proof.trend import design_rows
from trueridge._proof.whitening import whitening
from trueridge._solve.settings import Settings
from trueridge._uncertainty.deviations import Deviations

CLOSENESS = 1e-8
"""How far, relatively, the work on the Hessian may leave a deviation from the exact one."""


@dataclass(frozen=True, eq=False)
class LinearPosterior:
    """Its deviations are exact but for rounding, at any number of rows."""

    root: InverseRoot | None
    """None if the columns are so nearly dependent that nothing could be verified."""

    @staticmethod
    def of(X: Rows, problem: Problem, alpha: float, chunk: int) -> "LinearPosterior":
        design = DesignMatrix.of(X, problem.weights, problem.trend.constant, chunk)
        T = whitening(design, design.hessian(0.0), alpha, CLOSENESS)
        return LinearPosterior(None if T is None else InverseRoot.verified(design, alpha, T))

    def deviations(self, Z: Rows, tol: float | None, settings: Settings, cpu: Cpu) -> Deviations:
        count = Z.shape[0]
        if self.root is None:
            unknown = Bounds(np.zeros(count), np.full(count, np.inf))
            return Deviations(unknown, np.zeros(count, dtype=bool))
        close = self.root.most - self.root.least <= (tol or 0.03)
        return Deviations(self.root.row_norms(Z, self.root.alpha), np.full(count, close))

    def variance_gradients(self, Z: Rows, settings: Settings, cpu: Cpu) -> tuple[Array, Array]:
        if (root := self.root) is None:
            raise ValueError("The columns are too nearly dependent for a deviation. Raise alpha.")
        images = design_rows(Z, root.centre, len(root.T)) @ root.T
        gradients = 2 * root.alpha * images @ root.T[: Z.shape[1]].T
        return root.alpha * np.sum(images**2, axis=1), gradients
