"""White noise as a term of a kernel."""

from dataclasses import dataclass, replace
from typing import Any

from trueridge.kernels._base import Kernel
from trueridge.kernels._composed import Composable, Product, Sum, positive
from trueridge.kernels._terms import ComposedKernel, Leaf, Lift, Noise


@dataclass(frozen=True)
class White(ComposedKernel, Composable):
    """Noise that is independent from one observation to the next: the nugget of geostatistics.

    It is 0 between any two rows, even equal ones, and adds only to the variance of a row itself.
    A ridge estimator adds it to alpha. `GaussianProcessRegressor` learns it.

    Parameters
    ----------
    noise : float
        A variance. It must be positive.

    Examples
    --------
    >>> White(0.5)([[1], [1]])
    array([[0.5, 0. ],
           [0. , 0.5]])
    >>> White(0.5)([[1]], [[1]])
    array([[0.]])
    """

    noise: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "noise", positive(self.noise, "A white kernel's noise"))

    def fold(self, leaf: Leaf, number: Lift) -> Any:
        return number(Noise.of(self.noise))


def without_white(kernel: Any) -> Kernel | None:
    """Return the kernel with the same values between two rows and no `White`. None stands for 0."""
    if isinstance(kernel, White):
        return None
    if isinstance(kernel, Sum | Product):
        first = without_white(kernel.k1)
        second = without_white(kernel.k2)
        if first is None or second is None:
            return (first or second) if isinstance(kernel, Sum) else None
        return replace(kernel, k1=first, k2=second)
    if isinstance(inner := getattr(kernel, "kernel", None), Kernel):
        kept = without_white(inner)
        return kept and replace(kernel, kernel=kept)
    return kernel
