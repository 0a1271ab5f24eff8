"""A Gaussian process that has seen some data: an exact model, and all that surrounds its mean."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from trueridge._arrays import Array, Rows, spans
from trueridge._learn.likelihood.dense import DenseLikelihood
from trueridge._learn.likelihood.family import family_of, fixed_family
from trueridge._learn.likelihood.observations import Evaluation
from trueridge._learn.likelihood.search import is_exact, likelihood_near
from trueridge._models.base import KernelModel
from trueridge._models.deviations import GaussianView
from trueridge._models.exact import ExactModel
from trueridge._models.process.conditioning import solved
from trueridge._models.process.data import ProcessData
from trueridge._models.process.prior import ApproximationWarning, Covariance, Distribution
from trueridge._models.rows import TrainingRows
from trueridge._products.devices import Machine
from trueridge._proof.amplitude import with_noise
from trueridge._proof.average import AverageChecker
from trueridge._proof.certificate import Certificate
from trueridge._proof.models import DualModel, raised
from trueridge._proof.variance import VarianceChecker
from trueridge._solve.plan import GROUP
from trueridge._solve.settings import Settings
from trueridge._solve.solver import Solution
from trueridge._system.blas import cholesky
from trueridge._system.resources import Resources
from trueridge._uncertainty.deviations import KernelPosterior
from trueridge._uncertainty.draws import matheron_draws
from trueridge._uncertainty.joint import trend_covariance
from trueridge._uncertainty.waves import Random
from trueridge._warnings import warn
from trueridge.kernels._base import Kernel
from trueridge.kernels._foreign import ForeignKernel


@dataclass(frozen=True, eq=False)
class ProcessModel(KernelModel, Distribution):
    """The exact model's predictor includes the data's level, and its problem does not."""

    exact: ExactModel
    covariance: Covariance
    data: ProcessData
    learnt: Any
    """The kernel in the user's own terms, which may be scikit-learn's."""
    sparse: bool
    """Whether the likelihood is that of a sparse factor."""
    likelihood: float | None
    """Its logarithm, unless it is sparse and no search has needed it."""

    @staticmethod
    def of(
        covariance: Covariance,
        data: ProcessData,
        learnt: Any,
        vector: bool,
        settings: Settings,
        machine: Machine,
    ) -> "ProcessModel":
        """Condition on the data. `vector` tells whether y came as one."""
        covariance.whole.check(data.X)
        problem = data.problem(covariance)
        with machine.device() as device:
            solution, likelihood = solved(covariance, data, problem, settings, device)
        if data.level.any():
            predictor, certificate = raised(_dual(solution), solution.certificate, data.level)
            solution = replace(
                solution, model=predictor, intercept=predictor.intercept, certificate=certificate
            )
        exact = ExactModel(TrainingRows(data.X), problem, solution, vector)
        return ProcessModel(exact, covariance, data, learnt, likelihood is None, likelihood)

    @property
    def flat(self) -> bool:  # type: ignore[override]
        """As in scikit-learn, one column of y counts as a vector."""
        return self.targets == 1

    @property
    def scale(self) -> Array:  # type: ignore[override]
        return self.data.scale

    @property
    def targets(self) -> int:
        return self.exact.targets

    @property
    def kernel(self) -> Kernel:
        return self.exact.kernel

    @property
    def certificate(self) -> Certificate:  # type: ignore[override]
        return self.exact.certificate

    def outputs(self, Z: Rows, machine: Machine) -> Array:
        return self.exact.outputs(Z, machine)

    def output_bounds(self, Z: Rows, machine: Machine) -> Array:
        return self.exact.output_bounds(Z, machine)

    def output_gradients(self, Z: Rows, machine: Machine) -> Array:
        return self.exact.output_gradients(Z, machine)

    def knowing(self, objects: Array) -> tuple["ProcessModel", Array]:
        """For a kernel on objects, return the same model with more of them, and their rows."""
        own = self.covariance.own
        assert isinstance(own, ForeignKernel)
        assert own.objects is not None
        kernel = replace(own, objects=np.concatenate([own.objects, objects]))
        solution = self.exact.solution
        solution = replace(solution, model=replace(_dual(solution), kernel=kernel))
        exact = replace(self.exact, solution=solution)
        rows = len(own.objects) + np.arange(len(objects), dtype=np.float64)[:, None]
        return replace(self, exact=exact, covariance=Covariance(kernel)), rows

    def _view(self, machine: Machine) -> GaussianView:
        return GaussianView(self.exact, 1.0, Settings(), machine, definite=True)

    def _posterior(self, machine: Machine) -> KernelPosterior:
        posterior = self.exact.posterior(float(self.exact.problem.alpha[0]), machine)
        assert isinstance(posterior, KernelPosterior)
        return posterior

    def _signal_deviations(self, Z: Array, machine: Machine) -> Array:
        return self._view(machine).deviations(Z).reshape(len(Z), -1)[:, 0]

    def _covariance_bytes(self, points: int) -> float:
        return super()._covariance_bytes(points) + 8.0 * 6 * points * len(self.data.y)

    def _signal_covariance(self, Z: Array, machine: Machine) -> Array:
        posterior = self._posterior(machine)
        with machine.cpu() as cpu:
            predictors = posterior.predictors(
                VarianceChecker(posterior.process, Z), Settings(), cpu
            )
            _warn_unless(predictors.close)
            return predictors.covariance(cpu)

    def _suits_covariance(self, points: int, draws: int, resources: Resources) -> bool:
        """Without a factor, a covariance takes a solve for each point, and a draw takes one."""
        quick = self.exact.solution.method == "direct" or points <= max(draws, GROUP)
        return quick and super()._suits_covariance(points, draws, resources)

    def _approximate_signal(self, Z: Array, count: int, random: Random, machine: Machine) -> Array:
        posterior = self._posterior(machine)
        draws = np.empty((len(Z), count))
        together = machine.resources.memory // (256 * (len(self.data.y) + len(Z))) + 1
        with machine.cpu() as cpu:
            for some in spans(count, together):
                size = some.stop - some.start
                draws[:, some], close = matheron_draws(posterior, Z, size, random, cpu)
                _warn_unless(close)
        return draws

    def average(self, Z: Array, shares: Array, machine: Machine) -> tuple[Array, Array]:
        """Return the mean of Σ shares·f(Z) and its deviation, for each target."""
        posterior = self._posterior(machine)
        with machine.cpu() as cpu:
            checker = AverageChecker(posterior.process, Z, shares, cpu)
            _warn_unless(posterior.predictors(checker, Settings(), cpu).close)
        noise = shares**2 @ self.covariance.whole.white_noise(Z)
        deviation = with_noise(checker.deviations().upper, noise, self.scale)
        return shares @ self.outputs(Z, machine), deviation[0]

    def deviation_gradients(self, Z: Array, machine: Machine) -> Array:
        """Return an array of shape (rows, features, targets)."""
        white = self.covariance.whole.white_noise(np.vstack([self.data.X[:64], Z]))
        if np.ptp(white) > 0:
            raise ValueError("The deviation has no gradient if the white noise varies with X.")
        slopes = self._view(machine).deviation_gradients(Z, float(white[0]))
        return np.asarray(slopes.reshape(*Z.shape, -1) * self.scale)

    def log_likelihood(self, theta: Any, gradient: bool, machine: Machine) -> Evaluation:
        """Evaluate the likelihood at theta, which is for the kernel in the user's terms."""
        known = theta is None and self.likelihood is not None
        data = self.data.observations(self.covariance.columns)
        if theta is None:
            family = fixed_family(self.covariance.own)
        else:
            family = family_of(self.learnt, data.X.shape[1], self.covariance.objects)
        start = family.space.start
        theta = start if theta is None else np.asarray(theta, dtype=np.float64)
        if theta.shape != start.shape or np.isnan(theta).any():
            raise ValueError(f"theta must be {len(start)} numbers for this kernel; got {theta}.")
        if self.sparse if known else not is_exact(family, len(data.y), machine.resources):
            warn(
                f"On {len(data.y):,} rows, this likelihood is that of a sparse factor. It only "
                "approximates the exact one.",
                ApproximationWarning,
            )
        if known:
            return Evaluation.plain(cast(float, self.likelihood), theta)
        with machine.cpu() as cpu:
            likelihood = likelihood_near(start, family, data, cpu)
            return likelihood.at(theta, -np.inf if gradient else np.inf, information=False)

    def cholesky(self, machine: Machine) -> Array:
        """Return the lower Cholesky factor of the covariance of the training rows."""
        data = self.data.observations(self.covariance.columns)
        machine.resources.require(16.0 * len(data.y) ** 2, f"L_ for {len(data.y):,} rows")
        with machine.cpu() as cpu:
            likelihood = DenseLikelihood(fixed_family(self.covariance.own), data, cpu)
            if not cholesky(A := likelihood.covariance(self.covariance.own)):
                raise np.linalg.LinAlgError("The covariance is singular to rounding.")
        return np.tril(A)

    def trend_coefficients(self) -> Array:
        """Return the constant's and then each column's, of shape (terms, targets)."""
        predictor = _dual(self.exact.solution)
        slopes = list(predictor.covariates.coefficients) if predictor.covariates else []
        return np.asarray(self._from_centred() @ np.vstack([*slopes, predictor.intercept]))

    def trend_covariances(self, machine: Machine) -> Array:
        """Return those coefficients' covariance, of shape (terms, terms, targets)."""
        posterior = self._posterior(machine)
        process = posterior.process
        # At the size of an observation, each column is solved as closely as a target would be.
        H = process.basis.H / np.abs(process.basis.H).max(axis=0)
        H *= np.sqrt(process.gram.diagonal().max() + process.alpha)
        with machine.cpu() as cpu:
            fit = posterior.fit(H, Settings(), cpu, trend=False)
            _warn_unless(fit.close)
            centred = trend_covariance(process, fit.coefficients, cpu)
        change = self._from_centred()
        return np.multiply.outer(change @ centred @ change.T, self.scale**2)

    def _from_centred(self) -> Array:
        """Return the matrix that turns the solver's coefficients into those of the raw columns."""
        change = np.roll(np.eye(self.data.trend.terms), 1, axis=0)
        if covariates := _dual(self.exact.solution).covariates:
            change[0, :-1] = -covariates.root.centre
        return change


def _dual(solution: Solution) -> DualModel:
    assert isinstance(solution.model, DualModel)
    return solution.model


def _warn_unless(close: Array | bool) -> None:
    if not np.all(close):
        warn(
            "The iterative solver could not show that this spread is close to the exact one. It "
            "may be too large. Raise alpha or max_memory.",
            ConvergenceWarning,
        )
