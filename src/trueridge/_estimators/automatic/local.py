"""Fits a local model for an automatic estimator, and holds it as that estimator's `model_`."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import validate_data

from trueridge._arrays import Array, check_magnitude, read_only
from trueridge._estimators.arguments.outliers import ordinary_spread
from trueridge._estimators.base import Estimator
from trueridge._held_out.predictions import LEAST_FOLD, Unseen
from trueridge._learn.objective import Targets
from trueridge._learn.warped import Learnt, learn_embedding
from trueridge._local.forest import Forest
from trueridge._local.growth import SMALLEST_CELL, Grown, Growth, largest_cell
from trueridge._local.rows import DistinctRows
from trueridge._local.stage import LocalStage
from trueridge._models.local import CellView, LocalModel
from trueridge._products.cpu import Cpu
from trueridge._products.interfaces import Device
from trueridge._proof.cells import cell_aim
from trueridge._proof.problem import Problem
from trueridge._proof.rounding import norm
from trueridge._solve.settings import Settings
from trueridge._uncertainty.calibration import INVERTED_ROWS, Calibration

ALWAYS_EXACT = 15_000
SOMETIMES_EXACT = 60_000
"""`method="auto"` is exact up to so many distinct rows: always, or if small cells lose much."""

LATER_STEPS = 150
"""The kernel of a later stage is learnt in so many steps."""

CALIBRATED_ROWS = 30_000


class LocalKernelRidge(Estimator[LocalModel]):
    """The `model_` of an automatic estimator whose `method_` is "local". It cannot be refitted.

    Attributes
    ----------
    certificate_ : Certificate
    n_trees_ : tuple of int
        The number of trees in each stage.
    cell_size_ : int
        The most distinct rows in one cell.
    """

    def __init__(
        self,
        *,
        max_memory: int | str | None = None,
        backend: str = "cpu",
        n_jobs: int | None = None,
    ) -> None:
        self.max_memory = max_memory
        self.backend = backend
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> None:
        raise TypeError('A local model is fitted by AutoKernelRidge(method="local").')

    def _adopt(self, fitted: LocalModel) -> None:
        super()._adopt(fitted)
        self.n_features_in_ = 2 * fitted.stages[0].X.shape[1] * len(fitted.stages)
        self.certificate_ = fitted.certificate
        self.n_trees_ = tuple(len(stage.trees) for stage in fitted.stages)
        self.cell_size_ = fitted.cell_size
        if fitted.classes is not None:
            self.classes_ = fitted.classes

    @property
    def _as_process(self) -> CellView:
        return CellView(self._fitted, self._machine)

    def _rows(self, X: ArrayLike) -> Array:
        rows: Array = validate_data(self, X, reset=False, dtype=np.float64)
        check_magnitude(rows, "X")
        return rows

    def predict(self, X: ArrayLike) -> Array:
        """Return numbers or labels, for rows that the automatic estimator's `transform` gave."""
        return self._fitted.predict(self._rows(X), self._machine)

    def decision_function(self, X: ArrayLike) -> Array:
        """Return a classifier's scores, or a regressor's predictions."""
        return self._fitted.scores(self._rows(X), self._machine)

    def error_bound(self, X: ArrayLike) -> Array:
        """Bound the distance to the same sum of small fits, each solved exactly."""
        return self._fitted.error_bound(self._rows(X), self._machine)


