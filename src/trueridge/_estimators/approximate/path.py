"""Which ridge? The scores of one model at many alphas."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import clone

from trueridge._arrays import Array
from trueridge._estimators.approximate.base import ApproximateEstimator
from trueridge._estimators.arguments.data import training_data
from trueridge._estimators.arguments.parameters import alphas_of, kernel_of
from trueridge._estimators.exact.kernel_ridge import KernelRidge
from trueridge._estimators.progress import watching
from trueridge._tuning.path import kernel_scores
from trueridge._warnings import warn

_DOUBTFUL = 0.01
"""The relative change by rounding from which a score is warned of."""


class DoubtfulScoreWarning(UserWarning):
    """Rounding may have spoilt some of a path's scores."""


@dataclass(frozen=True, eq=False)
class RidgePath:
    """Weighted mean squared errors at each alpha; infinite where they are undefined.

    Attributes
    ----------
    alphas : ndarray of shape (n_alphas,)
        In the order given.
    train, loo, gcv : ndarray of shape (n_alphas,) or (n_alphas, n_targets)
        Training error, leave-one-out and generalised cross-validation.
    dof : ndarray of shape (n_alphas,)
        The trace of the hat matrix. An intercept counts for one.
    doubtful : ndarray of bool, of shape (n_alphas,)
        Where rounding may have changed the scores by 1% or more. This is an estimate.
    """

    alphas: Array
    train: Array
    loo: Array
    gcv: Array
    dof: Array
    doubtful: Array


def ridge_path(
    estimator: KernelRidge | ApproximateEstimator[Any],
    X: ArrayLike,
    y: ArrayLike,
    alphas: ArrayLike,
    sample_weight: ArrayLike | None = None,
) -> RidgePath:
    """Score a model at any number of alphas, from one decomposition.

    Leave-one-out is exact but for rounding. An alpha that is tiny beside the kernel's values can
    be lost in that rounding: a warning then names it, and `doubtful` marks it.

    A whole row is left out, whatever its weight, while its copies stay in. The model keeps its
    features: the random layer, the degree or the sketch. With fewer features than rows the cost
    is linear in the rows; otherwise it is that of an n × n eigendecomposition.

    Parameters
    ----------
    estimator : KernelRidge, NystromRidge, RandomFeatureRidge or HermiteRidge
        It is left as it is, and its own alpha is ignored. For `HermiteRidge`, `train` and `dof`
        count the implicit ridge as part of the kernel, so `train` is less than the error of
        `predict(X)`.
    X : array or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,) or (n_samples, n_targets)
    alphas : array of shape (n_alphas,)
        From 0 up. At 0, each score is its limit from above.
    sample_weight : float, array of shape (n_samples,) or None

    Returns
    -------
    RidgePath
        `alphas`, `train`, `loo`, `gcv`, `dof` and `doubtful`.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(0, 6, 100)[:, None]
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.3, 100)
    >>> path = ridge_path(KernelRidge(kernel="rbf"), X, y, [1e-6, 0.3, 100])
    >>> float(path.alphas[path.loo.argmin()])
    0.3
    """
    if not isinstance(estimator, KernelRidge | ApproximateEstimator):
        raise TypeError(
            "ridge_path takes trueridge's KernelRidge, NystromRidge, RandomFeatureRidge or "
            f"HermiteRidge; got {estimator!r}."
        )
    model = clone(estimator)
    grid = alphas_of(alphas, "alphas")
    if isinstance(model, KernelRidge):
        kernel = kernel_of(model)
        score = kernel_scores
    else:
        kernel = model._exact_kernel()
        score = model._scores
    data = training_data(model, kernel, X, y, sample_weight)
    with watching(model.verbose) as observer, model._machine.cpu() as cpu:
        problem = data.problem(0, model.fit_intercept)
        scores = score(data.kernel, data.X, problem, grid + data.noise, cpu, observer)
    if (doubtful := ~(scores.doubt < _DOUBTFUL)).any():
        warn(
            f"Rounding may have spoilt the scores at {doubtful.sum()} of the alphas, up to "
            f"{grid[doubtful].max():.3g}; `doubtful` marks them. Use larger alphas, or centre and "
            "scale the columns of X.",
            DoubtfulScoreWarning,
        )
    train, loo, gcv = (e[:, 0] if data.flat else e for e in (scores.train, scores.loo, scores.gcv))
    return RidgePath(grid, train, loo, gcv, scores.dof, doubtful)
