"""TileLayout of `Measure.OVERLAP`, from only the values that are not zero.

A fingerprint has dozens of them among thousands of features. The columns' panel is spread out in
a workspace, where each value of a row then meets a whole vector. A term of a sum meets one addition
for each value that its row lists.
"""

import numpy as np
from scipy import sparse

from trueridge._arrays import Array, Rows, row_width
from trueridge._products.fused.routine import SIDE, Output, Routine
from trueridge._products.fused.vectors import INDEX, Index
from trueridge.kernels._base import compressed

HEADER = 2
"""A row's list starts with its squared norm and its length. Features and values then alternate."""


def longest_list(X: Rows) -> int:
    return row_width(X) if sparse.issparse(X) else max(int(np.count_nonzero(X, axis=1).max()), 1)


def lists(X: Rows, longest: int) -> Array:
    """Return each row's list, padded with zeros."""
    X = compressed(X)
    counts = np.diff(X.indptr)
    listed = np.zeros((X.shape[0], HEADER + 2 * longest))
    features = listed[:, HEADER::2]
    values = listed[:, HEADER + 1 :: 2]
    present = np.arange(longest) < counts[:, None]
    features[present] = X.indices[: X.nnz]
    values[present] = X.data[: X.nnz]
    listed[:, 0] = np.einsum("ij,ij->i", values, values)
    listed[:, 1] = counts
    return listed


def emit(code: Routine, output: Output) -> None:
    """Emit the whole fill. The workspace holds only zeros before it, and again after it.

    A loop always runs once, so an empty row is read as a zero in feature 0.
    """
    xp = code.xp
    lanes = min(SIDE, 8 * code.lanes)
    rows, columns, _, tile, workspace = code.arguments[:5]

    def whole(place: Index) -> Index:
        number = code.builder.load(place.value, typ=xp.element)
        return Index(code.builder, code.builder.fptosi(number, INDEX))

    def spread(*, clear: bool) -> None:
        with code.loop(0, SIDE) as j, code.loop(0, whole(columns + SIDE + j)) as k:
            pair = columns + (k * 2 + HEADER) * SIDE + j
            value = code.zero(1) if clear else xp.load(pair + SIDE, 1)
            xp.store(workspace + whole(pair) * SIDE + j, value)

    spread(clear=False)
    with code.loop(0, SIDE, lanes) as j, code.loop(0, SIDE) as i:
        with code.sums(1, lanes, 0, whole(rows + SIDE + i)) as (k, shared):
            pair = rows + (k * 2 + HEADER) * SIDE + i
            z = xp.load(workspace + whole(pair) * SIDE + j, lanes)
            shared[0] = shared[0] + xp.broadcast(pair + SIDE, lanes) * z
        either = xp.broadcast(rows + i, lanes) + xp.load(columns + j, lanes) - shared[0]
        entries = xp.where(either > 0.0, shared[0] / either, 1.0)
        code.deliver(output, tile + i * SIDE + j, entries, lanes)
    spread(clear=True)
