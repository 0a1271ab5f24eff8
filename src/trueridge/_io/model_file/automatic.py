"""Write and read what an automatic estimator puts around the models of its members."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from trueridge._io.model_file import values
from trueridge._io.model_file.calibration import read_slopes
from trueridge._io.model_file.exact import read_classes
from trueridge._io.model_file.fields import Fields, Record
from trueridge._learn.warped import Embedding
from trueridge._models.automatic import AutomaticModel, ByTarget
from trueridge._models.embedded import EmbeddedModel
from trueridge._models.local import LocalModel
from trueridge._models.maps import KnownRows, LogScale, TimeTrend


def automatic_record(model: AutomaticModel | ByTarget, estimators: Iterator[Record]) -> Record:
    """`estimators` has the record of each member's estimator, in their order."""
    if isinstance(model, ByTarget):
        parts = [automatic_record(part, estimators) for part in model.parts]
        return {"parts": parts, "owners": model.owners.astype(np.int64)}
    first, *others = (_member_record(member, next(estimators)) for member in model.members)
    maps = {"forecast": model.forecast, "scale": model.scale, "known": model.known}
    return {
        **first,
        "second": others[0] if others else None,
        "importances": model.importances,
        "classes": values.value_record(model.classes, "classes_"),
        "slopes": model.slopes,
        "floors": model.floors,
        "background": model.background,
        "span": model.span,
        "offsets": model.offsets,
        **{name: each and dict(vars(each)) for name, each in maps.items()},
    }


class AutomaticReader:
    """Reads a model of d encoded features, and collects the estimators of its members."""

    def __init__(
        self, d: int, columns: int, read_estimator: Callable[[Fields], Any], *, labels: bool
    ) -> None:
        self.estimators: list[Any] = []
        self._d = d
        self._columns = columns
        self._read_estimator = read_estimator
        self._labels = labels

    def read(self, fields: Fields) -> AutomaticModel | ByTarget:
        if "parts" not in fields or self._labels:
            return self._part(fields)
        parts = tuple(map(self._part, fields.sections("parts")))
        owners = fields.indices("owners", None, len(parts))
        sizes = [0 if part.flat else part.targets for part in parts]
        if np.bincount(owners, minlength=len(parts)).tolist() != sizes:
            raise fields.error("owners", "the part of each target")
        return ByTarget(parts, owners)

    def _part(self, fields: Fields) -> AutomaticModel:
        first = self._member(fields)
        t = first.targets
        members = [first]
        if self._labels and "second" in fields:
            members.append(self._member(fields.section("second")))
            if members[1].targets != t:
                raise fields.error("second", f"a model of {t} targets")
        background = fields.numbers("background", None, self._d) if "background" in fields else None
        if background is not None and not len(background):
            raise fields.error("background", "at least one row")
        floors = fields.array("floors", (t,), np.float64) if "floors" in fields else None
        if floors is not None and not np.isin(floors, [0, -np.inf]).all():
            raise fields.error("floors", "0 or minus infinity")
        return AutomaticModel(
            tuple(members),
            fields.non_negative("importances", self._columns),
            read_classes(fields, first.flat, t) if self._labels else None,
            read_slopes(fields) if self._labels else None,
            _read_forecast(fields.section("forecast"), self._d, t)
            if "forecast" in fields
            else None,
            _read_scale(fields.section("scale"), t) if "scale" in fields else None,
            floors,
            _read_known(fields.section("known"), t) if "known" in fields else None,
            background,
            fields.numbers("span", 2, self._d) if "span" in fields else None,
            fields.numbers("offsets", t) if "offsets" in fields else None,
        )

    def _member(self, fields: Fields) -> EmbeddedModel:
        estimator = self._read_estimator(fields.section("model"))
        inner = estimator._fitted
        width = 2 * self._d * (len(inner.stages) if isinstance(inner, LocalModel) else 1)
        if estimator.n_features_in_ != width:
            raise fields.error("model", f"an estimator of {width} features")
        self.estimators.append(estimator)
        if isinstance(inner, LocalModel):
            return EmbeddedModel(inner.embedding, inner)
        return EmbeddedModel(read_embedding(fields.section("embedding"), self._d), inner)


def _member_record(member: EmbeddedModel, estimator: Record) -> Record:
    """A local model holds its own embeddings."""
    own = isinstance(member.embedding, Embedding) and embedding_record(member.embedding)
    return {"model": estimator, "embedding": own or None}


def _read_forecast(fields: Fields, d: int, targets: int) -> TimeTrend:
    feature = fields.count("feature")
    end, latest, reach = (fields.value(name, float) for name in ("end", "latest", "reach"))
    if feature >= d or not reach > 0:
        raise fields.error("feature", f"under {d}, and reach positive")
    slopes = (fields.numbers(name, targets) for name in ("slopes", "later_slopes"))
    scores = fields.non_negative("scores", targets, None)
    return TimeTrend(feature, next(slopes), next(slopes), end, latest, reach, scores)


def _read_scale(fields: Fields, targets: int) -> LogScale:
    names = "offset", "factor", "typical", "tolerance"
    ceiling = fields.array("ceiling", (targets,), np.float64)
    if not np.all(ceiling >= 0):
        raise fields.error("ceiling", "0 or more")
    offset, factor, typical, tolerance = (fields.non_negative(name, targets) for name in names)
    scale = LogScale(offset, factor, typical, tolerance, ceiling)
    if not np.all(scale.factor * (scale.typical + scale.offset) > 0):
        raise fields.error("factor", "positive")
    return scale


def _read_known(fields: Fields, targets: int) -> KnownRows:
    keys = fields.array("keys", (None,), np.int64)
    prior, reach = (fields.value(name, float) for name in ("prior", "reach"))
    if not (len(keys) and np.all(keys[1:] > keys[:-1]) and prior > 0):
        raise fields.error("keys", "in increasing order, and prior positive")
    counts = fields.non_negative("counts", len(keys))
    return KnownRows(keys, counts, fields.numbers("means", len(keys), targets), prior, reach)


def embedding_record(embedding: Embedding) -> Record:
    return {"knots": embedding.knots, "heights": embedding.heights, "metric": embedding.metric}


def read_embedding(fields: Fields, d: int) -> Embedding:
    knots = fields.numbers("knots", d, None)
    if not knots.size or np.any(np.diff(knots) < 0):
        raise fields.error("knots", "in increasing order")
    metric = fields.numbers("metric", d, d) if "metric" in fields else None
    return Embedding(knots, fields.numbers("heights", 2, *knots.shape), metric)
