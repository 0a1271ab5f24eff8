"""Build estimators from the flags of `learn` and `fit`."""

from dataclasses import dataclass
from math import comb, inf
from typing import Any

from trueridge import kernels
from trueridge._cli.flags import KernelName, MethodName
from trueridge._estimators.approximate.hermite import HermiteRidge
from trueridge._estimators.approximate.nystrom import NystromRidge
from trueridge._estimators.approximate.random_features import RandomFeatureRidge
from trueridge._estimators.arguments.parameters import alphas_of, make_kernel
from trueridge._estimators.automatic.classifier import AutoKernelRidgeClassifier
from trueridge._estimators.automatic.regressor import AutoKernelRidge
from trueridge._estimators.exact.classifier import KernelRidgeClassifier, KernelRidgeClassifierCV
from trueridge._estimators.exact.kernel_ridge import KernelRidge
from trueridge._estimators.exact.kernel_ridge_cv import KernelRidgeCV
from trueridge._solve.settings import Settings
from trueridge._tables.options import quote
from trueridge.kernels._base import Kernel

_METHOD_FLAGS = {
    "exact": {"kernel", "tol", "max_iter", "checkpoint"},
    "nystrom": {"kernel", "components"},
    "random-features": {"activation", "components"},
    "hermite": {"activation", "degree"},
}
_KERNEL_FLAGS = {
    "rbf": {"gamma"},
    "laplacian": {"gamma"},
    "matern": {"gamma", "nu"},
    "polynomial": {"gamma", "degree"},
    "linear": set(),
    "conjugate": {"activation"},
    "ntk": {"activation"},
}
_OPTIONAL = sorted(set().union(*_METHOD_FLAGS.values(), *_KERNEL_FLAGS.values()))

TRIAL_TOL = 1e-2
"""This tolerance is enough for a score, because a fit's true error is far below its bound."""


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The flags that define the model. A flag that would have no effect is refused."""

    method: MethodName = "exact"
    kernel: KernelName | None = None
    alpha: float | None = None
    gamma: float | None = None
    nu: float | None = None
    degree: int | None = None
    activation: str | None = None
    components: int | None = None
    tol: float | None = None
    max_iter: int | None = None
    checkpoint: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name in _OPTIONAL:
            if getattr(self, name) is not None and name not in self._applicable:
                kernel = (
                    f" with --kernel {self.kernel_name}" if "kernel" in self._applicable else ""
                )
                raise ValueError(
                    f"--{name.replace('_', '-')} does not apply to --method {self.method}{kernel}."
                )
        if self.alpha is not None:
            alphas_of(self.alpha, "--alpha")
        if not 0 < self._tol < inf:
            raise ValueError(f"--tol must be a positive number; got {self.tol}.")
        self.exact_kernel()  # Refuse a bad gamma, nu or activation before the table is read.

    @property
    def _applicable(self) -> set[str]:
        own = _METHOD_FLAGS[self.method]
        return own | _KERNEL_FLAGS[self.kernel_name] if "kernel" in own else own

    @property
    def _tol(self) -> float:
        return Settings.tol if self.tol is None else self.tol

    @property
    def kernel_name(self) -> str:
        return self.kernel or ("rbf" if "kernel" in _METHOD_FLAGS[self.method] else "conjugate")

    @property
    def tunes_gamma(self) -> bool:
        return self.gamma is None and "gamma" in self._applicable

    @property
    def tunes(self) -> bool:
        return self.alpha is None or self.tunes_gamma

    def width(self, features: int) -> int:
        """Return the number of features that an approximation builds from the input features."""
        if self.method == "hermite":
            return comb(features + self.estimator().degree, features)
        return int(self.estimator().n_components)

    def exact_kernel(self) -> Kernel:
        given = self._kernel_parameters()
        degree = given.get("degree", 3)
        more = given.get("kernel_params")
        return make_kernel(given["kernel"], self.gamma, degree, 1, more)

    def _kernel_parameters(self) -> dict[str, Any]:
        if network := {"conjugate": kernels.Conjugate, "ntk": kernels.NTK}.get(self.kernel_name):
            return {"kernel": network(self.activation or "relu")}
        smoothness = None if self.nu is None else {"nu": self.nu}
        return _without_none(kernel=self.kernel_name, degree=self.degree, kernel_params=smoothness)

    def estimator(self, *, labels: bool = False, trial: bool = False) -> Any:
        """Return the unfitted model. An approximation fits one target for each label."""
        shared = _without_none(alpha=self.alpha, fit_intercept=True)
        if self.method == "hermite":
            return HermiteRidge(
                **shared, **_without_none(activation=self.activation, degree=self.degree)
            )
        shared |= _without_none(random_state=self.seed, n_components=self.components)
        if self.method == "random-features":
            return RandomFeatureRidge(**shared, **_without_none(activation=self.activation))
        shared |= self._kernel_parameters() | {"gamma": self.gamma}
        if self.method == "nystrom":
            return NystromRidge(**shared)
        return (KernelRidgeClassifier if labels else KernelRidge)(
            **shared,
            tol=max(self._tol, TRIAL_TOL) if trial else self._tol,
            max_iter=self.max_iter,
            checkpoint=None if trial else self.checkpoint,
        )

    def search_estimator(self, *, labels: bool = False) -> Any:
        """Return the exact model that tunes whichever of alpha and gamma was not given."""
        return (KernelRidgeClassifierCV if labels else KernelRidgeCV)(
            alphas=None if self.alpha is None else [self.alpha],
            gammas=None if self.gamma is None else [self.gamma],
            **self._kernel_parameters(),
            scaling="none",  # Standardising would give a rare level's indicator too much weight.
            tol=max(self._tol, TRIAL_TOL),
            max_iter=self.max_iter,
            random_state=self.seed,
        )


@dataclass(frozen=True, kw_only=True)
class LearnOptions:
    """The flags of `learn`, which chooses the model itself."""

    method: str = "auto"
    target_scale: str = "auto"
    class_weight: str | None = None
    tol: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        ModelOptions(tol=self.tol)  # Refuse a bad tolerance before the table is read.

    def estimator(self, *, labels: tuple[str, ...] = (), trial: bool = False) -> Any:
        tol = self.tol or Settings.tol
        shared: dict[str, Any] = {"method": self.method, "random_state": self.seed}
        shared["tol"] = max(tol, TRIAL_TOL) if trial else tol
        if labels:
            return AutoKernelRidgeClassifier(class_weight=self._class_weight(labels), **shared)
        return AutoKernelRidge(target_scale=self.target_scale, **shared)

    def check_against(self, labels: tuple[str, ...]) -> None:
        if labels and self.target_scale != "auto":
            raise ValueError("--target-scale is for a target of numbers, but this one has labels.")
        if self.class_weight and not labels:
            raise ValueError("--class-weight needs labels. Read numbers as such with --category.")

    def _class_weight(self, labels: tuple[str, ...]) -> dict[Any, float] | str | None:
        if self.class_weight in (None, "balanced"):
            return self.class_weight
        weights = dict.fromkeys(labels, 1.0)
        for part in str(self.class_weight).split(","):
            label, _, weight = (text.strip() for text in part.rpartition("="))
            if label not in labels or not weight.replace(".", "", 1).isdecimal():
                raise ValueError(
                    f"--class-weight takes balanced, or labels with their weights, as in "
                    f"{quote(f'{labels[0]}=5')}; got {quote(part)}."
                )
            weights[label] = float(weight)
        return weights


def _without_none(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
