"""Dense factorisations: Cholesky in place, or an eigendecomposition where that cannot serve."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from trueridge._arrays import UNIT, Array
from trueridge._products.interfaces import Device
from trueridge._proof.problem import Problem
from trueridge._solve.plan import Planner
from trueridge._solve.settings import Keeper, Observer, Progress, ignore
from trueridge._solve.solver import Factorisation
from trueridge._system.blas import cholesky
from trueridge.kernels._gram import Gram


def factorise(A: Array, device: Device | None, observer: Observer = ignore) -> bool:
    """Overwrite A's lower triangle with its Cholesky factor, on the device if it offers to."""
    if device is None or (definite := device.cholesky(A)) is None:
        return cholesky(A, lambda done: observer(Progress("factorising", done=done)))
    return definite


def _noise(eigenvalues: Array) -> float:
    return 16 * UNIT * float(np.abs(eigenvalues).max())


class SymmetricSystem:
    """Solves (A + αI)x = r, where `build()` gives a new array with A's lower triangle.

    It keeps the Cholesky factor for one alpha. Several alphas at once, or a matrix that is
    singular or indefinite, take an eigendecomposition and the solution of least norm, once
    `reserve()` has approved the memory.
    """

    def __init__(
        self,
        build: Callable[[], Array],
        observer: Observer,
        reserve: Callable[[], None] = ignore,
        device: Device | None = None,
    ) -> None:
        self._build = build
        self._observer = observer
        self._reserve = reserve
        self._device = device
        self._factor: tuple[float, Array] | None = None
        self._spectrum: tuple[Array, Array] | None = None

    def solve(self, residual: Array, alpha: Array) -> Array:
        if self._spectrum is None and np.ptp(alpha) == 0 and self._factorise(float(alpha[0])):
            assert self._factor is not None
            return np.asarray(lapack.dpotrs(self._factor[1].T, residual)[0])
        if self._spectrum is None:
            self._factor = None
            self._reserve()
            self._observer(Progress("decomposing"))
            self._spectrum = linalg.eigh(
                self._build().T, lower=False, overwrite_a=True, check_finite=False, driver="evd"
            )
        values, vectors = self._spectrum
        shifted = values[:, None] + alpha
        usable = np.abs(shifted) > _noise(values)
        inverse = np.divide(1.0, shifted, out=np.zeros_like(shifted), where=usable)
        return np.asarray(vectors @ (inverse * (vectors.T @ residual)))

    def null_space(self) -> Array | None:
        """Return the directions that a solve with alpha = 0 has left out, if A was singular."""
        if self._spectrum is None:
            return None
        values, vectors = self._spectrum
        return np.asarray(vectors[:, np.abs(values) <= _noise(values)])

    def _factorise(self, alpha: float) -> bool:
        if self._factor is None or self._factor[0] != alpha:
            self._factor = None
            A = self._build()
            A.flat[:: len(A) + 1] += alpha
            # If alpha is lost in rounding, a pivot that is all rounding marks a singular matrix.
            noise = 8 * len(A) * UNIT * A.diagonal() * (alpha < 64 * UNIT * A.diagonal())
            if factorise(A, self._device, self._observer) and np.all(A.diagonal() ** 2 > noise):
                self._factor = alpha, A
        return self._factor is not None


class DirectSolver(Factorisation):
    """Factorises √w K √w + αI, on the hyperplane Σa = 0 if there is an intercept."""

    def __init__(
        self, gram: Gram, problem: Problem, planner: Planner, device: Device, observer: Observer
    ) -> None:
        self._scale = np.sqrt(problem.weights)
        self._normal = self._scale / linalg.norm(self._scale) if problem.intercept else None
        build = partial(_weighted_matrix, gram, self._scale, self._normal, device)
        reserve = partial(planner.require_direct, len(problem.alpha), spectral=True)
        self._system = SymmetricSystem(build, observer, reserve, device)

    def solve(self, B: Array, alpha: Array, goal: Array, keep: Keeper = ignore) -> Array:
        scale = self._scale[:, None]
        normal = self._normal
        X = self._system.solve(orthogonal_to(normal, scale * B), alpha)
        return np.asarray(scale * orthogonal_to(normal, X))


def orthogonal_to(normal: Array | None, V: Array) -> Array:
    """Project the columns off a unit vector, if one is given."""
    return V if normal is None else V - np.outer(normal, normal @ V)


def _weighted_matrix(gram: Gram, scale: Array, normal: Array | None, device: Device) -> Array:
    A = device.matrix(gram)
    if np.any(scale != 1):
        A *= scale
        A *= scale[:, None]
    if normal is not None:
        # Project on both sides, and give the normal itself a harmless eigenvalue.
        image = blas.dsymv(1.0, A.T, normal)
        update = (normal @ image + np.abs(A.diagonal()).mean()) / 2 * normal - image
        blas.dsyr2(1.0, normal, update, a=A.T, overwrite_a=True)
    return A
