"""Kernels that have a gamma."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from trueridge._arrays import LARGEST, Array, Rows, unmasked
from trueridge.kernels._base import ProfileKernel
from trueridge.kernels._composed import Composable

Gamma: TypeAlias = float | tuple[float, ...] | None


@dataclass(frozen=True)
class ScaledKernel(ProfileKernel, Composable):
    """A kernel with a gamma: one number, one for each feature, or None for 1/n_features."""

    gamma: Gamma = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", frozen_gamma(self.gamma))

    def check(self, X: Rows, name: str = "X") -> None:
        super().check(X, name)
        if isinstance(self.gamma, tuple) and len(self.gamma) != X.shape[1]:
            raise ValueError(
                f"gamma has {len(self.gamma)} values, but {name} has {X.shape[1]} features. "
                "Give one number, or one for each feature."
            )

    def weights(self, n_features: int) -> float | Array:
        if self.gamma is None:
            return 1.0 / n_features
        return np.array(self.gamma) if isinstance(self.gamma, tuple) else self.gamma

    def gamma_is_rounded(self, n_features: int) -> bool:
        return self.gamma is None and n_features.bit_count() > 1


def frozen_gamma(gamma: Any) -> Gamma:
    if gamma is None:
        return None
    values = np.asarray(unmasked(gamma, "gamma"))
    numeric = values.dtype.kind in "iuf" and values.ndim <= 1 and values.size > 0
    if not (numeric and np.all((values >= 0) & (values.astype(float) <= LARGEST))):
        raise ValueError(
            f"gamma must be a number from 0 to {LARGEST:g}, one such number for each feature, "
            f"or None; got {gamma!r}."
        )
    return tuple(map(float, values)) if values.ndim else float(values)
