"""Write and read the three approximations."""

from dataclasses import replace

import numpy as np

from trueridge._approximate.monomials import Truncated
from trueridge._approximate.network import Network
from trueridge._encoding.encoders import Finite
from trueridge._io.model_file import values
from trueridge._io.model_file.fields import Fields, Outline, Record, matrix_record
from trueridge._models.approximate import (
    ApproximateModel,
    HermiteModel,
    NetworkModel,
    NystromModel,
)
from trueridge._proof.training_bounds import TrainingBounds
from trueridge.kernels._custom import Precomputed

_TRAINING_BOUNDS = ("alpha", "simple", "sharp", "after_solving")


def _shared(model: ApproximateModel) -> Record:
    return {"flat": model.flat, "intercept": model.intercept, "coefficients": model.coefficients}


def nystrom_record(model: NystromModel) -> Record:
    record = _shared(model) | {
        "kernel": values.kernel_record(model.kernel),
        "centre_rows": model.centre_rows.astype(np.int64),
        "rank": int(model.rank),
        "distance_bound": model.distance_bound,
    }
    if not isinstance(model.kernel, Precomputed):
        record["centres"] = matrix_record(model.centres)
    if (bounds := model.training_bounds) is not None:
        each = {name: np.atleast_1d(getattr(bounds, name)) for name in _TRAINING_BOUNDS}
        record["training_bounds"] = {"delta": np.asarray(bounds.delta), **each}
    return record


def read_nystrom(fields: Fields) -> NystromModel:
    outline = Outline.read(fields)
    kernel = values.read_kernel(fields.section("kernel"))
    coefficients = fields.numbers("coefficients", None, outline.targets)
    count = len(coefficients)
    if isinstance(kernel, Precomputed):
        centres = centre_rows = fields.indices("centre_rows", count, outline.features)
    else:
        centre_rows = fields.indices("centre_rows", count, 2**63)
        centres = fields.matrix("centres", count, outline.features).astype(np.float64, copy=False)
        if count:
            kernel.check(centres)
    model = NystromModel(
        coefficients=coefficients,
        intercept=outline.intercept,
        flat=outline.flat,
        exact_kernel=kernel,
        centres=centres,
        centre_rows=centre_rows,
        rank=fields.count("rank"),
    )
    if "training_bounds" in fields:
        bounds = fields.section("training_bounds")
        each = (model.per_target(bounds.non_negative(x, outline.targets)) for x in _TRAINING_BOUNDS)
        delta = float(bounds.non_negative("delta"))
        model = replace(model, training_bounds=TrainingBounds(delta, *each))
    if "distance_bound" in fields:
        model = replace(model, distance_bound=fields.non_negative("distance_bound", model.targets))
    return model


def network_record(model: NetworkModel) -> Record:
    activation = values.json_setting(model.network.activation, "activation")
    return _shared(model) | {"activation": activation, "seed": model.network.seed}


def read_network(fields: Fields) -> NetworkModel:
    outline = Outline.read(fields)
    theta = fields.numbers("coefficients", None, outline.targets)
    if not len(theta):
        raise fields.error("coefficients", "of at least one row")
    network = Network(values.read_activation(fields), len(theta), fields.count("seed"))
    return NetworkModel(
        coefficients=theta, intercept=outline.intercept, flat=outline.flat, network=network
    )


def hermite_record(model: HermiteModel) -> Record:
    return _shared(model) | {
        "activation": values.json_setting(model.polynomial.whole, "activation"),
        "series": values.json_setting(model.polynomial.activation, "series"),
        "degree": model.degree,
        "implicit_ridge": float(model.implicit_ridge),
        "centres": None if model.centres is None else matrix_record(model.centres),
    }


def read_hermite(fields: Fields) -> HermiteModel:
    outline = Outline.read(fields)
    series = fields.value("series", tuple[Finite, ...])
    polynomial = Truncated(series, whole=values.read_activation(fields))
    centres = None
    count = polynomial.count(outline.features)
    if "centres" in fields:
        centres = fields.matrix("centres", None, outline.features).astype(np.float64, copy=False)
        polynomial.check(centres)
        count = centres.shape[0]
    return HermiteModel(
        coefficients=fields.numbers("coefficients", count, outline.targets),
        intercept=outline.intercept,
        flat=outline.flat,
        polynomial=polynomial,
        degree=fields.count("degree"),
        implicit_ridge=fields.value("implicit_ridge", Finite),
        centres=centres,
    )
