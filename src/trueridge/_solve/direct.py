"""Dense factorisations: Cholesky in place, or an eigendecomposition where that cannot serve."""

from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from trueridge._arrays import UNIT, Array, spans
from trueridge._backends.operator import Operator
from trueridge._backends.resources import Resources
from trueridge._certify.problem import Problem
from trueridge._solve.plan import LARGEST_DENSE, PANEL, direct_bytes
from trueridge._solve.settings import Observer, Progress


def cholesky(A: Array, observer: Observer) -> bool:
    """Overwrite A's lower triangle with its Cholesky factor; return whether it has one.

    A large matrix goes by panels, so that Ctrl-C and the progress display get a turn.
    """
    n = len(A)
    if n <= 12 * PANEL:
        return bool(lapack.dpotrf(A.T, overwrite_a=True, clean=False)[1] == 0)
    for panel in spans(n, PANEL):
        done, width = panel.start, panel.stop - panel.start
        observer(Progress("factorising", done=(done / n) ** 2 * (3 - 2 * done / n)))
        columns = A[done:, panel] - A[done:, :done] @ A[panel, :done].T
        upper, failed = lapack.dpotrf(columns[:width].T)
        if failed:
            return False
        A[panel, panel] = upper.T
        A[panel.stop :, panel] = blas.dtrsm(1, upper, columns[width:].T, trans_a=1, overwrite_b=1).T
    return True


def _noise(eigenvalues: Array) -> float:
    return 16 * UNIT * float(np.abs(eigenvalues).max())


class Symmetric:
    """Solves (A + αI)x = r, where `build()` gives a new array with A's lower triangle.

    It keeps the Cholesky factor for one alpha. Several alphas at once, or a matrix that
    is singular or indefinite, take an eigendecomposition and the least-norm solution,
    once `reserve()` has approved the memory. `elsewhere` is as `Operator.cholesky`.
    """

    def __init__(
        self,
        build: Callable[[], Array],
        reserve: Callable[[], None],
        observer: Observer,
        elsewhere: Callable[[Array], bool | None] = lambda _: None,
    ) -> None:
        self._elsewhere = elsewhere
        self._build, self._reserve, self._observer = build, reserve, observer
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
            if (definite := self._elsewhere(A)) is None:
                definite = cholesky(A, self._observer)
            if definite and np.all(A.diagonal() ** 2 > noise):
                self._factor = alpha, A
        return self._factor is not None


class Direct:
    """A corrector that factorises √w K √w + αI, on the hyperplane Σa = 0 if need be."""

    exhausted = False

    def __init__(
        self, operator: Operator, problem: Problem, resources: Resources, observer: Observer
    ) -> None:
        self._operator, self._resources, self._targets = operator, resources, len(problem.alpha)
        self._scale = np.sqrt(problem.weights)
        self._normal = self._scale / linalg.norm(self._scale) if problem.intercept else None
        self._reserve(spectral=False)
        self._system = Symmetric(self._matrix, self._reserve, observer, operator.cholesky)

    def _reserve(self, *, spectral: bool = True) -> None:
        n = self._operator.size
        needed = direct_bytes(self._operator, self._targets, spectral=spectral)
        purpose = f"A dense {'eigendecomposition' if spectral else 'solve'} on {n:,} rows"
        advice = ". The iterative solver needs far less, given a definite kernel and alpha > 0"
        self._resources.require(needed, purpose, advice)
        if n > (limit := 32_000 if spectral else LARGEST_DENSE):
            raise MemoryError(
                f"{purpose} needs {needed:,.0f} bytes, and passes the limit of {limit:,} rows "
                f"that LAPACK's 32-bit offsets set{advice}."
            )

    def _matrix(self) -> Array:
        A = self._operator.matrix()
        if np.any(self._scale != 1):
            A *= self._scale
            A *= self._scale[:, None]
        if (e := self._normal) is not None:
            # Project on both sides, and give the normal itself a harmless eigenvalue.
            image = blas.dsymv(1.0, A.T, e)
            update = (e @ image + np.abs(A.diagonal()).mean()) / 2 * e - image
            blas.dsyr2(1.0, e, update, a=A.T, overwrite_a=True)
        return A

    def _constrained(self, V: Array) -> Array:
        return V if self._normal is None else V - np.outer(self._normal, self._normal @ V)

    def correct(self, problem: Problem, residual: Array, room: Array) -> Array:
        scale = self._scale[:, None]
        step = self._system.solve(self._constrained(scale * residual), problem.alpha)
        return np.asarray(scale * self._constrained(step))

    def strengthen(self) -> bool:
        return False
