"""The planner, which chooses a solver and divides the memory.

Each choice follows from sizes, the memory and numbers computed from the data. None reads the clock.
"""

from dataclasses import dataclass, replace
from math import inf, sqrt

import numpy as np
from scipy.sparse import issparse

from trueridge._arrays import Array, Rows, dense
from trueridge._products.cpu import Cpu
from trueridge._products.fusable import prefers_sparse
from trueridge._products.interfaces import Capabilities, Device
from trueridge._products.lowrank.tall import OVERHEAD
from trueridge._products.precision import Precision, Storage
from trueridge._proof.problem import Problem
from trueridge._solve import survey
from trueridge._solve.costs import CostModel
from trueridge._solve.iterative_plan import IterativePlan, SparsePlan
from trueridge._system.blas import LARGEST_CALL, PANEL
from trueridge._system.resources import Resources, free_memory
from trueridge.kernels import Linear
from trueridge.kernels._base import Definiteness, Kernel
from trueridge.kernels._gram import Gram
from trueridge.kernels._terms import terms_of

ALWAYS_DIRECT = 1500
"""Up to so many rows, a factorisation is too quick to be worth avoiding."""

LARGEST_DENSE = 46_340
"""Past this, n² overflows the 32-bit offsets in LAPACK."""

LARGEST_SPECTRAL = 32_000
"""Past this, the workspace of an eigendecomposition does."""

FEW_ALPHAS = 10
"""One eigendecomposition costs about as much as this many Cholesky factorisations."""

SHIFTED_STEPS = 10
"""What an alpha typically needs with the Cholesky factor of a nearby one."""

GROUP = 32
"""The most targets that iterate together."""

SINGLE_CONDITION = 1e8
"""The largest trace/alpha at which single precision still makes progress."""

QUICK_PROOF = 0.125
"""The fraction of the tolerance that an iterative fit gives up for a quicker proof."""

FAR_PROOF = 0.5
"""The same where products go through the far field, since the next method costs n²."""

SMALL_SHARE = 0.15
"""A stored K is small if it takes no more than this fraction of the memory that is free."""

CLEAR_GAIN = 1.5
"""A small K is stored if that makes the fit this many times quicker."""

GREAT_GAIN = 5.0
"""A larger K must make it this many times quicker, unless the user has set a budget."""

SPARSE_PASSES = 15
"""What a Matérn kernel typically needs with a sparse factor."""

PLANE_SETS = (128, 32)
SPACE_SETS = (192, 32)
SMALL_SETS = (64, 8)
"""The `size` and `block` of a `SparsePlan`: in the plane, in space, and where memory is short."""

SINGLE = Precision.SINGLE
DOUBLE = Precision.DOUBLE


def vector_bytes(rows: int, targets: int) -> float:
    """Return what the targets, coefficients, residuals and their temporary copies take."""
    return 8.0 * rows * (20 * targets + 16)


def uses_primal(kernel: Kernel, X: Rows, problem: Problem, resources: Resources) -> bool:
    """Tell whether to solve for the weights of a linear model, which needs no K."""
    n, d = X.shape
    plain = isinstance(kernel, Linear) and not problem.trend.columns
    narrow = plain and d < np.count_nonzero(problem.weights)
    return narrow and resources.fits(8.0 * 5 * d**2 + vector_bytes(n, len(problem.alpha)) / 2)


def densified(kernel: Kernel, X: Rows, memory: int) -> Rows:
    """Fill in rows that are not very sparse, since the compiled products are then quicker."""
    n, d = X.shape
    fillable = issparse(X) and terms_of(kernel) and not prefers_sparse(kernel)
    return dense(X) if fillable and n * d < 100 * max(X.nnz, n) and 160 * n * d < memory else X


def stores_values(gram: Gram, problem: Problem, device: Device) -> bool:
    """Tell whether to call a user's kernel just once for each pair of rows, before all else."""
    n = int(np.count_nonzero(problem.weights))
    slow = gram.definiteness is Definiteness.ASSUMED
    fits = device.resources.fits(32.0 * n**2 + vector_bytes(n, len(problem.alpha)))
    return slow and fits and not gram.in_memory and isinstance(device, Cpu)


def alpha_groups(alpha: Array, *, together: bool = False) -> list[Array]:
    """Return the targets that share each alpha, or else all of them as one group."""
    if together:
        return [np.arange(len(alpha))]
    return [np.flatnonzero(alpha == value) for value in np.unique(alpha)]


@dataclass(frozen=True)
class DirectPlan:
    """How to solve by factorisation."""

    storage: Storage | None
    groups: list[Array]
    """The targets that are solved together."""


