"""Exact kernel ridge regression to a tolerance, with a proof."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trueridge import kernels, theory
    from trueridge._estimators.approximate.audit import audit
    from trueridge._estimators.approximate.compress import compress
    from trueridge._estimators.approximate.hermite import HermiteRidge
    from trueridge._estimators.approximate.nystrom import NystromRidge
    from trueridge._estimators.approximate.path import ridge_path
    from trueridge._estimators.approximate.random_features import RandomFeatureRidge
    from trueridge._estimators.automatic.classifier import AutoKernelRidgeClassifier
    from trueridge._estimators.automatic.regressor import AutoKernelRidge
    from trueridge._estimators.exact.classifier import (
        KernelRidgeClassifier,
        KernelRidgeClassifierCV,
    )
    from trueridge._estimators.exact.display import SearchDisplay
    from trueridge._estimators.exact.kernel_ridge import KernelRidge
    from trueridge._estimators.exact.kernel_ridge_cv import KernelRidgeCV
    from trueridge._estimators.process.regressor import GaussianProcessRegressor
    from trueridge._io.model_file.document import load, save
    from trueridge.theory._diagnose import diagnose

__all__ = [
    "AutoKernelRidge",
    "AutoKernelRidgeClassifier",
    "GaussianProcessRegressor",
    "HermiteRidge",
    "KernelRidge",
    "KernelRidgeCV",
    "KernelRidgeClassifier",
    "KernelRidgeClassifierCV",
    "NystromRidge",
    "RandomFeatureRidge",
    "SearchDisplay",
    "audit",
    "compress",
    "diagnose",
    "kernels",
    "load",
    "ridge_path",
    "save",
    "theory",
]

# Names load on first use, so that the command line starts without NumPy or scikit-learn.
_HOMES = {
    "AutoKernelRidge": "_estimators.automatic.regressor",
    "AutoKernelRidgeClassifier": "_estimators.automatic.classifier",
    "GaussianProcessRegressor": "_estimators.process.regressor",
    "HermiteRidge": "_estimators.approximate.hermite",
    "KernelRidge": "_estimators.exact.kernel_ridge",
    "SearchDisplay": "_estimators.exact.display",
    "KernelRidgeCV": "_estimators.exact.kernel_ridge_cv",
    "KernelRidgeClassifier": "_estimators.exact.classifier",
    "KernelRidgeClassifierCV": "_estimators.exact.classifier",
    "NystromRidge": "_estimators.approximate.nystrom",
    "RandomFeatureRidge": "_estimators.approximate.random_features",
    "audit": "_estimators.approximate.audit",
    "compress": "_estimators.approximate.compress",
    "diagnose": "theory._diagnose",
    "load": "_io.model_file.document",
    "ridge_path": "_estimators.approximate.path",
    "save": "_io.model_file.document",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"trueridge.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"trueridge.{name}")
    raise AttributeError(f"module 'trueridge' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
