"""Brings the start of a search to the units of the data."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from trueridge._arrays import Array
from trueridge._learn.likelihood.family import Family, LinkedFamily
from trueridge._learn.likelihood.observations import Likelihood, Observations
from trueridge.kernels._base import Kernel
from trueridge.kernels._composed import Sum, rebuilt
from trueridge.kernels._links import Links, inside
from trueridge.kernels._measures import Measure
from trueridge.kernels._periodic import Periodic
from trueridge.kernels._terms import Term, terms_of

FAR = 10.0
"""A kernel is far from the size of y if their variances differ by this factor."""


def with_first_gammas(kernel: Kernel, X: Array) -> Kernel:
    """Replace each gamma of None by one at which a typical pair of rows has a measure of 1.

    The default of 1/n_features ignores the units, and in most of them has no gradient.
    """
    terms = terms_of(kernel)
    sample = X[:: len(X) // 128 + 1]
    seen: Counter[Term] = Counter()

    def leaf(index: int, part: Any) -> Any:
        if getattr(part, "gamma", 0) is not None:
            return part
        term = terms[index]
        rows = term.rows(sample)
        typical = np.abs(term.kernel.measure.between(rows, rows, 1.0)).mean()
        gamma = 1.0 if isinstance(part, Periodic) or not typical else 1 / typical
        gamma *= 16.0 ** seen[term]  # terms that started equal would stay equal
        seen[term] += 1
        if term.chart and getattr(part, "measure", None) is Measure.ABSOLUTE:
            gamma = np.sqrt(gamma)  # on the sphere, the term of a Laplacian is a Matérn kernel
        return replace(part, gamma=np.clip(gamma, 1e-90, 1e40))

    return rebuilt(kernel, leaf)


def at_the_size_of_y(
    family: Family, data: Observations, likelihood: Likelihood, theta: Array
) -> Array:
    """Scale all the variances together, if they are far from that of y and scaling is likelier.

    While the variances are far too large, the likelihood would only flatten the kernel.
    """
    if not isinstance(family, LinkedFamily) or not (sizes := _sizes(family.first, family.links)):
        return theta
    theta = np.clip(theta, *family.space.bounds.T)
    kernel = family.kernel(theta)
    sample = data.X[:: len(data.X) // 128 + 1]
    variance = np.mean(kernel.diagonal(sample) + kernel.white_noise(sample))
    wanted = np.mean(data.detrended() ** 2)
    if not (variance and wanted) or 1 / FAR < wanted / variance < FAR:
        return theta
    moved = theta.copy()
    moved[sizes] += np.log(wanted) - np.log(variance)
    moved = np.clip(moved, *family.space.bounds.T)
    return max(theta, moved, key=lambda each: likelihood.at(each, np.inf).value)


def _sizes(kernel: Any, links: Links) -> list[int]:
    """Return the entries of theta that scale the kernel together, or none if it has no such."""
    for name in ("factor", "value", "noise"):
        if name in links:
            return list(links[name].positions)
    names = [name for name in ("k1", "k2", "kernel") if hasattr(kernel, name)]
    parts = [_sizes(getattr(kernel, name), inside(name, links)) for name in names]
    if isinstance(kernel, Sum):
        return parts[0] + parts[1] if all(parts) else []
    return next(filter(None, parts), [])


def narrowed(family: Family, likelihood: Likelihood, theta: Array) -> Array | None:
    """Return the likeliest of the kernels whose gammas are all 4, 16, 64 and so on times larger."""
    direction = np.zeros(len(theta))
    for name, link in family.links.items() if isinstance(family, LinkedFamily) else ():
        if name.endswith("gamma"):
            direction[[position for _, position in link.free()]] = np.log(4) / link.power
    if not direction.any():
        return None
    trials = [np.clip(theta + k * direction, *family.space.bounds.T) for k in range(1, 11)]
    return max(trials, key=lambda each: likelihood.at(each, np.inf).value)
