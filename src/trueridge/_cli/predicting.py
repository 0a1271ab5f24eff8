"""The work of `trueridge predict`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from trueridge._arrays import Array, spans
from trueridge._cli.compute_options import ComputeOptions
from trueridge._cli.terminal import print_message
from trueridge._encoding.encoders import Anomalies
from trueridge._encoding.preprocessing import Preprocessing, describe_anomalies
from trueridge._io.model_file.document import load
from trueridge._io.table_model import TableModel, call, intervals, predict_targets
from trueridge._tables.cells.numbers import read_numbers
from trueridge._tables.options import ReadOptions, TableError, pluralize
from trueridge._tables.reading import stream_table
from trueridge._tables.table import Table
from trueridge._tables.writing import write_table

_ENOUGH_MEMORY = 2**30
_ARRAYS_AT_ONCE = 16
"""About this many arrays of features or scores exist together while a chunk is predicted."""


def run_predict(
    path: str,
    data: str,
    output: str | None,
    coverage: float | None,
    options: ReadOptions,
    compute: ComputeOptions,
) -> None:
    """Predict one chunk of rows at a time."""
    with write_table(output, [path, data]) as writer:
        predictor = Predictor(load(path), compute)
        with compute.connected(), stream_table(data, predictor.reading(options)) as reader:
            for note in reader.notes:
                print_message(note)
            for table, X in predictor.encode(reader):
                writer.write(table, added := predictor.columns(X, coverage))
    predictor.warn()
    if coverage is None and any(name.startswith("error_bound") for name in added):
        how = (
            "--interval 0.9" if predictor.has_intervals else "`trueridge learn` and --interval 0.9"
        )
        print_message(
            "error_bound is the distance to the exact model, not to the true value. "
            f"For that, use {how}."
        )
    if output not in (None, "-"):
        print_message(f"Wrote {pluralize(reader.n_rows, 'row')} to {output}")


class Predictor:
    """A saved model of any kind, ready for the chunks of a table."""

    def __init__(self, model: Any, compute: ComputeOptions) -> None:
        self.estimator = compute.configure(getattr(model, "estimator", model))
        self._preprocessing: Preprocessing | None = getattr(model, "_preprocessing", None)
        self._table = model if isinstance(model, TableModel) else None
        self._validation = self._table.validation if self._table else None
        self._names = vars(self.estimator).pop("feature_names_in_", None)  # We match them here.
        self._anomalies: dict[str, Anomalies] = defaultdict(Counter)
        self._memory = min(compute.resources.memory, _ENOUGH_MEMORY)

    @property
    def has_intervals(self) -> bool:
        own = hasattr(self.estimator, "predict_interval")
        return own or bool(self._validation and self._validation.errors)

    def reading(self, options: ReadOptions) -> ReadOptions:
        return replace(options, na=options.na + self._table._missing) if self._table else options

    def encode(self, chunks: Iterable[Table]) -> Iterator[tuple[Table, Array]]:
        """Give rows with their features, few enough at a time to keep to the memory allowed."""
        final = getattr(self.estimator, "model_", self.estimator)
        width = final.n_features_in_ + np.size(final.intercept_)
        step = max(self._memory // (8 * _ARRAYS_AT_ONCE * width), 1)
        for chunk in chunks:
            for rows in spans(len(chunk), step):
                table = chunk.take(np.arange(len(chunk))[rows])
                if self._preprocessing is None:
                    yield table, _numbers(table, self._names, final.n_features_in_)
                    continue
                features = self._preprocessing.transform(self._named(table))
                for name, found in features.anomalies.items():
                    self._anomalies[name] += found
                yield table, features.X

    def _named(self, table: Table) -> Table:
        """Number the columns for an automatic estimator that was fitted on an array."""
        if self._table or self._names is not None:
            return table
        _check_count(table, len(table.columns), self.estimator.n_features_in_)
        columns = (replace(column, name=str(i)) for i, column in enumerate(table.columns))
        return replace(table, columns=tuple(columns))

    def columns(self, X: Array, coverage: float | None) -> dict[str, Array]:
        """Return the new columns. With several targets, each name ends in its target's."""
        estimator, labels = (
            self.estimator,
            self._preprocessing.labels if self._preprocessing else (),
        )
        results = {"prediction": predict_targets(estimator, X, labels)}
        if coverage is not None:
            results["lower"], results["upper"] = intervals(estimator, X, coverage, self._validation)
        if hasattr(estimator, "predict_proba"):
            chosen = np.searchsorted(estimator.classes_, results["prediction"])
            results["probability"] = call(estimator, "predict_proba", X)[np.arange(len(X)), chosen]
        if is_classifier(estimator):
            results["certain"] = call(estimator, "certain", X)
        elif hasattr(estimator, "certificate_"):
            results["error_bound"] = call(estimator, "error_bound", X)
        if results["prediction"].ndim == 1:
            return results
        names = self._table.targets if self._table else range(1, results["prediction"].shape[1] + 1)
        return {
            f"{kind}_{name}": values[:, i]
            for i, name in enumerate(names)
            for kind, values in results.items()
        }

    def warn(self) -> None:
        """Tell the user what was unusual in the rows so far, and of a missed tolerance."""
        for remark in describe_anomalies(self._anomalies, include_missing=True):
            print_message(remark)
        certificate = getattr(self.estimator, "certificate_", None)
        if certificate is not None and certificate.status != "certified":
            print_message(
                "Warning: this model missed its tolerance, so its bounds are larger than was asked."
            )


def _numbers(table: Table, names: Array | None, count: int) -> Array:
    """Read the features of a model saved from Python: by name if it has names, else in order."""
    columns = table.columns if names is None else [table.column(n, set(names)) for n in names]
    _check_count(table, len(columns), count)
    X = np.column_stack([read_numbers(column).values for column in columns])
    for column, missing in zip(columns, np.isnan(X).T, strict=True):
        if missing.any():
            raise column.error(
                f"{column.locate(missing)} is a gap, which a model saved from Python cannot fill."
            )
    return X


def _check_count(table: Table, found: int, count: int) -> None:
    if found != count:
        raise TableError(
            f"{table.source} has {pluralize(found, 'column')}. The model has no names for "
            f"its features, so it needs exactly {count:,}, in order."
        )
