"""How to score a problem of a given size: functions of sizes and the budget alone."""

import numpy as np

from trueridge._arrays import Array
from trueridge._held_out.splitter import Splitter
from trueridge._solve.plan import ALWAYS_DIRECT, LARGEST_SPECTRAL
from trueridge._tuning.decomposed import decomposition_bytes, is_primal
from trueridge._tuning.task import Criterion, Split, Stage, Task
from trueridge.kernels._base import Kernel

QUICK = 2000
"""Up to so many rows, a decomposition is quick enough to be made for each gamma."""

PATIENT = 10_000
"""The limit where leave-one-out or GCV was asked for by name."""

ROWS_PER_TARGET = 64
"""A decomposition serves all the targets, while iteration pays for each."""

PILOT = 500
"""The rows on which gamma's whole range is scanned."""

ENOUGH_TEST_ROWS = 2000
"""Scores on the same rows differ by far less noise than each has, so this many rank well."""

MOST_TEST_ROWS = 10_000


def _affordable(task: Task, kernel: Kernel, rows: int, limit: float) -> bool:
    if is_primal(task, kernel, rows):
        return True
    if task.settings.solver == "direct":
        limit = LARGEST_SPECTRAL
    fits = task.device.resources.fits(decomposition_bytes(task, rows))
    return fits and rows <= min(limit + ROWS_PER_TARGET * task.y.shape[1], LARGEST_SPECTRAL)


def decomposes(task: Task, kernel: Kernel, stage: Stage) -> bool:
    """Tell whether the stage is scored by decomposition rather than by iteration."""
    if stage.criterion != "held-out" or task.settings.solver == "direct":
        return True
    if task.settings.solver == "iterative":
        return is_primal(task, kernel, stage.size)
    limit = max(QUICK / len(stage.splits) ** (1 / 3), ALWAYS_DIRECT)
    return _affordable(task, kernel, stage.size, limit)


def whole_stage(task: Task, kernel: Kernel, criterion: Criterion | None) -> Stage:
    """Return the criterion on all the rows if that is affordable, and else random splits.

    None asks for leave-one-out only where it is quick.
    """
    (rows,) = np.nonzero(task.weights)
    iterates = criterion is None and task.settings.solver == "iterative"
    if not iterates and _affordable(task, kernel, len(rows), PATIENT if criterion else QUICK):
        return Stage(criterion or "loo", (Split(rows, rows[:0]),))
    count = max(min(5, len(rows)), len(rows) // MOST_TEST_ROWS)
    # Equal rows have been merged, if they are to stay together.
    folds = Splitter.of_single_rows(task.weights).folds(count, task.settings.seed)
    splits = tuple(Split(np.setdiff1d(rows, fold), fold) for fold in folds[:5])
    return Stage("held-out", _enough(splits, ENOUGH_TEST_ROWS))


def _enough(splits: tuple[Split, ...], test_rows: int) -> tuple[Split, ...]:
    reached = np.cumsum([len(split.test) for split in splits[:5]])
    return splits[: np.searchsorted(reached[:-1], test_rows) + 1]


def subsamples(stage: Stage, seed: int) -> list[Stage]:
    """Return nested smaller stages: the pilot, then up to a quarter of the rows by fours."""
    sizes = [size for k in range(1, 16) if (size := stage.size // 4**k) > 1.5 * PILOT]
    sizes += [PILOT] * (stage.size > 1.5 * PILOT)

    def some(rows: Array, count: int) -> Array:
        return np.sort(np.random.default_rng(seed).permutation(rows)[:count])

    splits = stage.splits if stage.criterion != "held-out" else _enough(stage.splits, PILOT)
    return [
        Stage(
            stage.criterion,
            tuple(Split(some(s.train, n), some(s.test, max(n, ENOUGH_TEST_ROWS))) for s in splits),
        )
        for n in reversed(sizes)
    ]
