"""Learns a gamma for each column of each term of a user's kernel, and the weights of its sums."""

from dataclasses import replace
from itertools import zip_longest
from math import prod
from typing import Any

import numpy as np

from trueridge._arrays import LARGEST, Array, Rows, dense
from trueridge._learn import distances
from trueridge._learn.blocks import Sample
from trueridge._learn.descent import (
    FARTHEST,
    Chain,
    Parameter,
    Schedule,
    Values,
    block_size,
    descend,
)
from trueridge._learn.likelihood import periods
from trueridge._learn.likelihood.observations import Observations
from trueridge._learn.objective import Targets
from trueridge._products.cpu import Cpu
from trueridge._products.space import coordinates, is_spatial
from trueridge._solve.settings import Settings
from trueridge._tuning.grids import mean_squares
from trueridge.kernels._base import Kernel
from trueridge.kernels._charts import Circles
from trueridge.kernels._composed import (
    Constant,
    OnColumns,
    OnSphere,
    Product,
    Scaled,
    Sum,
    Transformed,
    rebuilt,
)
from trueridge.kernels._duals import DUALS, Dual, Partials
from trueridge.kernels._measures import MANY_FEATURES, Measure
from trueridge.kernels._periodic import Periodic
from trueridge.kernels._scaled import ScaledKernel
from trueridge.kernels._terms import Term, fold, mapped, terms_of
from trueridge.kernels._translation import NO_LIMITS, Limits, Range


def can_learn(kernel: Kernel) -> bool:
    """Tell whether a kernel has any gamma or any sum."""
    has_sum = fold(kernel, lambda _: 1.0, lambda _: 1.0) > 1
    return has_sum or any(isinstance(term.kernel, ScaledKernel) for term in terms_of(kernel))


def learn_scales(
    kernel: Kernel, limits: Limits, X: Rows, targets: Targets, settings: Settings, cpu: Cpu
) -> Kernel:
    """Return a kernel of the same form. Within its limits, a given gamma is only a start."""
    sample = Sample.of(X, targets)
    if not all(allowed and allowed.fixed for allowed in limits.periods):
        kernel = _with_periods(kernel, limits, X, sample, settings.seed, cpu)
    family = ScaledFamily(kernel, X[sample.rows], limits)
    n = len(sample.rows)
    terms = terms_of(kernel)
    widths = (term.width(X) for term in terms if isinstance(term.kernel, ScaledKernel))
    size = block_size(n, sum(widths), len(terms), cpu.resources)
    # Long steps let the gamma of a useless column fall by many orders of magnitude.
    steps = int(np.clip(n / 40, 140, 300))
    # A kernel that needed less than this alpha would get a larger one, which a fit can certify, and
    # would then smooth data that have no noise.
    least_alpha = 1e-9 * min(n, 1000)
    schedule = Schedule(steps, size, likelihood=0.5, least_alpha=least_alpha, longest_step=0.5)
    values, _ = descend(family, sample.targets, schedule, settings, cpu)
    learnt = family.kernel(values)
    if any(limits.numbers):
        return learnt
    # Only the ratios of the weights were learnt, so the kernel keeps the size that it was given.
    return _rescaled(learnt, _size(kernel, X) / _size(learnt, X))


def _with_periods(
    kernel: Kernel, limits: Limits, X: Rows, sample: Sample, seed: int, cpu: Cpu
) -> Kernel:
    some = np.random.default_rng(seed).permutation(len(sample.rows))[: periods.ROWS]
    targets = sample.targets.take(some)
    H = np.ones((len(some), targets.trend.terms))
    data = Observations(
        dense(X[sample.rows[some]]), targets.y, H, np.zeros(len(H)), targets.weights
    )
    ranges = [np.array(_logarithms(allowed)) for allowed in limits.periods]
    return periods.with_likely_periods(kernel, ranges, data, cpu)


