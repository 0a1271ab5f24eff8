"""Views whatever table a user gives as one of pandas's, and chooses its encoding."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace as with_fields
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from trueridge._arrays import Array, with_mask
from trueridge._encoding.preprocessing import TrainingSet, prepare
from trueridge._models.table import TableModel, is_numbered
from trueridge._system.resources import Resources
from trueridge._tables.formats.typed import labelled_frame
from trueridge._tables.options import without_flags
from trueridge._tables.reading import from_frame
from trueridge._tables.table import NO_NAME, Table

_POSITIONS = "position in an array"
"""This names the axis of columns in a frame that stands for an array."""


def as_frame(X: Any) -> pd.DataFrame:
    """Return a table that is in memory. An array's columns are numbered, and its mask is gaps."""
    if (frame := labelled_frame(X)) is not None:
        return frame
    if np.ma.isMaskedArray(X := with_mask(X)):
        return as_frame(X.data).mask(np.ma.getmaskarray(X))
    if isinstance(X, list | tuple):
        cells = np.array(X, dtype=object)
        if any(isinstance(cell, str) for cell in cells.flat):
            X = cells  # NumPy would turn every cell into text as long as the longest.
    array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    return pd.DataFrame(array, columns=pd.RangeIndex(array.shape[1], name=_POSITIONS), copy=False)


def is_named(frame: pd.DataFrame) -> bool:
    return all(isinstance(name, str) for name in frame.columns.tolist())


def encode(
    frame: pd.DataFrame, rows: Array, keep: list[int], resources: Resources
) -> tuple[TrainingSet, Table]:
    """Choose each column's encoding from the rows that a mask selects, and encode all the rows.

    The columns at the positions in `keep` are not taken for identifiers.
    """
    labels = [str(label).strip() or NO_NAME for label in frame.columns.tolist()]
    with without_flags():
        table = from_frame(frame.set_axis(labels, axis=1), name="X")
        chosen = table if rows.all() else table.take(np.flatnonzero(rows))
        kept = [labels[i] for i in keep]
        training = prepare(chosen, keep=kept, counters=False, learnt=True, resources=resources)
        X = training.X if rows.all() else training.preprocessing.transform(table).X
    labelled = frame.columns.name != _POSITIONS
    preprocessing = with_fields(training.preprocessing, labelled=labelled)
    return replace(training, preprocessing=preprocessing, X=X), table


def matched(estimator: Any, frame: pd.DataFrame, model: TableModel) -> pd.DataFrame:
    """Leave a frame whose columns are to be found by label, and label any other in order."""
    names = [encoder.name for encoder in model.preprocessing.encoders]
    labels = frame.columns.tolist()
    unlabelled = is_numbered(labels) and set(names).isdisjoint(map(str, labels))
    if not (model.by_position or unlabelled or frame.columns.name == _POSITIONS):
        return frame
    validate_data(estimator, frame, reset=False, skip_check_array=True)
    return frame.set_axis(names, axis=1)


def position_of(frame: pd.DataFrame, column: object) -> int:
    """Find a column by its label, or else by its position."""
    labels = frame.columns.tolist()
    if column in labels:
        return int(labels.index(column))
    if isinstance(column, Integral) and -len(labels) <= int(column) < len(labels):
        return int(column) % len(labels)
    raise ValueError(f"time must be the name or the position of a column of X; got {column!r}.")
