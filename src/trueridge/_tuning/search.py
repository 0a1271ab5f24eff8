"""The search: scan gamma on a few rows, then follow its best value up to all of them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf

import numpy as np
from scipy import sparse

from trueridge._arrays import Array
from trueridge._solve.settings import Progress
from trueridge._tuning.curves import ALIKE, Curve
from trueridge._tuning.decomposed import decomposed, is_primal
from trueridge._tuning.fold import NotDefiniteError
from trueridge._tuning.grids import Gammas, alpha_grid, free_terms, gamma_grids
from trueridge._tuning.race import Expectation, Race
from trueridge._tuning.stages import decomposes, subsamples
from trueridge._tuning.task import Stage, Task
from trueridge.kernels._base import Kernel
from trueridge.kernels._custom import Precomputed

SCAN = range(-18, 25, 6)
"""Where a default grid is scanned, from its middle: gamma from 1/512 to 4,096 units, by eights."""

WORTH_A_TRY = 4 * ALIKE
"""The least expected gain in the score for which one more gamma is tried."""

CONTENDING = 1.15
"""A scaling this close to the best on a subsample may yet overtake it on more rows."""


@dataclass(frozen=True)
class Candidate:
    """One kernel, scored at one stage."""

    gammas: Gammas
    position: int
    stage: Stage
    curve: Curve
    merit: float
    choice: Array
    """The index of each choice's alpha."""

    @property
    def kernel(self) -> Kernel:
        return self.gammas.kernel(self.position)

    @property
    def alpha(self) -> Array:
        return np.asarray(self.curve.alphas[self.choice])

    @property
    def mse(self) -> Array:
        """Each target's score at its alpha."""
        return np.asarray(self.curve.mse[self.choice, np.arange(self.curve.mse.shape[1])])


