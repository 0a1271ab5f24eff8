"""Fisher's method of scoring, within bounds and a region of trust.

It is Newton's method with the information in place of the Hessian. It needs several times fewer
evaluations than a method that learns the curvature from gradients, and its first steps are short,
so that it finds the maximum near its start.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.linalg import lapack

from trueridge._arrays import Array
from trueridge._learn.likelihood.family import Space
from trueridge._learn.likelihood.observations import Likelihood

FIRST_RADIUS = 1.5
LARGEST_RADIUS = 4.0
"""The length of a step, in the space's units."""

NEAR = 0.05
"""After a step that gains less than this, the curvature is learnt from the gradients. The
information equals it only on average, which would make the last steps many."""

ROUNDING = 1e-2
SHORT = 1e-2
"""If a step fails that promised so little and was so short, rounding hides any further gain."""

LEAST_DAMPING = 1e-6
"""It stops parameters that do the same job from drifting against each other."""

MOST_STEPS = 300

_FALLING = np.linspace(1, 0, 128)[:, None]


@dataclass(frozen=True)
class Summit:
    """Where a search has ended."""

    theta: Array
    value: float
    converged: bool = True


def climb(likelihood: Likelihood, space: Space, start: Array, gain: float) -> Summit:
    """Go uphill until a step promises less than `gain` in the log likelihood.

    That last step needs no derivatives, and is not even tried if it promises far less.
    """
    units = space.units
    theta = np.clip(start, *space.bounds.T)
    here = likelihood.at(theta)
    squares = np.outer(units, units)
    curvature = here.information * squares
    radius = FIRST_RADIUS
    for _ in range(MOST_STEPS):
        gradient = here.gradient * units
        lowest, highest = (space.bounds.T - theta) / units
        step = _best_step(gradient, curvature, lowest, highest, radius)
        promised = gradient @ step - step @ curvature @ step / 2
        if not promised > gain / 10:
            return Summit(theta, here.value)
        trial = np.clip(theta + step * units, *space.bounds.T)
        there = likelihood.at(trial, here.value if promised > gain else np.inf)
        length = sqrt(step @ step)
        kept = (there.value - here.value) / promised
        if promised <= gain or (kept <= 0 and promised < ROUNDING and length < SHORT):
            return Summit(trial, there.value) if kept > 0 else Summit(theta, here.value)
        if kept < 0.25:
            radius = length / (2 if kept > 0 else 4)
        elif kept > 0.75:
            radius = min(max(radius, 2 * length), LARGEST_RADIUS)
        if kept > 0:
            theta = trial
            here = there
        if 0 < kept * promised < NEAR:
            curvature = _updated(curvature, step, gradient - here.gradient * units)
        else:
            curvature = here.information * squares
    return Summit(theta, here.value, converged=False)


def _updated(curvature: Array, step: Array, fall: Array) -> Array:
    """Take in how the gradient fell over a step, as BFGS does."""
    image = curvature @ step
    if not (expected := step @ image) > 0:
        return curvature
    if (ratio := step @ fall / expected) < 0.2:  # Powell's damping keeps the matrix definite
        fall = image + 0.8 / (1 - ratio) * (fall - image)
    return np.asarray(
        curvature - np.outer(image, image) / expected + np.outer(fall, fall) / (step @ fall)
    )


def _best_step(
    gradient: Array, curvature: Array, lowest: Array, highest: Array, radius: float
) -> Array:
    """Maximise the quadratic model. An entry that meets its bound on the way stays there."""
    step = np.zeros(len(gradient))
    free = np.where(gradient > 0, highest > 0, lowest < 0)
    while free.any():
        aim = step * ~free
        aim[free] = _damped((gradient - curvature @ aim)[free], curvature[free][:, free], radius)
        nearest = np.minimum(np.maximum(aim, lowest), highest)
        if not (blocked := np.flatnonzero(nearest != aim)).size:
            return aim
        shares = (nearest - step)[blocked] / (aim - step)[blocked]
        first = blocked[shares.argmin()]
        step += shares.min() * (aim - step)
        step[first] = nearest[first]
        free[first] = False
    return step


def _damped(gradient: Array, curvature: Array, radius: float) -> Array:
    """Return Newton's step, with the least damping that keeps it within the radius."""
    values, vectors, _ = lapack.dsyev(curvature)
    along = gradient @ vectors
    if not (most := sqrt(along @ along) / radius) > 0:
        return np.zeros(len(gradient))
    dampings = most * min(LEAST_DAMPING / most, 1.0) ** _FALLING
    steps = along / (np.abs(values) + dampings)
    short = np.einsum("ij,ij->i", steps, steps) <= 1.001 * radius**2
    return np.asarray(vectors @ steps[short.argmax()])
