"""What the estimators that approximate an exact model have in common."""

from abc import ABC, abstractmethod
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from trueridge._arrays import Array, Rows
from trueridge._estimators.inputs import all_or_nothing, query_rows, training_data
from trueridge._estimators.kernel_ridge import KernelRidge
from trueridge._estimators.parameters import KernelEstimator
from trueridge._estimators.progress import watching
from trueridge._products.cpu import Cpu
from trueridge._products.devices import open_cpu
from trueridge._proof.problem import Problem
from trueridge._solve.settings import Observer
from trueridge._solve.spectrum import Scores
from trueridge._system.resources import Resources
from trueridge.kernels._base import Kernel

_SHARED = ("alpha", "fit_intercept", "max_memory", "n_jobs", "verbose")


class ApproximateEstimator(MultiOutputMixin, RegressorMixin, KernelEstimator, ABC):
    """Ridge regression with a kernel that stands in for another. Subclasses define which."""

    alpha: ArrayLike
    fit_intercept: bool
    max_memory: int | str | None
    n_jobs: int | None
    verbose: bool | str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_kernel")

    @abstractmethod
    def _exact_parameters(self) -> dict[str, Any]:
        """Return the parameters of `KernelRidge` that describe the exact kernel."""

    @abstractmethod
    def _exact_kernel(self) -> Kernel: ...

    @abstractmethod
    def _fit(
        self, kernel: Kernel, X: Rows, problem: Problem, cpu: Cpu, observer: Observer
    ) -> Array:
        """Store all of the model but its intercepts, and return those."""

    @abstractmethod
    def _outputs(self, Z: Rows, cpu: Cpu) -> Array:
        """Return the predictions less the intercept, of shape (queries, targets)."""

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
        with all_or_nothing(self):
            data = training_data(self, self._exact_kernel(), X, y, sample_weight)
            problem = data.problem(self.alpha, self.fit_intercept)
            self._flat = data.flat
            with watching(self.verbose) as observer, open_cpu(self._resources) as cpu:
                self.intercept_ = self._per_target(
                    self._fit(data.kernel, data.X, problem, cpu, observer)
                )
            self._kernel = data.kernel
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
        check_is_fitted(self)
        return self._predict_rows(query_rows(self, self._kernel, X))

    def exact_model(self) -> KernelRidge:
        """Return the unfitted `KernelRidge` that this model approximates."""
        shared = {name: getattr(self, name) for name in _SHARED}
        return KernelRidge(**shared, **self._exact_parameters())

    def _predict_rows(self, Z: Rows) -> Array:
        with open_cpu(self._resources) as cpu:
            return self._shaped(self._outputs(Z, cpu) + self.intercept_)

    @property
    def _resources(self) -> Resources:
        return Resources.of(self.n_jobs, self.max_memory)

    def _shaped(self, columns: Array) -> Array:
        return columns[:, 0] if self._flat else columns

    def _columns(self, shaped: Array) -> Array:
        return shaped[:, None] if self._flat else shaped

    def _per_target(self, values: Array) -> float | Array:
        return float(values[0]) if self._flat else values
