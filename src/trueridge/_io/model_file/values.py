"""Write and read kernels, activations and the values of parameters."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from trueridge import kernels
from trueridge._io.encoding.encoders import Finite
from trueridge._io.model_file.archive import ARRAY_KINDS
from trueridge._io.model_file.fields import Fields, Record, matrix_record
from trueridge.kernels._activations import ActivationLike, freeze
from trueridge.kernels._base import Kernel
from trueridge.kernels._custom import Function, Precomputed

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
}
_SETTING_TYPES = {
    "gamma": Finite | tuple[Finite, ...] | None,
    "nu": Finite,
    "degree": Finite,
    "coef0": Finite,
    "depth": int,
}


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
    raise cannot_save("its kernel", kernel.function if isinstance(kernel, Function) else kernel)


def json_setting(value: Any, name: str) -> Any:
    """Write a field of a kernel, or an activation."""
    if callable(value):
        raise cannot_save(f"its {name}", value)
    return list(value) if isinstance(value, tuple) else value


def read_kernel(fields: Fields) -> Kernel:
    kind, names = KERNELS[fields.choice("name", KERNELS)]

    def read(name: str) -> Any:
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
    if isinstance(value, Kernel):
        return {"kernel": kernel_record(value)}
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
