"""Held-out scores without a decomposition: the alphas race, and the beaten drop out.

Each round improves the candidates that are still in, and narrows their proven intervals.
The race begins with the alphas around the expected best, and takes in more while the best
is at the edge of those.
"""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array
from trueridge._backends.tiled import row_width
from trueridge._certify.problem import MARGIN, UNDERFLOW
from trueridge._solve.plan import GROUP, vector_bytes
from trueridge._tuning.curves import NEGLIGIBLE, Curve, Kind
from trueridge._tuning.fold import Fold
from trueridge._tuning.grids import Alphas
from trueridge._tuning.task import Stage, Task
from trueridge.kernels._base import Kernel

WINDOW = 5.0
"""The race begins with the alphas within this factor of the expected best."""

FIRST_GOAL = 0.2
"""The first round's goal for the certificate, as a share of the expected held-out error."""

PATIENCE = 2.0
"""Alphas far below the best are solved only until the passes have grown by this factor."""

ROOMY = 256
"""Splits share the budget only if each still has room for a sketch of this rank."""


@dataclass(frozen=True)
class Outlook:
    """What earlier scores suggest."""

    alpha: Array
    """The expected best, for each contest or for all."""
    mse: Array
    """The expected score, for each target."""
    rival: float
    """A score that another kernel is known to reach, averaged over the targets."""


