"""Classification as regression on ±1: from labels to targets, and back with a proof."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from trueridge._arrays import Array
from trueridge._estimators.arguments.data import Training, training_data, weights_of
from trueridge._estimators.arguments.foreign import in_memory
from trueridge._estimators.base import CheckedScore
from trueridge._estimators.exact.base import ExactEstimator
from trueridge._proof.problem import class_weight_error
from trueridge._system.resources import Resources
from trueridge.kernels._base import Kernel


def signed_targets(labels: Array, resources: Resources) -> tuple[Array, Array, Array]:
    """Return the classes, each row's number among them, and the targets of ±1."""
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if (count := len(classes)) < 2:
        raise ValueError(f"y must hold at least 2 classes; got {count} class.")
    resources.require(9.0 * len(codes) * count, f"A target for each of {count:,} classes")
    targets = np.where(codes[:, None] == np.arange(count), 1.0, -1.0)
    return classes, codes, targets[:, 1] if count == 2 else targets


def class_factors(given: Any, classes: Array, labels: Array, totals: Array) -> Array:
    """Return the weight of each class, given `class_weight` and the total weight of its rows."""
    if isinstance(given, str) and given == "balanced":
        average = totals.sum() / np.count_nonzero(totals)
        return np.asarray(np.divide(average, totals, out=np.zeros_like(totals), where=totals > 0))
    if isinstance(given, dict):
        weights = compute_class_weight(given, classes=classes, y=labels)
        if np.all((weights >= 0) & (weights < np.inf)) and weights.any():
            return np.asarray(weights)
    raise ValueError(
        'class_weight must be None, "balanced", or a dict from labels to weights that are '
        f"finite, not negative and not all zero; got {given!r}."
    )


class OneVersusRest(CheckedScore, ClassifierMixin, ExactEstimator):
    """Fits a target for each class, or just one for two classes."""

    class_weight: dict[Any, float] | str | None

    def _encoded(
        self, kernel: Kernel, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Training, Array]:
        """Check the arguments of `fit`. Return the regression's data, and each row's label."""
        X, y, sample_weight = in_memory(X, y=y, sample_weight=sample_weight)
        labels = validate_data(self, y=y)
        classes, codes, targets = signed_targets(labels, self._machine.resources)
        data = replace(training_data(self, kernel, X, targets, sample_weight), classes=classes)
        if self.class_weight is None:
            return data, labels
        factors = class_factors(
            self.class_weight, classes, labels, np.bincount(codes, data.weights)
        )[codes]
        weights = data.weights * factors
        if np.any((weights < 1e-300) & (data.weights > 0) & (factors > 0)):
            raise ValueError("sample_weight times class_weight underflows. Rescale the weights.")
        error = class_weight_error(len(weights))
        return replace(data, weights=weights_of(weights, len(weights)), weight_error=error), labels

    def decision_function(self, X: ArrayLike) -> Array:
        """Return each class's score, to within `error_bound(X)` of the exact model's.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            For two classes, of shape (n_queries,), and positive for `classes_[1]`.
        """
        Z = self._rows(X)
        return self._fitted.scores(Z, self._machine)

    def predict(self, X: ArrayLike) -> Array:
        """Return the label with the highest score.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        Z = self._rows(X)
        return self._fitted.predict(Z, self._machine)

    def certain(self, X: ArrayLike) -> Array:
        """Tell where `predict` is proven to give the exact model's label, rounding included.

        This is about the computation. It does not say that the label is the true one.
        A smaller `tol` makes more labels certain.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        ndarray of bool, of shape (n_queries,)
        """
        Z = self._rows(X)
        return self._fitted.certain(Z, self._machine)
