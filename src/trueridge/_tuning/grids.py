"""The candidates of a search. Default grids are in the data's own units."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from trueridge._arrays import LARGEST, UNIT, Array, Rows, spans
from trueridge._proof.definiteness import eigenvalue_allowance
from trueridge._solve.settings import Settings
from trueridge._tuning.task import Task
from trueridge.kernels._base import Definiteness, Kernel
from trueridge.kernels._composed import leaves_of, rebuilt
from trueridge.kernels._gram import Gram
from trueridge.kernels._measures import Measure
from trueridge.kernels._periodic import Periodic
from trueridge.kernels._scaled import ScaledKernel
from trueridge.kernels._terms import Term, terms_of

ALPHAS_PER_DECADE = 3

SAME_UNITS = 1.25
"""Columns whose spreads are within this factor gain nothing from being standardised."""

_SMALLEST = 1e-200


def free_terms(kernel: Kernel) -> list[int]:
    """Return the positions of the terms whose gamma is None, and so is left to tune."""
    return [
        position
        for position, leaf in enumerate(leaves_of(kernel))
        if isinstance(leaf, ScaledKernel | Periodic) and leaf.gamma is None
    ]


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
    factors: Mapping[int, Array | float] = field(default_factory=dict)
    """For each term that is tuned, what turns a value into its gamma for the columns as given."""
    default: bool = False

    def kernel(self, position: int) -> Kernel:
        def leaf(term: int, kernel: Any) -> Any:
            if term not in self.factors:
                return kernel
            gamma = self.values[position] * self.factors[term]
            return replace(kernel, gamma=np.minimum(gamma, LARGEST))

        return rebuilt(self.base, leaf) if self.factors else self.base


@dataclass(frozen=True)
class _Spread:
    """What each column adds to a term's measure, for a typical pair of rows."""

    parts: Array
    varies: Array
    uneven: bool
    """Whether standardising the columns would change the kernel's shape."""
    on_angles: bool
    """If so, the term's coordinates are not the user's columns, and they share one unit."""

    @staticmethod
    def of(task: Task, term: Term, leaf: Kernel) -> "_Spread":
        measure = getattr(leaf, "measure", Measure.SQUARED)
        centred = measure is not Measure.INNER
        squares = mean_squares(term.rows(task.X), task.weights, centred=centred)
        varies = squares > _SMALLEST
        parts = squares if measure in (Measure.SQUARED, Measure.INNER) else np.sqrt(squares)
        uneven = varies.any() and squares.max() > SAME_UNITS**2 * squares[varies].min()
        on_angles = term.chart is not None
        return _Spread(parts, varies, bool(uneven) and not on_angles, on_angles)

    def factor(self, scaling: str) -> Array | float:
        if scaling == "none" or self.on_angles:
            return 1.0
        return np.divide(1.0, self.parts, out=np.zeros_like(self.parts), where=self.varies)

    def unit(self, scaling: str) -> float:
        """Return the gamma at which the measure of a typical pair is about 1."""
        if not self.varies.any():
            return 1.0
        unit = 1 / float(np.sum(self.parts * self.factor(scaling)))
        return min(unit, 1e40) if self.on_angles else unit  # the sphere has a lower limit on gamma


def gamma_grids(
    task: Task, kernel: Kernel, tuned: list[int], gammas: Array | None, scaling: str
) -> list[Gammas]:
    """Return a grid for each scaling that is worth a try, with the unscaled one first.

    The terms at the positions `tuned` move along it together, each in the units of its columns.
    """
    if not tuned:
        return [Gammas(kernel, "none", np.array([np.nan]))]
    terms = terms_of(kernel)
    leaves = leaves_of(kernel)
    spreads = {i: _Spread.of(task, terms[i], leaves[i]) for i in tuned}
    names = [scaling]
    if scaling == "auto":
        names = ["none", "standard"] if any(s.uneven for s in spreads.values()) else ["none"]

    def grid(name: str) -> Gammas:
        factors = {i: spread.factor(name) for i, spread in spreads.items()}
        if gammas is not None:
            return Gammas(kernel, name, gammas, factors)
        unit = spreads[tuned[0]].unit(name)
        factors = {i: factors[i] * (spread.unit(name) / unit) for i, spread in spreads.items()}
        return Gammas(kernel, name, unit * 2 ** (np.arange(-60, 61) / 2), factors, default=True)

    return [grid(name) for name in names]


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
    so the default grid has no edge to extend. The kernel's own white noise is added to each.
    """
    diagonal = Gram.of(kernel, task.X).magnitude() ** 2
    trace = float(task.weights @ diagonal) or 1.0
    decades = 13.0
    if alphas is not None:
        return Alphas(alphas + task.noise, False, trace, np.full((len(alphas), 1), np.inf))
    if primal:
        # The primal resolves each column, however small its unit.
        sums = task.weights.sum() * mean_squares(task.X, task.weights, centred=task.trend.constant)
        if (varies := sums > _SMALLEST).any():
            trace = float(sums.sum())
            decades = 6 + np.log10(trace) - np.log10(sums[varies].min())
    steps = np.arange(-round(decades * ALPHAS_PER_DECADE), 2 * ALPHAS_PER_DECADE + 1)
    values = np.unique(np.minimum(task.noise + trace * 10 ** (steps / ALPHAS_PER_DECADE), LARGEST))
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
        # The proof can take angles in extended precision, but a prediction does not.
        of_angles = sum(term.chart_error(term.width(task.X)) for term in terms_of(kernel))
        floor = 32 * UNIT * ratio**1.5 + 4 * of_angles * ratio
    return np.outer((Settings.tol / floor) ** 2, task.preference.variance)
