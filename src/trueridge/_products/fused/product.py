"""Products with K for kernels whose every term is a profile of one measure.

Each symmetric pair of rows is visited once, and tiles that are proven negligible are skipped.
Patches are summed in a fixed order, so no result depends on how the threads are timed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse

from trueridge._arrays import Array, Index, Rows, spans
from trueridge._products.enclosure import Method
from trueridge._products.fusable import has_factors
from trueridge._products.fused import factored, patches
from trueridge._products.fused.compiler import Sweep
from trueridge._products.fused.layout import Layout, Points
from trueridge._products.fused.panels import COLUMNS, pack, panel_count, unpack
from trueridge._products.fused.patches import Patch, Skipping
from trueridge._products.fused.routine import AREA, SIDE
from trueridge._products.fused.stored import (
    SMALLEST_SPLIT,
    SPLIT_ERROR,
    SPLIT_UNDERFLOW,
    StoredTiles,
    TileLayout,
)
from trueridge._products.interfaces import Capabilities
from trueridge._products.precision import (
    SUM_ROUNDINGS,
    Precision,
    Storage,
    accumulate,
    column_scales,
)
from trueridge._products.space import coordinates
from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool
from trueridge.kernels._gram import Gram
from trueridge.kernels._measures import Measure, squared_norms
from trueridge.kernels._terms import ComposedKernel, Size, Term, terms_of

SINGLE, DOUBLE, EXTENDED = Precision

_Piece = tuple[Patch, Callable[[tuple[Array, Array]], list[Array]]]
"""A patch, and the function that multiplies it by its panels of the vectors."""


@dataclass(frozen=True)
class _CompiledProduct:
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
        self._gram = gram
        self._kernel = gram.kernel
        self._X = gram.centres
        self._pool = pool
        self._resources = resources
        self._partition = partition
        self._terms = terms_of(gram.kernel)
        work = sum(term.stored(self._X) + 8 for term in self._terms) - 8
        self._side = patches.panels_per_patch(gram.size, work, resources)
        self._stored = gram.stored if isinstance(gram.stored, StoredTiles) else None
        widths = [(term.kernel, term.width(self._X)) for term in self._terms]
        self._factored_widths = [d for kernel, d in widths if has_factors(kernel, d)]
        self._factors = bool(self._factored_widths)

    def capabilities(self) -> Capabilities:
        magnitude = self._gram.magnitude()
        single = 1e-6 < magnitude.max() < 1e6 and self._parts_fit_single()
        precisions = (SINGLE, DOUBLE) if single else (DOUBLE,)
        density = {each: Skipping(self._gram, each.value).density for each in precisions}
        panels = panel_count(self._gram.size)
        entries = panels * (panels + 1) / 2 * AREA
        storage = {Storage.DOUBLE: 8 * entries} | ({Storage.SINGLE: 4 * entries} if single else {})
        if single and magnitude.min() > SMALLEST_SPLIT:
            storage[Storage.SPLIT] = 8 * entries
        # The rows, their panels for the solver and for the proof, and a copy while packing.
        layout = self._layout(DOUBLE)
        factors = sum(d + 2 for d in self._factored_widths)
        host_bytes = panels * SIDE * (20 * layout.height + 24 * factors)
        host_bytes += self._gram.nbytes + 8 * layout.workspace * self._resources.threads
        return Capabilities("factored" if self._factors else "fused", density, storage, host_bytes)

    def _parts_fit_single(self) -> bool:
        X = self._X
        sample = X[:: X.shape[0] // 256 + 1]
        if isinstance(self._kernel, ComposedKernel) and Size.of(self._kernel, sample).peak > 1e18:
            return False
        if not sparse.issparse(X):
            sample = np.vstack([sample, X.min(axis=0), X.max(axis=0)])
        return all(_fits_single(term, X, sample) for term in self._terms)

    def _layout(self, precision: Precision, *, factors: bool = False) -> Layout:
        return Layout.of(self._kernel, precision, self._X, factors=factors)

    def _patches(self) -> list[Patch]:
        threads = self._resources.threads
        return patches.upper_triangle(self._gram.size, self._side, threads, self._partition)

    def stored(self, storage: Storage) -> StoredTiles:
        precision = storage.precision
        points = self._layout(precision).points(self._X)
        skipping = Skipping(self._gram, precision.value)

        def fill(patch: Patch) -> tuple[Patch, TileLayout]:
            panels = points.panels[patch[0]], points.panels[patch[1]]
            return patch, TileLayout.of(storage, points.sweep, skipping.remaining(patch), panels)

        return StoredTiles(storage, tuple(self._pool.map(fill, self._patches())))

    def product(self, precision: Precision) -> _CompiledProduct:
        def computed() -> list[_Piece]:
            layout = self._layout(precision, factors=precision is SINGLE)
            return self._pieces(layout, precision.value)

        pieces = cache(lambda: self._stored_pieces(precision) or computed())
        plain = cache(lambda: self._layout(precision).points(self._X))
        return _CompiledProduct(
            lambda V: self._sums(pieces(), precision, V, accurate=False)[0], plain
        )

    def methods(self) -> list[Method]:
        methods = [self._method(DOUBLE)]
        stored = self._stored
        if stored and stored.serves(DOUBLE):
            error = methods[0].relative_error
            if stored.storage is Storage.SPLIT:
                least = min(SMALLEST_SPLIT, float(self._gram.magnitude().min()))
                error += SPLIT_ERROR + (SPLIT_UNDERFLOW / least / least if least else np.inf)
            methods.insert(
                0, Method(error, partial(self._sums, self._stored_pieces(DOUBLE), DOUBLE))
            )
        elif self._factors:
            methods.insert(0, self._method(DOUBLE, factors=True))
        if all(term.kernel.extends for term in self._terms):
            methods.append(self._method(EXTENDED))
        return methods

    def _method(self, precision: Precision, *, factors: bool = False) -> Method:
        """Add up the errors of an entry, of the terms that are skipped, and of the sum."""
        layout = self._layout(precision, factors=factors)
        unit = precision.value
        skipped = factored.ERROR if factors else unit
        pieces = cache(partial(self._pieces, layout, skipped))
        error = layout.error(2 * patches.NEGLIGIBLE * skipped) + SUM_ROUNDINGS * unit
        return Method(error, lambda V: self._sums(pieces(), precision, V))

    def _pieces(self, layout: Layout, error: float) -> list[_Piece]:
        points = layout.points(self._X)
        skipping = Skipping(self._gram, error)

        def multiply(patch: Patch, vectors: Any) -> list[Array]:
            panels = points.panels[patch[0]], points.panels[patch[1]]
            return points.sweep.multiply(skipping.remaining(patch), panels, vectors)

        return [(patch, partial(multiply, patch)) for patch in self._patches()]

    def _stored_pieces(self, precision: Precision) -> list[_Piece]:
        """Return the pieces that read stored tiles, or none if no tiles serve this precision."""
        if not (self._stored and self._stored.serves(precision)):
            return []
        sweep = Sweep(precision)

        def multiply(tiles: TileLayout, vectors: Any) -> list[Array]:
            return sweep.multiply_filled(tiles.read(precision), vectors)

        return [(patch, partial(multiply, tiles)) for patch, tiles in self._stored.patches]

    def _sums(
        self, pieces: Sequence[_Piece], precision: Precision, V: Array, *, accurate: bool = True
    ) -> Array:
        """Return what the pieces add to KV, as high parts and, if accurate, low parts."""
        scale = column_scales(V)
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

    def lower_triangle(self, precision: Precision) -> Array:
        n = self._gram.size
        stored = self._stored
        K = np.zeros((n, n), precision.dtype)
        parts = list(spans(n, SIDE))
        if stored and stored.storage is Storage.DOUBLE:
            for (top, left), tiles in stored.patches:
                for (i, j, _), tile in zip(tiles.listed, tiles.high, strict=True):
                    place = K[parts[left.start + j], parts[top.start + i]]
                    place[:] = tile.T[: len(place), : place.shape[1]]
            return K
        points = self._layout(DOUBLE).points(self._X)

        def fill(rows: slice) -> None:
            own = points.take(rows)
            for columns in spans(rows.stop, max(self._resources.chunk // AREA, 1) * SIDE):
                tiles = own.tiles(points.take(columns))[0, : own.count]
                place = K[rows, columns]
                whole, rest = divmod(place.shape[1], SIDE)
                place[:, : whole * SIDE].reshape(own.count, whole, SIDE)[:] = tiles[:, :whole]
                place[:, whole * SIDE :] = tiles[:, -1, :rest]

        if n > 4 * SIDE:
            self._pool.run(fill, spans(n, SIDE))
        else:
            K[:] = points.block(points)
        return K


@np.errstate(over="ignore")
def _fits_single(term: Term, X: Rows, sample: Rows) -> bool:
    """Tell whether rounded coordinates still tell apart the rows that a term does."""
    if term.kernel.measure is Measure.OVERLAP:
        squares = squared_norms(term.rows(X))
        return bool(np.all((squares == 0) | ((squares > 1e-18) & (squares < 1e18))))
    size = np.abs(coordinates(term.kernel, term.rows(sample))).max(axis=1)
    return bool(size.max() < 1e9 and np.median(size) < 1e3)
