"""The exact regressor that tunes itself."""

import os
from dataclasses import replace
from typing import Any, Self

from numpy.typing import ArrayLike

from trueridge._estimators.arguments.data import group_codes, training_data
from trueridge._estimators.arguments.foreign import in_memory
from trueridge._estimators.arguments.parameters import flag, settings_of
from trueridge._estimators.exact.regressor import ExactRegressor
from trueridge._estimators.exact.search import search, untuned_kernel
from trueridge._proof.rounding import Bounds
from trueridge._solve.settings import ignore
from trueridge._uncertainty.calibration import inverted_rows_after_tuning
from trueridge._warnings import warn


class KernelRidgeCV(ExactRegressor):
    """Kernel ridge regression that chooses alpha, gamma and the scaling of the columns.

    It takes the lowest cross-validated mean squared error and, among scores within 0.1%
    of that, the largest alpha. Then it fits all the rows and certifies the model.

    Parameters
    ----------
    alphas : array of shape (n_alphas,) or None, default=None
        None searches all that can be certified, in steps of a third of a decade.
    gammas : array of shape (n_gammas,) or None, default=None
        For the columns as `scaling` leaves them. None begins with a grid that suits the
        data, and extends it while the best value is at its edge.
    kernel : str, kernel object or callable, default="rbf"
        As for `KernelRidge`. Each gamma that is None is tuned, in a sum or a product too, and
        one that is set is kept.
    degree, coef0, kernel_params
        As for `KernelRidge`.
    cv : {"auto", "loo", "gcv"}, int, splitter or list of splits, default="auto"
        "auto" is exact leave-one-out up to about 2,000 rows, and random held-out rows
        beyond. An int is a number of folds, which are not shuffled. Equal rows are held out
        together, unless you give a splitter or a list of splits.
    alpha_per_target : bool, default=False
        Whether each target gets an alpha of its own. They always share gamma.
    fit_intercept : bool, default=True
    scaling : {"auto", "standard", "learned", "none"}, default="auto"
        "standard" divides each column by its standard deviation, and "auto" scores that and
        "none" on a subsample. "learned" finds a gamma for each column of each term, and the
        weights of a sum, by gradient descent; a gamma that is set is then only its start, unless
        scikit-learn's bounds hold it. X is never changed: the scaling becomes part of `kernel_`.
    tol, solver, max_iter, max_memory, backend, n_jobs, verbose
        As for `KernelRidge`.
    warm_start, checkpoint
        As for `KernelRidge`. They apply to the final fit; the search is run again.
    random_state : int, generator or None, default=0
        Seeds the subsamples, the held-out rows of "auto", and the sketch.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (n_targets,)
        It includes the noise of any `WhiteKernel`, which `kernel_` no longer has.
    kernel_ : kernel object
        The kernel of the final fit, which `KernelRidge` takes as it is.
    gamma_ : float, ndarray of shape (n_features,) or None
        For X as it was given, so that `KernelRidge` takes it as it is. It has a value for
        each feature if the columns were scaled. A sum or product has its gammas in `kernel_`.
    scaling_ : {"standard", "learned", "none"}
    cv_ : {"loo", "gcv", "held-out"}
        How the candidates were scored.
    cv_mse_ : float or ndarray of shape (n_targets,)
        The score of the choice. It is a little optimistic for a kernel learnt on the same rows.
    cv_results_ : dict of ndarrays
        A table with a row for each candidate that was scored: "scaling", "gamma", "alpha",
        "n_samples" (trained on), "mse" (weighted, and averaged over the targets), its
        interval "mse_lower" and "mse_upper", "kind" ("exact", "bounded" or "estimated")
        and "chosen".
    amplitude_, certificate_, dual_coef_, intercept_, X_fit_, n_iter_
        As for `KernelRidge`, of the final fit.

    See Also
    --------
    SearchDisplay : Plots `cv_results_`.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(150, 2)) * [1, 1000]
    >>> y = np.sin(6 * X[:, 0]) + X[:, 1] / 1000 + rng.normal(scale=0.05, size=150)
    >>> model = KernelRidgeCV().fit(X, y)
    >>> model.scaling_, model.certificate_.status
    ('standard', 'certified')
    >>> model.predict([[0.25, 500]]).round(1)
    array([1.5])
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
        alpha_per_target: bool = False,
        fit_intercept: bool = True,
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
        self.alpha_per_target = alpha_per_target
        self.fit_intercept = fit_intercept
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
        y : array of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : float, array of shape (n_samples,) or None
            Weighs both the fits and their scores.
        groups : array of shape (n_samples,) or None
            Each group stays together, in the search and in the calibration of `predict_interval`.
            Splits of your own that would part a group are refused.
        """
        with self._all_or_nothing():
            X, y, sample_weight, groups = in_memory(
                X, y=y, sample_weight=sample_weight, groups=groups
            )
            data = training_data(self, untuned_kernel(self), X, y, sample_weight)
            per_target = flag(self.alpha_per_target, "alpha_per_target")
            choice = search(self, data, groups, per_target=per_target)
            model = replace(self._solve(choice.data, choice.tuning.alpha), tuning=choice.tuning)
            calibration = model.calibration(
                group_codes(groups, len(data.y)),
                inverted_rows_after_tuning(model.problem.alpha),
                settings_of(self, ignore),
            )
            learnt_columns = data.X.shape[1] if self.scaling == "learned" else 0
            self._adopt(model.with_intervals(calibration, learnt_columns, self._machine))
        for message in choice.warnings:
            warn(message)
        self._warn_unless_certified()
        return self

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> Bounds:
        """Return intervals for new observations, calibrated on rows that the model did not fit.

        They are wider where the data are noisier or sparser. The coverage is an average over new
        rows that resemble the training rows: drift, or a time series, voids it.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_queries, n_features)
            For a precomputed kernel, of shape (n_queries, n_samples).
        coverage : float, default=0.9
            If the training rows are too few for it, the intervals are infinite, with a warning.

        Returns
        -------
        lower, upper : ndarray of shape (n_queries,) or (n_queries, n_targets)
            A named tuple, in the units of y.

        Examples
        --------
        >>> import numpy as np
        >>> x = np.linspace(0, 1, 400)
        >>> y = np.random.default_rng(0).normal(np.sin(6 * x), scale=0.02 + x / 5)
        >>> lower, upper = KernelRidgeCV().fit(x[:, None], y).predict_interval([[0.1], [0.9]])
        >>> (upper - lower).round(1)
        array([0.1, 0.6])
        """
        Z = self._rows(X)
        return self._fitted.interval(Z, coverage, self._machine)
