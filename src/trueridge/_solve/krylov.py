"""Preconditioned conjugate gradients, with the directions kept and shared.

The textbook recurrence loses conjugacy when products are rounded to single precision.
Here each new direction is orthogonalised against all the earlier ones, and the iterate
is the best in their span, which is what conjugate gradients gives in exact arithmetic.
The span does not depend on alpha or on the right-hand side, so targets and alphas share
it, and it stays useful when the residual is replaced by a verified one.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import numpy as np
from scipy import linalg

from trueridge._arrays import Array, spans
from trueridge._factors.projection import Projection
from trueridge._proof.rounding import norm
from trueridge._solve.sketch import Preconditioner
from trueridge._system.threads import WorkerPool


class BreakdownError(Exception):
    """The products do not behave like those of a positive definite matrix."""


@dataclass(frozen=True)
class _Step:
    """What a step did for a lone column. These numbers change slowly from step to step."""

    length: float
    """The multiple of the conjugate direction that it took."""
    smoothing: float
    rate: float
    """The factor by which the norm of the residual fell."""


class Krylov:
    """Solves (A + αI)x = r for each column of r, with x orthogonal to the trend.

    `preconditioner(alpha)` is asked for each step, so it should remember its answers.
    """

    def __init__(
        self,
        multiply: Callable[[Array], Array],
        preconditioner: Callable[[float], Preconditioner],
        project: Projection,
        shape: tuple[int, int],
        pool: WorkerPool,
    ) -> None:
        """`shape` is the most directions to keep, and the number of rows."""
        self._multiply = multiply
        self._preconditioner = preconditioner
        self._project = project
        self._pool = pool
        self._basis = np.empty(shape)
        self._images = np.empty(shape)
        self._projection = np.empty((0, 0))
        """A, seen from the basis."""
        self._steps: deque[_Step] = deque(maxlen=2)

    def start(self, residual: Array, alpha: Array) -> None:
        """Take new right-hand sides, and remove from them what the directions in hand can."""
        self._alpha = alpha
        self._unit = np.where((size := norm(residual)) > 0, size, 1.0)
        self._residual = self._project(residual / self._unit)
        self._solution = np.zeros(residual.shape)
        self._smoothed = np.stack([self._solution, self._residual])
        self._minimise(np.arange(len(alpha)))
        self._stepped = False

    @property
    def solution(self) -> Array:
        return np.asarray(self._smoothed[0] * self._unit)

    @property
    def residual(self) -> Array:
        """As the recurrence has it, which ignores the rounding of the products."""
        return np.asarray(self._smoothed[1] * self._unit)

    def step(self, columns: Array) -> bool:
        """Improve some columns with one product. Return False if there is no new direction."""
        directions = np.empty((len(self._residual), len(columns)))
        wanted = [self._preconditioner(float(alpha)) for alpha in self._alpha[columns]]
        for apply in dict.fromkeys(wanted):
            same = np.array([other is apply for other in wanted])
            directions[:, same] = self._precondition(apply, self._residual[:, columns[same]])
        if len(self._projection) + len(columns) > len(self._basis):
            self._restart()
        new = self._orthonormal(directions)
        if not new.size:
            return False
        known = len(self._projection)
        size = len(self._projection) + new.shape[1]
        self._basis[known:size] = new.T
        self._images[known:size] = images = self._project(self._multiply(new)).T
        border = self._dots(self._basis[:size], images.T)
        corner = (border[known:] + border[known:].T) / 2
        self._projection = np.block(
            [[self._projection, border[:known]], [border[:known].T, corner]]
        )
        before = self._solution[:, 0].copy(), self._residual[:, 0].copy(), norm(self._smoothed[1])
        smoothing = self._minimise(columns)
        self._stepped = True
        if len(self._alpha) == 1:
            solution, residual, size = before
            length = (self._solution[:, 0] - solution) @ residual / (directions[:, 0] @ residual)
            rate = norm(self._smoothed[1]) / size
            self._steps.append(_Step(length / norm(residual[:, None])[0], smoothing[0], rate[0]))
        else:
            self._steps.clear()
        return True

    @property
    def expected_reduction(self) -> float:
        """A cautious guess at the factor by which `extrapolate` would shrink the residual."""
        if len(self._steps) < 2 or not self._stepped:
            return inf
        rate = max(step.rate for step in self._steps)
        return 1.1 * rate + 0.03

    def extrapolate(self) -> None:
        """Take a last step for a lone column with no product, as far as the step before went.

        The residual is then unknown, until `start` is called again.
        """
        size = len(self._projection)
        alpha = float(self._alpha[0])
        step = self._steps[-1]
        basis = self._basis[:size]
        shifted = self._projection + alpha * np.eye(size)
        z = self._precondition(self._preconditioner(alpha), self._residual)
        z -= basis.T @ np.linalg.solve(shifted, self._images[:size] @ z + alpha * (basis @ z))
        iterate = self._solution + step.length * norm(self._residual) * z
        self._smoothed[0] += step.smoothing * (iterate - self._smoothed[0])

    def lowest_direction(self, limit: float) -> Array:
        """Return the vector in the span along which A curves least, if that is below the limit."""
        values, vectors = np.linalg.eigh(np.nan_to_num(self._projection))
        return np.asarray(self._basis[: len(values)].T @ vectors[:, :1][:, values[:1] < limit])

    def _parts(self, length: int, stack: Array) -> list[slice]:
        """Cut a length for the threads, as far as the stack is large enough to repay them."""
        count = min(self._pool.count, stack.size // 2**19 + 1)
        return list(spans(length, -(-length // count))) if length else [np.s_[:]]

    def _dots(self, stack: Array, V: Array) -> Array:
        """Return stack @ V."""
        parts = self._parts(len(stack), stack)
        return np.vstack(list(self._pool.map(lambda part: np.dot(stack[part], V), parts)))

    def _combined(self, stack: Array, C: Array) -> Array:
        """Return stack.T @ C."""
        parts = self._parts(stack.shape[1], stack)
        return np.hstack(list(self._pool.map(lambda part: C.T @ stack[:, part], parts))).T

    def _precondition(self, apply: Preconditioner, residual: Array) -> Array:
        size = norm(residual)
        residual = residual / np.where(size > 0, size, 1.0)
        normals = self._project.normals
        if not normals.size:
            return apply(residual)
        # The inverse within the subspace: subtract the combination of M⁻¹·normals that lands in it.
        solved, corrections = np.hsplit(apply(np.hstack([residual, normals])), [residual.shape[1]])
        if not np.isfinite(heights := normals.T @ corrections).all():
            raise BreakdownError
        return np.asarray(solved - corrections @ (np.linalg.pinv(heights) @ (normals.T @ solved)))

    def _orthonormal(self, V: Array) -> Array:
        """Return an orthonormal basis for what V adds to the span. Twice is enough."""
        if not np.isfinite(V).all():
            raise BreakdownError
        basis = self._basis[: len(self._projection)]
        size = norm(V)
        V = V[:, size > 0] / size[size > 0]
        for least in (1e-24, 0.25):
            V = self._project(V - self._combined(basis, self._dots(basis, V)))
            values, vectors = np.linalg.eigh(V.T @ V)
            keep = values > max(least, 1e-13 * values.max(initial=0.0))
            V = V @ (vectors[:, keep] / np.sqrt(values[keep]))
            if values.min(initial=1.0) > 1e-4:  # little cancelled, so once was enough
                break
        return V

    def _minimise(self, columns: Array) -> Array:
        """Move the columns to the best point in the span. Return how far the answers followed."""
        size = len(self._projection)
        basis = self._basis[:size]
        alphas = self._alpha[columns]
        C = self._dots(basis, self._residual[:, columns])
        for alpha in np.unique(alphas) if size else ():
            shifted = self._projection + alpha * np.eye(size)
            lower, failed = linalg.lapack.dpotrf(shifted.T, lower=True, overwrite_a=True)
            if failed or not np.isfinite(lower).all():
                raise BreakdownError
            C[:, alphas == alpha] = linalg.cho_solve((lower, True), C[:, alphas == alpha])
        move = self._combined(basis, C)
        self._solution[:, columns] += move
        self._residual[:, columns] -= self._combined(self._images[:size], C) + alphas * move
        self._last_move = C

        # The bound goes by the residual's norm, which conjugate gradients does not minimise.
        # So the answer is the point of least residual between the last answer and the iterate.
        smooth = self._smoothed[:, :, columns]
        way = np.stack([self._solution[:, columns], self._residual[:, columns]]) - smooth
        length = np.maximum(np.sum(way[1] ** 2, axis=0), 1e-300)
        fraction = -np.sum(way[1] * smooth[1], axis=0) / length
        self._smoothed[:, :, columns] = smooth + way * fraction
        return np.asarray(fraction)

    def _restart(self) -> None:
        """Keep only the last move, as the textbook recurrence does."""
        size = len(self._projection)
        kept, _ = np.linalg.qr(self._last_move)
        for stack in (self._basis, self._images):
            stack[: kept.shape[1]] = kept.T @ stack[:size]
        self._projection = kept.T @ self._projection @ kept
