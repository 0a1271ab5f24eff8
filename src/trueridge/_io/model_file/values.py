"""Write and read kernels, activations and the values of parameters."""

import math
from collections.abc import Mapping
from inspect import signature
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.gaussian_process import kernels as process

from trueridge import kernels
from trueridge._encoding.encoders import Finite
from trueridge._io.model_file.archive import ARRAY_KINDS
from trueridge._io.model_file.fields import Fields, Record, matrix_record
from trueridge.kernels._activations import ActivationLike, freeze
from trueridge.kernels._base import Kernel
from trueridge.kernels._composed import (
    DEEPEST,
    OnColumns,
    OnSphere,
    Product,
    Scaled,
    Sum,
    Transformed,
)
from trueridge.kernels._custom import Function, Precomputed
from trueridge.kernels._foreign import ForeignKernel

KERNELS: dict[str, tuple[type[Kernel], tuple[str, ...]]] = {
    "rbf": (kernels.RBF, ("gamma",)),
    "laplacian": (kernels.Laplacian, ("gamma",)),
    "matern": (kernels.Matern, ("gamma", "nu")),
    "chi2": (kernels.Chi2, ("gamma",)),
    "additive_chi2": (kernels.AdditiveChi2, ("gamma",)),
    "linear": (kernels.Linear, ()),
    "cosine": (kernels.Cosine, ()),
    "polynomial": (kernels.Polynomial, ("gamma", "degree", "coef0")),
    "sigmoid": (kernels.Sigmoid, ("gamma", "coef0")),
    "conjugate": (kernels.Conjugate, ("activation", "depth")),
    "ntk": (kernels.NTK, ("activation", "depth")),
    "precomputed": (Precomputed, ()),
    "tanimoto": (kernels.Tanimoto, ()),
    "periodic": (kernels.Periodic, ("period", "gamma")),
    "constant": (kernels.Constant, ("value",)),
    "sum": (Sum, ("k1", "k2")),
    "product": (Product, ("k1", "k2")),
    "scaled": (Scaled, ("kernel", "factor")),
    "on_columns": (OnColumns, ("kernel", "columns")),
    "on_sphere": (OnSphere, ("kernel",)),
    "rational_quadratic": (kernels.RationalQuadratic, ("gamma", "shape")),
    "white": (kernels.White, ("noise",)),
    "transformed": (Transformed, ("kernel", "matrix")),
}
_PARTS = ("k1", "k2", "kernel")
"""The fields that hold other kernels."""
_SETTING_TYPES = {
    "gamma": Finite | tuple[Finite, ...] | None,
    "nu": Finite,
    "degree": Finite,
    "coef0": Finite,
    "depth": int,
    "period": Finite | tuple[Finite, ...],
    "value": Finite,
    "factor": Finite,
    "columns": tuple[int, ...],
    "shape": Finite,
    "noise": Finite,
    "matrix": tuple[tuple[Finite, ...], ...],
}
_PROCESS_KERNELS = {
    "RBF": process.RBF,
    "Matern": process.Matern,
    "ExpSineSquared": process.ExpSineSquared,
    "RationalQuadratic": process.RationalQuadratic,
    "DotProduct": process.DotProduct,
    "ConstantKernel": process.ConstantKernel,
    "WhiteKernel": process.WhiteKernel,
    "Sum": process.Sum,
    "Product": process.Product,
    "Exponentiation": process.Exponentiation,
}
"""The kernels of scikit-learn's that may be translated, and so be a saved model's parameter."""


def cannot_save(what: str, value: object) -> ValueError:
    name = getattr(value, "__name__", type(value).__name__)
    if not callable(value):
        return ValueError(f"The model cannot be saved: {what} is a {name}, not plain data.")
    return ValueError(
        f"The model cannot be saved: {what} is a custom callable ({name}), and a model file holds "
        "no code, so that loading one is safe. Use a kernel from trueridge.kernels or "
        '"precomputed", with a named activation or Hermite coefficients; or else pickle the model.'
    )


def kernel_record(kernel: Kernel) -> Record:
    for name, (kind, fields) in KERNELS.items():
        if type(kernel) is kind:
            return {"name": name} | {key: json_setting(getattr(kernel, key), key) for key in fields}
    raise cannot_save(
        "its kernel", kernel.function if isinstance(kernel, Function | ForeignKernel) else kernel
    )


