"""Devices by the names that `backend` gives them. PyTorch and Dask are imported only if needed."""

import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

from trueridge._products.cpu import Cpu
from trueridge._products.interfaces import Device, UnavailableError
from trueridge._system.blas_limits import blas_threads
from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool

_NAME = re.compile(r"cpu|dask|dask\+cuda|cuda(:(0|[1-9][0-9]{0,2}))?")


@dataclass(frozen=True)
class Machine:
    """Where to compute, as an estimator's `backend`, `n_jobs` and `max_memory` say."""

    backend: str
    resources: Resources

    def device(self) -> AbstractContextManager[Device]:
        return open_device(self.backend, self.resources)

    def cpu(self) -> AbstractContextManager[Cpu]:
        return open_cpu(self.resources)


@contextmanager
def open_cpu(resources: Resources) -> Iterator[Cpu]:
    """Start threads that are gone, with BLAS's own limits restored, when the block ends."""
    with blas_threads(resources.threads), WorkerPool(resources.threads) as pool:
        yield Cpu(resources, pool)


@contextmanager
def open_device(name: object, resources: Resources) -> Iterator[Device]:
    """Open the device that an estimator's `backend` names, or raise `UnavailableError`."""
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise ValueError(
            'backend must be "cpu", "cuda", a GPU such as "cuda:1", "dask" or "dask+cuda"; '
            f"got {name!r}."
        )
    with open_cpu(resources) as cpu, _naming_a_full_gpu(), ExitStack() as stack:
        if name.startswith("dask"):
            _require("dask", "distributed")
            from trueridge._products.dask.device import open_cluster

            on_worker = partial(_cuda, "cuda") if name == "dask+cuda" else None
            yield stack.enter_context(open_cluster(cpu, on_worker))
        else:
            yield cpu if name == "cpu" else _cuda(name, cpu)


@contextmanager
def _naming_a_full_gpu() -> Iterator[None]:
    """Turn PyTorch's error, from this process or from a worker, into a `MemoryError`."""
    try:
        yield
    except RuntimeError as error:
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(error, torch.OutOfMemoryError):
            raise
        raise MemoryError(
            "The GPU ran out of memory, perhaps because another program has taken some. Free the "
            'GPU, lower max_memory, or use backend="cpu".'
        ) from error


def _cuda(name: str, cpu: Cpu) -> Device:
    _require("gpu", "torch")
    from trueridge._products.cuda.device import CudaDevice, triton_works
    from trueridge._products.cuda.gpu import Gpu

    gpu = Gpu.named(name, cpu.resources)
    return CudaDevice(cpu, gpu, triton=triton_works(gpu))


def _require(extra: str, package: str) -> None:
    if find_spec(package) is None:
        raise UnavailableError(
            f"This back end needs {package}. Install with: pip install 'trueridge[{extra}]'"
        )
