"""The plan of an iterative fit, and the decisions that are made as its preconditioner grows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf

from trueridge._products.precision import Precision, Storage
from trueridge._solve.costs import CostModel, Decay


@dataclass(frozen=True)
class Forecast:
    """What is expected of an iterative fit with a low-rank factor of some rank."""

    rank: int = 0
    iterations: float = inf
    neighbours: bool = False
    """Whether each row should also be regressed on its neighbours."""
    screening: float = 1.0
    screened_rank: int = 0
    """The rank at which `screening` was measured."""


@dataclass(frozen=True)
class SparsePlan:
    """How to precondition with sparse factors. Blocks of rows are regressed within sets."""

    size: int
    block: int
    factors: int
    """The most that fit the budget, each for its own range of alphas."""
    patience: float
    """After so many passes in one solve, the low-rank factor would have cost less."""


@dataclass(frozen=True)
class IterativePlan:
    """How to solve by conjugate gradients."""

    costs: CostModel
    products: Precision
    factor: Precision
    storage: Storage | None
    group: int
    """The targets that iterate together."""
    directions: int
    """The most search directions that are kept before a restart."""
    largest_rank: int
    pass_cost: float
    """Of one iteration's products, for all the targets."""
    fixed_cost: float
    """Of storing K and of the proofs."""
    sparse: SparsePlan | None = None
    """If it is given, sparse factors precondition until their patience runs out."""

    @property
    def stores_first(self) -> bool:
        """Whether the factor's columns should be read from the stored K too."""
        return self.costs.device.engine == "numpy"

    @property
    def refines(self) -> bool:
        """Whether to correct for single precision before the proof, as suits a far field."""
        return self.products is Precision.SINGLE and self.costs.device.far_pairs is not None

    def factor_cost(self, rank: int) -> float:
        return self.costs.factor(self.factor, rank)

    def step_cost(self, rank: int) -> float:
        return self.pass_cost + self.costs.preconditioning(self.factor, rank, self.group)

    def remaining_cost(self, forecast: Forecast) -> float:
        return forecast.iterations * self.step_cost(forecast.rank) + self.fixed_cost

    def forecast(
        self, last: Forecast, decay: Decay, trace: float, alpha: float, screen: Callable[[], float]
    ) -> Forecast:
        """Update a forecast for a factor that has grown. `screen` measures its `screening`."""
        rank = decay.ranks[1]
        plain = self.costs.iterations(decay, alpha)
        now = replace(last, rank=rank, iterations=plain, neighbours=False)
        # What a factor leaves of a smooth kernel is small, and is not local.
        if plain <= 15 or rank < min(256, self.largest_rank) or decay.traces[1] <= 0.01 * trace:
            return now
        # Neighbours only lose ground as the rank grows, and they lose it slowly.
        if not last.screened_rank or (last.neighbours and rank > 3 * last.screened_rank):
            now = replace(now, screening=screen(), screened_rank=rank)
        fewer = self.costs.with_neighbours(plain, now.screening)
        pays = (plain - fewer) * self.step_cost(rank) > self.costs.neighbours(rank)
        return replace(now, iterations=fewer, neighbours=True) if pays else now

    def worth_growing(self, forecast: Forecast, decay: Decay) -> bool:
        """Tell whether a larger factor would save more than it costs."""
        rank = forecast.rank
        iterations = forecast.iterations
        if rank >= self.largest_rank or iterations < 2:
            return False
        if not decay.ranks[0] or rank < (256 if forecast.neighbours or iterations > 15 else 128):
            return True  # it is too early to tell
        # Neighbours already catch some of what more columns would.
        power = decay.power * (0.7 if forecast.neighbours else 1.0)

        def total(size: int) -> float:
            steps = iterations * (rank / size) ** power * self.step_cost(size)
            # Time is flat near its best, so each gigabyte must save a twentieth of it.
            gigabytes = self.costs.gram.size * size * self.factor.dtype.itemsize / 1e9
            return float((self.factor_cost(size) + steps) * 1.05**gigabytes)

        return total(rank + rank // 6 + 1) < total(rank)

    def loses_to(self, direct_cost: float, forecast: Forecast, *, growing: bool) -> bool:
        """Tell whether to factorise instead. While the factor grows, the case must be clear."""
        if growing and self.factor_cost(forecast.rank) <= direct_cost / 16:
            return False
        return self.remaining_cost(forecast) > direct_cost * (4 if growing else 1)
