"""Training error, leave-one-out, GCV and degrees of freedom along a path of ridges."""

from dataclasses import replace

import numpy as np

from trueridge._approximate.design import Design, Gram
from trueridge._arrays import Array, Rows, dense, spans
from trueridge._backends.cpu import Cpu
from trueridge._backends.resources import Resources
from trueridge._certify.problem import Problem
from trueridge._solve.settings import Observer, Progress
from trueridge._solve.spectrum import Scores, Spectrum
from trueridge._solve.streamed import Moments, weighted_part
from trueridge.kernels import Linear
from trueridge.kernels._base import Kernel

_LARGEST_MATRIX = 32_000
"""Past this, the workspace of an eigendecomposition overflows the 32-bit offsets in LAPACK."""

_INTERPOLATED = 1e-10
"""A row whose leverage is this close to 1 at α = 0 is taken to be fitted exactly."""


def is_narrow(width: int, problem: Problem) -> bool:
    """Tell whether so many features, with the intercept, are fewer than the rows."""
    return bool(width + problem.intercept < np.count_nonzero(problem.weights))


def reserve_matrix(rows: int, resources: Resources) -> None:
    """Refuse at once if `matrix_scores` cannot take a matrix of so many rows."""
    purpose, advice = f"A ridge path on {rows:,} rows", ", or use fewer rows or a NystromRidge"
    resources.require(8.0 * rows * (4 * rows + 2048), purpose, advice)
    if rows > _LARGEST_MATRIX:
        raise MemoryError(f"{purpose} passes LAPACK's limit of {_LARGEST_MATRIX:,}{advice[4:]}.")


def matrix_scores(K: Array, problem: Problem, alphas: Array, observer: Observer) -> Scores:
    observer(Progress("decomposing"))
    return Spectrum.of(K, problem.weights, intercept=problem.intercept).scores(problem.y, alphas)


def kernel_scores(
    kernel: Kernel, X: Rows, problem: Problem, alphas: Array, cpu: Cpu, observer: Observer
) -> Scores:
    """Score the exact model, on the rows as given: merging repeats would change leave-one-out."""
    if isinstance(kernel, Linear) and is_narrow(X.shape[1], problem):
        X, problem = weighted_part(X, problem)
        design = Design(X.shape[0], X.shape[1], lambda rows: dense(X[rows]))
        return feature_scores(design, problem, alphas, cpu, observer)
    kept, problem = weighted_part(np.arange(X.shape[0]), problem)
    reserve_matrix(len(kept), cpu.resources)
    K = np.tril(cpu.operator(kernel, X, kept).matrix())
    K += np.tril(K, -1).T
    return matrix_scores(K, problem, alphas, observer)


def feature_scores(
    design: Design, problem: Problem, alphas: Array, cpu: Cpu, observer: Observer
) -> Scores:
    """Score ridge regression on fixed features, in two passes. All weights are positive."""
    if not is_narrow(design.width, problem):
        reserve_matrix(design.height, cpu.resources)
        gram = Gram(design.height, cpu)
        gram.add(design.whole(cpu).T)
        return matrix_scores(gram.total(), problem, alphas, observer)

    moments = Moments.of(design, problem, cpu, observer, spectral=True)
    observer(Progress("decomposing"))
    values, vectors = moments.spectrum(float(alphas.min()))
    projected, gains = vectors.T @ moments.cross, 1 / np.add.outer(values, alphas)
    roots, total = np.sqrt(problem.weights)[:, None], problem.weights.sum()
    targets = problem.y.shape[1]
    sums = np.zeros((2, len(alphas), targets))
    for rows, block in design.blocks(cpu):
        observer(Progress("scoring", done=rows.start / design.height))
        block -= moments.mean
        block *= roots[rows]
        P, y = block @ vectors, roots[rows] * (problem.y[rows] - moments.level)
        squares = np.square(P, out=block[:, : len(values)])
        # What the fit leaves of a row's own target: 1 less its leverage.
        unfitted = 1 - problem.intercept * roots[rows] ** 2 / total
        for some in spans(len(alphas), cpu.resources.piece // (targets * max(P.shape)) + 1):
            theta = gains[:, some, None] * projected[:, None]
            residuals = y[:, None] - np.tensordot(P, theta, 1)
            shares = unfitted - squares @ gains[:, some]
            sums[0, some] += np.einsum("ijk,ijk->jk", residuals, residuals)
            for j in np.flatnonzero(alphas[some] == 0):
                # Residual and share vanish together; their ratio is that of their derivatives.
                exact = shares[:, j] < _INTERPOLATED
                residuals[exact, j] = P[exact] @ (theta[:, j] / values[:, None])
                shares[exact, j] = squares[exact] @ values**-2.0
            with np.errstate(divide="ignore", invalid="ignore"):
                residuals /= shares[:, :, None]
            sums[1, some] += np.einsum("ijk,ijk->jk", residuals, residuals)
    train, loo = np.where(np.isnan(sums), np.inf, sums) / total
    dof = values @ gains + problem.intercept
    return Scores(train, loo, train / (1 - dof[:, None] / design.height) ** 2, dof)


def with_implicit_ridge(scores: Scores, alphas: Array, implicit: float, rows: int) -> Scores:
    """Turn the scores at α + σ² into those at α of a kernel with σ² on its diagonal.

    The coefficients are the same, and each residual shrinks to α/(α + σ²) of its size.
    Both cross-validations are ratios, and stay as they are.
    """
    if not implicit:
        return scores
    share = alphas / (alphas + implicit)
    train, dof = scores.train * share[:, None] ** 2, rows - (rows - scores.dof) * share
    return replace(scores, train=train, dof=dof)
