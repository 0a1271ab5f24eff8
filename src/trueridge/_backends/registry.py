"""Back ends by name."""

from collections.abc import Iterator
from contextlib import contextmanager

from trueridge._backends.cpu import Cpu
from trueridge._backends.operator import Backend
from trueridge._backends.resources import Resources
from trueridge._backends.threads import Workers, blas_threads


@contextmanager
def open_cpu(resources: Resources) -> Iterator[Cpu]:
    """Start threads that are gone, with BLAS's own limits restored, when the block ends."""
    with blas_threads(resources.threads), Workers(resources.threads) as workers:
        yield Cpu(resources, workers)


@contextmanager
def open_backend(name: object, resources: Resources) -> Iterator[Backend]:
    """Open the back end that an estimator's `backend` names."""
    if name != "cpu":
        raise ValueError(f'backend must be "cpu"; got {name!r}.')
    with open_cpu(resources) as cpu:
        yield cpu
