"""Cholesky's factorisation of a dense matrix, in the matrix's own memory."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from trueridge._arrays import Array, spans
from trueridge._products.cpu import with_llvm
from trueridge._products.interfaces import Device
from trueridge._system.blas import LARGEST_CALL, PANEL, cholesky, cross_product
from trueridge._system.lapack import invert_lower, overwrite_lower

COMPILED_ROWS = range(128, 1400)
"""At these sizes, one compiled routine factorises and inverts quicker than LAPACK on one thread."""

_ABOVE_DIAGONAL = ~np.tri(PANEL, dtype=bool)


class DenseFactor:
    """Holds L, with A = LLᵀ. The first question about A⁻¹ overwrites it with L⁻¹.

    It works in the precision of A, which may be single.
    """

    def __init__(self, lower: Array, *, inverted: bool = False) -> None:
        self._matrix = lower
        self._inverted = inverted
        self.pivots = lower.diagonal() ** (-2 if inverted else 2)

    @staticmethod
    def of(
        A: Array, device: Device | None = None, report: Callable[[float], None] = lambda _: None
    ) -> "DenseFactor | None":
        """Overwrite a C-ordered A, of which the lower triangle is read. None if it is not definite.

        The device factorises if it offers to. Otherwise `report` hears what fraction is done.
        """
        definite = None if device is None else device.cholesky(A)
        if definite is None:
            definite = cholesky(A, report)
        return DenseFactor(A) if definite and np.isfinite(A.diagonal()).all() else None

    @staticmethod
    def to_invert(A: Array) -> "DenseFactor | None":
        """Do as `of` does, for a caller that inverts many matrices, each on one thread."""
        if len(A) not in COMPILED_ROWS:
            return DenseFactor.of(A)
        W = with_llvm("fused.inverse_root").inverse_root(A)
        return None if W is None else DenseFactor(W, inverted=True)

    def solve(self, B: Array) -> Array:
        B = B.astype(self._matrix.dtype, copy=False)
        if self._inverted or not B.size:
            return np.asarray(self._matrix.T @ (self._matrix @ B))
        upper = self._matrix.T
        if B.shape[1] == 1:  # three times as quick as the routine for many columns
            solve = get_blas_funcs("trsv", [upper])
            return np.asarray(solve(upper, solve(upper, B[:, 0], trans=1))[:, None])
        return np.asarray(get_lapack_funcs("potrs", [upper])(upper, B)[0])

    def logdet(self) -> float:
        return float(np.log(self.pivots).sum())

    def inverse_diagonal(self) -> Array:
        W = self._inverse_root()
        return np.asarray(np.einsum("ij,ij->j", W, W))

    def inverse_block(self, rows: Array) -> Array:
        W = self._inverse_root()
        whole = len(rows) == len(W) and np.array_equal(rows, np.arange(len(W)))
        if whole and len(W) <= LARGEST_CALL:  # this takes a third of the operations
            overwrite_lower("lauum", lower := W.copy())
            inverse = lower + lower.T
            np.fill_diagonal(inverse, lower.diagonal())
            return np.asarray(inverse)
        return cross_product(W if whole else W[rows.min() :].take(rows, axis=1))

    def _inverse_root(self) -> Array:
        if not self._inverted:
            invert_lower(W := self._matrix)
            for some in spans(len(W), PANEL):
                size = some.stop - some.start
                np.copyto(W[some, some], 0.0, where=_ABOVE_DIAGONAL[:size, :size])
                W[some, some.stop :] = 0.0
            self._inverted = True
        return self._matrix
