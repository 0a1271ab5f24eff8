"""The exact classifiers."""

import os
from dataclasses import replace
from typing import Any, Self

from numpy.typing import ArrayLike

from trueridge._arrays import Array
from trueridge._estimators.arguments.foreign import in_memory
from trueridge._estimators.arguments.parameters import kernel_of
from trueridge._estimators.exact.labels import OneVersusRest
from trueridge._estimators.exact.search import search, untuned_kernel
from trueridge._warnings import warn


class KernelRidgeClassifier(OneVersusRest):
    """Kernel ridge regression on ±1 for each class against the rest, with proven labels.

    Parameters
    ----------
    alpha : float or array of shape (n_classes,), default=1
        The ridge. Two classes make one target, and take one alpha.
    kernel, gamma, degree, coef0, kernel_params
        As for `KernelRidge`.
    fit_intercept : bool, default=True
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weight of each class's rows. "balanced" gives every class the same
        total weight.
    tol, solver, max_iter, max_memory, backend, n_jobs, random_state, verbose
        As for `KernelRidge`.
    warm_start, checkpoint
        Likewise.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    certificate_, dual_coef_, intercept_, X_fit_, n_iter_
        As for `KernelRidge`. They describe `decision_function`, as `error_bound` does.

    Examples
    --------
    >>> X = [[0.0], [1.0], [3.0], [4.0]]
    >>> model = KernelRidgeClassifier(kernel="rbf").fit(X, ["low", "low", "high", "high"])
    >>> model.predict([[0.5], [3.5]]).tolist()
    ['low', 'high']
    >>> model.certain([[0.5], [2.0]])  # the second is a tie
    array([ True, False])
    """

    def __init__(
        self,
        alpha: ArrayLike = 1,
        *,
        kernel: Any = "linear",
        gamma: ArrayLike | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-3,
        solver: str = "auto",
        max_iter: int | None = None,
        max_memory: int | str | None = None,
        backend: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | str = "auto",
        warm_start: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.solver = solver
        self.max_iter = max_iter
        self.max_memory = max_memory
        self.backend = backend
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.checkpoint = checkpoint

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit and certify. A missed tolerance keeps the model and raises a warning.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, of shape (n_samples, n_samples).
        y : array of shape (n_samples,)
            Labels of any type that can be sorted.
        sample_weight : float, array of shape (n_samples,) or None
        """
        return self._fit_from(None, X, y, sample_weight)

    def _fit_from(self, start: Array | None, X: Any, y: Any, sample_weight: Any) -> Self:
        with self._all_or_nothing():
            data, _ = self._encoded(kernel_of(self), X, y, sample_weight)
            self._adopt(self._solve(data, self.alpha, start))
        self._warn_unless_certified()
        return self


class KernelRidgeClassifierCV(OneVersusRest):
    """`KernelRidgeClassifier` that chooses alpha, gamma and the scaling of the columns.

    It searches as `KernelRidgeCV` does, by the squared error of the ±1 targets, which is
    far less noisy than the fraction of wrong labels.

    Parameters
    ----------
    alphas, gammas, kernel, degree, coef0, kernel_params, cv, fit_intercept, scaling
        As for `KernelRidgeCV`. A number of folds is stratified by class.
    class_weight : dict, "balanced" or None, default=None
        As for `KernelRidgeClassifier`. It weighs the scores too.
    tol, solver, max_iter, max_memory, backend, n_jobs, random_state, verbose
        As for `KernelRidgeCV`.
    warm_start, checkpoint
        Likewise.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    alpha_, kernel_, gamma_, scaling_, cv_, cv_mse_, cv_results_
        As for `KernelRidgeCV`.
    certificate_, dual_coef_, intercept_, X_fit_, n_iter_
        As for `KernelRidgeClassifier`, of the final fit.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = KernelRidgeClassifierCV().fit(X[::2], y[::2])
    >>> model.scaling_, model.score(X[1::2], y[1::2]) > 0.95
    ('standard', True)
    >>> bool(model.certain(X[1::2]).all())
    True
    """

    def __init__(
        self,
        alphas: ArrayLike | None = None,
        *,
        gammas: ArrayLike | None = None,
        kernel: Any = "rbf",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        cv: Any = "auto",
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        scaling: str = "auto",
        tol: float = 1e-3,
        solver: str = "auto",
        max_iter: int | None = None,
        max_memory: int | str | None = None,
        backend: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool | str = "auto",
        warm_start: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.alphas = alphas
        self.gammas = gammas
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.scaling = scaling
        self.tol = tol
        self.solver = solver
        self.max_iter = max_iter
        self.max_memory = max_memory
        self.backend = backend
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.checkpoint = checkpoint

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Search, fit and certify. A choice at the edge of a given grid raises a warning.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, of shape (n_samples, n_samples).
        y : array of shape (n_samples,)
            Labels of any type that can be sorted.
        sample_weight : float, array of shape (n_samples,) or None
        groups : array of shape (n_samples,) or None
            Each group stays together. Splits of your own that would part a group are refused.
        """
        with self._all_or_nothing():
            X, y, sample_weight, groups = in_memory(
                X, y=y, sample_weight=sample_weight, groups=groups
            )
            data, labels = self._encoded(untuned_kernel(self), X, y, sample_weight)
            choice = search(self, data, groups, labels=labels)
            model = self._solve(choice.data, choice.tuning.alpha)
            self._adopt(replace(model, tuning=choice.tuning))
        for message in choice.warnings:
            warn(message)
        self._warn_unless_certified()
        return self
