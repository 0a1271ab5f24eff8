"""What every fitted model can be asked."""

from abc import ABC, abstractmethod
from numbers import Real

import numpy as np

from trueridge._arrays import Array, Rows
from trueridge._models.rows import checked_rows
from trueridge._products.devices import Machine
from trueridge._proof.audit import certain_labels
from trueridge._proof.certificate import Certificate
from trueridge._proof.rounding import Bounds
from trueridge._uncertainty.probabilities import probabilities
from trueridge.kernels._base import Kernel


class FittedModel(ABC):
    """A function of checked rows, with a column of outputs for each target.

    The public methods give results in the user's shapes. A subclass gives the columns, and
    overrides the methods for whatever else it knows.
    """

    flat: bool
    """Whether y came as a vector, so that results have no axis of targets."""
    classes: Array | None = None
    """The labels, if the targets are ±1 for each class against the rest."""
    certificate: Certificate | None = None
    slopes: Array | None = None
    """What turns a classifier's scores into probabilities."""
    background: Array | None = None
    """Some typical rows, against which predictions are explained."""

    @property
    @abstractmethod
    def targets(self) -> int: ...

    @property
    def innermost(self) -> "FittedModel":
        """The model that holds the coefficients, behind any embedding."""
        return self

    def checked(self, X: Array) -> Rows:
        """Return finite rows in the form that the model takes, or refuse them."""
        return X

    @abstractmethod
    def outputs(self, Z: Rows, machine: Machine) -> Array:
        """Return the model's values, of shape (rows, targets)."""

    def output_bounds(self, Z: Rows, machine: Machine) -> Array:
        """Bound each output's distance from the exact model's."""
        raise ValueError("An approximation has no error bound. `audit` measures its error.")

    def output_rounding(self, Z: Rows, machine: Machine) -> Array:
        """Bound each output's distance, in any batch, from this model's own real value."""
        raise ValueError("Nothing is proven of an approximation's labels.")

    @abstractmethod
    def output_gradients(self, Z: Rows, machine: Machine) -> Array:
        """Return the outputs' derivatives, of shape (rows, features, targets)."""

    @property
    def has_intervals(self) -> bool:
        return False

    def half_widths(self, Z: Rows, outputs: Array, coverage: float, machine: Machine) -> Array:
        """Return half the width of the interval around each output."""
        raise ValueError(
            "This model has no intervals. A learnt model of numbers has them, until it is "
            "compressed."
        )

    def output_intervals(
        self, Z: Rows, coverage: float, machine: Machine, unknown: Array | None
    ) -> Bounds:
        outputs = self.outputs(Z, machine)
        half = self.half_widths(Z, outputs, coverage, machine)
        return Bounds(outputs - half, outputs + half)

    def shaped(self, columns: Array) -> Array:
        """Drop the last axis, of targets, if y had none."""
        return columns[..., 0] if self.flat else columns

    def per_target(self, values: Array) -> float | Array:
        return float(values[0]) if self.flat else values

    def scores(self, Z: Rows, machine: Machine) -> Array:
        return self.shaped(self.outputs(Z, machine))

    def predict(self, Z: Rows, machine: Machine) -> Array:
        """Return numbers, or the label with the highest score."""
        scores = self.scores(Z, machine)
        if self.classes is None:
            return scores
        return np.asarray(self.classes[(scores > 0).astype(int) if self.flat else scores.argmax(1)])

    def error_bound(self, Z: Rows, machine: Machine) -> Array:
        return self.shaped(self.output_bounds(Z, machine))

    def gradient(self, Z: Rows, machine: Machine) -> Array:
        return self.shaped(self.output_gradients(Z, machine))

    def certain(self, Z: Rows, machine: Machine) -> Array:
        """Tell where the label is proven to be the exact model's."""
        rounding = self.shaped(self.output_rounding(Z, machine))
        return certain_labels(self.scores(Z, machine), self.error_bound(Z, machine), rounding)

    def probabilities(self, Z: Rows, machine: Machine) -> Array:
        """Return a column for each class."""
        if self.slopes is None:
            raise ValueError("This model holds no calibration for predict_proba. Fit it again.")
        return probabilities(self.slopes, self.outputs(Z, machine))

    def interval(
        self, Z: Rows, coverage: float, machine: Machine, unknown: Array | None = None
    ) -> Bounds:
        """Return intervals that should hold this share of new observations.

        `unknown` marks the features that only stand in for values that the fit had nothing like.
        """
        ends = self.output_intervals(Z, checked_coverage(coverage), machine, unknown)
        return Bounds(*map(self.shaped, ends))


class KernelModel(FittedModel):
    """A model whose rows must suit a kernel."""

    @property
    @abstractmethod
    def kernel(self) -> Kernel: ...

    def checked(self, X: Array) -> Rows:
        return checked_rows(X, self.kernel)


def checked_coverage(coverage: object) -> float:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage must lie between 0 and 1, as 0.9 does; got {coverage!r}.")
    return float(coverage)
