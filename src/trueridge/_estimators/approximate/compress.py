"""How small can my model be?"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trueridge._arrays import Array, Rows
from trueridge._estimators.approximate.audit import check_exact
from trueridge._estimators.approximate.nystrom import NystromRidge, sketcher_for
from trueridge._estimators.arguments.outliers import ordinary_spread
from trueridge._estimators.arguments.parameters import check_tol
from trueridge._estimators.exact.base import ExactEstimator
from trueridge._estimators.progress import watching
from trueridge._products.cpu import Cpu
from trueridge._proof.audit import Audit, distance_of_sum
from trueridge._proof.models import sum_rounding
from trueridge._solve.nystrom import basis_moments
from trueridge._solve.selection import by_usefulness
from trueridge._solve.settings import Observer, Progress, ignore
from trueridge._solve.streamed import weighted_part
from trueridge.kernels._custom import Precomputed

_FIRST_SIZE = 32
_CLOSE_ENOUGH = 1.03
"""The search ends once a size that passes is within this factor of one that fails."""


def compress(exact: Any, tol: float, Z: ArrayLike | None = None) -> Any:
    """Find a small model whose root mean square distance from exact, on Z, is proven within tol.

    The proof includes rounding and the error of `exact` itself. It covers the mean over Z, not
    each point and not other points: `audit` bounds those.

    Parameters
    ----------
    exact : a fitted estimator with a certificate
        Its bound must be below `tol`. For a classifier, the distance is that of its scores.
    tol : float
        Relative to each target's weighted standard deviation, as `KernelRidge`'s is.
    Z : as for `exact.predict`, optional
        The points that matter. By default, the training inputs, unweighted.

    Returns
    -------
    NystromRidge
        Fitted to the same data. `distance_bound_` holds what was proven, in the units of y.
        It predicts a classifier's scores. An automatic estimator gives another like itself, which
        takes the same tables, and whose `model_` is the `NystromRidge`. Under a log scale, `tol`
        and the bound are for the logarithm.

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
    if exact.certificate_.local:
        raise ValueError('A local model has no one kernel to compress. Fit with method="exact".')
    if not isinstance(exact, ExactEstimator):
        first = exact._finals[0]

        def smaller(member: Any, rows: Array | None) -> NystromRidge:
            # A classifier's second fit has a spread of its own, for which its tol already allows.
            small: NystromRidge = compress(member, tol * min(member.tol / first.tol, 1.0), rows)
            return small

        return exact._with_members(smaller, Z)
    ordinary_spread(exact._fitted.problem)  # This warns if a few outliers set the tolerance.
    X = exact._fitted.rows.unchanged()
    points = X if Z is None else exact._rows(Z)
    with watching(exact.verbose) as observer, exact._machine.cpu() as cpu:
        search = _SizeSearch(exact, X, float(tol), points, cpu, observer)
        small = search.shrink(search.grow())
    if hasattr(exact, "feature_names_in_"):
        small.feature_names_in_ = exact.feature_names_in_
    small.verbose = exact.verbose
    return small


class _SizeSearch:
    """Proposes small models by any means, and keeps only those that the proof passes."""

    def __init__(
        self, exact: ExactEstimator, X: Rows, tol: float, Z: Rows, cpu: Cpu, observer: Observer
    ) -> None:
        self._exact = exact
        self._X = X
        self._Z = Z
        self._cpu = cpu
        self._observer = observer
        self._kernel = exact._fitted.kernel
        self._problem = exact._fitted.problem
        self._tolerance = tol * self._problem.spread()
        self._certified = exact._fitted.predictor.predict(Z, cpu)
        self._bound = exact._fitted.predictor.error_bound(Z, cpu)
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
        fails = 0
        passes = len(order)
        while passes > max(fails + 1, _CLOSE_ENOUGH * fails):
            count = (fails + passes) // 2
            if self._passes(model := self._fit(count, order[:count])):
                best = model
                passes = count
            else:
                fails = count
        return best

    def _order(self, centres: Array) -> Array:
        sketcher = sketcher_for(self._kernel, self._X, self._problem, self._cpu)
        basis = sketcher.chosen(centres)
        _, problem = weighted_part(self._problem.y, self._problem)
        moments, _ = basis_moments(basis, problem, sketcher.cpu, ignore)
        return by_usefulness(basis, moments, float(problem.alpha.min()), self._tolerance)

    def _fit(self, count: int, sketch: str | Array) -> NystromRidge:
        self._observer(Progress(f"trying {count:,} centres"))
        exact = self._exact
        problem = self._problem
        model = NystromRidge(
            problem.alpha.copy() if np.ptp(problem.alpha) else float(problem.alpha[0]),
            kernel="precomputed" if isinstance(self._kernel, Precomputed) else self._kernel,
            n_components=count,
            sketch=sketch,
            fit_intercept=problem.trend.constant,
            max_memory=exact.max_memory,
            n_jobs=exact.n_jobs,
            verbose=False,
        )
        return model.fit(self._X, exact._fitted.shaped(problem.y), problem.weights)

    def _passes(self, model: NystromRidge) -> bool:
        small = model._fitted
        found = small.outputs(self._Z, model._machine)
        parts = self._kernel, small.centres, small.coefficients, small.intercept
        rounding = sum_rounding(*parts, self._Z, self._cpu) if small.rank else 0.0
        distance = distance_of_sum(found, rounding, self._certified, self._bound)
        model._adopt(replace(small, distance_bound=distance))
        return bool(np.all(distance <= self._tolerance))
