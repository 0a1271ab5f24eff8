"""The moments of a Nyström basis, by the cheaper of two routes where its rounding allows."""

import numpy as np
from scipy.linalg import lapack

from trueridge._approximate.nystrom import LARGE_WORK, Basis
from trueridge._products.cpu import Cpu
from trueridge._proof.problem import Problem
from trueridge._proof.training_bounds import mixed_trace_allowance, mixing_error
from trueridge._solve.settings import Observer
from trueridge._solve.streamed import Moments, needs_spectrum

_SAMPLE = 128
_HARMLESS = 1e-4
"""An error in the Gram matrix may reach this fraction of alpha."""


def basis_moments(
    basis: Basis, problem: Problem, cpu: Cpu, observer: Observer
) -> tuple[Moments, float]:
    """Return the moments, and an allowance for the rounding that a shortcut adds to their trace.

    Mixing the sums once, in place of every row, halves the work. But it magnifies the sums'
    rounding by the square of the mixing, so it serves only well separated centres.
    """
    K = basis.unmixed
    lower = basis.lower
    spectral = needs_spectrum(problem.alpha)
    if K is not None and lower is not None and K.height * K.width**2 > LARGE_WORK:
        sample = K.rows(slice(0, K.height, K.height // _SAMPLE + 1))
        diagonal = problem.weights.sum() * np.mean(sample**2, axis=0)
        error = mixing_error(diagonal, basis.mixing)
        if error < _HARMLESS * problem.alpha.min():
            raw = Moments.of(K, problem, cpu, observer, spectral=spectral)
            gram = lapack.dsygst(raw.gram.T, lower.T, overwrite_a=True)[0].T
            for i in range(len(gram)):
                gram[i, i:] = gram[i:, i]
            mixed = Moments(gram, basis.mixing.T @ raw.cross, raw.mean @ basis.mixing, raw.level)
            return mixed, mixed_trace_allowance(error, K.width)
    return Moments.of(basis.design, problem, cpu, observer, spectral=spectral), 0.0
