"""Checks the data that users give to `fit` and `predict`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from trueridge._arrays import Array, Rows, check_magnitude, dense
from trueridge._estimators.foreign import in_memory
from trueridge._estimators.parameters import alphas_of, flag
from trueridge._products.fusable import prefers_sparse
from trueridge._proof.problem import Problem
from trueridge.kernels._base import Kernel, as_rows, compressed
from trueridge.kernels._custom import Function, Precomputed
from trueridge.kernels._translation import translated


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
    weight_error: float = 0.0

    def problem(self, alpha: object, fit_intercept: object) -> Problem:
        alphas, targets = alphas_of(alpha), self.y.shape[1]
        if len(alphas) not in (1, targets):
            raise ValueError(
                f"alpha has {len(alphas)} values, but y has {targets} "
                f"target{'s' * (targets > 1)}. Give one alpha, or one for each target."
            )
        intercept = flag(fit_intercept, "fit_intercept")
        return Problem(
            self.y, self.weights, np.resize(alphas, targets), intercept, self.weight_error
        )


def _formats(kernel: Kernel) -> dict[str, Any]:
    if prefers_sparse(kernel):  # bits are compressed before they become doubles
        return {"accept_sparse": "csr", "dtype": "numeric"}
    # A precomputed matrix is too large to copy, and its type tells how it was rounded.
    dtype = [np.float64, np.float32] if isinstance(kernel, Precomputed) else np.float64
    return {"accept_sparse": "csr", "dtype": None if isinstance(kernel, Function) else dtype}


def _checked(X: Rows, kernel: Kernel) -> Rows:
    if X.dtype.kind not in ("biu" if isinstance(kernel, Function) else "biuf"):
        X = check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X")
    if prefers_sparse(kernel):
        mostly_zero = sparse.issparse(X) or 8 * np.count_nonzero(X != 0) < X.size
        X = (compressed(X) if mostly_zero else X).astype(np.float64, copy=False)
    X = as_rows(X)
    kernel.check(X)
    return kernel.typed(X) if isinstance(kernel, Function) else X


def _refuse_missing_times(**named: Any) -> None:
    """scikit-learn's checks turn NaT into a finite number."""
    for name, values in named.items():
        if (given := np.asarray(values)).dtype.kind in "mM" and np.isnat(given).any():
            raise ValueError(f"Input {name} contains NaT, a missing date or time.")


def _as_builtin(kernel: Function, X: Rows) -> tuple[Kernel, Rows]:
    """Replace a kernel of scikit-learn's by ours, if we have it, and convert the rows to suit."""
    if kernel.parameters or (ours := translated(kernel.function, X.shape[1])) is None:
        return kernel, X
    X = check_array(X, input_name="X", **_formats(ours))
    kernel.fitted(dense(X[:3]))  # this warns of a WhiteKernel
    return ours, X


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
    estimator: Any, kernel: Kernel, X: ArrayLike, y: ArrayLike, sample_weight: Any
) -> Training:
    """Check the arguments of `fit`, and note the features' number and names on the estimator."""
    X, y, sample_weight = in_memory(X=X, y=y, sample_weight=sample_weight)
    ready = _ready(X, 2) and _ready(y, 1, 2) and np.shape(X)[0] == np.shape(y)[0]
    options = {"skip_check_array": True} if ready else {"multi_output": True}
    rows, targets = validate_data(estimator, X, y, **options, **_formats(kernel))
    _refuse_missing_times(X=X, y=y)
    if isinstance(kernel, Precomputed) and rows.shape[0] != rows.shape[1]:
        raise ValueError(f"A precomputed kernel must be square to fit; X has shape {rows.shape}.")
    targets = numeric_targets(targets)
    weights = weights_of(sample_weight, len(targets))
    if isinstance(kernel, Function):
        kernel, rows = _as_builtin(kernel, rows)
    rows = _checked(rows, kernel)
    if isinstance(kernel, Function):
        kernel = kernel.fitted(rows)
    return Training(kernel, rows, targets.reshape(len(targets), -1), weights, targets.ndim == 1)


def query_rows(estimator: Any, kernel: Kernel, Z: ArrayLike) -> Rows:
    """Check the argument of `predict`."""
    unnamed = not hasattr(estimator, "feature_names_in_")
    if unnamed and _ready(Z, 2) and np.shape(Z)[1] == getattr(estimator, "n_features_in_", None):
        return _checked(Z, kernel)
    check_is_fitted(estimator)
    (Z,) = in_memory(X=Z)
    rows = validate_data(estimator, Z, reset=False, **_formats(kernel))
    _refuse_missing_times(X=Z)
    return _checked(rows, kernel)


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
