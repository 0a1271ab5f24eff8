"""The exact regressor."""

import os
from typing import Any, Self

from numpy.typing import ArrayLike

from trueridge._arrays import Array
from trueridge._estimators.arguments.data import training_data
from trueridge._estimators.arguments.parameters import kernel_of
from trueridge._estimators.exact.regressor import ExactRegressor, checked_amplitude


class KernelRidge(ExactRegressor):
    """Kernel ridge regression, exact to a tolerance, with a proof.

    It minimises Σ wᵢ(yᵢ - f(xᵢ) - b)² + alpha·‖f‖², as scikit-learn's class of this name
    does, and chooses its own method.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1
        The ridge. 0 is solved directly and cannot be certified. The noise of a `WhiteKernel`
        within the kernel is added to it.
    kernel : str, kernel object or callable, default="linear"
        One of scikit-learn's names, "matern", "precomputed", an object from
        `trueridge.kernels` or from scikit-learn's Gaussian processes, or a callable on a
        pair of rows.
    gamma : float, array of shape (n_features,) or None, default=None
        Multiplies each feature's term of the distance or inner product. None means
        1/n_features.
    degree : float, default=3
        Of the polynomial kernel.
    coef0 : float, default=1
        Of the polynomial and sigmoid kernels.
    kernel_params : dict or None, default=None
        Keyword arguments for a callable, or `{"nu": ...}` for "matern" (default 1.5).
    fit_intercept : bool, default=False
        Whether to fit an unpenalised intercept.
    tol : float, default=1e-3
        How far predictions may be from the exact model's, relative to each target's
        weighted standard deviation (its size, if it is constant). If a few outliers set
        that, a warning names them, and the solver aims at `tol` for the other rows.
    solver : {"auto", "direct", "iterative"}, default="auto"
        For the n × n system. A linear kernel with fewer features than rows needs none.
    max_iter : int or None, default=None
        The most passes of the iterative solver. None means 1,000, or only 5 if alpha is found
        to be too small for any certificate.
    max_memory : int, str or None, default=None
        What `fit` and `predict` may allocate: bytes, or a size such as "2GB". None means
        half of the memory of the machine, the container or the job.
    backend : {"cpu", "cuda", "cuda:1", ..., "dask", "dask+cuda"}, default="cpu"
        Where to compute: here, on a GPU, or on the workers of the current Dask client.
        Where it is missing, `fit` raises an error, and `predict` warns and uses the CPU.
    n_jobs : int or None, default=None
        The number of threads. None uses every core that the process may use.
    random_state : int, generator or None, default=0
        Seeds the sketch. It moves predictions only within the bound.
    verbose : bool or "auto", default="auto"
        "auto" shows progress on a terminal or in a notebook, after a few seconds.
    warm_start : bool, default=False
        Whether the iterative solver begins at the last fit's `dual_coef_`, row by row.
        Appended rows begin at 0, and a start that is worse than none is dropped.
    checkpoint : path or None, default=None
        A file that keeps the coefficients as the solver iterates, and from which a later
        fit resumes. It is refused if the data, kernel, alpha or intercept differ.
    amplitude : "auto" or float, default="auto"
        Multiplies the deviations, and leaves the predictions as they are. "auto" takes the most
        likely value for each target. 1.0 gives scikit-learn's `GaussianProcessRegressor`.

    Attributes
    ----------
    amplitude_ : float or ndarray of shape (n_targets,)
        In the units of y. The noise of a row of weight w has deviation amplitude_·√(alpha/w).
    certificate_ : Certificate
        `status` and `bound`; it prints as a few plain lines.
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        Only for a linear kernel.
    dual_coef_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
    intercept_ : float or ndarray of shape (n_targets,)
    X_fit_ : ndarray or sparse matrix of shape (n_samples, n_features)
    n_iter_ : int
        The passes of the iterative solver; 1 after a direct solve.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(0, 6, 200)[:, None]
    >>> model = KernelRidge(alpha=0.01, kernel="rbf").fit(X, np.sin(X[:, 0]))
    >>> model.predict([[1.0]]).round(2)
    array([0.84])
    >>> model.certificate_.status
    'certified'
    >>> bool(model.error_bound([[1.0]]) < 1e-9)
    True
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
        fit_intercept: bool = False,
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
        amplitude: float | str = "auto",
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.fit_intercept = fit_intercept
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
        self.amplitude = amplitude

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit and certify. A missed tolerance keeps the model and raises a warning.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, of shape (n_samples, n_samples).
        y : array of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : float, array of shape (n_samples,) or None
        """
        return self._fit_from(None, X, y, sample_weight)

    def _fit_from(self, start: Array | None, X: Any, y: Any, sample_weight: Any) -> Self:
        checked_amplitude(self.amplitude)
        with self._all_or_nothing():
            data = training_data(self, kernel_of(self), X, y, sample_weight)
            self._adopt(self._solve(data, self.alpha, start))
        self._warn_unless_certified()
        return self
