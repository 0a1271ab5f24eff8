"""Equal rows are found as brute force finds them, and a fold never splits a unit."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from trueridge._equal_rows import first_copies
from trueridge._held_out.splitter import Splitter


@given(st.integers(0, 9999), st.sampled_from([np.asarray, sparse.csr_array]))
def test_first_copies_are_those_of_brute_force(seed, form):
    rng = np.random.default_rng(seed)
    X = rng.choice([-0.0, 0.0, 1.0, -1.0, 1 + 2**-52], (60, rng.integers(1, 4)))
    expected = (X[:, None] == X).all(axis=2).argmax(axis=1)
    np.testing.assert_array_equal(first_copies(form(X)), expected)


@given(st.integers(0, 9999), st.booleans())
def test_folds_hold_each_row_once_and_keep_copies_and_groups_whole(seed, grouped):
    rng = np.random.default_rng(seed)
    source = np.concatenate([np.arange(200), rng.integers(200, size=10)])
    X = rng.normal(size=(200, 2))[source]
    weights = rng.choice([0.0, 1.0, 2.0], len(X), p=[0.1, 0.6, 0.3])
    groups = rng.integers(60, size=len(X)) if grouped else None
    folds = Splitter.of(X, X[:, :1], weights, groups, 4).folds(4, seed)
    np.testing.assert_array_equal(np.sort(np.concatenate(folds)), np.flatnonzero(weights))
    for labels in [source, groups] if grouped else [source]:
        seen = np.concatenate([np.unique(labels[fold]) for fold in folds])
        assert len(seen) == len(set(seen))
