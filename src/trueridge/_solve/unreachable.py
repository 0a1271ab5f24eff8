"""Sees early that alpha is too small for any number of passes to end in a certificate."""

from dataclasses import replace

import numpy as np

from trueridge._arrays import Array
from trueridge._products.cpu import Cpu
from trueridge._proof.dual import DualChecker
from trueridge._solve.direct import DirectSolver
from trueridge._solve.plan import Planner
from trueridge._solve.settings import Settings, ignore

PASSES = 5
"""What such a fit gets, unless the user sets `max_iter`."""

SUSPECT = 1e9
"""A trace of less than this many alphas is not worth a test."""

_ROWS = 1000


def is_unreachable(checker: DualChecker, aim: Array, cpu: Cpu) -> bool:
    """Solve for two runs of neighbouring rows, and scale up the rounding that each of them meets.

    Rounding grows at least in proportion to the rows. Both runs must agree, so that one odd pair
    of rows cannot decide. A tight `tol` does not count, since a fit that stops at the precision
    floor may still be very accurate.
    """
    n = checker.gram.size
    aim = np.maximum(aim, checker.tolerance(Settings.tol))
    size = min(n // 2, _ROWS)
    if size < 100 or not cpu.resources.fits(8 * size * (4 * size + 16 * len(aim))):
        return False
    runs = (np.arange(size) + k * (n - size) // 4 for k in (1, 3))
    return all(np.all(_floor(checker, rows, cpu) * n / size > aim) for rows in runs)


def _floor(checker: DualChecker, rows: Array, cpu: Cpu) -> Array:
    """Return each target's precision floor on these rows alone, or 0 if there is none to tell."""
    whole = checker.problem
    targets = np.arange(len(checker.problem.alpha))
    problem = replace(whole, y=whole.y[rows], weights=whole.weights[rows])
    part = DualChecker(checker.gram.take(rows), problem, np.arange(len(rows)), cpu, store=False)
    if not part.provable:
        return np.zeros(len(targets))
    planner = Planner(part.gram, cpu.capabilities(part.gram), cpu.resources)
    solver = DirectSolver(part.gram, part.problem, planner, cpu, ignore)
    a = solver.solve(part.problem.y, problem.alpha, np.zeros(len(targets)))
    return part.check(a, targets, None).floor.at(part.largest_norm)
