"""Chooses between the two likelihoods, and searches for the maximum from one start or several."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from trueridge._arrays import Array
from trueridge._learn.likelihood.dense import DenseLikelihood, dense_bytes
from trueridge._learn.likelihood.family import Family, ForeignFamily
from trueridge._learn.likelihood.observations import Likelihood, Observations
from trueridge._learn.likelihood.scoring import Summit, climb
from trueridge._learn.likelihood.sparse import SparseLikelihood
from trueridge._learn.likelihood.start import at_the_size_of_y, narrowed
from trueridge._products.cpu import Cpu
from trueridge._products.lowrank.sets import Conditional, conditionals
from trueridge._system.blas_limits import blas_threads
from trueridge._system.resources import Resources

EXACT_ROWS = 5000
"""Up to so many rows, the likelihood is exact."""

PILOT_ROWS = 1000
"""Beyond so many rows, a search begins with the sparse likelihood, and BLAS's threads pay."""

PILOT_BLOCKS = 200
"""That beginning takes so many blocks at most."""

UNBOUNDED_GAIN = 0.01
"""Without bounds, smaller gains would lure a kernel towards an infinite size and width, as nearly
linear data do, until rounding swamped the predictions."""

SPARSE_GAIN = 0.5
"""A search with the sparse likelihood ends when a step promises less than this."""


def is_exact(family: Family, rows: int, resources: Resources) -> bool:
    """Tell which likelihood serves. A kernel that is known only by its values has no sparse one."""
    needed = dense_bytes(rows, family)
    if isinstance(family, ForeignFamily):
        advice = ", or use a kernel that trueridge can translate"
        resources.require(needed, f"This kernel's dense solve on {rows:,} rows", advice)
        return True
    return rows <= EXACT_ROWS and resources.fits(needed)


def likelihood_near(theta: Array, family: Family, data: Observations, cpu: Cpu) -> Likelihood:
    """Return the likelihood. If it is sparse, the kernel of `theta` says which rows are near."""
    if is_exact(family, len(data.y), cpu.resources):
        return DenseLikelihood(family, data, cpu)
    return SparseLikelihood(family, data, _blocks(theta, family, data, cpu), cpu)


def _blocks(theta: Array, family: Family, data: Observations, cpu: Cpu) -> list[Conditional]:
    return conditionals(family.kernel(theta), data.X, cpu.pool, cpu.resources.chunk)


def maximise(
    family: Family, data: Observations, starts: list[Array], cpu: Cpu, *, bounded: bool = False
) -> Summit:
    """Return the highest of the maxima that scoring finds from the starts.

    `bounded` tells whether the user has put bounds on the parameters.
    """
    rows = len(data.y)
    space = family.space
    exact = is_exact(family, rows, cpu.resources)
    gain = max(_least_gain(rows), 0.0 if bounded else UNBOUNDED_GAIN) if exact else SPARSE_GAIN

    def from_each_start(likelihood: Likelihood, gain: float) -> list[Summit]:
        sized = [at_the_size_of_y(family, data, likelihood, start) for start in starts]
        ends = [climb(likelihood, space, start, gain) for start in sized]
        # A kernel that starts far too wide takes the data for noise or, if it has no white term,
        # grows until rounding stops it.
        failed = ends[0].value < data.as_noise(likelihood.rows) + 1
        if failed and (second := narrowed(family, likelihood, sized[0])) is not None:
            ends[0] = max(ends[0], climb(likelihood, space, second, gain), key=_value)
        return ends

    if exact and (rows <= PILOT_ROWS or isinstance(family, ForeignFamily)):
        with blas_threads(1) if rows <= PILOT_ROWS else nullcontext():
            return max(from_each_start(DenseLikelihood(family, data, cpu), gain), key=_value)
    blocks = _blocks(space.start, family, data, cpu)
    pilot = SparseLikelihood(family, data, blocks[:: -(-len(blocks) // PILOT_BLOCKS)], cpu)
    ends = from_each_start(pilot, SPARSE_GAIN)
    ends = ends if exact else [max(ends, key=_value)]
    likelihood = likelihood_near(ends[0].theta, family, data, cpu)
    return max((climb(likelihood, space, end.theta, gain) for end in ends), key=_value)


def _least_gain(rows: int) -> float:
    """Where steps are cheap, they go on until the parameters have most of their digits."""
    return float(10 ** np.interp(np.log10(rows), [1, 1.7, 3, 3.3], [-11, -5, -2, -1.5]))


def _value(summit: Summit) -> float:
    return summit.value


def maximise_with(
    optimizer: Callable[..., Any], family: Family, data: Observations, starts: list[Array], cpu: Cpu
) -> Summit:
    """Do the same with a user's minimiser, which is called as scikit-learn calls it."""
    likelihood = likelihood_near(family.space.start, family, data, cpu)

    def loss(theta: Array, eval_gradient: bool = True) -> float | tuple[float, Array]:
        level = -np.inf if eval_gradient else np.inf
        found = likelihood.at(np.asarray(theta, dtype=np.float64), level, information=False)
        return (-found.value, -found.gradient) if eval_gradient else -found.value

    ends = [optimizer(loss, start.copy(), bounds=family.space.bounds.copy()) for start in starts]
    theta, least = min(ends, key=lambda end: end[1])
    return Summit(np.asarray(theta, dtype=np.float64), -float(least))
