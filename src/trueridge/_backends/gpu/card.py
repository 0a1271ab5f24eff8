"""A PyTorch device with a memory budget, and the way arrays go to it and come back."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from trueridge._arrays import Array
from trueridge._backends.operator import UnavailableError
from trueridge._backends.precision import Precision
from trueridge._backends.resources import Resources, describe

DEFAULT_SHARE = 0.8
"""The share of a card's free memory that is the default budget."""

CORES_PER_MULTIPROCESSOR = 6
"""128 single-precision lanes against a core's 16, at a somewhat lower clock."""


def dtype_of(precision: Precision) -> torch.dtype:
    return torch.float32 if precision is Precision.SINGLE else torch.float64


def to_host(tensor: Tensor) -> Array:
    return np.asarray(tensor.cpu().numpy())


@dataclass(frozen=True)
class Card:
    """`memory` is in bytes, and `cores` is how many of a processor's its speed is worth."""

    device: torch.device
    memory: int
    cores: int

    @staticmethod
    def named(name: str, resources: Resources) -> "Card":
        """Find the card "cuda" or "cuda:1"."""
        if not torch.cuda.is_available():
            raise UnavailableError(
                f"backend={name!r} needs a CUDA card, and PyTorch {torch.__version__} finds none. "
                "Install NVIDIA's driver and a CUDA build of PyTorch (see pytorch.org), "
                'or use backend="cpu".'
            )
        _, _, number = name.partition(":")
        index, count = int(number or torch.cuda.current_device()), torch.cuda.device_count()
        if index >= count:
            raise UnavailableError(
                f"There is no card {name!r}: PyTorch finds {count}, numbered from 0."
            )
        cached = torch.cuda.memory_reserved(index) - torch.cuda.memory_allocated(index)
        memory = int(DEFAULT_SHARE * (torch.cuda.mem_get_info(index)[0] + cached))
        multiprocessors = torch.cuda.get_device_properties(index).multi_processor_count
        return Card(
            torch.device("cuda", index),
            min(memory, resources.memory) if resources.chosen else memory,
            CORES_PER_MULTIPROCESSOR * multiprocessors,
        )

    @property
    def scratch(self) -> int:
        """The bytes set aside for passing tensors."""
        return min(self.memory // 4, 2**32)

    @property
    def piece(self) -> int:
        """The most doubles in one passing tensor. A profile may hold a dozen at a time."""
        return max(self.scratch // 128, 1)

    def require(self, needed: float, purpose: str) -> None:
        if needed + self.scratch > self.memory:
            raise MemoryError(
                f"{purpose} needs {describe(needed + self.scratch)} on the card, whose budget is "
                f"{describe(self.memory)}. Raise max_memory, or free the card."
            )

    def put(self, array: Array, precision: Precision = Precision.DOUBLE) -> Tensor:
        """Return a contiguous copy on the card."""
        return torch.from_numpy(np.array(array, precision.dtype, order="C")).to(self.device)

    def index(self, index: Array | slice) -> Tensor | slice:
        if isinstance(index, slice):
            return index
        return torch.from_numpy(np.array(index, np.int64)).to(self.device)

    def zeros(self, *shape: int, precision: Precision = Precision.DOUBLE) -> Tensor:
        return torch.zeros(shape, dtype=dtype_of(precision), device=self.device)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Make this the current card, and keep single precision from being lowered further.

        TF32 and autocast never apply to doubles, so no bound depends on this. They would
        only spoil the sketch.
        """
        matmul = torch.backends.cuda.matmul
        with ExitStack() as stack:
            if self.device.type == "cuda":
                stack.enter_context(torch.cuda.device(self.device))
            stack.enter_context(torch.autocast(self.device.type, enabled=False))
            if matmul.fp32_precision == "tf32":
                stack.callback(setattr, matmul, "fp32_precision", "tf32")
                matmul.fp32_precision = "ieee"
            yield
