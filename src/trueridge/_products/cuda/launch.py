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

FEWEST_MIRRORED = 100_000
"""With fewer rows, launching the panels takes longer than the symmetry of K saves."""

MIRRORED_VECTORS = 2
"""With more vectors, the mirrored sums cost as much as the entries that they save."""

PANELS = 12
"""A symmetric product takes at least so many. Each computes the whole of its own square."""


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
        count = right.shape[1]
        right = _padded(right)
        height = left.shape[1]
        width = right.shape[1]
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
        total = V.new_zeros((2, left.shape[1], V.shape[1]))
        right = _padded(right)
        for some in spans(V.shape[1], VECTORS):
            count = some.stop - some.start
            vectors = _padded(_as_rows(V[:, some]))
            width = max(2 * len(vectors) * _parts(len(V), LONGEST_STRETCH), len(left))
            for rows in spans(left.shape[1], max(self.chunk // width, 1)):
                sums, _ = self._multiply(left[:, rows], right, vectors)
                total[:, rows, some] = sums[:, :count].mT
        return total

    def _multiply(
        self, left: Tensor, right: Tensor, vectors: Tensor, left_vectors: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the block's product with the vectors, as high parts and low parts.

        Also return its transpose's product with `left_vectors`, which is empty without them.
        """
        height = left.shape[1]
        width = right.shape[1]
        mirror = left_vectors is not None
        strip, warps = _shape(left.element_size(), len(vectors), mirror=mirror)
        strips = _parts(height, strip)
        room = self.chunk // (2 * len(vectors) * height)
        wanted = max(min(PROGRAMS * 4 // warps // strips, width // 256, room), 1)
        stretch = min(RUN * _parts(width, RUN * wanted), LONGEST_STRETCH)
        out = left.new_empty((_parts(width, stretch), 2, len(vectors), height))
        mirrored = left.new_empty((strips, len(vectors), width * mirror))
        programs.multiply[strips, len(out)](
            *self._points(left, right),
            vectors,
            out,
            vectors if left_vectors is None else left_vectors.contiguous(),
            mirrored if mirror else out,
            height,
            width,
            stretch,
            len(left),
            **self._constants,
            STRIP=strip,
            VECTORS=len(vectors),
            MIRROR=mirror,
            num_warps=warps,
        )
        while len(out) > 1:
            half = len(out) // 2
            accumulate(out[:half].transpose(0, 1), out[-half:, 0], out[-half:, 1])
            out = out[:-half]
        accumulate(out[0], 0.0)  # so that the high part alone is the rounded sum
        return out[0], mirrored.sum(dim=0)


@dataclass(frozen=True)
class SymmetricTiles(TritonTiles):
    """For a solver's products with the whole of K, whose two sides are the same points.

    An entry below the diagonal panels is computed once, and serves both of its rows. The mirrored
    sums are added plainly, so no bound may rest on this.
    """

    def sums(self, left: Tensor, right: Tensor, V: Tensor) -> Tensor:
        if len(V) < FEWEST_MIRRORED or V.shape[1] > MIRRORED_VECTORS:
            return super().sums(left, right, V)
        vectors = _as_rows(V)
        total = V.new_zeros((2, *vectors.shape))
        strip, _ = _shape(V.element_size(), len(vectors), mirror=True)
        strips = min(4 * self.chunk // vectors.numel(), len(V) // (PANELS * strip))
        for panel in spans(len(V), strip * max(strips, 1)):
            points = left[:, panel]
            own = vectors[:, panel]
            square, _ = self._multiply(points, _padded(points), _padded(own))
            accumulate(total[:, :, panel], *square)
            if panel.start:
                earlier = slice(0, panel.start)
                sums, mirrored = self._multiply(
                    points, _padded(left[:, earlier]), _padded(vectors[:, earlier]), own
                )
                accumulate(total[:, :, panel], *sums)
                accumulate(total[:, :, earlier], mirrored)
        return total[:, : V.shape[1]].mT


def _shape(itemsize: int, vectors: int, *, mirror: bool) -> tuple[int, int]:
    """Return the rows in one program's strip, and its warps.

    The rows of one thread share their loads, as far as its registers allow. Mirrored sums are
    taken across a strip, which one warp does with no shared memory.
    """
    singles = 512 if vectors <= 2 and not mirror else 256
    return singles if itemsize == 4 else 128, 1 if mirror else 4


def _as_rows(V: Tensor) -> Tensor:
    """Return the columns as rows, and rows of zeros that make their number a power of two."""
    count = V.shape[1]
    return pad(V.T, (0, 0, 0, (1 << (count - 1).bit_length()) - count))


def _padded(points: Tensor) -> Tensor:
    """Return contiguous points that fill whole runs. Those added lie at the origin."""
    return pad(points, (0, -points.shape[1] % RUN)).contiguous()


def _parts(count: int, size: int) -> int:
    return -(-count // size)
