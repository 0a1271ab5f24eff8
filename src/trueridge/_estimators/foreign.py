"""Turns tensors, masked arrays and Dask collections into what scikit-learn's checks understand."""

import sys
from typing import Any

from scipy import sparse

from trueridge.kernels._warnings import unmasked


def in_memory(**named: Any) -> tuple[Any, ...]:
    """Copy tensors off their GPU, compute Dask collections, and warn of masks.

    Whoever has such a value has imported its library, so none is imported here.
    """
    values = tuple(named.values())
    if (dask := sys.modules.get("dask")) and any(map(dask.is_dask_collection, values)):
        # Together, so that the work that X and y share is done once.
        values = dask.compute(*values, traverse=False)
    if torch := sys.modules.get("torch"):
        values = tuple(_array(x, torch) if isinstance(x, torch.Tensor) else x for x in values)
    return tuple(map(unmasked, values, named))


def _array(tensor: Any, torch: Any) -> Any:
    tensor = tensor.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()  # NumPy lacks most of the short types
    if tensor.layout is torch.strided:
        return tensor.numpy(force=True)
    tensor = tensor.to_sparse_coo().coalesce()
    entries = tensor.values().numpy(), tuple(tensor.indices().numpy())
    return sparse.coo_array(entries, shape=tuple(tensor.shape))
