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
from trueridge._products.cpu import Cpu
from trueridge._products.lowrank.sets import conditionals
from trueridge._system.blas_limits import blas_threads
from trueridge._system.resources import Resources

EXACT_ROWS = 5000
"""Up to so many rows, the likelihood is exact."""

SERIAL_ROWS = 768
"""Up to so many rows, BLAS's threads would cost more than they save."""

PILOT_BLOCKS = 200
"""A search with the sparse likelihood begins on so many of its blocks."""

SPARSE_GAIN = 0.1
"""A search with the sparse likelihood ends when a step promises less than this."""


def is_exact(family: Family, rows: int, resources: Resources) -> bool:
    """Tell which likelihood serves. A kernel that is known only by its values has no sparse one."""
    needed = dense_bytes(rows, family)
    if isinstance(family, ForeignFamily):
        advice = ", or use a kernel that trueridge can translate"
        resources.require(needed, f"This kernel's dense solve on {rows:,} rows", advice)
        return True
    return rows <= EXACT_ROWS and resources.fits(needed)


def likelihood_near(
    theta: Array, family: Family, data: Observations, cpu: Cpu, most_blocks: int | None = None
) -> Likelihood:
    """Return the likelihood. If it is sparse, the kernel of `theta` says which rows are near."""
    if is_exact(family, len(data.y), cpu.resources):
        return DenseLikelihood(family, data, cpu)
    blocks = conditionals(family.kernel(theta), data.X, cpu.pool, cpu.resources.chunk)
    stride = -(-len(blocks) // (most_blocks or len(blocks)))
    return SparseLikelihood(family, data, blocks[::stride], cpu)


def maximise(family: Family, data: Observations, starts: list[Array], cpu: Cpu) -> Summit:
    """Return the highest of the maxima that scoring finds from the starts."""
    rows = len(data.y)
    space = family.space
    exact = is_exact(family, rows, cpu.resources)
    # Where steps are cheap, they go on until the parameters have most of their digits.
    gain = float(np.clip(1e-3 * (rows / 2000) ** 4, 1e-10, 1e-3)) if exact else SPARSE_GAIN
    first = likelihood_near(space.start, family, data, cpu, PILOT_BLOCKS)
    with blas_threads(1) if rows <= SERIAL_ROWS else nullcontext():
        ends = [climb(first, space, start, gain) for start in starts]
    best = max(ends, key=lambda end: end.value)
    if exact:
        return best
    return climb(likelihood_near(best.theta, family, data, cpu), space, best.theta, gain)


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
