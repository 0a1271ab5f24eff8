"""A model that predicts from a table: an encoding of its columns in front of any fitted model."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from trueridge._arrays import Array, spans
from trueridge._encoding.encoders import Anomalies
from trueridge._encoding.preprocessing import Preprocessing, anomaly_notes
from trueridge._models.approximate import ApproximateModel
from trueridge._models.base import FittedModel, checked_coverage
from trueridge._models.explanation import Explanation, shapley_values
from trueridge._models.validation import Effect, Validation
from trueridge._products.devices import Machine
from trueridge._proof.certificate import Certificate
from trueridge._proof.rounding import Bounds
from trueridge._tables.formats.typed import labelled_frame
from trueridge._tables.notes import Note, TableWarning
from trueridge._tables.options import ReadOptions, TableError, pluralize, without_flags
from trueridge._tables.reading import from_frame
from trueridge._tables.table import Table
from trueridge._uncertainty.intervals import conformal_quantile
from trueridge._warnings import warn

ENOUGH_MEMORY = 2**30
"""Larger batches of rows would be no quicker."""

FEW_ROWS = 20
"""So many rows are quicker to encode cell by cell."""

ARRAYS_AT_ONCE = 24
"""About this many arrays of features or scores exist together while a batch is predicted."""


def is_numbered(labels: Iterable[object]) -> bool:
    """Tell whether columns have only the labels that pandas gives by default: 0, 1, 2 and so on."""
    return all(str(label) == str(i) for i, label in enumerate(labels))


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows of a table, and their encoding."""

    table: Table
    X: Array
    unknown: Callable[[], Array | None] = lambda: None
    """Marks the features that stand in for values that the fit had nothing like."""


