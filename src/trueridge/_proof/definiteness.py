"""What is assumed of a kernel known only by its values, and the evidence against it.

The assumption is that √w K √w is symmetric and has no eigenvalue below -η. Each search returns a
sentence that says what it found, or an empty one. Finding nothing is no proof.
"""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array, spans
from trueridge._products.cpu import Cpu
from trueridge._products.enclosure import Encloser
from trueridge._proof.rounding import norm
from trueridge._system.blas import cholesky
from trueridge.kernels._gram import Gram

_DOUBLE = 128 * float(np.finfo(np.float64).eps)
_SINGLE = float(np.finfo(np.float32).eps)

_NEGATIVE = "the kernel matrix has a negative eigenvalue"
_ASYMMETRIC = "the kernel matrix is not symmetric"


def eigenvalue_allowance(trace: float, alpha: float, *, single: bool) -> float:
    """Return η, given the trace of √w K √w.

    If each entry is within ε√(k(x, x)k(z, z)) of a true kernel's, η = ε·trace will do. Doubles may
    hold values that were computed in single precision, so they get that allowance too, as far as
    it costs the bound next to nothing.
    """
    least = _SINGLE * trace if single else max(_DOUBLE * trace, min(_SINGLE * trace, alpha / 8))
    return max(least, 1e-300)


@dataclass(frozen=True)
class Assumption:
    """The assumption about one matrix. `scale` is √w."""

    gram: Gram
    scale: Array
    eta: float

    @np.errstate(over="ignore", invalid="ignore")
    def test_entries(self, cpu: Cpu) -> tuple[str, float]:
        """Test every pair of rows. Also return the largest weighted norm of a row or a column."""
        gram = self.gram
        scale = self.scale
        found = set()
        roots = np.sqrt(np.maximum(scale**2 * gram.diagonal(), 0.0) + 3 * self.eta)
        norms = np.zeros((2, gram.size))

        def visit(rows: slice, columns: slice, tile: Array) -> None:
            across = tile.T * scale[columns, None]
            down = gram.block(columns, rows)
            down = down * scale[columns, None]
            norms[:, rows] = np.hypot(norms[:, rows], [norm(across), norm(down)])
            if np.any(np.abs(across - down).max(axis=0) * scale[rows] > 2 * self.eta):
                found.add(_ASYMMETRIC)
            # No entry of a definite matrix exceeds the geometric mean of two on the diagonal.
            if np.any(
                (np.abs(down) / roots[columns, None]).max(axis=0) * scale[rows] > roots[rows]
            ):
                found.add(_NEGATIVE)

        cpu.tiling(gram).walk(visit)
        return _ASYMMETRIC if _ASYMMETRIC in found else "".join(found), float(norms.max())

    def test_block(self, most: int, chunk: int) -> str:
        """Factorise the matrix between evenly spaced rows, which settles it if they are all."""
        rows = np.arange(0, self.gram.size, -(-self.gram.size // most))
        block = np.empty((len(rows),) * 2)
        scale = self.scale[rows]
        for part in spans(len(rows), chunk // len(rows) + 1):
            block[part] = self.gram.block(rows[part], rows) * scale[part, None] * scale
        for part in spans(len(rows), 64):
            across = block[part, part.start :]
            down = block[part.start :, part]
            if np.abs(across.T - down).max() > 2 * self.eta:
                return _ASYMMETRIC
            down[:] = (across.T + down) / 2  # small asymmetries can add up, so both halves count
        block.flat[:: len(block) + 1] += self.eta
        return "" if cholesky(block) else _NEGATIVE

    @np.errstate(over="ignore", invalid="ignore")
    def test_directions(self, directions: Array, encloser: Encloser) -> str:
        """Measure the curvature of √w K √w along each column."""
        V = directions * self.scale[:, None]
        curvature = np.sum(V * encloser.enclose(V, np.inf).high, axis=0)
        return _NEGATIVE if np.any(curvature < -self.eta * np.sum(directions**2, axis=0)) else ""
