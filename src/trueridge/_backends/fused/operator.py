"""The fast operator, for dense rows and kernels that are a profile of one measure."""

from dataclasses import replace
from functools import cached_property
from math import inf

import numpy as np

from trueridge._arrays import Array, spans
from trueridge._backends.factor import ShardedFactor
from trueridge._backends.fused import shortcut
from trueridge._backends.fused.panels import (
    COLUMNS,
    Points,
    pack,
    panel_count,
    sweep_for,
    unpack,
)
from trueridge._backends.fused.patches import NEGLIGIBLE, Patch, Patches
from trueridge._backends.fused.routine import AREA, SIDE
from trueridge._backends.fused.stored import SPLIT_ERROR, SPLIT_UNDERFLOW, Tiles
from trueridge._backends.neighbours import Neighbours
from trueridge._backends.operator import DivisibleOperator, Shard
from trueridge._backends.precision import SUM_ROUNDINGS, Enclosure, Precision, accumulate
from trueridge._backends.resources import Resources
from trueridge._backends.space import FEW_FEATURES
from trueridge._backends.threads import Workers
from trueridge.kernels._base import ProfileKernel, Rounding
from trueridge.kernels._distance import RadialKernel
from trueridge.kernels._measures import Measure

_SLOWDOWN = {
    Precision.SINGLE: 1.0,
    Precision.COARSE: 2.4,
    Precision.DOUBLE: 2.3,
    Precision.EXTENDED: 50.0,
}


