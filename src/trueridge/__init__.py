"""Exact kernel ridge regression to a tolerance, with a proof."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trueridge import kernels, theory
    from trueridge._estimators.audit import audit
    from trueridge._estimators.automatic import AutoKernelRidge, AutoKernelRidgeClassifier
    from trueridge._estimators.classifier import KernelRidgeClassifier, KernelRidgeClassifierCV
    from trueridge._estimators.compress import compress
    from trueridge._estimators.display import SearchDisplay
    from trueridge._estimators.hermite_ridge import HermiteRidge
    from trueridge._estimators.kernel_ridge import KernelRidge
    from trueridge._estimators.kernel_ridge_cv import KernelRidgeCV
    from trueridge._estimators.nystrom_ridge import NystromRidge
    from trueridge._estimators.path import ridge_path
    from trueridge._estimators.random_feature_ridge import RandomFeatureRidge
    from trueridge._io.model_file.document import load, save
    from trueridge.theory._diagnose import diagnose

__all__ = [
    "AutoKernelRidge",
    "AutoKernelRidgeClassifier",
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
    "AutoKernelRidge": "_estimators.automatic",
    "AutoKernelRidgeClassifier": "_estimators.automatic",
    "HermiteRidge": "_estimators.hermite_ridge",
    "KernelRidge": "_estimators.kernel_ridge",
    "SearchDisplay": "_estimators.display",
    "KernelRidgeCV": "_estimators.kernel_ridge_cv",
    "KernelRidgeClassifier": "_estimators.classifier",
    "KernelRidgeClassifierCV": "_estimators.classifier",
    "NystromRidge": "_estimators.nystrom_ridge",
    "RandomFeatureRidge": "_estimators.random_feature_ridge",
    "audit": "_estimators.audit",
    "compress": "_estimators.compress",
    "diagnose": "theory._diagnose",
    "load": "_io.model_file.document",
    "ridge_path": "_estimators.path",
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
