"""The derivatives and the linear weights of a certified model. They carry no bound."""

from math import isqrt

import numpy as np

from trueridge._arrays import Array, Rows, dense, spans
from trueridge._products.cpu import Cpu
from trueridge._proof.models import DualModel, PrimalModel
from trueridge.kernels._custom import GivenKernel
from trueridge.kernels._gradients import gradient, linear_weights
from trueridge.kernels._terms import terms_of

_TILE = 2**15
"""The most entries in a tile, so that its many temporary arrays stay in the cache."""


def require_derivative(model: DualModel | PrimalModel) -> None:
    if isinstance(model.kernel, GivenKernel):
        raise ValueError(
            "predict_gradient needs the kernel's formula, and a precomputed kernel or a callable "
            "gives only its values. Use a named kernel, or one from trueridge.kernels."
        )


def weights(model: DualModel | PrimalModel) -> Array | None:
    """Return a linear model's weights, of shape (features, targets), and None for any other."""
    if isinstance(model, PrimalModel):
        return model.coefficients.copy()
    return linear_weights(model.kernel, model.centres, model.coefficients)


def gradients(model: DualModel | PrimalModel, Z: Rows, cpu: Cpu) -> Array:
    """Return the model's gradient at each row, of shape (rows, features, targets)."""
    a, (count, d) = model.coefficients, Z.shape
    purpose = f"The gradient at {count:,} rows"
    cpu.resources.require(8.0 * count * d * a.shape[1], purpose, ", or pass fewer rows at once")
    total = np.zeros((count, d, a.shape[1]))
    if (constant := weights(model)) is not None:
        total[:] = constant
        return total

    assert isinstance(model, DualModel)
    kernel, X, chunk = model.kernel, model.centres, cpu.resources.chunk
    terms = terms_of(kernel)
    # Each term keeps a few arrays of a tile's size, and its own copy of the tile's rows.
    entries = max(min(chunk // (4 + len(terms)), _TILE), 1)
    most = max(chunk // (d + sum(term.width(X) for term in terms)), 1)
    height = max(min(isqrt(entries), most // a.shape[1], count), 1)

    def add(rows: slice) -> None:
        queries = dense(Z[rows])
        for part in spans(len(a), min(entries // height, most)):
            total[rows] += gradient(kernel, queries, dense(X[part]), a[part])

    cpu.pool.run(add, spans(count, height))
    return total
