"""The classifier that learns everything from a raw table."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import validate_data

from trueridge._arrays import Array
from trueridge._encoding.targets import MAX_CLASSES
from trueridge._estimators.automatic.base import AutomaticEstimator
from trueridge._estimators.base import CheckedScore
from trueridge._estimators.exact.classifier import KernelRidgeClassifier
from trueridge._estimators.exact.labels import signed_targets
from trueridge._models.embedded import EmbeddedModel
from trueridge._uncertainty.calibration import Calibration


class AutoKernelRidgeClassifier(CheckedScore, ClassifierMixin, AutomaticEstimator):
    """`AutoKernelRidge` on ±1 for each class against the rest, with proven labels.

    Parameters
    ----------
    method, tol, max_memory, backend, n_jobs, random_state, verbose
        As for `AutoKernelRidge`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        At most 1,000.
    model_ : estimator
        A `KernelRidgeClassifier` if `method_` is "exact".
    method_, certificate_, feature_importances_, notes_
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

    def _targets(self, y: ArrayLike) -> tuple[Array, Array]:
        labels = validate_data(self, y=y)
        if (count := len(np.unique(labels))) > MAX_CLASSES:
            raise ValueError(f"y has {count:,} classes; the limit is {MAX_CLASSES:,}.")
        return labels, signed_targets(labels, self._machine.resources)[2]

    def _classes(self, y: Array) -> Array:
        return np.unique(y)

    def _calibrated(
        self, model: EmbeddedModel, final: Any, calibration: Calibration
    ) -> EmbeddedModel:
        with self._machine.device() as device:
            return replace(model, classes=final.classes_, slopes=calibration.slopes(device))

    def predict(self, X: ArrayLike) -> Array:
        """Return the label with the highest score."""
        return self._table.predict(self._frame(X))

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
        return self._table.predict_proba(self._frame(X))

    def decision_function(self, X: ArrayLike) -> Array:
        """Return each class's score, or for two classes one that is positive for the second."""
        return self._table.map(self._frame(X), self._fitted.scores)

    def certain(self, X: ArrayLike) -> Array:
        """Tell where a label is proven to be the exact model's, which can still be wrong."""
        return self._table.certain(self._frame(X))
