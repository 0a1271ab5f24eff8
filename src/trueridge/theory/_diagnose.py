"""Whether a data set is nearly orthogonal, measured a tile of cosines at a time."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from trueridge._approximate.truncation import DEGREES, Orthogonality, Truncation, pairs
from trueridge._arrays import Rows, dense, spans, whole_number
from trueridge.kernels import Conjugate
from trueridge.kernels._activations import ActivationLike, resolve
from trueridge.kernels._arithmetic import NUMPY
from trueridge.kernels._measures import squared_norms, unit_rows
from trueridge.kernels._network import zero_rows
from trueridge.theory._checks import checked_rows
from trueridge.theory._diagnosis import COSINE_LIMIT, Diagnosis, NewPoints

_PAPERS_DEGREE = 2
_TILE_VALUES = 2**20


def diagnose(
    X: ArrayLike,
    activation: ActivationLike = "relu",
    *,
    Z: ArrayLike | None = None,
    degree: int | None = None,
) -> Diagnosis:
    """Tell how orthogonal the rows are, and what follows for a network's width and degree.

    Every pair of rows is visited, so the time grows like n², but no n × n matrix is stored.

    Parameters
    ----------
    X : array or sparse matrix of shape (n, n_features)
        Rows are scaled to length 1. Zero rows are counted and left out.
    activation : str, sequence of float or callable
        As for `trueridge.kernels.Conjugate`.
    Z : array or sparse matrix of shape (m, n_features), optional
        New points, whose own conditions are then checked.
    degree : int, optional
        The truncation to report on. By default it is the smallest degree ℓ up to 10 at which
        Δ_ℓ = ‖G^∘(ℓ+1) - I‖_F, for the cosines G, is at most 0.5; or 2 if there is none.

    Returns
    -------
    Diagnosis
        It prints in plain words. `largest_cosine`, `deltas`, `degree` (None if there is none)
        and `centred` describe the rows; `implicit_ridge`, `frobenius_error`, `bound`,
        `paper_bound`, `conditions_hold` and `new_points` describe the truncation.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 500))
    >>> diagnosis = diagnose(X, "relu")
    >>> diagnosis.degree, round(diagnosis.implicit_ridge, 4)
    (2, 0.0113)
    >>> print(diagnose(X + 3, "relu").degree)
    None
    """
    kernel = Conjugate(activation)
    if degree is not None:
        degree = whole_number(degree, "degree", 0, 200)
    given = checked_rows(X, "X")
    new = None if Z is None else unit_rows(_directed(checked_rows(Z, "Z", given), "Z"))
    rows = _directed(given, "X")
    centred = Orthogonality.of(*_centred_factors(rows))
    unit = unit_rows(rows)
    measured = Orthogonality.of(unit, unit, max(DEGREES, (degree or 0) + 1))
    if degree is None:
        degree = _PAPERS_DEGREE if measured.degree is None else measured.degree

    truncation = Truncation.of(activation, degree)
    delta = measured.deltas[degree]
    fourth = resolve(activation).norm(4) ** 2
    limit = truncation.implicit_ridge / (4 * fourth) if fourth else 0.0
    gaps = (
        kernel.profile(cosines, NUMPY) - truncation.kernel.profile(cosines, NUMPY)
        for cosines in pairs(unit, unit)
    )
    return Diagnosis(
        largest_cosine=measured.largest_cosine,
        deltas=measured.deltas,
        n_rows=rows.shape[0],
        n_zero_rows=given.shape[0] - rows.shape[0],
        truncated_at=degree,
        implicit_ridge=truncation.implicit_ridge,
        delta_limit=limit,
        paper_bound=2**0.5 * fourth * delta,
        frobenius_error=float(np.sqrt(2 * sum(np.sum(gap * gap) for gap in gaps))),
        centred=centred,
        new_points=None if new is None else _new_points(unit, new, degree, delta, limit),
    )


def _directed(rows: Rows, name: str) -> Rows:
    zero = zero_rows(rows)
    if zero.all():
        raise ValueError(f"Every row of {name} is zero, so there are no angles to measure.")
    return rows[np.flatnonzero(~zero)] if zero.any() else rows


def _centred_factors(rows: Rows) -> tuple[Rows, Rows]:
    """Return two matrices whose product holds the cosines of the centred rows."""
    mean = np.asarray(rows.mean(axis=0)).ravel()
    if not sparse.issparse(rows):
        unit = unit_rows(rows - mean)
        return unit, unit
    # (x - m)·(z - m) = x·z + c(x) + c(z) with c(x) = m·m/2 - x·m, so two more columns will do.
    shifts = mean @ mean / 2 - rows @ mean
    norms = squared_norms(rows)
    squares = norms + 2 * shifts
    at_mean = squares <= 1e-12 * norms
    scales = sparse.diags_array(np.where(at_mean, np.inf, squares) ** -0.5)
    extra = np.column_stack([shifts, np.ones(len(shifts))])
    left, right = (sparse.hstack([rows, sparse.csr_array(e)]) for e in (extra, extra[:, ::-1]))
    return (scales @ left).tocsr(), (scales @ right).tocsr()


def _new_points(unit: Rows, new: Rows, degree: int, delta: float, limit: float) -> NewPoints:
    largest = worst = 0.0
    for part in spans(new.shape[0], max(1, _TILE_VALUES // unit.shape[0])):
        squares = np.minimum(dense(new[part] @ unit.T) ** 2, 1)
        largest = max(largest, float(squares.max()) ** 0.5)
        worst = max(worst, float(np.sum(squares ** (degree + 1), axis=1).max()) ** 0.5)
    return NewPoints(
        largest_cosine=largest,
        delta=worst,
        scaled_delta=unit.shape[0] ** 0.5 * worst,
        joint_delta=(delta**2 + 2 * worst**2) ** 0.5,
        conditions_hold=largest <= COSINE_LIMIT and worst <= limit,
    )
