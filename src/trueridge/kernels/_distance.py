"""Kernels that fall from 1 to 0 as a distance grows."""

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from scipy import sparse

from trueridge._arrays import LARGEST, Array, Rows
from trueridge.kernels._arithmetic import DECAY_ERROR, LOG_ERROR, Arithmetic, Number
from trueridge.kernels._base import Definiteness, Rounding
from trueridge.kernels._measures import Measure, squared_norms
from trueridge.kernels._scaled import ScaledKernel

LARGEST_SHAPE = 1e12
"""The limit on the shape of a `RationalQuadratic`, and on its reciprocal."""


class RadialKernel(ScaledKernel):
    """A decreasing profile of a distance, with k(x, x) = 1. By default, exp(-t)."""

    scope = "everywhere"

    def profile(self, t: Number, xp: Arithmetic) -> Number:
        return xp.decay(t)

    def entry_error(self, rounding: Rounding) -> float:
        # A relative change in t moves exp(-t) by t·exp(-t) <= 1/e times as much.
        return 0.37 * (rounding.measure + 2 * rounding.unit) + DECAY_ERROR * rounding.unit

    def magnitude(self, X: Rows) -> Array:
        return np.ones(X.shape[0])

    @property
    def extends(self) -> bool:
        return True

    def _one_gamma(self) -> float:
        """Return the gamma for a longitude and a latitude."""
        if isinstance(self.gamma, tuple) or (self.gamma or 0) > LARGEST**0.5:
            raise ValueError(
                f"A kernel on the sphere takes one gamma, of at most {LARGEST**0.5:g}, since "
                f"there is one distance; got {self.gamma!r}."
            )
        return 0.5 if self.gamma is None else self.gamma


@dataclass(frozen=True)
class RBF(RadialKernel):
    """The Gaussian kernel, exp(-Σ gamma·(x - z)²).

    Parameters
    ----------
    gamma : float, array of shape (n_features,) or None
        None means 1/n_features.

    Examples
    --------
    >>> RBF(gamma=0.04)([[0, 0]], [[3, 4]]).round(4)
    array([[0.3679]])
    """

    measure = Measure.SQUARED
    exponent = 1.0

    def of_chord(self) -> "RBF":
        return RBF(self._one_gamma())


@dataclass(frozen=True)
class Laplacian(RadialKernel):
    """The kernel exp(-Σ gamma·|x - z|), of the L1 distance.

    For the Euclidean distance, use `Matern` with nu = 0.5. `gamma` is as for `RBF`.

    Examples
    --------
    >>> -np.log(Laplacian(gamma=1)([[0, 0]], [[3, 4]]))
    array([[7.]])
    """

    measure = Measure.ABSOLUTE
    exponent = 1.0

    def of_chord(self) -> "Matern":
        return Matern(self._one_gamma() ** 2, nu=0.5)


@dataclass(frozen=True)
class Matern(RadialKernel):
    """The Matérn kernel of the Euclidean distance, with length scale 1/√gamma.

    Parameters
    ----------
    gamma : float, array of shape (n_features,) or None
        None means 1/n_features.
    nu : {0.5, 1.5, 2.5}
        The smoothness.

    Examples
    --------
    >>> -np.log(Matern(gamma=1, nu=0.5)([[0, 0]], [[3, 4]]))
    array([[5.]])
    """

    nu: float = 1.5
    measure = Measure.SQUARED

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu not in (0.5, 1.5, 2.5):
            raise ValueError(f"nu must be 0.5, 1.5 or 2.5; got {self.nu!r}.")
        object.__setattr__(self, "nu", float(self.nu))

    @property
    def exponent(self) -> float | None:
        return 0.5 if self.nu == 0.5 else None

    def of_chord(self) -> "Matern":
        return replace(self, gamma=self._one_gamma())

    def profile(self, t: Number, xp: Arithmetic) -> Number:
        if self.nu == 0.5:
            return xp.decay(xp.sqrt(t))
        # Past r = 130 the kernel is under 1e-52; the cap keeps its polynomial from growing on.
        r = xp.sqrt(xp.minimum(t * (2 * self.nu), 130.0**2))
        return (r + 1.0 if self.nu == 1.5 else (r / 3.0 + 1.0) * r + 1.0) * xp.decay(r)

    def entry_error(self, rounding: Rounding) -> float:
        # For each nu, r|k'(r)| < 0.61 and r·k(r) < 1.2; the polynomial takes six roundings.
        root = rounding.measure / 2 + 1.5 * rounding.unit
        return 0.61 * root + (1.2 * 2 + DECAY_ERROR + 6) * rounding.unit


