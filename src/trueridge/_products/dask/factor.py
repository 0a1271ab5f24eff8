"""A partial Cholesky factor whose rows are dealt out among the workers.

Each shard is whitened by itself, so G is block diagonal. Rows are in spatial order, and
few have a neighbour in another shard.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from trueridge._arrays import Array, spans
from trueridge._products.dask.crew import Crew, Job, Member, Resident, ShortHandedError
from trueridge._products.dask.site import Call
from trueridge._products.interfaces import Detail, DivisibleOperator, Operator, Room, Whitened
from trueridge._products.precision import Precision

ALIGNMENT = 64
"""Shards begin where panels of rows do."""


class _Shard:
    """On a worker: some rows of F. A whitening is redone on demand, so it needs no recipe."""

    def __init__(
        self, operator: DivisibleOperator, scale: Array, precision: Precision, own: slice
    ) -> None:
        self._factor = operator.shard(scale, precision, own)
        self._whitened: dict[tuple[float, Detail], Whitened] = {}

    def append(self, pivots: Array, known: Array, inverse: Array) -> None:
        self._whitened.clear()
        self._factor.append(pivots, known, inverse)

    def residual(self) -> Array:
        return self._factor.residual

    def rows(self, rows: Array) -> Array:
        return self._factor.rows(rows)

    def screening(self, alpha: float) -> float:
        return self._factor.screening(alpha)

    def _seen(self, view: tuple[float, Detail]) -> Whitened:
        if view not in self._whitened:
            self._whitened[view] = self._factor.whiten(*view)
        return self._whitened[view]

    def gram(self, view: tuple[float, Detail]) -> Array:
        return self._seen(view).gram

    def project(self, view: tuple[float, Detail], V: Array) -> Array:
        return self._seen(view).project(V)

    def remainder(self, view: tuple[float, Detail], V: Array, C: Array) -> Array:
        return self._seen(view).remainder(V, C)


class ClusterFactor:
    """The client keeps F's rows at the pivots, from which any worker can rebuild a shard."""

    def __init__(
        self,
        crew: Crew,
        resident: Resident,
        near: Operator,
        scale: Array,
        precision: Precision,
        room: Room,
    ) -> None:
        self.rank = 0
        self.residual = near.diagonal() * scale**2
        self._crew, self._near, self._room = crew, near, room
        self._scale, self._precision = scale, precision
        self._height = -(-near.size // (ALIGNMENT * room.places)) * ALIGNMENT
        self._parts = list(spans(near.size, self._height))
        self._shards = [Resident(resident, _Shard, scale, precision, own) for own in self._parts]
        self._homes: list[Member | None] = [None] * len(self._parts)
        self._proposed = np.empty(0, np.intp), np.empty((0, 0), precision.dtype)

    def _settle(self, members: list[Member]) -> list[Member]:
        """Give every shard a worker. One moves only if its worker is lost, or another is idle."""
        size = self._height * self.rank * self._precision.dtype.itemsize
        most = -(-len(self._shards) // len(members))
        if most > 1 and most * size > self._room.size:
            raise ShortHandedError("The Dask workers that are left cannot hold the sketch")
        load = Counter(dict.fromkeys(members, 0))
        homes: dict[int, Member] = {}
        for i, home in enumerate(self._homes):
            if home is not None and home in load and load[home] < most:
                homes[i] = home
                load[home] += 1
        for i, shard in enumerate(self._shards):
            if i not in homes:
                homes[i] = min(members, key=load.__getitem__)
                load[homes[i]] += 1
                self._shards[i] = shard.copy()  # so that its last home forgets it
            self._homes[i] = homes[i]
        return [homes[i] for i in range(len(homes))]

    def on_shards(
        self, call: Callable[[slice], Call], combine: Callable[[Iterator[Any]], Array]
    ) -> Array:
        """Combine the shards' answers to the call for their rows."""

        def assign(members: list[Member]) -> list[Job]:
            homes = self._settle(members)
            return list(zip(homes, self._shards, map(call, self._parts), strict=True))

        return self._crew.run(assign, combine)

    def _rows(self, rows: Array) -> Array:
        """Fetch F's rows, in order, unless they came for the last Schur complement."""
        held, known = self._proposed
        if known.shape[1] != self.rank or not np.isin(rows, held).all():
            held = np.unique(rows)

            def call(own: slice) -> Call:
                return _Shard.rows, held[(own.start <= held) & (held < own.stop)] - own.start

            self._proposed = held, known = held, self.on_shards(call, _stacked)
        return np.asarray(known[np.searchsorted(held, rows)])

    def schur(self, rows: Array) -> Array:
        known, scale = self._rows(rows).astype(np.float64), self._scale[rows]
        block = self._near.block(rows, rows, self._precision) * np.outer(scale, scale)
        return np.asarray(block - known @ known.T)

    def extend(self, pivots: Array, inverse: Array) -> None:
        known, inverse = self._rows(pivots), inverse.astype(self._precision.dtype)
        for shard in self._shards:
            shard.change(_Shard.append, pivots, known, inverse)
        self.rank += len(pivots)
        self.residual = self.on_shards(lambda _: (_Shard.residual,), _stacked)

    def screening(self, alpha: float) -> float:
        found = self.on_shards(lambda _: (_Shard.screening, alpha), lambda x: np.fromiter(x, float))
        return float(np.exp(np.log(found).mean()))

    def whiten(self, alpha: float, detail: Detail) -> Whitened:
        view = alpha, detail
        return _Whitened(self, view, self.on_shards(lambda _: (_Shard.gram, view), _summed))


@dataclass(frozen=True)
class _Whitened:
    factor: ClusterFactor
    view: tuple[float, Detail]
    gram: Array

    def project(self, V: Array) -> Array:
        return self.factor.on_shards(lambda own: (_Shard.project, self.view, V[own]), _summed)

    def remainder(self, V: Array, C: Array) -> Array:
        return self.factor.on_shards(lambda own: (_Shard.remainder, self.view, V[own], C), _stacked)


def _summed(answers: Iterator[Array]) -> Array:
    return reduce(np.add, answers)


def _stacked(answers: Iterator[Array]) -> Array:
    return np.concatenate(list(answers))
