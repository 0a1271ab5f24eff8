"""From a table to the matrix that a model is fitted on, and later predicts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trueridge._arrays import Array
from trueridge._io.encoders import Encoder, LeftOut, Surprises, fit_encoder
from trueridge._io.options import MAX_FEATURES, TableError
from trueridge._io.reading import from_frame
from trueridge._io.records import from_record, to_record
from trueridge._io.table import Column, Indices, Table
from trueridge._io.targets import Target, fit_target, read_targets, read_weights


@dataclass(frozen=True)
class ColumnSummary:
    """What was made of one column. `name` and `detail` may hold a user's text: escape them.

    `kind` is "number", "date", "category", "left out", "target" or "weight".
    """

    name: str
    kind: str
    n_features: int
    detail: str


@dataclass(frozen=True, eq=False)
class Features:
    """A float64 matrix with one row per row of the table, and each column's surprises, if any."""

    X: Array
    surprises: Mapping[str, Surprises]


@dataclass(frozen=True)
class Preprocessing:
    """All that was learnt about a table's columns, as plain values. `weight` may be ""."""

    encoders: tuple[Encoder, ...]
    targets: tuple[Target, ...]
    weight: str

    @property
    def n_features(self) -> int:
        return sum(encoder.width for encoder in self.encoders)

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes to predict; none for a regression."""
        return self.targets[0].labels if self.targets else ()

    def transform(self, data: Table | pd.DataFrame) -> Features:
        """Encode every row. Columns are found by name, and those not needed are ignored."""
        table = data if isinstance(data, Table) else from_frame(data)
        known = {part.name for part in (*self.encoders, *self.targets)} | {self.weight}
        used = [encoder for encoder in self.encoders if not isinstance(encoder, LeftOut)]
        columns = [table.column(encoder.name, others=known) for encoder in used]
        if len(set(columns)) < len(columns):
            twice = next(column for column in columns if columns.count(column) > 1)
            raise twice.error("it matches two of the model's columns. Spell their names exactly.")
        X = np.zeros((len(table), self.n_features))
        surprises, start = {}, 0
        for encoder, column in zip(used, columns, strict=True):
            found = encoder.encode(column, X[:, start : start + encoder.width])
            if found != Surprises():
                surprises[encoder.name] = found
            start += encoder.width
        return Features(X, surprises)

    def describe(self) -> tuple[ColumnSummary, ...]:
        summaries = [ColumnSummary(e.name, e.kind, e.width, e.describe()) for e in self.encoders]
        summaries += [ColumnSummary(t.name, "target", 0, t.describe()) for t in self.targets]
        if self.weight:
            summaries.append(ColumnSummary(self.weight, "weight", 0, "how much each row counts"))
        return tuple(summaries)

    def to_json(self) -> dict[str, Any]:
        """Give dicts, lists, strings and finite numbers, for `json.dump`."""
        return to_record(self)

    @classmethod
    def from_json(cls, record: object) -> "Preprocessing":
        """Undo `to_json`. Anything of another shape raises a ValueError."""
        return from_record(cls, record, "preprocessing")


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
    data: Table | pd.DataFrame,
    targets: Sequence[str] = (),
    *,
    drop: Sequence[str] = (),
    categories: Sequence[str] = (),
    weight: str | None = None,
) -> TrainingSet:
    """Learn the preprocessing from the rows that have their targets, and apply it to them.

    The columns in `categories` are read as categories (or labels), even if they hold numbers.

    >>> frame = pd.DataFrame({"area": [50, 70, 90], "town": ["a", "B", "b "], "price": [1, 2, 3]})
    >>> prepare(frame, ["Price"]).X.round(2)
    array([[-1.22,  1.  ,  0.  ],
           [ 0.  ,  0.  ,  1.  ],
           [ 1.22,  0.  ,  1.  ]])
    """
    table = data if isinstance(data, Table) else from_frame(data)
    answers = [table.column(name) for name in targets]
    dropped = {table.column(name).name for name in drop}
    forced = {table.column(name).name for name in categories}
    special = answers + ([] if weight is None else [table.column(weight)])
    for column in special:
        if special.count(column) > 1 or column.name in dropped:
            raise column.error("it is named twice among --target, --weight and --drop.")

    fitted = tuple(fit_target(column, categorical=column.name in forced) for column in answers)
    y, notes = None, table.notes
    if fitted:
        y, complete = read_targets(fitted, answers)
        if not complete.any():
            raise TableError(f"{table.source}: no row has a value for every target.")
        if lost := int((~complete).sum()):
            notes += (f"Left out {lost:,} row{'s' * (lost > 1)} with no target.",)
            table, y = table.take(np.flatnonzero(complete)), y[complete]
    weights = None if weight is None else read_weights(table.column(weight))

    def encoder(position: int, column: Column) -> Encoder:
        if not column.name.strip():
            return LeftOut(f"(column {position})", "it has no name")
        if column.name in dropped:
            return LeftOut(column.name.strip(), "dropped as asked")
        return fit_encoder(column, categorical=column.name in forced)

    taken = {column.name for column in special}
    encoders = tuple(
        encoder(position, column)
        for position, column in enumerate(table.columns, start=1)
        if column.name not in taken and (column.name.strip() or column.filled.any())
    )
    preprocessing = Preprocessing(
        encoders, fitted, "" if weight is None else special[-1].name.strip()
    )
    if not preprocessing.n_features:
        raise TableError(
            f"{table.source} has no column to learn from: each is a target, dropped, empty, "
            "the same in every row, or like an identifier."
        )
    if preprocessing.n_features > MAX_FEATURES:
        raise TableError(
            f"{table.source} makes {preprocessing.n_features:,} features; the limit is "
            f"{MAX_FEATURES:,}. Leave out some columns of categories with --drop."
        )
    X = preprocessing.transform(table).X
    return TrainingSet(preprocessing, X, y, weights, table.rows, notes)
