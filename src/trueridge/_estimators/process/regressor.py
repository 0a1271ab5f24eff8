"""The Gaussian process."""

from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array

from trueridge._arrays import UNIT, Array, unmasked, whole_number
from trueridge._estimators.arguments.data import Training, query_rows
from trueridge._estimators.arguments.parameters import check_tol, flag
from trueridge._estimators.base import CheckedScore, KernelEstimator
from trueridge._estimators.exact.base import NotCertifiedWarning
from trueridge._estimators.process import arguments, compatible
from trueridge._estimators.process.learning import learn
from trueridge._learn.likelihood.family import family_of
from trueridge._models.base import checked_coverage
from trueridge._models.process.data import ProcessData
from trueridge._models.process.posterior import ProcessModel
from trueridge._models.process.prior import Covariance, Distribution, Prior
from trueridge._proof.rounding import Bounds
from trueridge._solve.settings import Settings
from trueridge._warnings import warn
from trueridge.kernels._base import Kernel


class GaussianProcessRegressor(
    CheckedScore, MultiOutputMixin, RegressorMixin, KernelEstimator[ProcessModel]
):
    """Gaussian process regression and kriging, in place of scikit-learn's class of this name.

    The mean comes with a certificate, and no deviation is smaller than the exact one. Before `fit`,
    `predict` and `sample_y` describe the prior.

    Parameters
    ----------
    kernel : kernel object or None, default=None
        From `trueridge.kernels` or from scikit-learn's Gaussian processes. None means
        scikit-learn's `ConstantKernel() * RBF()`. The noise of a white term is part of every
        deviation, covariance and sample.
    alpha : float or array of shape (n_samples,), default=1e-10
        A known variance of the noise of the training rows. It is not learnt.
    optimizer : "fmin_l_bfgs_b", callable or None, default="fmin_l_bfgs_b"
        None keeps the kernel as it is. The default, which keeps scikit-learn's name, maximises the
        likelihood by Fisher's scoring. A callable is given the loss, a first theta and `bounds`,
        and returns the best theta and its loss.
    n_restarts_optimizer : int, default=0
        The number of further searches, from random starts.
    normalize_y : bool, default=False
        Whether the kernel and alpha describe the targets after standardising.
    copy_X_train : bool, default=True
        If False, `X_train_` may be the array that `fit` was given, which must then not change.
    n_targets : int or None, default=None
        The number of targets of the prior. If it is set, y must have as many.
    random_state : int, generator or None, default=None
        Seeds the restarts.
    trend : None, "constant", "linear" or list of columns, default=None
        Terms with unknown coefficients. "constant" is ordinary kriging, and "linear" adds every
        column. Listed columns, by position or name, are covariates beside a constant, and the
        kernel sees only the others. With a trend, the likelihood is the restricted one.
    tol : float, default=1e-3
        How far the mean may be from the exact one, relative to each target's standard deviation.
    max_memory : int, str or None, default=None
        As for `KernelRidge`.
    backend : str, default="cpu"
        As for `KernelRidge`. Learning, dense factors and deviations always use the CPU.
    n_jobs : int or None, default=None
        The number of threads. None uses every core that the process may use.

    Attributes
    ----------
    kernel_ : kernel object
        The learnt kernel, of the same kind and form as `kernel`.
    certificate_ : Certificate
        A dense solve with a tiny alpha often cannot be certified, and does not warn of that.
    likelihood_method_ : {"exact", "sparse"}
        Beyond 5,000 rows, the likelihood is approximated with a sparse factor.
    X_train_ : ndarray of shape (n_samples, n_features)
    y_train_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        Standardised, if `normalize_y` is set.
    alpha_ : ndarray of the same shape
        The dual coefficients for `y_train_`.

    Examples
    --------
    >>> import numpy as np
    >>> from trueridge.kernels import RBF, White
    >>> X = np.linspace(0, 6, 200)[:, None]
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.1, 200)
    >>> model = GaussianProcessRegressor(1.0 * RBF() + White()).fit(X, y)
    >>> round(model.kernel_.k2.noise, 2)
    0.01
    >>> np.round(model.predict([[1.57]], return_std=True), 1)
    array([[1. ],
           [0.1]])
    """

    def __init__(
        self,
        kernel: Any = None,
        *,
        alpha: ArrayLike = 1e-10,
        optimizer: Any = "fmin_l_bfgs_b",
        n_restarts_optimizer: int = 0,
        normalize_y: bool = False,
        copy_X_train: bool = True,
        n_targets: int | None = None,
        random_state: Any = None,
        trend: Any = None,
        tol: float = 1e-3,
        max_memory: int | str | None = None,
        backend: str = "cpu",
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.alpha = alpha
        self.optimizer = optimizer
        self.n_restarts_optimizer = n_restarts_optimizer
        self.normalize_y = normalize_y
        self.copy_X_train = copy_X_train
        self.n_targets = n_targets
        self.random_state = random_state
        self.trend = trend
        self.tol = tol
        self.max_memory = max_memory
        self.backend = backend
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.requires_fit = False
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the kernel's parameters, and then condition on the data.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            Or a list of objects, if the kernel is one of scikit-learn's that takes them.
        y : array of shape (n_samples,) or (n_samples, n_targets)
        """
        return self._fit(X, y, None, self.alpha)

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        alpha: ArrayLike | None = None,
    ) -> Self:
        """Add rows, and keep the kernel and any standardisation of y. The first call is `fit`.

        Parameters
        ----------
        X, y : as for `fit`
        sample_weight : float, array of shape (n_samples,) or None
            Divides each row's alpha and white noise. A row of weight 0 is left out.
        alpha : float, array of shape (n_samples,) or None
            For these rows. None means the estimator's alpha, which must then be one number.
        """
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, sample_weight, self.alpha if alpha is None else alpha)
        check_tol(self.tol)
        model = self._fitted
        if model.covariance.objects is None:
            new = arguments.checked_data(self, X, y, sample_weight, reset=False)
        else:
            model, rows = model.knowing(arguments.objects_of(X))
            new = arguments.numbered_data(rows, y, sample_weight)
        if new.y.shape[1] != model.targets:
            raise ValueError(f"y has {new.y.shape[1]} targets, but the fit had {model.targets}.")
        alphas = arguments.new_alphas(alpha, self.alpha, len(new.y))
        kept = new.weights > 0
        data = model.data.extended(new.X[kept], new.y[kept], alphas[kept], new.weights[kept])
        start = np.zeros(data.y.shape)
        start[: len(model.data.y)] = model.exact.solution.dual_coefficients
        settings = Settings(float(self.tol), start=start)
        self._adopt(
            self._conditioned(model.covariance, data, model.learnt, model.exact.flat, settings)
        )
        return self._warned()

    def _fit(self, X: ArrayLike, y: ArrayLike, sample_weight: Any, alpha: ArrayLike) -> Self:
        kernel = arguments.given_kernel(self.kernel)
        check_tol(self.tol)
        with self._all_or_nothing():
            objects = arguments.objects_of(X) if arguments.takes_objects(kernel) else None
            if objects is None:
                given = arguments.checked_data(self, X, y, sample_weight, reset=True)
            elif self.trend in (None, "constant"):
                rows = np.arange(len(objects), dtype=np.float64)[:, None]
                given = arguments.numbered_data(rows, y, sample_weight)
            else:
                raise ValueError('A kernel on objects takes only trend=None or trend="constant".')
            data, columns = self._process_data(given, alpha)
            learnt = learn(self, kernel, data.observations(columns), objects, self._machine)
            covariance = Covariance(learnt.ours, columns)
            settings = Settings(float(self.tol))
            model = self._conditioned(covariance, data, learnt.theirs, given.flat, settings)
            self._adopt(replace(model, likelihood=learnt.likelihood) if model.sparse else model)
        return self._warned()

    def _process_data(
        self, given: Training, alpha: ArrayLike
    ) -> tuple[ProcessData, tuple[int, ...] | None]:
        """Also return the columns that the kernel sees."""
        targets = given.y.shape[1]
        if self.n_targets is not None and self._prior_targets() != targets:
            raise compatible.wrong_targets(self.n_targets, targets)
        kept = given.weights > 0
        borrowed = not flag(self.copy_X_train, "copy_X_train") and kept.all()
        X = given.X if borrowed else given.X[kept]
        y = given.y[kept]
        names = getattr(self, "feature_names_in_", None)
        trend, columns = arguments.trend_of(self.trend, X.shape[1], names)
        arguments.check_rank(trend, X, names)
        level = np.zeros(targets)
        scale = np.ones(targets)
        if flag(self.normalize_y, "normalize_y"):
            level = y.mean(axis=0)
            spread = y.std(axis=0)
            scale = np.where(spread > 16 * UNIT * np.abs(level), spread, 1.0)
        alphas = arguments.row_alphas(alpha, len(kept))[kept]
        return ProcessData(X, y - level, alphas, given.weights[kept], trend, level, scale), columns

    def _conditioned(
        self, covariance: Covariance, data: ProcessData, learnt: Any, flat: bool, settings: Settings
    ) -> ProcessModel:
        try:
            return ProcessModel.of(covariance, data, learnt, flat, settings, self._machine)
        except np.linalg.LinAlgError as error:
            if isinstance(learnt, Kernel):
                raise
            inputs = covariance.objects
            inputs = data.observations(covariance.columns).X if inputs is None else inputs
            raise compatible.not_definite(error, learnt, inputs) from None

    def _adopt(self, fitted: ProcessModel) -> None:
        super()._adopt(fitted)
        data = fitted.data
        objects = fitted.covariance.objects
        self.kernel_ = fitted.learnt
        self.certificate_ = fitted.certificate
        self.likelihood_method_ = "sparse" if fitted.sparse else "exact"
        self.X_train_ = data.X if objects is None else objects[data.X[:, 0].astype(np.intp)]
        self.y_train_ = fitted.exact.shaped(data.y / data.scale)
        self.alpha_ = fitted.exact.shaped(fitted.exact.solution.dual_coefficients / data.scale)

    def _warned(self) -> Self:
        dense = self._fitted.exact.solution.method == "direct"
        if not dense and self.certificate_.status != "certified":
            warn(" ".join(str(self.certificate_).splitlines()), NotCertifiedWarning)
        return self

    def _prior_targets(self) -> int:
        return 1 if self.n_targets is None else whole_number(self.n_targets, "n_targets", least=1)

    @property
    def _model(self) -> ProcessModel:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This GaussianProcessRegressor has not been fitted yet.")
        return self._fitted

    def _posterior_at(self, X: ArrayLike) -> tuple[ProcessModel, Array]:
        """Return the fitted model, and the checked rows for it."""
        model = self._model
        if model.covariance.objects is not None:
            return model.knowing(arguments.objects_of(X))
        Z = query_rows(self, arguments.ANY_ROWS, arguments.not_sparse(X))
        model.covariance.whole.check(Z)
        return model, Z

    def _process_at(self, X: ArrayLike) -> tuple[Distribution, Array]:
        """Do the same, but before a fit return the prior."""
        if self.__sklearn_is_fitted__():
            return self._posterior_at(X)
        if self.trend is not None:
            raise NotFittedError("A trend's coefficients have no prior, so call fit first.")
        kernel = arguments.given_kernel(self.kernel)
        objects = arguments.objects_of(X) if arguments.takes_objects(kernel) else None
        if objects is None:
            Z = check_array(unmasked(X, "X"), dtype=np.float64, input_name="X")
        else:
            Z = np.arange(len(objects), dtype=np.float64)[:, None]
        ours = family_of(kernel, Z.shape[1], objects).first
        ours.check(Z)
        return Prior(Covariance(ours), np.ones(self._prior_targets())), Z

    def predict(
        self, X: ArrayLike, return_std: bool = False, return_cov: bool = False
    ) -> Array | tuple[Array, Array]:
        """Return the mean, to within `error_bound(X)` of the exact one, and perhaps its spread.

        The spread is that of the function plus any white term. It leaves out alpha.

        Parameters
        ----------
        X : array of shape (n_queries, n_features)
        return_std : bool, default=False
            Whether to give deviations too. They are proven never to be too small. Up to 5,000
            rows they are exact but for rounding, and beyond they aim to be within 3%.
        return_cov : bool, default=False
            Whether to give the covariance too. Beyond 5,000 rows, each point takes a solve.

        Returns
        -------
        mean : ndarray of shape (n_queries,) or (n_queries, n_targets)
        std : ndarray of the same shape
        cov : ndarray of shape (n_queries, n_queries) or (n_queries, n_queries, n_targets)
        """
        if return_std and return_cov:
            raise compatible.std_and_cov()
        process, Z = self._process_at(X)
        if not (return_std or return_cov):
            return _squeezed(process.outputs(Z, self._machine))
        spread = (process.deviations if return_std else process.covariances)(Z, self._machine)
        return _squeezed(process.outputs(Z, self._machine)), _squeezed(spread)

    def sample_y(self, X: ArrayLike, n_samples: int = 1, random_state: Any = 0) -> Array:
        """Draw functions from the process: in geostatistics, conditional simulations.

        Beyond 5,000 points or training rows, no covariance matrix is formed. The draws are then
        approximate, and a warning says so.

        Parameters
        ----------
        X : array of shape (n_queries, n_features)
        n_samples : int, default=1
        random_state : int, generator or None, default=0

        Returns
        -------
        ndarray of shape (n_queries, n_samples) or (n_queries, n_targets, n_samples)
        """
        count = whole_number(n_samples, "n_samples", least=1)
        process, Z = self._process_at(X)
        samples = process.samples(Z, count, arguments.random_of(random_state), self._machine)
        return samples[:, 0] if samples.shape[1] == 1 else samples

    def predict_average(self, X: ArrayLike, weights: ArrayLike | None = None) -> tuple[Any, Any]:
        """Return the mean over some points, and its deviation: in geostatistics, block kriging.

        It takes one solve, and no covariance matrix. The deviation is proven never to be too small.

        Parameters
        ----------
        X : array of shape (n_queries, n_features)
        weights : array of shape (n_queries,) or None
            They are divided by their sum. None gives the points equal weights.

        Returns
        -------
        mean, std : float or ndarray of shape (n_targets,)

        Examples
        --------
        >>> model = GaussianProcessRegressor(optimizer=None).fit([[0], [2]], [1, 3])
        >>> np.round(model.predict_average([[0], [2]], weights=[1, 3]), 3)
        array([2.5, 0. ])
        """
        model, Z = self._posterior_at(X)
        mean, std = model.average(Z, arguments.shares_of(weights, len(Z)), self._machine)
        return model.per_target(mean), model.per_target(std)

    def predict_interval(
        self, X: ArrayLike, coverage: float = 0.9, *, alpha: ArrayLike | None = None
    ) -> Bounds:
        """Return intervals for new observations, which hold if the data follow the model.

        Parameters
        ----------
        X : array of shape (n_queries, n_features)
        coverage : float, default=0.9
        alpha : float, array of shape (n_queries,) or None
            The variance of their noise, beside any white term. None means the estimator's alpha,
            which must then be one number.

        Returns
        -------
        lower, upper : ndarray of shape (n_queries,) or (n_queries, n_targets)
            A named tuple.
        """
        deviations = -ndtri((1 - checked_coverage(coverage)) / 2)
        model, Z = self._posterior_at(X)
        noise = arguments.new_alphas(alpha, self.alpha, len(Z))
        half = deviations * model.deviations(Z, self._machine, noise)
        mean = model.outputs(Z, self._machine)
        return Bounds(model.shaped(mean - half), model.shaped(mean + half))

    def predict_gradient(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Return the derivative of the mean by each column, and perhaps that of the deviation.

        They carry no bound. A kernel that cannot be translated raises a ValueError.

        Parameters
        ----------
        X : array of shape (n_queries, n_features)
        return_std : bool, default=False

        Returns
        -------
        of_mean : ndarray of shape (n_queries, n_features) or (n_queries, n_features, n_targets)
        of_std : ndarray of the same shape
        """
        model, Z = self._posterior_at(X)
        of_mean = model.gradient(Z, self._machine)
        if not flag(return_std, "return_std"):
            return of_mean
        return of_mean, model.shaped(model.deviation_gradients(Z, self._machine))

    def error_bound(self, X: ArrayLike) -> Array:
        """Bound the distance from each predicted mean to the exact one, as `KernelRidge` does."""
        model, Z = self._posterior_at(X)
        return model.error_bound(Z, self._machine)

    def log_marginal_likelihood(
        self, theta: ArrayLike | None = None, eval_gradient: bool = False, clone_kernel: bool = True
    ) -> Any:
        """Return the log likelihood of the training data, restricted if there is a trend.

        If `likelihood_method_` is "sparse", it is approximate, and a warning says so.

        Parameters
        ----------
        theta : array of shape (n_parameters,) or None
            None means `kernel_`. For one of scikit-learn's kernels, this is its `theta`. For one of
            ours, it holds the logarithm of each positive parameter and the entries of each matrix,
            in the order of `kernel_.get_params()`.
        eval_gradient : bool, default=False
            Whether to give the gradient by theta too.
        clone_kernel : bool, default=True
            If False, one of scikit-learn's kernels is left with this theta in `kernel_`.

        Returns
        -------
        value : float
        gradient : ndarray of shape (n_parameters,)
        """
        if theta is None and eval_gradient:
            raise compatible.gradient_without_theta()
        found = self._model.log_likelihood(theta, bool(eval_gradient), self._machine)
        if theta is not None and not (clone_kernel or isinstance(self.kernel_, Kernel)):
            self.kernel_.theta = np.asarray(theta)
        value = np.float64(found.value)
        return (value, found.gradient) if eval_gradient else value

    @property
    def log_marginal_likelihood_value_(self) -> float:
        """The log likelihood of `kernel_`."""
        return cast(float, self.log_marginal_likelihood())

    @property
    def L_(self) -> Array:
        """The lower Cholesky factor of the training rows' covariance. It is computed when read."""
        return self._model.cholesky(self._machine)

    @property
    def trend_coef_(self) -> Array:
        """The trend's constant and then each column's slope, with any axis of targets last."""
        return self._model.shaped(self._with_trend().trend_coefficients())

    @property
    def trend_cov_(self) -> Array:
        """The covariance of `trend_coef_`, with any targets last. It is computed when read."""
        return self._model.shaped(self._with_trend().trend_covariances(self._machine))

    def _with_trend(self) -> ProcessModel:
        if not self._model.data.trend.terms:
            raise AttributeError("Only a process with a trend has trend_coef_ and trend_cov_.")
        return self._model


def _squeezed(columns: Array) -> Array:
    """Drop the last axis, of targets, if there is only one."""
    return columns[..., 0] if columns.shape[-1] == 1 else columns
