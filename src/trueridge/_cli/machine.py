"""Where a command computes, and how much it used."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import psutil

from trueridge._backends.operator import UnavailableError
from trueridge._backends.registry import open_backend
from trueridge._backends.resources import Resources

_PATIENCE = 15
"""The seconds to wait for a scheduler."""


@dataclass(frozen=True, kw_only=True)
class Machine:
    """Each field is the flag of that name."""

    max_memory: str | None = None
    jobs: int | None = None
    backend: str | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.scheduler and not self.name.startswith("dask"):
            raise ValueError("--scheduler goes with --backend dask or dask+cuda.")
        if self.name.startswith("dask") and not self.scheduler:
            raise ValueError(
                f"--backend {self.name} needs --scheduler, with the address that `dask scheduler` "
                "prints."
            )

    @property
    def name(self) -> str:
        return self.backend or ("dask" if self.scheduler else "cpu")

    @property
    def resources(self) -> Resources:
        return Resources.of(self.jobs, self.max_memory)

    def assign(self, estimator: Any) -> Any:
        """Have the estimator compute here, and return it."""
        if hasattr(estimator, "backend"):
            estimator.set_params(backend=self.name)
        elif self.name != "cpu":
            raise ValueError(f"An approximate method runs on the CPU, not on {self.name}.")
        return estimator.set_params(max_memory=self.max_memory, n_jobs=self.jobs)

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Reach the cluster or the card before any work starts, and stay for the block."""
        try:
            with ExitStack() as stack:
                if self.scheduler and find_spec("distributed"):
                    from distributed import Client

                    stack.enter_context(Client(self.scheduler, timeout=_PATIENCE))
                with open_backend(self.name, self.resources):
                    pass
                yield
        except UnavailableError as error:
            raise ValueError(str(error)) from error


def peak_memory() -> int:
    """Return the most bytes that this process has held."""
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
