"""`save` and `load`, which convert between a model and the document in its file."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from numbers import Integral
from typing import Any

import msgspec
import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError

from trueridge._encoding.preprocessing import Preprocessing
from trueridge._estimators.approximate.hermite import HermiteRidge
from trueridge._estimators.approximate.nystrom import NystromRidge
from trueridge._estimators.approximate.random_features import RandomFeatureRidge
from trueridge._estimators.automatic.base import AutomaticEstimator
from trueridge._estimators.automatic.classifier import AutoKernelRidgeClassifier
from trueridge._estimators.automatic.local import LocalKernelRidge
from trueridge._estimators.automatic.regressor import AutoKernelRidge
from trueridge._estimators.exact.classifier import KernelRidgeClassifier, KernelRidgeClassifierCV
from trueridge._estimators.exact.kernel_ridge import KernelRidge
from trueridge._estimators.exact.kernel_ridge_cv import KernelRidgeCV
from trueridge._estimators.process.regressor import GaussianProcessRegressor
from trueridge._io.model_file import approximate, archive
from trueridge._io.model_file.automatic import AutomaticReader, automatic_record
from trueridge._io.model_file.exact import exact_record, read_exact
from trueridge._io.model_file.fields import Fields, Record
from trueridge._io.model_file.local import local_record, read_local
from trueridge._io.model_file.migration import migrate
from trueridge._io.model_file.process import process_record, read_process
from trueridge._io.model_file.values import read_value, value_record
from trueridge._models.table import TableModel
from trueridge._models.validation import Effect, Validation
from trueridge._tables.notes import Note


@dataclass(frozen=True)
class _Codec:
    """An estimator class, with the functions that write and read its fitted model."""

    estimator: type[Any]
    record: Callable[[Any], Record]
    read: Callable[..., Any]


_KINDS = {
    "kernel_ridge": _Codec(KernelRidge, exact_record, read_exact),
    "kernel_ridge_cv": _Codec(KernelRidgeCV, exact_record, partial(read_exact, tuned=True)),
    "kernel_ridge_classifier": _Codec(
        KernelRidgeClassifier, exact_record, partial(read_exact, labels=True)
    ),
    "kernel_ridge_classifier_cv": _Codec(
        KernelRidgeClassifierCV, exact_record, partial(read_exact, labels=True, tuned=True)
    ),
    "gaussian_process": _Codec(GaussianProcessRegressor, process_record, read_process),
    "nystrom_ridge": _Codec(NystromRidge, approximate.nystrom_record, approximate.read_nystrom),
    "random_feature_ridge": _Codec(
        RandomFeatureRidge, approximate.network_record, approximate.read_network
    ),
    "hermite_ridge": _Codec(HermiteRidge, approximate.hermite_record, approximate.read_hermite),
    "local_kernel_ridge": _Codec(LocalKernelRidge, local_record, read_local),
}
_AUTOMATIC_KINDS: dict[str, type[Any]] = {
    "auto_kernel_ridge": AutoKernelRidge,
    "auto_kernel_ridge_classifier": AutoKernelRidgeClassifier,
}
_MEMBER_KINDS = "kernel_ridge", "kernel_ridge_classifier", "nystrom_ridge", "local_kernel_ridge"
_CLASSES = {name: codec.estimator for name, codec in _KINDS.items()} | _AUTOMATIC_KINDS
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
            **_encoding_record(model),
            "missing": list(model.missing),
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
        document = Fields(archive.read(path), "model")
        migrate(document)
        return _read_model(document)
    except archive.BadFileError as error:
        raise ValueError(f"{os.fspath(path)!r} {error}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{os.fspath(path)!r} is malformed: {error}") from None


def _estimator_record(model: Any) -> Record:
    name = next((name for name, kind in _CLASSES.items() if type(model) is kind), None)
    if name is None:
        raise TypeError(
            f"save takes one of trueridge's own estimators; got {type(model).__name__}."
        )
    if not model.__sklearn_is_fitted__():
        raise NotFittedError(
            f"This {type(model).__name__} is not fitted yet, so it cannot be saved."
        )
    names = getattr(model, "feature_names_in_", None)
    fitted: Record = {
        "features": int(getattr(model, "n_features_in_", 1)),
        "feature_names": None if names is None else names.tolist(),
    }
    if isinstance(model, AutomaticEstimator):
        fitted |= automatic_record(model._fitted, map(_estimator_record, model._finals))
        fitted |= _encoding_record(model._table)
    else:
        fitted |= _KINDS[name].record(model._fitted)
    parameters = {
        key: value_record(_portable(key, value), f"its {key}")
        for key, value in model.get_params(deep=False).items()
        if key not in _MACHINE_PARAMETERS
    }
    return {"kind": name, "parameters": parameters, "fitted": fitted}


def _encoding_record(table: TableModel) -> Record:
    record: Record = msgspec.to_builtins(
        {"preprocessing": table.preprocessing, "notes": table.notes}
    )
    return record


def _read_notes(fields: Fields) -> tuple[Note, ...]:
    return fields.value("notes", tuple[Note, ...]) if "notes" in fields else ()


def _portable(name: str, value: object) -> object:
    """Replace the parameters that cannot be saved and that only another fit would use."""
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None
    if name == "cv" and not isinstance(value, str | Integral):
        return f"{type(value).__name__} (not saved)"  # A later fit refuses this value.
    if name == "optimizer" and callable(value):
        return f"{getattr(value, '__name__', type(value).__name__)} (not saved)"
    return value


def _read_model(document: Fields) -> BaseEstimator | TableModel:
    estimator = _read_estimator(document.section("estimator"))
    if "table" not in document:
        return estimator
    table = document.section("table")
    model = TableModel(
        estimator,
        table.value("preprocessing", Preprocessing),
        table.count("rows", 1),
        _read_notes(table),
        table.value("validation", Validation) if "validation" in table else None,
        table.value("effects", tuple[Effect, ...]) if "effects" in table else (),
        table.value("missing", tuple[str, ...]),
    )
    _check_match(model)
    return model


def _check_match(model: TableModel) -> None:
    estimator = model.estimator
    labels = model.preprocessing.labels
    automatic = isinstance(estimator, AutomaticEstimator)
    features = estimator._table.preprocessing.n_features if automatic else estimator.n_features_in_
    if is_classifier(estimator):
        agrees = set(estimator.classes_.tolist()) == set(labels)
    else:
        outputs = len(labels or model.targets)
        agrees = (model.model.targets, model.model.flat) == (outputs, outputs == 1)
    if not agrees or features != model.preprocessing.n_features:
        raise ValueError("The preprocessing does not match the estimator.")


def _read_estimator(fields: Fields) -> BaseEstimator:
    kind = _CLASSES[kind_name := fields.choice("kind", _CLASSES)]
    given = fields.section("parameters")
    fitted = fields.section("fitted")
    if not given.record.keys() <= kind().get_params().keys() - _MACHINE_PARAMETERS:
        raise fields.error("parameters", f"those of {kind.__name__}")
    model = kind(
        **{name: read_value(value, f"{given.where}.{name}") for name, value in given.record.items()}
    )
    model.n_features_in_ = fitted.count("features", 1)
    if "feature_names" in fitted:
        model.feature_names_in_ = np.array(fitted.value("feature_names", tuple[str, ...]), object)
        if len(model.feature_names_in_) != model.n_features_in_:
            raise fitted.error("feature_names", "one for each feature")
    if not isinstance(model, AutomaticEstimator):
        model._adopt(_KINDS[kind_name].read(fitted))
        return model
    preprocessing = fitted.value("preprocessing", Preprocessing)
    sizes = preprocessing.n_features, model.n_features_in_
    reader = AutomaticReader(*sizes, _read_member, labels=is_classifier(model))
    model._hold(reader.read(fitted), reader.estimators, preprocessing, _read_notes(fitted))
    return model


def _read_member(fields: Fields) -> BaseEstimator:
    fields.choice("kind", _MEMBER_KINDS)
    return _read_estimator(fields)