class ScaledFamily:
    """The parameters are logarithms: of each term's gammas, together and apart, and of numbers."""

    def __init__(self, kernel: Kernel, X: Rows, limits: Limits = NO_LIMITS) -> None:
        self._X = X
        self._gammas: dict[int, Array] = {}
        self.parameters: dict[str, Parameter] = {}
        starts: set[Term] = set()
        for index, (term, allowed) in enumerate(zip_longest(terms_of(kernel), limits.gammas)):
            if not isinstance(term.kernel, ScaledKernel) or (allowed and allowed.fixed):
                continue
            gamma = self._given_gamma(term) if allowed else self._first_gamma(term, starts)
            self._gammas[index] = gamma
            self._add_gamma(index, gamma, allowed)
        self._start = rebuilt(kernel, lambda i, leaf: _with_gamma(leaf, self._gammas.get(i)))
        if any(limits.numbers):
            ranges = np.array([_logarithms(allowed) for allowed in limits.numbers])
        else:
            self._start = _with_equal_weights(self._start, X)
            ranges = np.tile(_logarithms(None), (_count_numbers(self._start), 1))
        lowest, highest = ranges.reshape(-1, 2).T
        self.parameters["numbers"] = Parameter(lowest.shape, 0.01, lowest=lowest, highest=highest)

    def _add_gamma(self, index: int, gamma: Array, allowed: Range | None) -> None:
        # The more columns there are, the more evidence it takes to set one apart.
        precision = min(gamma.size / 200, 10 * (gamma.size / self._X.shape[0]) ** 2)
        together = Parameter((), 0.001)
        apart = Parameter(gamma.shape, precision, jump=5.0)
        if allowed:  # a limit is on each column's whole change
            lowest, highest = _logarithms(allowed)
            together = replace(together, speed=0.0)
            apart = replace(apart, jump=0.0, lowest=lowest, highest=highest)
        self.parameters[f"together {index}"] = together
        self.parameters[f"apart {index}"] = apart

    def _even_gamma(self, term: Term) -> Array:
        """Give each column an equal part of a measure of about 1."""
        measure = term.kernel.measure
        rows = term.rows(self._X)
        squares = mean_squares(rows, np.ones(rows.shape[0]), centred=measure is not Measure.INNER)
        sizes = squares if measure in (Measure.SQUARED, Measure.INNER) else np.sqrt(squares)
        sizes = _by_column(term, sizes)
        varies = sizes > 1e-200
        return np.asarray(
            np.divide(1, sizes * varies.sum(), out=np.zeros_like(sizes), where=varies)
        )

    def _given_gamma(self, term: Term) -> Array:
        """Return the term's own gamma, with a value for each column."""
        width = term.width(self._X)
        shape = _by_column(term, np.zeros(width)).shape
        given = np.broadcast_to(term.kernel.weights(width), width)
        return np.array(given[: prod(shape)].reshape(shape))

    def _first_gamma(self, term: Term, starts: set[Term]) -> Array:
        """Return a gamma at which the kernel has a gradient, and which no like term starts from.

        A given gamma is kept unless all the rows look alike under it, or even neighbours do not.
        """
        kernel: Any = term.kernel
        gamma = even = self._even_gamma(term)
        step = 16.0
        if kernel.gamma is not None:
            given = self._given_gamma(term)
            power = 2 if kernel.measure is Measure.SQUARED else 1
            between_neighbours = self._X.shape[0] ** (power / max(int(np.count_nonzero(given)), 1))
            most = 30 if kernel.measure is Measure.INNER else max(between_neighbours, 30)
            gamma = np.clip(given, even / 100, even * most) * (given > 0)
            step = 1 / 16 if np.any(gamma > 30 * even) else 16.0
        # Terms that started equal would stay equal.
        for _ in range(5):
            start = replace(term, kernel=replace(kernel, gamma=np.minimum(gamma, LARGEST)))
            if start not in starts:
                break
            gamma = gamma * step
        starts.add(start)
        return np.asarray(gamma)

    def kernel(self, values: Values) -> Kernel:
        def leaf(index: int, part: Kernel) -> Kernel:
            if index not in self._gammas:
                return part
            change = np.exp(values[f"together {index}"] + values[f"apart {index}"])
            return _with_gamma(part, self._gammas[index] * change)

        changes = iter(np.exp(values["numbers"]))
        return rebuilt(self._start, leaf, lambda number: _in_range(number * next(changes)))

    def block(self, values: Values, rows: Array, single: bool = False) -> tuple[Array, Chain]:
        X = self._X[rows]
        blocks = []
        numbers = []

        def leaf(term: Term) -> Partials:
            blocks.append(_TermBlock(term, X))
            return Partials(blocks[-1].values, {len(blocks) - 1: 1.0})

        def number(value: float) -> Partials:
            numbers.append(value)
            return Partials(value, {-len(numbers): value})

        whole = fold(self.kernel(values), leaf, number)

        def chain(W: Array) -> Values:
            by_part = whole.by_part
            found = {"numbers": np.array([np.sum(W * by_part[~i]) for i in range(len(numbers))])}
            for index in self._gammas:
                found[f"apart {index}"] = each = blocks[index].by_gamma(W * by_part[index])
                found[f"together {index}"] = each.sum()
            return found

        return np.array(np.broadcast_to(whole.values, (len(rows),) * 2)), chain

    def points(self, values: Values) -> Array | None:
        terms = [term for term in terms_of(self.kernel(values)) if is_spatial(term, self._X)]
        parts = [coordinates(term.kernel, term.rows(self._X)) for term in terms]
        return np.hstack(parts) if parts else None


