"""Shows a long fit's progress on standard error."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from trueridge._solve.settings import Observer, Progress, ignore

PATIENCE = 3.0
"""The seconds after which `verbose="auto"` speaks."""


def _watched() -> bool:
    in_notebook = "ipykernel" in sys.modules
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())


class _Display:
    """One line that Rich redraws on its own clock, so that it moves during a long pass."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._latest = Progress("preparing")
        self._excess: float | None = None
        self._finish: float | None = None
        self._live: Any = None

    def observe(self, progress: Progress) -> None:
        self._latest = progress
        if progress.excess is not None:
            self._excess = progress.excess
        if progress.done:
            self._finish = (time.monotonic() - self._start) / progress.done

    def line(self) -> str:
        elapsed = time.monotonic() - self._start
        now = self._latest
        parts = [now.stage + (f", iteration {now.iteration}" if now.iteration else "")]
        parts.append(f"{timedelta(seconds=round(elapsed))} elapsed")
        if self._finish is not None:
            parts.append(f"about {timedelta(seconds=max(round(self._finish - elapsed), 1))} left")
        if self._excess is not None:
            parts.append(f"bound {self._excess:.3g} × tolerance")
        return " · ".join(parts)

    def show(self, *, transient: bool) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        self._live = Live(
            console=Console(stderr=True),
            get_renderable=lambda: Text(self.line()),
            auto_refresh=False,
            transient=transient,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start(refresh=True)

    def run(self, delay: float, ended: threading.Event) -> None:
        if delay and ended.wait(delay):
            return
        self.show(transient=delay > 0)
        try:
            while not ended.wait(0.25):
                self._live.refresh()
        finally:
            self._live.stop()


@contextmanager
def watching(verbose: object) -> Iterator[Observer]:
    """Give an observer that shows progress as `verbose` asks, until the block ends."""
    if not (verbose == "auto" if isinstance(verbose, str) else isinstance(verbose, int)):
        raise ValueError(f'verbose must be "auto", True or False; got {verbose!r}.')
    if not verbose or (verbose == "auto" and not _watched()):
        yield ignore
        return
    display = _Display()
    ended = threading.Event()
    delay = PATIENCE if verbose == "auto" else 0.0
    thread = threading.Thread(target=display.run, args=(delay, ended), name="trueridge-progress")
    try:
        thread.start()
        yield display.observe
    finally:
        ended.set()
        if thread.is_alive():
            thread.join()
