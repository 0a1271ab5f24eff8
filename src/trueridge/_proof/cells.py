"""The bound for a local model: a sum over stages of a mean over trees of small certified fits."""

from collections.abc import Sequence

import numpy as np

from trueridge._arrays import UNDERFLOW, UNIT, Array
from trueridge._proof.certificate import Certificate, Status
from trueridge._proof.dual import DualChecker
from trueridge._proof.models import DualModel
from trueridge._proof.problem import ProofError
from trueridge._proof.rounding import MARGIN, over, times

MOST_TREES = 8
MOST_STAGES = 3


def cell_bound(checker: DualChecker, model: DualModel, certificate: Certificate) -> Array:
    """Equation (26): bound a cell's error anywhere, and its share of the rounding of the sum."""
    if certificate.scope != "everywhere" or np.any(model.allowance):
        raise ProofError("a cell's bound does not hold at every point")
    size = times(np.abs(model.coefficients).sum(axis=0), checker.largest_norm**2)
    size = size + np.abs(model.intercept) + certificate.bound
    return np.asarray(certificate.bound + times((MOST_TREES + MOST_STAGES + 1) * UNIT, size))


def combined(stages: Sequence[Sequence[Array]]) -> Array:
    """Add the stages' means of their trees' values, as `cell_bound` assumes."""
    if len(stages) > MOST_STAGES or max(map(len, stages)) > MOST_TREES:
        raise ProofError("a local model has more terms than its bound allows for")
    return np.asarray(sum(sum(trees) / len(trees) for trees in stages))


def combined_bound(stages: Sequence[Sequence[Array]]) -> Array:
    """Equation (27): bound the error of `combined`, given the bound of each tree's cell."""
    return times(combined(stages) + MOST_STAGES * UNDERFLOW, MARGIN)


def local_certificate(stages: Sequence[Sequence[Array]], tolerance: Array) -> Certificate:
    """Certify from the bounds of all the cells of each tree."""
    bound = combined_bound([[cells.max(axis=0) for cells in trees] for trees in stages])
    met = np.all((bound <= tolerance) | (tolerance == 0) & (bound < 1e-290))
    status: Status = "certified" if met else "precision_floor"
    return Certificate(status, bound, tolerance, "everywhere", local=True)


def cell_aim(tolerance: Array) -> Array:
    """Return a bound for every cell that is enough for the whole model."""
    return over(tolerance, MOST_STAGES + 1)
