"""Learns the user's kernel as the estimator's parameters ask, and gives it back in their terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from trueridge._arrays import Array, whole_number
from trueridge._estimators.process import compatible
from trueridge._estimators.process.arguments import random_of
from trueridge._learn.likelihood.family import FARTHEST, LinkedFamily, Space, family_of
from trueridge._learn.likelihood.observations import Observations
from trueridge._learn.likelihood.search import is_exact, maximise, maximise_with
from trueridge._learn.likelihood.start import with_first_gammas
from trueridge._products.devices import Machine
from trueridge._warnings import warn
from trueridge.kernels._base import Kernel

LEAST_NOISE = 1e-6
"""Where no dense solve is at hand, a `White` is not learnt below this share of y's variance. Less
would change no prediction that matters, and its proof would need every pair of rows."""

RESTART_REACH = 3.0
"""A restart of one of our kernels moves each entry of theta by up to so many of its units."""


@dataclass(frozen=True)
class LearntKernel:
    """What became of the user's kernel."""

    theirs: Any
    """Of the kind that the user gave."""
    ours: Kernel
    likelihood: float | None = None
    """The highest, if there was a search."""


def learn(
    estimator: Any, kernel: Any, data: Observations, objects: Array | None, machine: Machine
) -> LearntKernel:
    optimizer = estimator.optimizer
    if not (optimizer is None or callable(optimizer) or optimizer == "fmin_l_bfgs_b"):
        raise ValueError(
            f'optimizer must be "fmin_l_bfgs_b", a callable or None; got {optimizer!r}.'
        )
    restarts = whole_number(estimator.n_restarts_optimizer, "n_restarts_optimizer", least=0)
    if native := isinstance(kernel, Kernel):
        kernel.check(data.X)
        kernel = kernel if optimizer is None else with_first_gammas(kernel, data.X)
    kernel = clone(kernel)
    family = family_of(kernel, data.X.shape[1], objects)
    if native and not is_exact(family, len(data.y), machine.resources):
        family = LinkedFamily.of(kernel, LEAST_NOISE * float(data.y.var(axis=0).min()))
    space = family.space
    family.first.check(data.X)
    if optimizer is None or not len(space.start):
        return LearntKernel(kernel, family.first)

    starts = [space.start, *_restarts(space, restarts, estimator.random_state, native=native)]
    with machine.cpu() as cpu:
        if callable(optimizer):
            summit = maximise_with(optimizer, family, data, starts, cpu)
        else:
            summit = maximise(family, data, starts, cpu, bounded=not native)
    if summit.value == -np.inf and not is_exact(family, len(data.y), machine.resources):
        raise np.linalg.LinAlgError(
            "The likelihood cannot be maximised, because the covariance of the training rows is "
            "singular to rounding at the start. Raise alpha, or add a white term to the kernel."
        )
    if not summit.converged:
        warn(
            "The likelihood was still rising when the search ended. Fit again from kernel_.",
            ConvergenceWarning,
        )
    ours = family.kernel(summit.theta)
    if native:
        if np.any(np.abs(summit.theta - space.start) / space.units > np.log(FARTHEST) - 1):
            warn(
                f"Learning has changed a parameter by a factor of about {FARTHEST:g}, and would go "
                "on. y may be constant. If it is only in extreme units, set normalize_y=True.",
                ConvergenceWarning,
            )
        return LearntKernel(ours, ours, summit.value)
    theirs = kernel.clone_with_theta(summit.theta)
    if np.isclose(space.bounds, summit.theta[:, None]).any():
        compatible.warn_of_bounds(theirs, data.X if objects is None else objects)
    return LearntKernel(theirs, ours, summit.value)


def _restarts(space: Space, count: int, random_state: Any, *, native: bool) -> list[Array]:
    if not count:
        return []
    lowest, highest = space.bounds.T
    if native:
        lowest = np.maximum(lowest, space.start - RESTART_REACH * space.units)
        highest = np.minimum(highest, space.start + RESTART_REACH * space.units)
    if not np.isfinite(space.bounds).all():
        raise compatible.unbounded_restarts()
    random = random_of(random_state)
    return [random.uniform(lowest, highest) for _ in range(count)]
