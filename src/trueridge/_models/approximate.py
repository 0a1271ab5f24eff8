"""The three models that stand in for an exact one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trueridge._approximate.monomials import Truncated
from trueridge._approximate.network import Network
from trueridge._arrays import Array, Rows
from trueridge._models import gradients
from trueridge._models.base import KernelModel
from trueridge._products.devices import Machine
from trueridge._proof.training_bounds import TrainingBounds
from trueridge.kernels import Conjugate
from trueridge.kernels._base import Kernel


@dataclass(frozen=True, eq=False, kw_only=True)
class ApproximateModel(KernelModel):
    """A linear function of some features. `kernel` is that of the exact model."""

    coefficients: Array
    """With a row for each feature, and a column for each target."""
    intercept: Array
    flat: bool
    classes: Array | None = None

    @property
    def targets(self) -> int:
        return len(self.intercept)


@dataclass(frozen=True, eq=False, kw_only=True)
class NystromModel(ApproximateModel):
    """Its features are the kernel's values at some centres."""

    exact_kernel: Kernel
    centres: Rows
    centre_rows: Array
    rank: int
    training_bounds: TrainingBounds | None = None
    distance_bound: Array | None = None
    """What `compress` has proven."""

    @property
    def kernel(self) -> Kernel:
        return self.exact_kernel

    def outputs(self, Z: Rows, machine: Machine) -> Array:
        if not len(self.coefficients):
            return np.tile(self.intercept, (Z.shape[0], 1))
        with machine.cpu() as cpu:
            sums = cpu.evaluate(self.kernel, Z, self.centres, self.coefficients)
        return np.asarray(sums + self.intercept)

    def output_gradients(self, Z: Rows, machine: Machine) -> Array:
        with machine.cpu() as cpu:
            return gradients.of_sum(self.kernel, self.centres, self.coefficients, Z, cpu)


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkModel(ApproximateModel):
    """Its features are the neurons of a random layer."""

    network: Network

    @cached_property
    def kernel(self) -> Kernel:
        return Conjugate(self.network.activation)

    def outputs(self, Z: Rows, machine: Machine) -> Array:
        with machine.cpu() as cpu:
            return np.asarray(self.network.outputs(Z, self.coefficients, cpu) + self.intercept)

    def output_gradients(self, Z: Rows, machine: Machine) -> Array:
        with machine.cpu() as cpu:
            by_direction = self.network.gradient(self.coefficients, Z.shape[1], cpu)
            return gradients.on_unit_rows(by_direction, self.coefficients, Z, cpu)


@dataclass(frozen=True, eq=False, kw_only=True)
class HermiteModel(ApproximateModel):
    """Its features are monomials or, if it has centres, their kernel's values there."""

    polynomial: Truncated
    degree: int
    implicit_ridge: float
    centres: Rows | None

    @cached_property
    def kernel(self) -> Kernel:
        return Conjugate(self.polynomial.whole)

    def outputs(self, Z: Rows, machine: Machine) -> Array:
        with machine.cpu() as cpu:
            if self.centres is None:
                sums = self.polynomial.design(Z).times(self.coefficients).whole(cpu)
            else:
                sums = cpu.evaluate(self.polynomial, Z, self.centres, self.coefficients)
        return np.asarray(sums + self.intercept)

    def output_gradients(self, Z: Rows, machine: Machine) -> Array:
        with machine.cpu() as cpu:
            if self.centres is not None:
                return gradients.of_sum(self.polynomial, self.centres, self.coefficients, Z, cpu)
            by_direction = self.polynomial.gradient(self.coefficients, Z.shape[1])
            return gradients.on_unit_rows(by_direction, self.coefficients, Z, cpu)
