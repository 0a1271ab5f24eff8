"""What the estimators that hold a certified exact model have in common."""

import os
import warnings
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from trueridge._arrays import Array, size_in_bytes
from trueridge._estimators.gradients import gradients, require_derivative, weights
from trueridge._estimators.inputs import Training, query_rows
from trueridge._estimators.outliers import ordinary_spread
from trueridge._estimators.parameters import KernelEstimator, flag, settings_of
from trueridge._estimators.progress import watching
from trueridge._estimators.resume import Checkpoint, carried_over, resumable
from trueridge._products.devices import open_cpu, open_device
from trueridge._products.interfaces import UnavailableError
from trueridge._proof.certificate import Certificate
from trueridge._solve.fit import fit
from trueridge._solve.settings import Progress, ignore
from trueridge._system.resources import Resources


class ExactEstimator(KernelEstimator):
    """Fits, stores and evaluates a certified model. Subclasses define the parameters."""

    kernel: Any
    fit_intercept: bool
    max_memory: int | str | None
    backend: str
    n_jobs: int | None
    verbose: bool | str
    warm_start: bool
    checkpoint: str | os.PathLike[str] | None
    dual_coef_: Array
    certificate_: Certificate

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == "precomputed"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @property
    def _resources(self) -> Resources:
        return Resources.of(self.n_jobs, self.max_memory)

    def _fit_exact(self, data: Training, alpha: object) -> None:
        kernel, problem = data.kernel, data.problem(alpha, self.fit_intercept)
        spread = ordinary_spread(problem)
        checkpoint = None
        if self.checkpoint is not None:
            checkpoint = Checkpoint(self.checkpoint, kernel, data.X, problem)
        start = checkpoint.read() if checkpoint else None
        if flag(self.warm_start, "warm_start") and start is None and self.__sklearn_is_fitted__():
            last = carried_over(self.dual_coef_, data.y.shape)
            start = last if resumable(self.certificate_) else None
        keep = checkpoint.offer if checkpoint else ignore
        history: dict[int, float] = {}
        with watching(self.verbose) as show:

            def observe(progress: Progress) -> None:
                if progress.excess is not None:
                    history[progress.iteration] = progress.excess
                show(progress)

            settings = replace(settings_of(self, observe), start=start, keep=keep)
            if spread is not None:
                settings = replace(settings, aim=settings.tol * spread)
            with open_device(self.backend, self._resources) as device:
                solution = fit(kernel, data.X, problem, settings, device)
        if checkpoint:
            checkpoint.write(solution.dual_coefficients * resumable(solution.certificate))

        self._model, self._flat, self._method = solution.model, data.flat, solution.method
        self._history = list(history.values())
        # Predictions never read X_fit_, so it is the caller's own array where memory is short.
        roomy = size_in_bytes(data.X) <= self._resources.memory / 8
        self.X_fit_, self._problem = data.X.copy() if roomy else data.X, problem
        self.dual_coef_ = self._shaped(solution.dual_coefficients)
        self.intercept_ = float(solution.intercept[0]) if data.flat else solution.intercept
        self.certificate_ = solution.certificate
        self.n_iter_ = solution.iterations

    def _warn_unless_certified(self) -> None:
        if self.certificate_.status != "certified":
            message = " ".join(str(self.certificate_).splitlines())
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _shaped(self, columns: Array) -> Array:
        return columns[..., 0] if self._flat else columns

    def _evaluate(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        Z = query_rows(self, self._model.kernel, X)
        try:
            with open_device(self.backend, self._resources) as device:
                return self._shaped(self._model.predict(Z, device))
        except UnavailableError as error:
            message = (
                f"Predicting on the CPU, within the same bound, because backend={self.backend!r} "
                f'is not available here. set_params(backend="cpu") stops this warning. {error}'
            )
        warnings.warn(message, UserWarning, stacklevel=3)
        with open_cpu(self._resources) as cpu:
            return self._shaped(self._model.predict(Z, cpu))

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
        if not is_regressor(self) or (found := weights(self._model)) is None:
            raise AttributeError("Only a regressor with a linear kernel has coef_.")
        return self._shaped(found).T

    @available_if(is_regressor)
    def predict_gradient(self, X: ArrayLike) -> Array:
        """Return the derivative of each prediction by each column. It carries no bound.

        It is the gradient of the fitted model, computed on the CPU. `error_bound` says nothing of
        its distance to the exact model's gradient; a smaller `tol` brings the two closer.

        At a kink, as where a value equals a training row's under `Laplacian`, it is the mean of
        the two one-sided derivatives. A precomputed kernel or a callable raises a ValueError.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries, n_features) or (n_queries, n_features, n_targets)
            In the units of y for each unit of the column.

        Examples
        --------
        >>> import numpy as np
        >>> from trueridge import KernelRidge
        >>> X = np.linspace(0, 6, 200)[:, None]
        >>> model = KernelRidge(alpha=1e-4, kernel="rbf").fit(X, np.sin(X[:, 0]))
        >>> model.predict_gradient([[np.pi]]).round(2)
        array([[-1.]])
        """
        check_is_fitted(self)
        require_derivative(self._model)
        Z = query_rows(self, self._model.kernel, X)
        with open_cpu(self._resources) as cpu:
            return self._shaped(gradients(self._model, Z, cpu))

    def error_bound(self, X: ArrayLike) -> Array:
        """Bound the distance from each prediction to the exact model's, rounding included.

        This is the error of the computation. It is not a prediction interval, and says
        nothing of the distance to the truth.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_targets)
            In the units of y. Infinite if the fit is uncertifiable.
        """
        check_is_fitted(self)
        Z = query_rows(self, self._model.kernel, X)
        with open_cpu(self._resources) as cpu:
            return self._shaped(self._model.error_bound(Z, cpu))
