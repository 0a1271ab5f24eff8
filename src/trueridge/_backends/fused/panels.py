"""Lays points and vectors out as the compiled routines read them."""

from dataclasses import dataclass, replace

import numpy as np

from trueridge._arrays import Array, spans
from trueridge._backends.fused import shortcut
from trueridge._backends.fused.fill import Formula
from trueridge._backends.fused.machine import Sweep, aligned
from trueridge._backends.fused.routine import SIDE
from trueridge._backends.precision import Precision
from trueridge._backends.space import coordinates
from trueridge.kernels._base import ProfileKernel
from trueridge.kernels._measures import CANCELLATION, MANY_FEATURES, Measure

COLUMNS = 64
"""The most vectors that share one pass over K."""


def panel_count(rows: int) -> int:
    return -(-rows // SIDE)


def pack(A: Array, precision: Precision) -> Array:
    """Return rows as (panels, columns, SIDE), padded with zeros."""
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


def sweep_for(kernel: ProfileKernel, points: Array, precision: Precision) -> Sweep:
    """Return the code that suits points like these."""
    gamma = 1.0 if precision is Precision.SINGLE else kernel.weights(points.shape[1])
    per_feature = np.ndim(gamma) > 0
    allowed = kernel.measure is Measure.SQUARED and points.shape[1] > MANY_FEATURES
    quick = allowed and not per_feature and precision is not Precision.EXTENDED
    formula = Formula(kernel, precision, points.shape[1], per_feature, quick and _apart(points))
    return Sweep(formula, gamma)


@np.errstate(over="ignore", invalid="ignore")
def _apart(points: Array) -> bool:
    """Tell from a sample whether few pairs would lose their distance to cancellation."""
    sample = points[:: len(points) // 48 + 1]
    inner = sample @ sample.T
    size = np.add.outer(inner.diagonal(), inner.diagonal())
    close = np.count_nonzero(size >= (size - 2 * inner) * CANCELLATION) - len(sample)
    return bool(close <= 0.02 * inner.size)


@dataclass(frozen=True)
class Points:
    """Rows packed for one precision, with the code that computes K between them."""

    panels: Array
    count: int
    sweep: Sweep

    @staticmethod
    def of(kernel: ProfileKernel, X: Array, precision: Precision) -> "Points":
        if precision is Precision.SINGLE:
            rows = coordinates(kernel, X, Formula(kernel, precision, X.shape[1]).stretch)
        else:
            rows = kernel.embed(X)
        return Points(pack(rows, precision), len(X), sweep_for(kernel, rows, precision))

    def lifted(self, kernel: ProfileKernel, X: Array) -> "Points":
        """Return the same points, with the shortcut for their tiles."""
        (count, features, _), formula = self.panels.shape, self.sweep.formula
        panels = aligned((count, 2 * features + 2, SIDE), self.panels.dtype)
        panels[:, :features] = self.panels
        centred = pack(coordinates(kernel, X), Precision.DOUBLE)
        for some in spans(count, 16):
            panels[some, features:] = shortcut.lift(kernel.measure, centred[some])
        return Points(panels, self.count, Sweep(replace(formula, lifted=True), self.sweep.gamma))

    def take(self, index: Array | slice) -> "Points":
        rows = np.arange(*index.indices(self.count)) if isinstance(index, slice) else index
        if isinstance(index, slice) and index.step is None and rows[0] % SIDE == 0:
            panels = self.panels[rows[0] // SIDE : panel_count(rows[-1] + 1)]
        else:
            panels = pack(self.panels[rows // SIDE, :, rows % SIDE], self.sweep.formula.precision)
        return Points(panels, len(rows), self.sweep)

    def against(self, columns: "Points") -> Array:
        """Return the block of K between these points and others."""
        left, right = self.panels, columns.panels
        tiles = self.sweep.fill(every_tile(left, right), left, right)
        grid = tiles.reshape(len(left), len(right), SIDE, SIDE).swapaxes(1, 2)
        return grid.reshape(len(left) * SIDE, -1)[: self.count, : columns.count]
