"""How many threads and how much memory a computation may use."""

import re
import sys
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real

import joblib
import psutil

from trueridge._system.cgroups import memory_limit
from trueridge._system.limits import within_limits

DEFAULT_FRACTION = 0.5
"""The fraction of the machine's, the container's or the job's memory that is the default budget."""

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Resources:
    """A number of threads, and a budget in bytes."""

    threads: int
    memory: int
    explicit: bool = True
    """Whether the user set the budget. If not, a GPU or a worker has a default of its own."""
    capped: bool = False
    """Whether a limit on the process's address space has lowered the budget."""

    @staticmethod
    def of(n_jobs: object = None, max_memory: object = None) -> "Resources":
        """Translate the parameters of an estimator."""
        threads, limit = within_limits(_threads(n_jobs))
        memory = _bytes(max_memory)
        return Resources(threads, int(min(memory, limit)), max_memory is not None, limit < memory)

    @property
    def scratch(self) -> int:
        """The bytes set aside for tiles and other temporary arrays, over all threads."""
        return min(self.memory // 4, self.threads * 2**25)

    @property
    def chunk(self) -> int:
        """The most doubles in one temporary array. A thread holds a handful at a time."""
        return max(self.scratch // (64 * self.threads), 2**10)

    def require(self, needed: float, purpose: str, advice: str = "") -> None:
        """Raise a MemoryError unless so many bytes fit the budget beside the scratch."""
        if not self.fits(needed):
            total = int(needed + min(needed / 3 + 4, self.threads * 2**25))
            limit = "the process's memory limit (ulimit)" if self.capped else "max_memory"
            raise MemoryError(
                f"{purpose} needs {total:,} bytes ({describe(total)}), but {limit} "
                f"{'leaves' if self.capped else 'is'} {describe(self.memory)}. "
                f"Raise {limit}{advice}."
            )

    def fits(self, needed: float) -> bool:
        return needed + self.scratch <= self.memory


def free_memory() -> int:
    """Return the bytes that this process could take now without swapping."""
    return int(min(psutil.virtual_memory().available, _machine_memory()))


def describe(size: float) -> str:
    """Write a number of bytes for people."""
    for unit, power in (("TB", 12), ("GB", 9), ("MB", 6), ("kB", 3)):
        if size >= 10**power:
            return f"{size / 10**power:.3g} {unit}"
    return f"{size:.0f} bytes"


@cache
def _cores() -> int:
    return int(joblib.cpu_count())


def _threads(n_jobs: object) -> int:
    if n_jobs is None:
        return _cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0; got {n_jobs!r}.")
    count = int(n_jobs)
    return count if count > 0 else max(_cores() + 1 + count, 1)


@cache
def _machine_memory() -> int:
    return int(min(psutil.virtual_memory().total, memory_limit()))


def _bytes(size: object) -> int:
    if size is None:
        return int(DEFAULT_FRACTION * _machine_memory())
    count = 0.0
    if isinstance(size, str) and (match := _SIZE.fullmatch(size)):
        number, prefix, binary = match.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        count = float(number) * (1024 if binary else 1000) ** power
    elif isinstance(size, Real) and not isinstance(size, bool):
        count = float(size)
    if not 1 <= count < float("inf"):
        raise ValueError(
            f'max_memory must be a positive number of bytes or a size such as "2GB"; got {size!r}.'
        )
    return int(count)


def peak_memory() -> int:
    """Return the most bytes that this process has held."""
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
