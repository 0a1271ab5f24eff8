"""The fused product's share of the machine's peak, and what starting up costs."""

import numpy as np

from benchmarks.harness import in_fresh_process, print_table, timed
from trueridge import KernelRidge, kernels
from trueridge._products.devices import open_cpu
from trueridge._products.fused.vectors import EXP2
from trueridge._products.precision import Precision
from trueridge._system.resources import Resources
from trueridge.kernels._gram import Gram

ROWS = 20_000
FEATURES = 8


def _best(function, *arguments) -> float:
    return min(timed(function, *arguments)[1] for _ in range(7))


def _share(degree: int) -> tuple:
    """The degree of the exponential tells the three products apart."""
    precision = Precision.SINGLE if degree == 5 else Precision.DOUBLE
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, FEATURES))
    v = rng.normal(size=(ROWS, 1))
    with open_cpu(Resources.of()) as cpu:
        gram = Gram.of(kernels.RBF(), X)
        factored, double, _ = (method.multiply for method in cpu.methods(gram))
        seconds = _best({5: cpu.product(gram, precision).apply, 9: factored, 11: double}[degree], v)
    A, B = rng.normal(size=(2, 2500, 2500)).astype(precision.dtype)
    peak = 2 * 2500**3 / _best(np.matmul, A, B)
    # For each pair: the distance, the exponential's reduction and polynomial, and two sums.
    distance = 3 * FEATURES if degree == 11 else 2 * FEATURES + 1
    flops = distance + 3 + 2 * degree + 4
    rate = flops * ROWS**2 / 2 / seconds
    figures = f"{ROWS**2 / seconds:.2g}", f"{rate / 1e9:.0f}", f"{peak / 1e9:.0f}"
    return precision.name.lower() + ", factored" * (degree < 11), *figures, f"{rate / peak:.0%}"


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
