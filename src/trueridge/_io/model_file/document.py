"""`save` and `load`, which convert between a model and the document in its file."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from numbers import Integral
from typing import Any

import msgspec
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from trueridge._encoding.preprocessing import Preprocessing
from trueridge._estimators.automatic import AutoKernelRidge, AutoKernelRidgeClassifier
from trueridge._estimators.classifier import KernelRidgeClassifier, KernelRidgeClassifierCV
from trueridge._estimators.hermite_ridge import HermiteRidge
from trueridge._estimators.kernel_ridge import KernelRidge
from trueridge._estimators.kernel_ridge_cv import KernelRidgeCV
from trueridge._estimators.nystrom_ridge import NystromRidge
from trueridge._estimators.pipeline import AutomaticEstimator
from trueridge._estimators.random_feature_ridge import RandomFeatureRidge
from trueridge._io.model_file import approximate, archive
from trueridge._io.model_file.automatic import automatic_record, restore_automatic
from trueridge._io.model_file.exact import exact_record, restore_exact
from trueridge._io.model_file.fields import Fields, Record
from trueridge._io.model_file.values import read_value, value_record
from trueridge._io.table_model import Effect, TableModel, Validation


@dataclass(frozen=True)
class _Kind:
    """An estimator class, with the functions that write and restore its fitted state."""

    estimator: type[BaseEstimator]
    record: Callable[[Any], Record] = exact_record
    restore: Callable[[Any, Fields, int], None] = restore_exact


_KINDS = {
    "kernel_ridge": _Kind(KernelRidge),
    "kernel_ridge_cv": _Kind(KernelRidgeCV),
    "kernel_ridge_classifier": _Kind(KernelRidgeClassifier),
    "kernel_ridge_classifier_cv": _Kind(KernelRidgeClassifierCV),
    "nystrom_ridge": _Kind(NystromRidge, approximate.nystrom_record, approximate.restore_nystrom),
    "random_feature_ridge": _Kind(
        RandomFeatureRidge, approximate.network_record, approximate.restore_network
    ),
    "hermite_ridge": _Kind(HermiteRidge, approximate.hermite_record, approximate.restore_hermite),
    "auto_kernel_ridge": _Kind(AutoKernelRidge),
    "auto_kernel_ridge_classifier": _Kind(AutoKernelRidgeClassifier),
}
_MACHINE_PARAMETERS = ("backend", "checkpoint", "max_memory", "n_jobs")
"""Parameters that describe this machine, and mean nothing where the file is going."""


def save(model: BaseEstimator | TableModel, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to one file of JSON and plain arrays, which later releases will open.

    The write is atomic: `path` holds its old contents until the new are complete. An exact
    model's file includes its training data. The parameters that describe this machine
    (`backend`, `checkpoint`, `max_memory` and `n_jobs`) return to their defaults on loading.

    Parameters
    ----------
    model : any of trueridge's estimators, fitted, or what `load` returned
    path : str or path

    Raises
    ------
    ValueError
        If the model holds a custom callable, or the path cannot be written.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> model = KernelRidge(alpha=0.5).fit([[1.0], [2.0], [3.0]], [1.0, 2.0, 3.0])
    >>> with TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/line.model")
    ...     load(f"{folder}/line.model").predict([[29.0]]).round(6)
    array([28.])
    """
    document: Record = {"written_by": f"trueridge {version('trueridge')}"}
    if isinstance(model, TableModel):
        document["table"] = {
            "preprocessing": msgspec.to_builtins(model._preprocessing),
            "missing": list(model._missing),
            "rows": model.n_rows,
            "validation": msgspec.to_builtins(model.validation),
            "effects": msgspec.to_builtins(model.effects),
        }
        model = model.estimator
    document["estimator"] = _estimator_record(model)
    _read_model(Fields(document, "model"))  # Never write a file that would not load.
    archive.write(path, document)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model file. It runs no code from the file, and needs no GPU or cluster.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator or TableModel
        The estimator that `save` was given, with the same predictions and bounds. A file from
        the command line gives a `TableModel`, whose `predict` and `error_bound` take a DataFrame.

    Raises
    ------
    ValueError
        If the file is truncated, altered, oversized, malformed or from a newer release.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> model = KernelRidge(kernel="rbf").fit([[1.0], [2.0], [3.0]], [1.0, 4.0, 9.0])
    >>> with TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/curve.model")
    ...     load(f"{folder}/curve.model").certificate_.status
    'certified'
    """
    try:
        return _read_model(Fields(archive.read(path), "model"))
    except archive.BadFileError as error:
        raise ValueError(f"{os.fspath(path)!r} {error}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{os.fspath(path)!r} is malformed: {error}") from None


def _estimator_record(model: Any) -> Record:
    name = next((name for name, kind in _KINDS.items() if type(model) is kind.estimator), None)
    if name is None:
        raise TypeError(
            f"save takes one of trueridge's own estimators; got {type(model).__name__}."
        )
    check_is_fitted(model)
    names = getattr(model, "feature_names_in_", None)
    fitted: Record = {
        "features": int(model.n_features_in_),
        "feature_names": None if names is None else names.tolist(),
    }
    if isinstance(model, AutomaticEstimator):
        fitted |= {"model": _estimator_record(model.model_), **automatic_record(model)}
    else:
        fitted |= {"flat": model._flat, "intercept": np.atleast_1d(model.intercept_)}
        fitted |= _KINDS[name].record(model)
    parameters = {
        key: value_record(_portable(key, value), f"its {key}")
        for key, value in model.get_params(deep=False).items()
        if key not in _MACHINE_PARAMETERS
    }
    return {"kind": name, "parameters": parameters, "fitted": fitted}


def _portable(name: str, value: object) -> object:
    """Replace the parameters that cannot be saved and that only another fit would use."""
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None
    if name == "cv" and not isinstance(value, str | Integral):
        return f"{type(value).__name__} (not saved)"  # A later fit refuses this value.
    return value


def _read_model(document: Fields) -> BaseEstimator | TableModel:
    estimator = _read_estimator(document.section("estimator"))
    if "table" not in document:
        return estimator
    table = document.section("table")
    return TableModel(
        estimator,
        table.count("rows", 1),
        table.value("validation", Validation) if "validation" in table else None,
        table.value("preprocessing", Preprocessing),
        table.value("missing", tuple[str, ...]),
        table.value("effects", tuple[Effect, ...]) if "effects" in table else (),
    )


def _read_estimator(fields: Fields) -> BaseEstimator:
    kind = _KINDS[fields.choice("kind", _KINDS)]
    given, fitted = fields.section("parameters"), fields.section("fitted")
    if not given.record.keys() <= kind.estimator().get_params().keys() - _MACHINE_PARAMETERS:
        raise fields.error("parameters", f"those of {kind.estimator.__name__}")
    model = kind.estimator(
        **{name: read_value(value, f"{given.where}.{name}") for name, value in given.record.items()}
    )
    model.n_features_in_ = fitted.count("features", 1)
    if "feature_names" in fitted:
        model.feature_names_in_ = np.array(fitted.value("feature_names", tuple[str, ...]), object)
        if len(model.feature_names_in_) != model.n_features_in_:
            raise fitted.error("feature_names", "one for each feature")
    if isinstance(model, AutomaticEstimator):
        restore_automatic(model, fitted, _read_estimator(fitted.section("model")))
        return model
    model._flat = fitted.value("flat", bool)
    intercept = fitted.numbers("intercept", 1 if model._flat else None)
    if not len(intercept):
        raise fitted.error("intercept", "one for each target")
    model.intercept_ = float(intercept[0]) if model._flat else intercept
    kind.restore(model, fitted, len(intercept))
    return model
