"""The kernels among which the likelihood chooses, each named by a vector theta."""

from dataclasses import dataclass, replace
from itertools import count
from math import exp
from typing import Any, Protocol

import numpy as np

from trueridge._arrays import LARGEST, Array, Index
from trueridge._learn.likelihood.tiles import Entries, Slopes, Tile, Tiles, tiles_of
from trueridge.kernels._base import Kernel
from trueridge.kernels._distance import LARGEST_SHAPE
from trueridge.kernels._foreign import ForeignKernel
from trueridge.kernels._links import Link, Links
from trueridge.kernels._translation import translated

FARTHEST = 1e30
"""Learning multiplies or divides a parameter of our own kernels by this at most."""

_POSITIVE = ("factor", "value", "noise", "gamma", "period", "shape", "coef0")
"""The parameters of which theta holds the logarithm."""


@dataclass(frozen=True)
class Space:
    """Where theta may go."""

    start: Array
    bounds: Array
    """A lower and an upper one for each entry."""
    units: Array
    """For each entry, a change that alters the kernel by about its own size."""


class Family(Protocol):
    """Kernels of one form."""

    @property
    def first(self) -> Kernel:
        """The kernel at the start."""

    @property
    def space(self) -> Space: ...

    def kernel(self, theta: Array) -> Kernel:
        """Raise a ValueError if there is no such kernel."""

    def tiles(self, kernel: Kernel, X: Array, weights: Array) -> Tiles:
        """Prepare one of the family's kernels for some rows."""


@dataclass(frozen=True)
class LinkedFamily:
    """One of our kernels, in which some parameters follow theta. The start gives it back."""

    first: Kernel
    links: Links
    space: Space

    @staticmethod
    def of(kernel: Kernel, least_noise: float = 0.0) -> "LinkedFamily":
        """Free every parameter that is not 0 or None, in the order of `get_params`.

        A white term's noise may not fall under `least_noise`, unless it starts there.
        """
        positions = count()
        links: dict[str, Link] = {}
        entries: list[tuple[float, ...]] = []
        for name, value in kernel.get_params().items():
            kind = name.rpartition("__")[2]
            if kind == "matrix":
                links[name] = Link(tuple(next(positions) for _ in np.ravel(value)))
                sizes = np.linalg.norm(value, axis=1)
                units = np.where(sizes > 0, sizes, sizes.max() or 1.0).repeat(len(value[0])) / 4
                reach = FARTHEST * units
                entries += zip(np.ravel(value), -reach, reach, units, strict=True)
            elif kind in _POSITIVE and value is not None and np.any(value):
                values = np.ravel(value)
                links[name] = Link(tuple(next(positions) if each else -1 for each in values))
                limit = _limit(kind) / 2
                for each in values[values > 0]:
                    lowest = max(each / FARTHEST, min(each, least_noise) * (kind == "noise"))
                    ends = np.clip([lowest, each * FARTHEST], 1 / limit, limit)
                    entries.append((np.log(each), *np.log(ends), 1.0))
        table = np.reshape(entries, (-1, 4))
        return LinkedFamily(kernel, links, Space(table[:, 0], table[:, 1:3], table[:, 3]))

    def kernel(self, theta: Array) -> Kernel:
        change = [*(theta - self.space.start).tolist(), 0.0]  # the last is for fixed values
        kernel = self.first
        for name, link in self.links.items():
            steps = [link.power * change[position] for position in link.positions]
            kernel = _moved(kernel, name.split("__"), steps) if any(steps) else kernel
        return kernel

    def tiles(self, kernel: Kernel, X: Array, weights: Array) -> Tiles:
        return tiles_of(kernel, self.links, X, weights)


def _moved(kernel: Kernel, path: list[str], steps: list[float]) -> Kernel:
    """Change one parameter. On few rows, the constructors' checks would outlast the likelihood."""
    name, *rest = path
    value = getattr(kernel, name)
    if rest:
        value = _moved(value, rest, steps)
    elif name == "matrix":
        value = tuple(map(tuple, (value + np.reshape(steps, np.shape(value))).tolist()))
    elif isinstance(value, tuple):
        value = tuple(_scaled(name, *pair) for pair in zip(value, steps, strict=True))
    else:
        value = _scaled(name, value, *steps)
    changed = object.__new__(type(kernel))
    vars(changed).update(vars(kernel), **{name: value})
    return changed


def _scaled(name: str, value: float, step: float) -> float:
    if not step:
        return value
    if not 1 / _limit(name) <= (value := value * exp(min(step, 700.0))) <= _limit(name):
        raise ValueError(f"theta takes {name} out of its range.")
    return value


def _limit(name: str) -> float:
    return LARGEST_SHAPE if name == "shape" else LARGEST


@dataclass(frozen=True)
class ForeignFamily:
    """A kernel of scikit-learn's that differentiates itself. It has one tile, of all the rows."""

    first: ForeignKernel
    space: Space

    def kernel(self, theta: Array) -> Kernel:
        if np.array_equal(theta, self.space.start):
            return self.first
        return replace(self.first, function=self.first.function.clone_with_theta(theta))

    def tiles(self, kernel: Any, X: Array, weights: Array) -> Tiles:
        inputs = kernel.inputs(X)
        reweighted = 0.0
        if np.any(weights != 1):
            reweighted = kernel.white_noise(X, weights) - kernel.white_noise(X)

        def slopes(factor: Entries) -> Slopes:
            if np.any(reweighted):
                raise ValueError(
                    "The likelihood has no gradient under sample_weight if a kernel that trueridge "
                    "cannot translate holds white noise. Set optimizer=None, or use alpha."
                )
            gradient = kernel.function(inputs, eval_gradient=True)[1]
            return ((j, gradient[:, :, j] * factor) for j in range(gradient.shape[2]))

        def tile(rows: Index, columns: Index, sloped: bool) -> Tile:
            K = np.array(kernel.function(inputs), dtype=np.float64)
            K.flat[:: len(K) + 1] += reweighted
            return Tile(K, slopes)

        return tile


def family_of(kernel: Any, n_features: int, objects: Array | None = None) -> Family:
    """Return the family of one of our kernels, or of scikit-learn's with its own theta."""
    if isinstance(kernel, Kernel):
        return LinkedFamily.of(kernel)
    with np.errstate(divide="ignore", invalid="ignore"):
        start = np.asarray(kernel.theta, dtype=np.float64)
        bounds = np.reshape(kernel.bounds, (-1, 2))
    bounds[:, 0] = np.where(np.isnan(bounds[:, 0]), -np.inf, bounds[:, 0])  # it was negative
    space = Space(start, bounds, np.ones(len(start)))
    # A parameter of 0 cannot be scaled, but scikit-learn's kernel can be given another.
    if np.isfinite(start).all() and (ours := translated(kernel, n_features, white=True)):
        return LinkedFamily(ours.kernel, ours.links, space)
    return ForeignFamily(ForeignKernel(kernel, objects=objects), space)


def fixed_family(kernel: Kernel) -> Family:
    """Return the family of one kernel alone."""
    space = Space(np.empty(0), np.empty((0, 2)), np.empty(0))
    if isinstance(kernel, ForeignKernel):
        return ForeignFamily(kernel, space)
    return LinkedFamily(kernel, {}, space)
