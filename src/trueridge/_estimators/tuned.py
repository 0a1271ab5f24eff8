"""What the estimators that tune themselves have in common."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from trueridge._arrays import Array
from trueridge._estimators.exact import ExactEstimator
from trueridge._estimators.foreign import in_memory
from trueridge._estimators.inputs import Training, group_codes
from trueridge._estimators.parameters import alphas_of, flag, make_kernel, settings_of
from trueridge._estimators.progress import watching
from trueridge._estimators.resume import writable
from trueridge._estimators.splits import staged
from trueridge._learn.objective import Targets
from trueridge._learn.scales import can_learn, learn_scales
from trueridge._products.cpu import Cpu
from trueridge._products.devices import open_device
from trueridge._solve.plan import densified
from trueridge._tuning import results
from trueridge._tuning.curves import Preference
from trueridge._tuning.grids import Gammas, gamma_grids, has_free_gamma, innermost
from trueridge._tuning.search import Search
from trueridge._tuning.task import Task
from trueridge.kernels._base import Definiteness, Kernel

SCALINGS = ("auto", "standard", "learned", "none")


class TunedEstimator(ExactEstimator):
    """Searches for alpha, gamma and the columns' scaling, then fits and certifies."""

    alphas: ArrayLike | None
    gammas: ArrayLike | None
    degree: float
    coef0: float
    kernel_params: dict[str, Any] | None
    cv: Any
    scaling: str

    @property
    def kernel_(self) -> Kernel:
        """The kernel of the final fit, which `KernelRidge` takes as it is."""
        check_is_fitted(self)
        return self._model.kernel

    def _untuned_kernel(self) -> Kernel:
        kernel = make_kernel(self.kernel, None, self.degree, self.coef0, self.kernel_params)
        if not (isinstance(self.scaling, str) and self.scaling in SCALINGS):
            raise ValueError(
                f'scaling must be "auto", "standard", "learned" or "none"; got {self.scaling!r}.'
            )
        if self.scaling == "learned" and self.gammas is not None:
            raise ValueError('scaling="learned" finds gamma itself, so leave gammas=None.')
        if not has_free_gamma(kernel) and (self.gammas is not None or self.scaling == "standard"):
            asked = "gammas" if self.gammas is not None else 'scaling="standard"'
            raise ValueError(
                f"{asked} needs a kernel with a gamma that is left to tune, and {self.kernel!r} "
                "has none."
            )
        return kernel

    def _fit_tuned(
        self,
        data: Training,
        groups: ArrayLike | None,
        *,
        labels: Array | None = None,
        per_target: bool = False,
    ) -> list[str]:
        """Fit, and return what the user should be warned of. `labels` stratify the folds."""
        kernel = data.kernel
        alphas = None if self.alphas is None else np.unique(alphas_of(self.alphas, "alphas"))
        gammas = None if self.gammas is None else np.unique(alphas_of(self.gammas, "gammas"))
        if np.count_nonzero(data.weights) < 2:
            raise ValueError("Tuning needs at least 2 rows of positive weight; got 1 sample.")
        if self.checkpoint is not None:
            writable(self.checkpoint)  # now, and not after the search
        intercept = flag(self.fit_intercept, "fit_intercept")
        preference = Preference(data.problem(0, intercept).spread() ** 2, per_target)
        with watching(self.verbose) as show, open_device(self.backend, self._resources) as device:
            settings = settings_of(self, show)
            X = densified(kernel, data.X, device.resources.memory)
            task = Task(X, data.y, data.weights, intercept, preference, settings, device)
            (groups,) = in_memory(groups=groups)
            merged, stage = staged(self.cv, task, kernel, groups, labels)
            if self.scaling == "learned":
                grids = [_learnt(task, kernel, groups)]
            else:
                grids = gamma_grids(merged, kernel, gammas, self.scaling)
            search = Search(task := merged, alphas, stage)
            winner = search.run(grids)

        stands_in = isinstance(self.cv, str) and self.cv not in ("auto", stage.criterion)
        gamma = getattr(innermost(winner.kernel), "gamma", None)
        self.alpha_ = winner.alpha if per_target and not data.flat else float(winner.alpha[0])
        self.gamma_ = np.array(gamma) if isinstance(gamma, tuple) else gamma
        self.scaling_ = winner.gammas.scaling
        self.cv_ = stage.criterion
        self.cv_results_ = results.table(task, search.trials, winner, stands_in=stands_in)
        mse = winner.mse + task.unexplained(stage)
        self.cv_mse_ = float(mse[0]) if data.flat else mse

        messages = [] if alphas is None else results.alpha_edges(winner, preference)
        if gammas is not None:
            messages += results.gamma_edges(winner, search.peers(winner.gammas, stage))
        if stands_in:
            messages.append(
                f'cv="{self.cv}" needs a decomposition, which is too slow for {len(data.y):,} '
                'rows, so it was estimated on held-out rows. Use cv="auto", or else '
                'solver="direct" with enough max_memory.'
            )
        self._fit_exact(replace(data, kernel=winner.kernel), self.alpha_)
        return messages

    @staticmethod
    def _warn_of(messages: list[str]) -> None:
        for message in messages:
            warnings.warn(message, UserWarning, stacklevel=3)


def _learnt(task: Task, kernel: Kernel, groups: Any) -> Gammas:
    """Learn the kernel, and return it as a grid of one, for which the search then scores alphas."""
    if kernel.definiteness is not Definiteness.PROVEN or not can_learn(kernel):
        raise ValueError(
            'scaling="learned" needs a definite kernel from trueridge.kernels with a gamma or a '
            f"sum in it, such as RBF() or Linear().on([0]) + Linear().on([1]); got {kernel!r}."
        )
    targets = Targets(task.y, task.weights, group_codes(groups, len(task.y)), task.intercept)
    cpu = Cpu(task.device.resources, task.device.pool)
    learnt = learn_scales(kernel, task.X, targets, task.settings, cpu)
    return Gammas(learnt, "learned", np.array([np.nan]))
