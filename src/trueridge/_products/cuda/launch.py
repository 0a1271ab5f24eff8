"""Launches the Triton programs, which never write a tile of K to memory during a product.

A term of the measure meets the roundings of `Measure.roundings`, with one addition a feature.
A term of a sum meets 16 in its run. The low parts of a stretch, at most 2**16 runs, are each
under u times its sum of magnitudes, so adding them plainly errs by under 2**32·u² of it.
That leaves `SUM_ROUNDINGS` with room to spare.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import Tensor
from torch.nn.functional import pad

from trueridge._arrays import spans
from trueridge._products.cuda import programs
from trueridge._products.cuda.source import profile_of
from trueridge._products.cuda.tiles import Tiles
from trueridge._products.precision import accumulate
from trueridge._products.sums import RUN
from trueridge.kernels._measures import Measure

THREADS = 128
"""Of one program: four warps."""

VECTORS = 8
"""The most that share a pass over K."""

PROGRAMS = 4096
"""So many keep a large GPU busy. Where the rows are too few, the columns are divided too."""

LONGEST_STRETCH = RUN * 2**16


@dataclass(frozen=True)
class TritonTiles(Tiles):
    """For the squared and the absolute distance."""

    @cached_property
    def _constants(self) -> dict[str, Any]:
        return {
            "SQUARED": self.kernel.measure is Measure.SQUARED,
            "WEIGHED": self.gamma is not None,
            "PROFILE": profile_of(self.kernel),
            "RUN": RUN,
            "enable_fp_fusion": True,  # which only removes roundings
        }

    def _points(self, left: Tensor, right: Tensor) -> tuple[Tensor, ...]:
        """Without a gamma, the programs take a pointer that they never read."""
        return left.contiguous(), right, left if self.gamma is None else self.gamma

    def block(self, left: Tensor, right: Tensor) -> Tensor:
        # The longer side goes along the threads.
        if left.shape[1] < right.shape[1]:
            return self.block(right, left).T
        count, right = right.shape[1], _padded(right)
        height, width = left.shape[1], right.shape[1]
        out = left.new_empty((width, height))
        programs.fill[(_parts(height, THREADS) * (width // RUN),)](
            *self._points(left, right),
            out,
            height,
            width,
            len(left),
            **self._constants,
            STRIP=THREADS,
        )
        return out[:count].T

    def sums(self, left: Tensor, right: Tensor, V: Tensor) -> Tensor:
        total, right = V.new_zeros((2, left.shape[1], V.shape[1])), _padded(right)
        for some in spans(V.shape[1], VECTORS):
            count = some.stop - some.start
            vectors = V.new_zeros((1 << (count - 1).bit_length(), right.shape[1]))
            vectors[:count, : len(V)] = V[:, some].T
            width = max(2 * len(vectors) * _parts(len(V), LONGEST_STRETCH), len(left))
            for rows in spans(left.shape[1], max(self.chunk // width, 1)):
                total[:, rows, some] = self._multiply(left[:, rows], right, vectors)[:, :count].mT
        return total

    def _multiply(self, left: Tensor, right: Tensor, vectors: Tensor) -> Tensor:
        height, width = left.shape[1], right.shape[1]
        # Rows of one thread share their loads, as far as its registers allow.
        strip = THREADS * (1 if left.element_size() == 8 else 4 if len(vectors) <= 2 else 2)
        strips, room = _parts(height, strip), self.chunk // (2 * len(vectors) * height)
        wanted = max(min(PROGRAMS // strips, width // 256, room), 1)
        stretch = min(RUN * _parts(width, RUN * wanted), LONGEST_STRETCH)
        out = left.new_empty((_parts(width, stretch), 2, len(vectors), height))
        sizes = height, width, stretch, len(left)
        programs.multiply[strips, len(out)](
            *self._points(left, right),
            vectors,
            out,
            *sizes,
            **self._constants,
            STRIP=strip,
            VECTORS=len(vectors),
        )
        while len(out) > 1:
            half = len(out) // 2
            accumulate(out[:half].transpose(0, 1), out[-half:, 0], out[-half:, 1])
            out = out[:-half]
        accumulate(out[0], 0.0)  # so that the high part alone is the rounded sum
        return out[0]


def _padded(points: Tensor) -> Tensor:
    """Return contiguous points that fill whole runs. Those added lie at the origin."""
    return pad(points, (0, -points.shape[1] % RUN)).contiguous()


def _parts(count: int, size: int) -> int:
    return -(-count // size)