def fit_local(
    X: Array,
    columns: Array,
    targets: Targets,
    first: Learnt,
    settings: Settings,
    device: Device,
    *,
    flat: bool,
    may_be_exact: bool,
) -> tuple[LocalModel, Calibration] | None:
    """Return None if one exact fit may be made, and would be much better."""
    cpu = Cpu(device.resources, device.pool)
    alpha = np.full(targets.y.shape[1], first.alpha)
    problem = Problem(targets.y, targets.weights, alpha, targets.trend)
    spread = problem.spread()
    ordinary = ordinary_spread(problem)
    aim = cell_aim(settings.tol * (spread if ordinary is None else ordinary))

    def learn(residuals: Targets) -> Learnt:
        given = X, columns, residuals, settings, cpu
        return learn_embedding(
            *given, most_steps=LATER_STEPS, residuals=True, most_fitted=SOMETIMES_EXACT
        )

    rows = DistinctRows.of(read_only(X), targets)
    growth = Growth(rows, targets, learn, spread, aim, settings, device)
    forest = growth.forest(first, rows.shares.y)
    size = growth.cell_size(
        forest, 2 * SMALLEST_CELL if may_be_exact else largest_cell(len(rows.X))
    )
    if may_be_exact and size > SMALLEST_CELL:
        return None
    grown = growth.grow(forest, size)
    amplitude = _amplitude(growth, grown)
    size = -(-len(rows.X) // grown.stages[0].trees[0].tree.cells)
    model = LocalModel(grown.stages, settings.tol * spread, flat, amplitude, len(X), size)
    return model, _calibration(growth, grown, X, problem)


def left_out_of_cells(
    X: Array, targets: Targets, learnt: Learnt, settings: Settings, device: Device
) -> Array:
    """Predict every row without its unit, roughly and quickly, from the cells of one tree."""
    rows = DistinctRows.of(read_only(X), targets)
    stage = LocalStage(learnt, rows.X, rows.weights, rows.means(rows.shares.y))
    ones = np.ones(targets.y.shape[1])
    forest = Forest(stage, rows, rows.shares.y, ones, ones, device)
    tree = forest.tree(SMALLEST_CELL // 2, np.random.SeedSequence(settings.seed))
    residuals = forest.grown(tree, "a rough tree", settings.observer).residuals
    predictions = np.zeros(targets.y.shape)
    predictions[rows.given] = (rows.shares.y - residuals)[rows.share_of_given]
    return predictions


def _amplitude(growth: Growth, grown: Grown) -> Array:
    """Each cell's intercept uses up a row. Copies add their scatter about their mean."""
    rows = growth.rows
    targets = growth.targets
    stage = grown.stages[0]
    y = targets.y[rows.given]
    away = y - stage.y[rows.shares.row[rows.share_of_given]]
    scatter = norm(away, np.sqrt(targets.weights[rows.given] / stage.learnt.alpha))
    degrees = max(len(y) - stage.trees[0].tree.cells, 1)
    return np.where(np.ptp(y, axis=0) > 0, np.hypot(grown.energy, scatter) / np.sqrt(degrees), 0.0)


def _calibration(growth: Growth, grown: Grown, X: Array, problem: Problem) -> Calibration:
    """Use a sample of the left-out errors. A model of one cell is calibrated as an exact one is."""
    learnt = grown.stages[0].learnt
    rows = growth.rows
    settings = growth.settings
    units = rows.shares.unit[rows.share_of_given]
    if grown.stages[0].trees[0].tree.cells == 1:
        groups = growth.targets.groups
        return Calibration(
            learnt.kernel, learnt.embedding(X), problem, groups, INVERTED_ROWS, settings
        )
    most = min(CALIBRATED_ROWS, growth.device.resources.memory // 2**14)
    some = np.sort(np.random.default_rng(settings.seed).permutation(len(units))[:most])
    given = rows.given[some]
    sample = replace(problem, y=problem.y[given], weights=problem.weights[given])
    predictions = sample.y - growth.row_residuals(grown.residuals)[some]
    # Across many cells, a row's own target moves its prediction too little to be seen in it.
    distant = predictions * (units.max() >= 4 * LEAST_FOLD)
    unseen = Unseen(np.arange(len(some)), predictions, distant, units[some])
    return Calibration(
        learnt.kernel, learnt.embedding(X[given]), sample, None, 0, settings, unseen, given
    )
