"""Write and restore the fitted state of the three approximations."""

from typing import Any

import numpy as np

from trueridge._approximate.monomials import Truncated
from trueridge._approximate.network import Network
from trueridge._encoding.encoders import Finite
from trueridge._io.model_file import values
from trueridge._io.model_file.fields import Fields, Record, matrix_record
from trueridge._proof.training_bounds import TrainingBounds
from trueridge.kernels import Conjugate
from trueridge.kernels._custom import Precomputed

_TRAINING_BOUNDS = ("alpha", "simple", "sharp", "after_solving")


def nystrom_record(model: Any) -> Record:
    record = {
        "kernel": values.kernel_record(model._kernel),
        "centre_rows": model.component_indices_.astype(np.int64),
        "coefficients": model._columns(model.dual_coef_),
        "rank": int(model.rank_),
    }
    if not isinstance(model._kernel, Precomputed):
        record["centres"] = matrix_record(model.components_)
    if (bounds := model.training_bounds_) is not None:
        record["training_bounds"] = {"delta": np.asarray(bounds.delta)} | {
            name: np.atleast_1d(getattr(bounds, name)) for name in _TRAINING_BOUNDS
        }
    if hasattr(model, "distance_bound_"):
        record["distance_bound"] = np.atleast_1d(model.distance_bound_)
    return record


def restore_nystrom(model: Any, fields: Fields, targets: int) -> None:
    kernel, d = values.read_kernel(fields.section("kernel")), model.n_features_in_
    coefficients = fields.numbers("coefficients", None, targets)
    count, indexed = len(coefficients), isinstance(kernel, Precomputed)
    model.component_indices_ = fields.indices("centre_rows", count, d if indexed else 2**63)
    if indexed:
        model.components_ = model.component_indices_
    else:
        model.components_ = fields.matrix("centres", count, d).astype(np.float64, copy=False)
        if count:
            kernel.check(model.components_)
    model._kernel, model.dual_coef_ = kernel, model._shaped(coefficients)
    model.rank_, model.training_bounds_ = fields.count("rank"), None
    if "training_bounds" in fields:
        bounds = fields.section("training_bounds")
        each = {
            name: model._per_target(bounds.non_negative(name, targets)) for name in _TRAINING_BOUNDS
        }
        model.training_bounds_ = TrainingBounds(float(bounds.non_negative("delta")), **each)
    if "distance_bound" in fields:
        model.distance_bound_ = model._per_target(fields.non_negative("distance_bound", targets))


def network_record(model: Any) -> Record:
    return {
        "activation": values.json_setting(model._network.activation, "activation"),
        "seed": model._network.seed,
        "coefficients": model._columns(model.coef_),
    }


def restore_network(model: Any, fields: Fields, targets: int) -> None:
    activation, theta = (
        values.read_activation(fields),
        fields.numbers("coefficients", None, targets),
    )
    if not len(theta):
        raise fields.error("coefficients", "of at least one row")
    model._network = Network(activation, len(theta), fields.count("seed"))
    model._kernel, model.coef_ = Conjugate(activation), model._shaped(theta)


def hermite_record(model: Any) -> Record:
    return {
        "activation": values.json_setting(model._polynomial.whole, "activation"),
        "series": list(model._polynomial.activation),
        "degree": model.degree_,
        "implicit_ridge": float(model.implicit_ridge_),
        "centres": None if model._centres is None else matrix_record(model._centres),
        "coefficients": model._coefficients,
    }


def restore_hermite(model: Any, fields: Fields, targets: int) -> None:
    activation, d = values.read_activation(fields), model.n_features_in_
    model._kernel = Conjugate(activation)
    model._polynomial = Truncated(fields.value("series", tuple[Finite, ...]), whole=activation)
    model.degree_ = fields.count("degree")
    model.implicit_ridge_ = fields.value("implicit_ridge", Finite)
    model._centres, count = None, model._polynomial.count(d)
    if "centres" in fields:
        model._centres = fields.matrix("centres", None, d).astype(np.float64, copy=False)
        model._polynomial.check(model._centres)
        count = model._centres.shape[0]
    model._coefficients = fields.numbers("coefficients", count, targets)