class Race:
    """Arrays have a row for each alpha, and a column for each target or each contest."""

    def __init__(
        self, task: Task, kernel: Kernel, grid: Alphas, stage: Stage, outlook: Outlook
    ) -> None:
        self._task, self._kernel, self._grid, self._stage = task, kernel, grid, stage
        self._outlook, self._pooled = outlook, task.preference.pooled
        shape = (len(grid.values), task.y.shape[1])
        self._mse, self._train = np.full((2, *shape), np.nan)
        self._lower, self._upper = np.zeros(shape), np.full(shape, np.inf)
        self._bound, self._stuck = np.full(shape, np.inf), np.zeros(shape, dtype=bool)
        self._positive = (grid.values > 0)[:, None] & np.ones(self._pooled(self._mse).shape, bool)
        self._logs = np.log(np.maximum(grid.values, grid.values[grid.values > 0][0]))[:, None]
        expected = np.log(np.maximum(outlook.alpha, UNDERFLOW))
        start = np.where(self._positive, np.abs(self._logs - expected), np.inf).argmin(axis=0)
        self._window = self._around(start, WINDOW)
        self._focus = float(np.exp(self._logs[start].mean()))
        self._folds: dict[int, Fold] = {}
        self._passes = 0

    def run(self, *, last: bool) -> Curve:
        """Race to the end. Before the `last` stage only the estimates matter."""
        self._tightness = 2.0 if last else 100.0
        self._settle()
        if last and not self._grid.default:
            self._finish_grid()
        return self._curve()

    def _around(self, centre: Array, factor: float) -> Array:
        """Mark the alphas within a factor of each contest's centre, and those next to it."""
        near = np.abs(self._logs - self._logs[centre, 0]) <= np.log(factor)
        adjacent = np.abs(np.arange(len(self._logs))[:, None] - centre) <= 1
        return np.asarray((near | adjacent) & self._positive)

    def _settle(self) -> None:
        """Run rounds until the window holds its own best, and all in it is decided."""
        while (running := self._window & self._open()).any():
            self._round(running)
            curve = self._curve()
            choice = self._task.preference.choose(curve)
            # If nothing in the window can be certified, larger alphas are needed.
            highest = len(self._window) - 1 - self._window[::-1].argmax(axis=0)
            choice = np.where((self._pooled(curve.eligible) == 1).any(axis=0), choice, highest)
            at_edge = (self._around(choice, 1.0) & ~self._window).any(axis=0)
            self._window |= self._around(choice, 2 * WINDOW) & at_edge

    def _finish_grid(self) -> None:
        """Decide the rest of the user's alphas, as far as that is worth its cost."""
        limit = PATIENCE * max(self._passes, 10)
        if (rest := self._positive & ~self._window).any():
            self._advance(rest, np.full(self._mse.shape, np.inf))
        while True:
            mse = self._pooled(self._mse)
            best = np.where(self._window, mse, np.inf).min(axis=0)
            promising = mse + self._task.preference.allowance(mse) < best
            self._window |= np.logical_or.accumulate(self._window) | promising
            self._settle()
            # Small alphas converge slowly, so the largest of those left go first.
            left = self._positive & self._open()
            if not left.any() or self._passes >= limit:
                return
            nearest = len(left) - 1 - left[::-1].argmax(axis=0)
            self._round(left & self._around(nearest, WINDOW))

    def _threshold(self, scores: Array) -> Array:
        """Return each contest's best among the scores of those that may win."""
        best = np.where(self._pooled(self._eligible()) == 1, self._pooled(scores), np.inf).min(
            axis=0
        )
        return np.minimum(best, self._outlook.rival) if len(best) == 1 else best

    def _eligible(self) -> Array:
        return np.asarray(self._window & (self._train <= self._grid.limits))

    def _resolution(self) -> Array:
        return self._tightness * self._task.preference.allowance(self._pooled(self._mse)) + 1e-300

    def _decided(self) -> Array:
        beaten = self._pooled(self._lower) > self._threshold(self._upper)
        return np.asarray(beaten | (self._pooled(self._upper - self._lower) <= self._resolution()))

    def _open(self) -> Array:
        hopeless = self._stuck | (self._train > self._grid.limits)
        # A target that is stuck may already be narrow enough, while the others go on.
        return np.asarray(~self._decided() & (self._pooled(hopeless) < 1))

    def _round(self, running: Array) -> None:
        """Aim to beat each candidate or to resolve it, whichever takes less."""
        mse, lower, upper = map(self._pooled, (self._mse, self._lower, self._upper))
        best, resolution = self._threshold(self._mse), self._resolution()
        # Some wait only for the leader's upper bound to come down.
        if (needed := running & ~(lower > best + resolution)).any():
            running = needed
        with np.errstate(divide="ignore", invalid="ignore"):
            # Below the score the interval shrinks like the bound, and above like its square.
            below, above = mse - lower, np.maximum(upper - 2 * mse + lower, 0.0)
            to_resolve = np.fmin(resolution / (6 * below), np.sqrt(resolution / (2 * above)))
            shrink = np.fmax(0.5 * (mse - best - resolution) / below, to_resolve)
            goals = self._bound * np.clip(np.nan_to_num(shrink), 0.003, 0.5)
        expected = np.fmax(self._outlook.mse, NEGLIGIBLE * self._task.preference.variance)
        self._advance(
            running, np.where(np.isinf(self._bound), FIRST_GOAL * np.sqrt(expected), goals)
        )

    def _advance(self, running: Array, goals: Array) -> None:
        task, alphas, splits = self._task, self._grid.values, self._stage.splits
        # In order of target, so that the alphas of each share their directions.
        target, alpha = np.nonzero((running & ~self._stuck).T)
        held = np.nonzero((running | self._window & self._open()) & ~self._stuck)
        squares, train = np.zeros((3, len(alpha))), np.zeros(len(alpha))
        bound, stuck, passes = np.zeros(len(alpha)), np.ones(len(alpha), dtype=bool), 0
        for number in range(len(splits)):
            fold = self._fold(number, len(held[0]))
            fold.keep(alphas[held[0]], held[1])
            before = fold.passes
            standing = fold.advance(alphas[alpha], target, goals[alpha, target])
            squares += standing.squares
            train += standing.train / len(splits)
            bound, stuck = np.maximum(bound, standing.bound), stuck & standing.stuck
            passes = max(passes, fold.passes - before)
            del fold  # its memory may be needed for the next
        self._passes += passes

        at = alpha, target
        mse, lower, upper = squares / sum(task.weights[split.test].sum() for split in splits)
        # Every interval is valid, so their intersection is.
        self._lower[at] = np.maximum(self._lower[at], lower / MARGIN - UNDERFLOW)
        self._upper[at] = np.minimum(self._upper[at], upper * MARGIN + UNDERFLOW)
        self._mse[at] = np.clip(mse, self._lower[at], self._upper[at])
        # A split that is built anew cannot tell that it has stopped improving.
        stuck |= (bound >= self._bound[at]) & (len(self._folds) < len(splits))
        self._train[at], self._bound[at], self._stuck[at] = train, bound, stuck

    def _fold(self, number: int, columns: int) -> Fold:
        """Return a split's solver. If they cannot all stay in memory, each is built anew."""
        if number in self._folds:
            return self._folds[number]
        task, stage = self._task, self._stage
        resources, rows = task.backend.resources, stage.size
        state = 16 * rows * columns
        resources.require(2 * state, f"Scoring {columns:,} pairs of an alpha and a target")
        share = resources.memory // len(stage.splits) - state
        least = vector_bytes(rows, min(columns, GROUP)) + 8 * rows * (ROOMY + 8 * row_width(task.X))
        stays = len(stage.splits) == 1 or share > 2 * least
        memory = share if stays else resources.memory - state
        split = stage.splits[number]
        fold = Fold(task, self._kernel, split, self._focus, columns, memory, stays=stays)
        if stays:
            self._folds[number] = fold
        return fold

    def _curve(self) -> Curve:
        kind = np.where(self._decided(), Kind.BOUNDED, Kind.ESTIMATED) + np.zeros(
            self._mse.shape, int
        )
        return Curve(self._grid.values, self._mse, self._lower, self._upper, kind, self._eligible())
