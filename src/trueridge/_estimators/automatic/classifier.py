"""The classifier that learns everything from a raw table."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_array, column_or_1d

from trueridge._arrays import Array
from trueridge._encoding.targets import MAX_CLASSES
from trueridge._estimators.automatic.base import AutomaticEstimator
from trueridge._estimators.automatic.examples import Examples, counts_of
from trueridge._estimators.automatic.labels import fit_labels, newton_step
from trueridge._estimators.automatic.members import Fitter
from trueridge._estimators.base import CheckedScore
from trueridge._estimators.exact.labels import class_factors, signed_targets
from trueridge._learn.objective import Targets
from trueridge._local.stage import INTERCEPT
from trueridge._models.automatic import AutomaticModel, ByTarget


class AutoKernelRidgeClassifier(CheckedScore, ClassifierMixin, AutomaticEstimator):
    """`AutoKernelRidge` on ±1 for each class against the rest, with proven labels.

    Its scores are the mean of that fit and of a second, which is a step of logistic regression.

    Parameters
    ----------
    class_weight : dict, "balanced" or None
        The weight of each class, as in scikit-learn. Labels and probabilities are then those for
        the weighted rows, so the probabilities are no longer the classes' true chances.
    method, tol, max_memory, backend, n_jobs, random_state, verbose
        As for `AutoKernelRidge`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        At most 1,000.
    model_ : estimator
        The first of the two fits: a `KernelRidgeClassifier` if `method_` is "exact".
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

    def __init__(
        self,
        *,
        method: str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-3,
        max_memory: int | str | None = None,
        backend: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | str = "auto",
    ) -> None:
        self.method = method
        self.class_weight = class_weight
        self.tol = tol
        self.max_memory = max_memory
        self.backend = backend
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _checked(self, y: ArrayLike) -> Array:
        if y is None:
            raise ValueError("The classifier requires y to be passed, but the target y is None.")
        labels: Array = column_or_1d(
            check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True
        )
        if (count := len(np.unique(labels))) > MAX_CLASSES:
            raise ValueError(f"y has {count:,} classes; the limit is {MAX_CLASSES:,}.")
        return labels

    def _as_numbers(self, y: Array, weights: Array) -> Array:
        return signed_targets(y, self._machine.resources)[2].reshape(len(y), -1)

    def _learn(
        self, examples: Examples, fitter: Fitter, y: Array
    ) -> tuple[AutomaticModel, list[Any]]:
        classes, codes = np.unique(y, return_inverse=True)
        factors = None
        if self.class_weight is not None:
            totals = np.bincount(codes, examples.targets.weights)
            factors = class_factors(self.class_weight, classes, y, totals)
        model, finals = fit_labels(examples, fitter, y, classes, factors)
        return self._described(model, examples, fitter), finals

    def _adopt(self, fitted: AutomaticModel | ByTarget) -> None:
        super()._adopt(fitted)
        self.classes_ = fitted.classes

    def _extend(
        self, X: Array, y: Array, weights: Array, fitter: Fitter
    ) -> tuple[AutomaticModel, list[Any]]:
        model = self._fitted
        assert isinstance(model, AutomaticModel)
        assert model.classes is not None
        _refuse_new(y, model.classes)
        X, y, weights = (each[weights > 0] for each in (X, y, weights))
        # With one more row of each class, the columns are those of the fit.
        signs = self._as_numbers(np.concatenate([y, model.classes]), weights)[: len(y)]
        unweighted = replace(model, offsets=None, known=None)
        step, of_step = newton_step(signs, unweighted.probabilities(X, fitter.machine))
        given = (
            Targets(signs, weights, None, INTERCEPT),
            Targets(step, weights * of_step, None, INTERCEPT),
        )
        parts = zip(self._finals, model.members, given, strict=False)
        finals, members = zip(
            *(fitter.extended(f, m, X, targets) for f, m, targets in parts), strict=True
        )
        return model.with_rows(list(members), X, signs, counts_of(weights)), list(finals)

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add rows, as `AutoKernelRidge.partial_fit` does.

        Give `classes` in the first call if its rows do not have them all.
        """
        frame, y, weights, _ = self._arguments(X, y, sample_weight)
        announced = np.unique(y if classes is None else np.asarray(classes))
        if self.__sklearn_is_fitted__():
            _refuse_new(announced, np.asarray(self.classes_))
            return self._add_rows(frame, y, weights)
        _refuse_new(y, announced)
        # A class that is yet to come gets a row of no weight.
        absent = np.setdiff1d(announced, y)
        rows = np.pad(np.arange(len(y)), (0, len(absent)))
        return self.fit(frame.iloc[rows], np.append(y, absent), np.pad(weights, (0, len(absent))))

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


def _refuse_new(labels: Array, classes: Array) -> None:
    if new := set(labels.tolist()).difference(classes.tolist()):
        raise ValueError(
            f"The class {min(new, key=str)!r} was not announced in the first call. Use fit, on all "
            "the rows."
        )
