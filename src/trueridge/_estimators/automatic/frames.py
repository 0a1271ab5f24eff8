"""Views whatever table a user gives as one of pandas's, and chooses its encoding."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from trueridge._arrays import with_mask
from trueridge._encoding.preprocessing import TrainingSet, prepare
from trueridge._system.resources import Resources
from trueridge._tables.options import without_flags
from trueridge._tables.reading import from_frame


def as_frame(X: Any) -> pd.DataFrame:
    """Return a table that is in memory. An array's columns are numbered, and its mask is gaps."""
    if hasattr(X, "to_pandas"):  # as the tables of Polars and Arrow have
        X = X.to_pandas()
    if isinstance(X, pd.DataFrame):
        return X
    if np.ma.isMaskedArray(X := with_mask(X)):
        return as_frame(X.data).mask(np.ma.getmaskarray(X))
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, dtype=object)  # or numbers beside text would be cut to its length
    return pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False, input_name="X"))


def is_named(frame: pd.DataFrame) -> bool:
    return all(isinstance(name, str) for name in frame.columns)


def column_names(estimator: Any) -> Sequence[str]:
    """Return what a fitted estimator calls its columns, which is their numbers if not named."""
    names = getattr(estimator, "feature_names_in_", range(estimator.n_features_in_))
    return [str(name).strip() or f"(column {i})" for i, name in enumerate(names)]


def encode(frame: pd.DataFrame, resources: Resources) -> TrainingSet:
    """Choose each column's encoding. pandas's unordered categories are so even if numbered."""
    unordered = [
        name
        for name, kind in frame.dtypes.items()
        if isinstance(kind, pd.CategoricalDtype) and not kind.ordered
    ]
    with without_flags():
        table = from_frame(frame, name="X")
        return prepare(table, categories=unordered, counters=False, resources=resources)
