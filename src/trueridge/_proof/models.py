"""Certified models: arrays and a kernel, which predict and bound on any machine."""

from dataclasses import dataclass, replace

import numpy as np

from trueridge._arrays import UNDERFLOW, UNIT, Array, Rows, dense, spans
from trueridge._products.cpu import Cpu
from trueridge._products.enclosure import Enclosure
from trueridge._products.interfaces import Device
from trueridge._products.precision import SUM_ROUNDINGS
from trueridge._proof.basis import Covariates
from trueridge._proof.certificate import Certificate
from trueridge._proof.problem import ProofError
from trueridge._proof.rounding import MARGIN, norm, times
from trueridge._proof.trend import design_rows
from trueridge.kernels import Linear
from trueridge.kernels._base import Definiteness, Kernel
from trueridge.kernels._gram import Gram

PREDICT_ERROR = (SUM_ROUNDINGS + 3) * UNIT
"""Covers the sum, its rounding to one double, and the addition of the intercept."""

SAMPLED_ROWS = 4
"""So many rows of each product are computed again in plain NumPy."""

CHECKED_BATCH = 1024
"""In a batch of so many predictions or more, one is computed again in plain NumPy."""


@dataclass(frozen=True)
class Bound:
    """Equation (5): |prediction(z) - exact(z)| <= feature_norm(z)·slope + offset, by target."""

    slope: Array
    offset: Array

    @staticmethod
    def of(slope: Array, offset: Array) -> "Bound":
        """Add the margin. A NaN, which only overflow can make, proves nothing."""
        return Bound(*(np.fmin(times(x, MARGIN), np.inf) for x in (slope, offset)))

    def at(self, feature_norm: Array | float, excess_leverage: Array | float = 1.0) -> Array:
        """Return the bounds, with a last axis of targets."""
        with np.errstate(over="ignore"):
            bounds = np.multiply.outer(feature_norm + UNDERFLOW, self.slope)
            bounds = bounds + np.multiply.outer(excess_leverage, self.offset)
        # A bound exceeds the rounding of its prediction, which past this may have overflowed.
        return np.where(bounds < 1e290, bounds, np.inf)


def prediction_rounding(gram: Gram, weights: Array, a: Array, intercept: Array) -> Bound:
    """Equation (8): bound the rounding in k(z, centres) @ a + intercept."""
    if gram.definiteness is Definiteness.ASSUMED:
        slope = times(PREDICT_ERROR, norm(a, 1 / np.sqrt(weights)))
    else:
        relative = gram.kernel.block_error(gram.centres, gram.centres.shape[1]) + PREDICT_ERROR
        slope = times(relative, gram.magnitude() @ np.abs(a) + len(a) * UNDERFLOW)
    return Bound.of(slope, 2 * UNIT * np.abs(intercept) + len(a) * UNDERFLOW)


def feature_norm(kernel: Kernel, centres: Rows, weights: Array, Z: Rows, cpu: Cpu) -> Array:
    """Return √k(z, z), or the weighted norm of k(centres, z) for a kernel known by its values."""
    if kernel.definiteness is not Definiteness.ASSUMED:
        return Gram(kernel, Z).magnitude()
    norms = np.zeros(Z.shape[0])
    scale = np.sqrt(weights)

    def add(rows: slice, columns: slice, tile: Array) -> None:
        norms[rows] = np.hypot(norms[rows], norm(tile.T, scale[columns]))

    cpu.cross_tiling(kernel, Z, centres).walk(add)
    return norms


def sum_rounding(kernel: Kernel, centres: Rows, a: Array, b: Array, Z: Rows, cpu: Cpu) -> Array:
    """Bound the rounding in k(Z, centres) @ a + b, point by point."""
    weights = np.ones(len(a))
    bound = prediction_rounding(Gram(kernel, centres), weights, a, b)
    exact = ~a.any(axis=0) & (b == 0)
    return np.where(exact, 0.0, bound.at(feature_norm(kernel, centres, weights, Z, cpu)))


def spot_check(gram: Gram, Z: Rows, V: Array, found: Array, error: Array, cpu: Cpu) -> None:
    """Raise an error if k(Z, centres) @ V, in plain NumPy, is not within `error` of `found`.

    Generated code on a processor or a GPU that nobody has tested is then caught, not believed.
    """
    plain = cpu.cross_tiling(gram.kernel, Z, gram.centres).sums(V)[0]
    if np.any(np.abs(plain - found) > error) or (np.isfinite(plain) > np.isfinite(found)).any():
        raise ProofError("a fast product with the kernel matrix disagrees with plain NumPy's")