@dataclass(frozen=True)
class RationalQuadratic(RadialKernel):
    """The kernel (1 + Σ gamma·(x - z)²/shape) ** -shape, a mixture of Gaussian ones of all widths.

    Parameters
    ----------
    gamma : float, array of shape (n_features,) or None
        None means 1/n_features.
    shape : float
        The smaller it is, the more the widths vary. As it grows, the kernel becomes `RBF`.

    Examples
    --------
    >>> RationalQuadratic(gamma=0.08, shape=2)([[0, 0]], [[3, 4]])
    array([[0.25]])
    """

    shape: float = 1.0
    measure = Measure.SQUARED
    extends = False

    def __post_init__(self) -> None:
        super().__post_init__()
        number = isinstance(self.shape, Real) and not isinstance(self.shape, bool)
        if not (number and 1 / LARGEST_SHAPE <= self.shape <= LARGEST_SHAPE):
            raise ValueError(
                f"shape must be a number from {1 / LARGEST_SHAPE:g} to {LARGEST_SHAPE:g}; "
                f"got {self.shape!r}."
            )
        object.__setattr__(self, "shape", float(self.shape))

    def check(self, X: Rows, name: str = "X") -> None:
        """The kernel may be far from 0 at any distance, so a distance must not overflow."""
        super().check(X, name)
        if squared_norms(X, self.weights(X.shape[1])).max() > 1e300 * min(self.shape, 1.0):
            raise ValueError(
                f"RationalQuadratic overflows on {name}. Rescale {name}, or lower gamma."
            )

    def of_chord(self) -> "RationalQuadratic":
        return replace(self, gamma=self._one_gamma())

    def profile(self, t: Number, xp: Arithmetic) -> Number:
        return xp.decay(xp.log1p(t / self.shape) * self.shape)

    def entry_error(self, rounding: Rounding) -> float:
        # A relative change in t changes the exponent by no more, relatively. The quotient and the
        # product take two roundings each.
        return super().entry_error(rounding) + 0.37 * (LOG_ERROR + 4) * rounding.unit


@dataclass(frozen=True)
class Chi2(RadialKernel):
    """The kernel exp(-Σ gamma·(x - z)²/(x + z)), for histograms. None means gamma = 1.

    Examples
    --------
    >>> -np.log(Chi2()([[1, 0]], [[3, 0]]))
    array([[1.]])
    """

    measure = Measure.CHI2

    def weights(self, n_features: int) -> float | Array:
        return 1.0 if self.gamma is None else super().weights(n_features)

    def check(self, X: Rows, name: str = "X") -> None:
        super().check(X, name)
        if np.any((X.data if sparse.issparse(X) else X) < 0):
            raise ValueError(f"The chi-squared kernels need {name} to have no negative values.")

    def fuses(self, X: Rows) -> bool:
        return False


@dataclass(frozen=True)
class AdditiveChi2(Chi2):
    """The logarithm of `Chi2`. It is indefinite, so a fit with it cannot be certified.

    Examples
    --------
    >>> AdditiveChi2()([[1, 0]], [[3, 0]])
    array([[-1.]])
    """

    definiteness = Definiteness.INDEFINITE

    def profile(self, t: Number, xp: Arithmetic) -> Number:
        return -t

    def entry_error(self, rounding: Rounding) -> float:
        return np.inf
