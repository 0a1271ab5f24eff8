"""Turns scikit-learn's Gaussian-process kernels into ours, where they are the same function.

A length scale becomes a gamma, which is rounded. The exact model is that of the rounded gamma.
"""

from functools import reduce
from operator import mul
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as process

from trueridge.kernels._base import Kernel
from trueridge.kernels._composed import Constant, Periodic
from trueridge.kernels._distance import RBF, Matern
from trueridge.kernels._inner import Linear, Polynomial

_HIGHEST_POWER = 8
"""A power is written out as a product, so a higher one would be slow."""


def translated(kernel: object, n_features: int) -> Kernel | None:
    """Return our kernel with the same values between two sets of rows, if there is one."""
    try:
        with np.errstate(all="ignore"):
            return _translate(kernel, n_features)
    except (TypeError, ValueError):  # it has no equivalent, or a parameter is out of our range
        return None


def _translate(kernel: Any, n_features: int) -> Kernel | None:
    """None stands for a kernel that is 0 between two sets of rows, as a WhiteKernel is."""
    kind = type(kernel)  # a subclass may compute anything
    if kind is process.WhiteKernel:
        return None
    if kind is process.Sum or kind is process.Product:
        first, second = _translate(kernel.k1, n_features), _translate(kernel.k2, n_features)
        if first is None or second is None:
            return (first or second) if kind is process.Sum else None
        return first + second if kind is process.Sum else _product(first, second)
    if kind is process.ConstantKernel:
        return Constant(kernel.constant_value)
    if kind is process.RBF or (kind is process.Matern and kernel.nu == np.inf):
        return RBF(_gamma(0.5, kernel.length_scale))
    if kind is process.Matern:
        return Matern(_gamma(1.0, kernel.length_scale), kernel.nu)
    if kind is process.ExpSineSquared and n_features == 1:  # on more, it is not a product
        return Periodic(kernel.periodicity, _gamma(2.0, kernel.length_scale))
    if kind is process.DotProduct:
        return (
            Polynomial(1.0, 1, np.square(kernel.sigma_0, dtype=float))
            if kernel.sigma_0
            else Linear()
        )
    if kind is process.Exponentiation and kernel.exponent >= 1 and kernel.exponent % 1 == 0:
        if type(kernel.kernel) is process.DotProduct:
            return Polynomial(1.0, kernel.exponent, np.square(kernel.kernel.sigma_0, dtype=float))
        if kernel.exponent <= _HIGHEST_POWER:
            base = _translate(kernel.kernel, n_features)
            return base and reduce(mul, [base] * int(kernel.exponent))
    raise TypeError("There is no equivalent.")


def _product(first: Kernel, second: Kernel) -> Kernel:
    if isinstance(first, Constant):
        return first.value * second
    return first * (second.value if isinstance(second, Constant) else second)


def _gamma(factor: float, length_scale: Any) -> Any:
    return factor / np.squeeze(np.asarray(length_scale, dtype=np.float64)) ** 2
