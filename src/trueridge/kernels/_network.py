"""The kernels of infinitely wide, fully connected networks."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from trueridge._arrays import UNIT, Array, Rows, spans, whole_number
from trueridge._warnings import warn
from trueridge.kernels._activations import CHUNK, ActivationLike, freeze, resolve
from trueridge.kernels._arithmetic import NUMPY, Arithmetic, Number
from trueridge.kernels._base import FLOOR, ProfileKernel, Rounding
from trueridge.kernels._composed import Composable
from trueridge.kernels._layers import Expanded, Rectifiers
from trueridge.kernels._measures import Measure, unit_rows
from trueridge.kernels._quadrature import FINEST

_DEEPEST = 50
_EXACT_ROWS = Rounding(UNIT, 0.0, 0)


def zero_rows(X: Rows) -> Array:
    """Tell which rows have no direction."""
    return np.asarray((X != 0).sum(axis=1)).ravel() == 0


def _expand(
    activation: ActivationLike, depth: int, tangent: bool
) -> tuple[Rectifiers | Expanded, tuple[Expanded, Expanded]]:
    resolved = resolve(activation)
    layers: Rectifiers | Expanded
    if resolved.leak is not None and depth > 1:
        layers = Rectifiers(resolved.leak, depth, tangent)
    else:
        layers = Expanded.of(resolved, depth, tangent=tangent)
    one, both = (Expanded.of(resolved, depth, tangent=tangent, lengths=(0, n)) for n in (1, 0))
    return layers, (one, both)


_expand_known = lru_cache(maxsize=32)(_expand)
"""For names and coefficients only, since a callable may compute something else next time."""


@dataclass(frozen=True, eq=False)
class NetworkKernel(ProfileKernel, Composable):
    """A function of the angle between two rows, and two constants for zero rows.

    The activation is expanded once, when the kernel is built, and is never called again. Kernels
    are compared and hashed by those expansions, so equal kernels can share compiled code.
    """

    activation: ActivationLike = "relu"
    depth: int = 2
    _tangent: ClassVar[bool]
    if TYPE_CHECKING:  # These are set on construction, and are hidden from the dataclass.
        _layers: Rectifiers | Expanded = field(init=False)
        _zero_layers: tuple[Expanded, Expanded] = field(init=False)
        """The layers for a zero row against any other row, and against a zero row."""

    def __post_init__(self) -> None:
        activation = freeze(self.activation)
        depth = whole_number(self.depth, "depth", 1, _DEEPEST)
        expand = _expand if callable(activation) else _expand_known
        layers, zero = expand(activation, depth, self._tangent)
        vars(self).update(activation=activation, depth=depth, _layers=layers, _zero_layers=zero)
        if self._resolution > FINEST:
            warn(
                "The activation makes the layers' inputs so large that its features under "
                f"{self._resolution:.2g} wide may be missed, and every bound assumes that it has "
                "none. Scale the activation down, or use fewer layers."
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NetworkKernel) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> tuple[object, ...]:
        return type(self), self.depth, self._layers, self._zero_layers

    @property
    def _resolution(self) -> float:
        every = (self._layers, *self._zero_layers)
        return max(layers.resolution for layers in every if isinstance(layers, Expanded))

    @property
    def measure(self) -> Measure:
        return self._layers.measure

    @property
    def assumptions(self) -> tuple[str, ...]:
        if not callable(self.activation):
            return ()
        return (
            "The activation is piecewise smooth, with no feature narrower than about "
            f"{max(self._resolution, FINEST):.2g}: the error of its Hermite coefficients is "
            "estimated by quadrature, not proven.",
        )

    def embed(self, X: Rows) -> Rows:
        return unit_rows(X)

    def fuses(self, X: Rows) -> bool:
        return not zero_rows(X).any()

    def profile(self, t: Number, xp: Arithmetic) -> Number:
        return self._layers.profile(t, xp)

    def entry_error(self, rounding: Rounding) -> float:
        return self._layers.error(rounding) / _ceiling(self._layers) + rounding.unit

    def block(self, X: Rows, Z: Rows) -> Array:
        values = self.measure.between(self.embed(X), self.embed(Z), 1.0)
        for rows in spans(len(values), max(1, CHUNK // Z.shape[0])):
            values[rows] = self.profile(values[rows], NUMPY)
        left = zero_rows(X)
        right = zero_rows(Z)
        if left.any() or right.any():
            one, both = (layers.profile(0.0, NUMPY) for layers in self._zero_layers)
            values[left] = values[:, right] = one
            values[np.ix_(left, right)] = both
        return values

    def diagonal(self, X: Rows) -> Array:
        values = np.full(X.shape[0], self._layers.peak)
        if (zero := zero_rows(X)).any():
            values[zero] = self._zero_layers[1].profile(0.0, NUMPY)
        return values

    def magnitude(self, X: Rows) -> Array:
        squares = np.full(X.shape[0], _ceiling(self._layers))
        if (zero := zero_rows(X)).any():
            squares[zero] = max(squares[0], _ceiling(self._zero_layers[1]))
        return np.sqrt(squares)

    def block_error(self, X: Rows, terms: int) -> float:
        ordinary = _ceiling(self._layers)
        one, both = self._zero_layers
        zero = max(ordinary, _ceiling(both))
        return max(
            super().block_error(X, terms),
            one.error(_EXACT_ROWS) / (ordinary**0.5 * zero**0.5),
            both.error(_EXACT_ROWS) / zero,
        )


def _ceiling(layers: Rectifiers | Expanded) -> float:
    """Bound the true kernel's value at equal rows."""
    return layers.peak + layers.error(_EXACT_ROWS) + FLOOR


@dataclass(frozen=True, eq=False)
class Conjugate(NetworkKernel):
    """The covariance of an infinitely wide network's outputs, also called the NNGP kernel.

    Rows are scaled to length 1, and a zero row stays zero. At depth 2 the kernel is
    E σ(w·x)σ(w·z) for standard normal w: the limit of random features as they grow many.

    Parameters
    ----------
    activation : str, sequence of float or callable
        One of "relu", "leaky_relu", "tanh", "sigmoid", "softplus", "erf", "gelu" and "cosine";
        the coefficients of a polynomial in the normalised Hermite polynomials; or an
        elementwise function. A function with a kink is evaluated by a series that is off by
        up to about 1e-5 for nearly parallel rows, and every bound says so.
    depth : int
        The number of dense layers, from 1 to 50, with the activation between them. They have
        standard normal weights and no bias, and all but the first are scaled by 1/√width.

    Examples
    --------
    >>> Conjugate("relu")([[1, 0]], [[2, 0], [0, 1], [-1, 0]]).round(4)
    array([[0.5   , 0.1592, 0.    ]])
    """

    _tangent = False


@dataclass(frozen=True, eq=False)
class NTK(NetworkKernel):
    """The neural tangent kernel of the network that `Conjugate` describes.

    It is the inner product of the output's gradients in all the weights. The values are
    neural-tangents' for `Dense(W_std=1, b_std=None)` layers on rows of length √n_features.

    Parameters
    ----------
    activation : str, sequence of float or callable
        As for `Conjugate`. A function must be continuous. If it has a kink, the series is off by
        up to about 1e-2 for nearly parallel rows, and every bound says so.
    depth : int
        The number of dense layers, from 1 to 50.

    Examples
    --------
    >>> NTK("relu")([[1, 0]], [[2, 0], [0, 1], [-1, 0]]).round(4)
    array([[1.    , 0.1592, 0.    ]])
    """

    _tangent = True
