"""Turn a table into the matrix that a model is fitted on or predicts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from trueridge._arrays import Array
from trueridge._encoding.encoders import Anomalies, Encoder, LeftOut, fit_encoder
from trueridge._encoding.targets import Target, fit_target, read_targets, read_weights
from trueridge._tables.options import TableError, pluralize, quote
from trueridge._tables.table import Column, Indices, Table

MAX_FEATURES = 50_000


@dataclass(frozen=True)
class ColumnSummary:
    """How one column was encoded. `name` and `detail` may hold a user's text, so escape them.

    `kind` is "number", "date", "category", "left out", "target" or "weight".
    """

    name: str
    kind: str
    n_features: int
    detail: str


@dataclass(frozen=True, eq=False)
class Features:
    """A float64 matrix with one row per row of the table, and each column's anomalies, if any."""

    X: Array
    anomalies: Mapping[str, Anomalies]


class Preprocessing(Struct, frozen=True, forbid_unknown_fields=True):
    """The fitted encoding of a table. `weight` names the column of weights, or is empty."""

    encoders: tuple[Encoder, ...]
    targets: tuple[Target, ...]
    weight: str

    @property
    def n_features(self) -> int:
        return sum(encoder.width for encoder in self.encoders)

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes to predict, which are empty for a regression."""
        return self.targets[0].labels if self.targets else ()

    def transform(self, table: Table) -> Features:
        """Encode every row. Columns are found by name, and those not needed are ignored."""
        known = {part.name for part in (*self.encoders, *self.targets)} | {self.weight}
        used = [encoder for encoder in self.encoders if not isinstance(encoder, LeftOut)]
        columns = [table.column(encoder.name, others=known) for encoder in used]
        if len(set(columns)) < len(columns):
            twice = next(column for column in columns if columns.count(column) > 1)
            raise twice.error("it matches two of the model's columns. Spell their names exactly.")
        X = np.zeros((len(table), self.n_features))
        anomalies, start = {}, 0
        for encoder, column in zip(used, columns, strict=True):
            found = encoder.encode(column, X[:, start : start + encoder.width])
            if found != Anomalies():
                anomalies[encoder.name] = found
            start += encoder.width
        return Features(X, anomalies)

    def describe(self) -> tuple[ColumnSummary, ...]:
        summaries = [ColumnSummary(e.name, e.kind, e.width, e.describe()) for e in self.encoders]
        summaries += [ColumnSummary(t.name, "target", 0, t.describe()) for t in self.targets]
        if self.weight:
            summaries.append(ColumnSummary(self.weight, "weight", 0, "how much each row counts"))
        return tuple(summaries)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A table made ready for `fit`.

    Attributes
    ----------
    X : (n, n_features), float64.
    y : (n,) numbers or labels, (n, k) for several targets, or None if no target was named.
    weights : (n,), or None.
    rows : (n,), each row's number in the file.
    notes : sentences on what was skipped or chosen on the way, the reader's included.
    """

    preprocessing: Preprocessing
    X: Array
    y: NDArray[Any] | None
    weights: Array | None
    rows: Indices
    notes: tuple[str, ...]


def prepare(
    table: Table,
    targets: Sequence[str] = (),
    *,
    drop: Sequence[str] = (),
    categories: Sequence[str] = (),
    weight: str | None = None,
) -> TrainingSet:
    """Learn the preprocessing from the rows that have their targets, and apply it to them.

    The columns in `categories` are read as categories (or labels), even if they hold numbers.

    >>> import pandas as pd
    >>> from trueridge._tables.reading import from_frame
    >>> frame = pd.DataFrame({"area": [50, 70, 90], "town": ["a", "B", "b "], "price": [1, 2, 3]})
    >>> prepare(from_frame(frame), ["Price"]).X.round(2)
    array([[-1.22,  1.  ,  0.  ],
           [ 0.  ,  0.  ,  1.  ],
           [ 1.22,  0.  ,  1.  ]])
    """
    target_columns = [table.column(name) for name in targets]
    dropped = {table.column(name).name for name in drop}
    categorical = {table.column(name).name for name in categories}
    reserved = target_columns + ([] if weight is None else [table.column(weight)])
    for column in reserved:
        if reserved.count(column) > 1 or column.name in dropped:
            raise column.error("it is named twice among --target, --weight and --drop.")

    fitted = tuple(
        fit_target(column, categorical=column.name in categorical) for column in target_columns
    )
    y, notes = None, table.notes
    if fitted:
        y, complete = read_targets(fitted, target_columns)
        if not complete.any():
            raise TableError(f"{table.source}: no row has a value for every target.")
        if n_incomplete := int((~complete).sum()):
            notes += (f"Left out {pluralize(n_incomplete, 'row')} with no target.",)
            table, y = table.take(np.flatnonzero(complete)), y[complete]
    weights = None if weight is None else read_weights(table.column(weight))

    def encoder(position: int, column: Column) -> Encoder:
        if not column.name.strip():
            return LeftOut(f"(column {position})", "it has no name")
        if column.name in dropped:
            return LeftOut(column.name.strip(), "dropped as asked")
        return fit_encoder(column, categorical=column.name in categorical)

    taken = {column.name for column in reserved}
    encoders = tuple(
        encoder(position, column)
        for position, column in enumerate(table.columns, start=1)
        if column.name not in taken and (column.name.strip() or column.filled.any())
    )
    preprocessing = Preprocessing(
        encoders, fitted, "" if weight is None else reserved[-1].name.strip()
    )
    if not preprocessing.n_features:
        raise TableError(
            f"{table.source} has no column to learn from: each is a target, dropped, empty, "
            "the same in every row, or like an identifier."
        )
    if preprocessing.n_features > MAX_FEATURES:
        raise TableError(
            f"{table.source} makes {preprocessing.n_features:,} features; the limit is "
            f"{MAX_FEATURES:,}.",
            "Leave out some columns of categories with --drop.",
        )
    X = preprocessing.transform(table).X
    return TrainingSet(preprocessing, X, y, weights, table.rows, notes)


def describe_anomalies(anomalies: Mapping[str, Anomalies], *, include_missing: bool) -> list[str]:
    """Return one sentence for each column that has anomalies to report."""
    sentences = []
    for name, found in anomalies.items():
        counts = {
            "with a category that the fit did not see": found.unseen,
            "far outside the range of the fit (have the units changed?)": found.out_of_range,
            "with a gap": found.missing if include_missing else 0,
        }
        parts = [f"{pluralize(n, 'row')} {what}" for what, n in counts.items() if n]
        if parts:
            sentences.append(f"Column {quote(name)}: {'; '.join(parts)}.")
    return sentences
