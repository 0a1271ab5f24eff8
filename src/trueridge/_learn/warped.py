"""The kernel of the automatic estimators: a Laplacian plus a Matérn, each on its own warps.

The Laplacian follows steps and kinks along single columns, as trees do. The Matérn follows smooth
shapes in any direction, through a full metric. Neither is best on every table, so their weights
are learnt too.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from trueridge._arrays import Array, spans
from trueridge._learn import distances
from trueridge._learn.blocks import Sample
from trueridge._learn.descent import (
    Chain,
    Parameter,
    Schedule,
    Values,
    block_bytes,
    block_size,
    descend,
)
from trueridge._learn.objective import BlockFit, Targets
from trueridge._learn.warps import Knots, heights
from trueridge._products.cpu import Cpu, with_llvm
from trueridge._solve.settings import Settings
from trueridge._system.blas_limits import blas_threads
from trueridge.kernels import Laplacian, Matern
from trueridge.kernels._base import Kernel

FULL_METRIC = 160
"""With more features than this, the Matérn has only a scale for each."""

QUICK_STEPS = 60
FEWEST_STEPS = 100
MOST_STEPS = 800
STEPS_BY_ROWS = [3000, 15_000, 50_000, 100_000], [FEWEST_STEPS, 450, 500, MOST_STEPS]

QUICK_BLOCK = 192

LONGEST_STEP = 0.2
"""A descent of a middling length takes longer steps than usual, so that it needs fewer."""

WHOLE_ROWS = 800
LITTLE_NOISE = 0.1
"""So few rows are learnt again as one block, if the first kernel leaves so little of the variance.

A part of a grid hides the detail that all of it shows. With more noise, one block would overfit.
"""

RESIDUAL_NARROWING = 10.0
RESIDUAL_ALPHA = 10.0
"""A descent on the residuals of a fit starts from a kernel so much narrower, and from this alpha.

They hold only weak, fine detail. A wide kernel takes that for noise, and then only grows wider.
"""

SINGLE_DISTANCE = 1e4
LARGEST_RISE = 1e4
"""The limits of a distance in single precision, squared for the Matérn, and of a warp's piece.