class FusedOperator(DivisibleOperator):
    """Visits each symmetric pair of rows once, and skips tiles that are provably negligible.

    Patches are summed in a fixed order, so no result depends on how threads are timed.
    """

    def __init__(
        self, kernel: ProfileKernel, X: Array, workers: Workers, resources: Resources
    ) -> None:
        self._kernel, self._X, self.workers, self._resources = kernel, X, workers, resources
        self.size, self._features = X.shape
        self._spatial = isinstance(kernel, RadialKernel) and self._features <= FEW_FEATURES
        self._packed: dict[Precision, Points] = {}
        self._has_shortcut = shortcut.applies(kernel, self._features)
        self._lifted: dict[Precision, Points] = {}
        self._panels = panel_count(self.size)
        self._patches = Patches(kernel, X, resources)
        self._kept: Precision | None = None
        self._stored: dict[Precision, list[Tiles]] = {}
        """By the precisions of the products that they serve."""
        self.store(None)

    def points(self, precision: Precision) -> Points:
        """Return the rows as the code of this precision reads them."""
        if precision not in self._packed:
            if precision is Precision.EXTENDED:
                sweep = sweep_for(self._kernel, self._X, precision)
                self._packed[precision] = replace(self.points(Precision.DOUBLE), sweep=sweep)
            else:
                self._packed[precision] = Points.of(self._kernel, self._X, precision)
        return self._packed[precision]

    def _takes_shortcut(self, precision: Precision) -> bool:
        return self._has_shortcut and precision in (Precision.SINGLE, Precision.COARSE)

    def _quickest(self, precision: Precision) -> Points:
        """Return the points for a product, which may take the shortcut if precision allows."""
        points = self.points(precision.arithmetic)
        if not self._takes_shortcut(precision):
            return points
        if precision not in self._lifted:
            self._lifted[precision] = points.lifted(self._kernel, self._X)
        return self._lifted[precision]

    @cached_property
    def _magnitude(self) -> Array:
        return self._kernel.magnitude(self._X)

    @cached_property
    def _fits_single(self) -> bool:
        if not 1e-6 < self._magnitude.max() < 1e6:
            return False
        # Rounded coordinates must still tell apart rows that the kernel tells apart.
        with np.errstate(over="ignore"):
            size = np.abs(self.points(Precision.SINGLE).panels).max(axis=1).ravel()[: self.size]
        return bool(size.max() < 1e9 and np.median(size) < 1e3)

    def supports(self, precision: Precision) -> bool:
        if precision is Precision.SINGLE:
            return self._fits_single
        if precision is Precision.COARSE:
            return self._has_shortcut and Precision.DOUBLE not in self._stored
        return precision is Precision.DOUBLE or self._kernel.extends

    def cost(self, precision: Precision, columns: int, *, stored: bool = False) -> float:
        per_feature = {Measure.ABSOLUTE: 2.0, Measure.ANGLE: 2.4}.get(self._kernel.measure, 1.2)
        entry = 16 if stored else 11 + per_feature * self._features
        if self._takes_shortcut(precision) and not stored:
            entry = 1.1 * self._features + (7 if self._kernel.measure is Measure.SQUARED else 2)
        per_pair = entry * max(-(-columns // COLUMNS), 1) + 2.7 * columns
        return (
            self.size**2 / 2 * self._patches.reach(precision)[1] * per_pair * _SLOWDOWN[precision]
        )

    def storage(self, precision: Precision) -> float:
        unsplittable = precision is Precision.COARSE and not self._fits_single
        if precision is Precision.EXTENDED or unsplittable:
            return inf
        return self._panels * (self._panels + 1) / 2 * AREA * precision.dtype.itemsize

    def store(self, precision: Precision | None) -> None:
        # X, its panels in two precisions, plain and lifted, and a passing copy for packing.
        lifted = 24 * (self._features + 1) * self._has_shortcut
        self.nbytes = self._panels * SIDE * (28 * self._features + lifted)
        self.nbytes += int(self.storage(precision)) if precision else 0
        if precision is self._kept:
            return
        self._kept, self._stored = None, {}
        if precision is None:
            return
        points, (reach, _) = (
            self.points(precision.arithmetic),
            self._patches.reach(precision.arithmetic),
        )
        split = precision is Precision.COARSE

        def fill(patch: Patch) -> Tiles:
            tiles, panels = (
                self._patches.tiles(patch, reach),
                [points.panels[part] for part in patch],
            )
            if split:
                return Tiles.split(points.sweep, tiles, *panels)
            return Tiles(tiles, points.sweep.fill(tiles, *panels))

        served = (Precision.SINGLE, Precision.DOUBLE) if split else (precision,)
        filled = list(self.workers.map(fill, self._patches.own))
        self._kept, self._stored = precision, dict.fromkeys(served, filled)

    def diagonal(self) -> Array:
        return self._kernel.diagonal(self._X)

    def block(self, rows: Array | slice, columns: Array | slice, precision: Precision) -> Array:
        points = self.points(precision)
        return points.take(rows).against(points.take(columns))

    def matrix(self) -> Array:
        K, points = np.zeros((self.size, self.size)), self.points(Precision.DOUBLE)

        if self._kept is Precision.DOUBLE:
            parts = list(spans(self.size, SIDE))
            for patch, tiles in zip(self._patches.own, self._stored[self._kept], strict=True):
                for (i, j, _), tile in zip(tiles.listed, tiles.high, strict=True):
                    place = K[parts[patch[1].start + j], parts[patch[0].start + i]]
                    place[:] = tile.T[: len(place), : place.shape[1]]
            return K

        def strip(rows: slice) -> None:
            for columns in spans(rows.stop, max(self._resources.piece // AREA, 1) * SIDE):
                K[rows, columns] = points.take(rows).against(points.take(columns))

        self.workers.run(strip, spans(self.size, SIDE))
        return K

    def divide(self, share: slice) -> None:
        if share != self.share:
            self._patches.divide(share)
        super().divide(share)

    def sums(self, V: Array, precision: Precision, *, careful: bool = True) -> Array:
        """Return what the patches add to KV, as high parts and, if careful, low parts."""
        stored, (reach, _) = self._stored.get(precision), self._patches.reach(precision)
        points = self.points(precision) if stored else self._quickest(precision)
        numbers = range(len(self._patches.own))
        # Scaled by powers of two, which is exact, any V fits the range of single precision.
        scale = np.ldexp(1.0, np.frexp(np.abs(V).max(axis=0))[1])
        result = np.empty((2, *V.shape))
        width = min(COLUMNS, max(self._resources.piece // (4 * SIDE * self._patches.side), 1))
        for some in spans(V.shape[1], width):
            vectors = pack(V[:, some] / scale[some], precision)

            def multiply(number: int, vectors: Array = vectors) -> list[Array]:
                i, j = patch = self._patches.own[number]
                sweep, both = points.sweep, (vectors[i], vectors[j])
                if stored:
                    return sweep.multiply_filled(stored[number].read(precision), both)
                panels = points.panels[i], points.panels[j]
                return sweep.multiply(self._patches.tiles(patch, reach), panels, both)

            total = np.zeros((2, *vectors.shape))
            for number, parts in zip(numbers, self.workers.map(multiply, numbers), strict=True):
                for where, part in zip(self._patches.own[number], parts, strict=True):
                    if not careful:
                        total[0, where] += part[:, :, 0]
                    else:
                        accumulate(total[:, where], part[:, :, 0], part[:, :, 1])
            result[:, :, some] = [unpack(plane, self.size) * scale[some] for plane in total]
        return result

    def product(self, V: Array, precision: Precision) -> Array:
        return np.asarray(self.sums(V, precision, careful=False)[0])

    def enclose(self, V: Array, precision: Precision) -> Enclosure:
        high, low = self.sums(V, precision)
        unit, formula = precision.arithmetic.value, self._quickest(precision).sweep.formula
        entry = self._kernel.entry_error(Rounding(unit, formula.roundings * unit, self._features))
        share = entry + SUM_ROUNDINGS * unit + 2 * NEGLIGIBLE * precision.value
        if precision is Precision.COARSE:
            share += precision.value
        underflow, sizes = 0.0, np.abs(V)
        if self._kept is Precision.COARSE and precision in self._stored:
            share, underflow = share + SPLIT_ERROR, SPLIT_UNDERFLOW * sizes.sum(axis=0)
        error = share * np.outer(self._magnitude, self._magnitude @ sizes) + underflow
        return Enclosure(high, low, error)

    def shard(self, scale: Array, precision: Precision, own: slice) -> Shard:
        self.points(precision)  # packed here once, not by every thread
        near = Neighbours(self._kernel, self._X[own]) if self._spatial else None
        return ShardedFactor(self, scale, precision, self.workers, self._resources, near, own)
