"""A cluster as a device. Every worker has all the rows, and runs a device of its own on a part."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle
from distributed import get_client, get_worker, worker_client
from scipy import sparse

from trueridge._arrays import Array, Rows, row_width, spans
from trueridge._products.cpu import Cpu
from trueridge._products.dask import worker
from trueridge._products.dask.factor import ShardedFactor, stacked, summed
from trueridge._products.dask.parts import add_parts
from trueridge._products.dask.tasks import PARTITION, Assignment, Call, Tasks
from trueridge._products.enclosure import Encloser, Enclosure
from trueridge._products.interfaces import (
    Capabilities,
    Device,
    DeviceMemory,
    FunctionProduct,
    Multiplier,
    PivotedFactor,
    UnavailableError,
)
from trueridge._products.precision import Precision, Storage
from trueridge._system.resources import Resources
from trueridge.kernels._base import Kernel
from trueridge.kernels._gram import Gram, PrecomputedGram

JOBS_IN_A_ROUND = 32
"""For each of a worker's threads."""

_NO_CLIENT = """The Dask back end needs a client, and none is running. Start one first:

    from dask.distributed import Client
    client = Client()  # on this machine, or Client("tcp://scheduler:8786") for a cluster
"""


@contextmanager
def open_cluster(cpu: Cpu, on_worker: Callable[[Cpu], Device] | None = None) -> Iterator["Cluster"]:
    """Use the current client's workers, and leave nothing on them when the block ends.

    `on_worker` turns a worker's `Cpu` into the device on which that worker computes.
    """
    with ExitStack() as stack:
        try:
            # A task must give up its thread, or our tasks might find none that is free.
            client = stack.enter_context(worker_client()) if _inside_task() else get_client()
        except ValueError:
            raise UnavailableError(_NO_CLIENT) from None
        yield Cluster(stack.enter_context(Tasks(client)), cpu, on_worker or worker.identity)


def _inside_task() -> bool:
    try:
        get_worker()
    except ValueError:
        return False
    return True


@dataclass(frozen=True)
class _Stored:
    """What `Gram.stored` holds on a cluster."""

    plain: Gram
    part: Call
    """Gives a worker the Gram in which its part of K is stored."""


@dataclass(frozen=True)
class _ClusterEncloser:
    tasks: Tasks
    cpu: Call
    encloser: Call

    def enclose(self, V: Array, allowance: Array | float) -> Enclosure:
        call = Call(worker.enclose, self.cpu, self.encloser, V, allowance)
        return self.tasks.on_all(call, partial(add_parts, shape=V.shape))


