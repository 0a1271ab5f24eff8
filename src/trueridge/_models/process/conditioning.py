"""Solves for a Gaussian process's mean, and has it certified like any other ridge model."""

from dataclasses import replace

import numpy as np

from trueridge._learn.likelihood.dense import DenseLikelihood
from trueridge._learn.likelihood.family import fixed_family
from trueridge._learn.likelihood.search import is_exact
from trueridge._models.process.data import ProcessData
from trueridge._models.process.prior import Covariance
from trueridge._products.cpu import Cpu
from trueridge._products.interfaces import Device
from trueridge._proof.problem import Problem
from trueridge._solve.fit import fit
from trueridge._solve.settings import Settings
from trueridge._solve.solver import Solution

LAST_RESORT_ROWS = 20_000
"""Up to so many rows, a dense solve takes over if the iterative one cannot be certified."""


def solved(
    covariance: Covariance, data: ProcessData, problem: Problem, settings: Settings, device: Device
) -> tuple[Solution, float | None]:
    """Return the solution, and the exact log likelihood if that came with it.

    A dense solve uses the likelihood's own factor. Learning on data without noise often ends where
    the covariance is only just definite, and any other rounding of it might not be.
    """
    rows = len(data.y)
    resources = device.resources
    family = fixed_family(covariance.own)
    exact = is_exact(family, rows, resources)
    dense_bytes = 8.0 * rows * (rows + 1024 + 20 * len(problem.alpha))
    if not exact and problem.alpha[0] > 0:
        solution = fit(covariance.signal, data.X, problem, settings, device)
        affordable = rows <= LAST_RESORT_ROWS and resources.fits(dense_bytes)
        if solution.certificate.status == "certified" or not affordable:
            return solution, None
    elif not exact:
        advice = ". With a positive alpha or a white term, the iterative solver needs far less"
        resources.require(dense_bytes, f"A dense solve on {rows:,} rows", advice)
    cpu = Cpu(resources, device.pool)
    likelihood = DenseLikelihood(family, data.observations(covariance.columns), cpu)
    if (factor := likelihood.factor(covariance.own)) is None:
        raise np.linalg.LinAlgError(
            "The covariance of the training rows is singular to rounding, or indefinite. Raise "
            "alpha, add a white term to the kernel, or drop repeated rows."
        )
    given = replace(settings, inverse=factor.solve)
    solution = fit(covariance.signal, data.X, problem, given, device)
    return solution, likelihood.value(factor) if exact else None
