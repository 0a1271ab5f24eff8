"""Predictions of training rows by models that did not fit them, nor the rest of their groups."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from trueridge._arrays import Array, Rows, spans
from trueridge._factors.dense import DenseFactor
from trueridge._factors.detrended import Detrended, left_out
from trueridge._factors.single import single_matrix, suits_single
from trueridge._held_out.splitter import Splitter
from trueridge._products.interfaces import Device
from trueridge._products.precision import Precision
from trueridge._proof.problem import Problem
from trueridge._proof.rounding import norm
from trueridge._solve.fit import fit
from trueridge._solve.plan import densified, uses_primal
from trueridge._solve.settings import Settings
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

NOISE_FOR_SINGLE = 5e-5
"""With this much noise beside k(x, x), single precision is tried."""

SINGLE_ERROR = 0.1
"""It is kept if it gives the coefficients to this relative error. P's diagonal has far less."""

REFINED_ERROR = 1e-5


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
    coefficients: Array | None = None
    """Those of the fit to all the training rows, unproven, if they were found on the way."""


def predict_unseen(
    kernel: Kernel,
    X: Rows,
    problem: Problem,
    groups: Array | None,
    most_inverted: int,
    settings: Settings,
    device: Device,
) -> Unseen:
    """Leave out each unit in turn if one inverse can do that, or else hold out folds."""
    given = X, problem.y, problem.weights
    precomputed = isinstance(kernel, Precomputed)
    splitter = Splitter.of(*given, groups, precomputed=precomputed)
    if splitter.count < 2:  # nothing would be left to fit
        splitter = Splitter.of(*given, precomputed=precomputed)
    rows = splitter.rows
    partitions = [splitter.ranks(None)]
    if splitter.count >= 4 * LEAST_FOLD:
        count = int(np.clip(np.sqrt(splitter.count) / 2, 4, 30))
        partitions.append(splitter.fold_numbers(count, settings.seed))
    widest = max(64, *(np.bincount(each).max() for each in partitions))
    needed = 8.0 * len(rows) * (len(rows) + 3 * widest + 8 * problem.y.shape[1])
    small = len(rows) <= most_inverted and device.resources.fits(needed)
    if small and not uses_primal(kernel, X, problem, device.resources):
        gram = Gram.of(kernel, densified(kernel, X, device.resources.memory)).take(rows)
        own = replace(problem, y=problem.y[rows], weights=problem.weights[rows])
        if (found := _from_inverse(gram, own, partitions, device)) is not None:
            coefficients = np.zeros(problem.y.shape)
            coefficients[rows], residuals = found
            distant = own.y - residuals[1] if len(partitions) > 1 else np.zeros(own.y.shape)
            return Unseen(rows, own.y - residuals[0], distant, splitter.units, coefficients)
    held, predictions = _refitted(kernel, X, problem, splitter, settings, device)
    large = splitter.count >= LEAST_FOLD * FOLDS
    return Unseen(held, predictions, predictions * large, splitter.units)


def detrended_factor(
    A: Array,
    gram: Gram,
    problem: Problem,
    alpha: float,
    factorise: Callable[[Array], DenseFactor | None] = DenseFactor.of,
) -> Detrended | None:
    """Factorise K + α/w under the problem's trend. Return None if it has no Cholesky factor.

    A holds the lower triangle of K, and is overwritten.
    """
    A.flat[:: len(A) + 1] += alpha / problem.weights
    centre = problem.trend.centre(gram.centres, problem.weights)
    if (factor := factorise(A)) is None:
        return None
    return Detrended(factor, problem.trend.basis(gram.centres, centre))


def _solved_in_single(
    gram: Gram, problem: Problem, alpha: float, y: Array, device: Device
) -> tuple[Detrended, Array] | None:
    """Return P and the coefficients, if single precision is quicker and accurate enough.

    The coefficients are refined in double precision, which also measures the error of P.
    """
    noise = alpha / problem.weights[:, None]
    size = np.abs(gram.diagonal()).max()
    ordinary = suits_single(gram, size) and noise.max() < 1e6 and 1e-6 < np.abs(y).max() < 1e12
    if not (ordinary and noise.min() > NOISE_FOR_SINGLE * size):
        return None
    if (P := detrended_factor(single_matrix(gram, device), gram, problem, alpha)) is None:
        return None
    product = device.product(gram, Precision.DOUBLE)
    a = P.solve(y).astype(float)
    last = norm(a)
    while np.any(last > REFINED_ERROR * norm(a)):
        correction = P.solve(y - product.apply(a) - noise * a)
        if not np.all(norm(correction) <= np.maximum(SINGLE_ERROR * last, REFINED_ERROR * norm(a))):
            return None
        a += correction
        last = norm(correction)
    return P, a


def _from_inverse(
    gram: Gram, problem: Problem, partitions: list[Array], device: Device
) -> tuple[Array, Array] | None:
    """Return the coefficients, and for each partition the residuals of each part without it."""
    coefficients = np.empty(problem.y.shape)
    residuals = np.empty((len(partitions), *problem.y.shape))
    for alpha in np.unique(problem.alpha):
        targets = problem.alpha == alpha
        own = replace(problem, y=problem.y[:, targets], alpha=problem.alpha[targets])
        if (found := _at_one_alpha(gram, own, partitions, device)) is None:
            return None
        coefficients[:, targets], residuals[:, :, targets] = found
    return coefficients, residuals


def _at_one_alpha(
    gram: Gram, problem: Problem, partitions: list[Array], device: Device
) -> tuple[Array, list[Array]] | None:
    alpha = problem.alpha[0]
    y = problem.y - problem.y[0] * problem.trend.constant  # so that equal targets give exactly 0
    if solved := _solved_in_single(gram, problem, alpha, y, device):
        P, a = solved
    elif factor := detrended_factor(device.matrix(gram), gram, problem, alpha):
        P = factor
        a = P.solve(y)
    else:
        return None
    return a, [left_out(P, a, parts) for parts in partitions]


def _refitted(
    kernel: Kernel,
    X: Rows,
    problem: Problem,
    splitter: Splitter,
    settings: Settings,
    device: Device,
) -> tuple[Array, Array]:
    """Hold out random folds in turn, and return their rows and predictions."""
    count = min(max(FOLDS, -(-len(splitter.rows) // LARGEST_FOLD)), splitter.count)
    rough = replace(settings, tol=max(settings.tol, ROUGH))
    rows = []
    predictions = []
    for held in splitter.folds(count, settings.seed):
        rows.append(held)
        weights = problem.weights.copy()
        weights[held] = 0.0
        model = fit(kernel, X, replace(problem, weights=weights), rough, device).model
        for some in spans(len(held), device.resources.scratch // (32 * X.shape[1]) + 1):
            predictions.append(model.predict(X[held[some]], device))
        if sum(map(len, rows)) >= ENOUGH_HELD_OUT:
            break
    return np.concatenate(rows), np.vstack(predictions)
