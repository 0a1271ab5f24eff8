"""Limits on BLAS's threads, for any number of threads that fit at the same time.

Some builds of BLAS have one limit for the whole process, and others one for each calling thread.
threadpoolctl's contexts serve neither case here. For the first kind, they let only one thread
change the limit, and silently ignore the others.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import get_ident
from typing import Any

import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded before the libraries are listed)
from threadpoolctl import ThreadpoolController

from trueridge._system.locks import PROCESS_LOCK

Library = Any
"""One of threadpoolctl's controllers."""


@cache
def _libraries() -> list[Library]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _limits_each_thread(library: Library) -> bool:
    """Tell whether a limit holds only for the thread that sets it."""
    on_openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
    return bool(on_openmp or library.internal_api == "mkl")


def _set_for_process(library: Library, threads: int) -> None:
    """Set the limit whichever thread controls it, and leave it for any thread to change."""
    if library.internal_api != "openblas":
        library.set_num_threads(threads)
        return
    library.clear_controlling_thread(force=True)
    library.set_num_threads(threads)
    library.clear_controlling_thread()


class _ProcessLimit:
    """The limit of the libraries that have only one. Overlapping requests get the smallest."""

    def __init__(self) -> None:
        self.requests: list[tuple[int, int]] = []
        """Each is a limit, and the thread that asked for it."""
        self._lowered: dict[Library, tuple[int, int]] = {}
        """For each library that we hold down, its own limit and ours."""

    @contextmanager
    def at_most(self, threads: int) -> Iterator[None]:
        request = (threads, get_ident())
        try:
            with PROCESS_LOCK:
                self.requests.append(request)
                self._apply()
            yield
        finally:
            with PROCESS_LOCK:
                self.requests.remove(request)
                self._apply()

    def forget_other_threads(self) -> None:
        """Drop the requests of threads that a fork has left behind."""
        self.requests = [request for request in self.requests if request[1] == get_ident()]

    def _apply(self) -> None:
        for library in _libraries():
            if _limits_each_thread(library):
                continue
            present = library.get_num_threads()
            allowed, ours = self._lowered.pop(library, (present, present))
            if present != ours:  # other code has set a limit since
                allowed = present
            # Never use more threads than the user, or a parent process, has allowed.
            wanted = min([allowed, *(threads for threads, _ in self.requests)])
            if wanted != present:
                _set_for_process(library, wanted)
            if wanted < allowed:
                self._lowered[library] = (allowed, wanted)


_process_limit = _ProcessLimit()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process_limit.forget_other_threads)


@contextmanager
def blas_threads(threads: int) -> Iterator[None]:
    """Give a context in which this thread's calls into BLAS use at most so many threads."""
    with _process_limit.at_most(threads), ExitStack() as stack:
        for library in filter(_limits_each_thread, _libraries()):
            before = library.get_num_threads()
            stack.callback(library.set_num_threads, before)
            library.set_num_threads(min(threads, before))
        yield


def keep_this_thread_serial() -> None:
    """Hold a thread of a pool to one BLAS thread for good, where each thread has its own limit."""
    with PROCESS_LOCK:
        for library in filter(_limits_each_thread, _libraries()):
            library.set_num_threads(1)
