"""Checks the data that users give to `fit` and `predict`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from trueridge._arrays import Array, Rows, check_magnitude, dense
from trueridge._estimators.arguments.foreign import in_memory, without_gaps
from trueridge._estimators.arguments.parameters import alphas_of, flag
from trueridge._models.rows import checked_rows
from trueridge._products.fusable import prefers_sparse
from trueridge._proof.problem import Problem
from trueridge._proof.trend import Trend
from trueridge.kernels._base import Kernel
from trueridge.kernels._custom import Function, Precomputed
from trueridge.kernels._translation import NO_LIMITS, Limits, translated, white_variance
from trueridge.kernels._white import without_white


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
    return np.array(weights)


def group_codes(groups: ArrayLike | None, rows: int) -> Array | None:
    """Number the groups of the rows."""
    if groups is None:
        return None
    names = check_array(groups, ensure_2d=False, dtype=None, input_name="groups")
    if names.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"groups has shape {names.shape}, but X has {rows} rows.")
    return np.asarray(np.unique(names.ravel().astype(str), return_inverse=True)[1])


@dataclass(frozen=True)
class Training:
    """Checked training data, and the kernel to use with them."""

    kernel: Kernel
    X: Rows
    y: Array
    """Of shape (rows, targets)."""
    weights: Array
    flat: bool
    """Whether y came as a vector, so that predictions should too."""
    noise: float = 0.0
    """The variance of a white term that was part of the user's kernel. It belongs to alpha."""
    limits: Limits = NO_LIMITS
    """The bounds that the user's kernel had on its parameters."""
    weight_error: float = 0.0
    classes: Array | None = None

    def problem(self, alpha: object, fit_intercept: object) -> Problem:
        alphas = alphas_of(alpha)
        targets = self.y.shape[1]
        if len(alphas) not in (1, targets):
            raise ValueError(
                f"alpha has {len(alphas)} values, but y has {targets} "
                f"target{'s' * (targets > 1)}. Give one alpha, or one for each target."
            )
        intercept = flag(fit_intercept, "fit_intercept")
        alphas = np.resize(alphas, targets) + self.noise
        return Problem(self.y, self.weights, alphas, Trend(intercept), self.weight_error)


def _formats(kernel: Kernel) -> dict[str, Any]:
    if prefers_sparse(kernel):  # bits are compressed before they become doubles
        return {"accept_sparse": "csr", "dtype": "numeric"}
    # A precomputed matrix is too large to copy, and its type tells how it was rounded.
    dtype = [np.float64, np.float32] if isinstance(kernel, Precomputed) else np.float64
    return {"accept_sparse": "csr", "dtype": None if isinstance(kernel, Function) else dtype}


def _one_variance(noise: Array) -> float:
    """Return the white noise that a kernel gives to every row."""
    if np.ptp(noise) > 0:
        raise ValueError(
            "The kernel's white noise differs from row to row, so it cannot be added to alpha. "
            "Take it out of the kernel, and give its inverse as sample_weight."
        )
    return float(noise[0])


def _ready(values: Any, *ndim: int) -> bool:
    """Tell whether scikit-learn's checks, which can outlast a small job, would change nothing."""
    plain = type(values) is np.ndarray and values.dtype == np.float64 and values.ndim in ndim
    return bool(plain and 0 < values.size < 10**6 and np.isfinite(values).all())


def numeric_targets(y: Rows) -> Array:
    try:
        targets = dense(y).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers: {error}") from None
    if not np.isfinite(targets).all():
        raise ValueError("Input y contains NaN or infinity.")
    check_magnitude(targets, "y")
    return targets


def training_data(
    estimator: Any,
    kernel: Kernel,
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: Any,
    *,
    reset: bool = True,
) -> Training:
    """Check the arguments of `fit`, and note the features' number and names on the estimator.

    Without `reset`, those must be the ones already noted.
    """
    X, y, sample_weight = in_memory(X, y=y, sample_weight=sample_weight)
    X = without_gaps(X, "X")
    ready = _ready(X, 2) and _ready(y, 1, 2) and np.shape(X)[0] == np.shape(y)[0]
    options = {"skip_check_array": True} if ready else {"multi_output": True}
    rows, targets = validate_data(estimator, X, y, reset, **options, **_formats(kernel))
    if isinstance(kernel, Precomputed) and rows.shape[0] != rows.shape[1]:
        raise ValueError(f"A precomputed kernel must be square to fit; X has shape {rows.shape}.")
    targets = numeric_targets(targets)
    weights = weights_of(sample_weight, len(targets))
    noise = 0.0
    limits = NO_LIMITS
    if isinstance(kernel, Function) and kernel.sample_rows is None:  # as the user gave it
        noise = _one_variance(white_variance(kernel.function, rows))
        if not kernel.parameters and (ours := translated(kernel.function, rows.shape[1])):
            kernel = ours.kernel
            limits = ours.limits
            rows = check_array(rows, input_name="X", **_formats(kernel))
    rows = checked_rows(rows, kernel)
    if isinstance(kernel, Function):
        kernel = kernel.fitted(rows)
    elif (signal := without_white(kernel)) != kernel:
        noise = _one_variance(kernel.white_noise(rows))
        kernel = signal or kernel
    y = targets.reshape(len(targets), -1)
    return Training(kernel, rows, y, weights, targets.ndim == 1, noise, limits)


def query_rows(estimator: Any, kernel: Kernel, Z: ArrayLike) -> Rows:
    """Check the argument of a fitted estimator's `predict`."""
    unnamed = not hasattr(estimator, "feature_names_in_")
    if unnamed and _ready(Z, 2) and np.shape(Z)[1] == estimator.n_features_in_:
        return checked_rows(Z, kernel)
    (Z,) = in_memory(Z)
    Z = without_gaps(Z, "X")
    return checked_rows(validate_data(estimator, Z, reset=False, **_formats(kernel)), kernel)
