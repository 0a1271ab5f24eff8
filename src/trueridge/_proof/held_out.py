"""A proven interval for the exact model's error on held-out rows, from any coefficients.

The certificate says that the exact model differs from ours by g + c, where g has norm at
most `slope` in the kernel's function space and the constant c is at most `offset`, once both are
divided by the checker's `overlap`. Let e be our errors on the held-out rows, and e + d the exact
model's, in the weighted inner product:

    ‖e‖ - |⟨u, d⟩|  <=  ‖e + d‖  <=  √(‖e‖² + 2‖e‖·|⟨u, d⟩| + ‖d‖²),    with u = e/‖e‖.

The bounds at the points give ‖d‖. With v = wu, ⟨u, d⟩ is Σvᵢg(zᵢ) + cΣvᵢ, which is at most
slope·√(vᵀKv) + offset·|Σv|. Errors are mostly noise, which K does not amplify, so on m rows
this is about √m times smaller than ‖d‖. It lets a poor candidate be beaten after a rough solve.
"""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import UNDERFLOW, UNIT, Array, spans
from trueridge._products.cpu import Cpu
from trueridge._products.interfaces import Device
from trueridge._proof.checker import Verdict
from trueridge._proof.dual import DualChecker
from trueridge._proof.models import confirmed
from trueridge._proof.problem import ProofError
from trueridge._proof.rounding import MARGIN, Bounds, norm, times
from trueridge.kernels._gram import Gram


@dataclass(frozen=True)
class Interval:
    """For each column, our weighted sum of squared errors, and bounds on the exact model's."""

    value: Array
    lower: Array
    upper: Array


def over_folds(folds: list[Array], weight: float) -> Interval:
    """Turn each fold's three rows of an `Interval` into one for the mean over all their rows."""
    value, lower, upper = np.sum(folds, axis=0) / weight
    return Interval(value, lower / MARGIN - UNDERFLOW, upper * MARGIN + UNDERFLOW)


def over_targets(lower: Array, upper: Array, shift: float) -> Bounds:
    """Bound the mean of each row of enclosed errors, plus a shift that is not negative."""
    rounding = 2 * (lower.shape[1] + 1) * UNIT
    return Bounds(
        (lower.mean(axis=1) + shift) * (1 - rounding), (upper.mean(axis=1) + shift) * (1 + rounding)
    )


class HeldOut:
    """Some rows of a larger matrix, on which the models of one checker are scored."""

    def __init__(
        self, checker: DualChecker, whole: Gram, rows: Array, weights: Array, device: Device
    ) -> None:
        """`weights` are those of the held-out `rows`."""
        if checker.problem.trend.columns:
            raise ProofError("held-out errors were asked for beside covariates")
        self._trained = checker.gram
        self._overlap = checker.overlap
        self._scale = np.sqrt(checker.problem.weights)
        self._X = whole.queries()
        self._rows = rows
        self._weights = weights
        self._device = device
        self._by_values = checker.assumption is not None
        self.gram = whole.take(rows)
        self._encloser = device.encloser(self.gram)
        self._random = np.random.default_rng(0)
        self._cpu = Cpu(device.resources, device.pool)

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def errors(self, y: Array, coefficients: Array, verdict: Verdict) -> Interval:
        """Enclose the squared errors of the exact models that a verdict is about."""
        m = len(y)
        roots = np.sqrt(self._weights)
        e = y - (self._predict(coefficients) + verdict.trend[-1])
        size = norm(e, roots)
        v = roots[:, None] * (roots[:, None] * e / np.where(size > 0, size, 1.0))
        norms, image = self._image_by_values(v) if self._by_values else self._image(v)

        subtraction = times(UNIT, np.abs(e))
        distance = norm(verdict.bound.at(norms) + subtraction, roots)
        net = np.abs(v.sum(axis=0)) + times(m * UNIT, np.abs(v).sum(axis=0))
        along = times(verdict.bound.slope, image) + times(verdict.bound.offset, net)
        along /= self._overlap
        # What is not of the form g + c is the rounding of the predictions, and that of v.
        along += norm(verdict.rounding.at(norms) + subtraction, roots)
        along += times(6 * UNIT + m * UNDERFLOW / np.fmin(size, roots.min()), distance)
        along = MARGIN * np.fmin(along, distance)

        lower = np.fmax(size / MARGIN - along, 0.0) ** 2 / MARGIN - UNDERFLOW
        upper = MARGIN * (size**2 + 2 * size * along + distance**2) + UNDERFLOW
        return Interval(size**2, np.maximum(lower, 0.0), np.fmin(upper, np.inf))

    def _predict(self, a: Array) -> Array:
        device = self._device
        trained = self._trained
        width = self._X.shape[1]
        parts = spans(len(self._rows), max(device.resources.scratch // (32 * width), 1))
        queries = (self._X[self._rows[part]] for part in parts)
        return np.vstack([device.evaluate(trained.kernel, Z, trained.centres, a) for Z in queries])

    def _image(self, v: Array) -> tuple[Array, Array]:
        """Return each row's feature norm, and a bound on √(vᵀKv)."""
        product = self._encloser.enclose(v.copy(), np.inf)
        m = len(v)
        product = confirmed(self.gram, v, product, self._random, self._cpu)
        error = product.error + np.abs(product.low) + times((m + 2) * UNIT, np.abs(product.high))
        form = np.sum(v * product.high, axis=0) + times(np.abs(v), error).sum(axis=0)
        return self.gram.magnitude(), np.sqrt(form)

    def _image_by_values(self, v: Array) -> tuple[Array, Array]:
        """Likewise where g(z) is linear in k(X, z): the norm of k(X, Z)v stands for √(vᵀKv)."""
        trained = self._trained
        m = len(v)
        norms = np.empty(m)
        image = np.zeros((trained.size, v.shape[1]))
        for part in spans(m, self._device.resources.chunk // self._X.shape[0] + 1):
            block = trained.kernel.block(self._X[self._rows[part]], trained.centres).T
            norms[part] = norm(block, self._scale)
            image += block @ v[part]
        rounding = times((m + 2) * UNIT, norms @ np.abs(v) + m * UNDERFLOW)
        return norms, norm(np.abs(image) + m * UNDERFLOW, self._scale) + rounding
