"""Finds a trend in time, and measures a kernel's errors on rows that are later than its fit."""

from dataclasses import dataclass, replace

import numpy as np

from trueridge._arrays import Array
from trueridge._encoding.effects import unexplained
from trueridge._estimators.automatic.examples import Examples
from trueridge._held_out.predictions import ROUGH
from trueridge._learn.warped import Learnt
from trueridge._models.maps import TimeTrend
from trueridge._products.cpu import Cpu
from trueridge._proof.problem import Problem
from trueridge._solve.fit import fit
from trueridge._solve.settings import Settings

ORIGINS = 0.5, 0.625, 0.75, 0.875
"""Trial fits end at these quantiles of the times."""

PAST_ROWS = 5000
LATER_ROWS = 600
"""A trial fits and predicts at most so many."""

DAMPINGS = 1.0, 0.75, 0.5, 0.25, 0.0
"""The fractions of its slope that the trend may keep after the data."""

OTHERS_PENALTY = 0.3
"""The ridge on the other features, where they compete with time to explain a trend."""

RECENT = 0.1
"""The kernel takes this last fraction of the times for one, so that no odd last day lasts on."""

SAFETY = 1.5
"""Errors in one period are much alike, so a few periods show less than their whole range.

With this factor, 90% intervals hold about 90% of the next values of a random walk.
"""


def line_of(examples: Examples) -> TimeTrend:
    """Return the trend that remains once the other features have had their linear say."""
    assert examples.time is not None
    y = examples.targets.y
    weights = examples.targets.weights
    t = examples.X[:, [examples.time]]
    # Time is not penalised, so it takes over from any feature that merely follows it.
    left = (
        unexplained(np.delete(examples.X, examples.time, axis=1), t, weights, OTHERS_PENALTY)[:, 0]
        * weights
    )
    spread = left @ (t[:, 0] - np.average(t[:, 0], weights=weights))
    slopes = left @ (y - y[0]) / spread if spread > 0 else np.zeros(y.shape[1])
    end = float(t[weights > 0].max())
    return TimeTrend(examples.time, slopes, slopes, end, end, 1.0, np.empty((len(slopes), 0)))


def for_the_kernel(examples: Examples, line: TimeTrend) -> Examples:
    """Take the trend off the targets, and merge the most recent times."""
    X = examples.X.copy()
    times = X[:, line.feature]
    times.clip(
        max=np.quantile(np.unique(times[examples.targets.weights > 0]), 1 - RECENT), out=times
    )
    return replace(examples.with_targets(examples.targets.y - line.line(examples.X)), X=X)


@dataclass(frozen=True, eq=False)
class LaterErrors:
    """Predictions for training rows, each from only the rows before some origin."""

    rows: Array
    horizons: Array
    level: Array
    """What is predicted if the trend stops at the origin."""
    rise: Array
    """What the whole trend adds to that."""

    @staticmethod
    def of(
        examples: Examples, learnt: Learnt, settings: Settings, cpu: Cpu
    ) -> "LaterErrors | None":
        """Return None if there are too few times to try."""
        (rows,) = np.nonzero(examples.targets.weights)
        rows = np.random.default_rng(settings.seed).permutation(rows)
        times = examples.X[:, examples.time][rows]
        parts = []
        for origin in np.unique(np.quantile(np.unique(times), ORIGINS, method="lower")):
            past = examples.take(np.sort(rows[times <= origin][:PAST_ROWS]))
            later = rows[times > origin][:LATER_ROWS]
            if len(past.X) < 5 or not len(later):
                continue
            line = replace(line_of(past), end=origin)
            past = for_the_kernel(past, line)
            y = past.targets.y
            alpha = np.full(y.shape[1], learnt.alpha)
            problem = Problem(y, past.targets.weights, alpha, past.targets.trend)
            rough = Settings(tol=ROUGH, seed=settings.seed)
            model = fit(learnt.kernel, learnt.embedding(past.X), problem, rough, cpu).model
            X = examples.X[later]
            level = model.predict(learnt.embedding(X.clip(past.X.min(0), past.X.max(0))), cpu)
            parts.append((later, X[:, line.feature] - origin, level, line.line(X)))
        return LaterErrors(*map(np.concatenate, zip(*parts, strict=True))) if parts else None

    def damping(self, y: Array) -> Array:
        """Return the best for each target."""
        errors = [np.abs(y[self.rows] - self.level - each * self.rise).sum(0) for each in DAMPINGS]
        return np.take(DAMPINGS, np.argmin(errors, axis=0))

    def predictions(self, y: Array) -> Array:
        return np.asarray(self.level + self.damping(y) * self.rise)

    def calibrated(self, line: TimeTrend, y: Array, local_scales: Array) -> TimeTrend:
        """Choose the damping, and how soon errors grow. They must do so within the times seen."""
        errors = np.abs(y[self.rows] - self.predictions(y))
        sizes = np.divide(errors, local_scales, out=np.zeros(errors.shape), where=local_scales > 0)
        horizons = self.horizons[:, None]

        def misfit(forecast: TimeTrend) -> float:
            """The likelihood of Laplace's distribution, with its scale maximised out."""
            growth = forecast.growth(horizons)
            return float(np.mean(sizes / growth) * np.exp(np.log(growth).mean()))

        reaches = horizons.max() * 2.0 ** np.arange(0, -5, -1)
        best = min((replace(line, reach=float(reach)) for reach in reaches), key=misfit)
        scores = SAFETY * np.sort((sizes / best.growth(horizons)).T)
        return replace(best, later_slopes=self.damping(y) * line.slopes, scores=scores)
