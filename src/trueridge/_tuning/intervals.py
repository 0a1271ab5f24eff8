"""A proven interval for the exact model's error on held-out rows, from any coefficients.

The certificate says that the exact model differs from ours by g + c, where g has norm at
most `slope` in the kernel's function space and the constant c is at most `offset`. Let e be
our errors on the held-out rows, and e + d the exact model's, in the weighted inner product:

    ‖e‖ - |⟨u, d⟩|  <=  ‖e + d‖  <=  √(‖e‖² + 2‖e‖·|⟨u, d⟩| + ‖d‖²),    with u = e/‖e‖.

The bounds at the points give ‖d‖. With v = wu, ⟨u, d⟩ is Σvᵢg(zᵢ) + cΣvᵢ, which is at most
slope·√(vᵀKv) + offset·|Σv|. Errors are mostly noise, which K does not amplify, so on m rows
this is about √m times smaller than ‖d‖. It lets a poor candidate be beaten after a rough solve.
"""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import UNIT, Array, spans
from trueridge._backends.precision import Precision
from trueridge._backends.tiled import row_width
from trueridge._certify.problem import MARGIN, UNDERFLOW, Verdict, norm
from trueridge._solve.models import magnitudes
from trueridge._tuning.task import Task
from trueridge.kernels._base import Definiteness, Kernel
from trueridge.kernels._custom import Precomputed


@dataclass(frozen=True)
class Interval:
    """For each column, our weighted sum of squared errors, and bounds on the exact model's."""

    value: Array
    lower: Array
    upper: Array


class HeldOut:
    """The rows `test`, for models with coefficients on the rows `centres` of these weights."""

    def __init__(
        self, task: Task, kernel: Kernel, centres: Array, weights: Array, test: Array
    ) -> None:
        self._task, self._kernel, self._centres, self._test = task, kernel, centres, test
        self._scale = np.sqrt(weights)
        self._given = kernel.definiteness is Definiteness.ASSUMED
        rows = np.concatenate([centres, test]) if self._given else test
        self._operator = task.backend.operator(kernel, task.X, rows)
        copied = 0 if isinstance(kernel, Precomputed) else 8 * len(centres) * row_width(task.X)
        self.nbytes = self._operator.nbytes + copied

    @np.errstate(over="ignore", invalid="ignore")
    def errors(self, targets: Array, coefficients: Array, verdict: Verdict) -> Interval:
        """Enclose the squared errors of the exact models that a verdict is about."""
        task, m = self._task, len(self._test)
        w = task.weights[self._test]
        e = task.y[np.ix_(self._test, targets)] - self._predict(coefficients, verdict.intercept)
        roots = np.sqrt(w)
        size = norm(e, roots)
        v = w[:, None] * (e / np.where(size > 0, size, 1.0))
        reach, pull = self._by_values(v) if self._given else self._by_kernel(v)

        subtraction = UNIT * np.abs(e)
        distance = norm(verdict.bound.at(reach) + subtraction, roots)
        net = np.abs(v.sum(axis=0)) + m * UNIT * np.abs(v).sum(axis=0)
        along = verdict.bound.slope * pull + verdict.bound.offset * net
        # What is not of the form g + c: the rounding of the predictions, and that of v.
        along += norm(verdict.rounding.at(reach) + subtraction, roots) + 4 * UNIT * distance
        along = MARGIN * np.fmin(along, distance) + m * UNDERFLOW

        lower = np.fmax(size / MARGIN - along, 0.0) ** 2 / MARGIN - UNDERFLOW
        upper = MARGIN * (size**2 + 2 * size * along + distance**2) + UNDERFLOW
        return Interval(size**2, np.maximum(lower, 0.0), np.where(np.isnan(upper), np.inf, upper))

    def _predict(self, coefficients: Array, intercept: Array) -> Array:
        task, kernel = self._task, self._kernel
        centres = self._centres if isinstance(kernel, Precomputed) else task.X[self._centres]
        height = max(task.backend.resources.scratch // (32 * task.X.shape[1]), 1)
        parts = (task.X[self._test[rows]] for rows in spans(len(self._test), height))
        sums = [task.backend.evaluate(kernel, Z, centres, coefficients) for Z in parts]
        return np.asarray(np.vstack(sums) + intercept)

    def _by_kernel(self, v: Array) -> tuple[Array, Array]:
        """Return each row's reach, and a bound on √(vᵀKv)."""
        task, m = self._task, len(v)
        product = self._operator.enclose(v, Precision.DOUBLE)
        doubt = product.error + np.abs(product.low) + (m + 2) * UNIT * np.abs(product.high)
        form = np.sum(v * product.high, axis=0) + np.sum(
            np.abs(v) * (doubt + m * UNDERFLOW), axis=0
        )
        reach = magnitudes(self._kernel, task.X, task.backend.resources.piece)[self._test]
        return reach, np.sqrt(form + m * UNDERFLOW)

    def _by_values(self, v: Array) -> tuple[Array, Array]:
        """Likewise where g(z) is linear in k(X, z): the norm of k(X, Z)v stands for √(vᵀKv)."""
        n, m = len(self._centres), len(v)
        reach, image = np.empty(m), np.zeros((n, v.shape[1]))
        for rows in spans(m, self._task.backend.resources.piece // n + 1):
            tests = slice(n + rows.start, n + rows.stop)
            block = self._operator.block(tests, slice(0, n), Precision.DOUBLE).T
            reach[rows] = norm(block, self._scale)
            image += block @ v[rows]
        rounding = (m + 2) * UNIT * (reach @ np.abs(v))
        return reach, norm(np.abs(image) + m * UNDERFLOW, self._scale) + rounding
