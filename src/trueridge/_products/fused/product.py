"""Products with K for dense rows and kernels that are a profile of one measure.

Each symmetric pair of rows is visited once, and tiles that are proven negligible are skipped.
Patches are summed in a fixed order, so no result depends on how the threads are timed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from trueridge._arrays import Array, Index, spans
from trueridge._products.enclosure import Method
from trueridge._products.fused import factored, patches
from trueridge._products.fused.compiler import Sweep
from trueridge._products.fused.fill import Formula
from trueridge._products.fused.panels import (
    COLUMNS,
    Points,
    formula_for,
    pack,
    panel_count,
    unpack,
)
from trueridge._products.fused.patches import Patch, Skipping
from trueridge._products.fused.routine import AREA, SIDE
from trueridge._products.fused.stored import (
    SMALLEST_SPLIT,
    SPLIT_ERROR,
    SPLIT_UNDERFLOW,
    StoredTiles,
    Tiles,
)
from trueridge._products.interfaces import Capabilities
from trueridge._products.precision import SUM_ROUNDINGS, Precision, Storage, accumulate
from trueridge._products.space import coordinates
from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool
from trueridge.kernels._base import ProfileKernel
from trueridge.kernels._gram import Gram

SINGLE, DOUBLE, EXTENDED = Precision

_Piece = tuple[Patch, Callable[[tuple[Array, Array]], list[Array]]]
"""A patch, and the function that multiplies it by its panels of the vectors."""


@dataclass(frozen=True)
class _Product:
    """Packs the rows only when they are first needed."""

    apply: Callable[[Array], Array]
    points: Callable[[], Points]

    def block(self, rows: Index, columns: Index) -> Array:
        return self.points().take(rows).block(self.points().take(columns))


class FusedMatrix:
    """Makes each kind of product with one K. They share nothing but the read-only `gram`."""

    def __init__(
        self, gram: Gram, pool: WorkerPool, resources: Resources, partition: slice | None
    ) -> None:
        assert isinstance(gram.kernel, ProfileKernel)
        self._gram, self._kernel, self._X = gram, gram.kernel, gram.centres
        self._pool, self._resources, self._partition = pool, resources, partition
        self._side = patches.panels_per_patch(gram.size, gram.width, resources)
        self._stored = gram.stored if isinstance(gram.stored, StoredTiles) else None
        self._factors = factored.applies(self._kernel, self._X.shape[1])

    def capabilities(self) -> Capabilities:
        (n, d), magnitude = self._X.shape, self._gram.magnitude()
        single = 1e-6 < magnitude.max() < 1e6 and self._rows_fit_single()
        precisions = (SINGLE, DOUBLE) if single else (DOUBLE,)
        density = {each: Skipping(self._gram, each.value).density for each in precisions}
        panels = panel_count(n)
        entries = panels * (panels + 1) / 2 * AREA
        storage = {Storage.DOUBLE: 8 * entries} | ({Storage.SINGLE: 4 * entries} if single else {})
        if single and magnitude.min() > SMALLEST_SPLIT:
            storage[Storage.SPLIT] = 8 * entries
        # The rows, their panels for the solver and for the proof, and a copy while packing.
        host_bytes = panels * SIDE * (28 * d + 24 * (d + 1) * self._factors)
        return Capabilities("factored" if self._factors else "fused", density, storage, host_bytes)

    @np.errstate(over="ignore")
    def _rows_fit_single(self) -> bool:
        """Tell whether rounded coordinates still tell apart the rows that the kernel does."""
        X = self._X
        sample = np.vstack([X[:: len(X) // 256 + 1], X.min(axis=0), X.max(axis=0)])
        size = np.abs(coordinates(self._kernel, sample)).max(axis=1)
        return bool(size.max() < 1e9 and np.median(size) < 1e3)

    def _formula(self, precision: Precision, *, factors: bool = False) -> Formula:
        return replace(formula_for(self._kernel, self._X, precision), factored=factors)

    def _patches(self) -> list[Patch]:
        threads = self._resources.threads
        return patches.upper_triangle(len(self._X), self._side, threads, self._partition)

    def stored(self, storage: Storage) -> StoredTiles:
        precision = storage.precision
        points = Points.of(self._kernel, self._X, self._formula(precision))
        skipping = Skipping(self._gram, precision.value)

        def fill(patch: Patch) -> tuple[Patch, Tiles]:
            panels = points.panels[patch[0]], points.panels[patch[1]]
            return patch, Tiles.of(storage, points.sweep, skipping.remaining(patch), panels)

        return StoredTiles(storage, tuple(self._pool.map(fill, self._patches())))

    def product(self, precision: Precision) -> _Product:
        formula = self._formula(precision, factors=self._factors and precision is SINGLE)
        pieces = cache(
            lambda: self._stored_pieces(precision) or self._pieces(formula, precision.value)
        )
        plain = cache(partial(Points.of, self._kernel, self._X, replace(formula, factored=False)))
        return _Product(lambda V: self._sums(pieces(), precision, V, accurate=False)[0], plain)

    def methods(self) -> list[Method]:
        double, stored = self._formula(DOUBLE), self._stored
        methods = [self._method(double)]
        if stored and stored.serves(DOUBLE):
            split = SPLIT_ERROR + SPLIT_UNDERFLOW / SMALLEST_SPLIT**2
            error = methods[0].relative_error + split * (stored.storage is Storage.SPLIT)
            methods.insert(
                0, Method(error, partial(self._sums, self._stored_pieces(DOUBLE), DOUBLE))
            )
        elif self._factors:
            methods.insert(0, self._method(replace(double, factored=True)))
        if self._kernel.extends:
            methods.append(self._method(self._formula(EXTENDED)))
        return methods

    def _method(self, formula: Formula) -> Method:
        """Add up the errors of an entry, of its sum, and of the tiles that are skipped."""
        precision, kernel = formula.precision, self._kernel
        unit, extra = precision.value, factored.ERROR * formula.factored
        entry = kernel.computed_error(formula.roundings, formula.features, unit) + extra
        skipped = max(unit, extra)
        pieces = cache(partial(self._pieces, formula, skipped))
        error = entry + SUM_ROUNDINGS * unit + 2 * patches.NEGLIGIBLE * skipped
        return Method(error, lambda V: self._sums(pieces(), precision, V))

    def _pieces(self, formula: Formula, error: float) -> list[_Piece]:
        points, skipping = Points.of(self._kernel, self._X, formula), Skipping(self._gram, error)

        def multiply(patch: Patch, vectors: Any) -> list[Array]:
            panels = points.panels[patch[0]], points.panels[patch[1]]
            return points.sweep.multiply(skipping.remaining(patch), panels, vectors)

        return [(patch, partial(multiply, patch)) for patch in self._patches()]

    def _stored_pieces(self, precision: Precision) -> list[_Piece]:
        """Return the pieces that read stored tiles, or none if no tiles serve this precision."""
        if not (self._stored and self._stored.serves(precision)):
            return []
        sweep = Sweep(precision)

        def multiply(tiles: Tiles, vectors: Any) -> list[Array]:
            return sweep.multiply_filled(tiles.read(precision), vectors)

        return [(patch, partial(multiply, tiles)) for patch, tiles in self._stored.patches]

    def _sums(
        self, pieces: Sequence[_Piece], precision: Precision, V: Array, *, accurate: bool = True
    ) -> Array:
        """Return what the pieces add to KV, as high parts and, if accurate, low parts."""
        # Scaled by powers of two, any V fits the range of single precision. Only entries 1e300
        # times smaller than the largest lose anything, and far less than the largest's rounding.
        scale = np.ldexp(1.0, np.frexp(np.abs(V).max(axis=0))[1])
        result = np.empty((2, *V.shape))
        width = min(COLUMNS, max(self._resources.chunk // (4 * SIDE * self._side), 1))
        for some in spans(V.shape[1], width):
            vectors = pack(V[:, some] / scale[some], precision)

            def multiply(piece: _Piece, vectors: Array = vectors) -> list[Array]:
                (rows, columns), function = piece
                return function((vectors[rows], vectors[columns]))

            total = np.zeros((2, *vectors.shape))
            for (patch, _), parts in zip(pieces, self._pool.map(multiply, pieces), strict=True):
                for where, part in zip(patch, parts, strict=True):
                    if accurate:
                        accumulate(total[:, where], part[:, :, 0], part[:, :, 1])
                    else:
                        total[0, where] += part[:, :, 0]
            result[:, :, some] = [unpack(plane, len(V)) * scale[some] for plane in total]
        return result

    def lower_triangle(self) -> Array:
        n, stored = len(self._X), self._stored
        K, parts = np.zeros((n, n)), list(spans(n, SIDE))
        if stored and stored.storage is Storage.DOUBLE:
            for (top, left), tiles in stored.patches:
                for (i, j, _), tile in zip(tiles.listed, tiles.high, strict=True):
                    place = K[parts[left.start + j], parts[top.start + i]]
                    place[:] = tile.T[: len(place), : place.shape[1]]
            return K
        points = Points.of(self._kernel, self._X, self._formula(DOUBLE))

        def fill(rows: slice) -> None:
            for columns in spans(rows.stop, max(self._resources.chunk // AREA, 1) * SIDE):
                K[rows, columns] = points.take(rows).block(points.take(columns))

        self._pool.run(fill, parts)
        return K
