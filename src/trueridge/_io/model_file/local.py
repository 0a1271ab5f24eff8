"""Write and read a local model. Its rows are stored once, and embedded again when it is used."""

import numpy as np

from trueridge._arrays import Array
from trueridge._io.model_file import values
from trueridge._io.model_file.automatic import embedding_record, read_embedding
from trueridge._io.model_file.calibration import intervals_record, read_intervals
from trueridge._io.model_file.exact import read_classes
from trueridge._io.model_file.fields import Fields, Record
from trueridge._learn.warped import Learnt
from trueridge._local.stage import FittedTree, LocalStage
from trueridge._local.trees import RandomTree
from trueridge._models.local import LocalModel
from trueridge._proof.cells import MOST_STAGES, MOST_TREES
from trueridge._uncertainty.intervals import Intervals


def local_record(model: LocalModel) -> Record:
    first = model.stages[0]
    return {
        "flat": model.flat,
        "rows": model.n_rows,
        "cell_size": model.cell_size,
        "X": first.X,
        "weights": first.weights,
        "amplitude": model.amplitude,
        "tolerance": model.tolerance,
        "classes": values.value_record(model.classes, "classes_"),
        "intervals": model.intervals and intervals_record(model.intervals),
        "stages": [_stage_record(stage) for stage in model.stages],
    }


def read_local(fields: Fields) -> LocalModel:
    flat = fields.value("flat", bool)
    amplitude = fields.non_negative("amplitude", 1 if flat else None)
    targets = len(amplitude)
    X = fields.numbers("X", None, None)
    weights = fields.numbers("weights", len(X))
    if not (targets and X.size and np.all(weights > 0)):
        raise fields.error("weights", "positive, for at least one row, feature and target")
    stages = [_read_stage(x, X, weights, targets) for x in fields.sections("stages", MOST_STAGES)]
    intervals = None
    if "intervals" in fields:
        kernel = stages[0].learnt.kernel
        intervals = read_intervals(fields.section("intervals"), kernel, 2 * X.shape[1], targets)
    if not isinstance(intervals, Intervals | None):
        raise fields.error("intervals", "of version 3")
    return LocalModel(
        tuple(stages),
        fields.non_negative("tolerance", targets),
        flat,
        amplitude,
        fields.count("rows", 1),
        fields.count("cell_size", 1),
        read_classes(fields, flat, targets) if "classes" in fields else None,
        intervals,
    )


def _stage_record(stage: LocalStage) -> Record:
    learnt = stage.learnt
    return {
        "embedding": embedding_record(learnt.embedding),
        "weight": learnt.weight,
        "alpha": learnt.alpha,
        "y": stage.y,
        "trees": [vars(each) | {"tree": dict(vars(each.tree))} for each in stage.trees],
    }


def _read_stage(fields: Fields, X: Array, weights: Array, targets: int) -> LocalStage:
    n, d = X.shape
    weight = fields.value("weight", float)
    alpha = fields.value("alpha", float)
    if not (0 < weight < 1 and 0 < alpha < np.inf):
        raise fields.error("weight", "between 0 and 1, and alpha positive")
    learnt = Learnt(read_embedding(fields.section("embedding"), d), weight, alpha)
    trees = (_read_tree(each, n, d, targets) for each in fields.sections("trees", MOST_TREES))
    return LocalStage(learnt, X, weights, fields.numbers("y", n, targets), tuple(trees))


def _read_tree(fields: Fields, n: int, d: int, targets: int) -> FittedTree:
    splits = fields.section("tree")
    thresholds = splits.numbers("thresholds", None)
    directions = splits.numbers("directions", len(thresholds), 2 * d)
    starts = splits.indices("starts", len(thresholds) + 2, n + 1)
    if starts[0] or starts[-1] != n or np.any(np.diff(starts) <= 0):
        raise splits.error("starts", "rising from 0 to the number of rows")
    tree = RandomTree(directions, thresholds, splits.indices("order", n, n), starts)
    return FittedTree(
        tree,
        fields.numbers("coefficients", n, targets),
        fields.numbers("intercepts", tree.cells, targets),
        fields.non_negative("bounds", tree.cells, targets),
    )
