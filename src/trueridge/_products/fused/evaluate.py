"""The fused product between two sets of rows, on which predictions rest."""

from collections.abc import Callable

import numpy as np

from trueridge._arrays import Array, Rows, spans
from trueridge._products.fused.layout import Layout, Points
from trueridge._products.fused.panels import COLUMNS, every_tile, pack, panel_count, unpack
from trueridge._products.fused.patches import patch_side
from trueridge._products.fused.routine import SIDE
from trueridge._products.precision import Precision, accumulate
from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool
from trueridge.kernels._base import Kernel


def evaluate(
    kernel: Kernel, Z: Rows, X: Rows, V: Array, pool: WorkerPool, resources: Resources
) -> Array:
    """Return k(Z, X) @ V in double precision, packing a part of each at a time."""
    double = Precision.DOUBLE
    layout = Layout.of(kernel, double, X, Z)
    sweep = layout.sweep()
    n_features = layout.height
    width = min(V.shape[1], COLUMNS)
    most = max(resources.chunk // (SIDE * max(n_features, width)), 1)
    side = min(patch_side(n_features, width, resources), most)
    height = min(side, max(panel_count(Z.shape[0]) // 8, 1))
    total = np.zeros((2, Z.shape[0], V.shape[1]))
    for part in spans(len(V), SIDE * min(max(side**2 // height, 1), most)):
        columns = layout.pack(X[part])
        for some in spans(V.shape[1], width):
            vectors = pack(V[part, some], double)

            def add(
                rows: slice, columns: Array = columns, vectors: Array = vectors, some: slice = some
            ) -> None:
                points = layout.pack(Z[rows])
                listed = every_tile(points, columns)
                sums, _ = sweep.multiply(listed, (points, columns), (vectors, vectors))
                count = rows.stop - rows.start
                accumulate(total[:, rows, some], *(unpack(sums[:, :, k], count) for k in (0, 1)))

            pool.run(add, spans(Z.shape[0], SIDE * height))
    return np.asarray(total[0])


def cross_rows(kernel: Kernel, Z: Rows, X: Rows) -> Callable[[Array], Array]:
    """Return a serial function from row numbers to a new array of k(Z[rows], X)."""
    layout = Layout.of(kernel, Precision.DOUBLE, Z, X)
    columns = layout.points(X)

    def block(rows: Array) -> Array:
        some = Z[rows]
        return Points(layout.pack(some), some.shape[0], columns.sweep).block(columns)

    return block
