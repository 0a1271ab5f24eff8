"""Write and read what gives intervals and probabilities. An older file holds none."""

from typing import Any

import numpy as np

from trueridge._arrays import Array
from trueridge._io.model_file.fields import Fields, Record, matrix_record
from trueridge._uncertainty.intervals import Intervals, Landmarks, Scale
from trueridge._uncertainty.probabilities import KNOTS
from trueridge.kernels._custom import Precomputed


def intervals_record(intervals: Intervals | None) -> Record | None:
    if intervals is None:
        return None
    landmarks = intervals.landmarks
    return {
        **vars(landmarks),
        "centres": matrix_record(landmarks.centres),
        "noise": np.asarray(landmarks.noise),
        "scales": {
            str(target): vars(scale) | {"power": np.asarray(scale.power)}
            for target, scale in enumerate(intervals.scales)
        },
    }


def read_intervals(fitted: Fields, model: Any) -> Intervals | None:
    """`model` is the exact regressor, already restored, whose intervals they are."""
    if "intervals" not in fitted:
        return None
    fields, kernel, d = fitted.section("intervals"), model._model.kernel, model.n_features_in_
    eigenvalues = _positive(fields, "eigenvalues", None)
    eigenvectors = fields.numbers("eigenvectors", None, len(eigenvalues))
    if not (count := len(eigenvectors)):
        raise fields.error("eigenvectors", "of at least 1 row")
    if isinstance(kernel, Precomputed):
        centres = fields.indices("centres", count, d)
    else:
        centres = fields.matrix("centres", count, d).astype(np.float64, copy=False)
        kernel.check(centres)
    landmarks = Landmarks(centres, eigenvalues, eigenvectors, float(_positive(fields, "noise")))

    each, targets = fields.section("scales"), range(len(model._problem.alpha))
    scales = tuple(_read_scale(each.section(str(t)), len(eigenvalues)) for t in targets)
    if len({len(scale.scores) for scale in scales}) > 1:
        raise fields.error("scales", "with as many scores for each target")
    return Intervals(landmarks, scales)


def read_slopes(fitted: Fields) -> Array | None:
    return _positive(fitted, "slopes", len(KNOTS) - 1) if "slopes" in fitted else None


def _read_scale(fields: Fields, features: int) -> Scale:
    knots, limits = _increasing(fields, "knots", None), _increasing(fields, "limits", 2)
    coefficients = fields.numbers("coefficients", features + len(knots))
    fields.non_negative("scores", None)
    scores = _increasing(fields, "scores", None)
    return Scale(float(fields.numbers("power")), knots, coefficients, limits, scores)


def _positive(fields: Fields, name: str, *shape: int | None) -> Array:
    if np.any((values := fields.numbers(name, *shape)) <= 0):
        raise fields.error(name, "positive")
    return values


def _increasing(fields: Fields, name: str, length: int | None) -> Array:
    values = fields.numbers(name, length)
    if not len(values) or np.any(values[1:] < values[:-1]):
        raise fields.error(name, "in increasing order")
    return values
