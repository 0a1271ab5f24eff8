"""A kernel of scikit-learn's Gaussian processes that has no equivalent among ours."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trueridge._arrays import Array, Rows, check_magnitude, spans
from trueridge.kernels._custom import Function, GivenKernel


@dataclass(frozen=True)
class ForeignKernel(GivenKernel):
    """Unlike a `Function`, it may hold any white noise, and may take objects such as strings."""

    function: Any
    columns: tuple[int, ...] | None = None
    """Those that it sees, if not all."""
    objects: Array | None = field(default=None, compare=False, repr=False)
    """If it takes objects, a row holds the position of one among these."""
    thread_safe = False
    assumptions = Function.assumptions

    def inputs(self, X: Rows) -> Array:
        """Return a new array of what the kernel takes."""
        if self.objects is not None:
            return np.asarray(self.objects[X[:, 0].astype(np.intp)])
        return np.array(X if self.columns is None else X[:, list(self.columns)])

    def block(self, X: Rows, Z: Rows) -> Array:
        values = np.array(self.function(self.inputs(X), self.inputs(Z)), np.float64)
        check_magnitude(values, "the kernel's result")
        return values

    def diagonal(self, X: Rows) -> Array:
        return np.concatenate([self.block(X[i], X[i]).diagonal() for i in spans(len(X), 32)])

    def white_noise(self, X: Rows, weights: Array | float = 1.0) -> Array:
        """The noise shows only when the kernel is told that both sides are one."""
        whole = [np.diagonal(self.function(self.inputs(X[i]))) for i in spans(len(X), 32)]
        return np.asarray(np.maximum(np.concatenate(whole) - self.diagonal(X), 0.0) / weights)
