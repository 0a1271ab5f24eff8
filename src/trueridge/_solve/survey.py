"""Estimates from samples, for the choice of a preconditioner. The rows are in spatial order."""

import numpy as np

from trueridge._arrays import Array
from trueridge._products.order import distance_coordinates
from trueridge.kernels._gram import Gram

SAMPLED_ROWS = 384


def dimensions(gram: Gram) -> int:
    """Estimate the number of directions in which the kernel's distances vary."""
    rows = gram.centres[_spaced(0, gram.size)]
    return int(np.linalg.matrix_rank(distance_coordinates(gram.kernel, rows)))


def row_sum(gram: Gram, weights: Array) -> float:
    """Estimate the mean sum of a row of √w K √w, which is near its largest eigenvalue."""
    A = _miniature(gram, weights, 0, gram.size)
    return float((A.sum() - A.trace() * (1 - len(A) / gram.size)) / len(A))


def rank(gram: Gram, weights: Array, alpha: float, most: int) -> int:
    """Estimate how many eigenvalues of √w K √w exceed alpha. Past `most`, say all of them.

    The rows are cut into ever more runs, until a sample can resolve the middle one.
    """
    n = gram.size
    runs = 1
    while n >= runs * SAMPLED_ROWS:
        start = runs // 2 * (n // runs)
        values = np.linalg.eigvalsh(_miniature(gram, weights, start, start + n // runs))
        count = int(np.count_nonzero(values > alpha))
        if count < 2 * SAMPLED_ROWS / 3:
            return runs * count
        if runs * count > most:
            break
        runs *= 4
    return n


def _spaced(start: int, stop: int) -> Array:
    return np.linspace(start, stop - 1, SAMPLED_ROWS, dtype=np.intp)


def _miniature(gram: Gram, weights: Array, start: int, stop: int) -> Array:
    """Return √w K √w on a sample that carries the weight of a run, and so has its top spectrum."""
    rows = _spaced(start, stop)
    scale = np.sqrt(weights[rows] * (stop - start) / len(rows))
    return np.asarray(gram.block(rows, rows) * np.outer(scale, scale))


def least_eigenvalue(gram: Gram, weights: Array) -> float:
    """Guess at the least eigenvalue of √w K √w, from a few runs of neighbouring rows.

    Closer pairs lie elsewhere, so the guess is well under what the runs show.
    """
    found = []
    for start in np.linspace(0, max(gram.size - 128, 0), 8, dtype=int):
        run = np.s_[start : start + 128]
        scale = np.sqrt(weights[run])
        found.append(np.linalg.eigvalsh(gram.block(run, run) * np.outer(scale, scale))[0])
    return max(float(min(found)), 0.0) / 32
