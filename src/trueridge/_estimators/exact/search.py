"""The search of the two estimators that tune themselves."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trueridge._arrays import Array
from trueridge._estimators.arguments.data import Training, group_codes
from trueridge._estimators.arguments.parameters import alphas_of, flag, make_kernel, settings_of
from trueridge._estimators.exact.resume import writable
from trueridge._estimators.exact.splits import staged
from trueridge._estimators.progress import watching
from trueridge._learn.objective import Targets
from trueridge._learn.scales import can_learn, learn_scales
from trueridge._products.cpu import Cpu
from trueridge._proof.trend import Trend
from trueridge._solve.plan import densified
from trueridge._tuning import results
from trueridge._tuning.curves import Preference
from trueridge._tuning.grids import Gammas, free_terms
from trueridge._tuning.results import Tuning
from trueridge._tuning.search import Search
from trueridge._tuning.task import Task
from trueridge.kernels._base import Definiteness, Kernel
from trueridge.kernels._terms import terms_of

SCALINGS = ("auto", "standard", "learned", "none")


@dataclass(frozen=True)
class Choice:
    """What a search found."""

    data: Training
    """With the chosen kernel. Any white noise is now part of the chosen alpha."""
    tuning: Tuning
    warnings: list[str]
    """For the user, once the final fit has succeeded."""


def untuned_kernel(estimator: Any) -> Kernel:
    """Build the estimator's kernel, and check that its other parameters suit that."""
    e = estimator
    kernel = make_kernel(e.kernel, None, e.degree, e.coef0, e.kernel_params)
    if not (isinstance(e.scaling, str) and e.scaling in SCALINGS):
        raise ValueError(
            f'scaling must be "auto", "standard", "learned" or "none"; got {e.scaling!r}.'
        )
    if e.scaling == "learned" and e.gammas is not None:
        raise ValueError('scaling="learned" finds gamma itself, so leave gammas=None.')
    free = free_terms(kernel)
    if not free and (e.gammas is not None or e.scaling == "standard"):
        asked = "gammas" if e.gammas is not None else 'scaling="standard"'
        raise ValueError(
            f"{asked} needs a kernel with a gamma that is left to tune, and {e.kernel!r} has none."
        )
    if e.scaling == "standard" and all(terms_of(kernel)[term].chart for term in free):
        raise ValueError('scaling="standard" does not apply to angles. Use "auto" or "none".')
    return kernel


def search(
    estimator: Any,
    data: Training,
    groups: Any,
    *,
    labels: Array | None = None,
    per_target: bool = False,
) -> Choice:
    """Search for alpha, gamma and the columns' scaling. `labels` stratify the folds."""
    alphas = _grid(estimator.alphas, "alphas")
    gammas = _grid(estimator.gammas, "gammas")
    if np.count_nonzero(data.weights) < 2:
        raise ValueError("Tuning needs at least 2 rows of positive weight; got 1 sample.")
    if estimator.checkpoint is not None:
        writable(estimator.checkpoint)  # now, and not after the search
    intercept = flag(estimator.fit_intercept, "fit_intercept")
    preference = Preference(data.problem(0, intercept).spread() ** 2, per_target)
    with watching(estimator.verbose) as show, estimator._machine.device() as device:
        settings = settings_of(estimator, show)
        X = densified(data.kernel, data.X, device.resources.memory)
        given = Task(
            X, data.y, data.weights, Trend(intercept), preference, settings, device, data.noise
        )
        task, stage = staged(estimator.cv, given, data.kernel, groups, labels)
        record = Search(task, alphas, stage)
        if estimator.scaling == "learned":
            winner = record.run([_learnt(given, data, groups)])
        else:
            winner = record.tune(data.kernel, gammas, estimator.scaling)

    warnings = [] if alphas is None else results.alpha_edges(winner, preference)
    if gammas is not None:
        warnings += results.gamma_edges(winner, record.peers(winner.gammas, stage))
    estimated = isinstance(estimator.cv, str) and estimator.cv not in ("auto", stage.criterion)
    if estimated:
        warnings.append(
            f'cv="{estimator.cv}" needs a decomposition, which is too slow for {len(data.y):,} '
            'rows, so it was estimated on held-out rows. Use cv="auto", or else '
            'solver="direct" with enough max_memory.'
        )
    tuning = Tuning.of(task, record.candidates, winner, per_target and not data.flat, estimated)
    return Choice(replace(data, kernel=winner.kernel, noise=0.0), tuning, warnings)


def _grid(values: object, name: str) -> Array | None:
    return None if values is None else np.unique(alphas_of(values, name))


def _learnt(task: Task, data: Training, groups: Any) -> Gammas:
    """Learn the kernel, and return it as a grid of one, for which the search then scores alphas."""
    kernel = data.kernel
    if kernel.definiteness is not Definiteness.PROVEN or not can_learn(kernel):
        raise ValueError(
            'scaling="learned" needs a definite kernel from trueridge.kernels with a gamma or a '
            f"sum in it, such as RBF() or Linear().on([0]) + Linear().on([1]); got {kernel!r}."
        )
    targets = Targets(task.y, task.weights, group_codes(groups, len(task.y)), task.trend)
    cpu = Cpu(task.device.resources, task.device.pool)
    learnt = learn_scales(kernel, data.limits, task.X, targets, task.settings, cpu)
    return Gammas(learnt, "learned", np.array([np.nan]))
