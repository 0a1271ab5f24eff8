import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from trueridge._approximate.features import features, first_layer
from trueridge.kernels import Conjugate
from trueridge.kernels._activations import resolve


def test_the_weights_of_a_seed_never_change():
    first = [[1.7419489769387202, 0.8363860530071251], [-1.3539396467108447, 0.024226954391613764]]
    assert_allclose(first_layer(0, slice(0, 2), 2), first, rtol=1e-14)
    far = first_layer(7, slice(10**9, 10**9 + 1), 500)
    assert_allclose(far[0, -2:], [-0.3595867555855814, 0.9437539887117952], rtol=1e-14)


def test_the_weights_are_unrelated_to_data_from_the_same_seed():
    data = np.random.default_rng(0).uniform(size=10_000)
    assert abs(np.corrcoef(data, first_layer(0, slice(0, 10_000), 1).ravel())[0, 1]) < 0.04


def test_any_range_of_neurons_is_a_part_of_one_layer():
    whole = first_layer(3, slice(0, 50), 7)
    for part in (slice(0, 1), slice(0, 20), slice(13, 50)):
        assert_array_equal(first_layer(3, part, 7), whole[part])
    assert not np.isin(first_layer(4, slice(0, 50), 7), whole).any()


def test_the_weights_are_standard_normal():
    assert stats.kstest(first_layer(0, slice(0, 1000), 100).ravel(), "norm").pvalue > 0.01


@pytest.mark.parametrize(
    "activation",
    [
        *["relu", "leaky_relu", "tanh", "sigmoid", "softplus", "erf", "gelu", "cosine"],
        pytest.param((0.5, 1, -0.5), id="polynomial"),
        np.abs,
    ],
)
def test_many_features_are_within_monte_carlo_error_of_the_kernel(activation):
    X = np.array([[1, 0, 0], [0.6, 0, -0.8], [0, 0, 0]])
    width = 100_000
    values = features(X, first_layer(0, slice(0, width), 3), resolve(activation))
    products = values[:, None] * values
    standard_error = products.std(axis=2) / width**0.5
    gap = np.abs(products.mean(axis=2) - Conjugate(activation)(X))
    assert np.all(gap <= 4 * standard_error + 1e-14)


def test_sparse_rows_give_the_same_features():
    X = np.eye(3, 4)
    weights = first_layer(0, slice(0, 5), 4)
    tanh = resolve("tanh")
    assert_allclose(features(sparse.csr_array(X), weights, tanh), np.tanh(X @ weights.T))
