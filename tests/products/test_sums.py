import numpy as np
from flint import arb_mat
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import oracle
from trueridge._arrays import UNIT
from trueridge._products.sums import LONGEST, short_sums, split_sums
from trueridge._proof.rounding import total_bound


@settings(max_examples=40)
@given(
    terms=st.sampled_from([1, 15, 16, 17, 500, LONGEST]),
    decades=st.sampled_from([0, 3, 40]),
    signed=st.booleans(),
    seed=st.integers(0, 99),
)
def test_sums_are_within_their_bounds(terms, decades, signed, seed):
    rng = np.random.default_rng(seed)
    A, B = (
        (rng.random(shape) - signed / 2) * 10.0 ** rng.uniform(-decades, decades, shape)
        for shape in ((3, terms), (terms, 2))
    )
    exact = arb_mat(oracle.balls(A)) * arb_mat(oracle.balls(B))
    assert np.all(oracle.distance(exact, short_sums(A, B)) <= 23 * UNIT * np.abs(A) @ np.abs(B))

    found = split_sums(A, B)
    assert np.all(oracle.distance(exact, found.high, found.low) <= found.error)
    largest = np.outer(np.abs(A).max(axis=1), np.abs(B).max(axis=0))
    assert np.all(found.error <= 2.0**-62 * terms * largest)

    sums = arb_mat([[1] * terms]) * arb_mat(oracle.balls(B))
    exact_size = oracle.distance(sums, np.zeros((1, 2)))
    assert np.all(exact_size <= (1 + 4 * UNIT) * total_bound(B))
    assert np.all(total_bound(B) <= (1 + 4 * UNIT) * exact_size + 1e-24 * np.abs(B).sum(axis=0))
