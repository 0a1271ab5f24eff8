"""A model that predicts from a table, made of an estimator and its fitted preprocessing."""

import warnings
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from trueridge._arrays import Array
from trueridge._encoding.encoders import Finite
from trueridge._encoding.preprocessing import Preprocessing, describe_anomalies
from trueridge._proof.certificate import Certificate
from trueridge._tables.options import ReadOptions
from trueridge._tables.reading import from_frame


@dataclass(frozen=True)
class Score:
    """One target's weighted error on the held-out rows, beside a trivial model's.

    `measure` is "rmse", whose baseline predicts the mean, or "error_rate", whose baseline
    predicts the commonest label.
    """

    target: str
    measure: Literal["rmse", "error_rate"]
    error: Finite
    baseline: Finite


@dataclass(frozen=True)
class Validation:
    """The scores of a trial model that was tuned and fitted without the held-out rows."""

    held_out_rows: int
    trial_rows: int
    scores: tuple[Score, ...]


@dataclass(frozen=True, eq=False)
class TableModel:
    """What `trueridge fit` saves and `load` returns. Its methods take a DataFrame.

    Columns are found by name, in any order, and those that are not needed are ignored. Unseen
    categories, and values far outside the training range, raise a warning.

    Attributes
    ----------
    estimator : KernelRidge, KernelRidgeClassifier or one of the approximations
        Fitted to what `transform` gives.
    n_rows : int
        How many rows it was fitted on.
    validation : Validation or None
        None if there were too few rows to hold any out.
    """

    estimator: Any
    n_rows: int
    validation: Validation | None
    _preprocessing: Preprocessing = field(repr=False)
    _missing: tuple[str, ...] = field(repr=False)
    """The extra spellings of a missing value that `--na` gave."""

    def __post_init__(self) -> None:
        estimator, labels = self.estimator, self._preprocessing.labels
        if is_classifier(estimator):
            agrees = set(estimator.classes_.tolist()) == set(labels)
        else:
            outputs = len(labels or self.targets)
            agrees = np.shape(estimator.intercept_) == (() if outputs == 1 else (outputs,))
        if not agrees or estimator.n_features_in_ != self._preprocessing.n_features:
            raise ValueError("The preprocessing does not match the estimator.")

    @property
    def targets(self) -> tuple[str, ...]:
        """The names of the columns that are predicted."""
        return tuple(target.name for target in self._preprocessing.targets)

    @property
    def certificate_(self) -> Certificate:
        """The estimator's certificate. An approximation has none."""
        return self.estimator.certificate_

    def transform(self, frame: pd.DataFrame) -> Array:
        """Return the matrix that the estimator sees, of shape (n_rows, n_features)."""
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(
                f"This model finds its columns by name, so it takes a pandas DataFrame; got "
                f"{type(frame).__name__}."
            )
        features = self._preprocessing.transform(from_frame(frame, ReadOptions(na=self._missing)))
        for message in describe_anomalies(features.anomalies, include_missing=False):
            warnings.warn(message, UserWarning, stacklevel=3)
        return features.X

    def predict(self, frame: pd.DataFrame) -> Array:
        """Return numbers or labels, of shape (n_rows,) or (n_rows, n_targets)."""
        return predict_targets(self.estimator, self.transform(frame), self._preprocessing.labels)

    def error_bound(self, frame: pd.DataFrame) -> Array:
        """Bound each prediction's distance from the exact model's, not from the truth."""
        return np.asarray(self.estimator.error_bound(self.transform(frame)))

    def certain(self, frame: pd.DataFrame) -> Array:
        """Tell where a label is proven to be the exact model's, which can still be wrong."""
        return np.asarray(self.estimator.certain(self.transform(frame)))


def predict_targets(estimator: Any, X: Array, labels: tuple[str, ...]) -> Array:
    """Predict numbers or labels. For a regressor fitted to labels, the highest score wins."""
    outputs = np.asarray(estimator.predict(X))
    if labels and not is_classifier(estimator):
        return np.asarray(np.array(labels)[outputs.argmax(axis=1)])
    return outputs
