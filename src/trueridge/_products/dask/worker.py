"""What runs on a worker: ordinary tasks, whose results may hold objects for later tasks."""

import asyncio
import pickle
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import cloudpickle
from distributed import Worker, get_worker

from trueridge._arrays import Array, Rows, read_only
from trueridge._products.cpu import Cpu
from trueridge._products.dask.parts import Part
from trueridge._products.enclosure import Encloser
from trueridge._products.interfaces import Capabilities, Device, DeviceMemory, PivotedFactor
from trueridge._products.precision import Storage
from trueridge._system.blas_limits import blas_threads
from trueridge._system.resources import DEFAULT_FRACTION, Resources
from trueridge._system.threads import WorkerPool
from trueridge.kernels._gram import Gram, PrecomputedGram

Function = Callable[..., Any] | str
"""A function, or the name of a method of the first argument."""

_pinned: "WeakValueDictionary[str, Pinned]" = WeakValueDictionary()
_locks: "WeakKeyDictionary[Worker, Lock]" = WeakKeyDictionary()


class LostError(Exception):
    """A worker has gone, or no longer has an object that it made."""


@dataclass(frozen=True)
class Failure:
    """A pickled error, which a task returns for the client to raise.

    If the task raised it, the traceback would keep the task's inputs in the worker's memory.
    """

    error: bytes


class Pinned:
    """A task's result that stays in its worker's memory until Dask releases it.

    Dask pickles a result to spill it or to copy it, but threads, compiled code and a GPU's arrays
    cannot be pickled. So only the key is, and a copy on another worker holds a failure.
    """

    def __init__(self, key: str, value: Any, worker: Worker | None = None) -> None:
        self._key = key
        self.value = value
        self._worker = worker
        self._held = False

    def __reduce__(self) -> tuple[Any, ...]:
        if self._worker is not None and not self._held:
            _pinned[self._key] = self
            self._held = True
            self._worker.loop.add_callback(self._hold, self._worker)
        return _unpickle, (self._key,)

    async def _hold(self, worker: Worker) -> None:
        """Keep this object alive while the worker has only its pickle."""
        while self._key in worker.data:
            await asyncio.sleep(0.2)


def _unpickle(key: str) -> Pinned:
    return _pinned.get(key) or Pinned(key, Failure(pickle.dumps(LostError())))


def call(function: Function, *arguments: Any) -> Any:
    """Run one task. Each uses all of the worker's threads and scratch, so they take turns."""
    worker = get_worker()
    values = [x.value if isinstance(x, Pinned) else x for x in arguments]
    if failures := [x for x in values if isinstance(x, Failure)]:
        return failures[0]
    try:
        with _locks.setdefault(worker, Lock()), blas_threads(worker.state.nthreads):
            if isinstance(function, str):
                return getattr(values[0], function)(*values[1:])
            return function(*values)
    except Exception as error:
        error.add_note(f"On a Dask worker:\n{traceback.format_exc()}")
        return Failure(cloudpickle.dumps(error))


def call_and_pin(function: Function, *arguments: Any) -> Pinned:
    worker = get_worker()
    return Pinned(str(worker.get_current_task()), call(function, *arguments), worker)


def resources() -> Resources:
    """Return the threads and the budget that this worker can give."""
    worker = get_worker()
    limit = worker.memory_manager.memory_limit
    return Resources.of(worker.state.nthreads, DEFAULT_FRACTION * limit if limit else None)


def open_cpu(resources: Resources, partition: slice | None) -> Cpu:
    return Cpu(resources, WorkerPool(resources.threads), partition)  # the threads end with the pool


def open_device(cpu: Cpu, on_worker: Callable[[Cpu], Device]) -> Device:
    return on_worker(cpu)


def each(cpu: Cpu, pickled: bytes) -> list[Any]:
    jobs = pickle.loads(pickled)
    return list(cpu.each(jobs.__getitem__, len(jobs)))


def identity(value: Any) -> Any:
    return value


def receive(pickled: bytes, centres: Rows, matrix: Rows | None) -> Gram:
    """Put together a Gram that travelled apart from its arrays, and make those read-only."""
    gram: Gram = replace(pickle.loads(pickled), centres=read_only(centres))
    return replace(gram, matrix=read_only(matrix)) if isinstance(gram, PrecomputedGram) else gram


def capabilities(device: Device, gram: Gram) -> Capabilities:
    """Return the device's capabilities, with the memory that the rows leave free."""
    found = device.capabilities(gram)
    budget = device.resources
    held = 1.5 * found.host_bytes  # the factor has a copy of the rows too
    budget.require(held, f"A Dask worker's copy of {gram.size:,} rows", " or its memory")
    memory = DeviceMemory(budget.memory - budget.scratch - held, threads=budget.threads)
    return replace(found, memory=found.memory or memory)


def store(device: Device, gram: Gram, storage: Storage, partition: slice, planned: int) -> Gram:
    """Store a part of K, unless there are fewer workers than planned, when it might not fit."""
    return device.store(gram, storage) if partition.step >= planned else gram


def extend(factor: PivotedFactor, pivots: Array, known: Array, inverse: Array) -> PivotedFactor:
    factor.extend(pivots, known, inverse)
    return factor


def enclose(cpu: Cpu, encloser: Encloser, V: Array, allowance: Array | float) -> Part:
    return Part(cpu.partition, cpu.resources, encloser.enclose(V, allowance))
