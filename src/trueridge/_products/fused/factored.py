"""Quicker tiles for exp(-t), where t splits into parts for x and for z.

    Gaussian    exp(-|x - z|²) = exp(2xz - |x|² - |z|²)
    Laplacian   exp(-Σ|x - z|) = exp(-Σx) · exp(-Σz) · Π min(exp(2x), exp(2z))

The first needs no differences, and the second no exponential. Both lose digits far from the
centre of the rows, so they serve only pairs of panels near it.

In doubles an entry is then within `ERROR`. With d features and u = 2**-53:

- Gaussian. Each term of the exponent meets at most 2d + 13 roundings, those of centring and
  scaling included, and the terms' sizes add up to at most (|x| + |z|)² < 57. The polynomial
  and its evaluation are within 256u.
- Laplacian. With Σ|x| + Σ|z| < 41, centring, scaling and the sums move the exponent by at most
  41(d + 1)u, and each of d + 2 factors brings 7u.

Both are below (57(2d + 13) + 256)u, which is below 2**-41 up to `FACTORED_FEATURES`.
"""

import numpy as np

from trueridge._arrays import Array
from trueridge._products.fused.routine import AREA, SIDE, Output, Routine
from trueridge._products.fused.vectors import LOG2_E, Index
from trueridge._products.precision import Precision
from trueridge.kernels._measures import Measure

ERROR = 2.0**-41

WITHIN = {Measure.SQUARED: 7.5, Measure.ABSOLUTE: 40.0}
"""The most that two panels' radii may add up to. No single overflows or is subnormal within it."""


def factors(measure: Measure, x: Array) -> Array:
    """Turn panels of `space.coordinates` into a radius, a term of x alone, and one per feature."""
    limit = WITHIN[measure]
    x = np.clip(x, -limit, limit)  # this changes only points whose panels are never near
    if measure is Measure.SQUARED:
        size = np.sum(x * x, axis=1, keepdims=True)
        radius = np.sqrt(size)
        own = size * -LOG2_E
        each = x * np.sqrt(2 * LOG2_E)
    else:
        radius = np.sum(np.abs(x), axis=1, keepdims=True)
        total = np.clip(x.sum(axis=1, keepdims=True), -limit, limit)
        own = np.exp(-total)
        each = np.exp(2 * x)
    radius[:] = radius.max(axis=2, keepdims=True)
    return np.concatenate([radius, own, each], axis=1)


def emit(code: Routine, measure: Measure, n_features: int, output: Output, draft: Index) -> None:
    """Emit the start of a fill, which finishes the tile and returns if the panels are near.

    In each panel, what `factors` returns follows the features. Exponents are kept in `draft`.
    """
    xp = code.xp
    builder = code.builder
    height, lanes = code.block
    rows, columns = (panel + n_features * SIDE for panel in code.arguments[:2])
    tile = code.arguments[3]
    gaussian = measure is Measure.SQUARED
    near = xp.load(rows, 1) + xp.load(columns, 1) < WITHIN[measure]
    with builder.if_then(builder.bitcast(near, near.type.element)):
        with code.loop(0, SIDE, lanes) as j, code.loop(0, SIDE, height) as i:
            xs = rows + i + SIDE
            zs = columns + j + SIDE
            own = [(xp.broadcast(xs + r, lanes), xp.load(zs, lanes)) for r in range(height)]
            totals = [x + z if gaussian else x * z for x, z in own]
            for k in range(1, n_features + 1):
                z = xp.load(zs + k * SIDE, lanes)
                for r, total in enumerate(totals):
                    x = xp.broadcast(xs + (k * SIDE + r), lanes)
                    totals[r] = total + x * z if gaussian else total * xp.minimum(x, z)
            places = code.block_of(draft if gaussian else tile, i, j)
            for place, total in zip(places, totals, strict=True):
                code.deliver(Output.SET if gaussian else output, place, total, lanes)
        if gaussian:
            degree = 5 if xp.precision is Precision.SINGLE else 9
            with code.loop(0, AREA, 4 * code.lanes) as at:
                entries = xp.exp2(xp.load(draft + at, 4 * code.lanes), degree)
                code.deliver(output, tile + at, entries, 4 * code.lanes)
        builder.ret_void()
