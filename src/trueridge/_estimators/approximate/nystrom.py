"""The small model that keeps only its centres."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from trueridge._approximate.nystrom import Basis, Sketcher
from trueridge._arrays import Array, Rows, dense, unmasked, whole_number
from trueridge._estimators.approximate.base import ApproximateEstimator
from trueridge._estimators.arguments.parameters import kernel_of, seed_of
from trueridge._models.approximate import NystromModel
from trueridge._products.cpu import Cpu
from trueridge._proof.definiteness import Assumption, eigenvalue_allowance
from trueridge._proof.problem import Problem
from trueridge._proof.training_bounds import TrainingBounds
from trueridge._solve.nystrom import basis_moments
from trueridge._solve.settings import Observer, Progress
from trueridge._solve.spectrum import Scores
from trueridge._solve.streamed import weighted_part
from trueridge._tuning.path import feature_scores
from trueridge.kernels._base import Definiteness, Kernel
from trueridge.kernels._gram import Gram

_KERNEL_PARAMETERS = ("kernel", "gamma", "degree", "coef0", "kernel_params")
_COMPONENTS = 1000
_EXAMINED_ROWS = 128
_INDEFINITE = "A Nyström sketch needs a positive semidefinite kernel, but {}. Use KernelRidge."


class NystromRidge(ApproximateEstimator[NystromModel]):
    """Kernel ridge regression with K replaced by KS(SᵀKS)⁺SᵀK, for a sketch S.

    With centres as the sketch, the cost is linear in the rows, and the model keeps only the
    centres. `audit` tells how far it is from `exact_model()`, and `compress` finds a size.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1
        The ridge, from 0 up.
    kernel : str, kernel object or callable, default="rbf"
        As for `KernelRidge`. It must be positive semidefinite.
    gamma, degree, coef0, kernel_params
        As for `KernelRidge`.
    n_components : int, default=1000
        The most columns of a named sketch.
    sketch : {"pivoted", "uniform", "gaussian"} or array, default="pivoted"
        "pivoted" draws each centre where the earlier ones explain least, among all rows or,
        in a large problem, a sample of them. An array is a list of row numbers, or S itself, of
        shape (n_samples, m). A dense S, as "gaussian" is, makes every row a centre.
    random_state : int, generator or None, default=0
    fit_intercept : bool, default=False
        Whether to fit an unpenalised intercept.
    max_memory, n_jobs, verbose
        As for `KernelRidge`.

    Attributes
    ----------
    components_ : ndarray or sparse matrix of shape (n_centres, n_features)
        The centres; for a precomputed kernel, their row numbers.
    component_indices_ : ndarray of shape (n_centres,)
    dual_coef_ : ndarray of shape (n_centres,) or (n_centres, n_targets)
        A prediction is `k(z, components_) @ dual_coef_ + intercept_`.
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        The rank of the approximation: less than asked for if the kernel matrix has no more.
    training_bounds_ : TrainingBounds or None
        How far the fit is from exact **on the training rows**; None if an alpha is 0. They say
        nothing about new points.
    distance_bound_ : float or ndarray of shape (n_targets,)
        Only on a model that `compress` made: what it proved.

    Examples
    --------
    >>> X = np.linspace(0, 6, 2000)[:, None]
    >>> model = NystromRidge(0.01, n_components=15).fit(X, np.sin(X[:, 0]))
    >>> model.components_.shape, model.predict([[1.0]]).round(2)
    ((15, 1), array([0.84]))
    """

    def __init__(
        self,
        alpha: ArrayLike = 1,
        *,
        kernel: Any = "rbf",
        gamma: ArrayLike | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_components: int = _COMPONENTS,
        sketch: str | ArrayLike = "pivoted",
        random_state: Any = 0,
        fit_intercept: bool = False,
        max_memory: int | str | None = None,
        n_jobs: int | None = None,
        verbose: bool | str = "auto",
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_components = n_components
        self.sketch = sketch
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.max_memory = max_memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _adopt(self, fitted: NystromModel) -> None:
        super()._adopt(fitted)
        self.components_ = fitted.centres
        self.component_indices_ = fitted.centre_rows
        self.dual_coef_ = fitted.shaped(fitted.coefficients)
        self.rank_ = fitted.rank
        self.training_bounds_ = fitted.training_bounds

    @property
    def distance_bound_(self) -> float | Array:
        """What `compress` proved, in the units of y."""
        check_is_fitted(self)
        if self._fitted.distance_bound is None:
            raise AttributeError("Only a model that `compress` made has distance_bound_.")
        return self._fitted.per_target(self._fitted.distance_bound)

    def _exact_kernel(self) -> Kernel:
        return kernel_of(self)

    def _exact_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _KERNEL_PARAMETERS}

    def _basis(self, sketcher: Sketcher, observer: Observer) -> Basis:
        count = whole_number(self.n_components, "n_components", least=1)
        rng = np.random.default_rng(seed_of(self.random_state))
        observer(Progress("sketching"))
        if not isinstance(self.sketch, str):
            sketch = _checked_sketch(self.sketch, len(sketcher.weights))
            if count not in (_COMPONENTS, sketch.shape[-1]):
                raise ValueError(
                    f"n_components is {count}, but the sketch that is given has "
                    f"{sketch.shape[-1]} columns. Leave n_components out."
                )
            return sketcher.chosen(sketch) if sketch.ndim == 1 else sketcher.given(sketch)
        if self.sketch == "pivoted":
            return sketcher.pivoted(count, rng)
        if self.sketch == "uniform":
            return sketcher.uniform(count, rng)
        if self.sketch == "gaussian":
            return sketcher.gaussian(count, rng)
        raise ValueError(
            f'sketch must be "pivoted", "uniform", "gaussian" or an array; got {self.sketch!r}.'
        )

    def _solve(
        self, kernel: Kernel, X: Rows, problem: Problem, flat: bool, cpu: Cpu, observer: Observer
    ) -> NystromModel:
        sketcher = sketcher_for(kernel, X, problem, cpu)
        basis = self._basis(sketcher, observer)
        kept, part = weighted_part(np.arange(X.shape[0]), problem)
        moments, rounding = basis_moments(basis, part, sketcher.cpu, observer)
        theta, intercept = moments.solve(part.alpha, observer)
        model = NystromModel(
            coefficients=basis.mixing @ theta,
            intercept=intercept,
            flat=flat,
            exact_kernel=kernel,
            centres=sketcher.points(basis.centres),
            centre_rows=basis.centres,
            rank=len(theta),
        )
        if not part.alpha.all():
            return model
        explained = moments.gram.trace() + part.weights.sum() * (moments.mean @ moments.mean)
        delta = sketcher.unexplained(float(explained), model.rank) + rounding
        residual = part.y - model.outputs(X, self._machine)[kept]
        norms = part.norm(part.y - moments.level), part.norm(residual) / part.alpha
        bounds = TrainingBounds.of(delta, *map(model.per_target, (part.alpha, *norms)))
        return replace(model, training_bounds=bounds)

    def _scores(
        self, kernel: Kernel, X: Rows, problem: Problem, alphas: Array, cpu: Cpu, observer: Observer
    ) -> Scores:
        sketcher = sketcher_for(kernel, X, problem, cpu)
        design = self._basis(sketcher, observer).design
        _, part = weighted_part(problem.y, problem)
        return feature_scores(design, part, alphas, sketcher.cpu, observer)


def sketcher_for(kernel: Kernel, X: Rows, problem: Problem, cpu: Cpu) -> Sketcher:
    """Return a sketcher, unless the kernel is indefinite or a few rows show it to be."""
    if kernel.definiteness is Definiteness.INDEFINITE:
        raise ValueError(_INDEFINITE.format("this one is indefinite"))
    gram = Gram.of(kernel, X)
    if kernel.definiteness is Definiteness.ASSUMED:
        few = gram.take(np.arange(0, gram.size, gram.size // _EXAMINED_ROWS + 1))
        eta = eigenvalue_allowance(abs(few.diagonal().sum()), np.inf, single=False)
        assumption = Assumption(few, np.ones(few.size), eta)
        if evidence := assumption.test_block(few.size, cpu.resources.chunk):
            raise ValueError(_INDEFINITE.format(evidence))
    return Sketcher(gram, problem.weights, replace(cpu, pool=cpu.pool_for(kernel)))


def _checked_sketch(sketch: Any, rows: int) -> Array:
    """Return row numbers or a matrix."""
    values = dense(unmasked(sketch, "sketch"))
    if values.ndim == 1 and values.size and values.dtype.kind in "iu":
        if not 0 <= values.min() <= values.max() < rows:
            raise ValueError(f"The sketch's row numbers must be from 0 to {rows - 1}.")
        return values.astype(np.intp)
    if values.ndim != 2 or len(values) != rows or not values.size:
        raise ValueError(
            f"The sketch must be a list of row numbers, or have shape ({rows}, m), with a row for "
            f"each row of X; got shape {values.shape} and type {values.dtype}."
        )
    return np.asarray(check_array(values, dtype=np.float64, input_name="sketch"))
