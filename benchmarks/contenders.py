"""The contenders. Each takes a workload, fits, and returns a function that predicts."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg
from sklearn import kernel_ridge
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import euclidean_distances, pairwise_kernels
from sklearn.pipeline import make_pipeline

import trueridge
from benchmarks.workloads import Workload

Predict = Callable[[np.ndarray], np.ndarray]


def ours(work: Workload, **settings: object) -> Predict:
    return trueridge.KernelRidge(**work.parameters, **settings).fit(work.X, work.y).predict


def _gram(work: Workload, Z: np.ndarray, X: np.ndarray) -> np.ndarray:
    if isinstance(work.kernel, str):
        return pairwise_kernels(Z, X, metric=work.kernel, gamma=work.gamma)
    K = euclidean_distances(Z, X)  # Matérn 1/2, in place: the quickest way with scikit-learn
    K *= -np.sqrt(work.kernel.gamma)
    return np.exp(K, out=K)


def scikit_learn(work: Workload) -> Predict:
    if isinstance(work.kernel, str):
        return kernel_ridge.KernelRidge(**work.parameters).fit(work.X, work.y).predict
    model = kernel_ridge.KernelRidge(work.alpha, kernel="precomputed")
    model.fit(_gram(work, work.X, work.X), work.y)
    return lambda Z: model.predict(_gram(work, Z, work.X))


def nystroem(work: Workload, components: int) -> Predict:
    features = Nystroem(work.kernel, gamma=work.gamma, n_components=components, random_state=0)
    ridge = Ridge(work.alpha, fit_intercept=False, copy_X=False)
    return make_pipeline(features, ridge).fit(work.X, work.y).predict


def _dense(work: Workload) -> tuple[np.ndarray, np.ndarray]:
    """Return K and y in single precision, unless alpha would be lost in its rounding."""
    dtype = np.float32 if work.alpha > 1e-5 else np.float64
    X = work.X.astype(dtype)
    K = np.empty((len(work.X),) * 2, dtype)
    for start in range(0, len(X), 1000):
        K[start : start + 1000] = _gram(work, X[start : start + 1000], X)
    np.fill_diagonal(K, 1.0)  # which distances from norms would blur
    return K, work.y.astype(dtype)


def _predictor(work: Workload, coefficients: np.ndarray) -> Predict:
    return lambda Z: _gram(work, Z, work.X) @ coefficients


def scipy_cholesky(work: Workload) -> Predict:
    """In place: the quickest dense solve, with no promise of accuracy."""
    K, y = _dense(work)
    K.flat[:: len(K) + 1] += work.alpha
    factor = linalg.cho_factor(K.T, overwrite_a=True, check_finite=False)
    return _predictor(work, linalg.cho_solve(factor, y, check_finite=False))


def himalaya(work: Workload) -> Predict:
    """Conjugate gradients on a stored matrix."""
    from himalaya.kernel_ridge import KernelRidge

    model = KernelRidge(
        work.alpha,
        kernel="precomputed",
        solver="conjugate_gradient",
        solver_params={"max_iter": 2000, "tol": 1e-4},
        warn=False,
    )
    return _predictor(work, model.fit(*_dense(work)).dual_coef_)


def gpytorch(work: Workload) -> Predict:
    """Its preconditioned conjugate gradients, on a stored matrix as its own kernels make."""
    import gpytorch
    import torch
    from linear_operator import to_linear_operator

    K, y = map(torch.as_tensor, _dense(work))
    options = gpytorch.settings
    with (
        torch.no_grad(),
        options.max_preconditioner_size(500),
        options.max_cg_iterations(2000),
        options.cg_tolerance(1e-4),
    ):
        a = to_linear_operator(K).add_diagonal(torch.tensor(work.alpha, dtype=K.dtype)).solve(y)
    return _predictor(work, a.numpy())


CONTENDERS: dict[str, Callable[..., Predict]] = {
    "trueridge": ours,
    "scikit-learn": scikit_learn,
    "SciPy Cholesky": scipy_cholesky,
    "himalaya": himalaya,
    "GPyTorch": gpytorch,
    **{f"Nystroem({m})": partial(nystroem, components=m) for m in (500, 1000, 2000, 3000)},
}
