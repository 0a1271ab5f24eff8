from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from benchmarks.fit_costs import Observation, fitted_constants
from trueridge import kernels
from trueridge._products.devices import open_cpu
from trueridge._products.precision import Precision
from trueridge._solve.costs import Constants, CostModel
from trueridge._system.resources import Resources
from trueridge.kernels._gram import Gram


def test_the_fitting_script_recovers_constants_and_leaves_the_unmeasured_alone():
    truth, observations = Constants(fused_pair=25.0, squared_feature=0.7), []
    with open_cpu(Resources(1, 10**9)) as cpu:
        for features in (1, 3, 10, 30, 100):
            gram = Gram.of(kernels.Matern(), np.random.default_rng(0).random((300, features)))
            model = CostModel(gram, cpu.capabilities(gram))
            predict = partial(CostModel.product, precision=Precision.SINGLE, columns=0)
            observations += [Observation(model, predict, predict(replace(model, constants=truth)))]
    fitted, before, after = fitted_constants(observations)
    assert (fitted.fused_pair, fitted.squared_feature) == pytest.approx((25, 0.7), rel=0.02)
    assert fitted.cholesky == pytest.approx(Constants().cholesky)
    assert after < 1.01 < before
