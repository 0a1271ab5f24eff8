"""Kernels of the inner product."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from trueridge._arrays import Array, Rows
from trueridge.kernels._arithmetic import Arithmetic, Number
from trueridge.kernels._base import FLOOR, Definiteness, ProfileKernel, Rounding
from trueridge.kernels._composed import Composable
from trueridge.kernels._measures import Measure, squared_norms, unit_rows
from trueridge.kernels._scaled import ScaledKernel


@dataclass(frozen=True)
class Linear(ProfileKernel, Composable):
    """The inner product.

    Examples
    --------
    >>> Linear()([[1, 2]], [[3, 4]])
    array([[11.]])
    """

    measure = Measure.INNER
    extends = True

    def profile(self, t: Number, xp: Arithmetic) -> Number:
        return t

    def entry_error(self, rounding: Rounding) -> float:
        return rounding.measure

    def magnitude(self, X: Rows) -> Array:
        return np.sqrt(squared_norms(X) + FLOOR)


@dataclass(frozen=True)
class Cosine(ProfileKernel, Composable):
    """The inner product of rows scaled to length 1. A zero row stays zero.

    Examples
    --------
    >>> Cosine()([[1, 0]], [[3, 4]])
    array([[0.6]])
    """

    measure = Measure.INNER

    def embed(self, X: Rows) -> Rows:
        return unit_rows(X)

    def profile(self, t: Number, xp: Arithmetic) -> Number:
        return t

    def entry_error(self, rounding: Rounding) -> float:
        return rounding.measure + (rounding.features + 8) * rounding.unit

    def magnitude(self, X: Rows) -> Array:
        return np.ones(X.shape[0])


@dataclass(frozen=True)
class Tanimoto(ProfileKernel, Composable):
    """The kernel xz/(|x|² + |z|² - xz), for fingerprints of bits or counts, dense or sparse.

    On bits it is the Jaccard index. It is positive semidefinite on all real rows, negative values
    included. A zero row has the value 1 with another zero row, and 0 with any other.

    Examples
    --------
    >>> Tanimoto()([[1, 1, 0, 0]], [[1, 1, 1, 1], [0, 0, 0, 0]])
    array([[0.5, 0. ]])
    """

    # With q = xz/(|x|² + |z|²), which is at most 1/2 in size, the kernel is q + q² + q³ + ...
    # Each power is definite, since xz is, and so is 1/(a + b) = ∫exp(-sa)·exp(-sb) ds.
    measure = Measure.OVERLAP
    scope = "everywhere"

    def check(self, X: Rows, name: str = "X") -> None:
        super().check(X, name)
        (short,) = np.nonzero(squared_norms(X) < FLOOR)
        if len(rows := X[short].nonzero()[0]):
            raise ValueError(
                f"Row {short[rows[0]]} of {name} is not zero, but is shorter than {FLOOR**0.5:g}, "
                f"so the Tanimoto kernel would underflow. Rescale {name}."
            )

    def profile(self, t: Number, xp: Arithmetic) -> Number:
        return t

    def entry_error(self, rounding: Rounding) -> float:
        return rounding.measure

    def diagonal(self, X: Rows) -> Array:
        return np.ones(X.shape[0])

    magnitude = diagonal


@dataclass(frozen=True)
class Polynomial(ScaledKernel):
    """The kernel (Σ gamma·xz + coef0) ** degree.

    It is positive semidefinite, and so can be certified, for a whole degree and coef0 >= 0.

    Parameters
    ----------
    gamma : float, array of shape (n_features,) or None
        None means 1/n_features.
    degree : float
    coef0 : float

    Examples
    --------
    >>> Polynomial(gamma=1, degree=2)([[1, 2]], [[3, 4]])
    array([[144.]])
    """

    degree: float = 3
    coef0: float = 1
    measure = Measure.INNER
    extends = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "coef0", _finite(self.coef0, "coef0"))
        object.__setattr__(self, "degree", _finite(self.degree, "degree"))
        if not 0 <= self.degree <= 1000:
            raise ValueError(f"degree must be from 0 to 1000; got {self.degree:g}.")

    @property
    def definiteness(self) -> Definiteness:
        proven = self.degree % 1 == 0 and self.coef0 >= 0
        return Definiteness.PROVEN if proven else Definiteness.INDEFINITE

    def check(self, X: Rows, name: str = "X") -> None:
        super().check(X, name)
        with np.errstate(over="ignore"):
            if self.magnitude(X).max() > 1e100:
                raise ValueError(
                    f"The polynomial kernel overflows on {name}. "
                    f"Rescale {name}, or lower gamma or the degree."
                )

    def fuses(self, X: Rows) -> bool:
        return self.degree % 1 == 0

    def profile(self, t: Number, xp: Arithmetic) -> Number:
        t = t + self.coef0
        if self.degree % 1:
            if np.any(t < 0):
                raise ValueError(
                    f"The polynomial kernel of degree {self.degree:g} is not real where "
                    "gamma·x·z + coef0 is negative. Use a whole degree or a larger coef0."
                )
            return t**self.degree
        power = t if self.degree else t * 0.0 + 1.0
        for bit in f"{int(self.degree):b}"[1:]:
            power = power * power * t if bit == "1" else power * power
        return power

    def entry_error(self, rounding: Rounding) -> float:
        return self.degree * (rounding.measure + 2 * rounding.unit)

    def magnitude(self, X: Rows) -> Array:
        norms = squared_norms(X, self.weights(X.shape[1])) + abs(self.coef0) + FLOOR
        return np.asarray(np.maximum(norms ** (self.degree / 2), FLOOR**0.5))


@dataclass(frozen=True)
class Sigmoid(ScaledKernel):
    """The kernel tanh(Σ gamma·xz + coef0). It is indefinite, so it cannot be certified.

    Examples
    --------
    >>> Sigmoid(gamma=1, coef0=0)([[1, 0]], [[1, 5]]).round(4)
    array([[0.7616]])
    """

    coef0: float = 1
    measure = Measure.INNER
    definiteness = Definiteness.INDEFINITE

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "coef0", _finite(self.coef0, "coef0"))

    def fuses(self, X: Rows) -> bool:
        return False

    def profile(self, t: Number, xp: Arithmetic) -> Number:
        return np.tanh(t + self.coef0)

    def entry_error(self, rounding: Rounding) -> float:
        return np.inf

    def magnitude(self, X: Rows) -> Array:
        return np.ones(X.shape[0])


def _finite(value: object, name: str) -> float:
    if not isinstance(value, Real) or not np.isfinite(float(value)):
        raise ValueError(f"{name} must be a finite number; got {value!r}.")
    return float(value)
