"""The one owner of parallelism on this machine.

Work is cut into serial pieces that release the GIL, and BLAS is held to one thread while
they run: its own idle threads would spin and slow them, and concurrent calls into a
threaded OpenBLAS are not safe.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

Piece = TypeVar("Piece")
Result = TypeVar("Result")


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _BlasLimits:
    """The limit is the process's, so fits that overlap agree on the smallest asked for."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: list[int] = []
        self._original = ExitStack()

    @contextmanager
    def __call__(self, threads: int) -> Iterator[None]:
        try:
            with self._lock:
                self._requests.append(threads)
                self._apply()
            yield
        finally:
            with self._lock:
                self._requests.remove(threads)
                self._apply()

    def _apply(self) -> None:
        self._original.close()
        if self._requests:
            self._original.enter_context(_blas().limit(limits=min(self._requests)))


blas_threads = _BlasLimits()
"""A context in which BLAS uses at most so many threads."""


class Workers:
    """A pool of threads that ends with its `with` block, even on Ctrl-C."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(count, thread_name_prefix="trueridge")

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def map(self, function: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
        """Yield results in order, so that sums over them do not depend on timing.

        Few pieces are under way at a time, which bounds the memory that results hold.
        """
        pieces = list(pieces)
        if self.count == 1 or len(pieces) == 1:
            yield from map(function, pieces)
            return
        pending: deque[Future[Result]] = deque()
        for piece in pieces:
            pending.append(self._pool.submit(function, piece))
            if len(pending) > 2 * self.count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def run(self, function: Callable[[Piece], object], pieces: Iterable[Piece]) -> None:
        """Call the function on every piece, for its effect, with BLAS at one thread."""
        with blas_threads(1):
            deque(self.map(function, pieces), maxlen=0)
