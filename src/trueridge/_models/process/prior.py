"""A Gaussian process before any data, and what it shares with one that has seen some."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trueridge._arrays import Array
from trueridge._products.devices import Machine
from trueridge._proof.amplitude import with_noise
from trueridge._system.resources import Resources
from trueridge._uncertainty.draws import dense_draws, prior_draws
from trueridge._uncertainty.waves import Random, has_waves
from trueridge._warnings import warn
from trueridge.kernels import Linear
from trueridge.kernels._base import Kernel
from trueridge.kernels._composed import OnColumns
from trueridge.kernels._foreign import ForeignKernel
from trueridge.kernels._white import without_white

DENSE_POINTS = 5000
"""Up to so many points, samples may come from the covariance matrix."""


class ApproximationWarning(UserWarning):
    """A likelihood or a sample is approximate, and has no bound on its error."""


@dataclass(frozen=True, eq=False)
class Covariance:
    """A kernel with its white noise, and the columns that it sees: all, or those not covariates."""

    own: Kernel
    columns: tuple[int, ...] | None = None

    @property
    def objects(self) -> Array | None:
        """What the rows stand for, if the kernel takes objects."""
        return self.own.objects if isinstance(self.own, ForeignKernel) else None

    @cached_property
    def whole(self) -> Kernel:
        """The kernel on rows that have all their columns."""
        if isinstance(self.own, ForeignKernel):
            return replace(self.own, columns=self.columns)
        return self.own if self.columns is None else OnColumns(self.own, self.columns)

    @cached_property
    def signal(self) -> Kernel:
        """That kernel without its white terms."""
        signal = without_white(self.whole) or self.whole
        # A bare linear kernel would be solved for its weights, which gives no joint posterior.
        return 1.0 * signal if isinstance(signal, Linear) else signal


class Distribution(ABC):
    """A Gaussian process with a column for each target. White noise is part of its spread."""

    covariance: Covariance
    scale: Array
    """Each target's unit. The targets have one covariance, but for the square of this."""

    @abstractmethod
    def outputs(self, Z: Array, machine: Machine) -> Array:
        """Return the mean, of shape (rows, targets)."""

    @abstractmethod
    def _signal_deviations(self, Z: Array, machine: Machine) -> Array:
        """Return a deviation for each row, without white noise and for a scale of 1."""

    @abstractmethod
    def _signal_covariance(self, Z: Array, machine: Machine) -> Array:
        """Return the covariance of the rows, likewise."""

    @abstractmethod
    def _approximate_signal(self, Z: Array, count: int, random: Random, machine: Machine) -> Array:
        """Return draws about 0, likewise, without a covariance matrix."""

    def _covariance_bytes(self, points: int) -> float:
        return 8.0 * points**2 * (len(self.scale) + 2)

    def _suits_covariance(self, points: int, draws: int, resources: Resources) -> bool:
        # Nothing is known of how well other kernels can be drawn without it.
        few = points <= DENSE_POINTS * (1 if has_waves(self.covariance.signal) else 3)
        return few and resources.fits(self._covariance_bytes(points))

    def deviations(self, Z: Array, machine: Machine, noise: Array | float = 0.0) -> Array:
        """Return deviations of shape (rows, targets), with any further variance of noise."""
        noise = noise + self.covariance.whole.white_noise(Z)
        return with_noise(self._signal_deviations(Z, machine), noise, self.scale)

    def covariances(self, Z: Array, machine: Machine) -> Array:
        """Return an array of shape (rows, rows, targets)."""
        advice = ", or use sample_y or predict_average, which need no such matrix"
        purpose = f"The covariance of {len(Z):,} points"
        machine.resources.require(self._covariance_bytes(len(Z)), purpose, advice)
        return np.multiply.outer(self._unit_covariance(Z, machine), self.scale**2)

    def _unit_covariance(self, Z: Array, machine: Machine) -> Array:
        matrix = self._signal_covariance(Z, machine)
        matrix.flat[:: len(Z) + 1] += self.covariance.whole.white_noise(Z)
        return matrix

    def samples(self, Z: Array, count: int, random: Random, machine: Machine) -> Array:
        """Return an array of shape (rows, targets, count)."""
        draws = len(self.scale) * count
        machine.resources.require(24.0 * len(Z) * draws, f"Drawing {draws:,} samples")
        if self._suits_covariance(len(Z), draws, machine.resources):
            about_zero = dense_draws(self._unit_covariance(Z, machine), draws, random)
        else:
            warn(
                "These samples are approximate. To need no covariance matrix, the prior is drawn "
                "from a sparse factor or from random waves, and then conditioned on any data.",
                ApproximationWarning,
            )
            about_zero = self._approximate_signal(Z, draws, random, machine)
            white = np.sqrt(self.covariance.whole.white_noise(Z))
            about_zero += white[:, None] * random.standard_normal(about_zero.shape)
        scaled = about_zero.reshape(len(Z), -1, count) * self.scale[:, None]
        return np.asarray(scaled + self.outputs(Z, machine)[:, :, None])


@dataclass(frozen=True, eq=False)
class Prior(Distribution):
    """The process of mean 0."""

    covariance: Covariance
    scale: Array

    def outputs(self, Z: Array, machine: Machine) -> Array:
        return np.zeros((len(Z), len(self.scale)))

    def _signal_deviations(self, Z: Array, machine: Machine) -> Array:
        return np.sqrt(self.covariance.signal.diagonal(Z))

    def _signal_covariance(self, Z: Array, machine: Machine) -> Array:
        with machine.cpu() as cpu:
            return cpu.cross_tiling(self.covariance.signal, Z, Z).filled()

    def _approximate_signal(self, Z: Array, count: int, random: Random, machine: Machine) -> Array:
        with machine.cpu() as cpu:
            return prior_draws(self.covariance.signal, Z, count, random, cpu)