def confirmed(gram: Gram, V: Array, Kv: Enclosure, rng: np.random.Generator, cpu: Cpu) -> Enclosure:
    """Return a product with K, once some of its rows have passed `spot_check`."""
    if gram.definiteness is Definiteness.PROVEN:  # other kernels are always in plain NumPy
        rows = rng.integers(gram.size, size=SAMPLED_ROWS)
        plain = prediction_rounding(gram, np.ones(gram.size), V, np.zeros(V.shape[1]))
        error = Kv.error[rows] + plain.at(gram.magnitude()[rows])
        spot_check(gram, gram.centres[rows], V, Kv.high[rows] + Kv.low[rows], error, cpu)
    return Kv


@dataclass(frozen=True, eq=False)
class DualModel:
    """k(z, centres) @ coefficients + the trend. A precomputed kernel's centres are row numbers."""

    kernel: Kernel
    centres: Rows
    weights: Array
    coefficients: Array
    intercept: Array
    bound: Bound
    allowance: Array | float = 0.0
    """For each target, the part of the bound's offset that `predict` may spend on the far field."""
    covariates: Covariates | None = None

    def predict(self, Z: Rows, device: Device) -> Array:
        kernel = self.kernel
        a = self.coefficients
        sums = np.empty((Z.shape[0], a.shape[1]))
        height = device.resources.scratch // (64 * a.shape[1]) + 1
        for rows in spans(len(sums), height):
            some = Z if height >= len(sums) else Z[rows]
            sums[rows] = device.evaluate(kernel, some, self.centres, a, self.allowance)
        if len(sums) >= CHECKED_BATCH and kernel.definiteness is Definiteness.PROVEN:
            cpu = Cpu(device.resources, device.pool)
            last = Z[-1:]
            error = 2 * self.rounding_bound(last, cpu)
            spot_check(Gram(kernel, self.centres), last, a, sums[-1:], error, cpu)
        sums += self.intercept + (self.covariates.predict(Z) if self.covariates else 0.0)
        return sums

    def error_bound(self, Z: Rows, cpu: Cpu) -> Array:
        norms = feature_norm(self.kernel, self.centres, self.weights, Z, cpu)
        return self.bound.at(norms, self.covariates.excess_leverage(Z) if self.covariates else 1.0)

    def rounding_bound(self, Z: Rows, cpu: Cpu) -> Array:
        """Bound the distance from `predict`, in any batch, to this model's own real values."""
        if self.covariates:  # their rounding is known only as a part of the whole bound
            return self.error_bound(Z, cpu)
        sums = sum_rounding(self.kernel, self.centres, self.coefficients, self.intercept, Z, cpu)
        return sums + MARGIN * self.allowance


def raised(
    model: DualModel, certificate: Certificate, level: Array
) -> tuple[DualModel, Certificate]:
    """Add a known mean to each target. Its two additions round, which the bounds take in."""
    rounding = times(3 * UNIT, np.abs(level) + np.abs(model.intercept))
    bound = Bound.of(model.bound.slope, model.bound.offset + rounding)
    largest = times(certificate.bound + rounding, MARGIN**2)
    missed = certificate.status == "certified" and np.any(largest > certificate.tolerance)
    status = "precision_floor" if missed else certificate.status
    model = replace(model, intercept=model.intercept + level, bound=bound)
    return model, replace(certificate, status=status, bound=largest)


@dataclass(frozen=True, eq=False)
class PrimalModel:
    """(z - centre) @ coefficients + intercept."""

    centre: Array
    coefficients: Array
    intercept: Array
    bound: Bound
    whitening: Array | None = None
    """The T of equation (12), if the bound needs one. It may have a row for the intercept."""

    @property
    def kernel(self) -> Kernel:
        return Linear()

    def predict(self, Z: Rows, device: Device) -> Array:
        if not self.centre.any():
            return np.asarray(Z @ self.coefficients + self.intercept)
        parts = spans(Z.shape[0], device.resources.chunk // Z.shape[1] + 1)
        centred = (dense(Z[rows]) - self.centre for rows in parts)
        return np.vstack([rows @ self.coefficients for rows in centred]) + self.intercept

    @np.errstate(over="ignore", invalid="ignore")
    def error_bound(self, Z: Rows, cpu: Cpu) -> Array:
        if (T := self.whitening) is None:
            return self.bound.at(Gram(self.kernel, Z).magnitude())
        parts = spans(Z.shape[0], cpu.resources.chunk // Z.shape[1] + 1)
        norms = [norm((design_rows(Z[rows], self.centre, len(T)) @ T).T) for rows in parts]
        return self.bound.at(np.concatenate(norms))

    rounding_bound = error_bound  # most of this model's bound is rounding anyway
