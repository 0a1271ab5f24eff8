"""Refines the periods of a kernel. Their maximum is far too narrow for stochastic steps."""

from dataclasses import replace

from trueridge._arrays import Array
from trueridge._learn.likelihood.family import LinkedFamily
from trueridge._learn.likelihood.observations import Observations
from trueridge._learn.likelihood.search import maximise
from trueridge._products.cpu import Cpu
from trueridge.kernels._base import Kernel
from trueridge.kernels._composed import Scaled, Sum
from trueridge.kernels._white import White

ROWS = 2000
"""The most rows that are needed."""


def with_likely_periods(
    kernel: Kernel, ranges: list[Array], data: Observations, cpu: Cpu
) -> Kernel:
    """Maximise the likelihood over all the parameters, and keep only the periods that it finds.

    The targets have variance 1. Each periodic term has one period, and a range for its change,
    which holds the logarithms of the lowest and the highest factor.
    """
    size = float(kernel.diagonal(data.X).mean())
    family = LinkedFamily.of(Sum(Scaled(kernel, 1 / size), White(0.1)))
    names = [name for name in family.links if name.endswith("period")]
    bounds = family.space.bounds.copy()
    for name, allowed in zip(names, ranges, strict=True):
        (position,) = family.links[name].positions
        bounds[position] = family.space.start[position] + allowed
    family = replace(family, space=replace(family.space, bounds=bounds))
    found = family.kernel(maximise(family, data, [family.space.start], cpu).theta).get_params()
    return kernel._with_params(**{name.removeprefix("k1__kernel__"): found[name] for name in names})
