"""The kernel of the automatic estimators: a Laplacian plus a Matérn, each on its own warps.

The Laplacian follows steps and kinks along single columns, as trees do. The Matérn follows smooth
shapes in any direction, through a full metric. Neither is best on every table, so their weights
are learnt too.
"""

from dataclasses import dataclass
from math import log

import numpy as np
from scipy.special import expit

from trueridge._arrays import Array
from trueridge._learn import distances
from trueridge._learn.blocks import Sample
from trueridge._learn.descent import Chain, Parameter, Schedule, Values, block_size, descend
from trueridge._learn.objective import Targets
from trueridge._learn.warps import Knots, heights
from trueridge._products.cpu import Cpu
from trueridge._solve.settings import Settings
from trueridge.kernels import Laplacian, Matern
from trueridge.kernels._base import Kernel

FULL_METRIC = 160
"""With more features than this, the Matérn has only a scale for each."""


@dataclass(frozen=True, eq=False)
class Embedding:
    """Takes d encoded features to d coordinates for the Laplacian and d for the Matérn."""

    knots: Array
    """Of shape (d, knots)."""
    heights: Array
    """Of shape (2, d, knots): each term's warps at the knots."""
    metric: Array | None
    """Multiplies the Matérn's warped features, from the right."""

    def __call__(self, X: Array) -> Array:
        warped = np.empty((len(X), 2, len(self.knots)))
        for term, j in np.ndindex(warped.shape[1:]):
            warped[:, term, j] = np.interp(X[:, j], self.knots[j], self.heights[term, j])
        if self.metric is not None:
            warped[:, 1] = warped[:, 1] @ self.metric
        return warped.reshape(len(X), -1)

    def pulled_back(self, X: Array, gradient: Array) -> Array:
        """Turn a gradient by the coordinates, of shape (rows, 2d, targets), into one by X.

        At a knot, it takes the mean of the warp's two slopes.
        """
        by_warped = gradient.reshape(len(X), 2, len(self.knots), -1).copy()
        if self.metric is not None:
            by_warped[:, 1] = self.metric @ by_warped[:, 1]
        for j, knots in enumerate(self.knots):
            knots, first = np.unique(knots, return_index=True)
            slopes = np.pad(np.diff(self.heights[:, j, first]) / np.diff(knots), [(0, 0), (1, 1)])
            below = slopes[:, np.searchsorted(knots, X[:, j], side="left")]
            above = slopes[:, np.searchsorted(knots, X[:, j], side="right")]
            by_warped[:, :, j] *= (below + above).T[:, :, None] / 2
        return np.asarray(by_warped.sum(axis=1))


@dataclass(frozen=True)
class Learnt:
    """A kernel on the embedded rows, and the alpha that goes with it."""

    embedding: Embedding
    kernel: Kernel
    alpha: float


