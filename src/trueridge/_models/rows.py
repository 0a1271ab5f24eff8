"""The rows that a kernel takes, and the training rows that a fitted model keeps."""

import zlib
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from trueridge._arrays import Rows, size_in_bytes, spans
from trueridge._products.fusable import prefers_sparse
from trueridge._system.resources import Resources
from trueridge.kernels._base import Kernel, as_rows, compressed
from trueridge.kernels._custom import Function


def checked_rows(X: Rows, kernel: Kernel) -> Rows:
    """Return finite rows in the type and the layout that suit a kernel, or refuse them."""
    if X.dtype.kind not in ("biu" if isinstance(kernel, Function) else "biuf"):
        X = check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X")
    if prefers_sparse(kernel):
        mostly_zero = sparse.issparse(X) or 8 * np.count_nonzero(X != 0) < X.size
        X = (compressed(X) if mostly_zero else X).astype(np.float64, copy=False)
    X = as_rows(X)
    kernel.check(X)
    return kernel.typed(X) if isinstance(kernel, Function) else X


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """A copy of the rows or, where memory is short, the caller's own array and its checksum."""

    X: Rows
    checksum: int | None = None

    @staticmethod
    def of(X: Rows, resources: Resources) -> "TrainingRows":
        if size_in_bytes(X) <= resources.memory / 8:
            return TrainingRows(X.copy())
        return TrainingRows(X, _checksum(X))

    @property
    def borrowed(self) -> bool:
        return self.checksum is not None

    def unchanged(self) -> Rows:
        """Return the rows, unless the caller has changed them since the fit."""
        if self.borrowed and _checksum(self.X) != self.checksum:
            raise ValueError(
                "X has been changed since the fit, and was too large to be copied within "
                "max_memory. The model still predicts, but this needs its training rows. Restore "
                "X, or fit again with a larger max_memory."
            )
        return self.X


def _checksum(X: Rows) -> int:
    checksum = 0
    for part in (X.indptr, X.indices, X.data) if sparse.issparse(X) else (X,):
        for rows in spans(len(part), 2**16 // max(part[:1].size, 1) + 1):
            checksum = zlib.crc32(np.ascontiguousarray(part[rows]).data, checksum)
    return checksum
