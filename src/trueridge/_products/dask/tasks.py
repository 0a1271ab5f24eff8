"""Submits tasks to chosen workers, and starts a step again if one of them is lost.

Dask's own recovery would rerun a lost task on any worker and copy its inputs there. Our inputs
cannot be copied, so each task is tied to one worker, and the client submits it anew to another.
"""

from __future__ import annotations  # Future is generic only in recent versions of Dask

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from threading import Event, Lock, Thread
from typing import Any, TypeVar
from uuid import uuid4
from weakref import WeakKeyDictionary, WeakValueDictionary

from distributed import Client, Future, KilledWorker
from scipy import sparse

from trueridge._arrays import size_in_bytes, spans
from trueridge._products.dask import worker
from trueridge._products.dask.worker import Failure, Function, LostError
from trueridge._products.interfaces import UnavailableError

Result = TypeVar("Result")

PATIENCE = 120.0
"""The seconds to wait for workers when too few are left."""

ATTEMPTS = 8
"""So many losses during one step suggest that the step itself kills the workers."""

HEARTBEAT = 0.5
"""The seconds between looks at the cluster."""

GATHERED = 4
"""So many results are fetched at a time, which spares the client's memory."""

LARGEST_INLINE = 4 * 10**6
"""Arguments of more bytes are scattered, since Dask warns of a task of more than 10 MB."""

PARTITION = object()
"""As an argument, this stands for `i::count` on the i-th of the present workers."""

_ADVICE = "With `checkpoint` set, the fit can be resumed."


class TooFewWorkersError(Exception):
    """The workers that are left cannot take the work."""


class Call:
    """A call to be made on a worker. An argument that is a `Call` stands for its result.

    Each worker computes such an argument once, and keeps it while the client has the `Call`.
    """

    def __init__(self, function: Function, *arguments: Any) -> None:
        self.function = function
        self.arguments = arguments
        self.updates: list[Call] = []
        """Each is given the result so far as its first argument, and returns the next."""

    def uses(self, source: object) -> bool:
        inputs = (x.uses(source) if isinstance(x, Call) else x is source for x in self.arguments)
        return self is source or any(inputs)


Assignment = Sequence[tuple[str, Call]]
"""Calls, each with the address of the worker that is to make it."""


