"""The certified model of one kernel on all the training rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from trueridge._arrays import Array, Rows
from trueridge._models import gradients
from trueridge._models.base import KernelModel
from trueridge._models.rows import TrainingRows
from trueridge._products.devices import Machine
from trueridge._products.interfaces import UnavailableError
from trueridge._proof.certificate import Certificate
from trueridge._proof.models import DualModel, PrimalModel
from trueridge._proof.problem import Problem
from trueridge._proof.rounding import Bounds
from trueridge._proof.variance import Process
from trueridge._solve.fit import fit
from trueridge._solve.settings import Settings
from trueridge._solve.solver import Solution
from trueridge._tuning.results import Tuning
from trueridge._uncertainty.calibration import Calibration, OutdatedIntervals
from trueridge._uncertainty.deviations import FACTORISED_ROWS, KernelPosterior, Posterior
from trueridge._uncertainty.intervals import Intervals
from trueridge._uncertainty.linear import LinearPosterior
from trueridge._warnings import warn
from trueridge.kernels._base import Kernel
from trueridge.kernels._gradients import linear_weights


@dataclass(eq=False)
class _Reused:
    """Work that later calls reuse. It changes no result, and a pickle leaves it out."""

    posteriors: dict[float, Posterior] = field(default_factory=dict)
    energy: Bounds | None = None
    intervals: Intervals | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Reused, ()


@dataclass(frozen=True, eq=False)
class ExactModel(KernelModel):
    """A solution, the problem that it solves, and what was learnt of its errors."""

    rows: TrainingRows
    problem: Problem
    solution: Solution
    flat: bool
    classes: Array | None = None
    tuning: Tuning | None = None
    intervals: Intervals | OutdatedIntervals | None = None
    history: tuple[float, ...] = ()
    """The bound over the tolerance at each iteration. A file does not keep it."""
    linear_posteriors: dict[float, Posterior] = field(default_factory=dict)
    """By alpha, if the rows from which they come are not the model's own."""
    _reused: _Reused = field(default_factory=_Reused, init=False, repr=False)

    @staticmethod
    def of(
        X: Rows, problem: Problem, solution: Solution, flat: bool, machine: Machine
    ) -> "ExactModel":
        """Keep what the model needs of the caller's rows."""
        rows = TrainingRows.of(X, machine.resources)
        posteriors: dict[float, Posterior] = {}
        if rows.borrowed and isinstance(solution.model, PrimalModel):
            for alpha in map(float, np.unique(problem.alpha[problem.alpha > 0])):
                posteriors[alpha] = LinearPosterior.of(X, problem, alpha, machine.resources.chunk)
        return ExactModel(rows, problem, solution, flat, linear_posteriors=posteriors)

    @property
    def predictor(self) -> DualModel | PrimalModel:
        return self.solution.model

    @property
    def kernel(self) -> Kernel:
        return self.predictor.kernel

    @property
    def certificate(self) -> Certificate:  # type: ignore[override]
        return self.solution.certificate

    @property
    def targets(self) -> int:
        return len(self.problem.alpha)

    def outputs(self, Z: Rows, machine: Machine) -> Array:
        try:
            with machine.device() as device:
                return self.predictor.predict(Z, device)
        except UnavailableError as error:
            cause = str(error)
        warn(
            f"Predicting on the CPU, within the same bound, because backend={machine.backend!r} "
            f'is not available here. set_params(backend="cpu") stops this warning. {cause}'
        )
        with machine.cpu() as cpu:
            return self.predictor.predict(Z, cpu)

    def output_bounds(self, Z: Rows, machine: Machine) -> Array:
        with machine.cpu() as cpu:
            return self.predictor.error_bound(Z, cpu)

    def output_rounding(self, Z: Rows, machine: Machine) -> Array:
        with machine.cpu() as cpu:
            return self.predictor.rounding_bound(Z, cpu)

    def output_gradients(self, Z: Rows, machine: Machine) -> Array:
        predictor = self.predictor
        with machine.cpu() as cpu:
            if isinstance(predictor, PrimalModel):
                return gradients.constant(predictor.coefficients, Z, cpu)
            found = gradients.of_sum(self.kernel, predictor.centres, predictor.coefficients, Z, cpu)
        if covariates := predictor.covariates:
            found[:, list(covariates.trend.columns)] += covariates.coefficients
        return found

    def linear_weights(self) -> Array | None:
        """Return a linear model's weights, of shape (features, targets), and None for any other."""
        predictor = self.predictor
        if isinstance(predictor, PrimalModel):
            return predictor.coefficients.copy()
        return linear_weights(self.kernel, predictor.centres, predictor.coefficients)

    def calibration(
        self, groups: Array | None, most_inverted: int, settings: Settings
    ) -> Calibration:
        """Return the means to learn the size of this model's errors."""
        X = self.rows.unchanged()
        return Calibration(self.kernel, X, self.problem, groups, most_inverted, settings)

    @property
    def has_intervals(self) -> bool:
        return self.intervals is not None

    def current_intervals(self, machine: Machine) -> Intervals | None:
        """Return the intervals. Those of an older file are first calibrated again."""
        if not isinstance(old := self.intervals, OutdatedIntervals):
            return old
        if self._reused.intervals is None:
            calibration = self.calibration(None, old.most_inverted, Settings(seed=old.seed))
            with machine.cpu() as cpu:
                self._reused.intervals = calibration.mended(old, cpu)
        return self._reused.intervals

    def half_widths(self, Z: Rows, outputs: Array, coverage: float, machine: Machine) -> Array:
        if (intervals := self.current_intervals(machine)) is None:
            raise ValueError("This model holds no calibration for predict_interval. Fit it again.")
        return intervals.half_widths(self.kernel, Z, outputs, coverage, machine.resources.chunk)

    def energy(self, machine: Machine) -> Bounds:
        """Bound √(yᵀa). For an older file, the checker first judges the coefficients again."""
        if self.solution.energy is not None:
            return self.solution.energy
        if self._reused.energy is None:
            settings = Settings(start=self.solution.dual_coefficients)
            with machine.cpu() as cpu:
                again = fit(self.kernel, self.rows.unchanged(), self.problem, settings, cpu)
            self._reused.energy = again.energy
        assert self._reused.energy is not None
        return self._reused.energy

    def posterior(self, alpha: float, machine: Machine) -> Posterior:
        """Return the Gaussian process of one alpha. Only the last is kept, as it may be large."""
        posterior = self.linear_posteriors.get(alpha) or self._reused.posteriors.get(alpha)
        if posterior is None:
            posterior = self._new_posterior(alpha, machine)
            self._reused.posteriors = {alpha: posterior}
        return posterior

    def _new_posterior(self, alpha: float, machine: Machine) -> Posterior:
        predictor = self.predictor
        problem = self.problem
        if isinstance(predictor, PrimalModel):
            X = self.rows.unchanged()
            return LinearPosterior.of(X, problem, alpha, machine.resources.chunk)
        weights = problem.weights[problem.weights > 0]
        process = Process.of(predictor, problem, alpha)
        most = process.gram.size if self.solution.method == "direct" else FACTORISED_ROWS
        return KernelPosterior(process, alpha / weights.mean(), most)

    def with_intervals(
        self, calibration: Calibration, learnt_columns: int, machine: Machine
    ) -> "ExactModel":
        with machine.device() as device:
            return replace(self, intervals=calibration.intervals(learnt_columns, device))
