"""The rows of a linear model, and a verified inverse root of their Hessian: equation (12)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trueridge._arrays import UNDERFLOW, UNIT, Array, Rows, read_only, spans
from trueridge._products.sums import LONGEST, RUN
from trueridge._proof.rounding import MARGIN, Bounds, norm, norm_bounds, over, times
from trueridge._proof.trend import design_rows
from trueridge._system.blas import cross_product


@dataclass(frozen=True)
class DesignMatrix:
    """The matrix A of the centred rows, with a last column of ones if there is an intercept."""

    X: Rows
    rows: Array
    """Those of positive weight."""
    weights: Array
    centre: Array
    penalised: Array
    """1 for each feature, and 0 for the intercept."""
    chunk: int

    @staticmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(X: Rows, given: Array, constant: bool, chunk: int) -> "DesignMatrix":
        """`given` has a weight for each row of X."""
        rows = np.flatnonzero(given)
        weights = given[rows]
        centre = X.T @ (given / weights.sum()) * constant
        penalised = np.arange(X.shape[1] + constant) < X.shape[1]
        X, rows, weights, centre, penalised = map(read_only, (X, rows, weights, centre, penalised))
        return DesignMatrix(X, rows, weights, centre, penalised, chunk)

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        for part in spans(len(self.rows), min(max(self.chunk // len(self.centre), RUN), LONGEST)):
            yield part, design_rows(self.X[self.rows[part]], self.centre, len(self.penalised))

    @cached_property
    def column_norms(self) -> Array:
        """The weighted norm of each column of A."""
        norms = np.zeros(len(self.penalised))
        for part, A in self.blocks():
            norms = np.hypot(norms, norm(A, np.sqrt(self.weights[part])))
        return np.asarray(read_only(norms))

    def hessian(self, alpha: float, T: Array | None = None) -> Array:
        """Return H, or else TᵀHT, which is formed from the rows so that it keeps its digits."""
        roots = np.sqrt(alpha * self.penalised)
        H = np.diag(roots**2) if T is None else cross_product(roots[:, None] * T)
        for part, A in self.blocks():
            H += cross_product((A if T is None else A @ T) * np.sqrt(self.weights[part, None]))
        return H


@dataclass(frozen=True, eq=False)
class InverseRoot:
    """A square T for which TᵀHT is proven to be near the identity, at one alpha.

    For any row u of the design, the computed ‖uT‖ is from `least` to `most` times √(uH⁻¹uᵀ).
    """

    T: Array
    centre: Array
    alpha: float
    least: float
    most: float
    drift: float
    """The part of that which is rounding in a product with T."""
    diagonal: Array
    """The roots of the diagonal of H."""

    @staticmethod
    @np.errstate(over="ignore", invalid="ignore")
    def verified(design: DesignMatrix, alpha: float, T: Array) -> "InverseRoot | None":
        """Return None unless T comes close to its purpose."""
        T = np.array(T, dtype=np.float64)
        p = len(T)
        G = design.hessian(alpha, T)
        distance = np.linalg.norm(G - np.eye(p)) + (len(design.rows) + 2 * p) * UNIT * G.trace()
        diagonal = np.hypot(design.column_norms, np.sqrt(alpha * design.penalised))
        drift = (p + 4) * UNIT * np.sqrt(p) * np.linalg.norm(diagonal[:, None] * T)
        least = np.sqrt(1 - MARGIN * distance) - 2 * MARGIN * drift
        most = np.sqrt(1 + MARGIN * distance) + 2 * MARGIN * drift
        if not least > 0.5:
            return None
        return InverseRoot(T, design.centre, alpha, least, most, drift, diagonal)

    def norm(self, g: Array, error: Array) -> Array:
        """Bound √(gᵀH⁻¹g) for each column g, whose entries are known to within `error`."""
        p = len(g)
        error = np.abs(self.T.T) @ (error + times((p + 1) * UNIT, np.abs(g))) + 2 * p * UNDERFLOW
        return over(norm(self.T.T @ g) + norm(error), self.least)

    @np.errstate(over="ignore", invalid="ignore")
    def row_norms(self, Z: Rows, factor: float) -> Bounds:
        """Equation (22): bound √(factor·uH⁻¹uᵀ), for the row u of the design at some points."""
        p = len(self.T)
        images = design_rows(Z, self.centre, p) @ self.T
        lower, upper = norm_bounds(images.T, None, p * p * UNDERFLOW)
        root = np.sqrt(factor)
        return Bounds(lower / self.most * root, upper / self.least * root + UNDERFLOW)