class WarpedFamily:
    """The logarithm of each piece's rise is a sum of parameters, from the general to its own.

    So a table with few rows learns little more than a scale for each column, and the priors let a
    larger one learn the rest. A first axis of length 2 is for the two terms.
    """

    def __init__(self, X: Array, columns: Array) -> None:
        """`columns` numbers the column of the table from which each feature comes."""
        n, d = X.shape
        pieces = int(np.clip(np.sqrt(n) / 4, 4, 24))
        self._knots = Knots.of(X, pieces)
        self._rows = self._knots.locate(X)
        _, self._columns = np.unique(columns, return_inverse=True)
        count = int(self._columns.max()) + 1
        self._start = np.log([0.5 / count, 0.5 / np.sqrt(count)])[:, None, None]
        # The more features there are to a row, the more evidence it takes to set one apart.
        caution = 1 + 40 * d / n
        self.parameters = {
            "balance": Parameter((), 0.1),
            "term": Parameter((2, 1, 1), 0.01),
            "column": Parameter((2, count, 1), 0.3 * caution),
            "feature": Parameter((2, d, 1), 0.1 * caution, speed=0.5),
            "linearity": Parameter((2, d, 1), 2 * caution, speed=0.5),
            "piece": Parameter((2, d, pieces), 4 * caution, speed=0.5),
        }
        if d <= FULL_METRIC:
            self.parameters["metric"] = Parameter((d, d), 40 * (1 + 100 * d / n), speed=0.15)

    def _rises(self, values: Values) -> Array:
        """A linearity of -1/2 gives ranks, and one of 1/2 a straight line."""
        scale = self._start + values["term"] + values["column"][:, self._columns]
        shape = (0.5 + values["linearity"]) * self._knots.to_linear + values["piece"]
        return np.asarray(self._knots.by_rank * np.exp(scale + values["feature"] + shape))

    @staticmethod
    def _metric(values: Values) -> Array | None:
        return np.eye(len(values["metric"])) + values["metric"] if "metric" in values else None

    def block(self, values: Values, rows: Array, single: bool = False) -> tuple[Array, Chain]:
        located = self._rows.take(rows)
        rises = self._rises(values)
        metric = self._metric(values)
        warped = located.warped(rises[1])
        dtype = np.float32 if single else np.float64
        U = distances.Absolute(_centred(located.warped(rises[0]), dtype))
        V = _centred(np.sqrt(5) * (warped if metric is None else warped @ metric), dtype)
        weight = float(expit(values["balance"]))
        laplacian = _decayed(U.distances(), weight)
        squares = distances.squared(V)
        slope = np.sqrt(squares)
        decay = _decayed(slope, 1 - weight)
        slope += 1
        slope *= decay  # times -1/6, it is the derivative by the squared distance
        kernel = squares
        kernel *= decay
        kernel *= 1 / 3
        kernel += slope
        kernel += laplacian
        total = kernel.copy()

        def chain(W: Array) -> Values:
            by_balance = np.vdot(W, laplacian) - weight * np.vdot(W, total)
            by_V = -np.sqrt(5) / 6 * distances.squared_derivative(W * slope, V)
            by_warped = -U.derivative(W * laplacian), by_V if metric is None else by_V @ metric.T
            by_piece = rises * [located.by_rises(each, rises[0].shape) for each in by_warped]
            by_feature = by_piece.sum(axis=2, keepdims=True)
            by_column = np.zeros_like(values["column"])
            np.add.at(by_column.swapaxes(0, 1), self._columns, by_feature.swapaxes(0, 1))
            found = {
                "balance": by_balance,
                "term": by_feature.sum(axis=1, keepdims=True),
                "column": by_column,
                "feature": by_feature,
                "linearity": (by_piece * self._knots.to_linear).sum(axis=2, keepdims=True),
                "piece": by_piece,
            }
            return found if metric is None else found | {"metric": warped.T @ by_V}

        return kernel, chain

    def points(self, values: Values) -> Array:
        U, V = map(self._rows.warped, self._rises(values))
        weight = expit(values["balance"])
        metric = self._metric(values)
        V = V if metric is None else V @ metric
        return np.hstack([np.sqrt(weight) * U, np.sqrt(1 - weight) * V])

    def embedding(self, values: Values) -> Embedding:
        return Embedding(self._knots.positions, heights(self._rises(values)), self._metric(values))

    def kernel(self, values: Values) -> Kernel:
        d = len(self._columns)
        weight = float(expit(values["balance"]))
        laplacian = Laplacian(1.0).on(range(d))
        matern = Matern(1.0, 2.5).on(range(d, 2 * d))
        return weight * laplacian + (1 - weight) * matern


def _centred(U: Array, dtype: type) -> Array:
    return np.asarray(U - U.mean(axis=0), dtype)


def _decayed(distances: Array, weight: float) -> Array:
    """Return weight·exp(-distances). The cap keeps slow subnormal numbers out of the products."""
    found = np.minimum(distances, 20.0 if distances.itemsize == 4 else 140.0)
    np.subtract(log(weight), found, out=found)
    return np.asarray(np.exp(found, out=found))


def learn_embedding(
    X: Array, columns: Array, targets: Targets, settings: Settings, cpu: Cpu
) -> Learnt:
    """Learn from encoded features, each of which comes from one of the table's columns."""
    sample = Sample.of(X, targets)
    family = WarpedFamily(X[sample.rows], columns)
    n = len(sample.rows)
    schedule = Schedule(
        steps=int(np.clip(n / 20, 100, 800)),
        block_size=block_size(n, X.shape[1], 2, cpu.resources),
        # On few rows, the leave-one-out error is so noisy that it would itself be overfitted.
        likelihood=float(np.clip(300 / n, 0.25, 1.0)),
        least_alpha=max(1e-8 * n, 1e-6),  # much less could not be certified
    )
    values, alpha = descend(family, sample.targets, schedule, settings, cpu)
    return Learnt(family.embedding(values), family.kernel(values), alpha * sample.mean_weight)
