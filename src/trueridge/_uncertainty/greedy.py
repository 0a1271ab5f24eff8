"""Upper bounds on the variance from a few rows, which are chosen greedily for each point.

Each step adds the rows at which the residual k - Av is the largest, so the first takes the nearest
ones. Only values of the kernel are used, so every kernel and every kind of row is served alike.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import isqrt

import numpy as np

from trueridge._arrays import Array
from trueridge._factors.detrended import Detrended
from trueridge._factors.growing import GrowingCholesky
from trueridge._products.cpu import Cpu
from trueridge._proof.variance import VarianceChecker
from trueridge._system.threads import WorkerPool

CANDIDATES = 2560
"""A point chooses among so many rows, and takes at most half of them."""

STEP = 64
"""A step adds so many rows, or a quarter as many as there are already if that is more."""

ROWS_FOR_A_POINT = 3
"""The first step of a group adds so many rows for each of its points."""

EXCESS = 0.06
"""A search ends when more rows are expected to take off under this much of the noisy variance."""

GROUP = range(8, 129)
"""The sizes of a group of nearby points that try to share their rows."""

REACH = 512
"""A group's points are nearer to its first than all but so many rows are."""


class GreedySearch:
    """Lowers the upper bounds of one checker. `noise` is the variance of a typical observation."""

    def __init__(self, checker: VarianceChecker, noise: float, cpu: Cpu) -> None:
        self._checker = checker
        self._process = checker.process
        self._noise = noise
        gram = checker.process.gram
        Z = checker.points
        resources = cpu.resources
        self._row_noise = self._process.alpha / self._process.weights
        self._magnitude = np.maximum(gram.magnitude(), 1e-150)
        self._deviation = np.sqrt(self._magnitude**2 + self._row_noise)

        shared = 4 * gram.nbytes + 8.0 * gram.size * (8 + 6 * resources.threads)
        least = shared + 8.0 * resources.threads * (12 * STEP) ** 2
        resources.require(least, f"Finding deviations from {gram.size:,} rows")
        each = (resources.memory - resources.scratch - shared) / resources.threads
        self._candidates = min(CANDIDATES, gram.size, isqrt(int(each / 8)))
        self._pool = cpu.pool_for(gram.kernel)
        one_thread = replace(resources, threads=1, memory=resources.memory // resources.threads)
        self._cpu = Cpu(one_thread, WorkerPool(1))
        self.unsettled = np.zeros(Z.shape[0], dtype=bool)
        """The points whose variance was still falling fast when they had their most rows."""
        self.rows_used = np.zeros(Z.shape[0])
        """For each point, the rows that were chosen for it alone."""

    def run(self, points: Array) -> None:
        self._pool.run(self._settle, self._groups(points))

    def _groups(self, points: Array) -> Iterator[Array]:
        """Group each point with those that are closer to it than all but a few rows are."""
        kernel = self._process.gram.kernel
        Z = self._checker.points[points]
        magnitude = np.maximum(kernel.magnitude(Z), 1e-150)
        free = np.ones(Z.shape[0], dtype=bool)
        X = self._process.gram.centres
        few = min(REACH, self._candidates // 4)
        for first in np.arange(len(free))[:, None]:
            if free[first]:
                edge = np.partition(kernel.block(Z[first], X)[0] / self._magnitude, -few)[-few]
                closeness = kernel.block(Z[first], Z)[0] / magnitude
                free[first] = False
                (near,) = np.nonzero(free & (closeness > edge))
                near = near[np.argsort(-closeness[near])[: GROUP[-1] - 1]]
                group = np.append(first, near) if len(near) + 1 in GROUP else first
                free[group] = False
                yield points[group]

    def _settle(self, points: Array) -> None:
        """Rows are shared only where few are needed, since a solve costs their number cubed."""
        if len(points) == 1:
            self.unsettled[points] = self._search(points, self._candidates // 2) > 4 * EXCESS
        elif self._search(points, self._candidates // 4) > EXCESS:
            for part in self._halves(points) if len(points) // 4 in GROUP else points[:, None]:
                self._settle(part)
        else:
            self._review(points)

    def _review(self, points: Array) -> None:
        """Search a group's least certain points alone, for as long as that gains much.

        Shared rows serve those points worst, and the search cannot see what it has missed.
        """
        shared = self._checker.variances().upper[points]
        for place in np.argsort(-shared)[:, None]:
            self._settle(points[place])
            alone = self._checker.variances().upper[points[place]]
            if shared[place] - alone <= EXCESS * (alone + self._noise):
                break

    def _halves(self, points: Array) -> list[Array]:
        """Cut a group across the line between two of its points that are far apart."""
        Z = self._checker.points[points]
        K = self._process.gram.kernel.block(Z, Z)
        one = K[0].argmin()
        return np.array_split(points[np.argsort(K[one] - K[K[one].argmin()])], 2)

    def _nearest(self, points: Array, count: int) -> tuple[Array, Array]:
        """Return the rows that tell the most about some point, and a few from all over.

        Also return their kernel values, with a column for each point.
        """
        gram = self._process.gram
        Z = self._checker.points[points]
        closeness = np.abs(gram.kernel.block(Z[:1], gram.centres)[0]) / self._deviation
        stride = 16 * gram.size // count
        closeness[::stride] = np.inf  # for an intercept or a trend
        # The other points lie near the first, so their rows are among its own.
        most = min(count * (1 if len(points) == 1 else 2), gram.size)
        rows = np.sort(np.argpartition(closeness, -most)[-most:])
        k = self._cpu.cross_matrix(gram.kernel, Z, gram.centres[rows])
        closeness = np.where(rows % stride, np.abs(k).max(axis=0) / self._deviation[rows], np.inf)
        best = np.sort(np.argpartition(closeness, -count)[-count:])
        return rows[best], k.T[best]

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def _search(self, points: Array, most: int) -> float:
        """Choose up to `most` rows and have them checked. Return the excess that is expected."""
        checker = self._checker
        kernel = self._process.gram.kernel
        rows, k = self._nearest(points, 2 * most)
        X = self._process.gram.centres[rows]
        noise = self._row_noise[rows]
        basis = self._process.basis
        H = basis.H[rows]
        h = checker.basis_columns(points)
        to_candidates = self._cpu.cross_rows(kernel, X, X)
        entries = np.empty((most, len(rows)))  # between the chosen rows and all the candidates
        chosen = np.empty(0, dtype=np.intp)
        factor = GrowingCholesky()
        residual = k
        variance = checker.prior[points]
        excess = np.inf
        history: list[tuple[int, Array]] = []
        while True:
            gain = (residual**2 / (variance + self._noise)).max(axis=1) / (noise + variance.mean())
            gain[chosen] = -1.0
            count = min(
                max(STEP, len(chosen) // 4 or ROWS_FOR_A_POINT * len(points)), most - len(chosen)
            )
            new = np.argpartition(gain, -count)[-count:]
            entries[len(chosen) :][:count] = own = to_candidates(new)
            chosen = np.append(chosen, new)
            factor.extend(own[:, chosen], noise[new])
            best = Detrended(factor, H[chosen]).krige(k[chosen], h)
            variance = np.maximum(checker.prior[points] - best.explained, 0.0)
            if history:
                # Suppose that the excess falls as 1/rows, as a mean's variance does. One step can
                # be unlucky, so two are taken together.
                before, last = history[-2:][0]
                fall = np.max((last - variance) / (variance + self._noise))
                excess = fall * before / (len(chosen) - before)
                excess *= 1 if len(points) == 1 else 2  # a step serves only some of a group
            history.append((len(chosen), variance))
            if excess <= EXCESS or len(chosen) == most:
                break
            residual = k + H @ best.multipliers
            residual -= entries[: len(chosen)].T @ best.vectors
        checker.check_above(points, best.vectors, self._cpu, rows[chosen])
        self.rows_used[points] = len(chosen) * (len(points) == 1)
        return float(excess)
