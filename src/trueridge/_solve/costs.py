"""The cost model: how long each step of a fit takes, as formulas of sizes.

The unit is the time of one single-precision multiply-add inside a large matrix product. No plan
reads the clock, so every plan can be reproduced.
"""

from dataclasses import dataclass
from math import log, sqrt

import numpy as np
from scipy import sparse

from trueridge._products.fusable import has_factors
from trueridge._products.interfaces import Capabilities
from trueridge._products.precision import Precision, Storage
from trueridge.kernels._base import Definiteness
from trueridge.kernels._gram import Gram
from trueridge.kernels._measures import Measure
from trueridge.kernels._terms import Term, terms_of


@dataclass(frozen=True)
class Constants:
    """They were fitted on two AVX2 cores. Those of a GPU are estimates from its data sheet."""

    # A compiled product, for each pair of rows in single precision.
    fused_pair: float = 11.0
    squared_feature: float = 1.2
    absolute_feature: float = 2.0
    angle_feature: float = 2.4
    listed_feature: float = 6.0
    factored_gaussian: float = 7.0
    factored_laplacian: float = 2.0
    factored_feature: float = 1.1
    stored_pair: float = 16.0
    fused_column: float = 2.7
    double_slowdown: float = 2.3
    # A product in NumPy, for each entry.
    numpy_entry: float = 400.0
    numpy_feature: float = 20.0
    numpy_read: float = 40.0
    numpy_column: float = 3.0
    callable_entry: float = 1e5
    # A product on a GPU, for each entry.
    gpu_byte: float = 8.0
    triton_entry: float = 12.0
    triton_feature: float = 3.0
    triton_double: float = 1.5
    gpu_transfer: float = 200.0
    # Storing K: computing it, relative to a product, and touching each byte for the first time.
    fill: float = 1.2
    fresh_byte: float = 40.0
    # A dense solve, for n³ and for n² and each target.
    cholesky: float = 0.45
    triangular_solve: float = 5.0
    # The low-rank factor: a column of K relative to its part of a product, then the algebra.
    factor_column: float = 2.5
    factor_update: float = 1.05
    factor_overhead: float = 400.0
    factor_core: float = 1.2
    factor_square: float = 2000.0
    # An iteration, for each row: reading a byte of the factor, and the work for each target.
    factor_byte: float = 6.5
    iteration_target: float = 1e4
    # The regression on neighbours, for each row.
    neighbours: float = 1.2e6
    neighbours_rank: float = 400.0
    # Iterations to the default tolerance, for each unit of the root of the condition number.
    iterations: float = 5.8


