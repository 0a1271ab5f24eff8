"""A model behind a learnt embedding of its rows."""

from dataclasses import dataclass

from trueridge._arrays import Array
from trueridge._learn.warped import Embedding, SideBySide
from trueridge._models.base import FittedModel
from trueridge._products.devices import Machine
from trueridge._proof.certificate import Certificate


@dataclass(frozen=True, eq=False)
class EmbeddedModel(FittedModel):
    """It takes a table's encoded features, and gives `inner` their embedding."""

    embedding: Embedding | SideBySide
    inner: FittedModel

    @property
    def flat(self) -> bool:  # type: ignore[override]
        return self.inner.flat

    @property
    def certificate(self) -> Certificate | None:  # type: ignore[override]
        return self.inner.certificate

    @property
    def targets(self) -> int:
        return self.inner.targets

    @property
    def innermost(self) -> FittedModel:
        return self.inner

    def outputs(self, Z: Array, machine: Machine) -> Array:
        return self.inner.outputs(self.embedding(Z), machine)

    def output_bounds(self, Z: Array, machine: Machine) -> Array:
        return self.inner.output_bounds(self.embedding(Z), machine)

    def output_rounding(self, Z: Array, machine: Machine) -> Array:
        return self.inner.output_rounding(self.embedding(Z), machine)

    def output_gradients(self, Z: Array, machine: Machine) -> Array:
        return self.embedding.pulled_back(
            Z, self.inner.output_gradients(self.embedding(Z), machine)
        )

    @property
    def has_intervals(self) -> bool:
        return self.inner.has_intervals

    def half_widths(self, Z: Array, outputs: Array, coverage: float, machine: Machine) -> Array:
        return self.inner.half_widths(self.embedding(Z), outputs, coverage, machine)
