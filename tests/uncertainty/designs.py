"""Simulated experiments, each of which is hard for prediction intervals in its own way.

A design takes a generator and a number of rows, and returns the arguments of `fit`. A second call
gives new rows from the same source.
"""

import numpy as np


def _wave(X):
    return np.sin(6 * X[:, 0]) + X[:, 1]


def two_levels(rng, rows):
    X = rng.integers(2, size=(rows, 1)).astype(float)
    return {"X": X, "y": X[:, 0] + rng.normal(size=rows)}


def three_doses(rng, rows):
    X = rng.choice([0.0, 5.0, 10.0], size=(rows, 1))
    return {"X": X, "y": 0.4 * X[:, 0] + rng.exponential(size=rows)}


def no_signal(rng, rows):
    return {"X": rng.uniform(size=(rows, 2)), "y": rng.normal(size=rows)}


def faint_signal(rng, rows):
    X = rng.uniform(size=(rows, 5))
    return {"X": X, "y": 0.15 * _wave(X) + rng.normal(size=rows)}


def many_columns(rng, rows):
    X = rng.uniform(size=(rows, 20))
    return {"X": X, "y": _wave(X) + 0.5 * rng.normal(size=rows)}


def flat_then_rising(rng, rows):
    X = rng.uniform(size=(rows, 1))
    return {"X": X, "y": 20 * np.maximum(X[:, 0] - 0.8, 0) + rng.normal(size=rows)}


def whole_numbers(rng, rows):
    X = rng.integers(4, size=(rows, 2)).astype(float)
    return {"X": X, "y": rng.poisson(1 + 0.3 * X[:, 0]).astype(float)}


def copies(rng, rows):
    """Each row is there twice, with its target."""
    X = rng.uniform(size=(rows // 2, 3))
    y = _wave(X) + 0.5 * rng.normal(size=len(X))
    return {"X": np.repeat(X, 2, axis=0), "y": np.repeat(y, 2)}


def heavy_tails(rng, rows):
    X = rng.uniform(size=(rows, 3))
    return {"X": X, "y": _wave(X) + 0.3 * rng.standard_t(2, size=rows)}


def growing_noise(rng, rows):
    X = rng.uniform(size=(rows, 2))
    return {"X": X, "y": _wave(X) + (0.03 + 0.5 * X[:, 0]) * rng.normal(size=rows)}


def weights(rng, rows):
    """A weight is the number of measurements of which its target is the mean."""
    X = rng.uniform(size=(rows, 2))
    counts = rng.integers(1, 10, size=rows)
    y = 0.3 * _wave(X) + rng.normal(size=rows) / np.sqrt(counts)
    return {"X": X, "y": y, "sample_weight": counts}


def groups(rng, rows):
    """The four rows of a group lie close together, and share a part of their noise."""
    group = np.arange(rows) // 4
    X = rng.uniform(size=(rows, 2))[group] + 0.01 * rng.normal(size=(rows, 2))
    noise = 0.4 * rng.normal(size=rows)[group] + 0.3 * rng.normal(size=rows)
    return {"X": X, "y": _wave(X) + noise, "groups": group}


def large_groups(rng, rows):
    """Ten rows share most of their noise, and the columns say nothing."""
    group = np.arange(rows) // 10
    y = rng.normal(size=rows)[group] + 0.5 * rng.normal(size=rows)
    return {"X": rng.uniform(size=(rows, 2)), "y": y, "groups": group}


DESIGNS = [
    two_levels,
    three_doses,
    no_signal,
    faint_signal,
    many_columns,
    flat_then_rising,
    whole_numbers,
    copies,
    heavy_tails,
    growing_noise,
    weights,
    groups,
    large_groups,
]