class _TermBlock:
    """One term between some rows, and its derivative by the logarithms of its gammas."""

    def __init__(self, term: Term, X: Rows) -> None:
        self._term = term
        kernel = term.kernel
        rows = term.rows(X)
        if not isinstance(kernel, ScaledKernel):
            self.values = kernel.block(rows, rows)
            return
        measure = kernel.measure
        gamma = kernel.weights(rows.shape[1])
        root = np.sqrt(gamma) if measure in (Measure.SQUARED, Measure.INNER) else gamma
        self._U = U = dense(rows) * root
        wide = measure is Measure.SQUARED and U.shape[1] > MANY_FEATURES
        t = distances.squared(U) if wide else measure.between(U, U, 1.0)
        profile = Dual.of(kernel.profile(Dual(t, 1.0), DUALS))
        self.values = profile.value
        self._slopes = profile.slope

    def by_gamma(self, W: Array) -> Array:
        U = self._U
        S = W * self._slopes
        measure = self._term.kernel.measure
        if measure is Measure.INNER:
            found = np.sum(U * (S @ U), axis=0)
        elif measure is Measure.CHI2:
            found = np.array([np.vdot(S, measure.between(u, u, 1.0)) for u in U.T[:, :, None]])
        elif measure is Measure.SQUARED:
            found = np.sum((U - U.mean(axis=0)) * distances.squared_derivative(S, U), axis=0) / 2
        else:
            found = np.sum((U - U.mean(axis=0)) * distances.Absolute(U).derivative(S), axis=0)
        return _by_column(self._term, found)


def _by_column(term: Term, by_coordinate: Array) -> Array:
    """Add up over the coordinates that share a gamma. On the sphere, they all do."""
    if term.chart is None:
        return by_coordinate
    shape = (2, -1) if isinstance(term.chart, Circles) else (3,)
    return np.asarray(by_coordinate.reshape(shape).sum(axis=0))


def _with_gamma(kernel: Any, gamma: Array | None) -> Any:
    """Set the gamma that the kernel's term should have."""
    if gamma is None:
        return kernel
    if isinstance(kernel, Periodic):
        gamma = 2 * gamma
    elif not gamma.ndim:  # on the sphere, where the term of a Laplacian is a Matérn kernel
        gamma = np.minimum(np.sqrt(gamma) if kernel.measure is Measure.ABSOLUTE else gamma, 1e40)
    return replace(kernel, gamma=np.minimum(gamma, LARGEST))


def _logarithms(allowed: Range | None) -> tuple[Array, Array]:
    """Return the limits on a parameter that is the logarithm of a factor."""
    if allowed is None:
        return np.array(-FARTHEST), np.array(FARTHEST)
    with np.errstate(divide="ignore"):
        lowest, highest = np.clip(
            np.log(np.array([allowed.lowest, allowed.highest])), -FARTHEST, FARTHEST
        )
    return lowest.squeeze(), highest.squeeze()


def _count_numbers(kernel: Kernel) -> int:
    numbers: list[float] = []

    def note(number: float) -> float:
        numbers.append(number)
        return number

    fold(kernel, lambda _: 1.0, note)
    return len(numbers)


def _with_equal_weights(kernel: Any, X: Rows) -> Any:
    """Give each summand of every sum a weight, at which it has size 1."""

    def summand(part: Any) -> Any:
        if isinstance(part, Sum):
            return summand(part.k1) + summand(part.k2)
        if isinstance(part, Scaled):
            return summand(part.kernel)
        if isinstance(part, Constant):
            return Constant(1.0)
        part = _with_equal_weights(part, X)
        return _in_range(1 / _size(part, X)) * part

    if isinstance(kernel, Sum):
        return summand(kernel)
    if isinstance(kernel, Product):
        return _with_equal_weights(kernel.k1, X) * _with_equal_weights(kernel.k2, X)
    if isinstance(kernel, Scaled | OnColumns | OnSphere | Transformed):
        own = X[:, list(kernel.columns)] if isinstance(kernel, OnColumns) else X
        own = mapped(X, kernel.matrix) if isinstance(kernel, Transformed) else own
        return replace(kernel, kernel=_with_equal_weights(kernel.kernel, own))
    return kernel


def _rescaled(kernel: Kernel, ratio: float) -> Kernel:
    """Multiply the outermost weights, if there are any."""
    if isinstance(kernel, Sum):
        return Sum(_rescaled(kernel.k1, ratio), _rescaled(kernel.k2, ratio))
    if isinstance(kernel, Scaled):
        return replace(kernel, factor=_in_range(kernel.factor * ratio))
    return Constant(_in_range(kernel.value * ratio)) if isinstance(kernel, Constant) else kernel


def _size(kernel: Kernel, X: Rows) -> float:
    return float(kernel.diagonal(X).mean()) or 1.0


def _in_range(number: float) -> float:
    return float(np.clip(number, 1 / LARGEST, LARGEST))
