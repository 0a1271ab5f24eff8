"""The work of `trueridge predict`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from trueridge._arrays import Array
from trueridge._cli.compute_options import ComputeOptions
from trueridge._cli.terminal import print_message
from trueridge._encoding.encoders import Anomalies
from trueridge._encoding.preprocessing import describe_anomalies
from trueridge._estimators.exact import ExactEstimator
from trueridge._io.model_file.document import load
from trueridge._io.table_model import TableModel, predict_targets
from trueridge._tables.cells.numbers import read_numbers
from trueridge._tables.options import ReadOptions, TableError, pluralize
from trueridge._tables.reading import stream_table
from trueridge._tables.table import Table
from trueridge._tables.writing import write_table


def run_predict(
    path: str, data: str, output: str | None, options: ReadOptions, compute: ComputeOptions
) -> None:
    """Predict one chunk of rows at a time."""
    anomalies: dict[str, Anomalies] = defaultdict(Counter)
    with write_table(output, [path, data]) as writer:
        model = load(path)
        estimator = compute.configure(model.estimator if isinstance(model, TableModel) else model)
        if isinstance(model, TableModel):
            options = replace(options, na=options.na + model._missing)
        else:
            names = vars(estimator).pop("feature_names_in_", None)  # `_numbers` matches them.
        with compute.connected(), stream_table(data, options) as reader:
            for note in reader.notes:
                print_message(note)
            for table in _within_budget(reader, estimator, compute):
                if isinstance(model, TableModel):
                    features = model._preprocessing.transform(table)
                    for name, found in features.anomalies.items():
                        anomalies[name] += found
                    added = _results(
                        estimator, features.X, model.targets, model._preprocessing.labels
                    )
                else:
                    added = _results(estimator, _numbers(table, names, estimator.n_features_in_))
                writer.write(table, added)
    for remark in describe_anomalies(anomalies, include_missing=True):
        print_message(remark)
    certificate = getattr(estimator, "certificate_", None)
    if certificate is not None and certificate.status != "certified":
        print_message(
            "Warning: this model missed its tolerance, so its bounds are larger than was asked."
        )
    if output not in (None, "-"):
        print_message(f"Wrote {pluralize(reader.n_rows, 'row')} to {output}")


def _within_budget(
    chunks: Iterable[Table], estimator: Any, compute: ComputeOptions
) -> Iterator[Table]:
    """Cut chunks so that their features and scores take a small part of the memory allowed."""
    width = estimator.n_features_in_ + np.size(estimator.intercept_)
    step = max(min(compute.resources.memory, 2**30) // (128 * width), 1)
    for chunk in chunks:
        for start in range(0, len(chunk), step):
            yield chunk.take(np.arange(start, min(start + step, len(chunk))))


def _numbers(table: Table, names: Array | None, count: int) -> Array:
    """Read the features of a model saved from Python: by name if it has names, else in order."""
    columns = table.columns if names is None else [table.column(n, set(names)) for n in names]
    if len(columns) != count:
        raise TableError(
            f"{table.source} has {pluralize(len(columns), 'column')}. The model has no names for "
            f"its features, so it needs exactly {count:,}, in order."
        )
    X = np.column_stack([read_numbers(column).values for column in columns])
    for column, missing in zip(columns, np.isnan(X).T, strict=True):
        if missing.any():
            raise column.error(
                f"{column.locate(missing)} is a gap, which a model saved from Python cannot fill."
            )
    return X


def _results(
    estimator: Any, X: Array, targets: tuple[str, ...] = (), labels: tuple[str, ...] = ()
) -> dict[str, Array]:
    """Return the new columns. With several targets, each name ends in its target's."""
    results = {"prediction": predict_targets(estimator, X, labels)}
    if is_classifier(estimator):
        results["certain"] = estimator.certain(X)
    elif isinstance(estimator, ExactEstimator):
        results["error_bound"] = estimator.error_bound(X)
    if results["prediction"].ndim == 1:
        return results
    names = targets or range(1, results["prediction"].shape[1] + 1)
    return {
        f"{kind}_{name}": values[:, i]
        for i, name in enumerate(names)
        for kind, values in results.items()
    }
