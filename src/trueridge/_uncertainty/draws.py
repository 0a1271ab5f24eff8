"""Random draws of a Gaussian process: from a covariance matrix, or approximately without one.

The equation is in docs/derivations/process.md.
"""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from trueridge._arrays import UNIT, Array, spans
from trueridge._equal_rows import first_copies
from trueridge._products.cpu import Cpu
from trueridge._products.lowrank.sets import Conditional, conditionals
from trueridge._solve.settings import Settings
from trueridge._system.blas import pivoted_cholesky
from trueridge._system.blas_limits import blas_threads
from trueridge._uncertainty.deviations import NOISE_SHARE, KernelPosterior
from trueridge._uncertainty.waves import Random, has_waves, wave_draws
from trueridge.kernels import Matern
from trueridge.kernels._base import Kernel
from trueridge.kernels._terms import terms_of

FEW_POINTS = 500
"""Up to so many points, NumPy's own method is quick enough, so a seed means what it does there."""

REDUNDANT = 1e-10
"""A neighbour is ignored if the others leave less than this fraction of its variance."""


def dense_draws(covariance: Array, count: int, random: Random) -> Array:
    """Return a column for each draw about 0. The covariance may be singular."""
    size = len(covariance)
    if size <= FEW_POINTS:
        return random.multivariate_normal(np.zeros(size), covariance, count, check_valid="ignore").T
    lower, order = pivoted_cholesky(covariance.copy(), UNIT)
    draws = np.empty((size, count))
    draws[order] = lower @ random.standard_normal((lower.shape[1], count))
    return draws


def prior_draws(kernel: Kernel, X: Array, count: int, random: Random, cpu: Cpu) -> Array:
    """Draw the prior without its white noise, and without its covariance matrix.

    Near neighbours tell almost all about a point only if the kernel is rough and the dimensions
    are few. Elsewhere a sparse factor's errors can be far larger than the posterior's spread.
    """
    terms = terms_of(kernel)
    rough = all(isinstance(term.kernel, Matern) and term.width(X) <= 3 for term in terms)
    screened = rough and len({term.columns for term in terms}) == 1
    method = wave_draws if has_waves(kernel) and not screened else _sparse_draws
    return method(kernel, X, count, random, cpu)


@blas_threads(1)
def _sparse_draws(kernel: Kernel, X: Array, count: int, random: Random, cpu: Cpu) -> Array:
    """Draw block by block, given each block's neighbours."""
    rows, places = np.unique(first_copies(X), return_inverse=True)
    X = X[rows]
    blocks = conditionals(kernel, X, cpu.pool, cpu.resources.chunk)
    draws = np.empty((len(X), count))

    def regressions(some: slice) -> list[tuple[Array, Array, Array, Array]]:
        return [_regression(kernel, X, block) for block in blocks[some]]

    for part in cpu.pool_for(kernel).map(regressions, spans(len(blocks), 16)):
        for own, given, weights, root in part:
            draws[own] = weights @ draws[given] + root @ random.standard_normal((len(own), count))
    return np.asarray(draws[places])


def matheron_draws(
    posterior: KernelPosterior, Z: Array, count: int, random: Random, cpu: Cpu
) -> tuple[Array, bool]:
    """Equation (35): the error of kriging a draw of the prior is a draw of the posterior about 0.

    Also tell whether the kriging reached its goal.
    """
    process = posterior.process
    kernel = process.gram.kernel
    X = process.gram.centres
    noise = np.sqrt(process.alpha / process.weights)[:, None]
    prior = prior_draws(kernel, np.vstack([X, Z]), count, random, cpu)
    seen = prior[: len(X)] + noise * random.standard_normal((len(X), count))
    fit = posterior.fit(seen, Settings(), cpu)
    kriged = cpu.evaluate(kernel, Z, X, fit.coefficients, NOISE_SHARE * noise.min())
    kriged += process.trend.basis(Z, process.basis.centre) @ fit.trend
    return prior[len(X) :] - kriged, fit.close


def _regression(kernel: Kernel, X: Array, block: Conditional) -> tuple[Array, Array, Array, Array]:
    """Return a block's rows, its useful neighbours, their weights, and a root of the rest."""
    K = kernel.block(X[block.rows], X[block.rows])
    own = np.s_[block.given :]
    least = REDUNDANT * K.diagonal().max()
    lower, order = _pivoted(K[: block.given, : block.given], least)
    useful = order[: lower.shape[1]]
    lower = lower[: len(useful)]
    white = solve_triangular(lower, K[useful, own], lower=True, check_finite=False)
    weights = solve_triangular(lower.T, white, check_finite=False).T
    left, order = _pivoted(K[own, own] - white.T @ white, least / 1e4)
    root = np.zeros((len(order),) * 2)
    root[order, : left.shape[1]] = left
    return block.rows[own], block.rows[useful], weights, root


def _pivoted(A: Array, least: float) -> tuple[Array, Array]:
    """Return L and p with A[p][:, p] near LLᵀ. It stops at the first pivot under `least`."""
    if not A.diagonal().max(initial=0.0) > least:
        return np.empty((len(A), 0)), np.arange(len(A))
    lower, order, rank, _ = lapack.dpstrf(A, tol=least, lower=True)
    return np.tril(lower[:, :rank]), order - 1
