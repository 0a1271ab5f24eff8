"""The fused product between queries and the rows of their own cells, for many cells in one call."""

from collections.abc import Callable

import numpy as np

from trueridge._arrays import Array, spans
from trueridge._products.fused.layout import Layout
from trueridge._products.fused.panels import COLUMNS, pack, panel_count, unpack
from trueridge._products.fused.routine import SIDE
from trueridge._products.precision import Precision
from trueridge._system.resources import Resources
from trueridge._system.threads import WorkerPool
from trueridge.kernels._base import Kernel

_ROWS_IN_A_CALL = 2**14


def evaluate(
    kernel: Kernel,
    Z: Array,
    cells: Array,
    X: Array,
    V: Array,
    members: Callable[[int], Array],
    pool: WorkerPool,
    resources: Resources,
) -> Array:
    """Return k(z, X[rows]) @ V[rows] for each query z and the rows of its cell."""
    layout = Layout.of(kernel, Precision.DOUBLE, X[members(0)])
    sweep = layout.sweep()
    order = np.argsort(cells, kind="stable")
    most = min(resources.chunk * 2 // max(layout.height, COLUMNS), _ROWS_IN_A_CALL)
    # A visit is some of the queries of one cell. Calls of several visits are about equal in size.
    visits = [
        queries[some]
        for queries in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)
        for some in spans(len(queries), most)
    ]
    sizes = np.cumsum([len(queries) + len(members(0)) for queries in visits]) // most
    total = np.empty((len(Z), V.shape[1]))

    def call(numbers: Array) -> None:
        queries, _, of_queries = _in_whole_panels([visits[i] for i in numbers])
        rows, real, of_rows = _in_whole_panels([members(cells[visits[i][0]]) for i in numbers])
        left, right = np.nonzero(np.equal.outer(of_queries, of_rows))
        listed = np.stack([left, right, np.zeros_like(left)], axis=1).astype(np.int64)
        points = layout.pack(Z.take(queries, axis=0)), layout.pack(X.take(rows, axis=0))
        for some in spans(V.shape[1], COLUMNS):
            vectors = pack(V[rows, some] * real[:, None], Precision.DOUBLE)
            sums, _ = sweep.multiply(listed, points, (vectors, vectors))
            total[queries, some] = unpack(sums.sum(axis=2), len(queries))

    pool.run(call, np.split(np.arange(len(visits)), np.flatnonzero(np.diff(sizes)) + 1))
    return total


def _in_whole_panels(sets: list[Array]) -> tuple[Array, Array, Array]:
    """Join sets of rows, each filled up to whole panels with copies of its last row.

    Also mark the rows that are no such copies, and give the number of each panel's set.
    """
    lengths = np.array([len(rows) for rows in sets])
    owners = np.repeat(np.arange(len(sets)), [panel_count(length) for length in lengths])
    owner = np.repeat(owners, SIDE)
    place = np.arange(len(owner)) - SIDE * np.searchsorted(owners, np.arange(len(sets)))[owner]
    first = (np.cumsum(lengths) - lengths)[owner]
    rows = np.concatenate(sets)[first + np.minimum(place, lengths[owner] - 1)]
    return rows, place < lengths[owner], owners
