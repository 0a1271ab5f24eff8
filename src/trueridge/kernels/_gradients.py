"""The gradient of Σ aᵢ·k(z, xᵢ) in z. No bound rests on this file.

The chain rule goes from the expression to each term, through its profile to its measure, and from
there back through its embedding and its chart to the columns of z. Gradients have the shape
(rows, features, targets). At a kink they are the mean of the two one-sided derivatives.
"""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array, Rows, dense
from trueridge.kernels._base import Kernel
from trueridge.kernels._charts import Chart, Circles, angles
from trueridge.kernels._duals import DUALS, Dual, Partials
from trueridge.kernels._inner import Cosine, Linear
from trueridge.kernels._measures import Measure, squared_norms
from trueridge.kernels._network import NetworkKernel
from trueridge.kernels._terms import Term, combined, fold, terms_of

_CLOSE = 1e-10
"""A squared distance this far below a squared norm would lose too many digits in a product."""

_PARALLEL = 1e-26
"""Where tan²(θ/2) or its inverse is below this, only rounding tells two directions apart."""


def gradient(kernel: Kernel, Z: Array, X: Array, a: Array, weights: Array | float = 1.0) -> Array:
    """Return the gradient of (weights * k(Z, X)) @ a at each row of Z."""
    tiles = [_TermTile(term, Z, X) for term in terms_of(kernel)]
    leaves = (Partials(tile.values, {index: 1.0}) for index, tile in enumerate(tiles))
    total = np.zeros((*Z.shape, a.shape[1]))
    for index, partial in combined(kernel, leaves, Partials).by_part.items():
        tile = tiles[index]
        own = tile.gradient(partial * weights, a)
        total[:, _columns(tile.term)] += _through_matrices(tile.term, own)
    return total


def linear_weights(kernel: Kernel, X: Rows, a: Array) -> Array | None:
    """Return w such that k(z, X) @ a = z @ w, or None if the kernel is not linear."""
    terms = terms_of(kernel)
    if not (terms and all(isinstance(term.kernel, Linear) for term in terms)):
        return None
    if fold(kernel, lambda _: _Degrees({1}), lambda _: _Degrees({0})).present != {1}:
        return None

    def weights(term: Term) -> Array:
        own = np.zeros((X.shape[1], a.shape[1]))
        own[_columns(term)] = _through_matrices(term, dense(term.rows(X).T @ a))
        return own

    return np.asarray(fold(kernel, weights))


@dataclass(frozen=True)
class _Degrees:
    """The degrees of the monomials in an expression."""

    present: set[int]

    def __add__(self, other: "_Degrees") -> "_Degrees":
        return _Degrees(self.present | other.present)

    def __mul__(self, other: "_Degrees") -> "_Degrees":
        return _Degrees({i + j for i in self.present for j in other.present})


