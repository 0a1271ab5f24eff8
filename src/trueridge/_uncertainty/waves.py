"""Draws of a prior as sums of random waves (Rahimi and Recht, 2007).

A feature is a random function φ of mean 0 with E[φ(x)φ(z)] = k(x, z). Sums and products of
independent features are features of the sums and products of their kernels.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy.special import chdtri, gammainccinv, gammaincinv

from trueridge._arrays import Array, spans
from trueridge._products.cpu import Cpu
from trueridge.kernels import RBF, Linear, Matern, Polynomial, RationalQuadratic
from trueridge.kernels._base import Kernel
from trueridge.kernels._terms import Term, combined, fold, terms_of

Random: TypeAlias = np.random.RandomState | np.random.Generator

Features: TypeAlias = Callable[[Array], Array]
"""Gives a column for each feature, at some rows."""

WAVES = 4096

SHARING = 128
"""So many draws share their waves. New waves for the next let the error average out."""

RAREST = 1e-13
"""Frequencies are sought out down to this share of the prior's variance."""


def has_waves(kernel: Kernel) -> bool:
    terms = terms_of(kernel)
    known = RBF | Matern | RationalQuadratic | Linear | Polynomial
    return bool(terms) and all(isinstance(term.kernel, known) for term in terms)


def wave_draws(kernel: Kernel, X: Array, count: int, random: Random, cpu: Cpu) -> Array:
    """Draw the prior without its white noise."""
    sizes = [some.stop - some.start for some in spans(count, SHARING)]
    return np.hstack([_sharing_waves(kernel, X, size, random, cpu) for size in sizes])


def _sharing_waves(kernel: Kernel, X: Array, count: int, random: Random, cpu: Cpu) -> Array:
    of_terms = [_features(term, X, random) for term in terms_of(kernel)]
    of_numbers: list[Array] = []

    def note(number: float) -> float:
        of_numbers.append(np.sqrt(number) * random.choice([-1.0, 1.0], WAVES))
        return number

    fold(kernel, lambda _: 1.0, note)
    amounts = random.standard_normal((WAVES, count)) / np.sqrt(WAVES)
    draws = np.empty((len(X), count))

    def fill(rows: slice) -> None:
        numbers = iter(of_numbers)
        features = combined(kernel, (each(X[rows]) for each in of_terms), lambda _: next(numbers))
        draws[rows] = features @ amounts

    cpu.pool.run(fill, spans(len(X), min(cpu.resources.chunk // WAVES + 1, 64)))
    return draws


def _features(term: Term, X: Array, random: Random) -> Features:
    kernel: Any = term.kernel
    width = term.width(X)
    roots = np.sqrt(np.broadcast_to(kernel.weights(width), width))[:, None]
    if isinstance(kernel, Linear | Polynomial):
        degree = int(getattr(kernel, "degree", 1))
        slopes = roots * random.standard_normal((degree, width, WAVES))
        offsets = np.sqrt(getattr(kernel, "coef0", 0)) * random.standard_normal((degree, 1, WAVES))
        signs = random.choice([-1.0, 1.0], WAVES)
        return lambda Z: signs * np.prod(term.rows(Z) @ slopes + offsets, axis=0)

    # Each of these kernels is a mixture of Gaussian ones, whose frequencies are normal.
    tails, weights = _tails(random)
    squares = chdtri(width, tails)
    if isinstance(kernel, RBF):
        squares *= 2
    else:
        tails, more = _tails(random)
        weights *= more
        if isinstance(kernel, Matern):
            squares *= kernel.nu / gammaincinv(kernel.nu, tails)
        else:
            squares *= 2 * gammainccinv(kernel.shape, tails) / kernel.shape
    directions = random.standard_normal((width, WAVES))
    frequencies = roots * directions * np.sqrt(squares / np.sum(directions**2, axis=0))
    phases = random.uniform(0, 2 * np.pi, WAVES)
    origin = term.rows(X[:1])
    sizes = np.sqrt(2 * weights)
    return lambda Z: sizes * np.cos((term.rows(Z) - origin) @ frequencies + phases)


def _tails(random: Random) -> tuple[Array, Array]:
    """Return tail probabilities, with the weights under which they are uniform.

    The data explain the common frequencies, so the posterior's variance comes from rare ones. Half
    of the probabilities are therefore spread evenly over the orders of magnitude.
    """
    half = WAVES // 2
    even, exponents = (np.arange(half) + random.uniform(1e-9, 1, (2, half))) / half
    tails = random.permutation(np.append(even, RAREST**exponents))
    return tails, 2 / (1 + (tails >= RAREST) / (tails * -np.log(RAREST)))
