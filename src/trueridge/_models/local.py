"""The model for large tables: a sum of stages, each the mean of a few trees of certified fits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from trueridge._arrays import Array, read_only
from trueridge._factors.detrended import members
from trueridge._learn.warped import SideBySide
from trueridge._local.cells import serial
from trueridge._local.stage import INTERCEPT, LocalStage
from trueridge._models import gradients
from trueridge._models.base import FittedModel
from trueridge._products.devices import Machine
from trueridge._proof.amplitude import in_units_of_y
from trueridge._proof.cells import combined, combined_bound, local_certificate
from trueridge._proof.certificate import Certificate
from trueridge._proof.rounding import Bounds
from trueridge._proof.variance import Process
from trueridge._solve.settings import Settings
from trueridge._uncertainty.calibration import Calibration
from trueridge._uncertainty.deviations import Deviations, KernelPosterior
from trueridge._uncertainty.intervals import Intervals
from trueridge._warnings import warn
from trueridge.kernels._gram import Gram


@dataclass(frozen=True, eq=False)
class LocalModel(FittedModel):
    """It takes the embeddings of all its stages, side by side. It predicts on the host."""

    stages: tuple[LocalStage, ...]
    tolerance: Array
    flat: bool
    amplitude: Array
    """For each target, the most likely one if the first tree's cells are independent."""
    n_rows: int
    cell_size: int
    """The most distinct rows in a cell, when its tree was grown."""
    classes: Array | None = None
    intervals: Intervals | None = None
    """Their scale is a function of the first stage's embedding."""

    @property
    def targets(self) -> int:
        return len(self.amplitude)

    @cached_property
    def certificate(self) -> Certificate:  # type: ignore[override]
        bounds = [[fitted.bounds for fitted in stage.trees] for stage in self.stages]
        return local_certificate(bounds, self.tolerance)

    @property
    def embedding(self) -> SideBySide:
        return SideBySide(tuple(stage.learnt.embedding for stage in self.stages))

    def parts(self, Z: Array) -> Iterator[tuple[LocalStage, Array]]:
        """Yield each stage with its own coordinates of some points."""
        for stage, own in zip(self.stages, np.hsplit(Z, len(self.stages)), strict=True):
            yield stage, np.ascontiguousarray(own)

    def outputs(self, Z: Array, machine: Machine) -> Array:
        with machine.cpu() as cpu:
            return combined([stage.values(own, cpu) for stage, own in self.parts(Z)])

    def output_bounds(self, Z: Array, machine: Machine) -> Array:
        with machine.cpu() as cpu:
            return combined_bound([stage.bounds(own, cpu) for stage, own in self.parts(Z)])

    output_rounding = output_bounds  # a cell is solved directly, so its bound is all rounding

    def output_gradients(self, Z: Array, machine: Machine) -> Array:
        with machine.cpu() as cpu:
            total = gradients.zeros(Z, self.targets, cpu)
            places = np.hsplit(total, len(self.stages))
            for (stage, own), place in zip(self.parts(Z), places, strict=True):
                for fitted, cells in zip(stage.trees, stage.locate(own, cpu), strict=True):
                    for points in members(cells):
                        rows = fitted.tree.members(cells[points[0]])
                        a = fitted.coefficients[rows] / len(stage.trees)
                        given = stage.learnt.kernel, stage.centres[rows], a, own[points]
                        place[points] += gradients.of_sum(*given, cpu)
        return total

    @property
    def has_intervals(self) -> bool:
        return self.intervals is not None

    def half_widths(self, Z: Array, outputs: Array, coverage: float, machine: Machine) -> Array:
        if self.intervals is None:
            return super().half_widths(Z, outputs, coverage, machine)
        stage, own = next(self.parts(Z))
        chunk = machine.resources.chunk
        return self.intervals.half_widths(stage.learnt.kernel, own, outputs, coverage, chunk)

    def with_intervals(
        self, calibration: Calibration, learnt_columns: int, machine: Machine
    ) -> "LocalModel":
        with machine.cpu() as cpu:
            return replace(self, intervals=calibration.intervals(learnt_columns, cpu))


@dataclass(frozen=True)
class CellView:
    """The deviations of the first stage's process, given only a point's cell in the first tree.

    They are never under those of the same process given all the rows.
    """

    model: LocalModel
    machine: Machine

    def deviations(self, Z: Array) -> Array:
        return self.bounds(Z, None).upper

    def bounds(self, Z: Array, tol: float | None) -> Bounds:
        amplitude = self.model.amplitude
        if not amplitude.all():
            raise ValueError("A target whose values are all equal has no deviations.")
        stage, own = next(self.model.parts(Z))
        tree = stage.trees[0].tree
        cells = tree.locate(own)
        groups = members(cells)

        def job(i: int) -> Callable[[], Deviations]:
            rows = tree.members(cells[groups[i][0]])
            gram = Gram.of(stage.learnt.kernel, stage.centres[rows])
            weights = read_only(stage.weights[rows])
            process = Process(gram, weights, stage.learnt.alpha, INTERCEPT, 0.0)
            posterior = KernelPosterior(process, process.alpha / weights.mean(), len(rows))
            return partial(posterior.deviations, own[groups[i]], tol, Settings(), serial())

        found = np.empty((2, len(Z)))
        loose = 0
        with self.machine.cpu() as cpu:
            for points, deviations in zip(groups, cpu.each(job, len(groups)), strict=True):
                found[:, points] = deviations.bounds
                loose += int(np.count_nonzero(~deviations.close))
        if loose:
            warn(
                f"At {loose:,} points the bounds hold, but are further apart than tol={tol}.",
                ConvergenceWarning,
            )
        scaled = in_units_of_y(Bounds(*found), Bounds(amplitude, amplitude))
        return Bounds(*map(self.model.shaped, scaled))