@dataclass(frozen=True)
class CostModel:
    """The costs of one matrix on one device."""

    gram: Gram
    device: Capabilities
    constants: Constants = Constants()

    def product(self, precision: Precision, columns: int, *, stored: bool = False) -> float:
        """Return the cost of one product with so many columns."""
        pairs = self.device.far_pairs
        density = self.device.density.get(precision, 1.0)
        fraction = 1.0 if pairs is None else pairs / (self.gram.size**2 / 2 * density)
        return fraction * self.entries(precision, columns, stored=stored)

    def entries(self, precision: Precision, columns: int, *, stored: bool = False) -> float:
        """Return the cost of a product that takes K entry by entry."""
        c = self.constants
        engine = self.device.engine
        n = self.gram.size
        X = self.gram.centres
        double = precision is Precision.DOUBLE
        size = precision.dtype.itemsize
        terms = terms_of(self.gram.kernel)
        if engine in ("torch", "triton") and stored:
            return n**2 * (c.gpu_byte * size + 2.0 * columns)
        if engine == "torch":  # each operation goes through the GPU's memory
            by_matmul = (Measure.INNER, Measure.OVERLAP)
            passes = sum(12 + 6 * t.width(X) * (t.kernel.measure not in by_matmul) for t in terms)
            d = sum(term.width(X) for term in terms)
            return n**2 * (size * c.gpu_byte * passes + (d + columns) * self._operation(precision))
        if engine == "triton":
            entry = sum(c.triton_entry + c.triton_feature * term.width(X) for term in terms)
            entry *= max(-(-columns // 8), 1)
            slowdown = c.triton_double * self.device.double_cost if double else 1.0
            return n**2 * (entry + 2 * columns * len(terms)) * slowdown
        if engine == "numpy":
            if stored or self.gram.in_memory:
                entry = c.numpy_read
            elif self.gram.definiteness is Definiteness.ASSUMED:
                entry = c.callable_entry
            else:
                each = (c.numpy_entry + c.numpy_feature * term.stored(X) for term in terms)
                entry = sum(each) or c.numpy_read
            return n**2 * (entry + c.numpy_column * columns) * self.device.over_processor

        factors = engine == "factored" and not double
        pair = c.stored_pair if stored else sum(self._fused_pair(term, factors) for term in terms)
        pair = pair * max(-(-columns // 64), 1) + c.fused_column * columns
        pairs = n**2 / 2 * self.device.density.get(precision, 1.0)
        return pairs * pair * (c.double_slowdown if double else 1.0)

    def _operation(self, precision: Precision) -> float:
        """Return the cost of one multiply-add on the device."""
        return self.device.double_cost if precision is Precision.DOUBLE else 1.0

    def _fused_pair(self, term: Term, factors: bool) -> float:
        """Return the cost of one term for a pair of rows, in compiled code."""
        c = self.constants
        X = self.gram.centres
        measure = term.kernel.measure
        d = term.stored(X)
        if measure is Measure.OVERLAP:
            mean = X.nnz / X.shape[0] if sparse.issparse(X) else np.count_nonzero(X[:16]) / 16
            return float(c.fused_pair + c.listed_feature * min(mean, d))
        if factors and has_factors(term.kernel, d):
            pair = c.factored_gaussian if measure is Measure.SQUARED else c.factored_laplacian
            return pair + c.factored_feature * d
        features = {Measure.ABSOLUTE: c.absolute_feature, Measure.ANGLE: c.angle_feature}
        return c.fused_pair + features.get(measure, c.squared_feature) * d

    def storing(self, storage: Storage) -> float:
        c = self.constants
        on_host = self.device.memory is None
        touching = c.fresh_byte * self.device.storage[storage] * on_host
        return c.fill * self.entries(storage.precision, 0) + touching

    def factorisation(self) -> float:
        """Return the cost of Cholesky's method on all of K."""
        c = self.constants
        n = self.gram.size
        device = self.device
        if (
            device.engine in ("torch", "triton")
            and device.memory
            and 24 * n**2 < device.memory.free
        ):
            on_gpu = c.cholesky * n**3 * device.double_cost / 2
            return on_gpu + c.gpu_transfer * device.speedup * n**2
        return c.cholesky * n**3 * device.speedup

    def direct(self, targets: int, factorisations: int) -> float:
        each = self.factorisation() + self.entries(Precision.DOUBLE, 0)
        solves = self.constants.triangular_solve * self.gram.size**2 * targets * self.device.speedup
        return factorisations * each + solves + self.product(Precision.DOUBLE, targets)

    def factor(self, precision: Precision, rank: int) -> float:
        """Return the cost of a low-rank factor and of the preconditioner that is made from it."""
        c = self.constants
        n = self.gram.size
        columns = c.factor_column * self.entries(precision, 0) * rank / n
        updates = c.factor_update * self._operation(precision) * n * rank
        core = c.factor_core * rank**3 * self.device.double_cost / 2
        on_host = c.factor_square * rank**2 * self.device.speedup * (self.device.memory is not None)
        return columns + updates * (rank + c.factor_overhead) + core + on_host

    def preconditioning(self, precision: Precision, rank: int, targets: int) -> float:
        """Return the cost of an iteration apart from its product with K."""
        c = self.constants
        reading = rank * (c.factor_byte * precision.dtype.itemsize + 2 * targets)
        return self.gram.size * (reading + c.iteration_target * targets * self.device.speedup)

    def neighbours(self, rank: int) -> float:
        per_row = self.constants.neighbours + self.constants.neighbours_rank * rank
        return self.gram.size * per_row * self.device.over_processor

    def iterations(self, decay: "Decay", alpha: float) -> float:
        """Predict the iterations to the default tolerance, mostly to within a third.

        A random pivot removes, on average, a typical eigenvalue of what the factor leaves, and
        iterations grow as the root of that over alpha.
        """
        start, rank = decay.ranks
        before, left = decay.traces
        typical = min(max(before - left, 0.0) / (rank - start), 8 * left / rank) if rank else left
        condition = typical / (alpha + 1e-3 * left / self.gram.size)
        return 1 + self.constants.iterations * sqrt(condition)

    @staticmethod
    def with_neighbours(iterations: float, screening: float) -> float:
        """Predict the iterations if each row is also regressed on its neighbours."""
        return iterations * min(0.3 + 1.2 * screening, 1.0)


@dataclass(frozen=True)
class Decay:
    """How the trace that a low-rank factor leaves has fallen between two ranks."""

    ranks: tuple[int, int]
    traces: tuple[float, float]

    @property
    def power(self) -> float:
        """Iterations are expected to fall like the rank to this power."""
        start, rank = self.ranks
        before, left = self.traces
        return 0.4 * (1 + max(log(before / left), 0.0) / log(rank / start))
