"""Back ends by name. PyTorch and Dask are imported only when their back end is opened."""

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec

from trueridge._backends.cpu import Cpu
from trueridge._backends.operator import Backend, UnavailableError
from trueridge._backends.resources import Resources
from trueridge._backends.threads import Workers, blas_threads

_NAME = re.compile(r"cpu|dask|dask\+cuda|cuda(:(0|[1-9][0-9]{0,2}))?")


@contextmanager
def open_cpu(resources: Resources) -> Iterator[Cpu]:
    """Start threads that are gone, with BLAS's own limits restored, when the block ends."""
    with blas_threads(resources.threads), Workers(resources.threads) as workers:
        yield Cpu(resources, workers)


@contextmanager
def open_backend(name: object, resources: Resources) -> Iterator[Backend]:
    """Open the back end that an estimator's `backend` names, or raise `UnavailableError`."""
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise ValueError(
            'backend must be "cpu", "cuda", a card such as "cuda:1", "dask" or "dask+cuda"; '
            f"got {name!r}."
        )
    with open_cpu(resources) as cpu, ExitStack() as stack:
        if name.startswith("dask"):
            _require("dask", "distributed")
            from trueridge._backends.cluster.backend import open_cluster

            local = partial(_card, "cuda") if name == "dask+cuda" else None
            yield stack.enter_context(open_cluster(cpu, local))
        else:
            yield cpu if name == "cpu" else _card(name, cpu)


def _card(name: str, cpu: Cpu) -> Backend:
    fused = sys.platform == "linux"  # Triton is made for no other system
    _require("gpu", "torch", *["triton"] * fused)
    from trueridge._backends.gpu.backend import Gpu
    from trueridge._backends.gpu.card import Card

    return Gpu(cpu, Card.named(name, cpu.resources), fused=fused)


def _require(extra: str, *packages: str) -> None:
    if missing := [package for package in packages if find_spec(package) is None]:
        raise UnavailableError(
            f"This back end needs {' and '.join(missing)}. "
            f"Install with: pip install 'trueridge[{extra}]'"
        )
