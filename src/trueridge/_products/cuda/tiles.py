"""Entries of K and their sums in plain PyTorch.

The rounding is that of `Measure.roundings` with one addition a feature, and of
`SUM_ROUNDINGS`. It assumes IEEE operations, and an exponential within three units in the
last place; CUDA documents one for doubles, as do the libraries behind PyTorch's CPU code.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from trueridge._arrays import spans
from trueridge._products.precision import accumulate
from trueridge._products.sums import LONGEST, RUN
from trueridge.kernels._arithmetic import Arithmetic, Number
from trueridge.kernels._base import ProfileKernel
from trueridge.kernels._measures import OPPOSITE, Measure


@dataclass(frozen=True)
class Tensors:
    """The `Arithmetic` of tensors that have the type and the device of `model`."""

    model: Tensor

    def decay(self, t: Number) -> Number:
        return torch.exp(-t)

    def log1p(self, x: Number) -> Number:
        return torch.log1p(x)

    def sqrt(self, x: Number) -> Number:
        return torch.sqrt(x)

    def minimum(self, x: Number, limit: float) -> Number:
        return torch.clamp(x, max=limit)

    def maximum(self, x: Number, limit: float) -> Number:
        return torch.clamp(x, min=limit)

    def where(self, condition: Number, yes: Number, no: Number) -> Number:
        # Left to itself, PyTorch would round two Python floats to single precision.
        dtype = self.model.dtype
        device = self.model.device
        both = (torch.as_tensor(x, dtype=dtype, device=device) for x in (yes, no))
        return torch.where(condition, *both)


@dataclass(frozen=True)
class Tiles:
    """A kernel between points, which are held with one feature a row.

    `gamma` has a value for each feature, or is None if the points are already scaled by it.
    """

    kernel: ProfileKernel
    gamma: Tensor | None
    chunk: int

    def block(self, left: Tensor, right: Tensor) -> Tensor:
        t = self._measure(self.kernel.measure, left, right)
        xp: Arithmetic = Tensors(t)
        entries: Tensor = self.kernel.profile(t, xp)
        return entries

    def _measure(self, measure: Measure, left: Tensor, right: Tensor) -> Tensor:
        if measure is Measure.INNER:
            return (left if self.gamma is None else left * self.gamma[:, None]).T @ right
        if measure is Measure.OVERLAP:
            shared = left.T @ right
            either = left.square().sum(0)[:, None] + right.square().sum(0) - shared
            return torch.where(either > 0, shared / either, 1.0)
        if measure is Measure.ANGLE:
            apart = self._measure(Measure.SQUARED, left, right)
            return apart / (self._measure(Measure.SQUARED, left, -right) + OPPOSITE)
        total = left.new_zeros((left.shape[1], right.shape[1]))
        for feature in range(len(left)):
            gap = left[feature, :, None] - right[feature]
            term = gap.square_() if measure is Measure.SQUARED else gap.abs_()
            total += term if self.gamma is None else term.mul_(self.gamma[feature])
        return total

    def sums(self, left: Tensor, right: Tensor, V: Tensor) -> Tensor:
        """Return k(left, right) @ V as high parts and low parts."""

        def block(rows: slice, columns: slice) -> Tensor:
            return self.block(left[:, rows], right[:, columns])

        return tiled_sums(block, left.shape[1], V, self.chunk, len(left))


def tiled_sums(
    block: Callable[[slice, slice], Tensor], height: int, V: Tensor, chunk: int, features: int
) -> Tensor:
    """Multiply V by a matrix that is given by its blocks. Return high parts and low parts."""
    total = V.new_zeros((2, height, V.shape[1]))
    width = min(len(V), LONGEST, max(chunk // max(features, RUN), 1))
    for rows in spans(height, max(chunk // max(width, features, RUN), 1)):
        for columns in spans(len(V), width):
            tile = block(rows, columns)
            for some in spans(V.shape[1], RUN):
                accumulate(total[:, rows, some], _short_sums(tile, V[columns, some]))
    return total


def _short_sums(A: Tensor, B: Tensor) -> Tensor:
    """Return A @ B as `sums.short_sums` does: runs of 16 in any order, then 7 halvings at most."""
    if rest := -len(B) % RUN:
        A = torch.nn.functional.pad(A, (0, rest))
        B = torch.nn.functional.pad(B, (0, 0, 0, rest))
    parts = torch.bmm(A.reshape(len(A), -1, RUN).transpose(0, 1), B.reshape(-1, RUN, B.shape[1]))
    while len(parts) > 1:
        half = len(parts) // 2
        parts[:half] += parts[len(parts) - half :]
        parts = parts[: len(parts) - half]
    return parts[0]
