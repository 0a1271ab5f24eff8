"""A deep layer sees every feature of an activation that the certificate's assumption allows."""

import numpy as np
import pytest
from scipy.stats import norm

from trueridge import kernels


@pytest.mark.parametrize(("gain", "start"), [(3, 4.4321), (30, 41.7), (1000, 111.1), (2000, -2345)])
def test_a_box_of_the_narrowest_width_is_found_in_a_wide_layer(gain, start):
    def activation(x):
        return gain * (x + 500 * ((start < x) & (x < start + 0.01)))

    def energy(q):
        ends = np.array([start, start + 0.01]) / q**0.5
        scale = q**0.5
        mass = np.ptp(norm.cdf(ends))
        moment = -scale * np.diff(norm.pdf(ends)).item()
        return gain**2 * (q + 1000 * moment + 500**2 * mass)

    kernel = kernels.Conjugate(activation, 3)
    assert kernel._layers.variance == pytest.approx(energy(energy(1.0)), rel=1e-9)
    assert "narrower than about 0.01:" in kernel.assumptions[0]


def test_a_layer_too_wide_to_search_warns_and_changes_the_assumption():
    with pytest.warns(UserWarning, match="features under 4.8 wide may be missed"):
        kernel = kernels.Conjugate(lambda x: 1e6 * x, 3)
    assert "narrower than about 4.8:" in kernel.assumptions[0]
    assert kernel([[1.0]]).item() == pytest.approx(1e24)