class Search:
    """Scores kernels as they are needed, and keeps the record."""

    def __init__(self, task: Task, alphas: Array | None, whole: Stage) -> None:
        self._task = task
        self._alphas = alphas
        self._whole = whole
        self.candidates: list[Candidate] = []

    def tune(self, kernel: Kernel, gammas: Array | None, scaling: str) -> Candidate:
        """Tune the gammas that are None: all together, and then each with the others held."""
        free = free_terms(kernel)
        winner = self.run(gamma_grids(self._task, kernel, free, gammas, scaling))
        for term in free if len(free) > 1 else ():
            other = self.run(gamma_grids(self._task, winner.kernel, [term], gammas, scaling))
            if self._task.preference.beats(other.merit, winner.merit):
                winner = other
        return winner

    def run(self, scalings: list[Gammas]) -> Candidate:
        """Return the winner, which was scored on the whole stage."""
        task = self._task
        whole = self._whole
        stages = subsamples(whole, task.settings.seed)
        if len(scalings) == len(scalings[0].values) == 1:
            # Only iteration needs to be told where among the alphas to begin.
            stages = [] if decomposes(task, scalings[0].kernel(0), whole) else stages[:2]
        leaders: list[Candidate] = []
        for stage in [*stages, whole]:
            if not leaders:
                leaders = [self._scan(gammas, stage) for gammas in scalings]
                continue
            if stage is whole:
                leaders = [self._best_scaling(leaders)]
            limit = CONTENDING * min(leader.merit for leader in leaders)
            leaders = [self._follow(leader, stage) for leader in leaders if leader.merit <= limit]
        return self._winner(self._best_scaling(leaders))

    def _best_scaling(self, leaders: list[Candidate]) -> Candidate:
        better = self._task.preference.beats(leaders[-1].merit, leaders[0].merit)
        return leaders[-1] if better else leaders[0]

    def _winner(self, leader: Candidate) -> Candidate:
        """Among the gammas that score alike, take the one whose fit is best conditioned."""
        peers = self.peers(leader.gammas, leader.stage).values()
        best = min(candidate.merit for candidate in peers)
        alike = [
            candidate
            for candidate in peers
            if not self._task.preference.beats(best, candidate.merit)
        ]
        return max(alike, key=lambda candidate: (np.median(candidate.choice), -candidate.position))

    def peers(self, gammas: Gammas, stage: Stage) -> dict[int, Candidate]:
        """Return the candidates of a grid at a stage, by position."""
        return {t.position: t for t in self.candidates if t.gammas is gammas and t.stage is stage}

    def _scan(self, gammas: Gammas, stage: Stage, guide: Candidate | None = None) -> Candidate:
        """Try all of the user's grid, or the default grid at long strides and then closely."""
        count = len(gammas.values)
        positions = [count // 2 + step for step in SCAN] if gammas.default else range(count)
        candidates = [t for p in positions if (t := self._candidate(gammas, p, stage, guide))]
        if not candidates:
            raise ValueError("The kernel overflows at every default gamma. Give gammas.")
        best = min(candidates, key=lambda candidate: candidate.merit)
        return self._climb(self._walk(best, SCAN.step) if gammas.default else best)

    def _follow(self, guide: Candidate, stage: Stage) -> Candidate:
        """Find the best gamma on more rows, given the best on fewer."""
        if not guide.gammas.default and decomposes(self._task, guide.kernel, stage):
            return self._scan(guide.gammas, stage, guide)
        first = self._candidate(guide.gammas, guide.position, stage, guide)
        assert first is not None
        return self._climb(first)

    def _beside(self, candidate: Candidate, step: int) -> Candidate | None:
        return self._candidate(
            candidate.gammas, candidate.position + step, candidate.stage, candidate
        )

    def _walk(self, best: Candidate, stride: int) -> Candidate:
        """Move while a neighbour is better: upwards first, since more rows resolve more detail."""
        beats = self._task.preference.beats
        for step in (stride, -stride):
            while (other := self._beside(best, step)) and beats(other.merit, best.merit):
                best = other
        return best

    def _climb(self, best: Candidate) -> Candidate:
        """Find the best gamma nearby: on the default grid, by doublings and then half of one."""
        if not best.gammas.default:
            return self._walk(best, 1)
        best = self._walk(best, 2)
        if (below := self._beside(best, -2)) and (above := self._beside(best, 2)):
            # A parabola through the three tells what the half would gain.
            low, high = sorted([below.merit, above.merit])
            gain = (high - low) / 4 - (high + low - 2 * best.merit) / 8 if high < inf else 0.0
            step = 1 if low == above.merit else -1
            if gain > WORTH_A_TRY * best.merit and (other := self._beside(best, step)):
                return min(best, other, key=lambda candidate: candidate.merit)
        return best

    def _candidate(
        self, gammas: Gammas, position: int, stage: Stage, guide: Candidate | None
    ) -> Candidate | None:
        """Score a kernel, once. Return None past the end of the grid."""
        task = self._task
        peers = self.peers(gammas, stage)
        if position in peers or not 0 <= position < len(gammas.values):
            return peers.get(position)
        kernel = gammas.kernel(position)
        gamma = gammas.values[position]
        try:
            kernel.check(task.X)
        except ValueError:
            if gammas.default:
                return None  # a polynomial overflows, which is where its grid ends
            raise
        label = "scoring" + ("" if np.isnan(gamma) else f" gamma = {gamma:.3g}")
        label += f" on {stage.size:,} rows"

        def observe(now: Progress) -> None:
            task.settings.observer(Progress(label, now.iteration))

        observe(Progress(label))
        best_elsewhere = min(
            (candidate.curve.upper.mean(axis=1).min() for candidate in peers.values()), default=inf
        )
        labelled = replace(task, settings=replace(task.settings, observer=observe))
        curve = self._score(labelled, kernel, stage, guide, best_elsewhere)
        merit = task.preference.merit(curve)
        choice = task.preference.choose(curve)
        self.candidates.append(Candidate(gammas, position, stage, curve, merit, choice))
        return self.candidates[-1]

    def _score(
        self,
        task: Task,
        kernel: Kernel,
        stage: Stage,
        guide: Candidate | None,
        best_elsewhere: float,
    ) -> Curve:
        alphas = alpha_grid(task, kernel, self._alphas, primal=is_primal(task, kernel, stage.size))
        if sparse.issparse(task.X) or isinstance(kernel, Precomputed):
            # The final fit does not merge such rows, so their scatter is in its training error.
            alphas = replace(alphas, limits=alphas.limits - task.unexplained(stage))
        if not decomposes(task, kernel, stage) and alphas.values.any():
            if guide is None:
                expected = Expectation(
                    np.array([1e-4 * alphas.trace]), task.preference.variance, best_elsewhere
                )
            else:
                expected = Expectation(guide.alpha, guide.mse, best_elsewhere)
            # Nothing can be proven of an indefinite kernel, so it takes the decomposition.
            with suppress(NotDefiniteError):
                return Race(task, kernel, alphas, stage, expected).run(prove=stage is self._whole)
        return decomposed(task, kernel, alphas, stage)
