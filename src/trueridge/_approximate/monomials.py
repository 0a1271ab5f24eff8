"""The polynomial part of a truncated conjugate kernel, as a kernel and as explicit features.

For unit rows, (x·z)ᵏ = Σ (k choose m)·xᵐzᵐ over the monomials m of degree k. So the features
ζₖ·√(k choose m)·xᵐ have the kernel Σ ζₖ²(x·z)ᵏ. A zero row has the one feature σ(0).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import comb

import numpy as np

from trueridge._approximate.design import Design
from trueridge._arrays import Array, Rows, dense
from trueridge.kernels import Conjugate
from trueridge.kernels._activations import ActivationLike, resolve
from trueridge.kernels._measures import unit_rows
from trueridge.kernels._network import zero_rows


@dataclass(frozen=True, eq=False)
class Truncated(Conjugate):
    """The kernel of the Hermite coefficients `activation`, cut from those of `whole`.

    A zero row has no series to cut, so it keeps its values under the whole activation.
    """

    whole: ActivationLike = "relu"
    _at_zero: float = field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        at_zero = resolve(self.whole).apply(np.zeros(1)).item()
        vars(self).update(_zero_layers=Conjugate(self.whole)._zero_layers, _at_zero=at_zero)

    def count(self, n_features: int) -> int:
        """Return the number of explicit features."""
        return 1 + sum(comb(n_features + k - 1, k) for k, z in enumerate(self._zetas) if k and z)

    def design(self, X: Rows) -> Design:
        """Return the explicit features."""
        zetas = self._zetas
        at_zero = self._at_zero
        levels = list(_levels(X.shape[1], len(zetas) - 1))

        def rows(part: slice) -> Array:
            unit = dense(unit_rows(X[part]))
            monomials = np.ones((len(unit), 1))
            columns = [np.where(zero_rows(unit), at_zero, zetas[0])[:, None]]
            for zeta, (parents, variables, factors) in zip(zetas[1:], levels, strict=True):
                monomials = monomials[:, parents] * unit[:, variables] * factors
                if zeta:
                    columns.append(zeta * monomials)
            return np.hstack(columns)

        return Design(X.shape[0], self.count(X.shape[1]), rows, X.shape[1])

    def gradient(self, theta: Array, n_features: int) -> Callable[[Array], Array]:
        """Return a function that gives the gradient of design @ theta by some rows of length 1."""
        zetas = self._zetas[1:]
        levels = list(_levels(n_features, len(zetas)))
        sizes = [
            len(parents) * bool(zeta) for zeta, (parents, _, _) in zip(zetas, levels, strict=True)
        ]
        by_degree = np.split(theta[1:], np.cumsum(sizes)[:-1]) if sizes else []

        def at(unit: Array) -> Array:
            monomials = [np.ones((len(unit), 1))]
            for parents, variables, factors in levels:
                monomials.append(monomials[-1][:, parents] * unit[:, variables] * factors)
            total = np.zeros((*unit.shape, theta.shape[1]))
            # The chain rule runs from the highest degree down, since each is made of the last.
            by_monomial = np.zeros((*monomials[-1].shape, theta.shape[1]))
            for k in reversed(range(len(levels))):
                parents, variables, factors = levels[k]
                if zetas[k]:
                    by_monomial += zetas[k] * by_degree[k]
                scaled = by_monomial * factors[:, None]
                _add_columns(total, variables, scaled * monomials[k][:, parents, None])
                by_monomial = np.zeros((*monomials[k].shape, theta.shape[1]))
                _add_columns(by_monomial, parents, scaled * unit[:, variables, None])
            return total

        return at

    @property
    def _zetas(self) -> Array:
        zetas = np.asarray(self.activation)
        return zetas[: np.flatnonzero(zetas).max(initial=0) + 1]


def _add_columns(total: Array, places: Array, values: Array) -> None:
    """Do `total[:, places] += values`, where a place may come more than once."""
    np.add.at(total.swapaxes(0, 1), places, values.swapaxes(0, 1))


def _levels(n_features: int, degree: int) -> Iterator[tuple[Array, Array, Array]]:
    """Yield each degree's scaled monomials as one of the last degree's × a variable × a factor.

    Monomials are ordered by their last variable, so those that j may follow come first.
    """
    last = np.zeros(1, dtype=np.intp)
    power = np.zeros(1)
    for k in range(1, degree + 1):
        counts = np.searchsorted(last, np.arange(n_features), side="right")
        variables = np.repeat(np.arange(n_features), counts)
        parents = np.arange(len(variables)) - np.repeat(np.cumsum(counts) - counts, counts)
        power = np.where(last[parents] == variables, power[parents], 0) + 1
        last = variables
        yield parents, variables, np.sqrt(k / power)
