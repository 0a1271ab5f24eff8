"""Held-out scores without a decomposition: the alphas race, and the beaten drop out.

Rough solves, whose scores are far more accurate than can be proven, find the alphas around
the best. Further rounds then narrow the proven intervals, until each candidate is either
beaten or known as closely as scores are told apart.
"""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import UNDERFLOW, Array, row_width
from trueridge._proof.held_out import over_folds
from trueridge._solve.plan import GROUP, vector_bytes
from trueridge._tuning.curves import NEGLIGIBLE, Curve, Kind, last_marked
from trueridge._tuning.fold import Fold
from trueridge._tuning.grids import Alphas
from trueridge._tuning.task import Stage, Task
from trueridge.kernels._base import Kernel

WINDOW = 5.0
"""The race takes in the alphas within this factor of the best so far."""

ROUGH = 0.02
"""About how far below its score a rough solve's interval reaches, as a fraction."""

PATIENCE = 1.5
"""Alphas far below the best are solved only until the passes have grown by this factor."""

ROOMY = 512
"""The splits share the budget only if each still has room for a sketch of this rank."""


@dataclass(frozen=True)
class Expectation:
    """What earlier scores suggest."""

    alpha: Array
    """The expected best, for each choice or for all."""
    mse: Array
    """The expected score, for each target."""
    best_elsewhere: float
    """A score that another kernel is known to reach, averaged over the targets."""


