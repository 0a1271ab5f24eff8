"""Write and read the embedding that an automatic estimator puts in front of its inner model."""

import numpy as np

from trueridge._io.model_file import values
from trueridge._io.model_file.calibration import read_slopes
from trueridge._io.model_file.exact import read_classes
from trueridge._io.model_file.fields import Fields, Record
from trueridge._learn.warped import Embedding
from trueridge._models.base import FittedModel
from trueridge._models.embedded import EmbeddedModel


def embedded_record(model: EmbeddedModel) -> Record:
    """The inner model is written with its own estimator."""
    return {
        "embedding": dict(vars(model.embedding)),
        "importances": model.importances,
        "classes": values.value_record(model.classes, "classes_"),
        "slopes": model.slopes,
    }


def read_embedded(fields: Fields, inner: FittedModel, d: int, *, labels: bool) -> EmbeddedModel:
    """Read a model of d encoded features."""
    embedding = fields.section("embedding")
    knots = embedding.numbers("knots", d, None)
    if not knots.size or np.any(np.diff(knots) < 0):
        raise embedding.error("knots", "in increasing order")
    metric = embedding.numbers("metric", d, d) if "metric" in embedding else None
    return EmbeddedModel(
        Embedding(knots, embedding.numbers("heights", 2, *knots.shape), metric),
        inner,
        fields.non_negative("importances", fields.count("features")),
        read_classes(fields, inner.flat, inner.targets) if labels else None,
        read_slopes(fields) if labels else None,
    )
