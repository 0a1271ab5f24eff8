"""Composed kernels against their parts, and the Tanimoto kernel against scikit-learn.

python -m benchmarks.kernels [FINGERPRINTS.npz]

The file holds fingerprints as `X`, in counts, and targets as `y`. Without it, they are synthetic.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn import kernel_ridge

from benchmarks.harness import print_table, timed
from trueridge import KernelRidge
from trueridge._products.devices import open_cpu
from trueridge._products.precision import Precision
from trueridge._system.resources import Resources
from trueridge.kernels import RBF, Laplacian, Linear, Matern, Tanimoto
from trueridge.kernels._gram import Gram

ROWS = 4096


def _best(calls: list[Callable[[], object]], rounds: int) -> np.ndarray:
    """Return each call's least seconds. They take turns, so that a slow spell hits them all."""
    return np.min([[timed(call)[1] for call in calls] for _ in range(rounds)], axis=0)


def _against_parts(first, second, features: int) -> tuple:
    """Time a solver's pass in single precision, and a proof's in double, on one core."""
    X = np.random.default_rng(0).normal(size=(ROWS, 2 * features))
    v = np.ones((ROWS, 1))
    left = 0.6 * first.on(range(features))
    right = 0.4 * second.on(range(features, 2 * features))
    parts = [Gram.of(first, X[:, :features]), Gram.of(second, X[:, features:])]
    grams = [*parts, Gram.of(left + right, X), Gram.of(left, X)]
    with open_cpu(Resources.of(n_jobs=1)) as cpu:
        single = [partial(cpu.product(gram, Precision.SINGLE).apply, v) for gram in grams]
        double = [partial(cpu.methods(gram)[0].multiply, v) for gram in grams]
        one, other, both, multiple = _best(single + double, 15).reshape(2, 4).T
    ratios = (f"{ratio:.2f}" for ratio in (*both / (one + other), *multiple / one))
    return f"{type(first).__name__} + {type(second).__name__}", features, *ratios


def _precomputed(X: np.ndarray, y: np.ndarray, alpha: float) -> None:
    rows = X.astype(np.float64)
    K = rows @ rows.T
    norms = K.diagonal().copy()
    K /= norms[:, None] + norms - K
    kernel_ridge.KernelRidge(alpha, kernel="precomputed").fit(K, y)


def _tanimoto(name: str, X: np.ndarray, y: np.ndarray, alpha: float) -> tuple:
    model = KernelRidge(alpha, kernel=Tanimoto())
    first = timed(model.fit, X, y)[1]
    ours, theirs = _best([partial(model.fit, X, y), partial(_precomputed, X, y, alpha)], 3)
    seconds = (f"{each:.2f}" for each in (first, ours, theirs))
    return name, alpha, *seconds, f"{theirs / ours:.1f}", model.certificate_.status


def _fingerprints() -> tuple[np.ndarray, np.ndarray]:
    if sys.argv[1:]:
        with np.load(sys.argv[1]) as data:
            return data["X"], data["y"]
    rng = np.random.default_rng(0)
    X = rng.poisson(np.minimum(10 / np.arange(1, 2049), 1), (4200, 2048)).astype(np.uint8)
    return X, X @ rng.normal(size=2048) + rng.normal(size=4200)


def main() -> None:
    X, y = _fingerprints()
    forms = {"bits": (X > 0).astype(np.uint8), "counts": X}
    print_table(
        ["Rows", "alpha", "First fit, s", "Fit, s", "scikit-learn, s", "Speed-up", "Status"],
        (
            _tanimoto(name, rows, y, alpha)
            for name, rows in forms.items()
            for alpha in (1, 0.1, 0.01)
        ),
    )
    cases = [(Laplacian(), Matern(), 8), (Laplacian(), Matern(), 110), (RBF(), Laplacian(), 8)]
    print_table(
        ["Kernel", "Features each", "Sum, single", "double", "Multiple, single", "double"],
        (_against_parts(*case) for case in [*cases, (RBF(), Linear(), 3)]),
    )


if __name__ == "__main__":
    main()
