"""Carries bounds through the stored maps of an automatic model, which are taken as given."""

from collections.abc import Sequence

import numpy as np

from trueridge._arrays import UNIT, Array
from trueridge._proof.rounding import MARGIN, times


def of_mean(bounds: Sequence[Array], terms: Sequence[Array]) -> Array:
    """Bound the error of a mean of fits with these bounds, plus any terms that are exact.

    `terms` has all the values that were added up, whose rounding it allows for.
    """
    rounding = times((len(terms) + 2) * UNIT, sum(map(np.abs, terms)))
    return times(sum(bounds) / len(bounds) + rounding, MARGIN)


@np.errstate(over="ignore")
def of_exponential(bound: Array, exponent: Array, factor: Array, offset: Array) -> Array:
    """Bound the error of factor·exp(f) - offset, which grows faster above f than below it."""
    value = times(factor, np.exp(exponent))
    return times(times(value, np.expm1(bound) + 8 * UNIT) + 2 * UNIT * offset, MARGIN)


def of_mixture(bound: Array, before: Array, after: Array) -> Array:
    """Bound the error after a move part of the way to a given value. Only its rounding can add."""
    return np.where(before == after, bound, bound + times(8 * UNIT, np.abs(before) + np.abs(after)))
