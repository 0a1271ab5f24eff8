"""Maps from angles to points in space, between which a distance kernel is then taken.

A point is computed with an absolute error, so a short distance has no relative accuracy. The
counts below are in unit roundoffs. They assume that NumPy's sine and cosine are within 3 units in
the last place, which for values up to 1 is 3 unit roundoffs.
"""

from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from typing import TypeAlias

import numpy as np

from trueridge._arrays import UNIT, Array, spans

CHART_ERROR = 13 * UNIT
"""Bounds the root mean square error of the coordinates of a point on the sphere or on a circle."""

PAIRED_ERROR = 2.0**-96
"""Likewise for `paired_points`, and for the difference of two of those in double-double."""

_PI = Decimal("3.14159265358979323846264338327950288420")
_decimals = np.frompyfunc(Decimal.from_float, 1, 1)


@dataclass(frozen=True)
class Sphere:
    """Takes longitude and latitude in degrees to the unit sphere.

    The two angles move the point by 7.4 + 3.7, their sines and cosines by 2·3√2, and the products
    by 1. That is under 13√3.
    """

    period = 360.0

    def width(self, columns: int) -> int:
        return 3

    def check(self, X: Array, name: str) -> None:
        if X.shape[1] != 2:
            raise ValueError(
                f"A kernel on the sphere takes 2 columns, longitude and then latitude, but is "
                f"given {X.shape[1]} of {name}. Choose them with .on([longitude, latitude])."
            )
        if abs(latitude := X[row := np.abs(X[:, 1]).argmax(), 1]) > 90:
            raise ValueError(
                f"Row {row} of {name} has a latitude of {latitude:g}, outside -90 to 90. A kernel "
                "on the sphere takes longitude and then latitude, in degrees."
            )

    def place(self, cos: Array, sin: Array) -> Array:
        return np.column_stack([cos[:, 1] * cos[:, 0], cos[:, 1] * sin[:, 0], sin[:, 1]])


@dataclass(frozen=True)
class Circles:
    """Takes each column to a circle of radius √½, on which a squared chord is 2·sin²(πΔ/period).

    All the cosines come first. Relative to the radius, the angle moves a point by 7.4, its sine
    and cosine by 3√2, and the scaling by 2. That is under 13√2.
    """

    period: float | tuple[float, ...]

    def width(self, columns: int) -> int:
        return 2 * columns

    def check(self, X: Array, name: str) -> None:
        if isinstance(self.period, tuple) and len(self.period) != X.shape[1]:
            raise ValueError(
                f"period has {len(self.period)} values, but {name} has {X.shape[1]} features. "
                "Give one number, or one for each feature."
            )

    def place(self, cos: Array, sin: Array) -> Array:
        half = Decimal("0.5") if cos.dtype == object else 0.5
        return np.asarray(np.hstack([cos, sin]) * np.sqrt(np.array([half])))


Chart: TypeAlias = Sphere | Circles


def angles(chart: Chart, X: Array) -> Array:
    """Return radians from -π to π. Two roundings and the error of 2π move one by under 7.4."""
    period = np.array(chart.period)
    return np.asarray(_reduced(X, period) / period * (2 * np.pi))


def points(chart: Chart, X: Array) -> Array:
    """Return the points of the rows, to within `CHART_ERROR`."""
    radians = angles(chart, X)
    return chart.place(np.cos(radians), np.sin(radians))


def paired_points(chart: Chart, X: Array) -> tuple[Array, Array]:
    """Return the points as high parts and low parts, from Taylor's series in 38 decimal digits.

    The terms after the 47th power are under 1e-37, and two doubles keep 106 bits.
    """
    period = np.array(chart.period, ndmin=1)
    high, low = np.empty((2, len(X), chart.width(X.shape[1])))
    with localcontext(Context(prec=38)):
        for rows in spans(len(X), 2048 // X.shape[1] + 1):
            radians = _decimals(_reduced(X[rows], period)) / _decimals(period) * (2 * _PI)
            square = radians * radians
            cos = Decimal(1)
            sin = Decimal(1)
            for k in range(46, 0, -2):
                cos = 1 - square * cos / (k * (k - 1))
                sin = 1 - square * sin / (k * (k + 1))
            exact = chart.place(np.asarray(cos), sin * radians)
            high[rows] = exact
            low[rows] = exact - _decimals(high[rows])
    return high, low


def _reduced(X: Array, period: Array) -> Array:
    """Take whole periods off each value, without any rounding, to leave at most half a period.

    So a large offset, such as that of a Unix time, costs nothing. A remainder is always exact, and
    so is the difference of two numbers within a factor of 2 of each other.
    """
    rest = np.fmod(X, period)
    return np.where(2 * np.abs(rest) > period, rest - np.copysign(period, rest), rest)
