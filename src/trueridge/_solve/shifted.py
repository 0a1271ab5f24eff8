"""Solves for many alphas with few Cholesky factors.

Let A = K + β·diag(1/w) be factorised, and put x = A⁻¹u. Then (K + α·diag(1/w))x = b becomes

    u + (α - β)·A⁻¹u/w = b,

whose eigenvalues lie between 1 and α/β. So for an alpha near β, conjugate gradients solves it in
a few steps, which need no product with K. Its residual is that of the first equation.
"""

import numpy as np

from trueridge._arrays import UNIT, Array
from trueridge._proof.problem import Problem
from trueridge._solve.direct import DirectSolver
from trueridge._solve.settings import Keeper, ignore
from trueridge._solve.solver import Factorisation

REACH = 12.0
"""A factor serves the alphas within this ratio of its own."""

STEPS = 50
"""At that ratio, so many steps reduce a residual to its rounding."""

SPARE = 0.02
"""A step costs far less than a check, so a solve aims at this fraction of its goal."""


def factors_needed(span: float) -> int:
    """Return how many factors serve alphas whose largest is `span` times their smallest."""
    return 1 + int(np.log(span) / np.log(REACH**2))


class ShiftedSolver(Factorisation):
    """Takes positive alphas, and factorises again only when they move out of reach."""

    def __init__(self, direct: DirectSolver, problem: Problem) -> None:
        self._direct = direct
        self._problem = problem
        self._shift = np.inf

    def solve(self, B: Array, alpha: Array, goal: Array, keep: Keeper = ignore) -> Array:
        X = np.empty(B.shape)
        left = np.ones(len(alpha), dtype=bool)
        while left.any():
            near = left & (alpha <= REACH * self._shift) & (self._shift <= REACH * alpha)
            if not near.any():
                near = left & (alpha >= alpha[left].max() / REACH**2)
                self._shift = float(np.sqrt(alpha[near].min()) * np.sqrt(alpha[near].max()))
            X[:, near] = self._conjugate_gradients(B[:, near], alpha[near], goal[near])
            left &= ~near
        return X

    def strengthen(self) -> bool:
        return self._direct.strengthen()

    def _conjugate_gradients(self, B: Array, alpha: Array, goal: Array) -> Array:
        problem = self._problem
        w = self._problem.weights
        residual = self._direct.project(self._direct.scale * B) / self._direct.scale
        unit = np.where((size := problem.norm(residual)) > 0, size, 1.0)
        residual = residual / unit
        enough = np.clip(SPARE * goal / unit, 1000 * UNIT, 0.01) ** 2
        X = np.zeros(B.shape)
        direction = residual.copy()
        square = w @ residual**2
        for _ in range(STEPS):
            if not (unmet := square > enough).any():
                break
            p = direction[:, unmet]
            x = self._direct.solve(p, np.full(p.shape[1], self._shift), goal[unmet])
            image = p + (alpha[unmet] - self._shift) * x / w[:, None]
            length = square[unmet] / (w @ (p * image))
            X[:, unmet] += length * x
            residual[:, unmet] -= length * image
            before = square[unmet]
            square[unmet] = w @ residual[:, unmet] ** 2
            direction[:, unmet] = residual[:, unmet] + square[unmet] / before * p
        return np.asarray(X * unit)
