"""The regressor that learns everything from a raw table."""

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import validate_data

from trueridge._arrays import Array
from trueridge._estimators.arguments.data import numeric_targets
from trueridge._estimators.arguments.parameters import check_tol, flag
from trueridge._estimators.automatic.base import AutomaticEstimator
from trueridge._estimators.automatic.local import LocalKernelRidge
from trueridge._estimators.base import CheckedScore
from trueridge._estimators.exact.kernel_ridge import KernelRidge
from trueridge._models.deviations import GaussianView
from trueridge._models.embedded import EmbeddedModel
from trueridge._models.local import CellView
from trueridge._proof.rounding import Bounds
from trueridge._uncertainty.calibration import Calibration


class AutoKernelRidge(CheckedScore, MultiOutputMixin, RegressorMixin, AutomaticEstimator):
    """Kernel ridge regression on a raw table, with nothing to set.

    It encodes the columns, learns a warp for each, a metric, a sum of two kernels and alpha, and
    then makes a certified model. Columns that are constant, or that only identify the rows, are
    left out.

    Parameters
    ----------
    method : {"auto", "exact", "local"}, default="auto"
        "exact" makes one fit to all the rows, in a time that grows with their square. "local" makes
        many small fits, in a time that grows with the rows. "auto" is exact on small tables.
    tol, max_memory, n_jobs, verbose
        As for `KernelRidge`.
    backend : str, default="cpu"
        As for `KernelRidge`. It runs the final fit, and "dask" also a local model's cells.
        The kernel is learnt on the CPU.
    random_state : int, generator or None, default=0
        Seeds the rows that each step of learning looks at, and the final fit.

    Attributes
    ----------
    method_ : {"exact", "local"}
    model_ : estimator
        The certified model of what `transform` gives: a `KernelRidge` if `method_` is "exact".
    certificate_ : Certificate
        That of `model_`.
    feature_importances_ : ndarray of shape (n_columns,)
        How much the predictions change, in the mean square, when a column takes its value from
        another row. They add up to 1, unless the model is constant.
    notes_ : tuple of Note
        What was remarked of the table, such as a column that was left out. Each has a `kind`, a
        `column` and a `finding`, and also comes as a warning.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> flats = pd.DataFrame({
    ...     "area": rng.uniform(30, 150, 200),
    ...     "town": rng.choice(["Leeds", "York"], 200),
    ...     "floor": rng.choice([1, 2, 3, np.nan], 200),
    ... })
    >>> price = flats.area * np.where(flats.town == "York", 3, 2) + rng.normal(size=200)
    >>> model = AutoKernelRidge().fit(flats, price)
    >>> model.predict(pd.DataFrame({"area": [100], "town": ["York"], "floor": [2]})).round(-1)
    array([300.])
    >>> model.feature_importances_.round(1), model.certificate_.status
    (array([0.8, 0.2, 0. ]), 'certified')
    """

    final_estimator = KernelRidge

    def _targets(self, y: ArrayLike) -> tuple[Array, Array]:
        numbers = numeric_targets(validate_data(self, y=y, multi_output=True))
        return numbers, numbers

    def _calibrated(
        self, model: EmbeddedModel, final: Any, calibration: Calibration
    ) -> EmbeddedModel:
        columns = final.n_features_in_ // 2
        final._adopt(final._fitted.with_intervals(calibration, columns, self._machine))
        return replace(model, inner=final._fitted)

    @property
    def _as_process(self) -> GaussianView | CellView:
        if not isinstance(self.model_, KernelRidge | LocalKernelRidge):
            raise ValueError("A model that `compress` made has no deviations.")
        return self.model_._as_process

    def predict(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Return what `model_` predicts from `transform(X)`, as `KernelRidge.predict` does.

        A local model's deviation is its first stage's, given only the rows in the point's cell.
        """
        table = self._table
        frame = self._frame(X)
        if not flag(return_std, "return_std"):
            return table.predict(frame)
        process = self._as_process

        def both(X: Array) -> tuple[Array, Array]:
            rows = self._fitted.embedding(X)
            return process.model.predict(rows, table.machine), process.deviations(rows)

        return table.map_pairs(frame, both)

    def std_bounds(self, X: ArrayLike, tol: float = 0.01) -> Bounds:
        """Prove bounds on the deviation of `model_`, as `KernelRidge.std_bounds` does."""
        check_tol(tol)
        table = self._table
        process = self._as_process
        embed = self._fitted.embedding
        return Bounds(*table.map_pairs(self._frame(X), lambda X: process.bounds(embed(X), tol)))

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> Bounds:
        """Return intervals for new observations, as `KernelRidgeCV.predict_interval` does."""
        return self._table.predict_interval(self._frame(X), coverage)
