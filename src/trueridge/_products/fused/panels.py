"""Lays points and vectors out as the compiled routines read them."""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array, spans
from trueridge._products.fused import factored
from trueridge._products.fused.compiler import KernelSweep, aligned
from trueridge._products.fused.fill import Formula
from trueridge._products.fused.routine import SIDE
from trueridge._products.precision import Precision
from trueridge._products.space import coordinates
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


def formula_for(kernel: ProfileKernel, X: Array, precision: Precision) -> Formula:
    """Return the formula that suits rows like these."""
    d, extended = X.shape[1], precision is Precision.EXTENDED
    per_feature = precision is not Precision.SINGLE and np.ndim(kernel.weights(d)) > 0
    wide = kernel.measure is Measure.SQUARED and d > MANY_FEATURES
    from_norms = wide and not (per_feature or extended) and _apart(kernel, X, precision)
    default_gamma = extended and kernel.gamma_is_rounded(d)
    return Formula(kernel, precision, d, per_feature, from_norms, default_gamma=default_gamma)


def sweep_for(kernel: ProfileKernel, formula: Formula) -> KernelSweep:
    single = formula.precision is Precision.SINGLE
    return KernelSweep(formula, 1.0 if single else kernel.weights(formula.features))


@np.errstate(over="ignore", invalid="ignore")
def _apart(kernel: ProfileKernel, X: Array, precision: Precision) -> bool:
    """Tell from a sample whether few pairs would lose their distance to cancellation."""
    sample = X[:: len(X) // 48 + 1]
    sample = coordinates(kernel, sample) if precision is Precision.SINGLE else kernel.embed(sample)
    inner = sample @ sample.T
    size = np.add.outer(inner.diagonal(), inner.diagonal())
    close = np.count_nonzero(size >= (size - 2 * inner) * CANCELLATION) - len(sample)
    return bool(close <= 0.02 * inner.size)


@dataclass(frozen=True)
class Points:
    """Rows packed for one precision, with the code that computes K between them."""

    panels: Array
    count: int
    sweep: KernelSweep

    @staticmethod
    def of(kernel: ProfileKernel, X: Array, formula: Formula) -> "Points":
        single = formula.precision is Precision.SINGLE
        rows = coordinates(kernel, X, formula.gamma_factor) if single else kernel.embed(X)
        panels = pack(rows, formula.precision)
        if formula.factored:
            plain, centred = panels, pack(coordinates(kernel, X), Precision.DOUBLE)
            panels = aligned((len(plain), 2 * formula.features + 2, SIDE), plain.dtype)
            panels[:, : formula.features] = plain
            for some in spans(len(plain), 16):
                panels[some, formula.features :] = factored.factors(kernel.measure, centred[some])
        return Points(panels, len(X), sweep_for(kernel, formula))

    def take(self, index: Array | slice) -> "Points":
        rows = np.arange(*index.indices(self.count)) if isinstance(index, slice) else index
        if isinstance(index, slice) and index.step is None and rows[0] % SIDE == 0:
            panels = self.panels[rows[0] // SIDE : panel_count(rows[-1] + 1)]
        else:
            panels = pack(self.panels[rows // SIDE, :, rows % SIDE], self.sweep.formula.precision)
        return Points(panels, len(rows), self.sweep)

    def block(self, columns: "Points") -> Array:
        """Return the block of K between these points and others."""
        left, right = self.panels, columns.panels
        tiles = self.sweep.fill(every_tile(left, right), (left, right))
        grid = tiles.reshape(len(left), len(right), SIDE, SIDE).swapaxes(1, 2)
        return grid.reshape(len(left) * SIDE, -1)[: self.count, : columns.count]
