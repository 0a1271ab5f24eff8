"""Stochastic gradient descent on a kernel's parameters and alpha together."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from trueridge._arrays import Array
from trueridge._learn.blocks import Blocks
from trueridge._learn.objective import BlockFit, Targets, Totals
from trueridge._products.cpu import Cpu
from trueridge._solve.settings import Progress, Settings
from trueridge._system.blas_limits import blas_threads
from trueridge._system.resources import Resources

Values: TypeAlias = dict[str, Array]
"""An array for each parameter, by name."""

Chain: TypeAlias = Callable[[Array], Values]
"""Turns a derivative by the entries of a block into the derivatives by the parameters."""

FIRST_STEP = 0.15
"""How far a logarithm may move in a step, until the broad shape of the kernel has been found."""

FARTHEST = 25.0
"""By default, no parameter goes farther from its start than this."""

LONGEST_GRADIENT = 2.0
"""A gradient is cut to this multiple of the geometric mean of recent ones' lengths."""

ROW_NOISE_FOR_SINGLE = 1e-6
"""If the noise exceeds this for each row of a block, single precision leaves about two digits."""

MOST_JUMPS = 64
JUMP_GAIN = 0.75
"""So many jumps are tried at most, and one is kept if it leaves this fraction of the error."""

FEWEST_FOR_JUMPS = 100
"""With fewer rows, a jump could gain that much by chance."""


@dataclass(frozen=True)
class Parameter:
    """An array that starts at 0, or as near as its limits allow, with a Gaussian prior about 0."""

    shape: tuple[int, ...]
    precision: float = 0.0
    speed: float = 1.0
    jump: float = 0.0
    """Before the descent, each entry is tried this much higher."""
    lowest: Array | float = -FARTHEST
    highest: Array | float = FARTHEST

    def start(self) -> Array:
        return np.array(np.clip(np.zeros(self.shape), self.lowest, self.highest))


class BlockFamily(Protocol):
    """Kernels on the rows of a sample, which depend smoothly on some parameters."""

    parameters: dict[str, Parameter]

    def block(self, values: Values, rows: Array, single: bool = False) -> tuple[Array, Chain]:
        """Return a new array of the kernel between these rows. It may be `single` in precision."""

    def points(self, values: Values) -> Array | None:
        """Return coordinates for all rows, in which near rows have a large kernel value."""


@dataclass(frozen=True)
class Schedule:
    """How to learn. Alphas are relative to the mean of k(x, x), and for rows of weight 1."""

    steps: int
    block_size: int
    likelihood: float
    """The weight of the marginal likelihood. The rest goes to the leave-one-out error."""
    least_alpha: float
    longest_step: float = FIRST_STEP
    first_alpha: float = 0.3

    def length(self, step: int) -> float:
        """Return how far a logarithm may move. That is longest half way, and then falls to 0."""
        lengths = [FIRST_STEP, FIRST_STEP, self.longest_step, 0.0]
        return float(np.interp(step / self.steps, [0, 0.25, 0.5, 1], lengths))


def block_size(rows: int, features: int, terms: int, resources: Resources) -> int:
    """Return a size that grows with the rows, and shrinks if they are wide or memory is short."""
    # The largest is no power of two, at which transposing a block would thrash the cache.
    size = np.clip(np.sqrt(30 * rows), 256, 528) * min(1.0, (150 / max(features, 1)) ** 0.5)
    while size > 32 and not resources.fits(2 * block_bytes(size, features, terms)):
        size *= 0.9
    return max(int(size), 32)


def block_bytes(size: float, features: int, terms: int) -> float:
    return 8 * size * ((8 + 4 * terms) * size + 8 * features)


