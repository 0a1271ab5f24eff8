"""How to solve: pure functions of sizes, the budget and numbers computed from the data.

Costs are in the operator's unit, one single-precision multiply-add.
"""

from dataclasses import dataclass
from math import log, sqrt

from trueridge._backends.operator import Operator
from trueridge._backends.precision import Precision
from trueridge._backends.resources import Resources
from trueridge._backends.slabs import SPARE

ALWAYS_DIRECT = 1500
"""Up to so many rows, a factorisation is too quick to be worth avoiding."""

LARGEST_DENSE = 46_340
"""Past this, n² overflows the 32-bit offsets in LAPACK."""

FEW_ALPHAS = 10
"""One eigendecomposition costs about as much as this many Cholesky factorisations."""

PANEL = 512
"""The width of a step in a large Cholesky factorisation."""

GROUP = 32
"""The most targets that iterate together."""

SINGLE_CONDITION = 1e8
"""The largest trace/alpha at which single precision still makes progress."""


def vector_bytes(rows: int, targets: int) -> float:
    """Return what the targets, coefficients, residuals and their passing copies take."""
    return 8.0 * rows * (20 * targets + 16)


def direct_bytes(operator: Operator, targets: int, *, spectral: bool = False) -> float:
    n = operator.size
    dense = 3 * n**2 if spectral else n**2 + 2 * PANEL * n * (n > 12 * PANEL)
    return 8.0 * dense + vector_bytes(n, targets) + operator.nbytes


def direct_fits(operator: Operator, targets: int, resources: Resources) -> bool:
    return operator.size <= LARGEST_DENSE and resources.fits(direct_bytes(operator, targets))


def direct_cost(operator: Operator, targets: int, alphas: int) -> float:
    n = operator.size
    each = operator.cholesky_cost() + operator.cost(Precision.DOUBLE, 0)
    solves = 5 * n**2 * targets * operator.lead
    return min(alphas, FEW_ALPHAS) * each + solves + operator.cost(Precision.DOUBLE, targets)


@dataclass(frozen=True)
class Decay:
    """How the trace that a sketch leaves has fallen over its latest columns."""

    ranks: tuple[int, int]
    traces: tuple[float, float]

    def iterations(self, rows: int, alpha: float) -> float:
        """Predict the passes to the default tolerance.

        A random pivot removes, on average, a typical eigenvalue of what is left, and passes grow
        as the root of that over alpha. The constants were fitted to smooth and rough kernels on
        real tables, where they are mostly right within a third.
        """
        (start, rank), (before, left) = self.ranks, self.traces
        eigenvalue = (
            min(max(before - left, 0.0) / (rank - start), 8 * left / rank) if rank else left
        )
        condition = eigenvalue / (alpha + 1e-3 * left / rows)
        return 1 + 5.8 * sqrt(condition)

    @property
    def power(self) -> float:
        """Passes are expected to fall like the rank to this power."""
        (start, rank), (before, left) = self.ranks, self.traces
        return 0.4 * (1 + max(log(before / left), 0.0) / log(rank / start))


@dataclass(frozen=True)
class Iteration:
    """How to run the iterative solver."""

    products: Precision
    sketch: Precision
    stored: Precision | None
    """How K is kept, if at all."""
    group: int
    directions: int
    """The most that are kept before a restart."""
    rank: int
    """The most that the budget allows."""
    pass_cost: float
    """Of one iteration's products, for all the targets."""
    column_cost: float
    """Of one column of K in the sketch's precision."""
    fixed_cost: float
    """Of storing K and of the proofs."""

    def sketch_cost(self, rows: int, rank: int) -> float:
        """Return the cost of building a sketch, and then its Gram matrix."""
        width = self.sketch.dtype.itemsize / 4
        return rank * self.column_cost + width * 1.05 * rows * rank * (rank + 400) + 1.2 * rank**3

    def step_cost(self, rows: int, rank: int) -> float:
        """Return the cost of an iteration. The sketch and the directions come from memory."""
        sketch = rank * (6.5 * self.sketch.dtype.itemsize + 2 * self.group)
        return self.pass_cost + rows * (sketch + 1e4 * self.group)

    def with_neighbours(self, rows: int, rank: int, iterations: float, screening: float) -> float:
        """Return the iterations expected with the sparse factor, or as before if it cannot pay."""
        fewer = iterations * min(0.3 + 1.2 * screening, 1.0)
        saved = (iterations - fewer) * self.step_cost(rows, rank)
        return fewer if saved > rows * (1.2e6 + 400 * rank) else iterations


