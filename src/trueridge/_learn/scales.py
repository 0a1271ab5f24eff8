"""Learns a gamma for each column of each term of a user's kernel, and the weights of its sums."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any, cast

import numpy as np

from trueridge._arrays import LARGEST, Array, Rows, dense
from trueridge._learn import distances
from trueridge._learn.blocks import Sample
from trueridge._learn.descent import Chain, Parameter, Schedule, Values, block_size, descend
from trueridge._learn.objective import Targets
from trueridge._products.cpu import Cpu
from trueridge._products.space import coordinates, is_spatial
from trueridge._solve.settings import Settings
from trueridge._tuning.grids import mean_squares
from trueridge.kernels._base import Kernel, ScaledKernel
from trueridge.kernels._charts import Circles
from trueridge.kernels._composed import (
    Constant,
    OnColumns,
    OnSphere,
    Periodic,
    Product,
    Scaled,
    Sum,
)
from trueridge.kernels._duals import DUALS, Dual, Partials
from trueridge.kernels._measures import MANY_FEATURES, Measure
from trueridge.kernels._terms import Term, fold, terms_of


def can_learn(kernel: Kernel) -> bool:
    """Tell whether a kernel has any gamma or any sum."""
    has_sum = fold(kernel, lambda _: 1.0, lambda _: 1.0) > 1
    return has_sum or any(isinstance(term.kernel, ScaledKernel) for term in terms_of(kernel))


def learn_scales(kernel: Kernel, X: Rows, targets: Targets, settings: Settings, cpu: Cpu) -> Kernel:
    """Return a kernel of the same form. Given gammas only say where to start."""
    sample = Sample.of(X, targets)
    family = ScaledFamily(kernel, X[sample.rows])
    n, terms = len(sample.rows), terms_of(kernel)
    widths = (term.width(X) for term in terms if isinstance(term.kernel, ScaledKernel))
    size = block_size(n, sum(widths), len(terms), cpu.resources)
    # Long steps let the gamma of a useless column fall by many orders of magnitude.
    steps = int(np.clip(n / 40, 140, 300))
    schedule = Schedule(steps, size, likelihood=0.5, least_alpha=1e-10, longest_step=0.5)
    values, _ = descend(family, sample.targets, schedule, settings, cpu)
    learnt = family.kernel(values)
    # Only the ratios of the weights were learnt, so the kernel keeps the size that it was given.
    return _rescaled(learnt, _size(kernel, X) / _size(learnt, X))


class ScaledFamily:
    """The parameters are logarithms: of each term's gammas, together and apart, and of numbers."""

    def __init__(self, kernel: Kernel, X: Rows) -> None:
        self._X = X
        alike: Counter[Term] = Counter()
        self._gammas: dict[int, Array] = {}
        for index, term in enumerate(terms_of(kernel)):
            if isinstance(term.kernel, ScaledKernel):
                # Terms that started equal would stay equal, so each repeat starts narrower.
                self._gammas[index] = self._first_gamma(term) * 16.0 ** min(alike[term], 4)
                alike[term] += 1
        started = _mapped(kernel, lambda i, part: _with_gamma(part, self._gammas.get(i)), float)
        self._start = _with_equal_weights(started, X)

        numbers: list[float] = []

        def note(number: float) -> float:
            numbers.append(number)
            return number

        fold(self._start, lambda _: 1.0, note)
        self.parameters = {"numbers": Parameter((len(numbers),), 0.01)}
        for index, gamma in self._gammas.items():
            # The more columns there are, the more evidence it takes to set one apart.
            precision = min(gamma.size / 200, 10 * (gamma.size / X.shape[0]) ** 2)
            self.parameters[f"together {index}"] = Parameter((), 0.001)
            self.parameters[f"apart {index}"] = Parameter(gamma.shape, precision, jump=5.0)

    def _first_gamma(self, term: Term) -> Array:
        """Give each column an equal part of a measure of about 1, or a given part near that."""
        kernel: Any = term.kernel
        rows, centred = term.rows(self._X), kernel.measure is not Measure.INNER
        squares = mean_squares(rows, np.ones(rows.shape[0]), centred=centred)
        sizes = squares if kernel.measure in (Measure.SQUARED, Measure.INNER) else np.sqrt(squares)
        sizes = _by_column(term, sizes)
        varies = sizes > 1e-200
        even = np.divide(1, sizes * varies.sum(), out=np.zeros_like(sizes), where=varies)
        if kernel.gamma is None:
            return even
        given = np.broadcast_to(kernel.gamma, rows.shape[1])[: even.size].reshape(even.shape)
        return np.asarray(np.clip(given, even / 100, even * 30) * (given > 0))

    def kernel(self, values: Values) -> Kernel:
        def leaf(index: int, part: Kernel) -> Kernel:
            if index not in self._gammas:
                return part
            change = np.exp(values[f"together {index}"] + values[f"apart {index}"])
            return _with_gamma(part, self._gammas[index] * change)

        changes = iter(np.exp(values["numbers"]))
        return _mapped(self._start, leaf, lambda number: _in_range(number * next(changes)))

    def block(self, values: Values, rows: Array) -> tuple[Array, Chain]:
        X, blocks, numbers = self._X[rows], [], []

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
        self._term, kernel, rows = term, term.kernel, term.rows(X)
        if not isinstance(kernel, ScaledKernel):
            self.values = kernel.block(rows, rows)
            return
        measure, gamma = kernel.measure, kernel.weights(rows.shape[1])
        root = np.sqrt(gamma) if measure in (Measure.SQUARED, Measure.INNER) else gamma
        self._U = U = dense(rows) * root
        wide = measure is Measure.SQUARED and U.shape[1] > MANY_FEATURES
        t = distances.squared(U) if wide else measure.between(U, U, 1.0)
        profile = Dual.of(kernel.profile(Dual(t, 1.0), DUALS))
        self.values, self._slopes = profile.value, profile.slope

    def by_gamma(self, W: Array) -> Array:
        U, S, measure = self._U, W * self._slopes, self._term.kernel.measure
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


