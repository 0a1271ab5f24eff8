"""What runs on a worker: a Dask actor that keeps objects between calls.

Actors suit this work better than tasks do. Their state is never spilled, stolen or
copied, a call does not wait for a free thread, and the scheduler drops them if the
client dies.
"""

import pickle
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import cloudpickle
from distributed import get_worker

from trueridge._system.blas import blas_threads
from trueridge._system.resources import DEFAULT_SHARE, Resources

Call = tuple[Callable[..., Any], *tuple[Any, ...]]
"""A function of a kept object, and then its other arguments."""


@dataclass(frozen=True)
class Step:
    """A call on the object that is kept under `key`. Key 0 is the site itself."""

    key: int
    call: Call
    keep_as: int | None = None
    answer: bool = False


@dataclass(frozen=True)
class Offer:
    """What a worker has to give."""

    resources: Resources
    version: str


class Site:
    """Messages and errors are pickled here, so that an error from Dask always means a loss."""

    def __init__(self) -> None:
        worker = get_worker()
        limit = worker.memory_manager.memory_limit
        memory = int(DEFAULT_SHARE * limit) if limit else Resources.of().memory
        self._offer = Offer(Resources(worker.state.nthreads, memory), version("trueridge"))
        self._kept: dict[int, Any] = {}
        self._answers = b""
        self._received = 0

    def offer(self) -> Offer:
        return self._offer

    def run(self, number: int, message: bytes, *, reply: bool) -> bytes:
        """Forget some keys and take some steps. Unless it is to reply, hold the answers."""
        if number != self._received:
            raise ConnectionError("The worker was restarted at the same address.")
        self._received += 1
        try:
            self._answers = pickle.dumps(self._take(*pickle.loads(message)))
        except Exception as error:
            error.add_note(f"On a Dask worker:\n{traceback.format_exc()}")
            self._answers = cloudpickle.dumps(error)
        return self.collect() if reply else b""

    def _take(self, unwanted: list[int], steps: list[Step]) -> list[Any]:
        for key in unwanted:
            del self._kept[key]
        answers = []
        with blas_threads(self._offer.resources.threads):
            for step in steps:
                function, *arguments = step.call
                result = function(self._kept[step.key] if step.key else self, *arguments)
                if step.keep_as is not None:
                    self._kept[step.keep_as] = result
                if step.answer:
                    answers.append(result)
        return answers

    def collect(self) -> bytes:
        answers, self._answers = self._answers, b""
        return answers
