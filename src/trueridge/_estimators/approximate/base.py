"""What the estimators that approximate an exact model have in common."""

from abc import ABC, abstractmethod
from typing import Any, Self, TypeVar

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from trueridge._arrays import Array, Rows
from trueridge._estimators.arguments.data import training_data
from trueridge._estimators.base import CheckedScore, KernelEstimator
from trueridge._estimators.exact.kernel_ridge import KernelRidge
from trueridge._estimators.progress import watching
from trueridge._models.approximate import ApproximateModel
from trueridge._products.cpu import Cpu
from trueridge._proof.problem import Problem
from trueridge._solve.settings import Observer
from trueridge._solve.spectrum import Scores
from trueridge.kernels._base import Kernel

Model = TypeVar("Model", bound=ApproximateModel)

_SHARED = ("alpha", "fit_intercept", "max_memory", "n_jobs", "verbose")


class ApproximateEstimator(
    CheckedScore, MultiOutputMixin, RegressorMixin, KernelEstimator[Model], ABC
):
    """Ridge regression with a kernel that stands in for another. Subclasses define which."""

    alpha: ArrayLike
    fit_intercept: bool

    def _adopt(self, fitted: Model) -> None:
        super()._adopt(fitted)
        self.intercept_ = fitted.per_target(fitted.intercept)

    @abstractmethod
    def _exact_parameters(self) -> dict[str, Any]:
        """Return the parameters of `KernelRidge` that describe the exact kernel."""

    @abstractmethod
    def _exact_kernel(self) -> Kernel: ...

    @abstractmethod
    def _solve(
        self, kernel: Kernel, X: Rows, problem: Problem, flat: bool, cpu: Cpu, observer: Observer
    ) -> Model: ...

    @abstractmethod
    def _scores(
        self, kernel: Kernel, X: Rows, problem: Problem, alphas: Array, cpu: Cpu, observer: Observer
    ) -> Scores:
        """Score the model at each alpha."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit. Nothing is proven of the distance to the exact model until `audit` measures it.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : float, array of shape (n_samples,) or None
        """
        with self._all_or_nothing():
            data = training_data(self, self._exact_kernel(), X, y, sample_weight)
            problem = data.problem(self.alpha, self.fit_intercept)
            with watching(self.verbose) as observer, self._machine.cpu() as cpu:
                self._adopt(self._solve(data.kernel, data.X, problem, data.flat, cpu, observer))
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Predict.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_targets)
        """
        Z = self._rows(X)
        return self._fitted.predict(Z, self._machine)

    def exact_model(self) -> KernelRidge:
        """Return the unfitted `KernelRidge` that this model approximates."""
        shared = {name: getattr(self, name) for name in _SHARED}
        return KernelRidge(**shared, **self._exact_parameters())
