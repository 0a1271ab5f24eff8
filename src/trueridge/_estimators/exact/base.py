"""What the estimators that hold a certified exact model have in common."""

import os
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from trueridge._arrays import Array
from trueridge._estimators.arguments.data import Training
from trueridge._estimators.arguments.outliers import ordinary_spread
from trueridge._estimators.arguments.parameters import flag, settings_of
from trueridge._estimators.base import KernelEstimator
from trueridge._estimators.exact.resume import Checkpoint, carried_over, resumable
from trueridge._estimators.progress import watching
from trueridge._models.exact import ExactModel
from trueridge._proof.certificate import Certificate
from trueridge._solve.fit import fit
from trueridge._solve.settings import Progress, ignore
from trueridge._warnings import warn


class NotCertifiedWarning(ConvergenceWarning):
    """A fit has missed its tolerance. Its certificate says why."""


def warn_unless_certified(certificate: Certificate) -> None:
    if certificate.status != "certified":
        warn(" ".join(str(certificate).splitlines()), NotCertifiedWarning)


class ExactEstimator(KernelEstimator[ExactModel]):
    """Fits and holds a certified model. Subclasses define the parameters."""

    kernel: Any
    fit_intercept: bool
    backend: str
    warm_start: bool
    checkpoint: str | os.PathLike[str] | None
    certificate_: Certificate

    def _adopt(self, fitted: ExactModel) -> None:
        super()._adopt(fitted)
        solution = fitted.solution
        self.X_fit_ = fitted.rows.X
        self.dual_coef_ = fitted.shaped(solution.dual_coefficients)
        self.intercept_ = fitted.per_target(solution.intercept)
        self.certificate_ = solution.certificate
        self.n_iter_ = solution.iterations
        if fitted.classes is not None:
            self.classes_ = fitted.classes
        if (tuning := fitted.tuning) is not None:
            self.alpha_ = tuning.alpha
            self.gamma_ = tuning.gamma
            self.kernel_ = fitted.kernel
            self.scaling_ = tuning.scaling
            self.cv_ = tuning.criterion
            self.cv_mse_ = fitted.per_target(tuning.mse)
            self.cv_results_ = tuning.results

    def _solve(self, data: Training, alpha: object, start: Array | None = None) -> ExactModel:
        """Fit and certify, from given coefficients, a checkpoint, or the last fit if asked."""
        problem = data.problem(alpha, self.fit_intercept)
        spread = ordinary_spread(problem)
        checkpoint = None
        if self.checkpoint is not None:
            checkpoint = Checkpoint(self.checkpoint, data.kernel, data.X, problem)
        start = checkpoint.read() if checkpoint else start
        if flag(self.warm_start, "warm_start") and start is None and self.__sklearn_is_fitted__():
            last = carried_over(self.dual_coef_, data.y.shape)
            start = last if resumable(self.certificate_) else None
        keep = checkpoint.offer if checkpoint else ignore
        history: dict[int, float] = {}
        machine = self._machine
        with watching(self.verbose) as show:

            def observe(progress: Progress) -> None:
                if progress.excess is not None:
                    history[progress.iteration] = progress.excess
                show(progress)

            settings = replace(settings_of(self, observe), start=start, keep=keep)
            if spread is not None:
                settings = replace(settings, aim=settings.tol * spread)
            with machine.device() as device:
                solution = fit(data.kernel, data.X, problem, settings, device)
        if checkpoint:
            checkpoint.write(solution.dual_coefficients * resumable(solution.certificate))
        model = ExactModel.of(data.X, problem, solution, data.flat, machine)
        return replace(model, classes=data.classes, history=tuple(history.values()))

    def _warn_unless_certified(self) -> None:
        warn_unless_certified(self.certificate_)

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
        Z = self._rows(X)
        return self._fitted.error_bound(Z, self._machine)
