"""Finds a first gamma for the terms that the user gave none."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from trueridge._arrays import Array
from trueridge.kernels._base import Kernel
from trueridge.kernels._composed import rebuilt
from trueridge.kernels._measures import Measure
from trueridge.kernels._periodic import Periodic
from trueridge.kernels._terms import Term, terms_of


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