class _TermTile:
    """One term between some queries and some centres."""

    def __init__(self, term: Term, Z: Array, X: Array) -> None:
        self.term = term
        kernel = term.kernel
        self._given = term.selected(Z)
        queries = term.rows(Z)
        centres = term.rows(X)
        self._z = kernel.embed(queries)
        self._x = kernel.embed(centres)
        self._gamma = kernel.weights(queries.shape[1])
        self._t = kernel.measure.between(self._z, self._x, self._gamma)
        profile = Dual.of(kernel.profile(Dual(self._t, 1.0), DUALS))
        self.values = profile.value
        self._slopes = np.broadcast_to(profile.slope, self._t.shape)
        if isinstance(kernel, NetworkKernel):  # its profile does not hold for zero rows
            self.values = kernel.block(queries, centres)

    def gradient(self, partial: Array | float, a: Array) -> Array:
        """Return the gradient by what the term selects, given the whole's derivative by it."""
        found = self._through_measure(self._slopes * partial, a) * np.reshape(self._gamma, (-1, 1))
        if self.term.chart:
            return _through_chart(self.term.chart, self._given, found)
        if isinstance(self.term.kernel, Cosine | NetworkKernel):
            return through_scaling(self._given, self._z, found)
        return found

    def _through_measure(self, S: Array, a: Array) -> Array:
        """Return Σᵢ Sᵢ·aᵢ·∂tᵢ/∂z, without the factor gamma."""
        measure = self.term.kernel.measure
        t = self._t
        z = self._z
        x = self._x
        if measure is Measure.INNER:
            return _weighted_sums(S, x, a)
        if measure is Measure.ANGLE:  # on unit rows, t = (1 - xz)/(1 + xz)
            smooth = (t > _PARALLEL) & (t < 1 / _PARALLEL)
            return _weighted_sums(S * smooth * (1 + t) ** 2 / -2, x, a)
        if measure is Measure.OVERLAP:  # the denominator is (|x|² + |z|²)/(1 + t)
            sizes = np.add.outer(squared_norms(z), squared_norms(x))
            S = np.divide(S * (1 + t), sizes, out=np.zeros_like(t), where=sizes > 0)
            return _weighted_sums(S * (1 + t), x, a) - 2 * z[:, :, None] * ((S * t) @ a)[:, None]
        if measure is not Measure.SQUARED:
            return _by_feature(measure, S, z, x, a)

        # Points that coincide, as far as a chart can tell, add nothing.
        apart = t > self.term.chart_error(z.shape[1]) ** 2
        S = S * apart
        centre = np.median(z, axis=0)
        near = z - centre
        found = 2 * (near[:, :, None] * (S @ a)[:, None] - _weighted_sums(S, x - centre, a))
        close = (apart & (t < _CLOSE * squared_norms(near, self._gamma)[:, None])).any(axis=1)
        if close.any():
            found[close] = _by_feature(measure, S[close], z[close], x, a)
        return np.asarray(found)


def _columns(term: Term) -> list[int] | slice:
    return np.s_[:] if term.columns is None else list(term.columns)


def _through_matrices(term: Term, found: Array) -> Array:
    for matrix in reversed(term.matrices):
        found = np.array(matrix) @ found
    return found


def _weighted_sums(S: Array, x: Array, a: Array) -> Array:
    """Return Σᵢ Sᵢ·aᵢ·xᵢ."""
    return np.stack([S @ (x * column[:, None]) for column in a.T], axis=2)


def _by_feature(measure: Measure, S: Array, z: Array, x: Array, a: Array) -> Array:
    """Differentiate a distance from the differences themselves."""
    found = np.empty((*z.shape, a.shape[1]))
    for feature, (left, right) in enumerate(zip(z.T, np.ascontiguousarray(x.T), strict=True)):
        gap = np.subtract.outer(left, right)
        if measure is Measure.CHI2:  # where both are 0, only the slope from above exists
            mass = np.add.outer(left, right)
            ratio = np.divide(gap, mass, out=np.ones_like(gap), where=mass > 0)
            slope = ratio * (2 - ratio)
        else:
            slope = np.sign(gap) if measure is Measure.ABSOLUTE else 2 * gap
        slope *= S
        found[:, feature] = slope @ a
    return found


def through_scaling(Z: Array, unit: Array, found: Array) -> Array:
    """Go back through the scaling of rows to length 1. A zero row has no direction, and gets 0."""
    along = np.einsum("ij,ijk->ik", unit, found)
    lengths = np.einsum("ij,ij->i", unit, Z)[:, None, None]
    across = found - unit[:, :, None] * along[:, None]
    return np.divide(across, lengths, out=np.zeros_like(across), where=lengths > 0)


def _through_chart(chart: Chart, Z: Array, found: Array) -> Array:
    radians = angles(chart, Z)[:, :, None]
    cos = np.cos(radians)
    sin = np.sin(radians)
    if isinstance(chart, Circles):
        by_cos, by_sin = np.split(found, 2, axis=1)
        by_angle = (by_sin * cos - by_cos * sin) * np.sqrt(0.5)
    else:
        by_x, by_y, by_z = found.swapaxes(0, 1)
        east = by_y * cos[:, 0] - by_x * sin[:, 0]
        outward = by_x * cos[:, 0] + by_y * sin[:, 0]
        by_angle = np.stack([east * cos[:, 1], by_z * cos[:, 1] - outward * sin[:, 1]], axis=1)
    return np.asarray(by_angle * (2 * np.pi / np.reshape(chart.period, (-1, 1))))
