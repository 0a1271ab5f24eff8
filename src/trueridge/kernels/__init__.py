"""Kernels: frozen values, each callable as `kernel(X, Z)`."""

from trueridge.kernels._distance import RBF, AdditiveChi2, Chi2, Laplacian, Matern
from trueridge.kernels._inner import Cosine, Linear, Polynomial, Sigmoid
from trueridge.kernels._network import NTK, Conjugate

__all__ = [
    "NTK",
    "RBF",
    "AdditiveChi2",
    "Chi2",
    "Conjugate",
    "Cosine",
    "Laplacian",
    "Linear",
    "Matern",
    "Polynomial",
    "Sigmoid",
]
