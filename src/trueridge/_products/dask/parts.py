"""Adds up the workers' parts of an enclosure. Bounds depend on this."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from trueridge._products.enclosure import Enclosure
from trueridge._products.precision import accumulate
from trueridge._system.resources import Resources


@dataclass(frozen=True)
class Part:
    """An enclosure of part of KV, with the settings of the `Cpu` that cut K for it."""

    partition: slice | None
    resources: Resources
    enclosure: Enclosure


def add_parts(parts: Iterable[Part], shape: tuple[int, ...]) -> Enclosure:
    """Enclose the whole product, or raise an error unless each part comes once, in order.

    By the promise of `Cpu.partition`, the largest of the parts' errors bounds that of their sum.
    """
    total = np.zeros((2, *shape))
    error = np.zeros(shape)
    partitions = []
    cuts = set()
    for part in parts:
        accumulate(total, part.enclosure.high, part.enclosure.low)
        np.maximum(error, part.enclosure.error, out=error)
        partitions.append(part.partition)
        cuts.add((part.resources, part.enclosure.processor))
    count = len(partitions)
    if len(cuts) != 1 or partitions != [np.s_[i::count] for i in range(count)]:
        raise RuntimeError(
            f"The Dask workers' parts do not make up one product: got {partitions}, "
            f"cut for {cuts}. This is a bug in trueridge; please report it."
        )
    return Enclosure(total[0], total[1], error)