def _mapped(
    kernel: Kernel, leaf: Callable[[int, Any], Kernel], number: Callable[[float], float]
) -> Kernel:
    """Rebuild a kernel with new terms and numbers, which are met in the order of `fold`."""
    indices = count()

    def visit(part: Any) -> Any:
        if isinstance(part, Sum | Product):
            return replace(part, k1=visit(part.k1), k2=visit(part.k2))
        if isinstance(part, Scaled):
            return replace(part, factor=number(part.factor), kernel=visit(part.kernel))
        if isinstance(part, OnColumns | OnSphere):
            return replace(part, kernel=visit(part.kernel))
        if isinstance(part, Constant):
            return Constant(number(part.value))
        return leaf(next(indices), part)

    return cast(Kernel, visit(kernel))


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
    if isinstance(kernel, Scaled | OnColumns | OnSphere):
        own = X[:, list(kernel.columns)] if isinstance(kernel, OnColumns) else X
        return replace(kernel, kernel=_with_equal_weights(kernel.kernel, own))
    return kernel


def _rescaled(kernel: Kernel, ratio: float) -> Kernel:
    """Multiply the outermost weights, if there are any."""
    if isinstance(kernel, Sum):
        return _rescaled(kernel.k1, ratio) + _rescaled(kernel.k2, ratio)
    if isinstance(kernel, Scaled):
        return replace(kernel, factor=_in_range(kernel.factor * ratio))
    return Constant(_in_range(kernel.value * ratio)) if isinstance(kernel, Constant) else kernel


def _size(kernel: Kernel, X: Rows) -> float:
    return float(kernel.diagonal(X).mean()) or 1.0


def _in_range(number: float) -> float:
    return float(np.clip(number, 1 / LARGEST, LARGEST))
