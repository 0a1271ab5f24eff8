"""Proposes the rows that a fit needs: none of weight 0, repeats merged, and neighbours together."""

import numpy as np
from scipy import sparse

from trueridge._arrays import Array
from trueridge._equal_rows import first_copies
from trueridge._products.order import distance_coordinates, spatial_order
from trueridge._products.space import is_spatial
from trueridge._proof.problem import Problem, Reduction
from trueridge._solve.plan import ALWAYS_DIRECT
from trueridge.kernels._gram import Gram
from trueridge.kernels._terms import terms_of


def propose_groups(gram: Gram, weights: Array) -> Array:
    """Return each row's place in the new order, which equal rows share, or -1 to leave it out."""
    (kept,) = np.nonzero(weights)
    X = gram.centres
    mergeable = X.ndim == 2 and not sparse.issparse(X)
    first = first_copies(X, kept)[kept] if mergeable else kept
    rows = kept[first == kept]
    if len(rows) > ALWAYS_DIRECT:
        rows = _in_spatial_order(gram, rows)
    groups = np.full(gram.size, -1)
    groups[rows] = np.arange(len(rows))
    groups[kept] = groups[first]
    return groups


def _in_spatial_order(gram: Gram, rows: Array) -> Array:
    if not any(is_spatial(term, gram.centres) for term in terms_of(gram.kernel)):
        return rows
    points = distance_coordinates(gram.kernel, gram.centres[rows])
    return np.asarray(rows[spatial_order(points, 64)])


def gathered(coefficients: Array, groups: Array) -> Array:
    """Turn coefficients for the rows as given into coefficients for the groups."""
    sums = np.zeros((groups.max() + 2, coefficients.shape[1]))
    np.add.at(sums, groups, coefficients)
    return sums[:-1]


def scattered(coefficients: Array, groups: Array, original: Problem, merged: Reduction) -> Array:
    """Turn coefficients for the groups into coefficients for the rows as given."""
    w = original.weights[:, None]
    problem = merged.problem
    own = (original.y - merged.level) - problem.y[groups]
    # With alpha = 0 the repeats' differences cannot be fitted, and the least norm drops them.
    own = np.divide(own, original.alpha, out=np.zeros_like(own), where=original.alpha > 0)
    return np.asarray(w / problem.weights[groups, None] * coefficients[groups] + w * own)
