"""Gives categories of many levels, and free text, features that say how they move the target.

A training row's features come from the other folds' rows, so that they cannot give its target away.
"""

from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
from msgspec.structs import replace
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from trueridge._arrays import Array
from trueridge._encoding.encoders import Category, Text, as_matrix
from trueridge._encoding.preprocessing import Preprocessing
from trueridge._held_out.splitter import Splitter
from trueridge._tables.table import Table

FEWEST_LEVELS = 13
"""With fewer, the kernel learns each level from its indicator."""

MOST_EFFECTS = 4
"""More targets or classes are first reduced to so many principal components."""

FOLDS = 5
PENALTIES = 0.1, 0.5, 3.0, 20.0, 150.0
"""In units of the mean weight of a unit."""


@dataclass(frozen=True, eq=False)
class Encoded:
    """A table's training rows, encoded with their effects."""

    preprocessing: Preprocessing
    X: Array
    """For the fit, with cross-fitted effects."""
    as_queries: Array
    """What the same rows would give at `predict`."""


def with_effects(
    preprocessing: Preprocessing,
    table: Table,
    X: Array,
    y: Array,
    weights: Array,
    groups: Array | None,
    seed: int,
) -> Encoded:
    """Learn from the rows X, as `preprocessing` encodes them. A missing target is NaN."""
    encoders = list(preprocessing.encoders)
    chosen = {i: encoder for i, encoder in enumerate(encoders) if _has_effects(encoder)}
    if not chosen:
        return Encoded(preprocessing, X, X)
    columns = preprocessing.source_columns
    y = _standardised(y, weights)
    splitter = Splitter.of(X, y, weights, groups, FOLDS)
    folds = splitter.folds(min(FOLDS, splitter.count), seed)
    weights = weights * (splitter.count / weights.sum())
    left = unexplained(X[:, ~np.isin(columns, list(chosen))], y, weights)
    if left.shape[1] > MOST_EFFECTS:
        left = left @ np.linalg.eigh((left.T * weights) @ left)[1][:, -MOST_EFFECTS:]
    left = _standardised(left, weights)
    fitted = {}
    for i, encoder in chosen.items():
        design = encoder.design(*preprocessing.find(table, [encoder.name]))
        effects, features = _cross_fitted(design, left, weights, folds)
        if isinstance(encoder, Text):
            effects = np.hstack([encoder.effects, effects])
        else:  # how often a level occurs says how far to trust its effect
            effects = np.column_stack([np.log1p(design.T @ weights) / 4, effects])
        encoders[i] = replace(encoder, effects=as_matrix(effects))
        fitted[i] = features.round(5)
    preprocessing = replace(preprocessing, encoders=tuple(encoders))
    as_queries = preprocessing.transform(table).X
    X = as_queries.copy()
    for i, features in fitted.items():
        X[:, np.flatnonzero(preprocessing.source_columns == i)[-left.shape[1] :]] = features
    return Encoded(preprocessing, X, as_queries)


def unexplained(X: Array, y: Array, weights: Array, penalty: float = 0.01) -> Array:
    """Return the residuals of a ridge regression on encoded features, with an intercept."""
    fractions = weights / weights.sum()
    X = X - fractions @ X
    y = y - fractions @ y
    weighted = X.T * fractions
    gram = weighted @ X + penalty * np.eye(X.shape[1])
    return np.asarray(y - X @ np.linalg.solve(gram, weighted @ y))


def _has_effects(encoder: object) -> TypeGuard[Category | Text]:
    many = isinstance(encoder, Category) and len(encoder.levels + encoder.rare) >= FEWEST_LEVELS
    return many or isinstance(encoder, Text)


def _standardised(y: Array, weights: Array) -> Array:
    """Give each column a mean of 0 and a deviation of 1, and put 0 for NaN."""
    known = ~np.isnan(y) * weights[:, None]
    known /= known.sum(axis=0)
    y = np.nan_to_num(y - np.nansum(known * y, axis=0))
    y /= np.where(y.any(axis=0), np.abs(y).max(axis=0), 1.0)
    deviation = np.sqrt(np.sum(known * y**2, axis=0))
    return np.asarray(y / np.where(deviation > 0, deviation, 1.0))


def _cross_fitted(
    design: sparse.csr_array, y: Array, weights: Array, folds: list[Array]
) -> tuple[Array, Array]:
    """Return the ridge coefficients from all the rows, and each row's fit from the other folds."""

    def without(fold: Array, penalty: float) -> Array:
        others = weights.copy()
        others[fold] = 0.0
        return np.asarray(design[fold] @ _ridge(design, y, others, penalty))

    def error(penalty: float) -> float:
        return float(weights[folds[0]] @ np.sum((y[folds[0]] - without(folds[0], penalty)) ** 2, 1))

    penalty = min(PENALTIES[::-1], key=error)
    features = np.zeros(y.shape)
    for fold in folds:
        features[fold] = without(fold, penalty)
    return _ridge(design, y, weights, penalty), features


def _ridge(design: sparse.csr_array, y: Array, weights: Array, penalty: float) -> Array:
    """For a category the system is diagonal, and takes one step."""
    shape = (design.shape[1],) * 2
    gram = LinearOperator(shape, lambda v: design.T @ (weights * (design @ v)) + penalty * v)
    jacobi = sparse.diags_array(1 / (design.power(2).T @ weights + penalty))
    sides = (design.T @ (weights[:, None] * y)).T
    return np.transpose([cg(gram, side, rtol=1e-3, maxiter=30, M=jacobi)[0] for side in sides])
