"""Chooses between fitting a target and fitting its logarithm."""

from dataclasses import replace

import numpy as np

from trueridge._arrays import Array
from trueridge._estimators.automatic.examples import Examples
from trueridge._estimators.automatic.forecast import LaterErrors, for_the_kernel, line_of
from trueridge._held_out.predictions import predict_unseen
from trueridge._learn.blocks import Sample
from trueridge._learn.warped import learn_embedding
from trueridge._local.stage import INTERCEPT
from trueridge._models.maps import LogScale
from trueridge._products.cpu import Cpu
from trueridge._proof.problem import Problem
from trueridge._solve.settings import Progress, Settings, ignore
from trueridge._system.blas_limits import blas_threads
from trueridge._system.threads import WorkerPool

SKEWNESS = 0.6
"""A logarithm is tried only for targets that are skewed more than this."""

FEWEST_ROWS = 20
TRIED_ROWS = 2000

PREFERENCE = 1.02
"""A logarithm keeps small predictions sensible, so its squared error may be so much larger."""

DOUBT = 0.5
"""It is also forgiven so many standard errors, as a few large targets sway the comparison."""


def log_scale(y: Array, weights: Array, tol: float) -> LogScale:
    """Return the scale with a factor of 1. A target that can be 0 gets a small offset."""
    known = y[weights > 0]
    if known.min() < 0:
        raise ValueError(f'target_scale="log" cannot take the negative target {known.min():g}.')
    offset = np.zeros(y.shape[1])
    for target in np.flatnonzero(known.min(axis=0) == 0):
        values = np.unique(known[:, target])
        offset[target] = values[1 + len(values) // 100] if len(values) > 1 else 1.0
    problem = Problem(y, weights, offset, INTERCEPT)
    typical = np.array([float(f"{mean:.2g}") for mean in problem.mean(y)])
    return LogScale(
        offset, np.ones(len(offset)), typical, tol * problem.spread(), known.max(axis=0)
    )


def with_factor(scale: LogScale, y: Array, working: Array, weights: Array) -> LogScale:
    """Make the predictions for some unseen rows add up to their targets."""
    return replace(scale, factor=weights @ (y + scale.offset) / (weights @ scale.slope(working)))


def is_skewed(y: Array, weights: Array) -> bool:
    """Tell whether no target is negative, and some have a long tail. NaN is a missing target."""
    y = y[weights > 0]
    weights = weights[weights > 0]
    if np.nanmin(y) < 0 or not np.nanmax(y) > 0:
        return False
    y = y / np.nanmax(y)
    known = ~np.isnan(y) * weights[:, None]
    known /= known.sum(axis=0)
    y = y - np.nansum(known * y, axis=0)
    second, third = (np.nansum(known * y**power, axis=0) for power in (2, 3))
    return bool(np.any(third > SKEWNESS * second**1.5))


def logarithm_is_better(examples: Examples, scale: LogScale, settings: Settings, cpu: Cpu) -> bool:
    """Learn quickly on each scale from a sample, and compare held-out errors in the units of y."""
    sample = Sample.of(examples.X, examples.targets, settings.seed)
    if len(sample.rows) < FEWEST_ROWS:
        return False
    some = np.sort(np.random.default_rng(settings.seed).permutation(len(sample.rows))[:TRIED_ROWS])
    few = examples.take(sample.rows[some])
    y = few.targets.y
    weights = sample.targets.weights[some]
    if few.targets.groups is not None and not np.ptp(few.targets.groups):
        return False
    spread = np.where(y.std(axis=0) > 0, y.std(axis=0), 1.0)

    def errors(rows: Array, means: Array) -> Array:
        squares = np.sum(((y[rows] - np.maximum(means, 0.0)) / spread) ** 2, axis=1)
        return np.bincount(rows, weights[rows] * squares / weights[rows].sum(), len(y))

    def trial(values: Array) -> tuple[Array, Array]:
        return _held_out(few.with_targets(values, weights), replace(settings, observer=ignore), one)

    settings.observer(Progress("choosing the scale of the target"))
    one = Cpu(replace(cpu.resources, threads=1, memory=cpu.resources.memory // 2), WorkerPool(1))
    with blas_threads(1):
        (rows, logs), linear = cpu.pool.map(trial, [scale.of(y), y])
    of_logs = errors(rows, with_factor(scale, y[rows], logs, weights[rows]).mean(logs))
    excess = of_logs - PREFERENCE * errors(*linear)
    return bool(excess.sum() < DOUBT * np.sqrt(len(excess)) * excess.std())


def _held_out(examples: Examples, settings: Settings, cpu: Cpu) -> tuple[Array, Array]:
    """Return some rows, and their predictions from earlier rows or else from all the others."""
    y = examples.targets.y
    fitted = examples if examples.time is None else for_the_kernel(examples, line_of(examples))
    X = fitted.X
    targets = fitted.targets
    learnt = learn_embedding(X, examples.columns, targets, settings, cpu, quick=True)
    if examples.time is not None and (later := LaterErrors.of(examples, learnt, settings, cpu)):
        return later.rows, later.predictions(y)
    problem = Problem(targets.y, targets.weights, np.full(y.shape[1], learnt.alpha), INTERCEPT)
    given = learnt.kernel, learnt.embedding(X), problem, targets.groups
    unseen = predict_unseen(*given, TRIED_ROWS, settings, cpu)
    return unseen.rows, unseen.predictions + (y - targets.y)[unseen.rows]
