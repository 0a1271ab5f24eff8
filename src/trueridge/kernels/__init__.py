"""Kernels: frozen values, each callable as `kernel(X, Z)`. They add and multiply."""

from trueridge.kernels._composed import Constant
from trueridge.kernels._distance import (
    RBF,
    AdditiveChi2,
    Chi2,
    Laplacian,
    Matern,
    RationalQuadratic,
)
from trueridge.kernels._inner import Cosine, Linear, Polynomial, Sigmoid, Tanimoto
from trueridge.kernels._network import NTK, Conjugate
from trueridge.kernels._periodic import Periodic
from trueridge.kernels._white import White

__all__ = [
    "NTK",
    "RBF",
    "AdditiveChi2",
    "Chi2",
    "Conjugate",
    "Constant",
    "Cosine",
    "Laplacian",
    "Linear",
    "Matern",
    "Periodic",
    "Polynomial",
    "RationalQuadratic",
    "Sigmoid",
    "Tanimoto",
    "White",
]
