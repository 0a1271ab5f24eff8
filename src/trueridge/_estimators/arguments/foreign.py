"""Turns tensors, masked arrays and Dask collections into what scikit-learn's checks understand."""

import sys
from typing import Any

import numpy as np
from scipy import sparse

from trueridge._arrays import unmasked


def in_memory(X: Any, **others: Any) -> tuple[Any, ...]:
    """Copy tensors off their GPU, and compute Dask collections. Give all that describe the rows.

    The others must have no masked value and no missing time. What those mean in X is left to the
    caller. Whoever has such a value has imported its library, so none is imported here.
    """
    values = (X, *others.values())
    if (dask := sys.modules.get("dask")) and any(map(dask.is_dask_collection, values)):
        _require_one_order(list(filter(dask.is_dask_collection, values)))
        # Together, since a merge gives its rows in another order each time that it is computed.
        values = dask.compute(*values, traverse=False)
    if torch := sys.modules.get("torch"):
        values = tuple(_array(x, torch) if isinstance(x, torch.Tensor) else x for x in values)
    return values[0], *map(without_gaps, values[1:], others)


def without_gaps(values: Any, name: str) -> Any:
    """Refuse the gaps that scikit-learn's checks would turn into numbers: masks and NaT."""
    values = unmasked(values, name)
    if values is not None and not sparse.issparse(values) and _has_missing_time(values):
        raise ValueError(f"Input {name} contains NaT, a missing date or time.")
    return values


def _has_missing_time(values: Any) -> bool:
    if hasattr(values, "isna"):  # pandas's times with a zone are objects to NumPy
        kinds = values.dtypes if values.ndim == 2 else [values.dtype]
        times = np.array([kind.kind in "mM" for kind in kinds], dtype=bool)
        if times.any() and np.asarray(values.isna()).reshape(len(values), -1)[:, times].any():
            return True
        if not any(kind == np.dtype(object) for kind in kinds):
            return False
    array = np.asarray(values)
    if array.dtype.kind == "O":
        return any(
            isinstance(x, np.datetime64 | np.timedelta64) and np.isnat(x) for x in array.flat
        )
    return array.dtype.kind in "mM" and bool(np.isnat(array).any())


def _require_one_order(collections: list[Any]) -> None:
    """Refuse Dask arrays that each repeat a shuffle on disk, which has no fixed order.

    Dask shares a shuffle between data frames, but no longer can once one has become an array.
    """
    if len(collections) < 2 or not any(hasattr(each, "chunks") for each in collections):
        return
    shuffles = {
        frozenset(str(key) for key in each.__dask_graph__() if "diskshuffle" in str(key))
        for each in collections
    }
    if len(shuffles) > 1:
        raise ValueError(
            "These Dask arrays do not come from one and the same shuffle, so their rows would not "
            "stay paired. Pass the data frames' columns themselves, or call persist() on the "
            "table before you make arrays of it."
        )


def _array(tensor: Any, torch: Any) -> Any:
    tensor = tensor.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()  # NumPy lacks most of the short types
    if tensor.layout is torch.strided:
        return tensor.numpy(force=True)
    tensor = tensor.to_sparse_coo().coalesce()
    entries = tensor.values().numpy(), tuple(tensor.indices().numpy())
    return sparse.coo_array(entries, shape=tuple(tensor.shape))
