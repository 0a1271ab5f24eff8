"""Gaussian averages of a function of which only the values are known.

The line is cut into panels, and a panel is halved until a polynomial of low degree matches the
function on it. That closes in on kinks and jumps, wherever they are. The nodes include each
panel's ends, so a kink cannot hide between an end and the first node. A deep layer
stretches the nodes apart, so a panel is also compared with the function on a fine, even grid.
"""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from numpy.polynomial import chebyshev

from trueridge._arrays import UNIT, Array, spans
from trueridge.kernels._expansions import Expansion

FINEST = 0.01
"""The width of the narrowest feature that is looked for, in the function's own argument."""

_STEP = 0.8 * FINEST
_MOST_STEPS = 2**16
"""The most points of the fine grid in one panel. It keeps that step up to a scale of 2,000."""

_REACH = 40.0
_WIDTH = 0.25
"""Narrow enough for a panel's nodes to resolve the Hermite polynomial of degree 1,000."""
_MOST_PANELS = 20_000
_HALVINGS = 56

_ORDER = 32
_NODES = chebyshev.chebpts2(_ORDER + 1)
_TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(_NODES, _ORDER)).T
_WEIGHTS = _TO_CHEBYSHEV @ [0 if k % 2 else 2 / (1 - k * k) for k in range(_ORDER + 1)]
_SLOPES = chebyshev.chebval(_NODES, chebyshev.chebder(np.eye(_ORDER + 1)))


@dataclass(frozen=True)
class Samples:
    """A function on the Clenshaw–Curtis nodes of its panels, one panel a row."""

    nodes: Array
    radii: Array
    values: Array
    error: float
    """An estimate of the error of the function's product with any hₖ."""
    resolution: float

    def norm(self, power: int) -> float:
        """Return (E |f(ξ)|^power)^(1/power)."""
        damped = np.abs(self.values) * np.exp(-(self.nodes**2) / (2 * power))
        scale = damped.max() or 1.0
        return float(scale * self._integrals((damped / scale) ** power).sum() ** (1 / power))

    def expansion(self, degree: int) -> Expansion:
        """Return the Hermite expansion, with estimates for its errors."""
        # Each factor takes the root of the density, so that neither can overflow.
        root = np.exp(-(self.nodes**2) / 4)
        damped = self.values * root
        previous = 0 * root
        current = root
        series = []
        for k in range(degree + 1):
            series.append(Decimal(self._integrals(damped * current).sum()))
            previous, current = current, (self.nodes * current - k**0.5 * previous) / (k + 1) ** 0.5

        norm = self.norm(2)
        if not norm:
            return Expansion(np.array(series), Decimal(0), Decimal(0), resolution=self.resolution)
        shapes = (self.values - self.values[:, :1]) @ _TO_CHEBYSHEV / norm
        coarse, fine = (
            self._integrals((shapes[:, :terms] @ _SLOPES[:terms] * root / self.radii[:, None]) ** 2)
            for terms in (_ORDER // 2, 3 * _ORDER // 4)
        )
        jumps = fine[self.radii < 1e-6].sum() > 1e-3 * fine.sum()
        energy = Decimal(norm) ** 2
        return Expansion(
            np.array(series),
            energy,
            energy * Decimal(np.inf if jumps else fine.sum()),
            error=self.error / norm + 16 * UNIT,
            slope_error=float(2 * np.abs(fine - coarse).sum() + 64 * UNIT * fine.sum()),
            resolution=self.resolution,
        )

    def _integrals(self, integrand: Array) -> Array:
        return np.asarray(integrand @ _WEIGHTS * self.radii / np.sqrt(2 * np.pi))


def sample(function: Callable[[Array], Array], scale: float = 1.0) -> Samples:
    """Sample function(scale·x) finely enough to average it to nearly double precision."""
    centres = np.arange(-_REACH + _WIDTH / 2, _REACH, _WIDTH)
    radius = _WIDTH / 2
    size = 0.0
    error = 0.0
    settled = []
    for halvings in range(_HALVINGS + 1):
        nodes = centres[:, None] + radius * _NODES
        values = _finite(function, scale * nodes)
        envelope = np.exp(-(nodes**2) / 4)  # |hₖ|φ is under half of this, for every k
        if not halvings:
            _check_growth(np.abs(values) * np.sqrt(envelope))
        size = max(size, (np.abs(values) * envelope).max())
        series = (values - values[:, :1]) @ _TO_CHEBYSHEV
        areas = 2 * radius * envelope.max(axis=1)
        errors = np.abs(series[:, _ORDER // 2 :]).max(axis=1) * areas
        # The widest gap between a panel's nodes is a tenth of its radius.
        if scale * radius / 10 > _STEP:
            steps = min(int(2 * radius * scale / _STEP) + 1, _MOST_STEPS)
            grid = (2 * np.arange(steps) + 1) / steps - 1
            basis = chebyshev.chebvander(grid, _ORDER // 2 - 1)
            (smooth,) = np.nonzero(errors <= UNIT * size)
            for part in spans(len(smooth), _MOST_STEPS // steps):
                some = smooth[part]
                found = _finite(function, scale * (centres[some, None] + radius * grid))
                misfit = found - values[some, :1] - series[some, : _ORDER // 2] @ basis.T
                errors[some] = np.maximum(errors[some], np.abs(misfit).mean(axis=1) * areas[some])
        done = errors <= UNIT * size
        if halvings == _HALVINGS or np.count_nonzero(~done) > _MOST_PANELS:
            done[:] = True
        settled.append((nodes[done], np.full(np.count_nonzero(done), radius), values[done]))
        error += errors[done].sum()
        if done.all():
            break
        radius /= 2
        centres = np.concatenate([centres[~done] - radius, centres[~done] + radius])
    if error > 1e-11 * size:
        raise ValueError(
            "The activation cannot be integrated to 1e-10: it has a pole, oscillates too fast or "
            "is noisy. Give a piecewise smooth function that computes in double precision."
        )
    nodes, radii, values = map(np.concatenate, zip(*settled, strict=True))
    resolution = FINEST * max(1.0, scale * _WIDTH / (_STEP * _MOST_STEPS))
    return Samples(nodes, radii, values, float(error), resolution)


def _finite(function: Callable[[Array], Array], points: Array) -> Array:
    with np.errstate(all="ignore"):
        values = function(points.flatten()).reshape(points.shape)
    if not (finite := np.isfinite(values)).all():
        nearest = np.abs(points[~finite]).argmin()
        raise ValueError(
            f"The activation is not finite: it gives {values[~finite][nearest]} at "
            f"x = {points[~finite][nearest]:.6g}. It must be finite everywhere, and must not grow "
            "so fast that it overflows."
        )
    return values


def _check_growth(damped: Array) -> None:
    """Refuse a function unless the fourth root of σ⁴φ has died away on the outermost panels."""
    if damped[[0, -1]].max() > 1e-5 * damped.max():
        raise ValueError(
            "The activation grows too fast: its fourth moment under a normal input is infinite, "
            "or out of reach. Use one that grows no faster than a polynomial."
        )