Beyond them, rounding would swamp a far row's gradient, which could then push it ever farther.
"""

_METRIC_BITS = 21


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
        return self._embedded(X, self.metric, 0.0)

    def reproducibly(self, X: Array) -> Array:
        """Embed to about seven digits, with the same bits on every machine and in every batch.

        The two factors of the product with the metric are rounded to whole numbers of some powers
        of two. Those are so short that the product is exact, in any order of summation.
        """
        if self.metric is None:
            return self(X)
        unit = np.ldexp(1.0, np.frexp(np.abs(self.metric).max())[1] - _METRIC_BITS)
        bits = 53 - _METRIC_BITS - (len(self.knots) - 1).bit_length() - 1
        step = np.ldexp(1.0, np.frexp(self.heights[1].max())[1] - bits)
        return self._embedded(X, np.rint(self.metric / unit) * unit, float(step))

    def covering(self, X: Array) -> "Embedding":
        """Lengthen the first and last piece of each warp until it takes in these rows too."""
        knots = self.knots
        first = knots == knots[:, :1]
        last = knots == knots[:, -1:]
        below = np.minimum(X.min(axis=0)[:, None] - knots, 0.0) * (first & ~last)
        above = np.maximum(X.max(axis=0)[:, None] - knots, 0.0) * (last & ~first)
        features = np.arange(len(knots))
        of_first = self._slopes[:, features, first.sum(axis=1) - 1, None]
        of_last = self._slopes[:, features, last.argmax(axis=1) - 1, None]
        heights = self.heights + of_first * below + of_last * above
        return Embedding(knots + below + above, heights, self.metric)

    @cached_property
    def _slopes(self) -> Array:
        """For each knot, that of the piece after it."""
        widths = np.diff(self.knots, append=self.knots[:, -1:])
        rises = np.diff(self.heights, append=self.heights[:, :, -1:])
        return np.divide(rises, widths, out=np.zeros_like(rises), where=widths > 0)

    def _embedded(self, X: Array, metric: Array | None, step: float) -> Array:
        """`np.interp` is avoided, since its last bit depends on how NumPy was compiled."""
        d, count = self.knots.shape
        warped = np.empty((len(X), 2, d))
        for some in spans(len(X), 2**16 // d + 256):
            inside = np.clip(X[some], self.knots[:, 0], self.knots[:, -1]).T
            pairs = zip(self.knots, inside, strict=True)
            piece = np.array([k.searchsorted(x, "right") for k, x in pairs])
            piece += np.arange(d)[:, None] * count - 1
            along = inside - self.knots.take(piece)
            for term in range(2):
                values = self._slopes[term].take(piece) * along + self.heights[term].take(piece)
                warped[some, term] = values.T
            if metric is not None:
                V = warped[some, 1]
                warped[some, 1] = (np.rint(V / step) * step if step else V) @ metric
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


@dataclass(frozen=True, eq=False)
class SideBySide:
    """The coordinates of several embeddings of the same features."""

    parts: tuple[Embedding, ...]

    def __call__(self, X: Array) -> Array:
        return np.hstack([part(X) for part in self.parts])

    def pulled_back(self, X: Array, gradient: Array) -> Array:
        own = zip(self.parts, np.split(gradient, len(self.parts), axis=1), strict=True)
        return np.asarray(sum(part.pulled_back(X, each) for part, each in own))


@dataclass(frozen=True)
class Learnt:
    """A kernel on the embedded rows, and the alpha that goes with it."""

    embedding: Embedding
    weight: float
    """The Laplacian's. The Matérn has the rest of 1."""
    alpha: float

    @cached_property
    def kernel(self) -> Kernel:
        return two_terms(len(self.embedding.knots), self.weight)

    @property
    def scales(self) -> Array:
        """How much each coordinate counts in a distance between rows."""
        return np.repeat(np.sqrt([self.weight, 1 - self.weight]), len(self.embedding.knots))


def two_terms(features: int, weight: float) -> Kernel:
    laplacian = Laplacian(1.0).on(range(features))
    matern = Matern(1.0, 2.5).on(range(features, 2 * features))
    return weight * laplacian + (1 - weight) * matern


class WarpedFamily:
    """The logarithm of each piece's rise is a sum of parameters, from the general to its own.

    So a table with few rows learns little more than a scale for each column, and the priors let a
    larger one learn the rest. A first axis of length 2 is for the two terms.
    """

    def __init__(self, X: Array, columns: Array, narrowing: float = 1.0) -> None:
        """`columns` numbers the column of the table from which each feature comes.

        The first kernel is so many times narrower than usual as `narrowing` says.
        """
        n, d = X.shape
        pieces = int(np.clip(np.sqrt(n) / 4, 4, 24))
        self._knots = Knots.of(X, pieces)
        self._rows = self._knots.locate(X)
        _, self._columns = np.unique(columns, return_inverse=True)
        count = int(self._columns.max()) + 1
        self._start = np.log(0.5 * narrowing / np.array([count, np.sqrt(count)]))[:, None, None]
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
        rises = self._knots.by_rank * np.exp(scale + values["feature"] + shape)
        return np.asarray(np.minimum(rises, LARGEST_RISE))

    @staticmethod
    def _metric(values: Values) -> Array | None:
        return np.eye(len(values["metric"])) + values["metric"] if "metric" in values else None

    def block(self, values: Values, rows: Array, single: bool = False) -> tuple[Array, Chain]:
        located = self._rows.take(rows)
        rises = self._rises(values)
        metric = self._metric(values)
        warped = located.warped(rises[1])
        along = _centred(located.warped(rises[0]), np.float64)
        V = _centred(np.sqrt(5) * (warped if metric is None else warped @ metric), np.float64)
        if single and max(np.abs(along).max(), np.abs(V).max() ** 2) < SINGLE_DISTANCE:
            along = along.astype(np.float32)
            V = V.astype(np.float32)
        U = distances.Absolute(along)
        weight = float(expit(values["balance"]))
        terms = with_llvm("fused.learning").two_terms(U.distances(), distances.squared(V), weight)
        kernel, laplacian, slope = terms
        total = kernel.copy()

        def chain(W: Array) -> Values:
            by_balance = np.vdot(W, laplacian) - weight * np.vdot(W, total)
            by_V = -np.sqrt(5) / 6 * distances.squared_derivative(W * slope, V)
            by_warped = -U.derivative(W * laplacian), by_V if metric is None else by_V @ metric.T
            by_piece = rises * [located.by_rises(each, rises[0].shape) for each in by_warped]
            by_piece[rises == LARGEST_RISE] = 0.0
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
        return _centred(np.hstack([np.sqrt(weight) * U, np.sqrt(1 - weight) * V]), np.float32)

    def embedding(self, values: Values) -> Embedding:
        return Embedding(self._knots.positions, heights(self._rises(values)), self._metric(values))

    def kernel(self, values: Values) -> Kernel:
        return two_terms(len(self._columns), float(expit(values["balance"])))


