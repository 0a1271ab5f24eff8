"""The rows that a fit really needs: none of weight zero, repeats merged, neighbours together."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from trueridge._arrays import UNIT, Array, Rows, spans
from trueridge._backends.space import FEW_FEATURES, coordinates, spatial_order
from trueridge._certify.problem import UNDERFLOW, Problem
from trueridge._solve.plan import ALWAYS_DIRECT
from trueridge.kernels._base import Kernel
from trueridge.kernels._custom import Precomputed
from trueridge.kernels._distance import RadialKernel


@dataclass(frozen=True)
class Merged:
    """A smaller problem with the same exact model."""

    problem: Problem
    rows: Array
    """The row of X that stands for each group."""
    groups: Array
    """The group of each row of X, or -1 if its weight is zero."""

    def gather(self, coefficients: Array) -> Array:
        """Turn coefficients for the rows of X into coefficients for the groups."""
        return np.asarray(_membership(self.groups, len(self.rows)) @ coefficients)

    def scatter(self, coefficients: Array, original: Problem) -> Array:
        """Turn coefficients for the groups into coefficients for the rows of X."""
        w = original.weights[:, None]
        own = original.y - self.problem.y[self.groups]
        # With alpha = 0 the repeats' differences cannot be fitted, and the least norm drops them.
        own = np.divide(own, original.alpha, out=np.zeros_like(own), where=original.alpha > 0)
        share = w / self.problem.weights[self.groups, None]
        return np.asarray(share * coefficients[self.groups] + w * own)


def merge(kernel: Kernel, X: Rows, problem: Problem) -> Merged:
    """Merge equal rows into one, with their total weight and their mean target."""
    (kept,) = np.nonzero(problem.weights)
    plain = not (sparse.issparse(X) or isinstance(kernel, Precomputed))
    leader = _leaders(X, kept) if plain else kept
    rows = kept[leader == kept]
    spatial = plain and X.shape[1] <= FEW_FEATURES and len(rows) > ALWAYS_DIRECT
    if spatial and isinstance(kernel, RadialKernel):
        rows = rows[spatial_order(coordinates(kernel, X[rows]), 64)]
    groups = np.full(X.shape[0], -1)
    groups[rows] = np.arange(len(rows))
    groups[kept] = groups[leader]

    y, weights = problem.y[rows], problem.weights[rows]
    if len(rows) == len(kept):
        return Merged(Problem(y, weights, problem.alpha, problem.intercept), rows, groups)
    members = _membership(groups, len(rows))
    weights, counts = members @ problem.weights, np.diff(members.indptr)
    away = problem.y - y[groups]
    shares = away * (problem.weights / weights[groups])[:, None]
    y = y + members @ shares
    differ = members @ np.abs(away) > 0
    y_error = (2 * counts[:, None] + 3) * (UNIT * (members @ np.abs(shares)) + UNDERFLOW * differ)
    y_error += UNIT * np.abs(y)
    whole = np.all(problem.weights % 1 == 0) and weights.max() < 2**53
    weight_error = 0.0 if whole else counts.max() * UNIT
    merged = Problem(y, weights, problem.alpha, problem.intercept, y_error, weight_error)
    return Merged(merged, rows, groups)


def _membership(groups: Array, count: int) -> sparse.csr_array:
    (kept,) = np.nonzero(groups >= 0)
    return sparse.csr_array((np.ones(len(kept)), (groups[kept], kept)), (count, len(groups)))


def _leaders(X: Array, rows: Array) -> Array:
    """Return, for each of the rows, an equal one to stand for it. A miss is harmless."""
    keys = np.einsum("ij,j->i", X, np.sin(np.arange(1.0, X.shape[1] + 1)))[rows]
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    leader = rows[first[inverse]]
    (suspects,) = np.nonzero(leader != rows)
    for part in spans(len(suspects), 2**14 // X.shape[1] + 1):
        some = suspects[part]
        unequal = some[(X[rows[some]] != X[leader[some]]).any(axis=1)]
        leader[unequal] = rows[unequal]
    return np.asarray(leader)
