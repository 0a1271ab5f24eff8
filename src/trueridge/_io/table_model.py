"""A model that predicts from a table, made of an estimator and its fitted preprocessing."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from trueridge._arrays import Array
from trueridge._encoding.encoders import Finite
from trueridge._encoding.preprocessing import Features, Preprocessing, describe_anomalies
from trueridge._estimators.frames import without_flags
from trueridge._estimators.pipeline import AutomaticEstimator
from trueridge._proof.certificate import Certificate
from trueridge._tables.options import ReadOptions
from trueridge._tables.reading import from_frame
from trueridge.kernels._warnings import warn


@dataclass(frozen=True)
class Score:
    """One target's weighted error on the held-out rows, beside a trivial model's.

    `measure` is "rmse", whose baseline predicts the mean, or "error_rate", whose baseline
    predicts the commonest label. `coverage` is the share of rows within their 90% interval.
    A figure that does not apply is None.
    """

    target: str
    measure: Literal["rmse", "error_rate"]
    error: Finite
    baseline: Finite
    mae: Finite | None = None
    r2: Finite | None = None
    coverage: Finite | None = None


@dataclass(frozen=True)
class Validation:
    """The scores of a trial model that was tuned and fitted without the held-out rows.

    `split` says how those were chosen. `errors` has each target's absolute errors on them, in
    increasing order, if the estimator has no intervals of its own.
    """

    held_out_rows: int
    trial_rows: int
    scores: tuple[Score, ...]
    split: Literal["random", "group", "time", "file"] = "random"
    errors: tuple[tuple[Finite, ...], ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Effect:
    """How much the predictions depend on one column, and for the main columns, in what way.

    `predictions` has the mean prediction when every row is given each of `values`. It is of the
    target that `of` names, or is the share of rows that get the label `of`. `positions` places
    the values on an axis, and is empty for categories.
    """

    column: str
    importance: Finite
    of: str = ""
    values: tuple[str, ...] = ()
    positions: tuple[Finite, ...] = ()
    predictions: tuple[Finite, ...] = ()

    def __post_init__(self) -> None:
        if len(self.values) != len(self.predictions):
            raise ValueError("An effect needs one prediction for each value.")


@dataclass(frozen=True, eq=False)
class TableModel:
    """What `trueridge learn` and `fit` save. Its methods take a DataFrame.

    Columns are found by name, in any order, and those that are not needed are ignored. Unseen
    categories, and values far outside the training range, raise a warning.

    Attributes
    ----------
    estimator : one of trueridge's estimators
        That of `fit` takes what `transform` gives. That of `learn` takes a DataFrame.
    n_rows : int
        How many rows it was fitted on.
    validation : Validation or None
        None if there were too few rows to hold any out.
    effects : tuple of Effect
        One for each column that is used, the most important first.
    """

    estimator: Any
    n_rows: int
    validation: Validation | None
    _preprocessing: Preprocessing = field(repr=False)
    _missing: tuple[str, ...] = field(repr=False)
    """The extra spellings of a missing value that `--na` gave."""
    effects: tuple[Effect, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        estimator, labels = self.estimator, self._preprocessing.labels
        width = estimator.n_features_in_
        if isinstance(estimator, AutomaticEstimator):
            estimator, width = estimator.model_, estimator._preprocessing.n_features
        if is_classifier(estimator):
            agrees = set(estimator.classes_.tolist()) == set(labels)
        else:
            outputs = len(labels or self.targets)
            agrees = np.shape(estimator.intercept_) == (() if outputs == 1 else (outputs,))
        if not agrees or width != self._preprocessing.n_features:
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
        """Return the encoded columns, of shape (n_rows, n_features)."""
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(
                f"This model finds its columns by name, so it takes a pandas DataFrame; got "
                f"{type(frame).__name__}."
            )
        with without_flags():
            table = from_frame(frame, ReadOptions(na=self._missing))
            features = self._preprocessing.transform(table)
        for message in describe_anomalies(features.anomalies, include_missing=False):
            warn(message)
        return features.X

    def predict(self, frame: pd.DataFrame) -> Array:
        """Return numbers or labels, of shape (n_rows,) or (n_rows, n_targets)."""
        return predict_targets(self.estimator, self.transform(frame), self._preprocessing.labels)

    def predict_interval(self, frame: pd.DataFrame, coverage: float = 0.9) -> tuple[Array, Array]:
        """Return `lower` and `upper`, between which this share of new observations should fall."""
        return intervals(self.estimator, self.transform(frame), coverage, self.validation)

    def predict_proba(self, frame: pd.DataFrame) -> Array:
        """Return the probability of each of `estimator.classes_`, for a model from `learn`."""
        return call(self.estimator, "predict_proba", self.transform(frame))

    def error_bound(self, frame: pd.DataFrame) -> Array:
        """Bound each prediction's distance from the exact model's, not from the truth."""
        return call(self.estimator, "error_bound", self.transform(frame))

    def certain(self, frame: pd.DataFrame) -> Array:
        """Tell where a label is proven to be the exact model's, which can still be wrong."""
        return call(self.estimator, "certain", self.transform(frame))


def call(estimator: Any, method: str, X: Array, *arguments: object) -> Array:
    """Call a method on encoded rows, which an automatic estimator must not encode again."""
    rows = Features(X, {}) if isinstance(estimator, AutomaticEstimator) else X
    return np.asarray(getattr(estimator, method)(rows, *arguments))


def predict_targets(estimator: Any, X: Array, labels: tuple[str, ...]) -> Array:
    """Predict numbers or labels. For a regressor fitted to labels, the highest score wins."""
    outputs = call(estimator, "predict", X)
    if labels and not is_classifier(estimator):
        return np.asarray(np.array(labels)[outputs.argmax(axis=1)])
    return outputs


def intervals(
    estimator: Any, X: Array, coverage: float, validation: Validation | None
) -> tuple[Array, Array]:
    """Return the estimator's own intervals, or else ones of one width from the held-out errors."""
    if not 0 < coverage < 1:
        raise ValueError(f"An interval's coverage is between 0 and 1, such as 0.9; got {coverage}.")
    if hasattr(estimator, "predict_interval"):
        lower, upper = call(estimator, "predict_interval", X, coverage)
        return lower, upper
    if validation is None or not validation.errors:
        raise ValueError("This model has no intervals. `trueridge learn` gives them, for numbers.")
    errors = np.array([(*sizes, np.inf) for sizes in validation.errors])
    # This is split conformal prediction: a new error is equally likely to take each rank.
    half = errors[:, math.ceil(coverage * errors.shape[1]) - 1]
    if np.isinf(half).any():
        warn(
            f"The intervals are infinite: too few rows were held out for a coverage of {coverage}."
        )
    predicted = call(estimator, "predict", X)
    return predicted - half, predicted + half
