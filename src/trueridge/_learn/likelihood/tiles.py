"""Tiles of a kernel matrix, with their derivatives by the kernel's parameters.

Each derivative is a whole tile, which a second-order optimiser needs. They are made one at a time,
so the memory does not grow with their number. No bound rests on this file.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from trueridge._arrays import Array, Index
from trueridge.kernels._arithmetic import NUMPY
from trueridge.kernels._charts import Sphere, points
from trueridge.kernels._composed import (
    Constant,
    OnColumns,
    OnSphere,
    Product,
    Scaled,
    Sum,
    Transformed,
)
from trueridge.kernels._distance import RBF, RationalQuadratic
from trueridge.kernels._duals import DUALS, Dual
from trueridge.kernels._inner import Linear
from trueridge.kernels._links import Link, Links, inside
from trueridge.kernels._measures import Measure
from trueridge.kernels._periodic import Periodic
from trueridge.kernels._scaled import ScaledKernel
from trueridge.kernels._terms import mapped
from trueridge.kernels._white import White

Entries: TypeAlias = Array | float
"""A number stands for a tile in which all the entries are equal."""

Slopes: TypeAlias = Iterator[tuple[int, Entries]]
"""Positions in theta, each with a derivative by it. Those of one position add up."""


@dataclass(frozen=True)
class Tile:
    """Part of the covariance of some rows. White noise is in it only if both sides are one."""

    values: Entries
    slopes: Callable[[Entries], Slopes]
    """Gives the derivatives, each multiplied by the argument."""


Tiles: TypeAlias = Callable[[Index, Index, bool], Tile]
"""Takes rows, columns, and whether the tile's slopes will be asked for."""


def tiles_of(kernel: Any, links: Links, X: Array, weights: Array) -> Tiles:
    """Prepare a kernel for some rows. The noise of a white term is divided by their weights."""
    return _prepared(kernel, links, _View(X, weights))


@dataclass(frozen=True)
class _Motion:
    """Entry (a, b) of a matrix moves each row of a view by its inputs[a] times outputs[b]."""

    link: Link
    inputs: Array
    outputs: Array


@dataclass(frozen=True)
class _View:
    """The rows as one part of a kernel sees them."""

    X: Array
    weights: Array
    motions: tuple[_Motion, ...] = ()
    on_sphere: bool = False

    def through(self, change: Callable[[Array], Array]) -> "_View":
        """Apply a linear map of the columns."""
        motions = tuple(replace(each, outputs=change(each.outputs)) for each in self.motions)
        return replace(self, X=change(self.X), motions=motions)


def _prepared(kernel: Any, links: Links, view: _View) -> Tiles:
    def part(name: str, seen: _View = view) -> Tiles:
        return _prepared(getattr(kernel, name), inside(name, links), seen)

    match kernel:
        case ScaledKernel() | Periodic() | Linear():
            return _ProfileTiles(kernel, links, view).tile
        case Sum():
            return _sum(part("k1"), part("k2"))
        case Product():
            return _product(part("k1"), part("k2"))
        case Scaled(factor=factor):
            return _product(_number(links.get("factor"), lambda *_: factor), part("kernel"))
        case Constant(value=value):
            return _number(links.get("value"), lambda *_: value)
        case White(noise=noise):
            own = noise / view.weights
            return _number(links.get("noise"), lambda i, j: np.diag(own[i]) if i is j else 0.0)
        case OnColumns(columns=columns):
            return part("kernel", view.through(lambda X: X[:, list(columns)]))
        case OnSphere():
            return part("kernel", replace(view, on_sphere=True))
        case Transformed(matrix=matrix):
            seen = view.through(lambda X: mapped(X, matrix))
            if link := links.get("matrix"):
                own_motion = _Motion(link, view.X, np.eye(len(matrix[0])))
                seen = replace(seen, motions=(*seen.motions, own_motion))
            return part("kernel", seen)
    _refuse_motion(kernel, view)
    return lambda rows, columns, _: Tile(kernel.block(view.X[rows], view.X[columns]), _no_slopes)


def _no_slopes(_: Entries) -> Slopes:
    return iter(())


def _refuse_motion(kernel: Any, view: _View) -> None:
    if view.motions:
        where = " on the sphere" * view.on_sphere
        raise ValueError(
            f"The matrix of `transformed` cannot be learnt through {kernel!r}{where}. Multiply X "
            "by it yourself, or set optimizer=None."
        )


def _sum(first: Tiles, second: Tiles) -> Tiles:
    def tile(rows: Index, columns: Index, sloped: bool) -> Tile:
        a = first(rows, columns, sloped)
        b = second(rows, columns, sloped)
        return Tile(a.values + b.values, lambda factor: chain(a.slopes(factor), b.slopes(factor)))

    return tile


def _product(first: Tiles, second: Tiles) -> Tiles:
    def tile(rows: Index, columns: Index, sloped: bool) -> Tile:
        a = first(rows, columns, sloped)
        b = second(rows, columns, sloped)

        def slopes(factor: Entries) -> Slopes:
            yield from a.slopes(factor * b.values)
            yield from b.slopes(factor * a.values)

        return Tile(a.values * b.values, slopes)

    return tile


