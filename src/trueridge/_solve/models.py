"""Fitted models: arrays and a kernel, which predict and bound on any machine."""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array, Rows, dense, spans
from trueridge._backends.cpu import Cpu
from trueridge._backends.operator import Backend
from trueridge._backends.tiled import row_width
from trueridge._certify.certificate import STATUSES, Certificate
from trueridge._certify.problem import Bound, norm
from trueridge._solve.refine import Outcome
from trueridge.kernels import Linear
from trueridge.kernels._base import Definiteness, Kernel
from trueridge.kernels._custom import Precomputed
from trueridge.kernels._distance import RadialKernel


@dataclass(frozen=True, eq=False)
class DualModel:
    """k(z, centres) @ coefficients + intercept. Precomputed centres are indices."""

    kernel: Kernel
    centres: Rows
    weights: Array
    coefficients: Array
    intercept: Array
    bound: Bound

    def predict(self, Z: Rows, backend: Backend) -> Array:
        predictions = np.empty((Z.shape[0], len(self.intercept)))
        height = backend.resources.scratch // (64 * len(self.intercept)) + 1
        for rows in spans(len(predictions), height):
            some = Z if height >= len(predictions) else Z[rows]
            predictions[rows] = backend.evaluate(self.kernel, some, self.centres, self.coefficients)
        predictions += self.intercept
        return predictions

    def error_bound(self, Z: Rows, cpu: Cpu) -> Array:
        if self.kernel.definiteness is not Definiteness.ASSUMED:
            return self.bound.at(magnitudes(self.kernel, Z, cpu.resources.piece))
        reach, scale = np.zeros(Z.shape[0]), np.sqrt(self.weights)

        def add(rows: slice, columns: slice, tile: Array) -> None:
            reach[rows] = np.hypot(reach[rows], norm(tile.T, scale[columns]))

        cpu.tiling(self.kernel, Z, self.centres).walk(add)
        return self.bound.at(reach)


@dataclass(frozen=True, eq=False)
class PrimalModel:
    """(z - centre) @ coefficients + intercept."""

    centre: Array
    coefficients: Array
    intercept: Array
    bound: Bound

    @property
    def kernel(self) -> Kernel:
        return Linear()

    def predict(self, Z: Rows, backend: Backend) -> Array:
        if not self.centre.any():
            return np.asarray(Z @ self.coefficients + self.intercept)
        parts = spans(Z.shape[0], backend.resources.piece // Z.shape[1] + 1)
        centred = (dense(Z[rows]) - self.centre for rows in parts)
        return np.vstack([rows @ self.coefficients for rows in centred]) + self.intercept

    def error_bound(self, Z: Rows, cpu: Cpu) -> Array:
        return self.bound.at(magnitudes(self.kernel, Z, cpu.resources.piece))


@dataclass(frozen=True, eq=False)
class Solution:
    """All that a fit gives."""

    model: DualModel | PrimalModel
    dual_coefficients: Array
    """For the rows as given, of shape (rows, targets)."""
    intercept: Array
    """The one that goes with `dual_coefficients`."""
    certificate: Certificate
    iterations: int
    method: str
    """"primal", "direct" or "iterative"."""


def magnitudes(kernel: Kernel, X: Rows, piece: int) -> Array:
    """Return `kernel.magnitude(X)`, a few rows at a time."""
    parts = spans(X.shape[0], piece // row_width(X) + 1)
    return np.concatenate([kernel.magnitude(X[rows]) for rows in parts])


def certificate(
    kernel: Kernel, outcome: Outcome, reach: float, tolerance: Array, reasons: dict[str, Array]
) -> Certificate:
    """Sum up an outcome. `reasons` marks the targets of which nothing can be proven, and why."""
    for marked in reasons.values():
        outcome.bound.slope[marked] = np.inf
    bound = outcome.bound.at(reach)
    reason = next((text for text, marked in reasons.items() if marked.any()), "")
    grades = np.where(bound <= tolerance, 0, np.where(outcome.cut_short, 1, 2))
    if isinstance(kernel, Precomputed):
        scope = "at the training rows"
    elif isinstance(kernel, RadialKernel):
        scope = "everywhere"
    else:
        scope = "wherever k(z, z) is no larger than in the training set"
    status = "uncertifiable" if reason else STATUSES[int(grades.max())]
    return Certificate(status, bound, tolerance, scope, kernel.assumptions, reason)
