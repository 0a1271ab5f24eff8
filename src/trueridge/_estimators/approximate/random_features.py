"""The two-layer network with a fixed random first layer."""

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from trueridge._approximate.features import first_layer
from trueridge._approximate.network import Network
from trueridge._arrays import Array, Rows, row_width, whole_number
from trueridge._estimators.approximate.base import ApproximateEstimator
from trueridge._estimators.arguments.parameters import seed_of
from trueridge._models.approximate import NetworkModel
from trueridge._products.cpu import Cpu
from trueridge._proof.problem import Problem
from trueridge._solve.fit import fit
from trueridge._solve.settings import Observer, Progress, Settings
from trueridge._solve.spectrum import Scores
from trueridge._solve.streamed import fit_features, weighted_part
from trueridge._tuning.path import feature_scores, is_narrow, matrix_scores, reserve_matrix
from trueridge.kernels import Conjugate
from trueridge.kernels._activations import ActivationLike, freeze
from trueridge.kernels._base import Kernel
from trueridge.kernels._custom import Precomputed

_SUMMING = "summing features"


class RandomFeatureRidge(ApproximateEstimator[NetworkModel]):
    """Ridge regression on the features σ(XWᵀ)/√N, for N neurons with standard normal weights W.

    Rows are scaled to length 1. The system has the size of N or of the rows, whichever is
    smaller, and the features are made in blocks. As N grows, the model tends to
    `exact_model()`, whose kernel is `Conjugate(activation)`.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1
        The ridge. 0 gives the least-squares fit of least norm.
    activation : str, sequence of float or callable, default="relu"
        As for `trueridge.kernels.Conjugate`.
    n_components : int, default=1000
        The width N.
    random_state : int, generator or None, default=0
        W depends on this seed alone, and a wider network extends a narrower one.
    fit_intercept : bool, default=False
        Whether to fit an unpenalised intercept.
    max_memory, n_jobs, verbose
        As for `KernelRidge`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_components,) or (n_components, n_targets)
        The output weights θ. W is not stored: `first_layer()` makes it again.
    intercept_ : float or ndarray of shape (n_targets,)

    Examples
    --------
    >>> import numpy as np
    >>> angles = np.linspace(0, 3, 50)
    >>> X = np.column_stack([np.cos(angles), np.sin(angles)])
    >>> model = RandomFeatureRidge(1e-6, n_components=5000).fit(X, angles)
    >>> model.predict([[0, 1]]).round(2)
    array([1.57])
    """

    def __init__(
        self,
        alpha: ArrayLike = 1,
        *,
        activation: ActivationLike = "relu",
        n_components: int = 1000,
        random_state: Any = 0,
        fit_intercept: bool = False,
        max_memory: int | str | None = None,
        n_jobs: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        self.alpha = alpha
        self.activation = activation
        self.n_components = n_components
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.max_memory = max_memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def first_layer(self) -> Array:
        """Return the fitted model's W, of shape (n_components, n_features)."""
        check_is_fitted(self)
        network = self._fitted.network
        return first_layer(network.seed, slice(0, network.width), self.n_features_in_)

    def _exact_kernel(self) -> Kernel:
        return Conjugate(self.activation)

    def _exact_parameters(self) -> dict[str, Any]:
        return {"kernel": self._exact_kernel()}

    def _draw(self) -> Network:
        width = whole_number(self.n_components, "n_components", least=1)
        return Network(freeze(self.activation), width, seed_of(self.random_state))

    @property
    def coef_(self) -> Array:
        """The output weights θ."""
        check_is_fitted(self)
        return self._fitted.shaped(self._fitted.coefficients)

    def _solve(
        self, kernel: Kernel, X: Rows, problem: Problem, flat: bool, cpu: Cpu, observer: Observer
    ) -> NetworkModel:
        network = self._draw()
        X, problem = weighted_part(X, problem)
        if is_narrow(network.width, problem):
            theta, intercept = fit_features(network.design(X, cpu), problem, cpu, observer)
        else:
            theta, intercept = _fit_wide(network, X, problem, cpu, observer)
        return NetworkModel(coefficients=theta, intercept=intercept, flat=flat, network=network)

    def _scores(
        self, kernel: Kernel, X: Rows, problem: Problem, alphas: Array, cpu: Cpu, observer: Observer
    ) -> Scores:
        network = self._draw()
        X, problem = weighted_part(X, problem)
        if is_narrow(network.width, problem):
            return feature_scores(network.design(X, cpu), problem, alphas, cpu, observer)
        reserve_matrix(X.shape[0], cpu.resources)
        K = network.kernel_matrix(X, cpu, lambda done: observer(Progress(_SUMMING, done=done)))
        return matrix_scores(K, problem, alphas, observer)


def _fit_wide(
    network: Network, X: Rows, problem: Problem, cpu: Cpu, observer: Observer
) -> tuple[Array, Array]:
    """Solve (ΦΦᵀ + α/w)a = y as any precomputed kernel is solved; then θ = Φᵀa."""
    n, targets = problem.y.shape
    resources = cpu.resources
    needed = 8.0 * (n * (3 * n + 3 * row_width(X)) + network.width * targets)
    resources.require(needed, f"A wide network on {n:,} rows", ", or lower n_components")
    # The second pass, for θ, takes about two thirds as long as this one.
    K = network.kernel_matrix(X, cpu, lambda done: observer(Progress(_SUMMING, done=0.6 * done)))
    beside = replace(cpu, resources=replace(resources, memory=resources.memory - K.nbytes))
    solution = fit(Precomputed(), K, problem, Settings(1e-9, "direct", observer=observer), beside)
    observer(Progress("finding the output weights"))
    return network.output_weights(X, solution.dual_coefficients, cpu), solution.intercept
