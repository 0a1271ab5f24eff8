"""The models that the automatic estimators hold. They take a table's encoded features."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from trueridge._arrays import Array, spans
from trueridge._learn.warped import Embedding
from trueridge._models.base import FittedModel
from trueridge._models.embedded import EmbeddedModel
from trueridge._models.maps import KnownRows, LogScale, TimeTrend
from trueridge._products.devices import Machine
from trueridge._proof import maps
from trueridge._proof.certificate import STATUSES, Certificate
from trueridge._proof.rounding import Bounds

SCALE_COVERAGE = 0.5
"""The half width at this coverage is the unit in which errors on later rows are measured."""

LARGEST_WORKING = np.array(1e4)
"""A certificate allows for the rounding of scores and logarithms that add up to this size."""

CONTINUATION = 1.5
"""Beyond a feature's range, an interval holds this multiple of the slope over its last quarter."""


@dataclass(frozen=True, eq=False)
class AutomaticModel(FittedModel):
    """The mean of some certified fits, and the maps that turn it into a prediction.

    A line in time or offsets may be added, which gives the *working values*. Those may then be
    taken from a log scale, cut at 0, and drawn towards the training rows that equal the query.
    """

    members: tuple[EmbeddedModel, ...]
    importances: Array
    """For each column of the table."""
    classes: Array | None = None
    slopes: Array | None = None
    forecast: TimeTrend | None = None
    scale: LogScale | None = None
    floors: Array | None = None
    """For each target, 0 if it was never negative, and otherwise minus infinity."""
    known: KnownRows | None = None
    background: Array | None = None
    span: Array | None = None
    """The least and the greatest value of each feature, if intervals widen beyond them."""
    offsets: Array | None = None
    """What a classifier's `class_weight` adds to each score."""

    @property
    def flat(self) -> bool:  # type: ignore[override]
        return self.members[0].flat

    @property
    def targets(self) -> int:
        return self.members[0].targets

    @property
    def innermost(self) -> FittedModel:
        return self.members[0].inner

    @property
    def has_intervals(self) -> bool:
        return self.members[0].has_intervals

    @property
    def certificate(self) -> Certificate | None:  # type: ignore[override]
        found = [member.certificate for member in self.members if member.certificate]
        if not found:
            return None
        certificate = _worst(found)
        if len(found) > 1 or self.offsets is not None:
            bound = maps.of_mean([each.bound for each in found], [LARGEST_WORKING])
            certificate = replace(certificate, bound=bound, tolerance=found[0].tolerance)
        if (scale := self.scale) is None:
            return certificate
        top = np.log((scale.typical + scale.offset) / scale.factor)
        bound = maps.of_mean([certificate.bound], [LARGEST_WORKING])
        sizes = ", ".join(f"{size:g}" for size in scale.typical[:4])
        return replace(
            certificate,
            bound=maps.of_exponential(bound, top, scale.factor, scale.offset),
            tolerance=scale.tolerance,
            scope=f"wherever they are at most {sizes}, and in proportion to their size beyond",
        )

    def with_inner(self, models: list[FittedModel]) -> "AutomaticModel":
        """Put another model behind each member's embedding."""
        pairs = zip(self.members, models, strict=True)
        return replace(self, members=tuple(replace(old, inner=new) for old, new in pairs))

    def with_rows(
        self, members: list[EmbeddedModel], X: Array, y: Array, counts: Array
    ) -> "AutomaticModel":
        """Take members that have more training rows, and tell the maps of those."""
        embedding = members[0].embedding
        span = self.span
        if span is not None and isinstance(embedding, Embedding):
            span = np.array(
                [np.minimum(span[0], X.min(axis=0)), np.maximum(span[1], X.max(axis=0))]
            )
        forecast = self.forecast
        if forecast:
            forecast = replace(
                forecast, latest=max(forecast.latest, float(X[:, forecast.feature].max()))
            )
        floors = None if self.floors is None else np.where(y.min(axis=0) < 0, -np.inf, self.floors)
        scale = self.scale and replace(self.scale, ceiling=np.maximum(self.scale.ceiling, y.max(0)))
        known = self.known and self.known.with_rows(X, counts, y)
        return replace(
            self,
            members=tuple(members),
            forecast=forecast,
            scale=scale,
            floors=floors,
            known=known,
            span=span,
        )

    def embedding(self, X: Array) -> Array:
        return self.members[0].embedding(X)

    def working(self, X: Array, machine: Machine) -> Array:
        return self._added(self._terms(X, machine))

    def outputs(self, Z: Array, machine: Machine) -> Array:
        return self._drawn(Z, self.means(self.working(Z, machine)))

    def means(self, working: Array) -> Array:
        """Turn working values into predictions in the units of y."""
        return self._cut(self.scale.mean(working) if self.scale else working)

    def deviations(self, X: Array, working: Array, machine: Machine) -> Array:
        """Turn deviations of the working values into the units of y, as a log-normal has them."""
        if self.scale is None:
            return working
        with np.errstate(over="ignore"):
            return self.scale.slope(self.working(X, machine)) * np.sqrt(np.expm1(working**2))

    def output_bounds(self, Z: Array, machine: Machine) -> Array:
        return self._carried(Z, [each.output_bounds(Z, machine) for each in self.members], machine)

    def output_rounding(self, Z: Array, machine: Machine) -> Array:
        bounds = [each.output_rounding(Z, machine) for each in self.members]
        return self._carried(Z, bounds, machine)

    def output_gradients(self, Z: Array, machine: Machine) -> Array:
        total = np.mean([each.output_gradients(Z, machine) for each in self.members], axis=0)
        if self.forecast:
            total[:, self.forecast.feature] += self.forecast.slope(Z)
        if self.scale or self.floors is not None:
            working = self.working(Z, machine)
            slopes = self.scale.slope(working) if self.scale else np.ones(1)
            if self.scale:
                slopes = slopes * (self.scale.mean(working) < self.scale.ceiling)
            total *= (slopes * (self.means(working) > self._cut(working - np.inf)))[:, None]
        return np.asarray(total)

    def output_intervals(
        self, Z: Array, coverage: float, machine: Machine, unknown: Array | None
    ) -> Bounds:
        terms = self._terms(Z, machine)
        working = self._added(terms)
        first = self.members[0]
        half = first.half_widths(Z, terms[0], coverage, machine)
        if self.forecast:
            unit = first.half_widths(Z, terms[0], SCALE_COVERAGE, machine)
            half = np.maximum(half, self.forecast.half_widths(Z, unit, coverage))
        ends = np.array([working - half, working + half])
        ends += self._beyond_the_range(Z, terms[0], machine)
        if unknown is not None and self.background is not None:
            ends += self._unknown_values(Z, unknown, working, coverage, machine)
        lower, upper = self.scale.value(ends) if self.scale else ends
        means = self.means(working)
        lower = np.minimum(lower, means)  # a ceiling may have lowered the mean
        shift = self._drawn(Z, means) - means
        return Bounds(
            self._cut(lower + np.minimum(shift, 0)), self._cut(upper + np.maximum(shift, 0))
        )

    def _terms(self, X: Array, machine: Machine) -> list[Array]:
        terms = [member.outputs(X, machine) for member in self.members]
        if self.forecast:
            terms.append(self.forecast.line(X))
        return terms if self.offsets is None else [*terms, self.offsets]

    def _added(self, terms: list[Array]) -> Array:
        count = len(self.members)
        return np.asarray(sum(terms[:count]) / count + sum(terms[count:]))

    def _cut(self, values: Array) -> Array:
        return values if self.floors is None else np.maximum(values, self.floors)

    def _drawn(self, X: Array, values: Array) -> Array:
        return self.known.mixed(X, values) if self.known else values

    def _carried(self, X: Array, bounds: list[Array], machine: Machine) -> Array:
        """Carry the members' bounds through the maps. A floor or a ceiling adds nothing to one."""
        if (
            len(bounds) == 1
            and self.offsets is None
            and not (self.forecast or self.scale or self.known)
        ):
            return bounds[0]
        terms = self._terms(X, machine)
        working = self._added(terms)
        bound = maps.of_mean(bounds, terms)
        if self.scale:
            # Another batch may round the working value otherwise, though within the same bound.
            bound = maps.of_exponential(
                bound, working + bound, self.scale.factor, self.scale.offset
            )
        means = self.means(working)
        return maps.of_mixture(bound, means, self._drawn(X, means))

    def _beyond_the_range(self, X: Array, fitted: Array, machine: Machine) -> Array:
        """Return how far down and up the ridge fit would go, if it did not stop at the data."""
        shifts = np.zeros((2, *fitted.shape))
        if self.span is None:
            return shifts
        inside = np.clip(X, *self.span)
        excess = X - inside
        if self.forecast and self.forecast.scores.size:  # its own errors cover the later rows
            excess[:, self.forecast.feature].clip(max=0.0, out=excess[:, self.forecast.feature])
        quarters = np.diff(self.span, axis=0)[0] / 4
        for feature in np.flatnonzero(excess.any(axis=0) & (quarters > 0)):
            (rows,) = np.nonzero(excess[:, feature])
            steps = excess[rows, feature] / quarters[feature]
            back = inside[rows]
            back[:, feature] -= np.sign(steps) * quarters[feature]
            rise = fitted[rows] - self.members[0].outputs(back, machine)
            further = CONTINUATION * np.abs(steps)[:, None] * rise
            shifts[:, rows] += np.minimum(further, 0.0), np.maximum(further, 0.0)
        return shifts

    def _unknown_values(
        self, X: Array, unknown: Array, working: Array, coverage: float, machine: Machine
    ) -> Array:
        """Return how far down and up the working values go, with typical values in those places."""
        assert self.background is not None
        shifts = np.zeros((2, *working.shape))
        (rows,) = np.nonzero(unknown.any(axis=1))
        for some in spans(len(rows), machine.resources.chunk // self.background.size + 1):
            own = rows[some]
            filled = np.where(unknown[own, None], self.background, X[own, None])
            values = self.working(filled.reshape(-1, X.shape[1]), machine)
            moves = values.reshape(len(own), len(self.background), -1) - working[own, None]
            low, high = np.quantile(moves, [(1 - coverage) / 2, (1 + coverage) / 2], axis=1)
            shifts[:, own] = np.minimum(low, 0.0), np.maximum(high, 0.0)
        return shifts


@dataclass(frozen=True, eq=False)
class ByTarget(FittedModel):
    """A model for each set of targets that are known on the same rows."""

    parts: tuple[AutomaticModel, ...]
    owners: Array
    """For each target, the number of its part."""

    flat = False

    @property
    def targets(self) -> int:
        return len(self.owners)

    @property
    def importances(self) -> Array:
        return np.asarray(np.mean([self.parts[i].importances for i in self.owners], axis=0))

    @property
    def background(self) -> Array | None:  # type: ignore[override]
        return self.parts[0].background

    @property
    def innermost(self) -> FittedModel:
        return self.parts[0].innermost

    @property
    def has_intervals(self) -> bool:
        return self.parts[0].has_intervals

    @property
    def certificate(self) -> Certificate | None:  # type: ignore[override]
        found = [part.certificate for part in self.parts if part.certificate]
        if not found:
            return None
        scopes = dict.fromkeys(each.scope for each in found if each.scope != "everywhere")
        return replace(
            _worst(found),
            bound=self.joined([each.bound for each in found]),
            tolerance=self.joined([each.tolerance for each in found]),
            scope="; ".join(scopes) or "everywhere",
        )

    @property
    def members(self) -> tuple[EmbeddedModel, ...]:
        """Each part has one."""
        return tuple(part.members[0] for part in self.parts)

    def with_inner(self, models: list[FittedModel]) -> "ByTarget":
        pairs = zip(self.parts, models, strict=True)
        return replace(self, parts=tuple(part.with_inner([model]) for part, model in pairs))

    def joined(self, values: list[Array]) -> Array:
        """Put the parts' last axes together, in the order of the targets."""
        order = np.argsort(np.argsort(self.owners, kind="stable"))
        return np.concatenate(values, axis=-1)[..., order]

    def embedding(self, X: Array) -> Array:
        return np.hstack([part.embedding(X) for part in self.parts])

    def outputs(self, Z: Array, machine: Machine) -> Array:
        return self._each(lambda part: part.outputs(Z, machine))

    def output_bounds(self, Z: Array, machine: Machine) -> Array:
        return self._each(lambda part: part.output_bounds(Z, machine))

    def output_gradients(self, Z: Array, machine: Machine) -> Array:
        return self._each(lambda part: part.output_gradients(Z, machine))

    def output_intervals(
        self, Z: Array, coverage: float, machine: Machine, unknown: Array | None
    ) -> Bounds:
        given = Z, coverage, machine, unknown
        return Bounds(*self._each(lambda part: np.array(part.output_intervals(*given))))

    def _each(self, function: Callable[[AutomaticModel], Array]) -> Array:
        return self.joined(list(map(function, self.parts)))


def _worst(certificates: list[Certificate]) -> Certificate:
    worst = max(certificates, key=lambda each: STATUSES.index(each.status))
    return replace(worst, local=any(each.local for each in certificates))
