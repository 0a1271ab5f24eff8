"""Training error, leave-one-out, GCV and degrees of freedom along a path of ridges."""

from dataclasses import replace
from math import comb

import numpy as np

from trueridge._approximate.design import CrossProduct, Design
from trueridge._arrays import UNIT, Array, Rows, dense, spans
from trueridge._equal_rows import first_copies
from trueridge._products.cpu import Cpu
from trueridge._proof.problem import Problem
from trueridge._solve.plan import LARGEST_SPECTRAL
from trueridge._solve.settings import Observer, Progress
from trueridge._solve.spectrum import Scores, Spectrum
from trueridge._solve.streamed import Moments, weighted_part
from trueridge._system.resources import Resources
from trueridge.kernels import Cosine, Linear, Polynomial
from trueridge.kernels._base import Kernel
from trueridge.kernels._custom import GivenKernel
from trueridge.kernels._gram import Gram

_INTERPOLATED = 1e-10
"""A row whose leverage is this close to 1 at α = 0 is taken to be fitted exactly."""


def is_narrow(width: int, problem: Problem) -> bool:
    """Tell whether so many features, with the intercept, are fewer than the rows."""
    return bool(width + problem.trend.constant < np.count_nonzero(problem.weights))


def reserve_matrix(rows: int, resources: Resources) -> None:
    """Refuse at once if `matrix_scores` cannot take a matrix of so many rows."""
    purpose = f"A ridge path on {rows:,} rows"
    advice = "fewer rows or a NystromRidge"
    resources.require(8.0 * rows * (4 * rows + 2048), purpose, f", or use {advice}")
    if rows > LARGEST_SPECTRAL:
        raise MemoryError(f"{purpose} passes LAPACK's limit of {LARGEST_SPECTRAL:,}. Use {advice}.")


def matrix_scores(K: Array, problem: Problem, alphas: Array, observer: Observer) -> Scores:
    observer(Progress("decomposing"))
    return Spectrum.of(K, problem.weights, intercept=problem.trend.constant).scores(
        problem.y, alphas
    )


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
    K = np.tril(cpu.matrix(Gram.of(kernel, X).take(kept)))
    K += np.tril(K, -1).T
    scores = matrix_scores(K, problem, alphas, observer)
    # At α = 0 the degrees of freedom are the rank. If that is too low, rounding hid the rest.
    ridgeless = alphas == 0
    if ridgeless.any() and scores.dof[ridgeless][0] + 0.5 < _expected_rank(kernel, X, kept):
        scores.doubt[ridgeless] = np.inf
    return scores


def _expected_rank(kernel: Kernel, X: Rows, kept: Array) -> int:
    """Return the rank of K for rows in general position, or 0 if nothing is known of it."""
    if isinstance(kernel, GivenKernel):
        return 0
    rank = len(np.unique(first_copies(X, kept)[kept]))
    d = X.shape[1]
    if isinstance(kernel, Polynomial):
        return min(rank, comb(d + int(kernel.degree) - (kernel.coef0 == 0), int(kernel.degree)))
    return min(rank, d) if isinstance(kernel, Linear | Cosine) else rank


def feature_scores(
    design: Design, problem: Problem, alphas: Array, cpu: Cpu, observer: Observer
) -> Scores:
    """Score ridge regression on fixed features, in two passes. All weights are positive."""
    if not is_narrow(design.width, problem):
        reserve_matrix(design.height, cpu.resources)
        gram = CrossProduct(design.height, cpu)
        gram.add(design.whole(cpu).T)
        return matrix_scores(gram.total(), problem, alphas, observer)

    moments = Moments.of(design, problem, cpu, observer, spectral=True)
    observer(Progress("decomposing"))
    values, vectors = moments.spectrum(float(alphas.min()))
    projected = vectors.T @ moments.cross
    gains = 1 / np.add.outer(values, alphas)
    roots = np.sqrt(problem.weights)[:, None]
    total = problem.weights.sum()
    targets = problem.y.shape[1]
    sums = np.zeros((2, len(alphas), targets))
    # An entry of the Gram matrix is rounded relative to its two columns, and a singular value
    # relative to the largest. `error` is what that does to the leverages, relatively.
    trace = moments.gram.trace()
    conditioning = moments.gram.diagonal() @ vectors**2 @ gains
    span = trace * gains.max(axis=0, initial=0)
    error = 4 * UNIT * (conditioning + np.sqrt(span))
    doubt = error.copy()
    lost = 0.0
    for rows, block in design.blocks(cpu):
        observer(Progress("scoring", done=rows.start / design.height))
        block -= moments.mean
        block *= roots[rows]
        P = block @ vectors
        y = roots[rows] * (problem.y[rows] - moments.level)
        if len(values) < design.width:
            block -= P @ vectors.T
            lost += np.einsum("ij,ij->", block, block)
        squares = np.square(P, out=block[:, : len(values)])
        # What the fit leaves of a row's own target: 1 less its leverage.
        unfitted = 1 - problem.trend.constant * roots[rows] ** 2 / total
        for some in spans(len(alphas), cpu.resources.chunk // (targets * max(P.shape)) + 1):
            theta = gains[:, some, None] * projected[:, None]
            residuals = y[:, None] - np.tensordot(P, theta, 1)
            shares = unfitted - squares @ gains[:, some]
            # A share near 0 is a difference of numbers near 1, and keeps few of their digits.
            blur = (error[some] * (1 - shares) + 4 * UNIT) / np.maximum(np.abs(shares), UNIT)
            sums[0, some] += np.einsum("ijk,ijk->jk", residuals, residuals)
            for j in np.flatnonzero(alphas[some] == 0):
                # Residual and share vanish together; their ratio is that of their derivatives.
                exact = shares[:, j] < _INTERPOLATED
                # That needs a share that may be 0, and eigenvalues that keep their digits squared.
                vanishes = (blur[exact, j] > 0.25) & (span[some][j] < 1e8)
                blur[exact, j] = np.where(vanishes, 0.0, np.inf)
                residuals[exact, j] = P[exact] @ (theta[:, j] / values[:, None])
                shares[exact, j] = squares[exact] @ values**-2.0
            doubt[some] = np.maximum(doubt[some], blur.max(axis=0))
            with np.errstate(divide="ignore", invalid="ignore"):
                residuals /= shares[:, :, None]
            sums[1, some] += np.einsum("ijk,ijk->jk", residuals, residuals)
    train, loo = np.where(np.isnan(sums), np.inf, sums) / total
    dof = values @ gains + problem.trend.constant
    # The directions that the decomposition dropped matter unless they held only rounding.
    real = lost > (16 * UNIT) ** 2 * trace * (conditioning.max() + design.width)
    with np.errstate(divide="ignore", over="ignore"):
        doubt += lost / alphas if real else 0.0
    return Scores(train, loo, train / (1 - dof[:, None] / design.height) ** 2, dof, doubt)


def with_implicit_ridge(scores: Scores, alphas: Array, implicit: float, rows: int) -> Scores:
    """Turn the scores at α + σ² into those at α of a kernel with σ² on its diagonal.

    The coefficients are the same, and each residual shrinks to α/(α + σ²) of its size.
    Both cross-validations are ratios, and stay as they are.
    """
    if not implicit:
        return scores
    share = alphas / (alphas + implicit)
    train = scores.train * share[:, None] ** 2
    dof = rows - (rows - scores.dof) * share
    return replace(scores, train=train, dof=dof)
