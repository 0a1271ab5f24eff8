"""The polynomial truncation of an infinitely wide network."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from trueridge._approximate.monomials import Truncated
from trueridge._approximate.truncation import (
    DEGREES,
    THRESHOLD,
    Truncation,
    estimate_orthogonality,
)
from trueridge._arrays import Array, Rows
from trueridge._estimators.approximate.base import ApproximateEstimator
from trueridge._estimators.arguments.outliers import ordinary_spread
from trueridge._models.approximate import HermiteModel
from trueridge._products.cpu import Cpu
from trueridge._proof.models import DualModel
from trueridge._proof.problem import Problem
from trueridge._solve.fit import fit
from trueridge._solve.settings import Observer, Settings
from trueridge._solve.spectrum import Scores
from trueridge._solve.streamed import fit_features, needs_spectrum, streamed_bytes, weighted_part
from trueridge._tuning.path import feature_scores, is_narrow, kernel_scores, with_implicit_ridge
from trueridge._warnings import warn
from trueridge.kernels import Conjugate
from trueridge.kernels._activations import ActivationLike, freeze
from trueridge.kernels._base import Kernel

_USUAL_DEGREE = 2
_AIM = 1e-6
_TOLERANCE = 1e-3
"""What a dual fit aims for, and what it warns of missing, as `KernelRidge`'s `tol`."""


class HermiteRidge(ApproximateEstimator[HermiteModel]):
    """Polynomial regression that stands in for an infinitely wide network on orthogonal data.

    The kernel `Conjugate(activation)` is Σ ζₖ²(x·z)ᵏ for rows scaled to length 1. This model
    keeps the terms up to `degree`, and adds the sum of the other ζₖ², the implicit ridge, to
    alpha. `diagnose` tells whether your rows are orthogonal enough for that to be close.
    While the monomials are fewer than the rows, the cost is linear in the rows.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1
        The ridge, from 0 up, beside the implicit one. A weight counts as so many repeated rows.
    activation : str, sequence of float or callable, default="relu"
        As for `trueridge.kernels.Conjugate`.
    degree : int or "auto", default=2
        "auto" takes the degree of `diagnose`, from a sample if there are over 2,048 rows. If the
        rows have none, it warns and takes 2.
    fit_intercept : bool, default=False
        Whether to fit an unpenalised intercept.
    max_memory, n_jobs, verbose
        As for `KernelRidge`.

    Attributes
    ----------
    degree_ : int
    implicit_ridge_ : float
    intercept_ : float or ndarray of shape (n_targets,)

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 300))
    >>> model = HermiteRidge(0.1, degree="auto").fit(X, X[:, 0])
    >>> model.degree_, round(model.implicit_ridge_, 4)
    (2, 0.0113)
    """

    def __init__(
        self,
        alpha: ArrayLike = 1,
        *,
        activation: ActivationLike = "relu",
        degree: int | str = _USUAL_DEGREE,
        fit_intercept: bool = False,
        max_memory: int | str | None = None,
        n_jobs: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        self.alpha = alpha
        self.activation = activation
        self.degree = degree
        self.fit_intercept = fit_intercept
        self.max_memory = max_memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _exact_kernel(self) -> Kernel:
        return Conjugate(self.activation)

    def _exact_parameters(self) -> dict[str, Any]:
        return {"kernel": self._exact_kernel()}

    def _truncate(self, X: Rows) -> tuple[Truncated, int, float]:
        """Return the polynomial kernel, its degree and the implicit ridge."""
        degree = self.degree
        if isinstance(degree, str):
            if degree != "auto":
                raise ValueError(f'degree must be a whole number or "auto"; got {degree!r}.')
            degree = _automatic_degree(X)
        cut = Truncation.of(self.activation, degree)
        kernel = Truncated(cut.kernel.activation, whole=freeze(self.activation))
        return kernel, int(degree), cut.implicit_ridge

    def _adopt(self, fitted: HermiteModel) -> None:
        super()._adopt(fitted)
        self.degree_ = fitted.degree
        self.implicit_ridge_ = fitted.implicit_ridge

    def _solve(
        self, kernel: Kernel, X: Rows, problem: Problem, flat: bool, cpu: Cpu, observer: Observer
    ) -> HermiteModel:
        given = problem
        X, problem = weighted_part(X, problem)
        polynomial, degree, implicit = self._truncate(X)
        problem = replace(problem, alpha=problem.alpha + implicit)
        width = polynomial.count(X.shape[1])
        needed = streamed_bytes(width, problem, spectral=needs_spectrum(problem.alpha))
        if is_narrow(width, problem) and cpu.resources.fits(needed):
            centres = None
            coefficients, intercept = fit_features(polynomial.design(X), problem, cpu, observer)
        else:
            dual = _fit_dual(polynomial, X, problem, ordinary_spread(given), cpu, observer)
            centres = dual.centres
            coefficients = dual.coefficients
            intercept = dual.intercept
        return HermiteModel(
            coefficients=coefficients,
            intercept=intercept,
            flat=flat,
            polynomial=polynomial,
            degree=degree,
            implicit_ridge=implicit,
            centres=centres,
        )

    def _scores(
        self, kernel: Kernel, X: Rows, problem: Problem, alphas: Array, cpu: Cpu, observer: Observer
    ) -> Scores:
        X, problem = weighted_part(X, problem)
        polynomial, _, implicit = self._truncate(X)
        if is_narrow(polynomial.count(X.shape[1]), problem):
            scores = feature_scores(polynomial.design(X), problem, alphas + implicit, cpu, observer)
        else:
            scores = kernel_scores(polynomial, X, problem, alphas + implicit, cpu, observer)
        return with_implicit_ridge(scores, alphas, implicit, X.shape[0])


def _fit_dual(
    kernel: Kernel, X: Rows, problem: Problem, spread: Array | None, cpu: Cpu, observer: Observer
) -> DualModel:
    """Fit as `KernelRidge` does. `spread` is each target's, without its outliers."""
    settings = Settings(_AIM, observer=observer, aim=None if spread is None else _AIM * spread)
    solution = fit(kernel, X, problem, settings, cpu)
    bound = solution.certificate.bound
    if np.any((bound > _TOLERANCE * problem.spread()) & (problem.alpha > 0)):
        message = f"The polynomial model is solved only to within {bound.max():.3g}. Raise alpha."
        warn(message, ConvergenceWarning)
    assert isinstance(solution.model, DualModel)
    return solution.model


def _automatic_degree(X: Rows) -> int:
    measured = estimate_orthogonality(X)
    if measured.degree is not None:
        return measured.degree
    warn(
        f"The rows are not nearly orthogonal: Δ is {measured.deltas[-1]:.3g} at degree "
        f"{DEGREES - 1}, and should be at most {THRESHOLD}. Taking degree {_USUAL_DEGREE}, which "
        "may be far from the exact model. Centre X, choose a degree, or use exact_model()."
    )
    return _USUAL_DEGREE
