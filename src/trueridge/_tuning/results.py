"""What a finished search tells its user."""

from dataclasses import dataclass

import numpy as np

from trueridge._arrays import Array
from trueridge._proof.held_out import over_targets
from trueridge._tuning.curves import Kind, Preference
from trueridge._tuning.search import Candidate
from trueridge._tuning.task import Task
from trueridge.kernels._base import Kernel
from trueridge.kernels._composed import OnColumns, OnSphere, Scaled
from trueridge.kernels._scaled import Gamma

_KINDS = np.array([kind.name.lower() for kind in Kind])


@dataclass(frozen=True, eq=False)
class Tuning:
    """What a search chose, and all that it scored."""

    alpha: float | Array
    gamma: float | Array | None
    """None unless the kernel has just one term."""
    scaling: str
    criterion: str
    mse: Array
    """For each target."""
    results: dict[str, Array]

    @staticmethod
    def of(
        task: Task,
        candidates: list[Candidate],
        winner: Candidate,
        per_target: bool,
        stands_in: bool,
    ) -> "Tuning":
        return Tuning(
            winner.alpha if per_target else float(winner.alpha[0]),
            _only_gamma(winner.kernel),
            winner.gammas.scaling,
            winner.stage.criterion,
            winner.mse + task.unexplained(winner.stage),
            _table(task, candidates, winner, stands_in=stands_in),
        )


def _only_gamma(kernel: Kernel) -> float | Array | None:
    """Return the gamma under any multiples, `on` and `on_sphere`."""
    if isinstance(kernel, Scaled | OnColumns | OnSphere):
        return _only_gamma(kernel.kernel)
    gamma: Gamma = getattr(kernel, "gamma", None)
    return np.array(gamma) if isinstance(gamma, tuple) else gamma


def _table(
    task: Task, candidates: list[Candidate], winner: Candidate, *, stands_in: bool
) -> dict[str, Array]:
    """Return columns with a row for each candidate at each stage, averaged over the targets.

    A score on a subsample, or one that `stands_in` for the criterion asked for, is only an
    estimate of the score that matters, and nothing bounds the difference.
    """
    parts = []
    for candidate in candidates:
        curve = candidate.curve
        count = len(candidate.curve.alphas)
        estimate = stands_in or candidate.stage is not winner.stage
        shift = task.unexplained(candidate.stage).mean()
        proven = over_targets(curve.lower, curve.upper, shift)
        chosen = np.isin(np.arange(count), winner.choice) & (candidate is winner)
        columns = {
            "scaling": candidate.gammas.scaling,
            "gamma": candidate.gammas.values[candidate.position],
            "alpha": curve.alphas,
            "n_samples": candidate.stage.size,
            "mse": curve.mse.mean(axis=1) + shift,
            "mse_lower": 0.0 if estimate else proven.lower,
            "mse_upper": np.inf if estimate else proven.upper,
            "kind": _KINDS[Kind.ESTIMATED if estimate else curve.kind.max(axis=1)],
            "chosen": chosen,
        }
        parts.append({key: np.broadcast_to(value, count) for key, value in columns.items()})
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def alpha_edges(winner: Candidate, preference: Preference) -> list[str]:
    """Return a warning for each end of the user's alphas at which the best lies."""
    best = preference.ranked(winner.curve).argmin(axis=0)
    return _edges("alpha", winner.curve.alphas, best[best == winner.choice], len(best))


def gamma_edges(winner: Candidate, peers: dict[int, Candidate]) -> list[str]:
    """Likewise for the user's gammas."""
    best = min(peers, key=lambda position: peers[position].merit)
    return _edges("gamma", winner.gammas.values, np.array([best] * (best == winner.position)), 1)


def _edges(name: str, grid: Array, best: Array, choices: int) -> list[str]:
    messages = []
    for end, position, wider in (("smallest", 0, "smaller"), ("largest", len(grid) - 1, "larger")):
        if len(grid) > 1 and grid[position] > 0 and (count := np.sum(best == position)):
            whose = f" for {count} of {choices} targets" * (choices > 1)
            messages.append(
                f"The best {name}{whose} is {grid[position]:.3g}, at the edge of the grid: the "
                f"{end} of {name}s. Add {wider} values, or leave {name}s=None."
            )
    return messages
