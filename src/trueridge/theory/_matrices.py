"""A kernel matrix and an approximation of it."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.utils import check_array

from trueridge._arrays import UNIT, Array, dense, unmasked
from trueridge._proof.training_bounds import TrainingBounds
from trueridge._system.blas import cross_product
from trueridge.kernels._measures import unit_rows
from trueridge.theory._checks import checked_matrix, checked_rows, checked_size

_INDEFINITE = 1e-6
"""A negative eigenvalue beyond this share of ‖K‖_F is no rounding, even of single precision."""


def nystrom(K: ArrayLike, S: ArrayLike) -> Array:
    """Return the Nyström approximation K̃ = KS(SᵀKS)⁺SᵀK, for which 0 ⪯ K̃ ⪯ K.

    Parameters
    ----------
    K : array of shape (n, n)
        Positive semidefinite. It may be singular.
    S : array of shape (n, m)
        The sketch. Only the span of its columns matters.

    Returns
    -------
    array of shape (n, n)

    Examples
    --------
    >>> nystrom([[4, 2], [2, 3]], [[1], [0]])
    array([[4., 2.],
           [2., 1.]])
    """
    matrix = checked_matrix(K, "K")
    if len(shape := np.shape(S)) != 2 or shape[0] != len(matrix) or not shape[1]:
        raise ValueError(
            f"The sketch S must have shape ({len(matrix)}, m), with a row for each row of K and "
            f"at least one column; got {shape}."
        )
    # An orthonormal basis keeps the conditioning of S out of the pseudoinverse.
    basis = linalg.orth(unit_rows(dense(checked_rows(S, "S")).T).T)
    image = matrix @ basis
    values, vectors = linalg.eigh(basis.T @ image)
    size = linalg.norm(matrix.ravel())
    _check_semidefinite(values, size, "K")
    kept = values > max(4 * UNIT * len(matrix) * size, -2 * values.min(initial=0))
    factor = image @ (vectors[:, kept] / np.sqrt(values[kept]))
    return cross_product(factor.T)


def training_bounds(
    K: ArrayLike, approximation: ArrayLike, y: ArrayLike, alpha: float
) -> TrainingBounds:
    """Bound how far a fit moves **on the training rows** when K is replaced by an approximation.

    The result says nothing about new points; `trueridge.audit` does.

    Parameters
    ----------
    K, approximation : arrays of shape (n, n)
        Both positive semidefinite.
    y : array of shape (n,) or (n, n_targets)
    alpha : float
        Positive.

    Returns
    -------
    TrainingBounds
        `fitted_values` and `coefficients` are the best bounds, in Euclidean norm, for each target.
        `simple`, `sharp` and `after_solving` are the three on the fitted values, and `delta` is
        the spectral norm of the matrices' difference.

    Examples
    --------
    >>> print(training_bounds([[3]], [[1]], [1], alpha=2))
    On the training rows only, with ‖K - K̃‖₂ <= 2:
      the fitted values are within 0.5 of the exact model's, in Euclidean norm;
      the coefficients are within 0.25.
    This says nothing about predictions at new points. Use audit for those.
    """
    exact = checked_matrix(K, "K")
    rough = checked_matrix(approximation, "approximation", exact)
    targets = check_array(unmasked(y, "y"), ensure_2d=False, dtype=np.float64, input_name="y")
    if len(targets) != len(exact):
        raise ValueError(f"K has {len(exact)} rows, but y has {len(targets)}.")
    if not (alpha := checked_size(alpha, "alpha")):
        raise ValueError("The training bounds need a positive alpha.")
    values, vectors = linalg.eigh(rough)
    _check_semidefinite(values, linalg.norm(values), "approximation")
    _check_semidefinite(linalg.eigvalsh(exact), linalg.norm(exact.ravel()), "K")
    solved = (targets.T @ vectors) / (np.maximum(values, 0) + alpha)
    delta = float(np.abs(linalg.eigvalsh(exact - rough)).max())
    return TrainingBounds.of(
        delta, alpha, np.linalg.norm(targets, axis=0), np.linalg.norm(solved, axis=-1)
    )


def concentration(K: ArrayLike, approximation: ArrayLike, alpha: float) -> float:
    """Return t = ‖A^(-1/2)(K̃ - K)A^(-1/2)‖₂, for A = K + αI and an approximation K̃.

    It is the least t with (1 - t)A ⪯ K̃ + αI ⪯ (1 + t)A. For N random features it falls
    like √(n/N), up to logarithms.

    Parameters
    ----------
    K, approximation : arrays of shape (n, n)
    alpha : float
        It may be 0 if K is positive definite.

    Examples
    --------
    >>> concentration([[3, 0], [0, 1]], [[4, 0], [0, 1]], alpha=1)
    0.25
    """
    exact = checked_matrix(K, "K")
    rough = checked_matrix(approximation, "approximation", exact)
    shifted = exact + checked_size(alpha, "alpha") * np.eye(len(exact))
    try:
        return float(np.abs(linalg.eigvalsh(rough - exact, shifted)).max())
    except linalg.LinAlgError as error:
        raise ValueError("K + alpha·I is not positive definite. Raise alpha.") from error


def _check_semidefinite(values: Array, size: float, name: str) -> None:
    if values.min(initial=0) < -_INDEFINITE * size:
        raise ValueError(
            f"{name} must be positive semidefinite, but has an eigenvalue of "
            f"{values.min():.3g} or less."
        )
