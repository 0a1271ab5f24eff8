"""Kernels: frozen values, each callable as `kernel(X, Z)`."""

from trueridge.kernels._distance import RBF, AdditiveChi2, Chi2, Laplacian, Matern
from trueridge.kernels._inner import Cosine, Linear, Polynomial, Sigmoid

__all__ = [
    "RBF",
    "AdditiveChi2",
    "Chi2",
    "Cosine",
    "Laplacian",
    "Linear",
    "Matern",
    "Polynomial",
    "Sigmoid",
]
