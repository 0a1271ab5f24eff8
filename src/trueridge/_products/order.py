"""Orders of the rows that keep neighbours together, or apart. No bound depends on them."""

import numpy as np

from trueridge._arrays import Array
from trueridge._products.space import coordinates, is_spatial
from trueridge.kernels._base import Kernel
from trueridge.kernels._terms import terms_of


def distance_coordinates(kernel: Kernel, X: Array) -> Array:
    """Return the coordinates of all the distance terms, so that the narrowest count the most."""
    terms = [term for term in terms_of(kernel) if is_spatial(term, X)]
    points = [coordinates(term.kernel, term.rows(X)) for term in terms]
    return np.hstack(points) if points[1:] else points[0]


def spread_order(count: int) -> Array:
    """Order rows by steps of the golden ratio, which spread every prefix evenly over them."""
    return np.argsort(np.arange(count) * 0.6180339887498949 % 1)


def spatial_order(points: Array, leaf: int) -> Array:
    """Order rows as the leaves of a k-d tree, all of `leaf` rows but the last."""
    order = np.arange(len(points))
    features = np.ascontiguousarray(points.T)
    pending = [order]
    while pending:
        rows = pending.pop()
        if len(rows) > leaf:
            sample = features[:, rows[:: len(rows) // 128 + 1]]
            widest = features[sample.var(axis=1).argmax(), rows]
            half = -(-len(rows) // (2 * leaf)) * leaf
            rows[:] = rows[np.argpartition(widest, half)]
            pending += [rows[:half], rows[half:]]
    return order
