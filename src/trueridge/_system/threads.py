"""The pool of threads that owns all parallelism on this machine.

Work is cut into serial pieces that release the GIL. BLAS is held to one thread while they run,
because its idle threads would spin and slow them, and because concurrent calls into a threaded
OpenBLAS are not safe.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import cache
from typing import TypeVar

import numpy as np

from trueridge._system.blas_limits import blas_threads, keep_this_thread_serial

Piece = TypeVar("Piece")
Result = TypeVar("Result")


def _join(thread: threading.Thread) -> None:
    """Wait for a thread that may be running, about to run, or never to."""
    for _ in range(500):
        if thread.is_alive():
            thread.join()
        if thread not in threading.enumerate():
            return
        time.sleep(0.001)


@cache
def _keep_freed_memory() -> None:
    """Have the C library's allocator reuse temporary arrays, in place of mapping each one anew.

    glibc raises its thresholds to the size of the largest block that has been freed, up to 32 MB.
    Until then, a third of a thread's time can go to page faults. The block is never touched.
    """
    with suppress(MemoryError):
        np.empty(2**24, np.uint8)


class WorkerPool:
    """The calling thread and a pool, which ends with its `with` block, even on Ctrl-C."""

    def __init__(self, count: int) -> None:
        _keep_freed_memory()
        self.count = count
        self._name = f"trueridge-{id(self)}-"
        self._pool = ThreadPoolExecutor(max(count - 1, 1), self._name, keep_this_thread_serial)

    def __enter__(self) -> "WorkerPool":
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        # The pool does not know of a thread whose start was interrupted.
        for thread in threading.enumerate():
            if thread.name.startswith(self._name):
                _join(thread)

    def map(self, function: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
        """Yield results in order, so that sums over them do not depend on timing.

        Few pieces are under way at a time, which bounds the memory that results hold.
        """
        pieces = list(pieces)
        if self.count == 1 or len(pieces) == 1:
            yield from map(function, pieces)
            return
        pending: deque[tuple[Piece, Future[Result]]] = deque()

        def oldest() -> Result:
            # Rather than sleep, take over pieces that the pool has not begun.
            for i in range(len(pending)):
                piece, future = pending[i]
                if pending[0][1].done():
                    break
                if future.cancel():
                    pending[i] = piece, (own := Future[Result]())
                    own.set_result(function(piece))
            return pending.popleft()[1].result()

        for piece in pieces:
            pending.append((piece, self._pool.submit(function, piece)))
            if len(pending) > 3 * self.count:
                yield oldest()
        while pending:
            yield oldest()

    def run(self, function: Callable[[Piece], object], pieces: Iterable[Piece]) -> None:
        """Call the function on every piece, for its effect, with BLAS at one thread."""
        pieces = list(pieces)
        with blas_threads(1) if len(pieces) > 1 else nullcontext():
            deque(self.map(function, pieces), maxlen=0)
