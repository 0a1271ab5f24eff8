"""Predictions of training rows by models that did not fit them, nor the rest of their groups."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from trueridge._arrays import Array, Rows, spans
from trueridge._products.interfaces import Device
from trueridge._proof.problem import Problem
from trueridge._solve.fit import fit
from trueridge._solve.plan import densified, uses_primal
from trueridge._solve.settings import Settings
from trueridge._system.blas import cholesky
from trueridge._tuning.copies import first_copies, joined, keeps_together
from trueridge.kernels._base import Kernel
from trueridge.kernels._custom import Precomputed
from trueridge.kernels._gram import Gram

FOLDS = 10

LARGEST_FOLD = 4000

ENOUGH_HELD_OUT = 1000
"""Folds are held out in turn until they have so many rows."""

LEAST_FOLD = 8
"""The fewest groups in a fold whose predictions hide the errors of its own rows."""

ROUGH = 0.3
"""The tolerance of a fit without one fold. Its true error is about a hundredth of that."""


@dataclass(frozen=True)
class Unseen:
    """Some training rows, and what was predicted for each without its group."""

    rows: Array
    predictions: Array
    distant: Array
    """Predictions for the same rows, each by a model that saw none of a large random fold.

    Where a fit is flat, a prediction without one row falls as that row's target rises, and so
    gives its error away. These do not. They are all 0 if the groups are too few for large folds.
    """
    groups: Array
    """For all the training rows, the number of the set with which each is held out."""


def members(groups: Array) -> list[Array]:
    """Return the positions of each group's rows."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def _inseparable(kernel: Kernel, X: Rows, problem: Problem, groups: Array | None) -> Array:
    """Number the sets of rows that are held out together: the user's groups, and equal rows."""
    first = first_copies(X, problem.weights, precomputed=isinstance(kernel, Precomputed))
    if groups is not None:
        groups = joined(groups, first, 2)
        if np.ptp(groups[problem.weights > 0]):  # or else nothing would be left to fit
            return groups
    together = keeps_together(first, problem.y, problem.weights, 2)
    return first if together else np.arange(len(first))


def predict_unseen(
    kernel: Kernel,
    X: Rows,
    problem: Problem,
    groups: Array | None,
    most_inverted: int,
    settings: Settings,
    device: Device,
) -> Unseen:
    """Leave out each group in turn if one inverse can do that, or else hold out folds."""
    (rows,) = np.nonzero(problem.weights)
    groups = _inseparable(kernel, X, problem, groups)
    sets = [rows[each] for each in members(groups[rows])]
    folds = _large_folds(groups[rows], settings.seed)
    widest = max(64, *map(len, sets), *(np.bincount(folds) // 2 if folds.any() else ()))
    needed = 8.0 * len(rows) * (len(rows) + 4 * widest + 8 * problem.y.shape[1])
    small = len(rows) <= most_inverted and device.resources.fits(needed)
    if small and not uses_primal(kernel, X, problem, device.resources):
        gram = Gram.of(kernel, densified(kernel, X, device.resources.memory)).take(rows)
        own = replace(problem, y=problem.y[rows], weights=problem.weights[rows])
        partitions = [groups[rows], folds] if folds.any() else [groups[rows]]
        residuals = _left_out(gram, own, partitions, device)
        if residuals is not None:
            distant = own.y - residuals[1] if folds.any() else np.zeros(own.y.shape)
            return Unseen(rows, own.y - residuals[0], distant, groups)
    held, predictions = _refitted(kernel, X, problem, sets, settings, device)
    large = len(sets) >= LEAST_FOLD * FOLDS
    return Unseen(held, predictions, predictions * large, groups)


def _large_folds(groups: Array, seed: int) -> Array:
    """Deal the groups into folds that grow with their number, or into one if they are too few."""
    names, codes = np.unique(groups, return_inverse=True)
    count = int(np.clip(np.sqrt(len(names)) / 2, 4, 30)) if len(names) >= 4 * LEAST_FOLD else 1
    return np.asarray(np.random.default_rng(seed).permutation(len(names))[codes] % count)


def _left_out(
    gram: Gram, problem: Problem, partitions: list[Array], device: Device
) -> Array | None:
    """Return each group's residuals without it, or None if A = K + α/w has no Cholesky factor.

    With P = A⁻¹, less what an intercept absorbs, they solve P[group, group]·r = (Py)[group].
    """
    residuals = np.empty((len(partitions), *problem.y.shape))
    for alpha in np.unique(problem.alpha):
        A = device.matrix(gram)
        targets = problem.alpha == alpha
        A.flat[:: len(A) + 1] += alpha / problem.weights
        if not cholesky(A):
            return None
        W = lapack.dtrtri(A.T, overwrite_c=True)[0].T
        for some in spans(len(W), 256):
            W[some] = np.tril(W[some], some.start)
        y = problem.y[:, targets]
        if problem.intercept:  # then P is still WᵀW
            y = y - y[0]
            level = W.sum(axis=1)
            level /= np.linalg.norm(level)
            along = level @ W
            for some in spans(len(W), 256):
                W[some] -= np.outer(level[some], along)
        a = W.T @ (W @ y)
        alone = a / np.einsum("ij,ij->j", W, W)[:, None]
        for own, groups in zip(residuals, partitions, strict=True):
            found = alone.copy()
            for each in members(groups):
                if len(each) > 1:
                    columns = W[:, each]
                    found[each] = np.linalg.solve(columns.T @ columns, a[each])
            own[:, targets] = found
        del A, W
    return residuals


def _refitted(
    kernel: Kernel, X: Rows, problem: Problem, sets: list[Array], settings: Settings, device: Device
) -> tuple[Array, Array]:
    """Hold out random folds of the sets, and return their rows and predictions."""
    count = min(max(FOLDS, -(-sum(map(len, sets)) // LARGEST_FOLD)), len(sets))
    order = np.random.default_rng(settings.seed).permutation(len(sets))
    rough = replace(settings, tol=max(settings.tol, ROUGH))
    rows = []
    predictions = []
    for fold in np.array_split(order, count):
        rows.append(held := np.concatenate([sets[each] for each in fold]))
        weights = problem.weights.copy()
        weights[held] = 0.0
        model = fit(kernel, X, replace(problem, weights=weights), rough, device).model
        for some in spans(len(held), device.resources.scratch // (32 * X.shape[1]) + 1):
            predictions.append(model.predict(X[held[some]], device))
        if sum(map(len, rows)) >= ENOUGH_HELD_OUT:
            break
    return np.concatenate(rows), np.vstack(predictions)