def plan_iteration(
    operator: Operator, resources: Resources, targets: int, condition: float, *, single: bool = True
) -> Iteration:
    """Divide the budget. `condition` is the trace of √w K √w over the least alpha."""
    n = operator.size
    least = operator.nbytes + vector_bytes(n, targets) + 8.0 * n * 64
    needed = 1.2 * least  # which leaves the factor its spare part
    resources.require(needed, f"Fitting {n:,} rows", ", or fit fewer targets at once")
    free = resources.memory - resources.scratch - least + 8.0 * n * 32

    single = single and condition < SINGLE_CONDITION and operator.supports(Precision.SINGLE)
    sketch = Precision.SINGLE if single else Precision.DOUBLE
    groups, group = -(-targets // GROUP), min(targets, GROUP)

    def costs(products: Precision, stored: Precision | None) -> tuple[float, float]:
        proofs = 2 if products is Precision.SINGLE else 1
        kept = stored in (Precision.COARSE, Precision.DOUBLE)
        fixed = proofs * operator.cost(Precision.DOUBLE, targets, stored=kept)
        if stored:  # to fill K, and to touch its memory for the first time
            fixed += 1.2 * operator.cost(stored.arithmetic, 0)
            fixed += 40 * operator.storage(stored) if operator.room is None else 0
        return groups * operator.cost(products, group, stored=stored is not None), fixed

    def overall(choice: tuple[Precision, Precision | None]) -> float:
        # Storing must win clearly, since it gives up the saving in memory.
        per_pass, fixed = costs(*choice)
        return (25 * per_pass + fixed) * (1.5 if choice[1] else 1.0)

    room = operator.room
    far = room.places * (room.size - vector_bytes(n, group) / 2) if room else free
    ways = [(sketch, sketch), (Precision.DOUBLE, Precision.DOUBLE)]
    ways += [(Precision.SINGLE, Precision.COARSE)] if single else []
    fitting = [way for way in ways if operator.storage(way[1]) < 0.8 * far]
    products, stored = min([(sketch, None), *fitting], key=overall)
    far -= operator.storage(stored) if stored else 0
    free = free if room else far

    directions = int(min(max(free / 4 / (16 * n), 4), max(128, 40 * group), 768, n + 2))
    group = min(group, directions // 4 + 1)
    free -= 16.0 * n * directions
    linear = n * sketch.dtype.itemsize
    if room:  # the factor is there, and only matrices of rank × rank are here
        there = _largest_rank(far / room.places, linear / room.places, room.threads)
        rank = min(there, _largest_rank(free, 0, 2))
    else:
        free -= resources.memory / SPARE
        rank = _largest_rank(free, linear, resources.threads)
    per_pass, fixed = costs(products, stored)
    column = 2.5 * operator.cost(sketch, 0) / n
    return Iteration(
        products, sketch, stored, group, directions, min(int(rank), n), per_pass, column, fixed
    )


def _largest_rank(free: float, linear: float, threads: int) -> float:
    """The factor takes `linear` bytes a column; its Gram matrices, `square` times rank²."""
    square = 8.0 * (4 + 2 * threads)
    return (sqrt(linear**2 + 4 * square * max(free, 0)) - linear) / (2 * square)


def worth_growing(plan: Iteration, rows: int, rank: int, iterations: float, power: float) -> bool:
    """Tell whether a larger sketch would save more than it costs, given `Decay.power`."""

    def total(size: int) -> float:
        passes = iterations * (rank / size) ** power
        cost = plan.sketch_cost(rows, size) + passes * plan.step_cost(rows, size)
        # Time is flat near its best, so each gigabyte must save a twentieth of it.
        return cost * 1.05 ** (rows * size * plan.sketch.dtype.itemsize / 1e9)

    return total(rank + rank // 6 + 1) < total(rank)
