"""Choose where a command computes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from trueridge._products.devices import open_device
from trueridge._system.resources import Resources

_SCHEDULER_TIMEOUT = 15
"""The seconds to wait for a scheduler."""


@dataclass(frozen=True, kw_only=True)
class ComputeOptions:
    """The flags that choose the back end and limit its resources."""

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

    def configure(self, estimator: Any) -> Any:
        """Set the estimator's back end and resources, and return it."""
        if hasattr(estimator, "backend"):
            estimator.set_params(backend=self.name)
        elif self.name != "cpu":
            raise ValueError(f"An approximate method runs on the CPU, not on {self.name}.")
        return estimator.set_params(max_memory=self.max_memory, n_jobs=self.jobs)

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Connect to the cluster or GPU before any work starts, and stay connected in the block."""
        with ExitStack() as stack:
            if self.scheduler and find_spec("distributed"):
                from distributed import Client

                stack.enter_context(Client(self.scheduler, timeout=_SCHEDULER_TIMEOUT))
            with open_device(self.name, self.resources):
                pass
            yield
