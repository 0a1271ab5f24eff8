"""The kernel matrix on a cluster: every worker has the rows, and takes a share of each product."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import repeat
from typing import Any

import numpy as np

from trueridge._arrays import Array
from trueridge._products.dask.crew import Crew, Job, Member, Resident
from trueridge._products.dask.factor import ClusterFactor
from trueridge._products.interfaces import DivisibleOperator, Factor, Operator, Room
from trueridge._products.precision import Enclosure, Precision, accumulate
from trueridge._system.resources import Resources


@dataclass(frozen=True)
class _Survey:
    """What a worker's own operator can do."""

    storage: dict[Precision, float]
    """For each precision that it supports."""
    room: Room
    cores: float
    """How many of them its speed is worth."""


class ClusterOperator(Operator):
    """`near` is the same matrix on the client. It gives small blocks, and direct solves' matrix."""

    def __init__(
        self, crew: Crew, resident: Resident, near: Operator, each: Resources, threads: int
    ) -> None:
        self._crew, self._resident, self._near = crew, resident, near
        self.size, self.nbytes = near.size, near.nbytes
        surveys = crew.ask_all(resident, _survey, each)
        self._storage = surveys[0].storage
        least = min((survey.room for survey in surveys), key=lambda room: room.size)
        self.room: Room = replace(least, places=len(surveys))
        self.lead = sum(survey.cores for survey in surveys) / threads
        self._stored: Precision | None = None
        self._costs: dict[tuple[Precision, int, bool], float] = {}

    def supports(self, precision: Precision) -> bool:
        served = precision is Precision.COARSE and self._stored in (precision, Precision.DOUBLE)
        return precision in self._storage and not served

    def cost(self, precision: Precision, columns: int, *, stored: bool = False) -> float:
        if (key := (precision, columns, stored)) not in self._costs:
            self._costs[key] = self._crew.ask(self._resident, _cost, *key)
        return self._costs[key]

    def storage(self, precision: Precision) -> float:
        return float(self._storage.get(precision, np.inf))

    def store(self, precision: Precision | None) -> None:
        if precision is not self._stored:
            self._resident.change(_unstore)
        self._stored = precision

    def diagonal(self) -> Array:
        return self._near.diagonal()

    def block(self, rows: Array | slice, columns: Array | slice, precision: Precision) -> Array:
        return self._near.block(rows, columns, precision)

    def matrix(self) -> Array:
        return self._near.matrix()

    def _shared(
        self, method: str, V: Array, precision: Precision
    ) -> Callable[[list[Member]], list[Job]]:
        def assign(members: list[Member]) -> list[Job]:
            # With fewer workers than were planned for, a share of K might not fit.
            stored = self._stored if len(members) >= self.room.places else None
            shares = (np.s_[i :: len(members)] for i in range(len(members)))
            calls = ((_on_share, share, stored, method, V, precision) for share in shares)
            return list(zip(members, repeat(self._resident), calls))

        return assign

    def product(self, V: Array, precision: Precision) -> Array:
        return np.asarray(
            self._crew.run(self._shared("product", V, precision), lambda KV: reduce(np.add, KV))
        )

    def enclose(self, V: Array, precision: Precision) -> Enclosure:
        def combine(shares: Iterator[Enclosure]) -> Enclosure:
            total, error = np.zeros((2, *V.shape)), np.zeros(V.shape)
            for share in shares:
                accumulate(total, share.high, share.low)
                np.maximum(error, share.error, out=error)
            return Enclosure(total[0], total[1], error)

        return self._crew.run(self._shared("enclose", V, precision), combine)

    def factor(self, scale: Array, precision: Precision) -> Factor:
        return ClusterFactor(self._crew, self._resident, self._near, scale, precision, self.room)


def _survey(operator: DivisibleOperator, resources: Resources) -> _Survey:
    held = 1.5 * operator.nbytes  # the rows as they came, too
    resources.require(held, f"A Dask worker's copy of {operator.size:,} rows", " or its memory")
    room = operator.room or Room(resources.memory - resources.scratch - held, 1, resources.threads)
    operator.divide(np.s_[0::1])  # not all that can be stored whole can be stored in shares
    storage = {p: operator.storage(p) for p in Precision if operator.supports(p)}
    return _Survey(storage, room, operator.lead * resources.threads)


def _cost(operator: Operator, precision: Precision, columns: int, stored: bool) -> float:
    return operator.cost(precision, columns, stored=stored)


def _unstore(operator: Operator) -> None:
    operator.store(None)


def _on_share(
    operator: DivisibleOperator,
    share: slice,
    stored: Precision | None,
    method: str,
    *arguments: Any,
) -> Any:
    operator.divide(share)
    operator.store(stored)
    return getattr(operator, method)(*arguments)
