"""Scores for every alpha and target, from one decomposition for each split."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from trueridge._arrays import UNIT, Array, dense, spans
from trueridge._products.cpu import Cpu
from trueridge._solve.plan import vector_bytes
from trueridge._solve.spectrum import Spectrum
from trueridge._system.blas_limits import blas_threads
from trueridge._tuning.curves import ALIKE, Curve, Kind
from trueridge._tuning.grids import Alphas
from trueridge._tuning.task import Criterion, Split, Stage, Task
from trueridge.kernels import Linear
from trueridge.kernels._base import Kernel
from trueridge.kernels._gram import Gram

_TILE = 256
_THREADED = 800
"""Up to so many rows BLAS's threads gain little, and on a busy machine they cost dearly."""


@dataclass(frozen=True)
class _Scored:
    """One split's mean squared errors, of shape (n_alphas, n_targets)."""

    test: Array
    train: Array
    sensitivity: Array
    """For each alpha, the relative change that the decomposition's rounding may make."""


def decomposition_bytes(task: Task, rows: int) -> float:
    tiles = 8.0 * 3 * rows * min(_TILE, rows)
    return 8.0 * 4 * rows**2 + tiles + vector_bytes(rows, task.y.shape[1]) / 2


def is_primal(task: Task, kernel: Kernel, rows: int) -> bool:
    """Tell whether X itself can be decomposed in place of K."""
    features = task.X.shape[1]
    needed = 8.0 * 4 * features * (rows + features) + vector_bytes(rows, task.y.shape[1]) / 2
    narrow = isinstance(kernel, Linear) and features + 1 < rows
    return narrow and task.device.resources.fits(needed)


def decomposed(task: Task, kernel: Kernel, grid: Alphas, stage: Stage) -> Curve:
    """Score a kernel exactly, but for rounding. The intervals allow for that."""
    alphas = grid.values
    primal = is_primal(task, kernel, stage.size)
    if not primal:
        task.device.resources.require(
            decomposition_bytes(task, stage.size),
            f"Scoring by an eigendecomposition on {stage.size:,} rows",
            '. Held-out scores need far less, given a definite kernel and solver="auto"',
        )
    mse, train = np.zeros((2, len(alphas), task.y.shape[1]))
    sensitivity = np.zeros(len(alphas))
    shares = np.array([task.weights[split.test].sum() or 1.0 for split in stage.splits])
    for split, share in zip(stage.splits, shares / shares.sum(), strict=True):
        threads = task.device.resources.threads if len(split.train) > _THREADED else 1
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"), blas_threads(threads):
            if primal:
                scored = _primal(task, alphas, split, stage.criterion)
            else:
                scored = _dual(task, kernel, alphas, split, stage.criterion)
        mse += share * scored.test
        train += share * scored.train
        sensitivity = np.maximum(sensitivity, scored.sensitivity)

    sound = np.isfinite(mse) & (sensitivity[:, None] < ALIKE)
    root = np.sqrt(np.where(sound, mse, 0.0))
    size = np.sqrt(np.average(task.y**2, axis=0, weights=task.weights))
    spread = np.sqrt(task.preference.variance) if task.trend.constant else size
    doubt = np.fmin(sensitivity[:, None], 1.0) * (root + spread) + 64 * UNIT * (root + size)
    lower = np.maximum(root - doubt, 0.0) ** 2
    upper = np.where(sound, (root + doubt) ** 2, np.inf)
    kind = np.where(sound, Kind.EXACT, Kind.ESTIMATED)
    return Curve(alphas, mse, lower, upper, kind, sound & (train <= grid.limits))


def _dual(task: Task, kernel: Kernel, alphas: Array, split: Split, criterion: Criterion) -> _Scored:
    K = np.tril(task.device.matrix(trained := Gram.of(kernel, task.X).take(split.train)))
    K += np.tril(K, -1).T
    y = task.y[split.train]
    weights = task.weights[split.train]
    spectrum = Spectrum.of(K, weights, intercept=task.trend.constant)
    del K
    gaps = np.abs(np.add.outer(alphas, spectrum.values)).min(axis=1, initial=np.inf)
    sensitivity = spectrum.noise / np.maximum(gaps, 1e-300)
    if criterion != "held-out":
        scores = spectrum.scores(y, alphas)
        return _Scored(scores.loo if criterion == "loo" else scores.gcv, scores.train, sensitivity)

    cpu = Cpu(task.device.resources, task.device.pool)
    cross_rows = cpu.cross_rows(kernel, task.X, trained.centres)
    n = len(y)
    shares = task.weights[split.test] / task.weights[split.test].sum()
    test, train = np.zeros((2, len(alphas), y.shape[1]))
    for pairs in spans(test.size, min(_TILE, n)):
        alpha, target = np.divmod(np.arange(pairs.start, pairs.stop), y.shape[1])
        a = spectrum.coefficients(y[:, target], alphas[alpha])
        b = spectrum.intercepts(y[:, target], a)
        train[alpha, target] = (1 / weights) @ (alphas[alpha] * a) ** 2 / weights.sum()
        for rows in spans(len(shares), min(_TILE, n)):
            block = cross_rows(split.test[rows])
            errors = task.y[np.ix_(split.test[rows], target)] - b - block @ a
            test[alpha, target] += shares[rows] @ errors**2
    return _Scored(test, train, sensitivity)


def _primal(task: Task, alphas: Array, split: Split, criterion: Criterion) -> _Scored:
    """With √w X = UΣVᵀ, the hat matrix is U·diag(σ²/(σ² + α))·Uᵀ, plus that of the mean."""
    X = dense(task.X[split.train])
    y = task.y[split.train]
    weights = task.weights[split.train]
    total = weights.sum()
    roots = np.sqrt(weights)[:, None]
    mean = weights / total * task.trend.constant
    centre = mean @ X
    level = mean @ y
    y = roots * (y - level)
    U, values, Vt = linalg.svd(roots * (X - centre), full_matrices=False, overwrite_a=True)
    noise = 2 * UNIT * max(len(values), 16) * values[0]
    values[values <= noise] = 0.0
    projected = U.T @ y
    squares = U**2
    test, train = np.empty((2, len(alphas), y.shape[1]))
    sensitivity = noise / np.sqrt(values[-1] ** 2 + alphas + 1e-300)
    for i, alpha in enumerate(alphas):
        gains = np.divide(values, values**2 + alpha, out=np.zeros_like(values), where=values > 0)
        errors = y - U @ ((gains * values)[:, None] * projected)
        train[i] = np.sum(errors**2, axis=0) / total
        if criterion == "held-out":
            theta = Vt.T @ (gains[:, None] * projected)
            parts = (split.test[rows] for rows in spans(len(split.test), len(X)))
            errors = np.vstack(
                [task.y[r] - level - (dense(task.X[r]) - centre) @ theta for r in parts]
            )
            test[i] = np.average(errors**2, axis=0, weights=task.weights[split.test])
        else:
            left = 1 - mean - squares @ (gains * values)
            left = left[:, None] if criterion == "loo" else left.mean()
            # A leverage near 1 leaves few digits in what is left.
            sensitivity[i] = max(sensitivity[i], 8 * UNIT / np.abs(left).min())
            test[i] = np.sum((errors / left) ** 2, axis=0) / total
    return _Scored(test, train, sensitivity)