class Planner:
    """Chooses between the solvers for one matrix on one device, and divides the budget."""

    def __init__(self, gram: Gram, device: Capabilities, resources: Resources) -> None:
        self.costs = CostModel(gram, device)
        self._device = device
        self._resources = resources
        self._rows = gram.size

    def direct_cost(self, alpha: Array, solver: str) -> float:
        """Return the cost of factorising: 0 if that is settled, and infinity if it is ruled out."""
        if solver != "auto":
            return 0.0 if solver == "direct" else inf
        if self._rows > LARGEST_DENSE or not self._resources.fits(self._direct_bytes(len(alpha))):
            return inf
        if self._rows <= ALWAYS_DIRECT:
            return 0.0
        return self.costs.direct(len(alpha), min(len(np.unique(alpha)), FEW_ALPHAS))

    def shifted_cost(self, columns: int) -> float:
        """Return the cost of solving for several alphas with one Cholesky factor, or infinity."""
        # A tiny alpha may turn out to need an eigendecomposition.
        fits = self._resources.fits(self._direct_bytes(columns, spectral=True))
        if not fits or self._rows > LARGEST_SPECTRAL:
            return inf
        return self.costs.direct(SHIFTED_STEPS * columns, 1)

    def _direct_bytes(self, targets: int, *, spectral: bool = False) -> float:
        n = self._rows
        entries = 3 * n**2 if spectral else n**2 + 2 * PANEL * n * (n > LARGEST_CALL)
        return 8.0 * entries + vector_bytes(n, targets) + self._device.host_bytes

    def require_direct(self, targets: int, *, spectral: bool = False) -> None:
        """Raise a MemoryError unless a dense solve, or an eigendecomposition, is possible."""
        needed = self._direct_bytes(targets, spectral=spectral)
        purpose = f"A dense {'eigendecomposition' if spectral else 'solve'} on {self._rows:,} rows"
        advice = ". The iterative solver needs far less, given a definite kernel and alpha > 0"
        self._resources.require(needed, purpose, advice)
        if self._rows > (limit := LARGEST_SPECTRAL if spectral else LARGEST_DENSE):
            raise MemoryError(
                f"{purpose} needs {needed:,.0f} bytes, and passes the limit of {limit:,} rows "
                f"that LAPACK's 32-bit offsets set{advice}."
            )

    def direct(self, alpha: Array) -> DirectPlan:
        self.require_direct(len(alpha))
        spectral = self._direct_bytes(len(alpha), spectral=True)
        fits = self._resources.fits
        computing, reading = (self.costs.product(DOUBLE, 1, stored=s) for s in (False, True))
        size = self._device.storage.get(Storage.DOUBLE, inf)
        expensive = computing > max(8 * reading, 1e7) and self._device.memory is None
        groups = alpha_groups(alpha)
        if len(groups) > FEW_ALPHAS and fits(spectral) and self._rows <= LARGEST_SPECTRAL:
            groups = alpha_groups(alpha, together=True)
        return DirectPlan(Storage.DOUBLE if expensive and fits(spectral + size) else None, groups)

    def iterative(
        self, problem: Problem, *, single: bool = True, sparse: bool = True
    ) -> IterativePlan:
        """Choose the precisions and the storage, and divide what is left of the budget."""
        n = self._rows
        targets = len(problem.alpha)
        resources = self._resources
        least = self._device.host_bytes + vector_bytes(n, targets) + 8.0 * n * 64
        # The extra fifth is for the factor's overhead.
        resources.require(1.2 * least, f"Fitting {n:,} rows", ", or fit fewer targets at once")
        on_host = resources.memory - resources.scratch - least + 8.0 * n * 32

        single &= SINGLE in self._device.density and 1e-12 < problem.weights.max() < 1e12
        plan = self._low_rank(problem, on_host, single=single)
        if sparse and self._device.far_pairs:
            return self._with_sparse_factors(plan, problem, on_host, single=single)
        return plan

    def _low_rank(self, problem: Problem, on_host: float, *, single: bool) -> IterativePlan:
        n = self._rows
        targets = len(problem.alpha)
        resources = self._resources
        factor = SINGLE if single and self.condition(problem) < SINGLE_CONDITION else DOUBLE
        apart = self._device.memory
        group = min(targets, GROUP)
        for_matrices = (
            apart.places * (apart.free - vector_bytes(n, group) / 2) if apart else on_host
        )
        products, storage = self._products_and_storage(factor, targets, 0.8 * for_matrices)
        for_matrices -= self._device.storage[storage] if storage else 0
        on_host = on_host if apart else for_matrices

        directions = int(min(max(on_host / 4 / (16 * n), 4), max(128, 40 * group), 768, n + 2))
        on_host -= 16.0 * n * directions
        column = n * factor.dtype.itemsize
        if apart:  # the factor is there, and only matrices of rank × rank are here
            there = _largest_rank(for_matrices / apart.places, column / apart.places, apart.threads)
            rank = min(there, _largest_rank(on_host, 0, 2))
        else:
            rank = _largest_rank(on_host - OVERHEAD * resources.memory, column, resources.threads)
        sizes = min(group, directions // 4 + 1), directions, min(int(rank), n)
        costs = self._pass_costs(products, storage, targets)
        return IterativePlan(self.costs, products, factor, storage, *sizes, *costs)

    def _with_sparse_factors(
        self, plan: IterativePlan, problem: Problem, free: float, *, single: bool
    ) -> IterativePlan:
        """Add sparse factors to a plan, unless they do not fit or its low-rank factor is cheap."""
        gram = self.costs.gram
        n = self._rows
        targets = len(problem.alpha)
        size, block = PLANE_SETS if survey.dimensions(gram) <= 2 else SPACE_SETS
        size, block = (size, block) if 8 * size * n < free else SMALL_SETS
        factor_bytes = 4.0 * size * n
        free -= 8.0 * size / block * n * (3 + plan.group)  # the sets, and what passes through them
        if factor_bytes > 0.75 * free:
            return plan

        alpha = problem.alpha.min()
        rank = survey.rank(gram, problem.weights, alpha, plan.largest_rank)
        patience = plan.factor_cost(rank) / plan.pass_cost if rank <= plan.largest_rank else inf
        if patience < SPARSE_PASSES / 3:  # the low-rank factor needs some passes too
            return plan

        # A rough kernel on well-spaced rows is well conditioned, however small alpha is.
        needed = survey.row_sum(gram, problem.weights) / (SINGLE_CONDITION / 10)
        single = single and (
            alpha > needed or survey.least_eigenvalue(gram, problem.weights) > needed
        )
        products = SINGLE if single else DOUBLE
        factors = int(np.clip(free / 2 / factor_bytes, 1, 4))
        room = (free - factors * factor_bytes) / (16 * n)
        directions = int(np.clip(room, 4, min(plan.directions, max(64, 24 * plan.group))))
        pass_cost, fixed_cost = self._pass_costs(products, None, targets)
        return replace(
            plan,
            products=products,
            group=min(plan.group, directions // 4 + 1),
            directions=directions,
            pass_cost=pass_cost,
            fixed_cost=fixed_cost,
            sparse=SparsePlan(size, block, factors, SPARSE_PASSES + patience),
        )

    @property
    def proof_allowance(self) -> float:
        """The fraction of the tolerance that an iterative fit may spend on a quicker proof."""
        return FAR_PROOF if self._device.far_pairs else QUICK_PROOF

    def condition(self, problem: Problem) -> float:
        """Return the trace of √w K √w over the least alpha."""
        return float(problem.weights @ np.abs(self.costs.gram.diagonal()) / problem.alpha.min())

    def _products_and_storage(
        self, factor: Precision, targets: int, room: float
    ) -> tuple[Precision, Storage | None]:
        ways = [(SINGLE, Storage.SINGLE), (SINGLE, Storage.SPLIT)] * (factor is SINGLE)
        ways.append((DOUBLE, Storage.DOUBLE))
        fitting = [way for way in ways if self._device.storage.get(way[1], inf) < room]

        def typical_cost(way: tuple[Precision, Storage | None]) -> float:
            per_pass, fixed = self._pass_costs(*way, targets)
            return (25 * per_pass + fixed) * self._gain_needed(way[1])

        return min([(factor, None), *fitting], key=typical_cost)

    def _gain_needed(self, storage: Storage | None) -> float:
        """Return how many times quicker a fit must be, to be worth the memory of a stored K."""
        if storage is None:
            return 1.0
        size = self._device.storage[storage]
        if self._resources.explicit or self._device.memory is not None:
            return CLEAR_GAIN  # the memory was set aside for the fit
        free = free_memory()
        if size <= SMALL_SHARE * free:
            return CLEAR_GAIN
        return GREAT_GAIN if size <= free / 2 else inf

    def _pass_costs(
        self, products: Precision, storage: Storage | None, targets: int
    ) -> tuple[float, float]:
        """Return the cost of one iteration's products, and that of storing K and of the proofs."""
        costs = self.costs
        proofs = 2 if products is SINGLE else 1
        read = storage in (Storage.SPLIT, Storage.DOUBLE) and self._device.memory is None
        fixed = proofs * costs.product(DOUBLE, targets, stored=read)
        each = costs.product(products, min(targets, GROUP), stored=storage is not None)
        return -(-targets // GROUP) * each, fixed + (costs.storing(storage) if storage else 0)


def _largest_rank(free: float, column_bytes: float, threads: int) -> float:
    """Return the rank at which the factor and its Gram matrices take the free bytes."""
    square = 8.0 * (4 + 2 * threads)
    return (sqrt(column_bytes**2 + 4 * square * max(free, 0)) - column_bytes) / (2 * square)
