"""What every estimator does: it checks its arguments, holds one fitted model, and delegates."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, Self, TypeVar

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from trueridge._arrays import Array, Rows
from trueridge._estimators.arguments.data import query_rows
from trueridge._estimators.arguments.foreign import in_memory
from trueridge._models.base import FittedModel, KernelModel
from trueridge._products.devices import Machine
from trueridge._system.resources import Resources
from trueridge.kernels._base import Kernel

Model = TypeVar("Model", bound=FittedModel)
ModelOfKernel = TypeVar("ModelOfKernel", bound=KernelModel)


class CheckedScore:
    """Comes before scikit-learn's mixins, whose `score` would read X and y apart, masks and all."""

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R² for a regressor, or the share of right labels for a classifier.

        Parameters
        ----------
        X : as for `predict`
        y : array of shape (n_queries,) or (n_queries, n_targets)
        sample_weight : array of shape (n_queries,) or None
        """
        X, y, sample_weight = in_memory(X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))  # type: ignore[misc]


class Estimator(BaseEstimator, Generic[Model]):
    """Subclasses define the parameters and `fit`."""

    max_memory: int | str | None
    n_jobs: int | None
    verbose: bool | str
    n_features_in_: int
    feature_names_in_: Array
    _fitted: Model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    @property
    def _machine(self) -> Machine:
        return Machine(getattr(self, "backend", "cpu"), Resources.of(self.n_jobs, self.max_memory))

    def _adopt(self, fitted: Model) -> None:
        """Hold a model, from a fit or from a file. A subclass also sets its public attributes."""
        self._fitted = fitted

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Leave the estimator as it was if a fit fails or is interrupted."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise


class KernelEstimator(Estimator[ModelOfKernel]):
    """An estimator on rows of numbers."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        kernel = getattr(self, "kernel", None)
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = isinstance(kernel, str) and kernel == "precomputed"
        return tags

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A name such as `kernel__gamma` gives the estimator a new kernel."""
        kernel = params.get("kernel", getattr(self, "kernel", None))
        names = [name for name in params if name.startswith("kernel__")]
        if names and isinstance(kernel, Kernel):
            changes = {name.removeprefix("kernel__"): params.pop(name) for name in names}
            params["kernel"] = kernel._with_params(**changes)
        super().set_params(**params)
        return self

    def _rows(self, X: ArrayLike) -> Rows:
        """Check the argument of `predict`."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return query_rows(self, self._fitted.kernel, X)

    def predict_gradient(self, X: ArrayLike) -> Array:
        """Return the derivative of each prediction by each column. It carries no bound.

        It is the gradient of the fitted model, computed on the CPU. `error_bound` says nothing of
        its distance to the exact model's gradient; a smaller `tol` brings the two closer. For a
        classifier, it is the gradient of `decision_function`.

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
        Z = self._rows(X)
        return self._fitted.gradient(Z, self._machine)
