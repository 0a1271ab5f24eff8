"""The three models that learn from a teacher, each reduced to its kernel's values."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from trueridge._approximate.features import features, first_layer
from trueridge._approximate.truncation import Truncation
from trueridge._arrays import Array, Rows, spans
from trueridge._solve.spectrum import Spectrum
from trueridge._system.blas import cross_product
from trueridge.kernels import Conjugate
from trueridge.kernels._activations import ActivationLike, resolve

_NEURONS = 1000


@dataclass(frozen=True)
class Student:
    """A kernel on the training rows X and the test rows Z, all of length 1."""

    spectrum: Spectrum
    cross: Array
    """k(X, Z)"""

    @classmethod
    def infinite(cls, X: Rows, Z: Rows, activation: ActivationLike) -> "Student":
        kernel = Conjugate(activation)
        return cls(Spectrum.of(kernel.block(X, X)), kernel.block(X, Z))

    @classmethod
    def truncated(cls, X: Rows, Z: Rows, activation: ActivationLike, degree: int) -> "Student":
        truncation = Truncation.of(activation, degree)
        return cls(Spectrum.of(truncation.matrix(X)), truncation.kernel.block(X, Z))

    @classmethod
    def widening(
        cls, X: Rows, Z: Rows, activation: ActivationLike, widths: Iterable[int], seed: int
    ) -> Iterator["Student"]:
        """Yield random features of rising widths. Each adds its new neurons to the last."""
        resolved = resolve(activation)
        done = 0
        gram = np.zeros((X.shape[0], X.shape[0]))
        cross = np.zeros((X.shape[0], Z.shape[0]))
        for width in widths:
            for part in spans(width - done, _NEURONS):
                weights = first_layer(seed, slice(done + part.start, done + part.stop), X.shape[1])
                train = features(X, weights, resolved)
                gram += cross_product(train.T)
                cross += train @ features(Z, weights, resolved).T
            done = width
            yield cls(Spectrum.of(gram / width), cross / width)

    def smoother(self, alpha: float) -> Array:
        """Return (K + αI)⁻¹k(X, Z): each column weighs the targets for one test row."""
        return self.spectrum.coefficients(self.cross, alpha)


@dataclass(frozen=True)
class Teacher:
    """The second moments of y = τ(Xβ) + ε and τ(Zβ), over standard normal β and the noise ε."""

    train: Array
    cross: Array
    test: Array

    @classmethod
    def of(cls, X: Rows, Z: Rows, activation: ActivationLike, noise: float) -> "Teacher":
        kernel = Conjugate(activation)
        train = kernel.block(X, X) + noise**2 * np.eye(X.shape[0])
        return cls(train, kernel.block(X, Z), kernel.diagonal(Z))

    def risk(self, student: Student, alpha: float) -> float:
        """Return the mean over the test rows of E (vᵀy - τ(z·β))², for the student's smoother v."""
        v = student.smoother(alpha)
        return float(np.mean(self.test + np.sum(v * (self.train @ v - 2 * self.cross), axis=0)))
