"""Fisher's method of scoring, within bounds and a region of trust.

It is Newton's method with the information in place of the Hessian. It needs several times fewer
evaluations than a method that learns the curvature from gradients, and its first steps are short,
so that it finds the maximum near its start.
"""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array
from trueridge._learn.likelihood.family import Space
from trueridge._learn.likelihood.observations import Evaluation, Likelihood

FIRST_RADIUS = 1.5
LARGEST_RADIUS = 4.0
"""The length of a step, in the space's units."""

ROUNDING = 1e-3
"""If a step fails that promised less than this, rounding is taken to hide any further gain."""

MOST_STEPS = 300


@dataclass(frozen=True)
class Summit:
    """Where a search has ended."""

    theta: Array
    value: float
    converged: bool = True


def climb(likelihood: Likelihood, space: Space, start: Array, gain: float) -> Summit:
    """Go uphill until a step promises less than `gain` in the log likelihood."""
    units = space.units
    theta = np.clip(start, *space.bounds.T)
    here = likelihood.at(theta)
    curvature = here.information * np.outer(units, units)
    radius = FIRST_RADIUS
    for _ in range(MOST_STEPS):
        gradient = here.gradient * units
        lowest, highest = (space.bounds.T - theta) / units
        step = _best_step(gradient, curvature, lowest, highest, radius)
        promised = gradient @ step - step @ curvature @ step / 2
        if not promised > gain:
            return Summit(theta, here.value)
        trial = np.clip(theta + step * units, *space.bounds.T)
        there = likelihood.at(trial, here.value)
        kept = (there.value - here.value) / promised
        if kept <= 0 and promised < ROUNDING:
            return Summit(theta, here.value)
        length = float(np.linalg.norm(step))
        if kept < 0.25:
            radius = length / (2 if kept > 0 else 4)
        elif kept > 0.75:
            radius = min(max(radius, 2 * length), LARGEST_RADIUS)
        if kept > 0:
            curvature = _corrected(here, there, trial - theta) * np.outer(units, units)
            theta = trial
            here = there
    return Summit(theta, here.value, converged=False)


def _corrected(before: Evaluation, after: Evaluation, step: Array) -> Array:
    """Return the information, updated as in BFGS for what the last step has shown.

    The information matches the Hessian only near the maximum, and only if the model is right.
    """
    information = after.information
    expected = (before.information + information) @ step / 2
    image = information @ step
    found = image + (before.gradient - after.gradient) - expected
    curved = step @ image
    if not curved > 0:
        return information
    if (ratio := step @ found / curved) < 0.2:  # Powell's damping keeps the matrix definite
        found = image + 0.8 / (1 - ratio) * (found - image)
    return np.asarray(
        information - np.outer(image, image) / curved + np.outer(found, found) / (step @ found)
    )


def _best_step(
    gradient: Array, curvature: Array, lowest: Array, highest: Array, radius: float
) -> Array:
    """Maximise the quadratic model. An entry that meets its bound on the way stays there."""
    step = np.zeros(len(gradient))
    free = np.where(gradient > 0, highest > 0, lowest < 0)
    while free.any():
        pull = gradient[free] - curvature[np.ix_(free, ~free)] @ step[~free]
        aim = step.copy()
        aim[free] = _damped(pull, curvature[np.ix_(free, free)], radius)
        nearest = np.clip(aim, lowest, highest)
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
    values, vectors = np.linalg.eigh(curvature)
    along = vectors.T @ gradient
    if not (most := float(np.linalg.norm(along)) / radius) > 0:
        return np.zeros(len(gradient))
    # The floor stops parameters that do the same job from drifting against each other.
    dampings = np.geomspace(min(1e-6, most), most, 128)
    steps = along / (np.abs(values) + dampings[:, None])
    (short,) = np.nonzero(np.linalg.norm(steps, axis=1) <= radius * 1.001)
    return np.asarray(vectors @ steps[short[0]])
