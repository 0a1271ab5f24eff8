"""Lays points and vectors out as the compiled routines read them."""

import numpy as np

from trueridge._arrays import Array
from trueridge._products.fused.compiler import aligned
from trueridge._products.fused.routine import SIDE
from trueridge._products.precision import Precision

COLUMNS = 64
"""The most vectors that share one pass over K."""


def panel_count(rows: int) -> int:
    return -(-rows // SIDE)


def pack(A: Array, precision: Precision, panels: Array | None = None) -> Array:
    """Return rows as (panels, columns, SIDE), padded with zeros, in new panels or in given ones."""
    if panels is None:
        panels = aligned((panel_count(len(A)), A.shape[1], SIDE), precision.dtype)
    whole, rest = divmod(len(A), SIDE)
    panels[:whole] = A[: whole * SIDE].reshape(whole, SIDE, A.shape[1]).swapaxes(1, 2)
    if rest:
        panels[whole] = 0.0
        panels[whole, :, :rest] = A[whole * SIDE :].T
    return panels


def unpack(panels: Array, rows: int) -> Array:
    """Undo `pack`."""
    return panels.swapaxes(1, 2).reshape(-1, panels.shape[1])[:rows]


def listed(wanted: Array, *, mirrored: Array | bool = False) -> Array:
    """List the tiles that a mask of panels by panels marks, as `Sweep` takes them."""
    rows, columns = np.nonzero(wanted)
    flags = np.broadcast_to(mirrored, wanted.shape)[rows, columns]
    return np.stack([rows, columns, flags], axis=1).astype(np.int64, order="C")


def every_tile(rows: Array, columns: Array) -> Array:
    return listed(np.ones((len(rows), len(columns)), dtype=bool))
