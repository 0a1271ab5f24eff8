"""Write and restore what an automatic estimator puts in front of its certified model."""

from typing import Any

import msgspec
import numpy as np

from trueridge._encoding.preprocessing import Preprocessing
from trueridge._estimators.automatic import AutoKernelRidge
from trueridge._io.model_file.calibration import intervals_record, read_intervals, read_slopes
from trueridge._io.model_file.fields import Fields, Record
from trueridge._learn.warped import Embedding


def automatic_record(model: Any) -> Record:
    record = {
        "preprocessing": msgspec.to_builtins(model._preprocessing),
        "embedding": dict(vars(model._embedding)),
        "importances": model.feature_importances_,
    }
    if isinstance(model, AutoKernelRidge):
        return record | {"intervals": intervals_record(model._intervals)}
    return record | {"slopes": model._slopes}


def restore_automatic(model: Any, fields: Fields, final: Any) -> None:
    model._preprocessing = fields.value("preprocessing", Preprocessing)
    model.feature_importances_ = fields.non_negative("importances", model.n_features_in_)
    d, embedding = model._preprocessing.n_features, fields.section("embedding")
    knots = embedding.numbers("knots", d, None)
    if not knots.size or np.any(np.diff(knots) < 0):
        raise embedding.error("knots", "in increasing order")
    metric = embedding.numbers("metric", d, d) if "metric" in embedding else None
    model._embedding = Embedding(knots, embedding.numbers("heights", 2, *knots.shape), metric)
    if type(final) is not model.final_estimator or final.n_features_in_ != 2 * d:
        raise fields.error("model", f"a {model.final_estimator.__name__} on {2 * d} features")
    model.model_ = final
    if isinstance(model, AutoKernelRidge):
        model._intervals = read_intervals(fields, final)
    else:
        model._slopes = read_slopes(fields)
