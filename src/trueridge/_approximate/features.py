"""The random first layer of a two-layer network.

The weights of neuron j are draws j·d to (j + 1)·d of one stream. So any range of neurons can be
made again at will, in any order or thread, and a wider network extends a narrower one.
"""

import numpy as np
from scipy.special import ndtri

from trueridge._arrays import Array, Rows
from trueridge.kernels._activations import Activation

_BITS_OF_ONE = np.float64(1).view(np.uint64)
_BRANCH = (int.from_bytes(b"layer"),)
"""Keeps the weights independent of data that were drawn from `default_rng` with the same seed."""


def first_layer(seed: int, neurons: slice, n_features: int) -> Array:
    """Return the standard normal weights of `neurons.start` to `neurons.stop`, one neuron a row."""
    # NumPy promises that a bit generator's stream never changes, but not a distribution's.
    stream = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=_BRANCH))
    stream.advance(int(neurons.start) * int(n_features))
    bits = stream.random_raw((neurons.stop - neurons.start, n_features))
    bits >>= 12
    bits |= _BITS_OF_ONE
    uniform = bits.view(np.float64)
    uniform -= 1 - 2.0**-53  # exact: the midpoints of 2⁵² equal cells of (0, 1)
    return np.asarray(ndtri(uniform, out=uniform))


def features(unit: Rows, weights: Array, activation: Activation) -> Array:
    """Return σ(XWᵀ) for rows of length 1 or 0, not yet divided by the root of the width."""
    return activation.apply(np.asarray(unit @ weights.T))
