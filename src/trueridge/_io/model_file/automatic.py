"""Write and read the embedding that an automatic estimator puts in front of its inner model."""

import numpy as np

from trueridge._io.model_file import values
from trueridge._io.model_file.calibration import read_slopes
from trueridge._io.model_file.exact import read_classes
from trueridge._io.model_file.fields import Fields, Record
from trueridge._learn.warped import Embedding
from trueridge._models.base import FittedModel
from trueridge._models.embedded import EmbeddedModel
from trueridge._models.local import LocalModel


def embedded_record(model: EmbeddedModel) -> Record:
    """The inner model is written with its own estimator. A local one holds its embeddings."""
    embedding = model.embedding
    return {
        "embedding": embedding_record(embedding) if isinstance(embedding, Embedding) else None,
        "importances": model.importances,
        "classes": values.value_record(model.classes, "classes_"),
        "slopes": model.slopes,
    }


def read_embedded(fields: Fields, inner: FittedModel, d: int, *, labels: bool) -> EmbeddedModel:
    """Read a model of d encoded features."""
    local = isinstance(inner, LocalModel) and inner.embedding
    return EmbeddedModel(
        local or read_embedding(fields.section("embedding"), d),
        inner,
        fields.non_negative("importances", fields.count("features")),
        read_classes(fields, inner.flat, inner.targets) if labels else None,
        read_slopes(fields) if labels else None,
    )


def embedding_record(embedding: Embedding) -> Record:
    return {"knots": embedding.knots, "heights": embedding.heights, "metric": embedding.metric}


def read_embedding(fields: Fields, d: int) -> Embedding:
    knots = fields.numbers("knots", d, None)
    if not knots.size or np.any(np.diff(knots) < 0):
        raise fields.error("knots", "in increasing order")
    metric = fields.numbers("metric", d, d) if "metric" in fields else None
    return Embedding(knots, fields.numbers("heights", 2, *knots.shape), metric)