class Tasks:
    """All our tasks on a cluster. They are cancelled when the `with` block ends."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._addresses: list[str] = []
        self._kept: WeakKeyDictionary[Call, dict[str, tuple[Future[Any], int]]] = (
            WeakKeyDictionary()
        )
        """By address, the future of a call's result, and the number of updates that it has had."""
        self._futures: WeakValueDictionary[tuple[str, Any], Future[Any]] = WeakValueDictionary()
        """Every future that is in use, by address and key. The lock guards it."""
        self._last_step: list[Future[Any]] = []
        self._lock = Lock()
        self._closed = Event()
        self._watcher = Thread(target=self._watch, name="trueridge-heartbeat", daemon=True)

    def __enter__(self) -> Tasks:
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._cancel(lambda address: True)
        self._watcher.join(2 * HEARTBEAT)  # it may be waiting for a scheduler that is gone

    def run(
        self, assign: Callable[[list[str]], Assignment], combine: Callable[[Iterator[Any]], Result]
    ) -> Result:
        """Assign calls to the present workers, and combine the results, which come in order."""
        losses = 0
        deadline = None
        while losses < ATTEMPTS:
            try:
                return combine(self._results(assign(self._workers())))
            except (LostError, CancelledError):
                losses = losses + 1
                deadline = None
            except TooFewWorkersError as error:
                deadline = deadline or time.monotonic() + PATIENCE
                if time.monotonic() >= deadline:
                    message = f"{error}, and none joined within {PATIENCE:g} seconds. {_ADVICE}"
                    raise UnavailableError(message) from None
            time.sleep(HEARTBEAT)  # the scheduler needs a moment to learn of a change
        raise UnavailableError(
            f"Dask workers were lost {ATTEMPTS} times during one step. If they ran out of memory, "
            f"lower max_memory. {_ADVICE}"
        )

    def on_all(self, call: Call, combine: Callable[[Iterator[Any]], Result]) -> Result:
        return self.run(lambda addresses: [(address, call) for address in addresses], combine)

    def release(self, source: object) -> None:
        """Have the workers drop every result that was computed from a call or an argument."""
        for call in [call for call in self._kept if call.uses(source)]:
            del self._kept[call]

    def _workers(self) -> list[str]:
        try:
            present = sorted(self._running())
        except (OSError, RuntimeError) as error:
            raise UnavailableError(f"The Dask scheduler cannot be reached. {_ADVICE}") from error
        if present != self._addresses:
            self.release(PARTITION)
            self._check_versions([address for address in present if address not in self._addresses])
            self._addresses = present
        if not present:
            raise TooFewWorkersError("The Dask cluster has no workers that are running")
        return present

    def _running(self) -> set[str]:
        """Return the workers that take tasks. One that Dask has paused counts as lost."""
        if not (info := self._client.scheduler_info(n_workers=-1)):
            raise ConnectionError("The client is closed, or has lost its scheduler.")
        workers = info["workers"]
        return {address for address, worker in workers.items() if worker["status"] == "running"}

    def _check_versions(self, addresses: list[str]) -> None:
        # These tasks use none of our code, which another version might not have.
        futures = [self._submit(address, "version", version, "trueridge") for address in addresses]
        expected = version("trueridge")
        if others := set(self._gather(addresses, futures)) - {expected}:
            raise UnavailableError(
                f"A Dask worker has trueridge {min(others)}, but the client has {expected}. "
                "Install the same version on all of them."
            )

    def _results(self, calls: Assignment) -> Iterator[Any]:
        addresses = [address for address, _ in calls]
        submissions = [self._submission(address, worker.call, call) for address, call in calls]
        futures = self._client.sync(self._submit_together, submissions)
        for some in spans(len(calls), GATHERED):
            yield from self._gather(addresses[some], futures[some])

    async def _submit_together(
        self, submissions: list[Callable[[], Future[Any]]]
    ) -> list[Future[Any]]:
        """Submit a step's tasks, and release the last step's, in one turn of the client's loop.

        They then travel in one batch. A second batch would wait 10 ms, as long as a short step.
        """
        self._last_step = [submit() for submit in submissions]
        return self._last_step

    def _gather(self, addresses: list[str], futures: list[Future[Any]]) -> list[Any]:
        try:
            results: list[Any] = self._client.gather(futures)
            for result in results:
                if isinstance(result, Failure):
                    raise pickle.loads(result.error)
        except (CancelledError, KilledWorker, LostError) as error:
            # A worker may be restarted at the same address, so it must not be thought to have data.
            for address, future in zip(addresses, futures, strict=True):
                if isinstance(error, LostError) or future.status in ("cancelled", "error"):
                    for kept in self._kept.values():
                        kept.pop(address, None)
            raise LostError from error
        return results

    def _submission(
        self, address: str, task: Function, call: Call, *first: Future[Any]
    ) -> Callable[[], Future[Any]]:
        """Get a call's arguments ready, and return a function that submits it without blocking."""
        arguments = [self._argument(address, x) for x in call.arguments]
        name = call.function if isinstance(call.function, str) else call.function.__name__
        return partial(self._submit, address, name, task, call.function, *first, *arguments)

    def _submit(self, address: str, name: str, *task: Any) -> Future[Any]:
        key = f"trueridge-{name}-{uuid4().hex}"
        return self._track(address, self._client.submit(*task, key=key, workers=[address]))

    def _argument(self, address: str, value: Any) -> Any:
        if value is PARTITION:
            return slice(self._addresses.index(address), None, len(self._addresses))
        if isinstance(value, Call):
            return self._pinned(address, value)
        if _size(value) <= LARGEST_INLINE:
            return value
        try:
            (future,) = self._client.scatter([value], workers=[address], hash=False)
        except (OSError, KeyError) as error:  # the second, if the scheduler knows of the loss
            raise LostError from error
        return self._track(address, future)

    def _pinned(self, address: str, call: Call) -> Future[Any]:
        kept = self._kept.setdefault(call, {})
        if address not in kept or kept[address][0].cancelled():
            kept[address] = self._submission(address, worker.call_and_pin, call)(), 0
        future, done = kept[address]
        for update in call.updates[done:]:
            future = self._submission(address, worker.call_and_pin, update, future)()
            kept[address] = future, (done := done + 1)
        return future

    def _track(self, address: str, future: Future[Any]) -> Future[Any]:
        with self._lock:
            self._futures[address, future.key] = future
        return future

    def _cancel(self, chosen: Callable[[str], bool]) -> None:
        with self._lock:
            futures = [future for (address, _), future in self._futures.items() if chosen(address)]
        # Releasing a future cancels it too. `Client.cancel` would follow its dependents, and
        # fails an assertion in the scheduler if one of those has been released.
        for future in futures:
            future.release()

    def _watch(self) -> None:
        """Cancel the tasks of lost workers, which would wait for ever, and keep the cluster busy.

        A tiny task that any worker may take stops the scheduler from closing as idle while the
        client computes alone. If there is no worker, it makes an adaptive cluster start one.
        """
        heartbeat = None
        while not self._closed.wait(HEARTBEAT):
            with suppress(Exception):  # if the scheduler is gone, the next step will say so
                lost = self._used_addresses() - self._running()
                self._cancel(lost.__contains__)
                if heartbeat is None or heartbeat.done():
                    heartbeat = self._client.submit(int, key=f"trueridge-heartbeat-{uuid4().hex}")

    def _used_addresses(self) -> set[str]:
        with self._lock:
            return {address for address, _ in self._futures}


def _size(value: Any) -> int:
    if sparse.issparse(value):
        return size_in_bytes(value)
    return len(value) if isinstance(value, bytes) else getattr(value, "nbytes", 0)
