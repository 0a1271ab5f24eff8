"""The fused product between two sets of rows, on which predictions rest."""

from collections.abc import Callable

import numpy as np

from trueridge._arrays import Array, spans
from trueridge._products.fused.panels import (
    COLUMNS,
    Points,
    every_tile,
    formula_for,
    pack,
    panel_count,
    sweep_for,
    unpack,
)
from trueridge._products.fused.patches import patch_side
from trueridge._products.fused.routine import SIDE
from trueridge._products.precision import Precision, accumulate
from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool
from trueridge.kernels._base import ProfileKernel


def evaluate(
    kernel: ProfileKernel, Z: Array, X: Array, V: Array, pool: WorkerPool, resources: Resources
) -> Array:
    """Return k(Z, X) @ V in double precision, packing a part of each at a time."""
    double, n_features = Precision.DOUBLE, X.shape[1]
    sweep = sweep_for(kernel, formula_for(kernel, X, double))
    width = min(V.shape[1], COLUMNS)
    most = max(resources.chunk // (SIDE * max(n_features, width)), 1)
    side = min(patch_side(n_features, width, resources), most)
    height = min(side, max(panel_count(len(Z)) // 8, 1))
    total = np.zeros((2, len(Z), V.shape[1]))
    for part in spans(len(X), SIDE * min(max(side**2 // height, 1), most)):
        columns = pack(kernel.embed(X[part]), double)
        for some in spans(V.shape[1], width):
            vectors = pack(V[part, some], double)

            def add(
                rows: slice, columns: Array = columns, vectors: Array = vectors, some: slice = some
            ) -> None:
                points = pack(kernel.embed(Z[rows]), double)
                listed = every_tile(points, columns)
                sums, _ = sweep.multiply(listed, (points, columns), (vectors, vectors))
                count = rows.stop - rows.start
                accumulate(total[:, rows, some], *(unpack(sums[:, :, k], count) for k in (0, 1)))

            pool.run(add, spans(len(Z), SIDE * height))
    return np.asarray(total[0])


def cross_rows(kernel: ProfileKernel, Z: Array, X: Array) -> Callable[[Array], Array]:
    """Return a serial function from row numbers to a new array of k(Z[rows], X)."""
    formula = formula_for(kernel, Z, Precision.DOUBLE)
    columns = Points.of(kernel, X, formula)
    return lambda rows: Points.of(kernel, Z[rows], formula).block(columns)
