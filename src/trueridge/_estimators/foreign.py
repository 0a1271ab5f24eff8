"""Turns tensors and Dask collections into what scikit-learn's checks understand."""

import sys
from typing import Any

from scipy import sparse


def in_memory(*values: Any) -> tuple[Any, ...]:
    """Copy tensors off their card and compute Dask collections. Leave all else as it is.

    Whoever has such a value has imported its library, so none is imported here.
    """
    if (dask := sys.modules.get("dask")) and any(map(dask.is_dask_collection, values)):
        # Together, so that the work that X and y share is done once.
        values = dask.compute(*values, traverse=False)
    if torch := sys.modules.get("torch"):
        values = tuple(_array(x, torch) if isinstance(x, torch.Tensor) else x for x in values)
    return values


def _array(tensor: Any, torch: Any) -> Any:
    tensor = tensor.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()  # NumPy lacks most of the short types
    if tensor.layout is torch.strided:
        return tensor.numpy(force=True)
    tensor = tensor.to_sparse_coo().coalesce()
    entries = tensor.values().numpy(), tuple(tensor.indices().numpy())
    return sparse.coo_array(entries, shape=tuple(tensor.shape))
