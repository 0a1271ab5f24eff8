"""Has scikit-learn word the errors and warnings that code written for its class may match on.

Each is provoked in its own estimator on a toy problem, so the words follow its installed version.
"""

import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor as Original
from sklearn.gaussian_process.kernels import ConstantKernel

from trueridge._arrays import Array
from trueridge._warnings import warn

Error = TypeVar("Error", bound=Exception)

_ROW = [[1.0]]


def _after_theirs(ours: Error, provoke: Callable[[], object]) -> Error:
    """Return our error, with the words of the one that `provoke` raises in front of its own."""
    try:
        with warnings.catch_warnings(action="ignore"):
            provoke()
    except type(ours) as theirs:
        return type(ours)(f"{str(theirs.args[0]).rstrip('. ')}. {ours}")
    return ours


def std_and_cov() -> RuntimeError:
    ours = RuntimeError("The deviations are the roots of the covariance's diagonal.")
    return _after_theirs(ours, lambda: Original().predict(_ROW, True, True))


def gradient_without_theta() -> ValueError:
    ours = ValueError("Pass theta along with eval_gradient.")
    return _after_theirs(ours, lambda: Original().log_marginal_likelihood(None, True))


def wrong_alphas(alphas: int, rows: int) -> ValueError:
    ours = ValueError(f"alpha has {alphas:,} values. Give one, or one for each of {rows:,} rows.")
    if rows > 1000:  # the toy problem must have as many rows, and would be slow
        return ours
    toy = Original(alpha=np.ones(alphas), optimizer=None)
    return _after_theirs(ours, lambda: toy.fit(np.ones((rows, 1)), np.ones(rows)))


def wrong_targets(expected: int, found: int) -> ValueError:
    ours = ValueError(f"Set n_targets={found}, or None.")
    return _after_theirs(ours, lambda: Original(n_targets=expected).fit(_ROW, np.ones((1, found))))


def unbounded_restarts() -> ValueError:
    ours = ValueError("Restarts are drawn from between the kernel's bounds.")
    toy = Original(ConstantKernel(1.0, (1.0, np.inf)), n_restarts_optimizer=1)
    return _after_theirs(ours, lambda: toy.fit(_ROW, [1.0]))


def not_definite(ours: np.linalg.LinAlgError, kernel: Any, inputs: Array) -> np.linalg.LinAlgError:
    """`inputs` are two or more of those that scikit-learn's kernel takes."""
    toy = Original(kernel, alpha=np.full(2, -1e300), optimizer=None)
    return _after_theirs(ours, lambda: toy.fit(inputs[[0, -1]], np.ones(2)))


def warn_of_bounds(kernel: Any, inputs: Array) -> None:
    """Warn of each parameter of scikit-learn's kernel that lies on one of its bounds."""
    toy = Original(kernel, alpha=1e100, optimizer=lambda _, theta, bounds: (theta, 0.0))
    with warnings.catch_warnings(record=True, action="always") as issued:
        toy.fit(inputs[:1], [0.0])
    for each in issued:
        if each.category is ConvergenceWarning:
            warn(str(each.message), ConvergenceWarning)
