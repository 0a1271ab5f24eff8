"""The fused product's share of the machine's peak, and what starting up costs."""

import numpy as np

from benchmarks.harness import in_fresh_process, print_table, timed
from trueridge import KernelRidge, kernels
from trueridge._backends.fused.vectors import EXP2
from trueridge._backends.precision import Precision
from trueridge._backends.registry import open_cpu
from trueridge._backends.resources import Resources

ROWS, FEATURES = 20_000, 8


def _best(function, *arguments) -> float:
    return min(timed(function, *arguments)[1] for _ in range(7))


def _share(precision: Precision) -> tuple:
    rng = np.random.default_rng(0)
    X, v = rng.normal(size=(ROWS, FEATURES)), rng.normal(size=(ROWS, 1))
    with open_cpu(Resources.of()) as cpu:
        operator = cpu.operator(kernels.RBF(), X, np.arange(ROWS))
        seconds = _best(operator.product, v, precision)
    A, B = rng.normal(size=(2, 2500, 2500)).astype(precision.dtype)
    peak = 2 * 2500**3 / _best(np.matmul, A, B)
    # For each pair: the distance, the exponential's reduction and polynomial, and two sums.
    distance = 3 * FEATURES if precision is Precision.DOUBLE else 2 * FEATURES + 1
    flops = distance + 3 + 2 * (len(EXP2[precision]) - 1) + 4
    rate = flops * ROWS**2 / 2 / seconds
    figures = f"{ROWS**2 / seconds:.2g}", f"{rate / 1e9:.0f}", f"{peak / 1e9:.0f}"
    return precision.name.lower(), *figures, f"{rate / peak:.0%}"


def _first_fit_delay(features: int) -> float:
    X = np.random.default_rng(0).normal(size=(2000, features))
    model = KernelRidge(kernel="rbf", solver="iterative")
    first = timed(model.fit, X, X[:, 0])[1]
    return first - _best(model.fit, X, X[:, 0])


def main() -> None:
    shares = (in_fresh_process(_share, p).value for p in EXP2)
    print_table(["Precision", "Entries a second", "GFLOP/s", "BLAS GFLOP/s", "Share"], shares)
    delays = ((d, f"{in_fresh_process(_first_fit_delay, d).value:.2f}") for d in (3, 200))
    print_table(["Features", "Extra seconds in a process's first fit"], delays)


if __name__ == "__main__":
    main()
