"""A partial Cholesky factor that is cut into shards of consecutive rows, one for each worker.

Each shard is whitened by itself, so G is block diagonal. Rows are in spatial order, and few have
a neighbour in another shard.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

from trueridge._arrays import Array, spans
from trueridge._products.dask import worker
from trueridge._products.dask.tasks import Assignment, Call, Tasks, TooFewWorkersError
from trueridge._products.interfaces import DeviceMemory, Whitening
from trueridge._products.precision import Precision

ALIGNMENT = 64
"""Shards begin where the compiled code's panels of rows do."""


class ShardedFactor:
    """The client keeps the arguments of each extension, from which a lost shard is rebuilt."""

    def __init__(
        self,
        tasks: Tasks,
        empty: Callable[[slice], Call],
        diagonal: Array,
        precision: Precision,
        memory: DeviceMemory,
    ) -> None:
        """`empty` makes some rows of a factor with no columns, and `diagonal` is that of SKS."""
        self.rank = 0
        self.residual = diagonal
        self._tasks = tasks
        self._dtype = precision.dtype
        self._free = memory.free
        self._height = -(-len(diagonal) // (ALIGNMENT * memory.places)) * ALIGNMENT
        self.spans = list(spans(len(diagonal), self._height))
        self._shards = [empty(rows) for rows in self.spans]
        self._addresses = [""] * len(self._shards)

    def run(self, calls: list[Call], combine: Callable[[Iterator[Any]], Array]) -> Array:
        """Make one call beside each shard, and combine the results."""

        def assign(addresses: list[str]) -> Assignment:
            self._place(addresses)
            return list(zip(self._addresses, calls, strict=True))

        return self._tasks.run(assign, combine)

    def _place(self, addresses: list[str]) -> None:
        """Give every shard a worker. One moves only if its worker is lost, or has too many."""
        most = -(-len(self._shards) // len(addresses))
        if most > 1 and most * self._height * self.rank * self._dtype.itemsize > self._free:
            raise TooFewWorkersError("The Dask workers that are left cannot hold the sketch")
        load = Counter(dict.fromkeys(addresses, 0))
        moving = []
        for i, address in enumerate(self._addresses):
            if load.get(address, most) < most:
                load[address] += 1
            else:
                moving.append(i)
        for i in moving:
            self._tasks.release(self._shards[i])
            self._addresses[i] = min(addresses, key=load.__getitem__)
            load[self._addresses[i]] += 1

    def rows(self, rows: Array) -> Array:
        if not self.rank:
            return np.empty((len(rows), 0), self._dtype)
        distinct, places = np.unique(rows, return_inverse=True)
        owner, within = np.divmod(distinct, self._height)
        calls = [Call("rows", shard, within[owner == i]) for i, shard in enumerate(self._shards)]
        return np.asarray(self.run(calls, stacked)[places])

    def extend(self, pivots: Array, known: Array, inverse: Array) -> None:
        update = Call(worker.extend, pivots, known.astype(self._dtype), inverse.astype(self._dtype))
        for shard in self._shards:
            shard.updates.append(update)
        self.rank += len(pivots)
        self.residual = self.run([Call(getattr, s, "residual") for s in self._shards], stacked)

    def screening(self, alpha: float) -> float:
        calls = [Call("screening", shard, alpha) for shard in self._shards]
        return float(np.exp(np.log(self.run(calls, lambda x: np.fromiter(x, float))).mean()))

    def whiten(self, alpha: float, whitening: Whitening) -> "_WhitenedShards":
        return _WhitenedShards(
            self, [Call("whiten", shard, alpha, whitening) for shard in self._shards]
        )


class _WhitenedShards:
    def __init__(self, factor: ShardedFactor, shards: list[Call]) -> None:
        self._run = factor.run
        self._shards = list(zip(shards, factor.spans, strict=True))
        self.gram = self._run([Call(getattr, shard, "gram") for shard in shards], summed)

    def project(self, V: Array) -> Array:
        return self._run([Call("project", shard, V[rows]) for shard, rows in self._shards], summed)

    def remainder(self, V: Array, C: Array) -> Array:
        calls = [Call("remainder", shard, V[rows], C) for shard, rows in self._shards]
        return self._run(calls, stacked)


def summed(results: Iterator[Array]) -> Array:
    return reduce(np.add, results)


def stacked(results: Iterator[Array]) -> Array:
    return np.concatenate(list(results))