def _centred(U: Array, dtype: type) -> Array:
    return np.subtract(U, np.full(len(U), 1 / len(U)) @ U, out=np.empty(U.shape, dtype))


def learn_embedding(
    X: Array,
    columns: Array,
    targets: Targets,
    settings: Settings,
    cpu: Cpu,
    *,
    most_steps: int = MOST_STEPS,
    quick: bool = False,
    residuals: bool = False,
    most_fitted: float = np.inf,
) -> Learnt:
    """Learn from encoded features, each of which comes from one of the table's columns.

    No one fit with the kernel will have more than `most_fitted` rows. `quick` is for a trial,
    and `residuals` says that the targets are what an earlier fit has left.
    """
    sample = Sample.of(X, targets, settings.seed)
    family = WarpedFamily(X[sample.rows], columns, RESIDUAL_NARROWING if residuals else 1.0)
    n = len(sample.rows)
    schedule = Schedule(
        steps=min(int(np.interp(n, *STEPS_BY_ROWS)), most_steps),
        block_size=block_size(n, X.shape[1], 2, cpu.resources),
        # On few rows, the leave-one-out error is so noisy that it would itself be overfitted.
        likelihood=float(np.clip(300 / n, 0.25, 1.0)),
        # Much less could not be certified.
        least_alpha=max(1e-8 * min(n / sample.fraction, most_fitted), 1e-6),
    )
    if residuals:
        schedule = replace(schedule, first_alpha=RESIDUAL_ALPHA)
    if quick:
        size = min(schedule.block_size, QUICK_BLOCK)
        schedule = replace(schedule, steps=QUICK_STEPS, block_size=size, longest_step=LONGEST_STEP)
    elif FEWEST_STEPS < schedule.steps < MOST_STEPS:
        schedule = replace(schedule, longest_step=LONGEST_STEP)
    values, alpha = descend(family, sample.targets, schedule, settings, cpu)
    few = schedule.block_size < n <= WHOLE_ROWS and X.shape[1] <= FULL_METRIC and not quick
    if few and cpu.resources.fits(block_bytes(n, X.shape[1], 2)):
        A, _ = family.block(values, np.arange(n))
        A.flat[:: n + 1] += alpha / np.minimum(sample.targets.weights, 1.0)
        with blas_threads(1):
            loss = BlockFit(A, sample.targets).loss
        if loss < LITTLE_NOISE * sample.targets.y.size:
            whole = replace(schedule, block_size=n)
            values, alpha = descend(family, sample.targets, whole, settings, cpu)
    weight = float(expit(values["balance"]))
    return Learnt(family.embedding(values), weight, alpha * sample.mean_weight)
