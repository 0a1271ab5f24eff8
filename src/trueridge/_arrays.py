"""The array types that every layer speaks, and the few operations common to them."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = Any
"""One sample a row: a float64 array or a CSR matrix."""
Index: TypeAlias = Array | slice

UNIT = 2.0**-53
"""The unit roundoff of double precision."""

UNDERFLOW = 2.0**-1070
"""More than any one operation loses to underflow."""

LARGEST = 1e100
"""The limit on inputs and on gamma. The rounding analysis rests on it."""


def dense(rows: Rows) -> Array:
    """Return the rows as an array, copying only if they are sparse."""
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows)


def unmasked(values: Any, name: str) -> Any:
    """Return a masked array's data, and refuse it if any is masked. Leave all else as it is."""
    if not np.ma.isMaskedArray(values := with_mask(values)):
        return values
    if values.dtype.names is None and (mask := np.atleast_1d(values.mask)).any():
        raise ValueError(
            f"{name} has masked values, the first in row {np.nonzero(mask)[0][0]}. Drop those "
            "rows, or fill them in."
        )
    return np.asarray(values)


def with_mask(values: Any) -> Any:
    """Turn a list of masked rows into one masked array. Leave all else as it is."""
    listed = isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values))
    return np.ma.stack(values) if listed else values


def spans(count: int, size: int) -> Iterator[slice]:
    """Cut `range(count)` into consecutive slices of at most `size`."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def check_magnitude(values: Rows, name: str) -> None:
    """Refuse NaN, and values whose squares could overflow."""
    data = values.data if sparse.issparse(values) else values
    largest = max(float(data.max()), -float(data.min())) if data.size else 0.0
    if np.isnan(largest):
        raise ValueError(f"Input {name} contains NaN.")
    if largest > LARGEST:
        raise ValueError(
            f"{name} holds a value of size {largest:.3g}, beyond the limit of {LARGEST:g}. "
            f"Rescale {name}."
        )


def row_width(X: Rows) -> int:
    """Return the most values that a row stores."""
    return int(max(np.diff(X.indptr).max(), 1) if sparse.issparse(X) else X.shape[1])


def read_only(values: Rows) -> Rows:
    """Return a view of an array or a CSR matrix through which nothing can be written."""
    if sparse.issparse(values):
        parts = map(read_only, (values.data, values.indices, values.indptr))
        return sparse.csr_array(tuple(parts), shape=values.shape)
    view = values.view()
    view.setflags(write=False)
    return view


def size_in_bytes(X: Rows) -> int:
    """Return the memory that an array or a CSR matrix takes."""
    return int(X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes)


def whole_number(value: object, name: str, least: int, most: float = np.inf) -> int:
    """Return the value as an int, or raise a ValueError that names it."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    limits = f"of at least {least}" if most == np.inf else f"from {least} to {most}"
    raise ValueError(f"{name} must be a whole number {limits}; got {value!r}.")
