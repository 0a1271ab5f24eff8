"""Finds an inverse root of a Hessian. No bound trusts it: `InverseRoot` verifies what it gives."""

import numpy as np
from scipy.linalg import lapack

from trueridge._arrays import UNIT, Array
from trueridge._proof.design import DesignMatrix
from trueridge._system.blas import cholesky


@np.errstate(all="ignore")
def whitening(design: DesignMatrix, gram: Array, alpha: float, closeness: float) -> Array | None:
    """Return a T with TᵀHT near the identity, by Cholesky's method with a shift, repeated.

    `gram` is the Hessian without its ridge.
    """
    H = gram + np.diag(alpha * design.penalised)
    T = np.eye(len(gram))
    p = len(gram)
    shift = 16 * p * np.sqrt(len(design.rows)) * UNIT
    for _ in range(4):
        scale = np.sqrt(H.diagonal())
        H = H / scale / scale[:, None]
        np.fill_diagonal(H, 1 + shift)
        if not (np.isfinite(H).all() and cholesky(H)):
            return None
        inverse = np.triu(lapack.dtrtri(H.T)[0])
        T = T @ (inverse / scale[:, None])
        if shift * np.sum(inverse**2) < closeness:  # the shift has changed next to nothing
            break
        H = design.hessian(alpha, T)
    return T
