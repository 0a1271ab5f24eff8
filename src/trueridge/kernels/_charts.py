"""Maps from angles to points in space, between which a distance kernel is then taken.

A point is computed with an absolute error, so a short distance has no relative accuracy. The
counts below are in unit roundoffs. They assume that NumPy's sine and cosine are within 3 units in
the last place, which for values up to 1 is 3 unit roundoffs.
"""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import UNIT, Array

CHART_ERROR = 13 * UNIT
"""Bounds the root mean square error of the coordinates of a point on a sphere or on one circle."""


@dataclass(frozen=True)
class Sphere:
    """Takes longitude and latitude in degrees to the unit sphere.

    The two angles move the point by 7.4 + 3.7, their sines and cosines by 2·3√2, and the products
    by 1. That is under 13√3.
    """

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

    def points(self, X: Array) -> Array:
        angles = _angles(X, 360.0)
        (cos_lon, cos_lat), (sin_lon, sin_lat) = np.cos(angles).T, np.sin(angles).T
        return np.column_stack([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat])


@dataclass(frozen=True)
class Circles:
    """Takes each column to a circle of radius √½, on which a squared chord is 2·sin²(πΔ/period).

    All the cosines come first. Relative to the radius, the angle moves a point by 7.4, its sine
    and cosine by 3√2, and the scaling by 2. That is under 13√2.
    """

    period: float | tuple[float, ...]

    def check(self, X: Array, name: str) -> None:
        if isinstance(self.period, tuple) and len(self.period) != X.shape[1]:
            raise ValueError(
                f"period has {len(self.period)} values, but {name} has {X.shape[1]} features. "
                "Give one number, or one for each feature."
            )

    def points(self, X: Array) -> Array:
        angles = _angles(X, np.array(self.period))
        return np.hstack([np.cos(angles), np.sin(angles)]) * np.sqrt(0.5)


def reduced(X: Array, period: float | Array) -> Array:
    """Take whole periods off each value, without any rounding, to leave at most half a period.

    So a large offset, such as that of a Unix time, costs nothing. A remainder is always exact, and
    so is the difference of two numbers within a factor of 2 of each other.
    """
    rest = np.fmod(X, period)
    return np.where(2 * np.abs(rest) > period, rest - np.copysign(period, rest), rest)


def _angles(X: Array, period: float | Array) -> Array:
    """Return radians from -π to π. Two roundings and the error of 2π move one by under 7.4."""
    return np.asarray(reduced(X, period) / period * (2 * np.pi))
