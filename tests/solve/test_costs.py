from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from benchmarks.fit_costs import Observation, fitted_constants
from trueridge import kernels
from trueridge._products.devices import open_cpu
from trueridge._products.precision import Precision
from trueridge._proof.problem import Problem
from trueridge._proof.trend import Trend
from trueridge._solve import plan
from trueridge._solve.costs import Constants, CostModel
from trueridge._system.resources import Resources
from trueridge.kernels._gram import Gram


def test_the_fitting_script_recovers_constants_and_leaves_the_unmeasured_alone():
    truth = Constants(fused_pair=25.0, squared_feature=0.7)
    observations = []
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


@pytest.mark.parametrize(
    ("features", "free", "explicit", "stores"),
    [
        (60, 10**12, False, True),
        (60, 10**9, False, False),
        (60, 10**9, True, True),
        (2000, 10**9, False, True),
        (2000, 10**8, False, False),
    ],
    ids=["small", "large", "allowed", "large but saves much", "more than is free"],
)
def test_k_is_stored_only_if_it_is_small_or_saves_much(
    features, free, explicit, stores, monkeypatch
):
    monkeypatch.setattr(plan, "free_memory", lambda: free)
    resources = Resources(1, 10**10, explicit)
    gram = Gram.of(kernels.Matern(), np.zeros((10_000, features)))
    problem = Problem(np.zeros((10_000, 1)), np.ones(10_000), np.ones(1), Trend(constant=False))
    with open_cpu(resources) as cpu:
        chosen = plan.Planner(gram, cpu.capabilities(gram), resources).iterative(problem)
    assert (chosen.storage is not None) == stores
