"""The estimators that learn everything from a raw table."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import validate_data

from trueridge._arrays import Array
from trueridge._estimators.calibrated import interval, intervals_of, require_calibration, slopes_of
from trueridge._estimators.classifier import KernelRidgeClassifier
from trueridge._estimators.inputs import numeric_targets
from trueridge._estimators.kernel_ridge import KernelRidge
from trueridge._estimators.labels import signed_targets
from trueridge._estimators.pipeline import AutomaticEstimator
from trueridge._estimators.uncertain import Bounds
from trueridge._uncertainty.intervals import Intervals
from trueridge._uncertainty.probabilities import probabilities

INVERTED_ROWS = 6000
"""Up to so many rows, exact leave-one-out costs little beside learning the kernel."""


class AutoKernelRidge(MultiOutputMixin, RegressorMixin, AutomaticEstimator):
    """Kernel ridge regression on a raw table, with nothing to set.

    It encodes the columns, learns a warp for each, a metric, a sum of two kernels and alpha, and
    then makes one certified fit. Columns that are constant, or that only identify the rows, are
    left out.

    Parameters
    ----------
    tol, max_memory, n_jobs, verbose
        As for `KernelRidge`.
    backend : str, default="cpu"
        As for `KernelRidge`. It runs the final fit; the kernel is learnt on the CPU.
    random_state : int, generator or None, default=0
        Seeds the rows that each step of learning looks at, and the final fit.

    Attributes
    ----------
    model_ : KernelRidge
        The certified estimator, fitted to what `transform` gives.
    certificate_ : Certificate
        That of `model_`.
    feature_importances_ : ndarray of shape (n_columns,)
        How much the predictions change, in the mean square, when a column takes its value from
        another row. They add up to 1, unless the model is constant.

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
    _intervals: Intervals | None

    def _targets(self, y: ArrayLike) -> tuple[Array, Array]:
        numbers = numeric_targets(validate_data(self, y=y, multi_output=True))
        return numbers, numbers

    def _calibrate(self, groups: Array | None) -> None:
        self._intervals = intervals_of(self.model_, groups, INVERTED_ROWS, learnt=True)

    def predict(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Return what `model_` predicts from `transform(X)`, as `KernelRidge.predict` does."""
        rows = self.transform(X)
        return self.model_.predict(rows, return_std)

    def std_bounds(self, X: ArrayLike, tol: float = 0.01) -> Bounds:
        """Prove bounds on the deviation of `model_`, as `KernelRidge.std_bounds` does."""
        rows = self.transform(X)
        return self.model_.std_bounds(rows, tol)

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> Bounds:
        """Return intervals for new observations, as `KernelRidgeCV.predict_interval` does."""
        rows = self.transform(X)
        return interval(self.model_, self._intervals, rows, coverage)


class AutoKernelRidgeClassifier(ClassifierMixin, AutomaticEstimator):
    """`AutoKernelRidge` on ±1 for each class against the rest, with proven labels.

    Parameters
    ----------
    tol, max_memory, backend, n_jobs, random_state, verbose
        As for `AutoKernelRidge`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    model_ : KernelRidgeClassifier
    certificate_, feature_importances_
        As for `AutoKernelRidge`. They describe `decision_function`, as `error_bound` does.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = AutoKernelRidgeClassifier().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9, bool(model.certain(X[1::2]).all())
    (True, True)
    """

    final_estimator = KernelRidgeClassifier
    _slopes: Array | None

    def _targets(self, y: ArrayLike) -> tuple[Array, Array]:
        labels = validate_data(self, y=y)
        return labels, signed_targets(labels)[2]

    def _calibrate(self, groups: Array | None) -> None:
        self._slopes = slopes_of(self.model_, groups, INVERTED_ROWS)

    @property
    def classes_(self) -> Array:
        return np.asarray(self.model_.classes_)

    def predict(self, X: ArrayLike) -> Array:
        """Return what `model_` predicts from `transform(X)`."""
        rows = self.transform(X)
        return np.asarray(self.model_.predict(rows))

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return each class's probability, calibrated on rows that the model did not fit.

        The likeliest class is the one that `predict` gives.

        Parameters
        ----------
        X : DataFrame or array of shape (n_queries, n_columns)

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            In the order of `classes_`.
        """
        scores = self.decision_function(X)
        slopes = require_calibration(self._slopes, "predict_proba")
        return probabilities(slopes, scores.reshape(len(scores), -1))

    def decision_function(self, X: ArrayLike) -> Array:
        """Return each class's score, or for two classes one that is positive for the second."""
        rows = self.transform(X)
        return np.asarray(self.model_.decision_function(rows))

    def certain(self, X: ArrayLike) -> Array:
        """Tell where a label is proven to be the exact model's, which can still be wrong."""
        rows = self.transform(X)
        return np.asarray(self.model_.certain(rows))
