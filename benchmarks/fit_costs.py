"""Fits the constants of the cost model to this machine, and prints them beside the present ones.

Each step of a fit is timed at a few sizes on generated rows. The constants that these timings
depend on are then fitted by least squares, in logarithms. Copy any that you want to keep into
`trueridge._solve.costs.Constants`. It takes about a minute.
"""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import least_squares

from benchmarks.harness import print_table, timed
from trueridge import KernelRidge, kernels
from trueridge._approximate.pivots import Pivoting
from trueridge._products.devices import open_cpu
from trueridge._products.interfaces import Whitening
from trueridge._products.precision import Precision, Storage
from trueridge._solve.costs import Constants, CostModel, Decay
from trueridge._system.blas import cholesky
from trueridge._system.blas_limits import blas_threads
from trueridge._system.resources import Resources
from trueridge.kernels._custom import Function, Precomputed
from trueridge.kernels._gram import Gram

SINGLE = Precision.SINGLE
DOUBLE = Precision.DOUBLE


@dataclass(frozen=True)
class Observation:
    model: CostModel
    predict: Callable[[CostModel], float]
    measured: float


class Bench:
    """Times steps on one device, in the cost model's unit."""

    def __init__(self, cpu, scale: float = 1.0) -> None:
        self.cpu = cpu
        self.scale = scale
        self.rng = np.random.default_rng(0)
        side = int(2000 * scale)
        A = self.rng.normal(size=(side, side)).astype(np.float32)
        self._unit = 1.0
        self._unit = self.cost(np.matmul, A, A.copy()) / side**3

    def cost(self, function, *arguments, repeats: int = 3) -> float:
        return min(timed(function, *arguments)[1] for _ in range(repeats)) / self._unit

    def model(self, kernel, rows: int, features: int) -> CostModel:
        X = self.rng.gamma(4.0, 0.5, (int(rows * self.scale), features))
        gram = Gram.of(kernel, kernels.RBF()(X) if isinstance(kernel, Precomputed) else X)
        return CostModel(gram, self.cpu.capabilities(gram))

    def products(self) -> Iterator[Observation]:
        fused = (kernels.RBF(), kernels.Laplacian(), kernels.Matern(nu=0.5), kernels.NTK())
        models = [self.model(kernel, 8000, d) for kernel in fused for d in (4, 20, 100)]
        models += [self.model(kernels.Sigmoid(), 2000, d) for d in (4, 200)]
        models += [self.model(Precomputed(), 4000, 4), self.model(Function(np.dot), 300, 4)]
        for model in models:
            for precision in model.device.density:
                yield from self._products(model, model.gram, precision)
            if model.gram.width == 100:
                store = partial(self.cpu.store, model.gram, Storage.SINGLE)
                yield Observation(model, lambda m: m.storing(Storage.SINGLE), self.cost(store))
                yield from self._products(model, store(), SINGLE)

    def _products(self, model: CostModel, gram: Gram, precision) -> Iterator[Observation]:
        apply = self.cpu.product(gram, precision).apply
        stored = gram.stored is not None
        for columns in (1, 16):
            predict = partial(
                CostModel.product, precision=precision, columns=columns, stored=stored
            )
            yield Observation(model, predict, self.cost(apply, np.ones((gram.size, columns))))

    def dense_solves(self) -> Iterator[Observation]:
        for rows in (3000, 6000):
            model = self.model(kernels.RBF(), rows, 8)
            A = self.cpu.matrix(model.gram) + np.eye(model.gram.size)
            yield Observation(model, CostModel.factorisation, self.cost(cholesky, A, repeats=1))

    def factors(self) -> Iterator[Observation]:
        cases = [(kernels.RBF(), 20_000, 8, rank) for rank in (300, 1500)]
        cases += [(kernels.Matern(nu=0.5), 20_000, 3, 600), (kernels.RBF(), 8000, 100, 800)]
        for kernel, rows, features, rank in cases:
            with blas_threads(1):
                yield from self._factor(self.model(kernel, rows, features), int(rank * self.scale))

    def _factor(self, model: CostModel, rank: int) -> Iterator[Observation]:
        gram = model.gram
        ones = np.ones(model.gram.size)
        factor = self.cpu.factor(gram, SINGLE, ones)
        block = self.cpu.product(gram, SINGLE).block
        pivoting = Pivoting(factor, block, ones, SINGLE, self.rng)
        history = [(0, ones.sum())]

        def build():
            while factor.rank < rank and pivoting.grow(max(96, factor.rank // 3), rank):
                history.append((factor.rank, pivoting.left().sum()))
            whitened = factor.whiten(0.1, Whitening.DIAGONAL)
            cholesky(whitened.gram + np.eye(factor.rank))
            return whitened

        whitened, seconds = timed(build)
        rank = factor.rank
        V = ones[:, None]
        yield Observation(model, lambda m: m.factor(SINGLE, rank), seconds / self._unit)
        applying = self.cost(lambda: whitened.remainder(V, whitened.project(V)))
        yield Observation(model, lambda m: m.preconditioning(SINGLE, rank, 1), applying)
        if gram.width < 10:
            regressing = self.cost(factor.whiten, 0.1, Whitening.NEIGHBOURS, repeats=1)
            yield Observation(model, lambda m: m.neighbours(rank), regressing)

    def iterations(self) -> Iterator[Observation]:
        """Compare the iterations of whole fits with the last forecast that each fit made."""
        predict = CostModel.iterations
        forecasts = []

        def recording(model: CostModel, decay: Decay, alpha: float) -> float:
            forecasts.append((model, partial(predict, decay=decay, alpha=alpha)))
            return predict(model, decay, alpha)

        CostModel.iterations = recording
        try:
            for features, alpha in ((6, 0.01), (8, 0.1), (12, 0.1)):
                X = self.rng.normal(size=(int(12_000 * self.scale), features))
                y = np.sin(X[:, 0]) + 0.1 * self.rng.normal(size=len(X))
                fitted = KernelRidge(alpha, kernel="rbf", solver="iterative").fit(X, y)
                yield Observation(*forecasts[-1], fitted.n_iter_)
        finally:
            CostModel.iterations = predict


def fitted_constants(observations: list[Observation]) -> tuple[Constants, float, float]:
    """Return the best constants, and the typical factor of error before and after."""
    present = asdict(Constants())

    def constants(logs: np.ndarray) -> Constants:
        return Constants(*(np.fromiter(present.values(), float) * np.exp(logs)).tolist())

    def errors(logs: np.ndarray) -> np.ndarray:
        trial = constants(logs)
        ratios = [o.predict(replace(o.model, constants=trial)) / o.measured for o in observations]
        return np.log(ratios)

    # A slight pull towards the present values holds those that no timing depends on.
    start = np.zeros(len(present))
    best = least_squares(lambda logs: np.append(errors(logs), 0.1 * logs), start).x
    before, after = (float(np.exp(np.abs(errors(logs)).mean())) for logs in (start, best))
    return constants(best), before, after


def main(scale: float = 1.0) -> None:
    with open_cpu(Resources.of()) as cpu:
        bench = Bench(cpu, scale)
        steps = bench.products, bench.dense_solves, bench.factors, bench.iterations
        fitted, before, after = fitted_constants([found for step in steps for found in step()])
    rows = ((k, f"{v:.3g}", f"{getattr(fitted, k):.3g}") for k, v in asdict(Constants()).items())
    print_table(["Constant", "Present", "Fitted here"], rows)
    print(f"\nPredictions are typically off by a factor of {before:.2f}; fitted, by {after:.2f}.")


if __name__ == "__main__":
    main()
