"""Kernels that fall from 1 to 0 as a distance grows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from trueridge._arrays import LARGEST, Array, Rows
from trueridge.kernels._arithmetic import DECAY_ERROR, Arithmetic, Number
from trueridge.kernels._base import Definiteness, Rounding
from trueridge.kernels._measures import Measure
from trueridge.kernels._scaled import ScaledKernel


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