class Cluster:
    """Small blocks of K, and the whole of it for a direct solve, are computed on the client."""

    def __init__(self, tasks: Tasks, cpu: Cpu, on_worker: Callable[[Cpu], Device]) -> None:
        self.resources = cpu.resources
        self.pool = cpu.pool
        self._tasks = tasks
        self._cpu = cpu
        self._on_worker = on_worker
        self._grams: WeakKeyDictionary[Gram, Call] = WeakKeyDictionary()
        self._capabilities: WeakKeyDictionary[Gram, Capabilities] = WeakKeyDictionary()
        self._last_matrix: tuple[object, Call] | None = None

    @cached_property
    def _worker_resources(self) -> Resources:
        """The least that any worker has. All get this, even later ones, so all cut K alike."""
        found = self._tasks.on_all(Call(worker.resources), list)
        budgets = [*found, self.resources] if self.resources.explicit else found
        smallest = min(budgets, key=lambda each: each.memory)
        threads = min(each.threads for each in found)
        return Resources(threads, smallest.memory, self.resources.explicit, smallest.capped)

    @cached_property
    def _part_cpu(self) -> Call:
        return Call(worker.open_cpu, self._worker_resources, PARTITION)

    @cached_property
    def _part_device(self) -> Call:
        """A worker's device for its part of K. It is made anew when a worker comes or goes."""
        return Call(worker.open_device, self._part_cpu, self._on_worker)

    @cached_property
    def _device(self) -> Call:
        """A worker's device for the factor and for predictions, which need no partition."""
        cpu = Call(worker.open_cpu, self._worker_resources, None)
        return Call(worker.open_device, cpu, self._on_worker)

    def _sent(self, gram: Gram) -> Call:
        """Return the workers' copy of a Gram, with nothing stored."""
        if (gram := _plain(gram)) not in self._grams:
            bare = replace(gram, centres=None, entries=None)
            matrix = None
            if isinstance(bare, PrecomputedGram):
                bare, matrix = replace(bare, matrix=None), self._sent_matrix(bare.matrix)
            # A task unpickles the kernel, so that an import that fails is reported as it is.
            self._grams[gram] = Call(worker.receive, cloudpickle.dumps(bare), gram.centres, matrix)
        return self._grams[gram]

    def _sent_matrix(self, matrix: Rows) -> Call:
        """Each fold has its own view of a precomputed matrix, so it is known by its memory."""
        arrays = (
            [matrix.data, matrix.indices, matrix.indptr] if sparse.issparse(matrix) else [matrix]
        )
        layout = matrix.shape, [array.__array_interface__ for array in arrays]
        if self._last_matrix is None or self._last_matrix[0] != layout:
            self._last_matrix = layout, Call(worker.identity, matrix)
        return self._last_matrix[1]

    def _part(self, gram: Gram) -> Call:
        return gram.stored.part if isinstance(gram.stored, _Stored) else self._sent(gram)

    def capabilities(self, gram: Gram) -> Capabilities:
        if (gram := _plain(gram)) not in self._capabilities:
            call = Call(worker.capabilities, self._part_device, self._sent(gram))
            found = self._tasks.on_all(call, list)
            least = min((each.memory for each in found), key=lambda memory: memory.free)
            cores = sum(each.speedup for each in found) * self._worker_resources.threads
            memory = replace(least, places=len(found))
            speedup = cores / self.resources.threads
            self._capabilities[gram] = replace(found[0], memory=memory, speedup=speedup)
        return self._capabilities[gram]

    def _memory(self, gram: Gram) -> DeviceMemory:
        """Return the workers' memory as the planner saw it."""
        memory = self.capabilities(gram).memory
        assert memory is not None
        return memory

    def each(self, job: Callable[[int], Callable[[], Any]], count: int) -> Iterator[Any]:
        """Deal the jobs out in rounds. If a worker is lost, its round is dealt out again."""
        cpu = Call(worker.open_cpu, self._worker_resources, None)
        most = JOBS_IN_A_ROUND * self._worker_resources.threads

        def assign(first: int, addresses: list[str]) -> Assignment:
            jobs = range(first, min(first + most * len(addresses), count))
            parts = (jobs[some] for some in spans(len(jobs), -(-len(jobs) // len(addresses))))
            calls = (Call(worker.each, cpu, pickle.dumps(list(map(job, part)))) for part in parts)
            return list(zip(addresses, calls, strict=False))

        done = 0
        while done < count:
            for results in self._tasks.run(partial(assign, done), list):
                done += len(results)
                yield from results

    def store(self, gram: Gram, storage: Storage) -> Gram:
        planned = self._memory(gram).places
        part = Call(worker.store, self._part_device, self._sent(gram), storage, PARTITION, planned)
        return replace(gram, stored=_Stored(_plain(gram), part))

    def product(self, gram: Gram, precision: Precision) -> Multiplier:
        part = Call("product", self._part_device, self._part(gram), precision)
        block = self._cpu.product(_plain(gram), precision).block
        return FunctionProduct(lambda V: self._tasks.on_all(Call("apply", part, V), summed), block)

    def encloser(self, gram: Gram) -> Encloser:
        part = Call("encloser", self._part_device, self._part(gram))
        return _ClusterEncloser(self._tasks, self._part_cpu, part)

    def factor(self, gram: Gram, precision: Precision, scale: Array) -> PivotedFactor:
        empty = partial(Call, "factor", self._device, self._sent(gram), precision, scale)
        diagonal = gram.diagonal() * scale**2
        return ShardedFactor(self._tasks, empty, diagonal, precision, self._memory(gram))

    def matrix(self, gram: Gram) -> Array:
        return self._cpu.matrix(_plain(gram))

    def cholesky(self, A: Array) -> None:
        return None

    def evaluate(
        self, kernel: Kernel, Z: Rows, centres: Rows, V: Array, allowance: Array | float = 0.0
    ) -> Array:
        """Divide the queries. One worker takes each whole sum, which so keeps its accuracy."""
        sent_kernel = Call(pickle.loads, cloudpickle.dumps(kernel))
        model = Call(worker.identity, centres), Call(worker.identity, V)
        width = (2 * row_width(Z) if sparse.issparse(Z) else Z.shape[1]) + 4 * V.shape[1]
        most = min(self._worker_resources.memory, self.resources.memory) // (64 * width) + 1

        def assign(queries: Rows, addresses: list[str]) -> Assignment:
            parts = spans(queries.shape[0], -(-queries.shape[0] // len(addresses)))
            calls = (Call("evaluate", self._device, sent_kernel, queries[i], *model) for i in parts)
            return list(zip(addresses, calls, strict=False))

        batches = (partial(assign, Z[rows]) for rows in spans(Z.shape[0], most))
        return stacked(self._tasks.run(batch, stacked) for batch in batches)


def _plain(gram: Gram) -> Gram:
    return gram.stored.plain if isinstance(gram.stored, _Stored) else gram