def json_setting(value: Any, name: str) -> Any:
    """Write a field of a kernel, or an activation."""
    if isinstance(value, Kernel):
        return kernel_record(value)
    if callable(value):
        raise cannot_save(f"its {name}", value)
    return [json_setting(item, name) for item in value] if isinstance(value, tuple) else value


def read_kernel(fields: Fields, depth: int = 0) -> Kernel:
    if depth > DEEPEST:
        raise ValueError(f"A kernel is nested more than {DEEPEST} deep.")
    kind, names = KERNELS[fields.choice("name", KERNELS)]

    def read(name: str) -> Any:
        if name in _PARTS:
            if isinstance(part := read_kernel(fields.section(name), depth + 1), Precomputed):
                raise fields.error(name, "a kernel with a formula")
            return part
        if name == "activation":
            return read_activation(fields)
        return fields.value(name, _SETTING_TYPES[name])

    return kind(**{name: read(name) for name in names})


def read_activation(fields: Fields) -> ActivationLike:
    return freeze(fields.value("activation", str | tuple[Finite, ...]))


def value_record(value: Any, what: str) -> Any:
    """Write a parameter or labels. A type that JSON lacks becomes an object keyed by a tag."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, float) and value == math.inf:
        return {"infinity": True}
    if isinstance(value, Kernel):
        return {"kernel": kernel_record(value)}
    if _PROCESS_KERNELS.get(name := type(value).__name__) is type(value):
        settings = value.get_params(deep=False).items()
        own = {key: value_record(setting, what) for key, setting in settings}
        return {"process_kernel": {"name": name, **own}}
    if sparse.issparse(value):
        return {"sparse": matrix_record(value.astype(np.float64))}
    if isinstance(value, Mapping):
        return {"pairs": value_record([list(pair) for pair in value.items()], what)}
    if isinstance(value, list | tuple | range):
        items = [value_record(item, what) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in ARRAY_KINDS:
            return array
        if array.dtype.kind in "UO" and array.ndim == 1:
            tag = "strings" if array.dtype.kind == "U" else "objects"
            return {tag: value_record(array.tolist(), what)}
    raise cannot_save(what, value)


def _read_process_kernel(fields: Fields) -> process.Kernel:
    kind = _PROCESS_KERNELS[fields.choice("name", _PROCESS_KERNELS)]
    settings = {}
    for name in signature(kind).parameters:
        if name not in fields:
            raise fields.error(name, "present")
        settings[name] = read_value(fields.record[name], f"{fields.where}.{name}")
        if isinstance(settings[name], process.Kernel) != (name in _PARTS):
            raise fields.error(name, "a kernel" if name in _PARTS else "plain data")
    return kind(**settings)


def read_value(value: Any, where: str) -> Any:
    """Undo `value_record`."""
    if isinstance(value, list):
        return [read_value(item, where) for item in value]
    if not isinstance(value, dict):
        return value
    fields = Fields(value, where)
    match value:
        case {"kernel": _}:
            return read_kernel(fields.section("kernel"))
        case {"process_kernel": _}:
            return _read_process_kernel(fields.section("process_kernel"))
        case {"infinity": True}:
            return math.inf
        case {"sparse": _}:
            return fields.matrix("sparse", None, None)
        case {"tuple": list(items)}:
            return tuple(read_value(items, where))
        case {"pairs": list(pairs)} if all(map(_is_pair, pairs)):
            return {key: read_value(item, where) for key, item in pairs}
        case {"strings": _}:
            return read_strings(fields, "strings")
        case {"objects": list(items)} if all(map(_is_scalar, items)):
            return np.array(items, dtype=object)
    raise ValueError(f"{where} is malformed.")


def read_strings(fields: Fields, name: str) -> Any:
    """Read an array of text. Its size is limited, since NumPy pads each item to the longest."""
    items = fields.value(name, tuple[str, ...])
    if len(items) * max(map(len, items), default=0) > 10**8:
        raise fields.error(name, "shorter")
    return np.array(items, dtype=str)


def _is_scalar(value: object) -> bool:
    return value is None or isinstance(value, int | float | str)


def _is_pair(value: object) -> bool:
    return isinstance(value, list) and len(value) == 2 and _is_scalar(value[0])
