"""What a network can learn from a teacher of one neuron."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from trueridge._approximate.truncation import DEGREES, THRESHOLD, Orthogonality
from trueridge._arrays import Array, Rows, whole_number
from trueridge.kernels._activations import ActivationLike, resolve
from trueridge.kernels._measures import unit_rows
from trueridge.kernels._network import zero_rows
from trueridge.theory._checks import checked_rows, checked_size
from trueridge.theory._students import Student, Teacher

_NEGLIGIBLE = 1e-10
"""A Hermite coefficient under this share of the activation's norm counts as 0."""


def hermite_coefficients(activation: ActivationLike, degree: int) -> Array:
    """Return ζₖ = E σ(ξ)hₖ(ξ) for k from 0 to `degree`.

    ξ is standard normal, and hₖ are the normalised probabilists' Hermite polynomials.

    Parameters
    ----------
    activation : str, sequence of float or callable
        As for `trueridge.kernels.Conjugate`. A function may have kinks and jumps.
    degree : int
        From 0 to 1,000.

    Returns
    -------
    array of shape (degree + 1,)

    Examples
    --------
    >>> hermite_coefficients("relu", 3).round(4)
    array([0.3989, 0.5   , 0.2821, 0.    ])
    """
    return resolve(activation).coefficients(degree)


def teacher_risk(
    X: ArrayLike,
    Z: ArrayLike,
    *,
    activation: ActivationLike,
    teacher: ActivationLike,
    alpha: float,
    noise: float = 0.0,
    degree: int | None = None,
    n_components: int | None = None,
    random_state: int = 0,
) -> float:
    """Return the expected squared error at Z of a network fitted to y = τ(Xβ) + ε.

    The expectation is over standard normal β and the noise ε, in closed form. The error is
    against τ(Zβ), without noise. It takes memory for a few n × n matrices.

    Parameters
    ----------
    X, Z : arrays of shape (n, n_features) and (m, n_features)
        The training and the test rows. They are scaled to length 1, so none may be zero.
    activation, teacher : str, sequence of float or callable
        The network's σ, and τ.
    alpha : float
        The ridge, from 0 up.
    noise : float
        The standard deviation of ε.
    degree : int, optional
        Use the polynomial truncation of this degree in place of the infinitely wide network.
    n_components : int, optional
        Use so many random features instead.
    random_state : int
        The seed of those features.

    Examples
    --------
    One row teaches a linear network one direction out of two:

    >>> teacher_risk([[1, 0]], [[1, 0], [0, 1]], activation=[0, 1], teacher=[0, 1], alpha=0)
    0.5
    """
    train, test = _directions(X, Z)
    alpha = checked_size(alpha, "alpha")
    noise = checked_size(noise, "noise")
    if degree is not None and n_components is not None:
        raise ValueError("Give degree or n_components, not both: each names a different model.")
    if degree is not None:
        student = Student.truncated(train, test, activation, degree)
    elif n_components is not None:
        width = whole_number(n_components, "n_components", 1)
        seed = whole_number(random_state, "random_state", 0)
        (student,) = Student.widening(train, test, activation, [width], seed)
    else:
        student = Student.infinite(train, test, activation)
    return Teacher.of(train, test, teacher, noise).risk(student, alpha)


@dataclass(frozen=True)
class Barrier:
    """The risk that a wide network cannot go under, in the limit of orthogonal rows."""

    degree: int
    bias: float
    """The part of the teacher past the degree: the sum of ζₖ(τ)² over k > ℓ."""
    variance: float
    """What the truncation takes up of the noise."""
    delta: float
    """Δ_ℓ of the training rows. The barrier applies as it tends to 0."""
    teacher_covers: bool
    """Whether ζₖ(τ) ≠ 0 wherever ζₖ(σ) ≠ 0, up to the degree, as the theorem assumes."""

    @property
    def total(self) -> float:
        return self.bias + self.variance

    def __str__(self) -> str:
        return (
            f"Barrier at degree {self.degree}: {self.total:.3g} "
            f"(bias {self.bias:.3g}, variance {self.variance:.3g}).\n"
            f"It is asymptotic, not a certificate. It needs Δ near 0, and Δ is {self.delta:.3g}.\n"
            f"The teacher {'has' if self.teacher_covers else 'does not have'} every low degree "
            "that the activation has, which it also assumes."
        )


def polynomial_barrier(
    X: ArrayLike,
    Z: ArrayLike,
    *,
    activation: ActivationLike,
    teacher: ActivationLike,
    alpha: float,
    noise: float = 0.0,
    degree: int | None = None,
) -> Barrier:
    """Return the asymptotic lower bound on `teacher_risk` for nearly orthogonal rows.

    On such rows a wide network acts as a polynomial of some degree, and so cannot learn the
    teacher's higher degrees. On given rows the risk may lie under the barrier: it is a limit.

    Parameters
    ----------
    X, Z, activation, teacher, alpha, noise
        As for `teacher_risk`.
    degree : int, optional
        By default, the one that `trueridge.diagnose` finds.

    Returns
    -------
    Barrier
        `total` is the sum of `bias` and `variance`. `degree`, `delta` and `teacher_covers` tell
        how far the theorem applies.

    Examples
    --------
    >>> rows = np.eye(20)
    >>> print(polynomial_barrier(rows[:10], rows[10:], activation="relu", teacher="relu", alpha=1))
    Barrier at degree 0: 0.341 (bias 0.341, variance 0).
    It is asymptotic, not a certificate. It needs Δ near 0, and Δ is 0.
    The teacher has every low degree that the activation has, which it also assumes.
    """
    train, test = _directions(X, Z)
    alpha = checked_size(alpha, "alpha")
    noise = checked_size(noise, "noise")
    if degree is None and (degree := Orthogonality.of(train, train).degree) is None:
        raise ValueError(
            f"The rows of X are not nearly orthogonal: no degree under {DEGREES} has Δ at most "
            f"{THRESHOLD}. Centre them, or give a degree."
        )
    smoother = Student.truncated(train, test, activation, degree).smoother(alpha)
    student = resolve(activation)
    target = resolve(teacher)
    needed, present = (
        np.abs(side.coefficients(degree)) > _NEGLIGIBLE * side.norm(2) for side in (student, target)
    )
    return Barrier(
        degree=int(degree),
        bias=target.tail(degree),
        variance=float(noise**2 * np.mean(np.sum(smoother**2, axis=0))),
        delta=Orthogonality.of(train, train, degree + 1).deltas[-1],
        teacher_covers=bool(present[needed].all()),
    )


def _directions(X: ArrayLike, Z: ArrayLike) -> tuple[Rows, Rows]:
    train = checked_rows(X, "X")
    test = checked_rows(Z, "Z", train)
    for name, rows in (("X", train), ("Z", test)):
        if (zero := zero_rows(rows)).any():
            raise ValueError(
                f"Row {zero.argmax()} of {name} is zero, and the theory is for rows of length 1. "
                "Leave it out."
            )
    return unit_rows(train), unit_rows(test)
