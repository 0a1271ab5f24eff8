"""What the exact regressors say of their own uncertainty, read as Gaussian processes."""

from collections.abc import Callable
from numbers import Real
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from trueridge._arrays import LARGEST, UNIT, Array, read_only, spans
from trueridge._estimators.exact import ExactEstimator
from trueridge._estimators.inputs import query_rows
from trueridge._estimators.parameters import check_tol, flag, settings_of
from trueridge._products.cpu import Cpu
from trueridge._products.devices import open_cpu
from trueridge._proof.models import DualModel, PrimalModel
from trueridge._proof.variance import Process, VarianceChecker
from trueridge._solve.settings import ignore
from trueridge._uncertainty.deviations import FACTORISED_ROWS, Posterior
from trueridge.kernels._custom import Precomputed
from trueridge.kernels._gram import Gram
from trueridge.kernels._warnings import warn

_POSTERIORS: WeakKeyDictionary[DualModel | PrimalModel, dict[float, Posterior]]
_POSTERIORS = WeakKeyDictionary()
"""Work that later calls reuse, by model and alpha. It ends with the model, and is never saved."""


class Bounds(NamedTuple):
    """Two arrays, each of the shape that `predict` gives."""

    lower: Array
    upper: Array


class ExactRegressor(ExactEstimator):
    """Adds deviations to an exact estimator whose outputs are numbers."""

    amplitude: float | str = "auto"

    def predict(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict, to within `error_bound(X)` of the exact model.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features)
            For a precomputed kernel, of shape (n_queries, n_samples).
        return_std : bool, default=False
            Whether to give the deviation of the unknown function too, if that is a Gaussian
            process with this kernel. It leaves out the noise, and is proven never to be too small.
            Up to 5,000 rows it is exact but for rounding. Beyond, it aims to be within 3% once
            the noise is counted, and `std_bounds` can refine it.

        Returns
        -------
        mean : ndarray of shape (n_queries,) or (n_queries, n_targets)
        std : ndarray of the same shape
            In the units of y. Only if `return_std` is set.

        Examples
        --------
        >>> from trueridge import KernelRidge
        >>> model = KernelRidge(alpha=0.01, kernel="rbf", amplitude=1.0).fit([[0], [1]], [1, 2])
        >>> model.predict([[0], [0.5], [9]], return_std=True)[1].round(2)
        array([0.1 , 0.35, 1.  ])
        """
        if not flag(return_std, "return_std"):
            return self._evaluate(X)
        bounds, loose = self._deviations(X, Posterior.bound_above)
        if loose:
            warn(
                f"At {loose:,} points the deviation may be much too large, though it is not too "
                "small. Use std_bounds to refine it, or raise max_memory if that is low.",
                ConvergenceWarning,
            )
        return self._evaluate(X), bounds.upper

    def std_bounds(self, X: ArrayLike, tol: float = 0.01) -> Bounds:
        """Prove bounds on the deviation that `predict` gives with `return_std`.

        Beyond 5,000 rows this takes an iterative solve for each point, so use it on few points.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features)
        tol : float, default=0.01
            How far apart the bounds may be, relative to the deviation with noise. If rounding or
            `max_iter` keeps them further apart, they still hold, and a warning says so.

        Returns
        -------
        lower, upper : ndarray of shape (n_queries,) or (n_queries, n_targets)
            A named tuple, in the units of y.

        Examples
        --------
        >>> from trueridge import KernelRidge
        >>> model = KernelRidge(alpha=0.01, kernel="rbf").fit([[0], [1]], [1, 2])
        >>> lower, upper = model.std_bounds([[0.5]])
        >>> bool(lower <= upper < lower + 1e-12)
        True
        """
        check_tol(tol)
        settings = settings_of(self, ignore)
        bounds, loose = self._deviations(
            X, lambda posterior, checker, cpu: posterior.bound(checker, float(tol), settings, cpu)
        )
        if loose:
            warn(
                f"At {loose:,} points the bounds hold, but are further apart than tol={tol:g}. "
                "Raise tol, max_iter or alpha, or standardise X.",
                ConvergenceWarning,
            )
        return bounds

    @property
    def amplitude_(self) -> float | Array:
        """The factor that puts deviations in the units of y, for each target."""
        check_is_fitted(self)
        problem, given = self._problem, checked_amplitude(self.amplitude)
        if given is None:  # the most likely one: √(yᵀa/n), with one row spent on an intercept
            kept = problem.weights > 0
            y = (problem.y - problem.mean(problem.y) * problem.intercept)[kept]
            unit = np.where(y.any(axis=0), np.abs(y).max(axis=0), 1.0)  # or yᵀa might underflow
            a = self.dual_coef_.reshape(problem.y.shape)[kept]
            energy = np.maximum(np.sum((y / unit) * (a / unit), axis=0), 0.0)
            values = unit * np.sqrt(energy / max(len(y) - problem.intercept, 1))
        else:
            values = np.full(len(problem.alpha), given)
        return float(values[0]) if self._flat else values

    def _deviations(
        self, X: ArrayLike, find: Callable[[Posterior, VarianceChecker, Cpu], Array]
    ) -> tuple[Bounds, int]:
        """Return the bounds that `find` reaches, and at how many points they fall short."""
        check_is_fitted(self)
        self._require_process()
        Z, alphas = query_rows(self, self._model.kernel, X), self._problem.alpha
        amplitude, close = np.atleast_1d(self.amplitude_), np.ones(Z.shape[0], dtype=bool)
        bounds = np.empty((2, Z.shape[0], len(alphas)))
        with open_cpu(self._resources) as cpu:
            height = min(cpu.resources.scratch // (32 * (Z.shape[1] + 8)) + 1, 2**16)
            for alpha in np.unique(alphas):
                posterior, targets = self._posterior(float(alpha)), alphas == alpha
                for some in spans(Z.shape[0], height):
                    checker = VarianceChecker(posterior.process, Z[some])
                    close[some] &= find(posterior, checker, cpu)
                    bounds[:, some, targets] = checker.deviations(amplitude[targets])
        return Bounds(*self._shaped(bounds)), int(np.count_nonzero(~close))

    def _require_process(self) -> None:
        if isinstance(self._model.kernel, Precomputed):
            raise ValueError(
                "A deviation needs k(z, z) at each new point, which a precomputed kernel does not "
                "give. Use a named kernel, a kernel object or a callable."
            )
        if self.certificate_.status == "uncertifiable":
            raise ValueError(
                "A deviation needs a positive semidefinite kernel and a positive alpha, but "
                f"{self.certificate_.reason}."
            )

    def _posterior(self, alpha: float) -> Posterior:
        model, problem = self._model, self._problem
        known, kept = _POSTERIORS.get(model, {}), problem.weights > 0
        if alpha in known:
            return known[alpha]
        if isinstance(model, DualModel):
            rows, weights = model.centres, model.weights
        else:
            rows, weights = self.X_fit_[kept], problem.weights[kept]
        # A merged weight is a sum, of at most one more term than there are rows that it replaced.
        error = problem.weight_error + (np.count_nonzero(kept) - len(weights)) * UNIT
        gram = Gram.of(model.kernel, rows)
        process = Process(gram, read_only(weights), alpha, problem.intercept, error)
        most = gram.size if self._method == "direct" else FACTORISED_ROWS
        posterior = Posterior(process, alpha / problem.weights[kept].mean(), most)
        _POSTERIORS[model] = {alpha: posterior}
        return posterior


def checked_amplitude(amplitude: object) -> float | None:
    """Return the parameter as a number, or None for "auto"."""
    if isinstance(amplitude, str) and amplitude == "auto":
        return None
    if isinstance(amplitude, bool) or not (
        isinstance(amplitude, Real) and 0 < float(amplitude) <= LARGEST
    ):
        raise ValueError(f'amplitude must be "auto" or a positive number; got {amplitude!r}.')
    return float(amplitude)
