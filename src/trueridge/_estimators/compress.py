"""How small can my model be?"""

import numpy as np
from numpy.typing import ArrayLike

from trueridge._arrays import Array, Rows
from trueridge._estimators.audit import check_exact
from trueridge._estimators.exact import ExactEstimator
from trueridge._estimators.inputs import query_rows
from trueridge._estimators.nystrom_ridge import NystromRidge, sketcher_for
from trueridge._estimators.outliers import ordinary_spread
from trueridge._estimators.parameters import check_tol
from trueridge._estimators.progress import watching
from trueridge._products.cpu import Cpu
from trueridge._products.devices import open_cpu
from trueridge._proof.audit import Audit
from trueridge._proof.models import sum_rounding
from trueridge._solve.nystrom import basis_moments
from trueridge._solve.selection import by_usefulness
from trueridge._solve.settings import Observer, Progress, ignore
from trueridge._solve.streamed import weighted_part
from trueridge.kernels._custom import Precomputed

_FIRST_SIZE = 32
_CLOSE_ENOUGH = 1.03
"""The search ends once a size that passes is within this factor of one that fails."""


def compress(exact: ExactEstimator, tol: float, Z: ArrayLike | None = None) -> NystromRidge:
    """Find a small model whose root mean square distance from exact, on Z, is proven within tol.

    The proof includes rounding and the error of `exact` itself. It covers the mean over Z, not
    each point and not other points: `audit` bounds those.

    Parameters
    ----------
    exact : KernelRidge or KernelRidgeCV
        Fitted, with a bound below `tol`.
    tol : float
        Relative to each target's weighted standard deviation, as `KernelRidge`'s is.
    Z : array or sparse matrix of shape (n_queries, n_features), optional
        The points that matter. By default, the training inputs, unweighted.

    Returns
    -------
    NystromRidge
        Fitted to the same data. `distance_bound_` holds what was proven, in the units of y.

    Examples
    --------
    >>> from trueridge import KernelRidge
    >>> X = np.linspace(0, 6, 1000)[:, None]
    >>> y = np.sin(X[:, 0])
    >>> small = compress(KernelRidge(0.01, kernel="rbf").fit(X, y), tol=0.01)
    >>> len(small.components_) < 15, bool(small.distance_bound_ <= 0.01 * y.std())
    (True, True)
    """
    check_exact(exact)
    check_tol(tol)
    ordinary_spread(exact._problem)  # This warns if a few outliers set the tolerance.
    points = exact.X_fit_ if Z is None else query_rows(exact, exact._model.kernel, Z)
    with watching(exact.verbose) as observer, open_cpu(exact._resources) as cpu:
        search = _Search(exact, float(tol), points, cpu, observer)
        small = search.shrink(search.grow())
    if hasattr(exact, "feature_names_in_"):
        small.feature_names_in_ = exact.feature_names_in_
    small.verbose = exact.verbose
    return small


class _Search:
    """Proposes small models by any means, and keeps only those that the proof passes."""

    def __init__(
        self, exact: ExactEstimator, tol: float, Z: Rows, cpu: Cpu, observer: Observer
    ) -> None:
        self._exact, self._Z, self._cpu, self._observer = exact, Z, cpu, observer
        self._kernel, self._problem = exact._model.kernel, exact._problem
        self._tolerance = tol * self._problem.spread()
        self._certified, self._bound = (
            exact._model.predict(Z, cpu),
            exact._model.error_bound(Z, cpu),
        )
        own = np.asarray(Audit.of(self._certified, self._certified, self._bound).rms_upper)
        if np.any(own > self._tolerance):
            raise ValueError(
                f"The exact model is itself proven only to within {own.max():.3g} on these points "
                f"(its status is {exact.certificate_.status!r}), which leaves no room under "
                f"tol={tol:g}. Fit it with a smaller tol, or compress with a larger one."
            )

    def grow(self) -> NystromRidge:
        """Double the number of centres until it is enough."""
        count = _FIRST_SIZE
        while not self._passes(model := self._fit(count, "pivoted")):
            if model.rank_ <= count // 2:
                raise ValueError(
                    f"All {model.rank_:,} centres that rounding tells apart prove a distance of "
                    f"only {np.max(model.distance_bound_):.3g}. Raise tol, or fit the exact model "
                    "with a smaller one."
                )
            count *= 2
        return model

    def shrink(self, best: NystromRidge) -> NystromRidge:
        """Bisect for the fewest of a passing model's centres, the most useful first."""
        if best.rank_ <= 1:
            return best
        order = self._order(best.component_indices_)
        fails, passes = 0, len(order)
        while passes > max(fails + 1, _CLOSE_ENOUGH * fails):
            count = (fails + passes) // 2
            if self._passes(model := self._fit(count, order[:count])):
                best, passes = model, count
            else:
                fails = count
        return best

    def _order(self, centres: Array) -> Array:
        sketcher = sketcher_for(self._kernel, self._exact.X_fit_, self._problem, self._cpu)
        basis, (_, problem) = (
            sketcher.chosen(centres),
            weighted_part(self._problem.y, self._problem),
        )
        moments, _ = basis_moments(basis, problem, sketcher.cpu, ignore)
        return by_usefulness(basis, moments, float(problem.alpha.min()), self._tolerance)

    def _fit(self, count: int, sketch: str | Array) -> NystromRidge:
        self._observer(Progress(f"trying {count:,} centres"))
        exact, problem = self._exact, self._problem
        model = NystromRidge(
            problem.alpha.copy() if np.ptp(problem.alpha) else float(problem.alpha[0]),
            kernel="precomputed" if isinstance(self._kernel, Precomputed) else self._kernel,
            n_components=count,
            sketch=sketch,
            fit_intercept=problem.intercept,
            max_memory=exact.max_memory,
            n_jobs=exact.n_jobs,
            verbose=False,
        )
        return model.fit(exact.X_fit_, exact._shaped(problem.y), problem.weights)

    def _passes(self, model: NystromRidge) -> bool:
        predictions = model._columns(model._predict_rows(self._Z))
        # Another batch or machine may round otherwise: both are within this of the real value.
        bound = self._bound + 2 * self._rounding(model)
        distance = np.asarray(Audit.of(predictions, self._certified, bound).rms_upper)
        model.distance_bound_ = model._per_target(distance)
        return bool(np.all(distance <= self._tolerance))

    def _rounding(self, model: NystromRidge) -> Array:
        a, b = model._columns(model.dual_coef_), np.atleast_1d(model.intercept_)
        if not len(a):
            return np.zeros(len(b))
        return sum_rounding(self._kernel, model.components_, a, b, self._Z, self._cpu)
