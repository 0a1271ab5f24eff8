"""Bounds on the most likely amplitude: equations (19) to (21) of docs/derivations/deviations.md.

It is √(E/n), where the energy E = yᵀa is that of the exact coefficients a. All bounds here are
on √E, which is in the units of y and so cannot underflow before y does.
"""

import numpy as np

from trueridge._arrays import UNDERFLOW, UNIT, Array
from trueridge._products.precision import column_scales
from trueridge._proof.problem import Problem
from trueridge._proof.rounding import MARGIN, Bounds, over, times, total


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def dual_energy(
    problem: Problem,
    a: Array,
    residual: Array,
    error: Array,
    imbalance: Array,
    least: Array,
    magnitude: Array,
) -> Bounds:
    """Equations (19) and (20), for any coefficients whose residual is known to within `error`.

    The problem's y must have the model's trend taken off, and `imbalance` bounds the size of Hᵀa.
    `least` bounds the eigenvalues of √w K √w + αI from below, and `magnitude` has √k(x, x).
    """
    unit = column_scales(problem.y)
    y, a, residual, error = (each / unit for each in (problem.y, a, residual, error))
    error = error + UNDERFLOW
    value = total(a * (y + residual))
    roundings = (6 + 4 * len(a) ** 2 * UNIT) * UNIT
    in_terms = 2 * error + times(roundings, np.abs(y) + np.abs(residual))
    slack = MARGIN * times(np.abs(a) + UNDERFLOW, in_terms).sum(axis=0)
    length = problem.norm(np.abs(residual) + error)
    upper = np.sqrt(value + slack + MARGIN * times(over(length, least), length))
    if problem.trend.constant:
        reach = imbalance_cost(magnitude, problem.alpha, problem.weights)
        slack = slack + times(2 * MARGIN, over(imbalance, unit), upper, reach)
    return _outwards(np.sqrt(np.fmax(value - slack, 0.0)) * unit, upper * unit)


def imbalance_cost(magnitude: Array, alpha: Array | float, weights: Array) -> Array:
    """Equation (24): bound √(tᵀAt), for the least t that removes an imbalance of size 1."""
    return np.asarray(np.sqrt(magnitude.max() ** 2 + over(alpha, weights.sum())))


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def primal_energy(weights: Bounds, residual: Bounds, distance: Array, alpha: Array) -> Bounds:
    """Equation (21), from the norms of any weights and of their residual.

    `distance` bounds √(δᵀHδ), for the error δ of the weights.
    """
    objective = with_residual(weights, residual, alpha)
    excess = times(over(distance, np.sqrt(alpha)), MARGIN)
    lower = np.sqrt(np.fmax(objective.lower - excess, 0.0)) * np.sqrt(objective.lower + excess)
    return _outwards(lower, objective.upper)


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def with_residual(energy: Bounds, residual: Bounds, alpha: Array) -> Bounds:
    """Bound √(E + ‖r‖²/α), given bounds on √E and on ‖r‖."""
    root = np.sqrt(alpha)
    lower = np.hypot(energy.lower, residual.lower / root)
    return _outwards(lower, np.hypot(energy.upper, residual.upper / root))


def amplitude(energy: Bounds, problem: Problem) -> Bounds:
    """Bound each target's most likely amplitude. Each term of the trend uses up one row."""
    rows = max(int(np.count_nonzero(problem.weights)) - problem.trend.terms, 1)
    return _outwards(energy.lower / np.sqrt(rows), energy.upper / np.sqrt(rows))


@np.errstate(over="ignore", invalid="ignore")
def in_units_of_y(deviations: Bounds, amplitudes: Bounds) -> Bounds:
    """Multiply the deviation at each point by the amplitude of each target."""
    return _outwards(*map(np.multiply.outer, deviations, amplitudes))


def with_noise(deviations: Array, variance: Array | float, scales: Array) -> Array:
    """Bound from above the deviation at each point once noise is added, in each target's units."""
    both = np.hypot(deviations, np.sqrt(variance))
    return in_units_of_y(Bounds(both, both), Bounds(scales, scales)).upper


def _outwards(lower: Array, upper: Array) -> Bounds:
    """Allow for the last few roundings. A NaN, which only overflow can make, proves nothing."""
    lower = np.where(lower < np.inf, lower, 0.0)
    return Bounds(
        np.fmax(lower * (1 - 8 * UNIT) - UNDERFLOW, 0.0),
        np.fmin(upper * (1 + 8 * UNIT) + UNDERFLOW, np.inf),
    )
