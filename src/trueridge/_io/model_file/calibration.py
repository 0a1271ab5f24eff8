"""Write and read what gives intervals and probabilities. An older file holds none."""

import numpy as np

from trueridge._arrays import Array
from trueridge._io.model_file.fields import Fields, Record, matrix_record
from trueridge._uncertainty.calibration import OutdatedIntervals
from trueridge._uncertainty.intervals import Intervals, Landmarks, LocalScale
from trueridge._uncertainty.probabilities import KNOTS
from trueridge.kernels._base import Kernel
from trueridge.kernels._custom import Precomputed

_HOW_CALIBRATED = ("most_inverted", "learnt_columns", "seed")


def intervals_record(intervals: Intervals | OutdatedIntervals) -> Record:
    if isinstance(intervals, OutdatedIntervals):
        how = {name: getattr(intervals, name) for name in _HOW_CALIBRATED}
        return intervals_record(intervals.stored) | {"outdated": how}
    landmarks = intervals.landmarks
    return {
        **vars(landmarks),
        "centres": matrix_record(landmarks.centres),
        "noise": np.asarray(landmarks.noise),
        "scales": {
            str(target): {name: np.asarray(value) for name, value in vars(scale).items()}
            for target, scale in enumerate(intervals.scales)
        },
    }


def read_intervals(
    fields: Fields, kernel: Kernel, d: int, targets: int
) -> Intervals | OutdatedIntervals:
    """Read the intervals of a model with this kernel, d features and so many targets."""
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

    each = fields.section("scales")
    scales = tuple(_read_scale(each.section(str(t)), len(eigenvalues)) for t in range(targets))
    if len({len(scale.scores) for scale in scales}) > 1:
        raise fields.error("scales", "with as many scores for each target")
    intervals = Intervals(landmarks, scales)
    if "outdated" not in fields:
        return intervals
    return OutdatedIntervals(intervals, *map(fields.section("outdated").count, _HOW_CALIBRATED))


def read_slopes(fitted: Fields) -> Array | None:
    return _positive(fitted, "slopes", len(KNOTS) - 1) if "slopes" in fitted else None


def _read_scale(fields: Fields, features: int) -> LocalScale:
    knots = _increasing(fields, "knots", None)
    limits = _increasing(fields, "limits", 2)
    coefficients = fields.numbers("coefficients", features + len(knots))
    fields.non_negative("scores", None)
    scores = _increasing(fields, "scores", None)
    power, densest, sparsest = (float(fields.numbers(x)) for x in ("power", "densest", "sparsest"))
    return LocalScale(power, densest, sparsest, knots, coefficients, limits, scores)


def _positive(fields: Fields, name: str, *shape: int | None) -> Array:
    if np.any((values := fields.numbers(name, *shape)) <= 0):
        raise fields.error(name, "positive")
    return values


def _increasing(fields: Fields, name: str, length: int | None) -> Array:
    values = fields.numbers(name, length)
    if not len(values) or np.any(values[1:] < values[:-1]):
        raise fields.error(name, "in increasing order")
    return values
