"""Turn a table into the matrix that a model is fitted on or predicts from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from msgspec import Struct, field
from numpy.typing import NDArray

from trueridge._arrays import Array
from trueridge._encoding.choice import fit_encoder
from trueridge._encoding.encoders import Anomalies, Category, Date, Encoder, LeftOut, Number
from trueridge._encoding.targets import MAX_TARGETS, Target, fit_target, read_targets, read_weights
from trueridge._system.resources import Resources
from trueridge._tables.cells.notation import Conventions
from trueridge._tables.notes import Note
from trueridge._tables.options import LetterCase, TableError, pluralize, quote
from trueridge._tables.table import Column, Indices, Table

MAX_FEATURES = 50_000


@dataclass(frozen=True)
class ColumnSummary:
    """How one column was encoded. `name` and `detail` may hold a user's text, so escape them.

    `kind` is "number", "date", "category", "text", "left out", "target" or "weight".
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
    """The fitted encoding of a table. `weight` names the column of weights, or is empty.

    `conventions` has the decimal mark and the date order of each column, where they were known.
    `labelled` says that it was fitted on a DataFrame, whose labels need not be text.
    """

    encoders: tuple[Encoder, ...]
    targets: tuple[Target, ...]
    weight: str
    conventions: dict[str, Conventions] = field(default_factory=dict)
    labelled: bool = False

    @property
    def n_features(self) -> int:
        return sum(encoder.width for encoder in self.encoders)

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes to predict, which are empty for a regression."""
        return self.targets[0].labels if self.targets else ()

    def find(self, table: Table, names: Sequence[str]) -> list[Column]:
        """Find some of the model's columns, to be read as they were for the fit."""
        known = {part.name for part in (*self.encoders, *self.targets)} | {self.weight}
        columns = [table.column(name, others=known) for name in names]
        if len(set(columns)) < len(columns):
            twice = next(column for column in columns if columns.count(column) > 1)
            raise twice.error("it matches two of the model's columns. Spell their names exactly.")
        fitted = (self.conventions.get(name, {}) for name in names)
        return list(map(Column.recalling, columns, fitted))

    @property
    def source_columns(self) -> Array:
        """The number of the column from which each feature comes."""
        widths = [encoder.width for encoder in self.encoders]
        return np.repeat(np.arange(len(widths)), widths)

    def transform(self, table: Table) -> Features:
        """Encode every row. Columns are found by name, and those not needed are ignored."""
        X = np.zeros((len(table), self.n_features))
        anomalies = {}
        for _, encoder, column, features in self._used(table):
            if any((found := encoder.encode(column, X[:, features])).values()):
                anomalies[encoder.name] = +found
        return Features(X, anomalies)

    def of_ordinary(self, frame: pd.DataFrame) -> Array | None:
        """Return what `transform` gives, if every cell is a plain number or a known level.

        Otherwise return None. For a few rows this takes a tenth of the time of reading a table.
        """
        labels = frame.columns.tolist()
        places = {str(label).strip(): i for i, label in enumerate(labels)}
        used = [encoder for encoder in self.encoders if not isinstance(encoder, LeftOut)]
        if len(places) < len(labels) or any(encoder.name not in places for encoder in used):
            return None
        features: list[float] = []
        for row in frame.to_numpy(dtype=object).tolist():
            for encoder in used:
                if (own := encoder.of_ordinary(row[places[encoder.name]])) is None:
                    return None
                features += own
        return np.reshape(features, (len(frame), -1))

    def unknown(self, table: Table, features: Features) -> Array | None:
        """Mark the features of cells that the fit had nothing like: gaps, or new categories.

        Return None if there are none.
        """
        if not any(x["missing"] or x["unseen"] for x in features.anomalies.values()):
            return None
        marks = np.zeros(features.X.shape, dtype=bool)
        for _, encoder, column, own in self._used(table):
            if encoder.name not in features.anomalies:
                continue
            if isinstance(encoder, Category):
                marks[:, own] = encoder.sets_no_indicator(features.X[:, own])[:, None]
            elif isinstance(encoder, Number | Date) and not encoder.scale.n_missing:
                marks[:, own] = ~column.filled[:, None]
        return marks if marks.any() else None

    def pulled_back(self, table: Table, X: Array, gradient: Array) -> Array:
        """Turn a gradient by the table's features X into one by its columns."""
        found = np.zeros((len(X), len(self.encoders), gradient.shape[2]))
        for position, encoder, column, features in self._used(table):
            slopes = encoder.slopes(column, X[:, features])
            found[:, position] = np.einsum("ij,ijk->ik", slopes, gradient[:, features])
        return found

    def _used(self, table: Table) -> Iterator[tuple[int, Any, Column, slice]]:
        """Yield each encoder that makes features: its position, itself, its column, and those."""
        used = {i: e for i, e in enumerate(self.encoders) if not isinstance(e, LeftOut)}
        columns = self.find(table, [encoder.name for encoder in used.values()])
        start = 0
        for (position, encoder), column in zip(used.items(), columns, strict=True):
            yield position, encoder, column, slice(start, start + encoder.width)
            start += encoder.width

    def describe(self) -> tuple[ColumnSummary, ...]:
        summaries = [ColumnSummary(e.name, e.kind, e.width, e.describe()) for e in self.encoders]
        summaries += [ColumnSummary(t.name, "target", 0, t.describe()) for t in self.targets]
        if self.weight:
            summaries.append(ColumnSummary(self.weight, "weight", 0, "how much each row counts"))
        return tuple(summaries)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A table made ready for `fit`. `rows` are as in `Table`.

    `y` has numbers or labels of shape (n,), or (n, k) for several targets, or is None for none.
    """

    preprocessing: Preprocessing
    X: Array
    y: NDArray[Any] | None
    weights: Array | None
    rows: Indices
    notes: tuple[Note, ...]


def prepare(
    table: Table,
    targets: Sequence[str] = (),
    *,
    drop: Sequence[str] = (),
    categories: Sequence[str] = (),
    keep: Sequence[str] = (),
    weight: str | None = None,
    case: LetterCase | None = None,
    counters: bool = True,
    learnt: bool = False,
    resources: Resources | None = None,
) -> TrainingSet:
    """Learn the preprocessing from the rows that have their targets, and apply it to them.

    The columns in `categories` are read as categories (or labels), even if they hold numbers.
    Those in `keep` are never identifiers, and with `counters` off only a name makes one.
    A `learnt` model also takes free text, and rows that lack some of their targets.
    """
    if len(targets) > MAX_TARGETS:
        raise TableError(f"There are {len(targets):,} targets; the limit is {MAX_TARGETS:,}.")
    target_columns = [table.column(name) for name in targets]
    dropped, coded, kept = ({table.column(x).name for x in xs} for xs in (drop, categories, keep))
    reserved = target_columns + ([] if weight is None else [table.column(weight)])
    for column in reserved:
        if reserved.count(column) > 1 or column.name in dropped:
            raise column.error("it is named twice among --target, --weight, --group and --drop.")

    found = [fit_target(c, categorical=c.name in coded, case=case) for c in target_columns]
    fitted = tuple(target for target, _ in found)
    y = None
    notes = [*(Note("reading", text) for text in table.notes), *(note for _, note in found)]
    if fitted:
        y, complete = read_targets(fitted, target_columns, partly=learnt)
        if not complete.any():
            raise TableError(
                f"{table.source}: no row has a value for {'a' if learnt else 'every'} target."
            )
        if n_incomplete := int((~complete).sum()):
            finding = f"Left out {pluralize(n_incomplete, 'row')} with no target."
            notes.append(Note("no target", finding))
            table = table.take(np.flatnonzero(complete))
            y = y[complete]
    weights = None if weight is None else read_weights(table.column(weight))

    taken = {column.name for column in reserved}
    encoders = list[Encoder]()
    first = counters and len(table.columns) > len(taken | dropped) + 1
    for position, column in enumerate(table.columns, start=1):
        if not (name := column.name).strip() and column.filled.any():
            encoders.append(LeftOut(f"(column {position})", "it has no name"))
        elif name in dropped:
            encoders.append(LeftOut(name.strip(), "dropped as asked"))
        elif name.strip() and name not in taken:
            encoder, note = fit_encoder(column, name in coded, name in kept, first, case, learnt)
            encoders.append(encoder)
            notes.append(note)
            first &= isinstance(encoder, LeftOut)
    conventions = {column.name.strip(): column.notation.conventions for column in table.columns}
    weight = "" if weight is None else reserved[-1].name.strip()
    preprocessing = Preprocessing(tuple(encoders), fitted, weight, conventions)
    if not preprocessing.n_features:
        why = "each is a target, dropped, empty, the same in every row, or like an identifier"
        raise TableError(f"{table.source} has no column to learn from: {why}.")
    if preprocessing.n_features > MAX_FEATURES:
        raise TableError(f"{table.source} makes too many features; the limit is {MAX_FEATURES:,}.")
    size = f"{pluralize(len(table), 'row')} of {pluralize(preprocessing.n_features, 'feature')}"
    (resources or Resources.of()).require(
        8.0 * len(table) * preprocessing.n_features, f"Holding {size}"
    )
    X = preprocessing.transform(table).X
    return TrainingSet(preprocessing, X, y, weights, table.rows, tuple(filter(None, notes)))


def anomaly_notes(anomalies: Mapping[str, Anomalies], *, include_missing: bool) -> list[Note]:
    """Return a note for each column that has anomalies to report."""
    notes = []
    for name, found in anomalies.items():
        counts = {
            "with a category that the fit did not see": found["unseen"],
            "far outside the range of the fit (have the units changed?)": found["out_of_range"],
            "with a gap": found["missing"] if include_missing else 0,
        }
        if parts := [f"{pluralize(n, 'row')} {what}" for what, n in counts.items() if n]:
            notes.append(Note("new values", f"Column {quote(name)}: {'; '.join(parts)}.", name))
    return notes
