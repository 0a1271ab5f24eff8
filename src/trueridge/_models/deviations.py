"""An exact model, read as a Gaussian process: its amplitude and its deviations."""

from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from trueridge._arrays import Array, Rows, spans
from trueridge._models import gradients
from trueridge._models.exact import ExactModel
from trueridge._products.devices import Machine
from trueridge._proof.amplitude import amplitude, in_units_of_y
from trueridge._proof.rounding import Bounds
from trueridge._solve.settings import Settings
from trueridge._warnings import warn
from trueridge.kernels._custom import Precomputed

LOOSE_AMPLITUDE = 0.03
"""If the bounds on the amplitude are this far apart, relatively, `return_std` says so."""


@dataclass(frozen=True)
class GaussianView:
    """`given` is the amplitude that the user has set, or None for the most likely one."""

    model: ExactModel
    given: float | None
    settings: Settings
    machine: Machine
    definite: bool = False
    """Whether the covariance has been factorised, which is enough for upper bounds."""

    def amplitudes(self) -> Bounds:
        """Bound each target's amplitude."""
        if self.given is None:
            return amplitude(self.model.energy(self.machine), self.model.problem)
        values = np.full(self.model.targets, self.given)
        return Bounds(values, values)

    def deviations(self, Z: Rows) -> Array:
        """Return deviations that are never too small."""
        bounds, close = self._bounds(Z, None)
        if loose := np.count_nonzero(~close):
            warn(
                f"At {loose:,} points the deviation may be much too large, though it is not too "
                "small. Use std_bounds to refine it, or raise max_memory if that is low, or fit "
                "to a smaller tolerance.",
                ConvergenceWarning,
            )
        return bounds.upper

    def bounds(self, Z: Rows, tol: float) -> Bounds:
        """Return both bounds, within `tol` of each other if that can be reached."""
        bounds, close = self._bounds(Z, tol)
        if loose := np.count_nonzero(~close):
            warn(
                f"At {loose:,} points the bounds hold, but are further apart than tol={tol:g}. "
                "Raise tol, max_iter or alpha, standardise X, or fit to a smaller tolerance.",
                ConvergenceWarning,
            )
        return bounds

    def deviation_gradients(self, Z: Rows, noise: float = 0.0) -> Array:
        """Return the derivatives of the deviations by each column, with this variance added."""
        self._require_process()
        alphas = self.model.problem.alpha
        with self.machine.cpu() as cpu:
            found = gradients.zeros(Z, len(alphas), cpu)
            for alpha in np.unique(alphas):
                posterior = self.model.posterior(float(alpha), self.machine)
                variances, slopes = posterior.variance_gradients(Z, self.settings, cpu)
                twice = 2 * np.sqrt(variances + noise)[:, None]
                slopes = np.divide(slopes, twice, out=np.zeros_like(slopes), where=twice > 0)
                found[:, :, alphas == alpha] = slopes[:, :, None]
        return self.model.shaped(found * self.amplitudes().upper)

    def _bounds(self, Z: Rows, tol: float | None) -> tuple[Bounds, Array]:
        """Also tell for each point whether the bounds are close enough."""
        self._require_process()
        amplitudes = self.amplitudes()
        with np.errstate(divide="ignore", invalid="ignore"):
            doubt = float(np.max(amplitudes.upper / amplitudes.lower - 1))
        known = doubt <= (LOOSE_AMPLITUDE if tol is None else tol / 2)
        rest = (1 + tol) / (1 + doubt) - 1 if tol and known and doubt else tol
        close = np.full(Z.shape[0], known)
        alphas = self.model.problem.alpha
        found = np.empty((2, Z.shape[0], len(alphas)))
        with self.machine.cpu() as cpu:
            height = min(cpu.resources.scratch // (32 * (Z.shape[1] + 8)) + 1, 2**16)
            for alpha in np.unique(alphas):
                posterior = self.model.posterior(float(alpha), self.machine)
                targets = alphas == alpha
                own = Bounds(amplitudes.lower[targets], amplitudes.upper[targets])
                for some in spans(Z.shape[0], height):
                    deviations = posterior.deviations(Z[some], rest, self.settings, cpu)
                    close[some] &= deviations.close
                    found[:, some, targets] = in_units_of_y(deviations.bounds, own)
        return Bounds(*self.model.shaped(found)), close

    def _require_process(self) -> None:
        if isinstance(self.model.kernel, Precomputed):
            raise ValueError(
                "A deviation needs k(z, z) at each new point, which a precomputed kernel does not "
                "give. Use a named kernel, a kernel object or a callable."
            )
        if self.model.certificate.status == "uncertifiable" and not self.definite:
            raise ValueError(
                "A deviation needs a positive semidefinite kernel and a positive alpha, but "
                f"{self.model.certificate.reason}."
            )
        problem = self.model.problem
        y = problem.y[problem.weights > 0]
        (flat,) = np.nonzero(np.all(y == y[0] * problem.trend.constant, axis=0))
        if self.given is None and len(flat):
            which = "y" if self.model.flat else f"column {flat[0]} of y"
            raise ValueError(
                f"Every value of {which} is {y[0, flat[0]]:g}, which says nothing of the "
                "amplitude that a deviation needs. Give one, as in KernelRidge(amplitude=1.0)."
            )
