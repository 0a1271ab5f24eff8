"""Checks what users give an estimator, and translates it for the layers below."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from trueridge import kernels
from trueridge._arrays import LARGEST, Array, Rows, check_magnitude, dense
from trueridge._certify.problem import Problem
from trueridge._estimators.foreign import in_memory
from trueridge._solve.settings import Observer, Settings
from trueridge.kernels._base import Kernel, as_rows
from trueridge.kernels._custom import Function, Precomputed

_WITH_GAMMA: dict[str, Callable[[Any], Kernel]] = {
    "rbf": kernels.RBF,
    "laplacian": kernels.Laplacian,
    "chi2": kernels.Chi2,
}
_WITHOUT_GAMMA: dict[str, Callable[[], Kernel]] = {
    "linear": kernels.Linear,
    "cosine": kernels.Cosine,
    "additive_chi2": kernels.AdditiveChi2,
    "precomputed": Precomputed,
}
KERNEL_NAMES = (*_WITH_GAMMA, "matern", "poly", "polynomial", "sigmoid", *_WITHOUT_GAMMA)


def make_kernel(kernel: Any, gamma: Any, degree: Any, coef0: Any, kernel_params: Any) -> Kernel:
    """Build the kernel that scikit-learn's parameters describe."""
    if not (kernel_params is None or isinstance(kernel_params, dict)):
        raise ValueError(f"kernel_params must be a dict or None; got {kernel_params!r}.")
    parameters = kernel_params or {}
    if isinstance(kernel, Kernel):
        if gamma is not None:
            raise ValueError("gamma cannot be given beside a kernel object: set it in the object.")
        return kernel
    if isinstance(kernel, type) and issubclass(kernel, Kernel):
        raise ValueError(f"kernel must be an instance, such as {kernel.__name__}(), not a class.")
    if callable(kernel):
        return Function(kernel, dict(parameters))
    if not (isinstance(kernel, str) and kernel in KERNEL_NAMES):
        raise ValueError(
            f"kernel must be one of {', '.join(map(repr, KERNEL_NAMES))}, an object from "
            f"trueridge.kernels or a callable; got {kernel!r}."
        )
    if kernel in _WITH_GAMMA:
        return _WITH_GAMMA[kernel](gamma)
    if kernel in _WITHOUT_GAMMA:
        # One gamma is ignored, as scikit-learn does; one for each feature is surely meant.
        if isinstance(kernels.RBF(gamma).gamma, tuple):
            raise ValueError(f"The {kernel} kernel has no gamma, but one per feature was given.")
        return _WITHOUT_GAMMA[kernel]()
    if kernel == "matern":
        if unknown := set(parameters) - {"nu"}:
            raise ValueError(f'The matern kernel takes only "nu" in kernel_params; got {unknown}.')
        return kernels.Matern(gamma, **parameters)
    if kernel == "sigmoid":
        return kernels.Sigmoid(gamma, coef0)
    return kernels.Polynomial(gamma, degree, coef0)


def kernel_of(estimator: Any) -> Kernel:
    """Build the kernel from an estimator's parameters."""
    e = estimator
    return make_kernel(e.kernel, e.gamma, e.degree, e.coef0, e.kernel_params)


def settings_of(estimator: Any, observer: Observer) -> Settings:
    """Check the parameters that steer the solver."""
    tol, solver, max_iter = estimator.tol, estimator.solver, estimator.max_iter
    if isinstance(tol, bool) or not (isinstance(tol, Real) and 0 < float(tol) < np.inf):
        raise ValueError(f"tol must be a positive number; got {tol!r}.")
    if not (isinstance(solver, str) and solver in ("auto", "direct", "iterative")):
        raise ValueError(f'solver must be "auto", "direct" or "iterative"; got {solver!r}.')
    if max_iter is not None:
        max_iter = whole_number(max_iter, "max_iter", least=1)
    return Settings(float(tol), solver, max_iter, seed_of(estimator.random_state), observer)


def whole_number(value: object, name: str, *, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}; got {value!r}.")
    return int(value)


def flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def seed_of(random_state: object) -> int:
    """Return an integer as it is, and draw one from a generator."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    return whole_number(random_state, "random_state", least=0)


def alphas_of(alpha: object, name: str = "alpha") -> Array:
    """Return one or several ridges as a vector."""
    values = np.atleast_1d(np.asarray(alpha))
    numeric = values.dtype.kind in "iuf" and values.ndim == 1 and values.size > 0
    if not (numeric and np.all((values >= 0) & (values.astype(float) <= LARGEST))):
        raise ValueError(
            f"{name} must be a number from 0 to {LARGEST:g}, or a list of them; got {alpha!r}."
        )
    return values.astype(np.float64)


def weights_of(sample_weight: ArrayLike | None, rows: int) -> Array:
    if sample_weight is None:
        return np.ones(rows)
    if np.ndim(given := np.asarray(sample_weight)) == 0:
        given = np.full(rows, given)
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {rows} rows.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative in row {weights.argmin()}.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; at least one must be non-zero.")
    check_magnitude(weights, "sample_weight")
    return np.asarray(weights)


@dataclass(frozen=True)
class Training:
    """Checked training data."""

    X: Rows
    y: Array
    """Of shape (rows, targets)."""
    weights: Array
    flat: bool
    """Whether y came as a vector, so that predictions should too."""

    def problem(self, alpha: object, fit_intercept: object) -> Problem:
        alphas, targets = alphas_of(alpha), self.y.shape[1]
        if len(alphas) not in (1, targets):
            raise ValueError(
                f"alpha has {len(alphas)} values, but y has {targets} "
                f"target{'s' * (targets > 1)}. Give one alpha, or one for each target."
            )
        intercept = flag(fit_intercept, "fit_intercept")
        return Problem(self.y, self.weights, np.resize(alphas, targets), intercept)


def _formats(kernel: Kernel | None) -> dict[str, Any]:
    # A precomputed matrix is too large to copy, and its type tells how it was rounded.
    dtype = [np.float64, np.float32] if isinstance(kernel, Precomputed) else np.float64
    return {"accept_sparse": "csr", "dtype": dtype}


def _checked(X: Rows, kernel: Kernel | None) -> Rows:
    X = as_rows(X)
    if kernel is None:
        check_magnitude(X, "X")
    else:
        kernel.check(X)
    return X


def _ready(X: Any, y: Any) -> bool:
    """Tell whether scikit-learn's checks, a sixth of a small fit, would pass these unchanged."""
    plain = all(type(a) is np.ndarray and a.dtype == np.float64 and a.size for a in (X, y))
    shaped = plain and X.ndim == 2 and y.ndim in (1, 2) and len(X) == len(y)
    return bool(shaped and X.size < 10**6 and np.isfinite(X).all() and np.isfinite(y).all())


def training_data(
    estimator: Any, kernel: Kernel | None, X: ArrayLike, y: ArrayLike, sample_weight: Any
) -> Training:
    """Check the arguments of `fit`, and note the features' number and names on the estimator."""
    X, y, sample_weight = in_memory(X, y, sample_weight)
    options = {"skip_check_array": True} if _ready(X, y) else {"multi_output": True}
    rows, targets = validate_data(estimator, X, y, **options, **_formats(kernel))
    if isinstance(kernel, Precomputed) and rows.shape[0] != rows.shape[1]:
        raise ValueError(f"A precomputed kernel must be square to fit; X has shape {rows.shape}.")
    try:
        targets = dense(targets).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers: {error}") from None
    if not np.isfinite(targets).all():
        raise ValueError("Input y contains NaN or infinity.")
    check_magnitude(targets, "y")
    weights = weights_of(sample_weight, len(targets))
    columns = targets.reshape(len(targets), -1)
    return Training(_checked(rows, kernel), columns, weights, targets.ndim == 1)


def query_rows(estimator: Any, kernel: Kernel | None, Z: ArrayLike) -> Rows:
    """Check the argument of `predict`."""
    check_is_fitted(estimator)
    (Z,) = in_memory(Z)
    return _checked(validate_data(estimator, Z, reset=False, **_formats(kernel)), kernel)


@contextmanager
def all_or_nothing(estimator: object) -> Iterator[None]:
    """Leave the estimator as it was if a fit fails or is interrupted."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise
