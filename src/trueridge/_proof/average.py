"""Bounds on the variance of a weighted sum over points: see docs/derivations/process.md."""

import numpy as np

from trueridge._arrays import UNDERFLOW, UNIT, Array, read_only
from trueridge._products.cpu import Cpu
from trueridge._proof.models import PREDICT_ERROR
from trueridge._proof.rounding import total
from trueridge._proof.variance import Process, VarianceChecker


class AverageChecker(VarianceChecker):
    """Treats Σ shares·f(Z) as one point, whose kernel values are sums. Only `check` may be used."""

    quick = False

    def __init__(self, process: Process, Z: Array, shares: Array, cpu: Cpu) -> None:
        super().__init__(process, Z[:1])
        kernel = process.gram.kernel
        self._Z = read_only(Z)
        self._shares = c = np.array(shares, dtype=np.float64)[:, None]
        self.noise_share = float(np.sum(c**2))
        self.prior = read_only(total(c * cpu.evaluate(kernel, Z, Z, c)))
        self._k = read_only(cpu.evaluate(kernel, process.gram.centres, Z, c))
        # Each sum is within this of the sizes of its terms. The prior's second sum is compensated.
        self.entry_error += PREDICT_ERROR + (3 + 4 * len(Z) ** 2 * UNIT) * UNIT
        self._size = kernel.magnitude(Z) @ np.abs(c) + np.sqrt(len(Z) * UNDERFLOW)

    def basis_columns(self, points: Array) -> Array:
        basis = self.process.basis
        return np.asarray(basis.trend.basis(self._Z, basis.centre).T @ self._shares)

    def kernel_columns(self, points: Array, cpu: Cpu) -> tuple[Array, Array]:
        return self._k, self._size

    def _imbalance(self, v: Array, points: Array, rows: Array | None = None) -> Array:
        return self.process.basis.imbalance(v, self._Z, rows, self._shares)
