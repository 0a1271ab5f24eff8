"""Checks the arguments that only the Gaussian process takes."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.gaussian_process import kernels as process
from sklearn.utils import check_array, check_random_state

from trueridge._arrays import Array, unmasked
from trueridge._estimators.arguments.data import (
    Training,
    numeric_targets,
    training_data,
    weights_of,
)
from trueridge._estimators.arguments.parameters import alphas_of
from trueridge._estimators.process import compatible
from trueridge._proof.trend import Trend
from trueridge._uncertainty.waves import Random
from trueridge.kernels import Constant
from trueridge.kernels._base import Definiteness, Kernel
from trueridge.kernels._translation import translated

ANY_ROWS = Constant()
"""A kernel that asks nothing of the rows but that they be numbers."""


def given_kernel(kernel: Any) -> Any:
    """Return one of our kernels or of scikit-learn's."""
    if kernel is None:
        return process.ConstantKernel() * process.RBF()
    if not isinstance(kernel, Kernel | process.Kernel):
        raise ValueError(
            "kernel must be None, or an object from trueridge.kernels or from "
            f"sklearn.gaussian_process.kernels; got {kernel!r}."
        )
    if isinstance(kernel, Kernel) and kernel.definiteness is not Definiteness.PROVEN:
        raise ValueError(f"A covariance must be positive semidefinite, and {kernel!r} is not.")
    return kernel


def takes_objects(kernel: Any) -> bool:
    """Tell whether the kernel's inputs may be anything, such as strings."""
    generic = isinstance(kernel, process.Kernel) and not kernel.requires_vector_input
    return generic and translated(kernel, 1, white=True) is None


def objects_of(X: ArrayLike) -> Array:
    return np.array(check_array(X, ensure_2d=False, dtype=None, input_name="X"))


def not_sparse(X: ArrayLike) -> ArrayLike:
    if sparse.issparse(X):
        raise TypeError("A Gaussian process takes no sparse X. Convert it with X.toarray().")
    return X


def checked_data(
    estimator: Any, X: ArrayLike, y: ArrayLike, weights: Any, *, reset: bool
) -> Training:
    return training_data(estimator, ANY_ROWS, not_sparse(X), y, weights, reset=reset)


def numbered_data(rows: Array, y: ArrayLike, sample_weight: Any) -> Training:
    """Check the targets of some objects, for which the rows stand."""
    targets = numeric_targets(check_array(y, ensure_2d=False, input_name="y"))
    if len(targets) != len(rows):
        raise ValueError(f"X has {len(rows)} objects, but y has {len(targets)} rows.")
    weights = weights_of(sample_weight, len(rows))
    return Training(ANY_ROWS, rows, targets.reshape(len(rows), -1), weights, targets.ndim == 1)


def row_alphas(alpha: object, rows: int) -> Array:
    alphas = alphas_of(alpha)
    if len(alphas) not in (1, rows):
        raise compatible.wrong_alphas(len(alphas), rows)
    return np.resize(alphas, rows)


def new_alphas(given: object, own: object, rows: int) -> Array:
    """Return the alpha of rows that come after the fit: as given, or else the estimator's own."""
    if given is None and np.size(own) > 1:  # type: ignore[arg-type]
        raise ValueError(
            "alpha has a value for each training row, which says nothing of the noise of new rows. "
            "Pass theirs to this method, as alpha=..."
        )
    return row_alphas(own if given is None else given, rows)


def shares_of(weights: ArrayLike | None, rows: int) -> Array:
    """Return the weights of an average, divided by their sum."""
    if weights is None:
        return np.full(rows, 1 / rows)
    given = check_array(unmasked(weights, "weights"), ensure_2d=False, input_name="weights")
    if given.shape != (rows,):
        raise ValueError(f"weights has shape {given.shape}, but X has {rows} rows.")
    given = given.astype(np.float64)
    if not abs(given.sum()) > 1e-12 * np.abs(given).sum():
        raise ValueError("weights add up to 0, so they give no average.")
    return np.asarray(given / given.sum())


def random_of(random_state: Any) -> Random:
    if isinstance(random_state, np.random.Generator):
        return random_state
    random: Random = check_random_state(random_state)
    return random


def trend_of(
    trend: Any, features: int, names: Array | None
) -> tuple[Trend, tuple[int, ...] | None]:
    """Return the trend, and the columns that are left to the kernel if those are not all."""
    if trend is None or (isinstance(trend, str) and trend in ("constant", "linear")):
        return Trend(trend is not None, tuple(range(features)) * (trend == "linear")), None
    if isinstance(trend, str) or np.ndim(trend) != 1:
        raise ValueError(
            f'trend must be None, "constant", "linear" or a list of columns; got {trend!r}.'
        )
    columns = tuple(_position(column, features, names) for column in trend)
    if not (others := tuple(j for j in range(features) if j not in columns)):
        raise ValueError(
            'trend lists every column, which leaves the kernel none. With trend="linear", both '
            "see all the columns."
        )
    return Trend(True, columns), others if columns else None


def _position(column: Any, features: int, names: Array | None) -> int:
    known = [] if names is None else names.tolist()
    if isinstance(column, str) and column in known:
        return known.index(column)
    if (
        isinstance(column, Integral)
        and not isinstance(column, bool)
        and 0 <= int(column) < features
    ):
        return int(column)
    by_name = f", or a name among {known}" * bool(known)
    raise ValueError(
        f"trend lists {column!r}, which is not a column of X. Give a position from 0 to "
        f"{features - 1}{by_name}."
    )


def check_rank(trend: Trend, X: Array, names: Sequence[Any] | Array | None) -> None:
    """Refuse a trend whose coefficients are not determined, and name the columns at fault."""
    if len(X) < trend.terms:
        raise ValueError(
            f"The trend has {trend.terms} coefficients, but X has only {len(X)} "
            f"sample{'s' * (len(X) > 1)}."
        )
    if not trend.columns:
        return
    covariates = trend.covariates(X)
    labels = np.array([repr(j if names is None else names[j]) for j in trend.columns])
    if (constant := np.ptp(covariates, axis=0) == 0).any():
        raise ValueError(
            f"The trend has deficient rank: it has a constant already, and so is each of these "
            f"columns: {', '.join(labels[constant])}. Leave them out."
        )
    centred = covariates - covariates.mean(axis=0)
    centred /= np.abs(centred).max(axis=0)
    _, values, vectors = np.linalg.svd(centred, full_matrices=False)
    if (null := vectors[values < 1e-9 * values[0]]).size:
        involved = np.abs(null).max(axis=0) > 1e-6
        raise ValueError(
            f"The trend has deficient rank: the columns {', '.join(labels[involved])} depend on "
            f"each other and the constant. Leave out {len(null)} of them."
        )
