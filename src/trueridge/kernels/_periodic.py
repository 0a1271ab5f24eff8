"""The periodic kernel, which is a Gaussian one on circles."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trueridge._arrays import unmasked
from trueridge.kernels._charts import Circles
from trueridge.kernels._composed import Composable, positive
from trueridge.kernels._distance import RBF
from trueridge.kernels._scaled import Gamma, frozen_gamma
from trueridge.kernels._terms import ComposedKernel, Leaf, Lift, Term


@dataclass(frozen=True)
class Periodic(ComposedKernel, Composable):
    """The kernel exp(-Σ gamma·sin²(π(x - z)/period)), a product over the columns.

    On one column it is scikit-learn's `ExpSineSquared`, with gamma = 2/length_scale².

    Parameters
    ----------
    period : float or array of shape (n_features,)
        In the units of the columns.
    gamma : float, array of shape (n_features,) or None
        None means 1/n_features.

    Examples
    --------
    >>> Periodic(period=24, gamma=1)([[1]], [[13], [49]]).round(4)
    array([[0.3679, 1.    ]])
    """

    period: float | tuple[float, ...] = 1.0
    gamma: Gamma = None

    def __post_init__(self) -> None:
        given = np.asarray(unmasked(self.period, "period"), dtype=object)
        several = given.ndim == 1 and given.size > 0
        periods = tuple(positive(p, "period") for p in (given if several else [self.period]))
        object.__setattr__(self, "period", periods if several else periods[0])
        object.__setattr__(self, "gamma", frozen_gamma(self.gamma))

    def fold(self, leaf: Leaf, number: Lift) -> Any:
        # A squared chord of the circles is 2·sin², and there are two coordinates for each column.
        # So the default gamma of the Gaussian kernel is the right one, and any other is halved.
        gamma = self.gamma
        if gamma is not None:
            gamma = tuple(g / 2 for g in gamma + gamma) if isinstance(gamma, tuple) else gamma / 2
        return leaf(Term(RBF(gamma), chart=Circles(self.period)))
