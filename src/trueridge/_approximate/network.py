"""The features Φ = σ(XWᵀ)/√N of a two-layer network, with W made again whenever it is needed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import isqrt

import numpy as np

from trueridge._approximate.design import CrossProduct, Design
from trueridge._approximate.features import features, first_layer
from trueridge._arrays import Array, Rows, row_width, spans
from trueridge._products.cpu import Cpu
from trueridge.kernels._activations import ActivationLike, resolve
from trueridge.kernels._callables import check_unchanged, owned
from trueridge.kernels._measures import unit_rows

_PROBES = 4 * np.sin(np.arange(256.0))
"""The points at which an activation's values are remembered."""


@dataclass(frozen=True)
class Network:
    """A first layer of `width` neurons, known by its seed."""

    activation: ActivationLike
    width: int
    seed: int
    _remembered: Array = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        activation = owned(self.activation)
        values = resolve(activation).apply(_PROBES.copy())
        vars(self).update(activation=activation, _remembered=values)

    def design(self, X: Rows, cpu: Cpu) -> Design:
        """Return Φ by rows, for which all of W is held."""
        activation = resolve(self.activation)
        d = X.shape[1]
        cpu.resources.require(8.0 * self.width * d, "The first layer", ", or lower n_components")
        weights = self._layer(d).whole(cpu)

        def rows(part: slice) -> Array:
            block = features(unit_rows(X[part]), weights, activation)
            block /= self.width**0.5
            return block

        return Design(X.shape[0], self.width, rows, row_width(X), weights.nbytes)

    def kernel_matrix(self, X: Rows, cpu: Cpu, report: Callable[[float], None]) -> Array:
        """Return ΦΦᵀ, reporting the share that is done."""
        gram = CrossProduct(X.shape[0], cpu)
        for neurons, block in self._by_neuron(X).blocks(cpu):
            report(neurons.start / self.width)
            gram.add(block)
        K = gram.total()
        K /= self.width
        return K

    def output_weights(self, X: Rows, dual: Array, cpu: Cpu) -> Array:
        """Return Φᵀ @ dual."""
        return self._by_neuron(X).times(dual / self.width**0.5).whole(cpu)

    def outputs(self, Z: Rows, theta: Array, cpu: Cpu) -> Array:
        """Return Φ @ theta."""
        activation = resolve(self.activation)
        piece = cpu.resources.chunk
        check_unchanged(self._remembered, activation.apply(_PROBES.copy()), "activation")
        total = np.zeros((Z.shape[0], theta.shape[1]))
        height = min(isqrt(piece), piece // row_width(Z) + 1, max(len(total) // 8, 64))
        for neurons, weights in self._layer(Z.shape[1]).blocks(cpu):

            def add(rows: slice, weights: Array = weights, theta: Array = theta[neurons]) -> None:
                unit = unit_rows(Z[rows])
                for some in spans(len(weights), min(piece // height, 1024)):
                    total[rows] += features(unit, weights[some], activation) @ theta[some]

            cpu.pool.run(add, spans(len(total), height))
        return np.asarray(total / self.width**0.5)

    def gradient(self, theta: Array, n_features: int, cpu: Cpu) -> Callable[[Array], Array]:
        """Return a function that gives the gradient of Φ @ theta by some rows of length 1."""
        if (slope := resolve(self.activation).slope) is None:
            raise ValueError(
                "predict_gradient needs the activation's derivative, which a callable does not "
                "give. Use a named activation, or Hermite coefficients."
            )

        def at(unit: Array) -> Array:
            total = np.zeros((*unit.shape, theta.shape[1]))
            for neurons, weights in self._layer(n_features).blocks(cpu):
                slopes = slope(unit @ weights.T)
                for target, column in enumerate(theta[neurons].T):
                    total[:, :, target] += (slopes * column) @ weights
            return np.asarray(total / self.width**0.5)

        return at

    def _layer(self, n_features: int) -> Design:
        return Design(self.width, n_features, lambda part: first_layer(self.seed, part, n_features))

    def _by_neuron(self, X: Rows) -> Design:
        """Return √N·Φᵀ."""
        activation = resolve(self.activation)
        unit = unit_rows(X)

        def rows(neurons: slice) -> Array:
            return features(first_layer(self.seed, neurons, X.shape[1]), unit, activation)

        return Design(self.width, X.shape[0], rows, X.shape[1])