class _Adam:
    """Kingma and Ba (2015), with short memories, since there are only a few hundred steps."""

    def __init__(self, parameters: dict[str, Parameter], rows: int) -> None:
        self._parameters = parameters
        self._rows = rows
        self._count = 0
        self._usual_length = 0.0
        self.values = {name: each.start() for name, each in parameters.items()}
        self._moments = {name: np.zeros((2, *each.shape)) for name, each in parameters.items()}

    def step(self, gradients: list[Values], length: float) -> None:
        self._count += 1
        total = {name: np.sum([each[name] for each in gradients], axis=0) for name in self.values}
        total = self._clipped(total)
        for name, parameter in self._parameters.items():
            value = self.values[name]
            moments = self._moments[name]
            g = total[name] + 2 * parameter.precision / self._rows * value
            moments += [0.2 * (g - moments[0]), 0.05 * (g * g - moments[1])]
            mean = moments[0] / (1 - 0.8**self._count)
            square = moments[1] / (1 - 0.95**self._count)
            value -= length * parameter.speed * mean / (np.sqrt(square) + 1e-7)
            np.clip(value, parameter.lowest, parameter.highest, out=value)

    def _clipped(self, gradient: Values) -> Values:
        """A block with an extreme row may have 50 times the usual gradient, and undo many steps."""
        if not (length := float(np.sqrt(sum(np.vdot(g, g) for g in gradient.values())))):
            return gradient
        usual = self._usual_length or length
        self._usual_length = usual**0.9 * length**0.1
        factor = min(1.0, LONGEST_GRADIENT * usual / length)
        return {name: factor * g for name, g in gradient.items()}


def _jump(parameters: dict[str, Parameter], values: Values, loss: Callable[[], float]) -> None:
    """Make the best jump, for as long as one helps much.

    A target that varies quickly along one column looks like noise to a wide kernel, so that no
    gradient leads to it.
    """
    jumps = [
        (values[name], index, parameter.jump)
        for name, parameter in parameters.items()
        for index in (np.ndindex(parameter.shape) if parameter.jump else ())
    ]

    def loss_after(value: Array, index: tuple[int, ...], length: float) -> float:
        before = value[index]
        value[index] = value[index] + length
        found = loss()
        value[index] = before
        return found

    while 0 < len(jumps) <= MOST_JUMPS:
        losses = [loss_after(*jump) for jump in jumps]
        if not min(losses) < JUMP_GAIN * loss():
            return
        value, index, length = jumps.pop(int(np.argmin(losses)))
        value[index] += length


def descend(
    family: BlockFamily, targets: Targets, schedule: Schedule, settings: Settings, cpu: Cpu
) -> tuple[Values, float]:
    """Return the parameters and alpha. They depend on the seed, but not on the threads."""
    adam = _Adam(family.parameters | {"alpha": Parameter(())}, len(targets.y))
    values = adam.values
    blocks = Blocks(targets, schedule.block_size, settings.seed)
    # The likelihood takes rows to be independent, which the rows of a group are not.
    likelihood = schedule.likelihood if targets.groups is None else 0.0

    def fit(rows: Array) -> tuple[BlockFit, Chain]:
        own = targets.take(rows)
        least_noise = schedule.first_alpha * np.exp(values["alpha"]) / own.weights.max()
        least_noise += schedule.least_alpha
        A, chain = family.block(values, rows, least_noise > ROW_NOISE_FOR_SINGLE * len(rows))
        size = float(A.diagonal().mean()) or 1.0
        learnt = size * schedule.first_alpha * np.exp(values["alpha"]) / own.weights
        noise = learnt + size * schedule.least_alpha / np.minimum(own.weights, 1.0)
        A.flat[:: len(A) + 1] += noise

        def through_noise(W: Array) -> Values:
            by_alpha = W.diagonal() @ learnt
            W.flat[:: len(W) + 1] += W.diagonal() @ noise / (size * len(W))
            return chain(W) | {"alpha": by_alpha}

        return BlockFit(A, own), through_noise

    def gradients() -> list[Values]:
        fits = list(cpu.pool.map(fit, blocks.draw()))
        totals = Totals.of([each for each, _ in fits])
        if min(totals.energy, totals.loss) <= 0:  # constant targets say nothing of the kernel
            return []
        return list(cpu.pool.map(lambda f: f[1](f[0].derivative(totals, likelihood)), fits))

    between_placings = max(20, len(targets.y) // 4000)
    with blas_threads(1):
        if len(targets.y) >= FEWEST_FOR_JUMPS:
            rows = blocks.draw()[0]
            with suppress(np.linalg.LinAlgError):  # an indefinite kernel needs a larger alpha
                _jump(family.parameters, values, lambda: fit(rows)[0].loss)
        for step in range(schedule.steps if len(targets.y) > 2 else 0):
            settings.observer(Progress("learning the kernel", step, done=step / schedule.steps))
            if step % between_placings == 0:
                blocks.place(family.points(values), between_placings, cpu.pool)
            try:
                adam.step(gradients(), schedule.length(step))
            except np.linalg.LinAlgError:  # alpha has sunk into the rounding of the block
                values["alpha"] += 2.0
    return values, float(schedule.first_alpha * np.exp(values["alpha"]) + schedule.least_alpha)
