"""The exact regressor that tunes itself."""

import os
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from trueridge._estimators.calibrated import interval, intervals_of
from trueridge._estimators.foreign import in_memory
from trueridge._estimators.inputs import all_or_nothing, group_codes, training_data
from trueridge._estimators.parameters import flag
from trueridge._estimators.tuned import TunedEstimator
from trueridge._estimators.uncertain import Bounds, ExactRegressor
from trueridge._tuning.stages import QUICK
from trueridge._uncertainty.intervals import Intervals

INVERTED_ROWS = 4500
"""Up to so many rows, leave-one-out at one alpha calibrates the intervals sooner than refits do."""


class KernelRidgeCV(MultiOutputMixin, RegressorMixin, ExactRegressor, TunedEstimator):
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
        As for `KernelRidge`. An object whose gamma is set keeps it.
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
        weights of a sum, by gradient descent; a gamma that is set is then only its start. X is
        never changed: the scaling becomes part of `kernel_`.
    tol, solver, max_iter, max_memory, backend, n_jobs, verbose
        As for `KernelRidge`.
    warm_start, checkpoint
        As for `KernelRidge`. They apply to the final fit; the search is run again.
    random_state : int, generator or None, default=0
        Seeds the subsamples, the held-out rows of "auto", and the sketch.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (n_targets,)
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

    _intervals: Intervals | None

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
            Goes to the splitter. "auto" and a number of folds keep each group together, and so
            does the calibration of `predict_interval`.
        """
        with all_or_nothing(self):
            data = training_data(self, self._untuned_kernel(), X, y, sample_weight)
            per_target = flag(self.alpha_per_target, "alpha_per_target")
            messages = self._fit_tuned(data, groups, per_target=per_target)
            listed = np.iterable(self.cv) and not isinstance(self.cv, str)  # that ignores groups
            (groups,) = in_memory(groups=None if listed else groups)
            codes = group_codes(groups, len(data.y))
            rows = max(QUICK, int(INVERTED_ROWS / len(np.unique(self.alpha_)) ** (1 / 3)))
            self._intervals = intervals_of(self, codes, rows, learnt=self.scaling == "learned")
        self._warn_of(messages)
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
        check_is_fitted(self)
        return interval(self, self._intervals, X, coverage)
