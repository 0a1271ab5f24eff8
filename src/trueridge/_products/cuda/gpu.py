"""A PyTorch device with a memory budget, and the way that arrays go to it and come back."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from scipy import sparse
from torch import Tensor

from trueridge._arrays import Array
from trueridge._products.interfaces import UnavailableError
from trueridge._products.lowrank.tall import Arrays
from trueridge._system.resources import Resources, describe

DEFAULT_FRACTION = 0.8
"""The fraction of a GPU's free memory that is the default budget."""

CORES_PER_MULTIPROCESSOR = 6
"""It has 128 single-precision lanes against a core's 16, at a somewhat lower clock."""

FAST_DOUBLES = {(6, 0), (7, 0), (8, 0), (9, 0), (10, 0)}
"""The compute capabilities whose doubles take twice as long as singles: P100 to B200."""

SLOW_DOUBLES = 64.0
"""On other cards, a double takes up to this many times as long as a single."""


@dataclass(frozen=True)
class Gpu(Arrays):
    """A card, and the part of its memory that we may use."""

    device: torch.device
    memory: int
    """The budget, in bytes."""
    cores: int
    """How many cores of a processor its speed is worth."""
    double_cost: float = 2.0
    """How many times as long an operation takes on doubles as on singles."""
    already_allocated: int = 0
    """The bytes of the user's own tensors, which the budget leaves out."""
    longest = 2**31

    @staticmethod
    def named(name: str, resources: Resources) -> "Gpu":
        """Find the GPU "cuda" or "cuda:1"."""
        if not torch.cuda.is_available():
            raise UnavailableError(
                f"backend={name!r} needs a CUDA GPU, and PyTorch {torch.__version__} finds none. "
                "Install NVIDIA's driver and a CUDA build of PyTorch (see pytorch.org), "
                'or use backend="cpu".'
            )
        _, _, number = name.partition(":")
        index = int(number or torch.cuda.current_device())
        count = torch.cuda.device_count()
        if index >= count:
            raise UnavailableError(
                f"There is no GPU {name!r}: PyTorch finds {count}, numbered from 0."
            )
        allocated = torch.cuda.memory_allocated(index)
        cached = torch.cuda.memory_reserved(index) - allocated
        memory = int(DEFAULT_FRACTION * (torch.cuda.mem_get_info(index)[0] + cached))
        card = torch.cuda.get_device_properties(index)
        return Gpu(
            torch.device("cuda", index),
            min(memory, resources.memory) if resources.explicit else memory,
            CORES_PER_MULTIPROCESSOR * card.multi_processor_count,
            2.0 if (card.major, card.minor) in FAST_DOUBLES else SLOW_DOUBLES,
            allocated,
        )

    @property
    def scratch(self) -> int:
        """The bytes set aside for temporary tensors."""
        return min(self.memory // 4, 2**32)

    @property
    def chunk(self) -> int:
        """The most doubles in one temporary tensor. A profile may hold a dozen at a time."""
        return max(self.scratch // 128, 1)

    @property
    def free(self) -> int:
        """The bytes of the budget that neither our tensors nor the scratch space take."""
        allocated = torch.cuda.memory_allocated(self.device) if self.device.type == "cuda" else 0
        return self.memory - self.scratch - max(allocated - self.already_allocated, 0)

    def require(self, needed: float, purpose: str) -> None:
        if needed + self.scratch > self.memory:
            raise MemoryError(
                f"{purpose} needs {describe(needed + self.scratch)} on the GPU, whose budget is "
                f"{describe(self.memory)}. Raise max_memory, or free the GPU."
            )

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Tensor:
        return torch.empty(shape, dtype=getattr(torch, np.dtype(dtype).name), device=self.device)

    def put(self, x: Any, dtype: DTypeLike = np.float64) -> Tensor:
        """Return a tensor on the GPU. A NumPy array is copied, and comes out contiguous."""
        tensor = x if isinstance(x, Tensor) else torch.from_numpy(np.array(x, dtype, order="C"))
        return tensor.to(self.device, getattr(torch, np.dtype(dtype).name))

    def get(self, x: Tensor) -> Array:
        return np.asarray(x.cpu().numpy())

    def columns(self, A: Tensor, numbers: Array | slice) -> Tensor:
        return A[:, numbers if isinstance(numbers, slice) else self.put(numbers, np.int64)]

    def column_squares(self, A: Tensor) -> Tensor:
        return A.square().sum(dim=0)

    def matmul(self, A: Tensor, B: Tensor, out: Tensor | None = None) -> Tensor:
        with self.working():
            return A @ B if out is None else out.copy_(A @ B)

    def sparse_product(self, G: sparse.csr_array, dtype: DTypeLike) -> Callable[[Tensor], Tensor]:
        entries = G.tocoo()
        places = self.put(np.stack(entries.coords), np.int64)
        values = self.put(entries.data, dtype)
        matrix = torch.sparse_coo_tensor(places, values, G.shape, check_invariants=True).coalesce()
        transposed = matrix.t().coalesce()
        return self.working()(lambda A: transposed @ (matrix @ A.T.contiguous()))

    @contextmanager
    def working(self) -> Iterator[None]:
        """Make this the current GPU, and keep single precision from being lowered further.

        TF32 and autocast never apply to doubles, so no bound depends on this. They would only
        spoil the preconditioner.
        """
        with ExitStack() as stack:
            if self.device.type == "cuda":
                stack.enter_context(torch.cuda.device(self.device))
            stack.enter_context(torch.autocast(self.device.type, enabled=False))
            # Each of these settings inherits from the one before it until it is assigned. Going
            # from the top, only those that the user has assigned are changed and put back.
            matmul = torch.backends.cuda.matmul
            levels: list[Any] = [torch.backends, torch.backends.cudnn, matmul]
            for level in levels:
                if matmul.fp32_precision == "tf32" and level.fp32_precision == "tf32":
                    stack.callback(setattr, level, "fp32_precision", "tf32")
                    level.fp32_precision = "ieee"
            yield
