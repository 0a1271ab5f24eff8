"""Chooses, for a kernel and its rows, how a card computes with them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from trueridge._arrays import Array, Rows, spans
from trueridge._backends.cpu import Cpu, fuses
from trueridge._backends.gpu.card import Card, to_host
from trueridge._backends.gpu.operator import HostedOperator, ProfileOperator
from trueridge._backends.gpu.tiles import Tiles, add
from trueridge._backends.operator import Operator
from trueridge._backends.precision import Precision
from trueridge._backends.resources import Resources
from trueridge.kernels._base import Kernel, ProfileKernel
from trueridge.kernels._measures import Measure


@dataclass(frozen=True)
class Gpu:
    """Triton for the distance kernels if `fused`, and PyTorch tiles for the other profiles."""

    cpu: Cpu
    card: Card
    fused: bool

    @property
    def resources(self) -> Resources:
        return self.cpu.resources

    def _tiles(self, kernel: ProfileKernel, n_features: int, precision: Precision) -> Tiles:
        """In single precision, gamma is left to the points: see `space.coordinates`."""
        weights = np.broadcast_to(kernel.weights(n_features), n_features)
        gamma = None if precision is Precision.SINGLE else self.card.put(weights)
        if self.fused and kernel.measure in (Measure.SQUARED, Measure.ABSOLUTE):
            from trueridge._backends.gpu.fused import Fused

            return Fused(kernel, gamma, self.card.piece)
        return Tiles(kernel, gamma, self.card.piece)

    def operator(self, kernel: Kernel, X: Rows, rows: Array) -> Operator:
        common = self.card, self.cpu.operator(kernel, X, rows), self.resources.threads
        if isinstance(kernel, ProfileKernel) and fuses(kernel, X, X):
            return ProfileOperator(*common, X[rows], partial(self._tiles, kernel, X.shape[1]))
        return HostedOperator(*common, self.cpu.tiling(kernel, X, X))

    def evaluate(self, kernel: Kernel, Z: Rows, centres: Rows, V: Array) -> Array:
        if not (isinstance(kernel, ProfileKernel) and fuses(kernel, Z, centres)):
            return self.cpu.evaluate(kernel, Z, centres, V)  # each entry is needed only once
        card, result = self.card, np.empty((len(Z), V.shape[1]))
        tiles = self._tiles(kernel, Z.shape[1], Precision.DOUBLE)
        room = min(card.memory, self.resources.memory) // 16
        most = room // (8 * (Z.shape[1] + 2 * V.shape[1])) + 1
        with card.working():
            for rows in spans(len(Z), most):
                queries = card.put(kernel.embed(Z[rows]).T)
                total = card.zeros(2, queries.shape[1], V.shape[1])
                for part in spans(len(V), most):
                    points = card.put(kernel.embed(centres[part]).T)
                    add(total, *tiles.sums(queries, points, card.put(V[part])))
                result[rows] = to_host(total[0])
        return result
