"""What the two exact regressors have in common."""

from numbers import Real
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from trueridge._arrays import LARGEST, Array
from trueridge._estimators.arguments.parameters import check_tol, flag, settings_of
from trueridge._estimators.base import CheckedScore
from trueridge._estimators.exact.base import ExactEstimator
from trueridge._models.deviations import GaussianView
from trueridge._proof.rounding import Bounds
from trueridge._solve.settings import ignore


class ExactRegressor(CheckedScore, MultiOutputMixin, RegressorMixin, ExactEstimator):
    """An exact estimator whose outputs are numbers."""

    amplitude: float | str = "auto"

    @property
    def _as_process(self) -> GaussianView:
        given = checked_amplitude(self.amplitude)
        return GaussianView(self._fitted, given, settings_of(self, ignore), self._machine)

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
        Z = self._rows(X)
        if not flag(return_std, "return_std"):
            return self._fitted.predict(Z, self._machine)
        deviations = self._as_process.deviations(Z)
        return self._fitted.predict(Z, self._machine), deviations

    def predict_gradient(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Return the derivative of each prediction by each column. It carries no bound.

        It is the gradient of the fitted model, computed on the CPU. A smaller `tol` brings it
        closer to the exact model's. At a kink, it is the mean of the two one-sided derivatives. A
        precomputed kernel or a callable raises a ValueError.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features)
        return_std : bool, default=False
            Whether to give the gradient of the deviation too. Beyond 5,000 rows, that takes an
            iterative solve for each point.

        Returns
        -------
        of_mean : ndarray of shape (n_queries, n_features) or (n_queries, n_features, n_targets)
            In the units of y for each unit of the column.
        of_std : ndarray of the same shape
            Only if `return_std` is set.
        """
        of_mean = super().predict_gradient(X)
        if not flag(return_std, "return_std"):
            return of_mean
        return of_mean, self._as_process.deviation_gradients(self._rows(X))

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
        Z = self._rows(X)
        return self._as_process.bounds(Z, float(tol))

    @property
    def amplitude_(self) -> float | Array:
        """The factor that puts deviations in the units of y, for each target.

        The most likely one is known only as well as the fit is, and this is never under it.
        """
        check_is_fitted(self)
        return self._fitted.per_target(self._as_process.amplitudes().upper)

    @property
    def coef_(self) -> Array:
        """A linear regressor's weights, of shape (n_features,) or (n_targets, n_features).

        It predicts `X @ coef_.T + intercept_`. Sums and multiples of `Linear` on any columns are
        linear too.

        Examples
        --------
        >>> from trueridge import KernelRidge
        >>> KernelRidge(alpha=1e-6).fit([[1, 0], [0, 1], [1, 1]], [2, -1, 1]).coef_.round(3)
        array([ 2., -1.])
        """
        check_is_fitted(self)
        if (weights := self._fitted.linear_weights()) is None:
            raise AttributeError("Only a regressor with a linear kernel has coef_.")
        return self._fitted.shaped(weights).T


def checked_amplitude(amplitude: object) -> float | None:
    """Return the parameter as a number, or None for "auto"."""
    if isinstance(amplitude, str) and amplitude == "auto":
        return None
    if isinstance(amplitude, bool) or not (
        isinstance(amplitude, Real) and 0 < float(amplitude) <= LARGEST
    ):
        raise ValueError(f'amplitude must be "auto" or a positive number; got {amplitude!r}.')
    return float(amplitude)