def _number(link: Link | None, entries: Callable[[Index, Index], Entries]) -> Tiles:
    """Return tiles that are in proportion to their one parameter."""

    def tile(rows: Index, columns: Index, _: bool) -> Tile:
        values = entries(rows, columns)

        def slopes(factor: Entries) -> Slopes:
            if link and (isinstance(values, np.ndarray) or values):
                yield link.positions[0], link.power * values * factor

        return Tile(values, slopes)

    return tile


class _ProfileTiles:
    """A profile of t, which is a sum over the columns of gamma times a part."""

    def __init__(self, kernel: Any, links: Links, view: _View) -> None:
        X = view.X
        self._links = dict(links)
        self._motions = view.motions
        self._periods: Array | None = None
        if view.on_sphere or getattr(kernel, "measure", None) is Measure.CHI2:
            _refuse_motion(kernel, view)
        if view.on_sphere:
            if kernel.measure is Measure.ABSOLUTE and (link := links.get("gamma")):
                self._links["gamma"] = replace(link, power=2 * link.power)  # it gets squared
            kernel = kernel.of_chord()
            X = points(Sphere(), X)
        if isinstance(kernel, Periodic):
            self._periods = np.broadcast_to(kernel.period, X.shape[1])
            kernel = RBF(kernel.gamma)
        self._kernel = kernel
        self._measure = kernel.measure
        self._gamma = gamma = np.full(X.shape[1], kernel.weights(X.shape[1]))
        if self._measure in (Measure.SQUARED, Measure.ABSOLUTE):
            X = X - X[0]  # so that an offset costs no digits
        self._scales = (
            np.sqrt(gamma) if self._measure in (Measure.SQUARED, Measure.INNER) else gamma
        )
        if self._periods is not None:
            self._scales = np.pi / self._periods
        self._U = X * self._scales

    def tile(self, rows: Index, columns: Index, sloped: bool) -> Tile:
        x = self._U[rows]
        z = self._U[columns]
        if self._periods is None:
            t = self._measure.between(x, z, 1.0)
        else:
            t = sum(self._part(x, z, j) for j in range(x.shape[1]))
        if not (sloped and (self._links or self._motions)):
            return Tile(self._kernel.profile(t, NUMPY), _no_slopes)
        profile = Dual.of(self._kernel.profile(Dual(t, 1.0), DUALS))

        def slopes(factor: Entries) -> Slopes:
            by_measure = profile.slope * factor
            yield from self._through_measure(x, z, t, by_measure)
            yield from self._through_matrices(rows, columns, by_measure)
            if link := self._links.get("coef0"):
                yield link.positions[0], link.power * self._kernel.coef0 * by_measure
            if link := self._links.get("shape"):
                yield link.positions[0], _by_shape(self._kernel, t) * profile.value * factor

        return Tile(profile.value, slopes)

    def _part(self, x: Array, z: Array, j: int) -> Array:
        """Return what one column adds to t, which is also t's derivative by log gamma."""
        if self._periods is not None:
            return np.asarray(self._gamma[j] * np.sin(np.subtract.outer(x[:, j], z[:, j])) ** 2)
        if self._measure is not Measure.SQUARED:
            return np.asarray(self._measure.between(x[:, [j]], z[:, [j]], 1.0))
        gap = np.subtract.outer(x[:, j], z[:, j])
        return np.asarray(np.square(gap, out=gap))

    def _by_gap(self, x: Array, z: Array, j: int) -> Array:
        """Return the derivative of t by the difference in one scaled column."""
        gap = np.subtract.outer(x[:, j], z[:, j])
        if self._periods is not None:
            return np.asarray(self._gamma[j] * np.sin(2 * gap))
        return np.asarray(2 * gap if self._measure is Measure.SQUARED else np.sign(gap))

    def _through_measure(self, x: Array, z: Array, t: Array, by_measure: Entries) -> Slopes:
        if link := self._links.get("gamma"):
            by_gamma = link.power * by_measure
            for j, position in link.free():
                yield position, (self._part(x, z, j) if link.positions[1:] else t) * by_gamma
        if link := self._links.get("period"):
            for j, position in enumerate(np.broadcast_to(link.positions, x.shape[1]).tolist()):
                against = np.add.outer(-x[:, j], z[:, j])
                yield position, self._by_gap(x, z, j) * against * by_measure

    def _through_matrices(self, rows: Index, columns: Index, by_measure: Entries) -> Slopes:
        x = self._U[rows]
        z = self._U[columns]
        for motion in self._motions:
            positions = np.reshape(motion.link.positions, (-1, len(motion.outputs))).T.tolist()
            inputs = list(zip(motion.inputs[rows].T, motion.inputs[columns].T, strict=True))
            for own, moves in zip(positions, motion.outputs * self._scales, strict=True):
                if self._measure is Measure.INNER:
                    both = (np.outer(i, z @ moves) + np.outer(x @ moves, k) for i, k in inputs)
                    yield from zip(own, (each * by_measure for each in both), strict=True)
                elif moves.any():
                    pull = sum(
                        moves[j] * self._by_gap(x, z, j) for j in np.flatnonzero(moves).tolist()
                    )
                    pull = pull * by_measure
                    yield from zip(
                        own, (np.subtract.outer(i, k) * pull for i, k in inputs), strict=True
                    )


def _by_shape(kernel: RationalQuadratic, t: Array) -> Array:
    """Return the derivative of log k by log shape."""
    ratio = t / kernel.shape
    return np.asarray(kernel.shape * (ratio / (1 + ratio) - np.log1p(ratio)))
