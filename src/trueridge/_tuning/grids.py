"""The candidates of a search. Default grids are in the data's own units."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from trueridge._arrays import LARGEST, UNIT, Array, Rows, spans
from trueridge._proof.definiteness import eigenvalue_allowance
from trueridge._solve.settings import Settings
from trueridge._tuning.task import Task
from trueridge.kernels._base import Definiteness, Kernel, ScaledKernel
from trueridge.kernels._composed import OnColumns, OnSphere, Periodic, Scaled
from trueridge.kernels._gram import Gram
from trueridge.kernels._measures import Measure
from trueridge.kernels._terms import terms_of

ALPHAS_PER_DECADE = 3

SAME_UNITS = 1.25
"""Columns whose spreads are within this factor gain nothing from being standardised."""

_SMALLEST = 1e-200

_Wrapper = Scaled | OnColumns | OnSphere


def innermost(kernel: Kernel) -> Kernel:
    """Return the kernel under any multiples, `on` and `on_sphere`. Its gamma may be tuned."""
    return innermost(kernel.kernel) if isinstance(kernel, _Wrapper) else kernel


def has_free_gamma(kernel: Kernel) -> bool:
    inner = innermost(kernel)
    return isinstance(inner, ScaledKernel | Periodic) and inner.gamma is None


def _with_gamma(kernel: Any, gamma: Array) -> Kernel:
    if isinstance(kernel, _Wrapper):
        return replace(kernel, kernel=_with_gamma(kernel.kernel, gamma))
    return cast(Kernel, replace(kernel, gamma=gamma))


def mean_squares(X: Rows, weights: Array, *, centred: bool) -> Array:
    """Return each column's weighted mean square, or its variance: exactly 0 if it is constant."""
    fractions = weights / weights.sum()
    if sparse.issparse(X):
        mean, variance = mean_variance_axis(sparse.csr_matrix(X), axis=0, weights=fractions)
        variance[variance <= len(fractions) * UNIT * mean**2] = 0.0
        return np.asarray(variance if centred else variance + mean**2)
    parts = list(spans(len(X), 2**13 // X.shape[1] + 1))
    origin = X[fractions.argmax()] * centred
    mean = sum(fractions[rows] @ (X[rows] - origin) for rows in parts) * centred
    return np.asarray(sum(fractions[rows] @ (X[rows] - origin - mean) ** 2 for rows in parts))


@dataclass(frozen=True)
class Gammas:
    """The kernels of one scaling of the columns, by their position on a grid."""

    base: Kernel
    scaling: str
    values: Array
    """Gamma for the scaled columns, in increasing order. NaN if the kernel has none to tune."""
    factors: Array | float = 1.0
    """What turns it into gamma for the columns as given."""
    default: bool = False

    def kernel(self, position: int) -> Kernel:
        if not has_free_gamma(self.base):
            return self.base
        gamma = np.minimum(self.values[position] * self.factors, LARGEST)
        return _with_gamma(self.base, gamma)


def gamma_grids(task: Task, kernel: Kernel, gammas: Array | None, scaling: str) -> list[Gammas]:
    """Return a grid for each scaling that is worth a try, with the unscaled one first."""
    if not has_free_gamma(kernel):
        return [Gammas(kernel, "none", np.array([np.nan]))]
    (term,) = terms_of(kernel)
    measure = getattr(innermost(kernel), "measure", Measure.SQUARED)
    if term.chart:  # its coordinates are not the user's columns, and they share one unit
        if scaling == "standard":
            raise ValueError('scaling="standard" does not apply to angles. Use "auto" or "none".')
        scaling = "none"
    squares = mean_squares(term.rows(task.X), task.weights, centred=measure is not Measure.INNER)
    varies = squares > _SMALLEST
    # What each column adds to the kernel's measure, for a typical pair of rows.
    terms = squares if measure in (Measure.SQUARED, Measure.INNER) else np.sqrt(squares)
    same = not varies.any() or squares.max() <= SAME_UNITS**2 * squares[varies].min()
    factors: dict[str, Array | float] = {}
    if scaling != "standard":
        factors["none"] = 1.0
    if scaling == "standard" or (scaling == "auto" and not same):
        factors["standard"] = np.divide(1.0, terms, out=np.zeros_like(terms), where=varies)

    def grid(name: str, factor: Array | float) -> Gammas:
        if gammas is not None:
            return Gammas(kernel, name, gammas, factor)
        unit = 1 / float(np.sum(terms * factor)) if varies.any() else 1.0
        unit = min(unit, 1e40) if term.chart else unit  # the sphere has a lower limit on gamma
        return Gammas(kernel, name, unit * 2 ** (np.arange(-60, 61) / 2), factor, default=True)

    return [grid(name, factor) for name, factor in factors.items()]


@dataclass(frozen=True)
class Alphas:
    """A grid of alphas for one kernel."""

    values: Array
    """In increasing order."""
    default: bool
    trace: float
    """Of √w K √w: the unit of alpha."""
    limits: Array
    """For each alpha and target, the largest training error with which it may be chosen."""


def alpha_grid(task: Task, kernel: Kernel, alphas: Array | None, *, primal: bool) -> Alphas:
    """Take the user's alphas, or else span all that can matter.

    That runs from an alpha that is lost in rounding to one that leaves a constant model,
    so the default grid has no edge to extend.
    """
    diagonal = Gram.of(kernel, task.X).magnitude() ** 2
    trace, decades = float(task.weights @ diagonal) or 1.0, 13.0
    if alphas is not None:
        return Alphas(alphas, False, trace, np.full((len(alphas), 1), np.inf))
    if primal:
        # The primal resolves each column, however small its unit.
        sums = task.weights.sum() * mean_squares(task.X, task.weights, centred=task.intercept)
        if (varies := sums > _SMALLEST).any():
            trace = float(sums.sum())
            decades = 6 + np.log10(trace) - np.log10(sums[varies].min())
    steps = np.arange(-round(decades * ALPHAS_PER_DECADE), 2 * ALPHAS_PER_DECADE + 1)
    values = np.unique(np.minimum(trace * 10 ** (steps / ALPHAS_PER_DECADE), LARGEST))
    if primal:
        return Alphas(values, True, trace, np.full((len(values), 1), np.inf))
    return Alphas(values, True, trace, _certifiable(task, kernel, trace, values))


def _certifiable(task: Task, kernel: Kernel, trace: float, alphas: Array) -> Array:
    """Predict the training errors up to which a fit reaches the default tolerance.

    The coefficients' sizes sum to at most W·√train/α. The residual's rounding is in
    proportion to that, and the bound divides it by √α, or by α for a kernel of given values.
    """
    ratio = trace / alphas
    if kernel.definiteness is Definiteness.ASSUMED:
        eta = eigenvalue_allowance(trace, 0.0, single=task.X.dtype == np.float32)
        floor = np.where(alphas > 2 * eta, 2 * UNIT * ratio**2, np.inf)
    else:
        floor = 32 * UNIT * ratio**1.5
    return np.outer((Settings.tol / floor) ** 2, task.preference.variance)
