"""A back end whose workers each run a back end of their own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version

import numpy as np
from distributed import get_client
from scipy import sparse

from trueridge._arrays import Array, Rows, row_width, spans
from trueridge._products.cpu import Cpu
from trueridge._products.dask.crew import Crew, Job, Member, Resident
from trueridge._products.dask.operator import ClusterOperator
from trueridge._products.dask.site import Site
from trueridge._products.interfaces import Backend, Operator, UnavailableError
from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool
from trueridge.kernels._base import Kernel

Local = Callable[[Cpu], Backend]
"""Gives a worker's back end, from its cores."""

_NO_CLIENT = """The Dask back end needs a client, and none is running. Start one first:

    from dask.distributed import Client
    client = Client()  # on this machine, or Client("tcp://scheduler:8786") for a cluster
"""


@contextmanager
def open_cluster(cpu: Cpu, local: Local | None = None) -> Iterator["Cluster"]:
    """Use the current client's workers, and leave nothing on them when the block ends."""
    try:
        client = get_client()
    except ValueError:
        raise UnavailableError(_NO_CLIENT) from None
    crew = Crew(client)
    try:
        yield Cluster(crew, cpu, local)
    finally:
        crew.dismiss()


class Cluster:
    """`resources` are the client's."""

    def __init__(self, crew: Crew, cpu: Cpu, local: Local | None) -> None:
        self.resources = cpu.resources
        self._crew, self._cpu, self._local = crew, cpu, local
        self._sent: tuple[Rows, Resident] | None = None

    @cached_property
    def _each(self) -> Resources:
        """The least that any worker offers. Shares of a product fit together only if all
        workers cut it alike, so all get the same resources, even those that join later.
        """
        offers = [offer.resources for offer in self._crew.ask_all(None, Site.offer)]
        memory = min(offer.memory for offer in offers)
        if self.resources.explicit:
            memory = min(memory, self.resources.memory)
        return replace(self.resources, threads=min(o.threads for o in offers), memory=memory)

    @cached_property
    def _backend(self) -> Resident:
        return Resident(None, _open, version("trueridge"), self._each, self._local)

    def operator(self, kernel: Kernel, X: Rows, rows: Array) -> Operator:
        # A search asks for many operators on one X, which travels only for the first.
        if self._sent is None or self._sent[0] is not X:
            self._sent = X, Resident(self._backend, _Data, X)
        resident = Resident(self._sent[1], _Data.operator, kernel, rows)
        near = self._cpu.operator(kernel, X, rows)
        return ClusterOperator(self._crew, resident, near, self._each, self.resources.threads)

    def evaluate(self, kernel: Kernel, Z: Rows, centres: Rows, V: Array) -> Array:
        """Deal out the queries. Each sum is taken whole by one worker, and so keeps its promise."""
        model = Resident(self._backend, _Model, kernel, centres, V)
        width = (2 * row_width(Z) if sparse.issparse(Z) else Z.shape[1]) + 4 * V.shape[1]
        most = min(self._each.memory, self.resources.memory) // (64 * width) + 1

        def evaluate(queries: Rows) -> Array:
            def assign(members: list[Member]) -> list[Job]:
                parts = spans(queries.shape[0], -(-queries.shape[0] // len(members)))
                pairs = zip(members, parts, strict=False)
                return [(member, model, (_Model.at, queries[part])) for member, part in pairs]

            return self._crew.run(assign, lambda answers: np.vstack(list(answers)))

        return np.vstack([evaluate(Z[rows]) for rows in spans(Z.shape[0], most)])


def _open(site: Site, expected: str, resources: Resources, local: Local | None) -> Backend:
    if (found := site.offer().version) != expected:
        raise UnavailableError(
            f"A Dask worker has trueridge {found}, but the client has {expected}. "
            "Install the same version on all of them."
        )
    cpu = Cpu(resources, WorkerPool(resources.threads))  # idle threads end with their pool
    return local(cpu) if local else cpu


@dataclass(frozen=True)
class _Data:
    backend: Backend
    X: Rows

    def operator(self, kernel: Kernel, rows: Array) -> Operator:
        return self.backend.operator(kernel, self.X, rows)


@dataclass(frozen=True)
class _Model:
    backend: Backend
    kernel: Kernel
    centres: Rows
    V: Array

    def at(self, Z: Rows) -> Array:
        return self.backend.evaluate(self.kernel, Z, self.centres, self.V)
