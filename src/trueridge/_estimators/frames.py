"""Reads a DataFrame or an array with the encoder that the command line uses for files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from trueridge._arrays import Array
from trueridge._encoding.preprocessing import Features, Preprocessing, prepare
from trueridge._estimators.foreign import in_memory
from trueridge._tables.options import TableError
from trueridge._tables.reading import from_frame
from trueridge.kernels._warnings import warn


def as_frame(X: Any) -> pd.DataFrame:
    """Return any table as one of pandas's. The columns of an array are numbered."""
    (X,) = in_memory(X=X)
    if hasattr(X, "to_pandas"):  # as the tables of Polars and Arrow have
        X = X.to_pandas()
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, dtype=object)  # or numbers beside text would be cut to its length
    return pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False, input_name="X"))


def is_named(frame: pd.DataFrame) -> bool:
    return all(isinstance(name, str) for name in frame.columns)


def column_names(estimator: Any) -> Sequence[str]:
    """Return what a fitted estimator calls its columns, which is their numbers if not named."""
    names = getattr(estimator, "feature_names_in_", range(estimator.n_features_in_))
    return [str(name).strip() or f"(column {i})" for i, name in enumerate(names)]


def fit_encoding(frame: pd.DataFrame, names: Sequence[str]) -> Preprocessing:
    """Choose each column's encoding. pandas's unordered categories are so even if numbered."""
    unordered = [
        name
        for name, kind in zip(names, frame.dtypes, strict=True)
        if isinstance(kind, pd.CategoricalDtype) and not kind.ordered
    ]
    with without_flags():
        table = from_frame(frame.set_axis(names, axis=1), name="X")
        training = prepare(table, categories=unordered, counters=False)
    for note in training.notes:
        if "were merged;" in note:
            warn(f"{note.rpartition(';')[0]}. Rename one of them if they differ.")
    return training.preprocessing


def encode(preprocessing: Preprocessing, frame: pd.DataFrame) -> Features:
    with without_flags():
        return preprocessing.transform(from_frame(frame, name="X"))


def source_columns(preprocessing: Preprocessing) -> Array:
    """Return the number of the column from which each feature comes."""
    widths = [encoder.width for encoder in preprocessing.encoders]
    return np.repeat(np.arange(len(widths)), widths)


@contextmanager
def without_flags() -> Iterator[None]:
    try:
        yield
    except TableError as error:
        if error.cause == str(error):
            raise
        raise ValueError(
            f"{error.cause} Correct or drop the column, or convert it with pandas: to_numeric, "
            'to_datetime or astype("category").'
        ) from None
