"""Ridge regression on explicit features, in memory that does not grow with the rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from trueridge._approximate.design import CrossProduct, Design
from trueridge._arrays import UNIT, Array, Rows
from trueridge._products.cpu import Cpu
from trueridge._proof.problem import Problem
from trueridge._solve.direct import SymmetricSystem
from trueridge._solve.plan import FEW_ALPHAS, LARGEST_DENSE, alpha_groups
from trueridge._solve.settings import Observer, Progress
from trueridge._system.blas import pivoted_cholesky
from trueridge._system.blas_limits import blas_threads

_LARGEST_SVD = 20_000
"""Past this, the workspace of an SVD overflows the 32-bit offsets in LAPACK."""


def weighted_part(X: Rows, problem: Problem) -> tuple[Rows, Problem]:
    """Drop the rows of weight 0."""
    if problem.weights.all():
        return X, problem
    kept = np.flatnonzero(problem.weights)
    return X[kept], replace(problem, y=problem.y[kept], weights=problem.weights[kept])


def needs_spectrum(alpha: Array) -> bool:
    return not alpha.all() or len(np.unique(alpha)) > FEW_ALPHAS


def streamed_bytes(width: int, problem: Problem, *, spectral: bool) -> float:
    """Return what `Moments` and their solution take, beside the design."""
    if width > (_LARGEST_SVD if spectral else LARGEST_DENSE):
        return np.inf
    rows, targets = problem.y.shape
    return 8.0 * ((8 if spectral else 2.2) * width**2 + (rows + width) * (4 * targets + 4))


@dataclass(frozen=True, eq=False)
class Moments:
    """The weighted sums that fix a ridge fit. With an intercept, they are centred."""

    gram: Array
    """Σwφφᵀ"""
    cross: Array
    """Σwφyᵀ"""
    mean: Array
    """What was taken off the features φ."""
    level: Array
    """What was taken off y."""

    @classmethod
    def of(
        cls, design: Design, problem: Problem, cpu: Cpu, observer: Observer, *, spectral: bool
    ) -> "Moments":
        """Make one pass over rows of positive weight. `spectral` reserves room for `spectrum`."""
        purpose = f"Ridge regression on {design.width:,} features"
        needed = streamed_bytes(design.width, problem, spectral=spectral)
        if np.isinf(needed):
            raise MemoryError(f"{purpose} passes the limit that LAPACK's 32-bit offsets set.")
        cpu.resources.require(needed + design.nbytes, purpose, ", or use fewer components")

        roots = np.sqrt(problem.weights)[:, None]
        total = problem.weights.sum()
        level = problem.mean(problem.y) if problem.trend.constant else np.zeros(len(problem.alpha))
        targets = np.hstack([roots * (problem.y - level), roots])
        gram = CrossProduct(design.width, cpu)
        sums = np.zeros((design.width, targets.shape[1]))
        shift = np.zeros(design.width)
        for rows, block in design.blocks(cpu):
            observer(Progress("summing features", done=rows.start / design.height))
            if problem.trend.constant:
                # Near the mean, so that little cancels later; and exact for a constant feature.
                shift = np.median(block[:31], axis=0) if rows.start == 0 else shift
                block -= shift
            if np.any(roots[rows] != 1):
                block *= roots[rows]
            gram.add(block)
            with blas_threads(1):  # idle BLAS threads would spin through the next block
                sums += (targets[rows].T @ block).T
        if not problem.trend.constant:
            return cls(gram.total(), sums[:, :-1], shift, level)
        rest = sums[:, -1] / total
        cross = sums[:, :-1] - np.outer(rest, roots[:, 0] @ targets[:, :-1])
        return cls(gram.total(less=rest * np.sqrt(total)), cross, shift + rest, level)

    def solve(self, alpha: Array, observer: Observer) -> tuple[Array, Array]:
        """Return θ and the intercept for each target; at α = 0, the θ of least norm."""
        theta = np.zeros(self.cross.shape)
        if needs_spectrum(alpha):
            observer(Progress("decomposing"))
            values, vectors = self.spectrum(float(alpha.min()))
            theta = vectors @ (vectors.T @ self.cross / np.add.outer(values, alpha))
        elif len(theta):
            system = SymmetricSystem(self.gram.copy, observer)
            for targets in alpha_groups(alpha):
                theta[:, targets] = system.solve(self.cross[:, targets], alpha[targets])
        return theta, self.level - self.mean @ theta

    def spectrum(self, least_alpha: float) -> tuple[Array, Array]:
        """Return eigenvalues and eigenvectors of `gram` that serve any alpha from this one up."""
        if least_alpha > 1e8 * UNIT * self.gram.trace():
            values, vectors = linalg.eigh(self.gram, driver="evd", check_finite=False)
            return np.maximum(values, 0), vectors
        # Rounding in the largest eigenvalue would drown the smallest. A square root halves the
        # digits that they span, and leaves out the null space.
        lower, order = pivoted_cholesky(self.gram.copy(), UNIT)
        vectors, roots, _ = linalg.svd(lower, full_matrices=False, overwrite_a=True)
        return roots**2, vectors[np.argsort(order)]


def fit_features(
    design: Design, problem: Problem, cpu: Cpu, observer: Observer
) -> tuple[Array, Array]:
    """Return θ, of shape (features, targets), and the intercepts. All weights are positive."""
    moments = Moments.of(design, problem, cpu, observer, spectral=needs_spectrum(problem.alpha))
    return moments.solve(problem.alpha, observer)