class Race:
    """Arrays have a row for each alpha, and a column for each target or each choice."""

    def __init__(
        self, task: Task, kernel: Kernel, grid: Alphas, stage: Stage, expected: Expectation
    ) -> None:
        self._task = task
        self._grid = grid
        self._stage = stage
        self._best_elsewhere = expected.best_elsewhere
        self._preference = task.preference
        self._pooled = task.preference.pooled
        shape = (len(grid.values), task.y.shape[1])
        self._mse, self._train = np.full((2, *shape), np.nan)
        self._lower = np.zeros(shape)
        self._upper = np.full(shape, np.inf)
        self._bound = np.full(shape, np.inf)
        self._stuck = np.zeros(shape, dtype=bool)

        self._positive = np.broadcast_to(grid.values[:, None] > 0, self._pooled(self._mse).shape)
        self._logs = np.log(np.maximum(grid.values, grid.values[grid.values > 0][0]))[:, None]
        distance = np.abs(self._logs - np.log(np.maximum(expected.alpha, UNDERFLOW)))
        start = np.where(self._positive, distance, np.inf).argmin(axis=0)
        self._window = self._around(start, WINDOW)
        """The candidates that may win."""

        focus = float(np.exp(self._logs[start].mean()))
        span = WINDOW**2 if grid.default else float(np.exp(min(np.ptp(self._logs), 100.0)))
        self._folds = [Fold(task, kernel, split, focus, span) for split in stage.splits]
        mse = np.fmax(expected.mse, NEGLIGIBLE * self._preference.variance)
        test_rows = np.mean([len(split.test) for split in stage.splits])
        self._rough = ROUGH * np.sqrt(test_rows * mse)
        """The certificate's bound after a rough solve."""

    def run(self, *, prove: bool) -> Curve:
        """Score the alphas around the best. To `prove`, go on until they are decided."""
        self._settle(prove=prove)
        if prove and not self._grid.default:
            self._finish_grid()
        return self._curve()

    def _around(self, centre: Array, factor: float) -> Array:
        """Mark the alphas within a factor of each choice's centre, and those next to it."""
        near = np.abs(self._logs - self._logs[centre, 0]) <= np.log(factor)
        adjacent = np.abs(np.arange(len(self._logs))[:, None] - centre) <= 1
        return np.asarray((near | adjacent) & self._positive)

    def _settle(self, *, prove: bool) -> None:
        """Run rounds, and widen the window whenever its best is at its edge."""
        while True:
            running = self._window & self._open()
            unsolved = (self._bound > 2 * self._rough) & ~self._stuck
            if (early := running & (self._pooled(unsolved) > 0)).any():
                self._advance(early, np.broadcast_to(self._rough, unsolved.shape))
            elif prove and running.any():
                self._narrow(running)
            else:
                return
            # If nothing in the window can be certified, larger alphas are needed.
            choice = self._preference.choose(self._curve())
            choice = np.where(self._choosable().any(axis=0), choice, last_marked(self._window))
            at_edge = (self._around(choice, 1.0) & ~self._window).any(axis=0)
            self._window |= self._around(choice, WINDOW) & at_edge

    def _finish_grid(self) -> None:
        """Decide the rest of the user's alphas, as far as that is worth its cost."""
        limit = PATIENCE * max(self._folds[0].passes, 20)
        if (rest := self._positive & ~self._window).any():
            self._advance(rest, np.full(self._mse.shape, np.inf))
        while True:
            mse = self._pooled(self._mse)
            best = np.where(self._window, mse, np.inf).min(axis=0)
            promising = mse + self._preference.allowance(mse) < best
            self._window |= np.logical_or.accumulate(self._window) | promising
            self._settle(prove=True)
            left = self._positive & self._open()
            if not left.any() or self._folds[0].passes >= limit:
                return
            # The smaller an alpha is, the slower it converges.
            self._narrow(left & self._around(last_marked(left), WINDOW))

    def _eligible(self) -> Array:
        return np.asarray(self._window & (self._train <= self._grid.limits))

    def _choosable(self) -> Array:
        return np.asarray(self._pooled(self._eligible()) == 1)

    def _best(self, scores: Array) -> Array:
        """Return each choice's best score among those that may win."""
        best = np.where(self._choosable(), self._pooled(scores), np.inf).min(axis=0)
        return np.minimum(best, self._best_elsewhere) if len(best) == 1 else best

    def _resolution(self) -> Array:
        return 2 * self._preference.allowance(self._pooled(self._mse)) + 1e-300

    def _decided(self) -> Array:
        beaten = self._pooled(self._lower) > self._best(self._upper)
        return np.asarray(beaten | (self._pooled(self._upper - self._lower) <= self._resolution()))

    def _open(self) -> Array:
        uncertifiable = self._pooled(self._train > self._grid.limits) > 0
        return np.asarray(~self._decided() & ~uncertifiable & (self._pooled(self._stuck) < 1))

    def _narrow(self, running: Array) -> None:
        """Aim to beat each candidate or to resolve it, whichever takes less."""
        mse, lower, upper = map(self._pooled, (self._mse, self._lower, self._upper))
        best = self._best(self._mse)
        resolution = self._resolution()
        # Some wait only for the leader's upper bound to come down.
        if (needed := running & ~(lower > best + resolution / 2)).any():
            running = needed
        with np.errstate(divide="ignore", invalid="ignore"):
            # Below the score the interval shrinks like the bound, and above like its square.
            below = mse - lower
            above = np.maximum(upper - 2 * mse + lower, 0.0)
            to_resolve = np.fmin(resolution / (6 * below), np.sqrt(resolution / (2 * above)))
            shrink = np.fmax(0.5 * (mse - best - resolution / 2) / below, to_resolve)
            goals = self._bound * np.clip(np.nan_to_num(shrink), 1e-3, 0.5)
        self._advance(running, np.where(lower > 0, goals, np.fmin(goals, self._rough)))

    def _advance(self, running: Array, goals: Array) -> None:
        task = self._task
        alphas = self._grid.values
        folds = self._folds
        # In order of target, so that the alphas of each share their directions.
        target, alpha = np.nonzero((running & ~self._stuck).T)
        kept = np.nonzero((running | self._open() & (self._bound < np.inf)) & ~self._stuck)
        memory, together = self._budget(len(kept[0]))
        passed = []
        for fold in folds:
            fold.keep(alphas[kept[0]], kept[1])
            if not fold.is_open:
                fold.open(len(kept[0]), memory, factorise=folds[0].factorised)
            passed.append(fold.advance(alphas[alpha], target, goals[alpha, target]))
            if not together:
                fold.close()

        at = (alpha, target)
        weight = sum(task.weights[s.test].sum() for s in self._stage.splits)
        found = over_folds([scores.squares for scores in passed], weight)
        # Every interval is valid, so their intersection is.
        self._lower[at] = np.maximum(self._lower[at], found.lower)
        self._upper[at] = np.minimum(self._upper[at], found.upper)
        self._mse[at] = np.clip(found.value, self._lower[at], self._upper[at])
        self._train[at] = np.mean([scores.train for scores in passed], axis=0)
        self._bound[at] = np.max([scores.bound for scores in passed], axis=0)
        self._stuck[at] = np.any([scores.stuck for scores in passed], axis=0)

    def _budget(self, columns: int) -> tuple[int, bool]:
        """Return a split's bytes, and whether all keep their solvers between rounds."""
        resources = self._task.device.resources
        rows = self._stage.size
        count = len(self._folds)
        held = 16 * rows * columns * count
        resources.require(held, f"Scoring {columns:,} solutions on each of {count:,} splits")
        width = ROOMY + 4 * row_width(self._task.X)
        least = vector_bytes(rows, min(columns, GROUP)) + 8 * rows * width
        free = resources.memory - held
        together = count == 1 or self._folds[0].is_open or free > count * least
        return (free // count if together else free), together

    def _curve(self) -> Curve:
        kind = np.where(self._decided(), Kind.BOUNDED, Kind.ESTIMATED)
        kind = np.broadcast_to(kind, self._mse.shape)
        return Curve(self._grid.values, self._mse, self._lower, self._upper, kind, self._eligible())
