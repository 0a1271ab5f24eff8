"""Runs calls on a cluster's workers, and carries on when workers come and go.

The client keeps the recipe of every object that lives on a worker. Whichever worker is
asked about an object is first sent the steps that it has not yet taken, so setting up,
joining late and recovering from a loss are one mechanism.
"""

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from itertools import count
from typing import Any, ClassVar, TypeVar
from weakref import WeakValueDictionary

import cloudpickle
from distributed import Client

from trueridge._products.dask.site import Call, Site, Step

Result = TypeVar("Result")

PATIENCE = 120.0
"""The seconds to wait for workers when too few are left."""

ATTEMPTS = 8
"""So many losses during one call suggest that the call itself kills the workers."""

WINDOW = 4
"""So many workers answer unasked. The others wait their turn, which spares the client's memory."""

_POLL = 0.2
_ADVICE = "With `checkpoint` set, the fit can be resumed."


class LostError(Exception):
    """A worker has gone, and with it all that it kept. The argument is its `Member`."""


class ShortHandedError(Exception):
    """The workers that are left cannot take the work."""


class Resident:
    """An object on workers: how to make it from its parent, and what has been done to it since.

    Workers forget it when the client does.
    """

    _keys = count(1)
    alive: ClassVar["WeakValueDictionary[int, Resident]"] = WeakValueDictionary()

    def __init__(self, parent: "Resident | None", *make: Any) -> None:
        self.key, self.parent = next(self._keys), parent
        self._make: Call = make
        self._changes: list[Call] = []
        self.alive[self.key] = self

    def change(self, *call: Any) -> None:
        """Apply a call to it, wherever it is next used."""
        self._changes.append(call)

    def copy(self) -> "Resident":
        """Return one with the same recipe, which no worker has yet."""
        twin = Resident(self.parent, *self._make)
        twin._changes += self._changes
        return twin

    @property
    def steps(self) -> list[Step]:
        first = Step(self.parent.key if self.parent else 0, self._make, keep_as=self.key)
        return [first, *(Step(self.key, call) for call in self._changes)]


class Member:
    """The client's end of one worker's site."""

    def __init__(self, client: Client, address: str) -> None:
        self._future = client.submit(Site, actor=True, workers=[address], pure=False)
        self._client, self._address = client, address
        self._taken: dict[int, int] = {}
        """How many steps of each resident the site has been sent."""
        self._sent = 0
        self._site: Any = None
        self._pending: Any = None

    def send(self, calls: list[tuple[Resident | None, Call]], *, reply: bool) -> None:
        # Messages may overtake each other, so an abandoned one must end before the next.
        if self._pending is not None:
            self._wait(self._pending)
        unwanted = [key for key in self._taken if key not in Resident.alive]
        for key in unwanted:
            del self._taken[key]
        steps: list[Step] = []
        for resident, call in calls:
            steps += self._catch_up(resident)
            steps.append(Step(resident.key if resident else 0, call, answer=True))
        self._post(cloudpickle.dumps((unwanted, steps)), reply=reply)

    def _post(self, message: bytes, *, reply: bool) -> None:
        self._pending = self._method("run")(self._sent, message, reply=reply)
        self._sent += 1

    def receive(self) -> list[Any]:
        pending, self._pending = self._pending, None
        answers = self._wait(pending) or self._wait(self._method("collect")())
        if not answers:
            raise LostError(self)
        if isinstance(found := pickle.loads(answers), Exception):
            raise found
        return list(found)

    def dismiss(self) -> None:
        self._future.cancel()

    def _catch_up(self, resident: Resident | None) -> list[Step]:
        if resident is None:
            return []
        steps, taken = resident.steps, self._taken.get(resident.key, 0)
        self._taken[resident.key] = len(steps)
        return self._catch_up(resident.parent) + steps[taken:]

    def _method(self, name: str) -> Any:
        if self._site is None:
            self._site = self._wait(self._future)
        try:
            return getattr(self._site, name)
        except (RuntimeError, ValueError) as error:  # how Dask says that it knows of the loss
            raise LostError(self) from error

    def _wait(self, future: Any) -> Any:
        """Dask would wait for a lost worker to return, so look at intervals for its loss."""
        while True:
            try:
                return future.result(timeout=_POLL)
            except TimeoutError:
                if self._future.status == "lost" or self._address not in self._client.nthreads():
                    raise LostError(self) from None
            except (OSError, CancelledError) as error:
                raise LostError(self) from error


Job = tuple[Member, Resident | None, Call]


class Crew:
    """All the workers that a client has, from moment to moment."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._members: dict[str, Member] = {}

    def dismiss(self) -> None:
        """Have the scheduler drop every site."""
        while self._members:
            with suppress(OSError, RuntimeError):  # a cluster that is gone holds nothing
                self._members.popitem()[1].dismiss()

    def run(
        self,
        assign: Callable[[list[Member]], Sequence[Job]],
        combine: Callable[[Iterator[Any]], Result],
    ) -> Result:
        """Deal jobs to the present workers and combine the answers, which come in order.

        If a worker is lost, all is dealt again. So a job's call must be safe to repeat.
        """
        for _ in range(ATTEMPTS):
            try:
                return combine(self._answers(self._dealt(assign)))
            except LostError as error:
                (lost,) = error.args
                self._members = {key: m for key, m in self._members.items() if m is not lost}
                lost.dismiss()
            except BaseException:
                self.dismiss()  # nobody knows which steps the sites have taken
                raise
        raise RuntimeError(
            f"Workers were lost {ATTEMPTS} times during one step. If they ran out of memory, "
            f"lower max_memory. {_ADVICE}"
        )

    def ask(self, resident: Resident | None, *call: Any) -> Any:
        """Return any one worker's answer."""
        return self.run(lambda members: [(members[0], resident, call)], next)

    def ask_all(self, resident: Resident | None, *call: Any) -> list[Any]:
        return self.run(lambda members: [(member, resident, call) for member in members], list)

    def _dealt(self, assign: Callable[[list[Member]], Sequence[Job]]) -> Sequence[Job]:
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return assign(self._muster())
            except ShortHandedError as error:
                if time.monotonic() > deadline:
                    raise RuntimeError(
                        f"{error}, and none joined within {PATIENCE:g} seconds. {_ADVICE}"
                    ) from None
                time.sleep(_POLL)

    def _muster(self) -> list[Member]:
        present = self._client.nthreads()
        for address in self._members.keys() - present:
            self._members.pop(address).dismiss()
        for address in sorted(present.keys() - self._members):
            self._members[address] = Member(self._client, address)
        if not present:
            raise ShortHandedError("The Dask cluster has no workers")
        return list(self._members.values())

    def _answers(self, jobs: Sequence[Job]) -> Iterator[Any]:
        calls: dict[Member, list[tuple[Resident | None, Call]]] = {}
        for member, resident, call in jobs:
            calls.setdefault(member, []).append((resident, call))
        for turn, member in enumerate(calls):
            member.send(calls[member], reply=turn < WINDOW)
        received: dict[Member, list[Any]] = {}
        for member, _, _ in jobs:
            if member not in received:
                received[member] = member.receive()
            yield received[member].pop(0)