@dataclass(frozen=True, eq=False)
class TableModel:
    """What `trueridge learn` and `fit` save. Its methods take a DataFrame.

    A table of Polars or Arrow, or a list of dicts, will also do.

    Columns are found by name, in any order, and those that are not needed are ignored. Unseen
    categories, and values far outside the training range, raise a warning.

    Attributes
    ----------
    estimator : one of trueridge's estimators
        That of `fit` takes what `transform` gives. That of `learn` takes a DataFrame.
    n_rows : int or None
        How many rows it was fitted on.
    notes : tuple of Note
        What was remarked of the training table.
    validation : Validation or None
        None if there were too few rows to hold any out.
    effects : tuple of Effect
        One for each column that is used, the most important first.
    """

    estimator: Any
    preprocessing: Preprocessing = field(repr=False)
    n_rows: int | None = None
    notes: tuple[Note, ...] = field(default=(), repr=False)
    validation: Validation | None = None
    effects: tuple[Effect, ...] = field(default=(), repr=False)
    missing: tuple[str, ...] = field(default=(), repr=False)
    """The extra spellings of a missing value that `--na` gave."""
    by_position: bool = field(default=False, repr=False)
    """Whether columns are taken in order, because they have no names to be found by."""

    @property
    def model(self) -> FittedModel:
        """The estimator's fitted model. An approximation of labels has an output for each."""
        model: FittedModel = self.estimator._fitted
        if isinstance(model, ApproximateModel) and self.preprocessing.labels:
            return replace(model, classes=np.array(self.preprocessing.labels, dtype=object))
        return model

    @property
    def machine(self) -> Machine:
        machine: Machine = self.estimator._machine
        return machine

    @property
    def targets(self) -> tuple[str, ...]:
        """The names of the columns that are predicted."""
        return tuple(target.name for target in self.preprocessing.targets)

    @property
    def certificate_(self) -> Certificate:
        """The estimator's certificate. An approximation has none."""
        certificate: Certificate = self.estimator.certificate_
        return certificate

    def transform(self, frame: pd.DataFrame) -> Array:
        """Return the encoded columns, of shape (n_rows, n_features)."""
        return self.map_batches(frame, lambda batch: batch.X)

    def predict(self, frame: pd.DataFrame) -> Array:
        """Return numbers or labels, of shape (n_rows,) or (n_rows, n_targets)."""
        return self.map(frame, self.model.predict)

    def predict_interval(self, frame: pd.DataFrame, coverage: float = 0.9) -> Bounds:
        """Return `lower` and `upper`, between which this share of new observations should fall."""
        return Bounds(*self.map_pairs(frame, lambda batch: self.interval(batch, coverage)))

    def predict_proba(self, frame: pd.DataFrame) -> Array:
        """Return the probability of each of `estimator.classes_`, for a model from `learn`."""
        return self.map(frame, self.model.probabilities)

    def predict_gradient(self, frame: pd.DataFrame) -> Array:
        """Return each prediction's derivative by each column, as `AutoKernelRidge` does."""
        model = self.model

        def by_columns(batch: Batch) -> Array:
            table = self._named(batch.table)
            by_features = model.output_gradients(model.checked(batch.X), self.machine)
            return model.shaped(self.preprocessing.pulled_back(table, batch.X, by_features))

        return self.map_batches(frame, by_columns, copies=model.targets)

    def explain(self, frame: pd.DataFrame) -> Explanation:
        """Return each column's contribution to each prediction, as `AutoKernelRidge` does."""
        return Explanation(self.baseline, *self.map_pairs(frame, self.contributions))

    @property
    def baseline(self) -> float | Array:
        mean = self._explained(self._background).mean(axis=0)
        return self.model.per_target(mean) if self.model.classes is None else mean

    def contributions(self, batch: Batch) -> tuple[Array, Array]:
        """Return them with their standard errors. A column that was left out has none."""
        columns = self.preprocessing.source_columns
        chunk = 4 * self.machine.resources.chunk
        found = np.array(shapley_values(self._explained, batch.X, self._background, columns, chunk))
        both = np.zeros((2, len(batch.X), len(self.preprocessing.encoders), found.shape[3]))
        both[:, :, np.unique(columns)] = found
        values, errors = self.model.shaped(both) if self.model.classes is None else both
        return values, errors

    @property
    def _background(self) -> Array:
        if (background := self.model.background) is None:
            raise ValueError(
                "Only a learnt model explains its predictions, and one from a file of format 2 "
                "must first be fitted again."
            )
        return background

    def _explained(self, X: Array) -> Array:
        model = self.model
        return (model.outputs if model.classes is None else model.probabilities)(X, self.machine)

    def error_bound(self, frame: pd.DataFrame) -> Array:
        """Bound each prediction's distance from the exact model's, not from the truth."""
        return self.map(frame, self.model.error_bound)

    def certain(self, frame: pd.DataFrame) -> Array:
        """Tell where a label is proven to be the exact model's, which can still be wrong."""
        return self.map(frame, self.model.certain)

    def predict_encoded(self, X: Array) -> Array:
        return self.model.predict(self.model.checked(X), self.machine)

    @property
    def has_intervals(self) -> bool:
        return self.model.has_intervals or bool(self.validation and self.validation.errors)

    def interval(self, batch: Batch, coverage: float) -> Bounds:
        """Return the model's own intervals, or else ones of one width."""
        rows = self.model.checked(batch.X)
        if self.model.has_intervals:
            return self.model.interval(rows, coverage, self.machine, batch.unknown())
        coverage = checked_coverage(coverage)
        if self.validation is None or not self.validation.errors:
            raise ValueError(
                "This model has no intervals. `trueridge learn` gives them, for numbers."
            )
        half = conformal_quantile(np.array(self.validation.errors), coverage)
        predicted = self.model.predict(rows, self.machine)
        return Bounds(predicted - half, predicted + half)

    def batches(
        self, table: Table, anomalies: dict[str, Anomalies], copies: int = 1
    ) -> Iterator[Batch]:
        """Encode few enough rows at a time to keep to the memory, and count what is unusual."""
        width = self.preprocessing.n_features * copies + self.model.targets
        memory = min(self.machine.resources.memory, ENOUGH_MEMORY)
        step = max(memory // (8 * ARRAYS_AT_ONCE * width), 1)
        for rows in spans(len(table), step):
            some = table if step >= len(table) else table.take(np.arange(rows.start, rows.stop))
            named = self._named(some)
            features = self.preprocessing.transform(named)
            for name, found in features.anomalies.items():
                anomalies[name] += found
            yield Batch(some, features.X, partial(self.preprocessing.unknown, named, features))

    def map(self, frame: pd.DataFrame, method: Callable[[Any, Machine], Array]) -> Array:
        """Call one of the fitted model's methods on a DataFrame."""
        model = self.model
        machine = self.machine
        few = isinstance(frame, pd.DataFrame) and 0 < len(frame) <= FEW_ROWS
        plain = few and not self.missing and self._in_order(frame)
        if plain and (X := self.preprocessing.of_ordinary(frame)) is not None:
            return method(model.checked(X), machine)
        return self.map_batches(frame, lambda batch: method(model.checked(batch.X), machine))

    def map_pairs(
        self, frame: pd.DataFrame, function: Callable[[Batch], tuple[Array, Array]]
    ) -> tuple[Array, Array]:
        """Call a function that gives two arrays for each batch."""
        both = self.map_batches(frame, lambda batch: np.stack(function(batch), axis=1))
        return both[:, 0].copy(), both[:, 1].copy()

    def map_batches(
        self, frame: pd.DataFrame, function: Callable[[Batch], Array], copies: int = 1
    ) -> Array:
        """Join a function's results for each batch, and warn of unusual values."""
        if (labelled := labelled_frame(frame)) is None:
            raise TypeError(
                "This model finds its columns by name, so it takes a pandas DataFrame, a table of "
                f"Polars or Arrow, or a list of dicts; got {type(frame).__name__}."
            )
        anomalies: dict[str, Anomalies] = defaultdict(Counter)
        results = np.empty(0)
        done = 0
        with without_flags():
            table = from_frame(labelled, ReadOptions(na=self.missing), "X")
            for batch in self.batches(table, anomalies, copies):
                found = function(batch)
                if not done:
                    results = np.empty((len(table), *found.shape[1:]), found.dtype)
                results[done : done + len(found)] = found
                done += len(found)
        for note in anomaly_notes(anomalies, include_missing=False):
            warn(TableWarning(note))
        return results

    def _in_order(self, frame: pd.DataFrame) -> bool:
        """Tell whether finding the columns by name is right, even if they are taken in order."""
        names = [encoder.name for encoder in self.preprocessing.encoders]
        return not self.by_position or frame.columns.tolist() == names

    def _named(self, table: Table) -> Table:
        """Give the columns the names that the encoding knows, if they are taken in order."""
        names = [encoder.name for encoder in self.preprocessing.encoders]
        numbered = self.preprocessing.labelled and is_numbered(names)
        if not self.by_position and not (numbered and set(names).isdisjoint(table.names)):
            return table
        if len(table.columns) != len(names):
            raise TableError(
                f"{table.source} has {pluralize(len(table.columns), 'column')}. The model has no "
                f"names for its features, so it needs exactly {len(names):,}, in order."
            )
        pairs = zip(table.columns, names, strict=True)
        return replace(table, columns=tuple(replace(column, name=name) for column, name in pairs))
