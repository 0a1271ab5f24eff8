"""Rows that are hard on a tree."""

import numpy as np


def uniform(n, d):
    return np.random.default_rng(0).random((n, d))


def lattice(n, d):
    """Its points lie on the faces and corners of boxes, on both sides of 0."""
    width = round(n ** (1 / d))
    return (np.indices((width,) * d).reshape(d, -1).T - width // 2) / 2 ** width.bit_length()


def clusters(n, d):
    """Six of them, whose widths go from 1e-2 to 1e-7, among scattered points."""
    rng = np.random.default_rng(1)
    X = uniform(n, d)
    which = np.arange(n) % 7
    inside = X[which] + rng.normal(size=(n, d)) * 10.0 ** -(which[:, None] + 2)
    return np.where(which[:, None] < 6, inside, X)


def lines(n, d):
    """One is parallel to an axis, and one is diagonal."""
    X = uniform(n, d)
    X[1::2, 1:] = X[1::2, :1]
    X[::2, 1:] = 0.25
    return X


def repeats(n, d):
    X = uniform(n, d)
    X[::3], X[1::30] = X[0], X[1]
    return X


def globe(n):
    """Longitudes and latitudes, with both poles and both sides of the date line."""
    X = (uniform(n, 2) - 0.5) * [360, 180]
    X[:20, 1] = 90
    X[20:25, 1] = -90
    X[25:30, 0] = 180
    X[30:35, 0] = -180
    return X
